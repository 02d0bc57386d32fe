#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tokenizer/models/merge_lists.h"
#include "tokenizer/models/model.h"

namespace gnomon::tokenizer {

struct BpeOptions {
  /// Input words are raw bytes, and the vocabulary uses the byte-level encoding.
  bool byte_level = false;
  std::optional<std::string> unk_token = {};
  std::string continuing_subword_prefix = {};
  std::string end_of_word_suffix = {};
  bool fuse_unk = false;
  bool byte_fallback = false;
  /// A word that is in the vocabulary becomes that token, regardless of the merges.
  bool ignore_merges = false;
};

std::shared_ptr<const Model> make_bpe(std::shared_ptr<const Vocabulary> vocabulary,
                                      std::span<const Merge> merges, const BpeOptions& options);

}  // namespace gnomon::tokenizer
