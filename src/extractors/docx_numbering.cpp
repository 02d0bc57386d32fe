#include "extractors/docx_numbering.h"

namespace gnomon::extractors {
namespace {

uint32_t get_integer_or_zero(const XmlElement& element, std::string_view attribute_name) {
  return element.get_integer_attribute(attribute_name).value_or(0);
}

char parse_word_number_style(std::string_view name) {
  constexpr std::pair<std::string_view, char> kStyles[] = {
      {"none", '\0'},       {"decimalZero", '0'}, {"lowerLetter", 'a'},
      {"upperLetter", 'A'}, {"lowerRoman", 'i'},  {"upperRoman", 'I'}};
  for (const auto& [style_name, style] : kStyles) {
    if (name == style_name) return style;
  }
  return '1';
}

void read_word_list_level(XmlElement& element, ListDefinition& definition) {
  ListLevel level{.number_style = '1', .start = 0, .pattern = ""};
  bool is_bullet = false;
  element.visit_children([&](XmlElement& child) {
    const std::string_view value = child.get_attribute("val");
    if (child.name() == "start") {
      level.start = get_integer_or_zero(child, "val");
    } else if (child.name() == "numFmt") {
      is_bullet = value == "bullet";
      level.number_style = parse_word_number_style(value);
    } else if (child.name() == "lvlText") {
      level.pattern = value;
    } else if (child.name() == "isLgl") {
      level.is_decimal_only = child.get_boolean_attribute("val", true);
    }
  });
  definition.set_level(get_integer_or_zero(element, "ilvl"), is_bullet ? ListLevel{} : level);
}

}  // namespace

void WordNumbering::read(XmlElement& root) {
  root.visit_children([&](XmlElement& child) {
    if (child.name() == "abstractNum") {
      ListDefinition& definition =
          abstract_definitions_[get_integer_or_zero(child, "abstractNumId")];
      child.visit_descendants("lvl",
                              [&](XmlElement& level) { read_word_list_level(level, definition); });
    } else if (child.name() == "num") {
      lists_.emplace(get_integer_or_zero(child, "numId"), read_list(child));
    }
  });
}

WordNumbering::List WordNumbering::read_list(XmlElement& element) {
  List list;
  element.visit_children([&](XmlElement& child) {
    if (child.name() == "abstractNumId") {
      list.abstract_id = get_integer_or_zero(child, "val");
      list.definition = abstract_definitions_[list.abstract_id];
    }
    child.visit_children([&](XmlElement& entry) {
      if (entry.name() == "lvl") read_word_list_level(entry, list.definition);
      if (entry.name() == "startOverride") {
        list.restarts.emplace_back(get_integer_or_zero(child, "ilvl"),
                                   get_integer_or_zero(entry, "val"));
      }
    });
  });
  return list;
}

std::string WordNumbering::count_item(uint32_t list_id, size_t level_index) {
  if (list_id == 0) return "";
  List& list = lists_[list_id];
  ListCounter& counter = counters_[list.abstract_id];
  for (const auto& [index, number] : std::exchange(list.restarts, {})) {
    if (index == level_index) counter.set_next_number(index, number);
  }
  return counter.count_item(list.definition, level_index);
}

}  // namespace gnomon::extractors
