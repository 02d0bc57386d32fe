#pragma once

#include <string_view>

#include "core/buffer.h"
#include "tokenizer/normalized_string.h"

namespace gnomon::tokenizer {

/// Concatenated words, in the input format of WordCache and Model.
struct WordList {
  Buffer<char> bytes;
  Buffer<Span> words;

  std::string_view operator[](size_t index) const {
    return {&bytes[words[index].begin], &bytes[words[index].end]};
  }
  void add_word(std::string_view word) {
    const auto begin = static_cast<uint32_t>(bytes.size());
    bytes.append(word);
    words.push_back({begin, static_cast<uint32_t>(bytes.size())});
  }
  void clear() {
    bytes.clear();
    words.clear();
  }
};

}  // namespace gnomon::tokenizer
