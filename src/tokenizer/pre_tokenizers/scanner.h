#pragma once

#include "tokenizer/pre_tokenizers/pre_tokenizer.h"

namespace gnomon::tokenizer {

/// A byte's class consists of the low bits of its character's unicode::Property and two flags.
inline constexpr uint8_t kPropertyBits = 0x3F;
inline constexpr uint8_t kPastEnd = 0x40;       ///< Past the end of the text.
inline constexpr uint8_t kContinuation = 0x80;  ///< Not the first byte of a character.

/// Wraps `scan(text, words)`, which must always split between a letter and a following space.
template <class ScanFunction>
std::shared_ptr<const PreTokenizer> make_scanner(ScanFunction scan) {
  class Scanner final : public PreTokenizer {
   public:
    explicit Scanner(ScanFunction scan) : scan_(scan) {}
    void split(std::string_view text, Buffer<Span>& words) const override { scan_(text, words); }
    bool supports_windowing() const override { return true; }

   private:
    ScanFunction scan_;
  };
  return std::make_shared<Scanner>(scan);
}

}  // namespace gnomon::tokenizer
