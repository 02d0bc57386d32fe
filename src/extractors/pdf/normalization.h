#pragma once

#include <string>
#include <string_view>

namespace gnomon::extractors::pdf {

/// Replaces ligatures, presentation forms and radicals by the letters that they draw, and applies
/// NFC. Unlike NFKC, it keeps superscripts, fractions and full-width punctuation.
std::u32string normalize_text(std::u32string_view text);
/// Normalizes `text`, shortens dot leaders, and encodes it as UTF-8.
std::string to_output_text(std::u32string_view text);

}  // namespace gnomon::extractors::pdf
