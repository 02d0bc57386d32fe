#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/pattern.h"

namespace gnomon::tokenizer {

struct TokenContext {
  bool is_first;
  bool is_last;
  bool is_added;
};

/// One step of a decoder chain, which maps a list of tokens to another.
struct DecoderStep {
  enum class Kind {
    kTransform,     ///< Transforms each token independently.
    kByteFallback,  ///< Converts each run of byte pieces to text.
    kFuse,          ///< Concatenates all tokens.
    kDeduplicate,
    kRemoveEmpty,
  };

  Kind kind;
  std::function<void(std::string& token, TokenContext context)> transform = {};
};

using DecoderSteps = std::vector<DecoderStep>;

namespace decoders {

/// The default for a tokenizer without a decoder. The others are the decoders of tokenizer.json.
DecoderSteps make_space_join();
DecoderSteps make_byte_level();
DecoderSteps make_wordpiece(std::string_view prefix, bool cleanup);
DecoderSteps make_metaspace(std::string_view replacement, bool removes_prefix_space);
DecoderSteps make_bpe(std::string_view suffix);
DecoderSteps make_ctc(std::string_view pad_token, std::string_view word_delimiter, bool cleanup);
DecoderSteps make_replace(std::shared_ptr<const Pattern> pattern, std::string_view content);
DecoderSteps make_strip(std::string_view character, size_t max_prefix_count,
                        size_t max_suffix_count);

}  // namespace decoders
}  // namespace gnomon::tokenizer
