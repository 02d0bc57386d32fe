#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// The automatic labels of list items and headings, such as "4.2" or "(b)". Word processors store
/// only their definitions.
namespace gnomon::extractors {

inline constexpr size_t kMaxListDepth = 10;
inline constexpr std::string_view kBulletLabel = "-";

struct ListLevel {
  /// The label of the first item: '1', 'a', 'A', 'i' or 'I'. '0' is for "01", and NUL for no
  /// number.
  char number_style = '\0';
  uint32_t start = 1;
  /// "%N" stands for the number at the 1-based level N.
  std::string pattern = std::string(kBulletLabel);
  /// Whether the pattern shows every number in decimal, as legal documents do.
  bool is_decimal_only = false;
};

class ListDefinition {
 public:
  /// `index` is 0-based. A level that was not set has bullets.
  const ListLevel& get_level(size_t index) const;
  /// Ignores an `index` of `kMaxListDepth` or more, and truncates a long pattern.
  void set_level(size_t index, ListLevel level);

 private:
  std::vector<ListLevel> levels_;
};

class ListCounter {
 public:
  /// Counts an item at the 0-based `level_index`, and returns its label.
  std::string count_item(const ListDefinition& definition, size_t level_index);
  void set_next_number(size_t level_index, uint32_t number);

 private:
  /// Unset at a level that has no item yet.
  std::array<std::optional<uint32_t>, kMaxListDepth> numbers_;
};

/// Returns "LABEL TEXT", or `text` if `label` is blank. Blank text gets no label.
std::string prepend_label(std::string_view label, std::string_view text);

}  // namespace gnomon::extractors
