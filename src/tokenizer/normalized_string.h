#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/buffer.h"

namespace gnomon::tokenizer {

/// The byte range `[begin, end)`.
struct Span {
  uint32_t begin;
  uint32_t end;
};

/// A view of text at any pipeline stage. It always points into a Buffer, so vector loads may read
/// past its end.
struct NormalizedString {
  std::string_view bytes;
  /// `[bytes.size()]`: the span of the input character that produced each byte. Null unless
  /// alignments are tracked.
  const Span* alignments = nullptr;
  /// Whether this text begins at offset 0 of the input.
  bool is_input_start = false;

  uint32_t size() const { return static_cast<uint32_t>(bytes.size()); }
  NormalizedString slice(Span span) const {
    return {{bytes.data() + span.begin, span.end - span.begin},
            alignments != nullptr ? alignments + span.begin : nullptr,
            is_input_start && span.begin == 0};
  }
  Span get_original_span(Span span) const {
    const uint32_t last_offset = size() - 1;
    return {alignments[std::min(span.begin, last_offset)].begin,
            alignments[std::min(span.end - 1, last_offset)].end};
  }
};

/// Builds a stage's output from a source string, and propagates alignments if the source has them.
class NormalizedStringBuilder {
 public:
  void reset(const NormalizedString& source) {
    source_ = source;
    bytes_.reset(0);
    alignments_.reset(0);
  }

  /// Copies the source bytes `[begin, end)`.
  void append_source(size_t begin, size_t end) {
    bytes_.append(source_.bytes.substr(begin, end - begin));
    if (source_.alignments != nullptr)
      alignments_.append({source_.alignments + begin, end - begin});
  }
  /// Appends `text`, aligned with the source byte at `source_offset`.
  void append_aligned(std::string_view text, size_t source_offset) {
    bytes_.append(text);
    if (source_.alignments != nullptr)
      append_alignments(text.size(), source_.alignments[source_offset]);
  }
  /// Appends `text`, aligned with the source byte at `end - 1`, or with an empty span if `end` is
  /// 0.
  void append_aligned_before(std::string_view text, size_t end) {
    if (end > 0) return append_aligned(text, end - 1);
    bytes_.append(text);
    if (source_.alignments == nullptr) return;
    append_alignments(text.size(), {source_.alignments->begin, source_.alignments->begin});
  }

  /// Ends each byte's alignment where the next one begins, and the last one where the source ends.
  void make_alignments_contiguous() {
    if (alignments_.empty()) return;
    for (size_t i = 1; i < alignments_.size(); ++i) alignments_[i - 1].end = alignments_[i].begin;
    alignments_.back().end = source_.alignments[source_.size() - 1].end;
  }
  void remove_suffix(size_t byte_count) {
    bytes_.truncate(bytes_.size() - byte_count);
    alignments_.truncate(bytes_.size());
  }

  /// For bulk writes, which are valid only if the source has no alignments.
  Buffer<char>& bytes() { return bytes_; }

  NormalizedString view() const {
    return {{bytes_.data(), bytes_.size()},
            source_.alignments != nullptr ? alignments_.data() : nullptr,
            source_.is_input_start};
  }

 private:
  void append_alignments(size_t byte_count, Span alignment) {
    alignments_.set_end(std::fill_n(alignments_.prepare_append(byte_count), byte_count, alignment));
  }

  NormalizedString source_;
  Buffer<char> bytes_;
  Buffer<Span> alignments_;
};

}  // namespace gnomon::tokenizer
