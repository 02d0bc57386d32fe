#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "extractors/list_numbering.h"
#include "extractors/xml_reader.h"

namespace gnomon::extractors {

/// The properties of an OpenDocument style that affect extraction.
struct OdfStyle {
  bool is_title = false;
  bool is_code = false;
  bool is_hidden = false;
  bool is_unnumbered = false;
};

/// A list style, with the numbers that its latest list has reached.
struct OdfList {
  std::string count_item(size_t level_index) { return counter.count_item(definition, level_index); }

  ListDefinition definition;
  ListCounter counter;
};

class OdfStyles {
 public:
  /// `element` is office:styles or office:automatic-styles.
  void read(XmlElement& element);

  /// These two look up the style-name attribute of `element`.
  OdfStyle get_style(const XmlElement& element) const;
  OdfList& get_list(const XmlElement& element);
  /// Numbers the headings.
  OdfList& get_outline() { return outline_; }

 private:
  void read_style(XmlElement& element);
  OdfStyle find_style(std::string_view name) const;

  std::unordered_map<std::string, OdfStyle> styles_;
  std::unordered_map<std::string, OdfList> lists_;
  OdfList outline_;
};

}  // namespace gnomon::extractors
