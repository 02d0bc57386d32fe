#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gnomon::extractors {

struct HtmlStartTag {
  /// Returns nullopt if the attribute is absent.
  std::optional<std::string_view> find_attribute(std::string_view attribute_name) const;

  std::string_view name;
  bool is_self_closing;
  /// Names and values in alternation, up to a null name. May be null.
  const unsigned char** attributes;
};

/// Receives HTML5 tokens, whose tags need not be balanced. Names are lowercase, and stay valid
/// until `handle_end_of_file` returns. Text is UTF-8, with character references decoded.
class HtmlTokenHandler {
 public:
  virtual ~HtmlTokenHandler() = default;

  virtual void handle_start_tag(const HtmlStartTag& tag) = 0;
  virtual void handle_end_tag(std::string_view name) = 0;
  /// `line` is the 1-based line on which `text` starts.
  virtual void handle_text(std::string_view text, uint32_t line) = 0;
  virtual void handle_end_of_file() = 0;
};

/// The encoding is that of the byte order mark, else the declared one, else `encoding`, else UTF-8.
void tokenize_html(std::string_view bytes, const std::optional<std::string>& encoding,
                   HtmlTokenHandler& handler);

}  // namespace gnomon::extractors
