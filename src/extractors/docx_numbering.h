#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "extractors/list_numbering.h"
#include "extractors/xml_reader.h"

namespace gnomon::extractors {

/// The lists of a Word document.
class WordNumbering {
 public:
  /// `root` is the root of a numbering part.
  void read(XmlElement& root);
  /// Counts a paragraph whose w:numId is `list_id`, and returns its label.
  std::string count_item(uint32_t list_id, size_t level_index);

 private:
  struct List {
    uint32_t abstract_id = 0;
    ListDefinition definition;
    /// Pairs of a level index and a number, which apply at the list's first item.
    std::vector<std::pair<uint32_t, uint32_t>> restarts;
  };

  List read_list(XmlElement& element);

  std::unordered_map<uint32_t, ListDefinition> abstract_definitions_;
  std::unordered_map<uint32_t, List> lists_;
  /// Lists with the same abstract id continue each other's numbers.
  std::unordered_map<uint32_t, ListCounter> counters_;
};

}  // namespace gnomon::extractors
