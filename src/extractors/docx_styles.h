#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "extractors/xml_reader.h"

namespace gnomon::extractors {

/// The paragraph and run properties that affect extraction. An unset one is inherited.
struct WordProperties {
  static constexpr uint32_t kBodyLevel = 10;

  /// Reads the children of a w:pPr or w:rPr element.
  void read(XmlElement& element);
  void inherit_from(const WordProperties& base);

  /// The style to inherit from.
  std::string style_id;
  /// 0 for the title, 1 to 9 for headings, or `kBodyLevel`.
  std::optional<uint32_t> heading_level;
  /// 0 if the paragraph has no label.
  std::optional<uint32_t> list_id;
  std::optional<uint32_t> list_level;
  std::optional<bool> is_code;
  std::optional<bool> is_hidden;
};

class WordStyles {
 public:
  /// `root` is the root of a styles part.
  void read(XmlElement& root);
  /// Returns the properties of a w:pPr or w:rPr element, including the inherited ones.
  WordProperties resolve_properties(XmlElement& element) const;

 private:
  std::unordered_map<std::string, WordProperties> styles_;
};

}  // namespace gnomon::extractors
