#pragma once

#include <string>

#include "gnomon/tokenizer.h"

namespace gnomon::tokenizer {

/// Hashes every token's text in id order, and the ids of fixed probe texts, to 16 hex digits.
/// Collections store the result, so the serialization and the probe texts must never change.
std::string compute_fingerprint(const Tokenizer& tokenizer);

}  // namespace gnomon::tokenizer
