#pragma once

#include <string>
#include <string_view>

namespace gnomon::extractors::pdf {

/// Converts a line from left-to-right display order to logical order.
std::u32string to_logical_order(std::u32string_view visual_text, bool is_rtl_line);

}  // namespace gnomon::extractors::pdf
