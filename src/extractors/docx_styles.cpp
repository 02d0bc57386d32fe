#include "extractors/docx_styles.h"

#include "documents/ascii.h"

namespace gnomon::extractors {
namespace {

/// These bound the time to resolve a style, also in a cycle of w:basedOn.
constexpr size_t kMaxStyleChainLength = 16;
constexpr size_t kMaxStyleIdSize = 255;

/// A built-in style has an English name, even if its id is localized.
WordProperties get_builtin_style(std::string_view style_name) {
  const std::string lowercase_name = documents::to_lower_ascii(style_name);
  std::string_view name = lowercase_name;
  WordProperties style;
  if (name == "title") {
    style.heading_level = 0;
  } else if (documents::consume_prefix(name, "heading")) {
    style.heading_level = parse_decimal<uint32_t>(documents::skip_characters(name, " "));
  } else if (name == "html preformatted" || name == "preformatted text" || name == "source code" ||
             name == "code") {
    style.is_code = true;
  }
  return style;
}

}  // namespace

void WordProperties::read(XmlElement& element) {
  element.visit_children([&](XmlElement& child) {
    const std::string_view name = child.name();
    if (name == "pStyle" || name == "rStyle") {
      style_id = child.get_attribute("val").substr(0, kMaxStyleIdSize);
    } else if (name == "outlineLvl") {
      heading_level = child.get_integer_attribute("val").value_or(kBodyLevel) + 1;
    } else if (name == "vanish") {
      is_hidden = child.get_boolean_attribute("val", true);
    } else if (name == "numPr") {
      child.visit_children([&](XmlElement& entry) {
        if (entry.name() == "numId") list_id = entry.get_integer_attribute("val");
        if (entry.name() == "ilvl") list_level = entry.get_integer_attribute("val");
      });
    }
  });
}

void WordProperties::inherit_from(const WordProperties& base) {
  if (!heading_level) heading_level = base.heading_level;
  if (!list_id) list_id = base.list_id;
  if (!list_level) list_level = base.list_level;
  if (!is_code) is_code = base.is_code;
  if (!is_hidden) is_hidden = base.is_hidden;
}

void WordStyles::read(XmlElement& root) {
  root.visit_descendants("style", [&](XmlElement& element) {
    WordProperties style;
    element.visit_children([&](XmlElement& child) {
      if (child.name() == "name") {
        style.inherit_from(get_builtin_style(child.get_attribute("val")));
      } else if (child.name() == "basedOn") {
        style.style_id = child.get_attribute("val").substr(0, kMaxStyleIdSize);
      } else if (child.name() == "pPr" || child.name() == "rPr") {
        style.read(child);
      }
    });
    styles_.emplace(element.get_attribute("styleId"), std::move(style));
  });
}

WordProperties WordStyles::resolve_properties(XmlElement& element) const {
  WordProperties properties;
  properties.read(element);
  const std::string* id = &properties.style_id;
  for (size_t i = 0; i < kMaxStyleChainLength && !id->empty(); ++i) {
    const auto style = styles_.find(*id);
    if (style == styles_.end()) {
      properties.inherit_from(get_builtin_style(*id));
      break;
    }
    properties.inherit_from(style->second);
    id = &style->second.style_id;
  }
  return properties;
}

}  // namespace gnomon::extractors
