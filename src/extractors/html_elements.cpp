#include "extractors/html_elements.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "documents/ascii.h"

namespace gnomon::extractors {
namespace {

struct TagTraits {
  HtmlRole role = HtmlRole::kInline;
  bool is_void = false;
  bool is_hidden = false;
};

TagTraits get_tag_traits(std::string_view name) {
  static const auto kTraits = [] {
    std::unordered_map<std::string_view, TagTraits> traits;
    const auto add_tags = [&](std::string_view names, TagTraits value) {
      for (const auto range : std::views::split(names, ' '))
        traits.emplace(std::string_view(range.begin(), range.end()), value);
    };
    add_tags(
        "address article aside blockquote caption center dd details dialog dir div dl dt fieldset "
        "figcaption figure footer form header hgroup legend main menu nav ol p search section "
        "summary ul",
        {HtmlRole::kBlock});
    add_tags("h1 h2 h3 h4 h5 h6", {HtmlRole::kHeading});
    add_tags("listing plaintext pre xmp", {HtmlRole::kPreformatted});
    add_tags("li", {HtmlRole::kListItem});
    add_tags("table", {HtmlRole::kTable});
    add_tags("tbody tfoot thead", {HtmlRole::kRowGroup});
    add_tags("tr", {HtmlRole::kRow});
    add_tags("td th", {HtmlRole::kCell});
    add_tags("hr", {.role = HtmlRole::kBlock, .is_void = true});
    add_tags("area base basefont br col embed frame img input link meta param source track wbr",
             {.is_void = true});
    add_tags(
        "annotation annotation-xml audio canvas datalist defs desc iframe metadata noembed "
        "noframes noscript rp rt script select style template title video",
        {.is_hidden = true});
    return traits;
  }();
  const auto traits = kTraits.find(name);
  return traits != kTraits.end() ? traits->second : TagTraits{};
}

bool has_hidden_attribute(const HtmlStartTag& tag) {
  if (tag.name == "dialog" && !tag.find_attribute("open")) return true;
  if (const auto hidden = tag.find_attribute("hidden")) return *hidden != "until-found";
  // The permalink sign that Sphinx and MkDocs append to a heading shows only on hover.
  if (tag.find_attribute("class") == "headerlink") return true;
  std::string style = documents::to_lower_ascii(tag.find_attribute("style").value_or(""));
  if (style.empty()) return false;
  std::erase_if(style, [](unsigned char byte) { return byte <= ' '; });
  style.insert(style.begin(), ';');
  return style.find(";display:none") != style.npos ||
         style.find(";visibility:hidden") != style.npos;
}

}  // namespace

void HtmlElementStack::open_element(const HtmlStartTag& tag, bool is_excluded) {
  // These only group other elements, and a hidden <body> is one that a script reveals.
  if (tag.name == "html" || tag.name == "head" || tag.name == "body") return;
  const TagTraits traits = get_tag_traits(tag.name);
  close_implied_elements(tag.name, traits.role);
  const auto depth = static_cast<uint32_t>(entries_.size() + 1);
  if (!is_hidden() && (traits.is_hidden || is_excluded || has_hidden_attribute(tag)))
    hidden_depth_ = depth;
  entries_.push_back({{tag.name, traits.role, is_hidden()},
                      std::exchange(innermost_depths_[tag.name], depth),
                      traits.role == HtmlRole::kInline ? get_block_depth() : depth});
  handler_.handle_open(entries_.back().element);
  if (traits.is_void || tag.is_self_closing) close_from(depth);
}

void HtmlElementStack::close_element(std::string_view name) {
  const TagTraits traits = get_tag_traits(name);
  const uint32_t depth = find_depth(name);
  if (traits.role == HtmlRole::kHeading) {
    close_heading();
  } else if (depth == 0) {
    if (name == "p" || name == "br") open_element({name, true, nullptr}, false);
  } else if (traits.role != HtmlRole::kInline) {
    if (depth >= find_innermost({"table", "template"})) close_from(depth);
  } else if (traits.is_hidden || depth > get_block_depth()) {
    close_from(depth);
  } else if (depth == hidden_depth_) {
    // A misnested inline end tag, as in <a><p></a>, leaves the block open.
    hidden_depth_ = 0;
  }
}

uint32_t HtmlElementStack::find_depth(std::string_view name) const {
  const auto depth = innermost_depths_.find(name);
  return depth != innermost_depths_.end() ? depth->second : 0;
}

uint32_t HtmlElementStack::find_innermost(std::initializer_list<std::string_view> names) const {
  uint32_t depth = 0;
  for (const std::string_view name : names) depth = std::max(depth, find_depth(name));
  return depth;
}

void HtmlElementStack::close_implied_elements(std::string_view name, HtmlRole role) {
  if (role == HtmlRole::kInline) {
    if (name == "rt" || name == "rp" || name == "rb") close_in_scope({"rt", "rp"}, {"ruby"});
    if (name == "input" || name == "select") close_in_scope({"select"}, {"template"});
    return;
  }
  close_in_scope({"p"}, {"table", "template", "noscript", "button", "object"});
  if (role == HtmlRole::kListItem)
    close_in_scope({"li"}, {"ul", "ol", "menu", "table", "template"});
  if (name == "dd" || name == "dt") close_in_scope({"dd", "dt"}, {"dl", "table", "template"});
  if (role == HtmlRole::kHeading) close_heading();
  if (role != HtmlRole::kRowGroup && role != HtmlRole::kRow && role != HtmlRole::kCell) return;
  close_in_scope({"td", "th", "caption"}, {"table", "template"});
  if (role != HtmlRole::kCell) close_in_scope({"tr"}, {"table", "template"});
  if (role == HtmlRole::kRowGroup)
    close_in_scope({"tbody", "tfoot", "thead"}, {"table", "template"});
}

void HtmlElementStack::close_heading() {
  close_in_scope({"h1", "h2", "h3", "h4", "h5", "h6"}, {"table", "template"});
}

void HtmlElementStack::close_in_scope(std::initializer_list<std::string_view> names,
                                      std::initializer_list<std::string_view> boundaries) {
  const uint32_t depth = find_innermost(names);
  if (depth != 0 && depth > find_innermost(boundaries)) close_from(depth);
}

void HtmlElementStack::close_from(uint32_t depth) {
  while (entries_.size() >= depth) {
    const Entry entry = entries_.back();
    if (hidden_depth_ == entries_.size()) hidden_depth_ = 0;
    entries_.pop_back();
    innermost_depths_[entry.element.name] = entry.previous_same_name_depth;
    handler_.handle_close(entry.element);
  }
}

}  // namespace gnomon::extractors
