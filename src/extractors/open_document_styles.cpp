#include "extractors/open_document_styles.h"

#include <algorithm>

namespace gnomon::extractors {
namespace {

ListDefinition read_odf_list_definition(XmlElement& element) {
  ListDefinition definition;
  element.visit_children([&](XmlElement& child) {
    const size_t depth = child.get_integer_attribute("level").value_or(1);
    const bool is_numbered =
        child.name() == "list-level-style-number" || child.name() == "outline-level-style";
    if (!is_numbered || depth == 0 || depth > kMaxListDepth) return;
    const std::string_view format = child.get_attribute("num-format");
    const bool is_lettered = format == "a" || format == "A" || format == "i" || format == "I";
    ListLevel level{.number_style = is_lettered ? format[0] : (format.empty() ? '\0' : '1'),
                    .start = child.get_integer_attribute("start-value").value_or(1),
                    .pattern = std::string(child.get_attribute("num-prefix"))};
    const size_t shown_count =
        std::clamp<size_t>(child.get_integer_attribute("display-levels").value_or(1), 1, depth);
    for (size_t index = depth - shown_count; index < depth && !format.empty(); ++index) {
      const bool is_last = index + 1 == depth;
      if (!is_last && definition.get_level(index).number_style == '\0') continue;
      level.pattern.append({'%', static_cast<char>('1' + index)}).append(is_last ? "" : ".");
    }
    level.pattern += child.get_attribute("num-suffix");
    definition.set_level(depth - 1, std::move(level));
  });
  return definition;
}

}  // namespace

void OdfStyles::read(XmlElement& element) {
  element.visit_children([&](XmlElement& child) {
    if (child.name() == "style") {
      read_style(child);
    } else if (child.name() == "outline-style") {
      outline_.definition = read_odf_list_definition(child);
    } else if (child.name() == "list-style") {
      lists_[std::string(child.get_attribute("name"))].definition = read_odf_list_definition(child);
    }
  });
}

void OdfStyles::read_style(XmlElement& element) {
  const std::string_view name = element.get_attribute("name");
  OdfStyle style = find_style(element.get_attribute("parent-style-name"));
  // Subtitle can derive from Title.
  if (name == "Title" || name == "Subtitle") style.is_title = name == "Title";
  style.is_code |= name == "Preformatted_20_Text";
  if (const auto list_name = element.find_attribute("list-style-name"))
    style.is_unnumbered = list_name->empty();
  element.visit_children([&](XmlElement& properties) {
    const std::string_view display = properties.get_attribute("display");
    if (!display.empty()) style.is_hidden = display == "none" || display == "false";
    style.is_hidden |= properties.get_attribute("visibility") == "hidden";
  });
  styles_[std::string(name)] = style;
}

OdfStyle OdfStyles::find_style(std::string_view name) const {
  const auto style = styles_.find(std::string(name));
  return style != styles_.end() ? style->second : OdfStyle{};
}

OdfStyle OdfStyles::get_style(const XmlElement& element) const {
  return find_style(element.get_attribute("style-name"));
}

OdfList& OdfStyles::get_list(const XmlElement& element) {
  return lists_[std::string(element.get_attribute("style-name"))];
}

}  // namespace gnomon::extractors
