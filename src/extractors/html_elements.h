#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "extractors/html_tokenizer.h"

namespace gnomon::extractors {

enum class HtmlRole : uint8_t {
  kInline,
  kBlock,
  kHeading,
  kPreformatted,
  kListItem,
  kTable,
  kRowGroup,
  kRow,
  kCell,
};

struct HtmlElement {
  std::string_view name;
  HtmlRole role;
  /// Whether it or an ancestor is not displayed.
  bool is_hidden;
};

class HtmlElementHandler {
 public:
  virtual ~HtmlElementHandler() = default;
  virtual void handle_open(const HtmlElement& element) = 0;
  virtual void handle_close(const HtmlElement& element) = 0;
};

/// Turns tags into balanced elements, with the implied end tags of HTML5, in amortized constant
/// time per tag and at any depth. libxml2's own tree construction predates HTML5.
class HtmlElementStack {
 public:
  explicit HtmlElementStack(HtmlElementHandler& handler) : handler_(handler) {}

  /// `is_excluded` hides the element in addition to the rules of HTML.
  void open_element(const HtmlStartTag& tag, bool is_excluded);
  void close_element(std::string_view name);
  void close_all() { close_from(1); }

  bool is_hidden() const { return hidden_depth_ != 0; }
  bool is_open(std::string_view name) const { return find_depth(name) != 0; }

 private:
  /// Depths are 1-based indices into `entries_`, and 0 means none.
  struct Entry {
    HtmlElement element;
    uint32_t previous_same_name_depth;
    /// The innermost non-inline element, among this one and its ancestors.
    uint32_t block_depth;
  };

  uint32_t find_depth(std::string_view name) const;
  uint32_t find_innermost(std::initializer_list<std::string_view> names) const;
  uint32_t get_block_depth() const { return entries_.empty() ? 0 : entries_.back().block_depth; }
  void close_implied_elements(std::string_view name, HtmlRole role);
  void close_heading();
  /// Closes the innermost of `names`, unless one of `boundaries` is open inside it.
  void close_in_scope(std::initializer_list<std::string_view> names,
                      std::initializer_list<std::string_view> boundaries);
  void close_from(uint32_t depth);

  HtmlElementHandler& handler_;
  std::vector<Entry> entries_;
  std::unordered_map<std::string_view, uint32_t> innermost_depths_;
  /// The outermost hidden element.
  uint32_t hidden_depth_ = 0;
};

}  // namespace gnomon::extractors
