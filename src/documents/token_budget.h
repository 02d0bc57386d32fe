#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "gnomon/embedder.h"

namespace gnomon::documents {

/// Returns the text that is embedded for a passage.
std::string join_heading_and_text(std::string_view heading, std::string_view text);

/// Measures passages against a token limit. Counts exclude the prompt and the special tokens.
class TokenBudget {
 public:
  struct Options {
    /// At most kMaxPassageLength.
    size_t max_length = 0;
    /// Replaces the model's document prompt.
    std::optional<std::string> prefix = {};
    /// Whether a text must also fit without its heading.
    bool counts_text_alone = false;
  };
  struct Heading {
    std::string text;
    int token_count = 0;
  };

  /// Returns the token count of an input with its prompt and special tokens, up to `max_count`.
  using TokenCounter = std::function<size_t(std::string_view input, size_t max_count)>;

  /// `embedder` must outlive this object.
  TokenBudget(const Embedder& embedder, const Options& options);
  TokenBudget(TokenCounter counter, size_t max_length, bool counts_text_alone = false);

  size_t max_length() const { return max_length_; }
  /// The number of tokens that the heading and the text may have together.
  int capacity() const { return capacity_; }
  /// The size in bytes above which a text is not tokenized, and does not fit.
  size_t get_max_text_size() const;

  /// Saturates at a few times the capacity.
  int count_tokens(std::string_view heading, std::string_view text) const;

  /// Reduces `path` to a quarter of the capacity. Outer headings are removed first.
  Heading shorten_heading(std::string_view path);

 private:
  int count_input_tokens(std::string_view input) const;

  TokenCounter counter_;
  size_t max_length_;
  bool counts_text_alone_;
  int overhead_ = 0;
  int capacity_ = 0;
  /// The last argument and result of `shorten_heading`.
  std::string cached_path_;
  Heading cached_heading_;
};

}  // namespace gnomon::documents
