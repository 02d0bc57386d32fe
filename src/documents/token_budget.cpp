#include "documents/token_budget.h"

#include <algorithm>

#include "documents/structure.h"
#include "documents/text_boundaries.h"
#include "tokenizer/unicode.h"

namespace gnomon::documents {
namespace {

constexpr size_t kMaxBytesPerToken = 64;

size_t get_saturation_count(size_t max_length) { return 4 * max_length + 16; }

}  // namespace

std::string join_heading_and_text(std::string_view heading, std::string_view text) {
  std::string input;
  input.reserve(heading.size() + 1 + text.size());
  input.append(heading).append(heading.empty() ? "" : "\n").append(text);
  return input;
}

TokenBudget::TokenBudget(const Embedder& embedder, const Options& options)
    : TokenBudget(
          [&embedder, prefix = options.prefix](std::string_view input, size_t max_count) {
            return embedder.count_tokens(input, TextKind::kDocument, max_count, prefix);
          },
          std::min(options.max_length, embedder.max_length()), options.counts_text_alone) {}

TokenBudget::TokenBudget(TokenCounter counter, size_t max_length, bool counts_text_alone)
    : counter_(std::move(counter)), max_length_(max_length), counts_text_alone_(counts_text_alone) {
  overhead_ = count_input_tokens("");
  capacity_ = static_cast<int>(max_length) - overhead_;
}

size_t TokenBudget::get_max_text_size() const { return max_length() * kMaxBytesPerToken; }

int TokenBudget::count_input_tokens(std::string_view input) const {
  return static_cast<int>(counter_(input, get_saturation_count(max_length())));
}

int TokenBudget::count_tokens(std::string_view heading, std::string_view text) const {
  if (text.size() > get_max_text_size())
    return static_cast<int>(get_saturation_count(max_length()));
  if (heading.empty()) return count_input_tokens(text) - overhead_;
  const int count = count_input_tokens(join_heading_and_text(heading, text));
  return std::max(count, counts_text_alone_ ? count_input_tokens(text) : 0) - overhead_;
}

TokenBudget::Heading TokenBudget::shorten_heading(std::string_view path) {
  if (path == cached_path_) return cached_heading_;
  cached_path_ = path;
  const int max_count = capacity_ / 4;
  int count = 0;
  while (!path.empty() && (count = count_tokens(path, "")) > max_count) {
    if (const size_t offset = path.find(kHeadingSeparator); offset != path.npos) {
      path.remove_prefix(offset + kHeadingSeparator.size());
      continue;
    }
    size_t size = path.size() * std::max(max_count, 0) / std::max(count, 1);
    while (size > 0 && unicode::is_continuation_byte(path[size])) --size;
    // Prefers the end of a word.
    if (const size_t space_offset = path.rfind(' ', size); space_offset != path.npos)
      size = space_offset;
    path = trim_unicode_whitespace(path.substr(0, size));
  }
  cached_heading_ = {std::string(path), path.empty() ? 0 : count};
  return cached_heading_;
}

}  // namespace gnomon::documents
