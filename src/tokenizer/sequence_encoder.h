#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "gnomon/tokenizer.h"
#include "tokenizer/pipeline.h"

namespace gnomon::tokenizer {

/// The concatenation of encoded sequences.
struct EncodedSequences {
  Buffer<TokenId> ids;
  Buffer<int32_t> type_ids;
  Buffer<Offset> offsets;
};

/// Encodes a text or a pair, truncates it, and applies the post-processor's template.
class SequenceEncoder {
 public:
  enum class OutputFields { kIds, kTypeIds, kAll };

  /// Throws InvalidArgument for options that no text can satisfy.
  SequenceEncoder(const Pipeline& pipeline, const EncodeOptions& options, bool encodes_pairs,
                  OutputFields output_fields);
  SequenceEncoder(const SequenceEncoder&) = delete;

  /// Appends one sequence. `text_index` identifies it in error messages.
  void encode(std::string_view text, std::string_view pair, size_t text_index,
              EncodedSequences& output) const;
  bool writes_type_ids() const { return writes_type_ids_; }

  /// Reduces the token counts of a text and its pair to those that truncation keeps.
  void truncate_lengths(size_t (&lengths)[2], size_t text_index) const;
  /// Appends one sequence from truncated tokens. `offsets` is read only for OutputFields::kAll.
  void apply_template(const std::array<std::span<const TokenId>, 2>& ids,
                      const std::array<const Span*, 2>& offsets, EncodedSequences& output) const;

 private:
  void encode_in_place(std::string_view text, EncodedSequences& output) const;

  const Pipeline& pipeline_;
  EncodeOptions options_;
  bool encodes_pairs_;
  bool writes_offsets_;
  bool writes_type_ids_;
  Template custom_template_;
  const Template* template_;
  size_t token_budget_ = SIZE_MAX;  // max_length minus the special token count.
};

}  // namespace gnomon::tokenizer
