#include "documents/block_splitter.h"

#include <algorithm>

#include "core/errors.h"
#include "documents/text_boundaries.h"
#include "tokenizer/unicode.h"

namespace gnomon::documents {
namespace {

constexpr size_t kMaxIndentSize = 256;
constexpr size_t kTypicalBytesPerToken = 4;
/// After this many interpolation steps, the search bisects.
constexpr size_t kMaxInterpolationCount = 4;

/// Finds where the first part of a text ends. It estimates that offset from the bytes per token
/// that it last measured, so that most parts are tokenized once or twice.
class PartSizeSearch {
 public:
  struct Request {
    std::string_view text;
    /// The result is greater than `min_size` and at most `max_size`.
    size_t min_size;
    size_t max_size;
    /// An offset that is a boundary under every rule, or 0.
    size_t block_boundary = 0;
  };

  PartSizeSearch(BlockKind kind, const TokenBudget::Heading& heading, const TokenBudget& budget)
      : kind_(kind),
        heading_(heading),
        budget_(budget),
        text_capacity_(std::max(budget.capacity() - heading.token_count, 1)),
        estimated_size_(text_capacity_ * kTypicalBytesPerToken) {}

  /// Returns the size of a part that was measured to fit, or 0 if none does.
  size_t find_part_size(const Request& request) {
    overflow_size_ = request.max_size + 1;
    for (const BoundaryRule& rule : get_boundary_rules(kind_)) {
      if (const size_t size = search_boundaries(request, rule); size > 0) return size;
    }
    return 0;
  }

 private:
  int measure_part(std::string_view part) {
    part.remove_suffix(unicode::count_trailing_whitespace_bytes(part));
    const int count = budget_.count_tokens(heading_.text, part);
    estimated_size_ =
        std::min(part.size() * text_capacity_ / std::max(count - heading_.token_count, 1),
                 budget_.get_max_text_size() / 4);
    return count;
  }

  size_t search_boundaries(const Request& request, const BoundaryRule& rule) {
    const std::string_view text = request.text;
    const auto is_boundary = [&](size_t offset) {
      return offset == text.size() || offset == request.block_boundary ||
             rule.is_boundary(text, offset);
    };
    // The candidates are strictly between `low` and `high`.
    size_t low = request.min_size;
    size_t high = std::min(overflow_size_, low + 3 * estimated_size_ + kMaxIndentSize);
    size_t best_size = 0;
    int best_count = 0;
    for (size_t step = 0; low + 1 < high; ++step) {
      size_t target = step < kMaxInterpolationCount ? estimated_size_ : (low + high) / 2;
      if (step == 0 && text.size() <= target + target / 4) target = text.size();
      target = std::clamp(target, low, high - 1);
      size_t size = target;
      while (size > low && !is_boundary(size)) --size;
      if (size == low) {
        if (best_size > 0 && 2 * best_count >= budget_.capacity()) break;
        for (size = target + 1; size < high && !is_boundary(size);) ++size;
        if (size == high) break;
      }
      const int count = measure_part(text.substr(0, size));
      if (count > budget_.capacity()) {
        overflow_size_ = high = size;
        continue;
      }
      best_size = low = size;
      best_count = count;
      if (8 * count >= 7 * budget_.capacity() && estimated_size_ < text.size()) break;
    }
    const bool is_short = best_size < text.size() && 3 * best_count < budget_.capacity();
    return is_short && rule.avoids_short_passages ? 0 : best_size;
  }

  BlockKind kind_;
  const TokenBudget::Heading& heading_;
  const TokenBudget& budget_;
  size_t text_capacity_;
  size_t estimated_size_;
  /// The smallest size that is known not to fit.
  size_t overflow_size_ = 0;
};

/// Returns the size of the first part of `block`, or 0 if no character fits.
size_t find_first_part_size(const OversizedBlock& block, PartSizeSearch& search) {
  const std::string_view text = block.text;
  const size_t introduction_size = block.introduction_size;
  PartSizeSearch::Request request{text, introduction_size, text.size()};
  if (introduction_size > 0 && !block.follows_heading) {
    request.block_boundary = introduction_size;
    --request.min_size;
  } else {
    request.min_size += unicode::count_leading_whitespace_bytes(text.substr(introduction_size));
  }
  const size_t size = search.find_part_size(request);
  if (size == 0 && introduction_size > 0)
    return search.find_part_size({text, unicode::count_leading_whitespace_bytes(text),
                                  introduction_size, introduction_size});
  // The last lines of a function mean little on their own.
  if (block.kind == BlockKind::kCode && size < text.size() && text.size() - size < size / 4) {
    request.max_size = text.size() * 2 / 3;
    const size_t balanced_size = search.find_part_size(request);
    if (balanced_size > text.size() / 3 && text[balanced_size] == '\n') return balanced_size;
  }
  return size;
}

}  // namespace

std::string_view trim_block(std::string_view text, BlockKind kind) {
  const std::string_view content = trim_unicode_whitespace(text);
  if (kind != BlockKind::kCode || content.empty()) return content;
  const std::string_view whitespace = text.substr(0, content.data() - text.data());
  const size_t indent_size = whitespace.size() - (whitespace.rfind('\n') + 1);
  if (indent_size > kMaxIndentSize) return content;
  return {content.data() - indent_size, indent_size + content.size()};
}

std::vector<BlockPart> split_block(const OversizedBlock& block, const TokenBudget::Heading& heading,
                                   const TokenBudget& budget) {
  std::vector<BlockPart> parts;
  PartSizeSearch search(block.kind, heading, budget);
  for (OversizedBlock rest = block; !rest.text.empty();) {
    size_t size = find_first_part_size(rest, search);
    const bool has_heading = size > 0;
    if (!has_heading) {
      const TokenBudget::Heading no_heading;
      PartSizeSearch bare_search(block.kind, no_heading, budget);
      rest = {trim_unicode_whitespace(rest.text), block.kind};
      size = find_first_part_size(rest, bare_search);
    }
    if (size == 0) {
      throw_error<InvalidArgument>(
          "max_length = {} is too small for the prefix, the special tokens and one character of "
          "text",
          budget.max_length());
    }
    size -= unicode::count_trailing_whitespace_bytes(rest.text.substr(0, size));
    parts.push_back({rest.text.substr(0, size), has_heading});
    rest.text.remove_prefix(size);
    // Whitespace in the middle of a line is not indentation.
    const bool starts_line =
        rest.text.substr(0, unicode::count_leading_whitespace_bytes(rest.text)).find('\n') !=
        rest.text.npos;
    rest = {trim_block(rest.text, starts_line ? block.kind : BlockKind::kProse), block.kind};
  }
  return parts;
}

}  // namespace gnomon::documents
