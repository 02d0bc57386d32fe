#include "extractors/list_numbering.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "documents/ascii.h"
#include "extractors/document_writer.h"
#include "formats/text.h"

namespace gnomon::extractors {
namespace {

constexpr size_t kMaxLabelPatternSize = 64;
/// Larger numbers are written in decimal, which bounds the size of a label.
constexpr uint32_t kMaxLetteredNumber = 399;

std::string format_roman_numeral(uint32_t number) {
  constexpr std::pair<uint32_t, std::string_view> kNumerals[] = {{100, "C"}, {90, "XC"}, {50, "L"},
                                                                 {40, "XL"}, {10, "X"},  {9, "IX"},
                                                                 {5, "V"},   {4, "IV"},  {1, "I"}};
  std::string text;
  for (const auto& [value, numeral] : kNumerals) {
    for (; number >= value; number -= value) text += numeral;
  }
  return text;
}

std::string format_item_number(uint32_t number, char style) {
  if (style == '\0') return "";
  if (style == '0') return fmt::format("{:02}", number);
  if (style == '1' || number == 0 || number > kMaxLetteredNumber) return std::to_string(number);
  if (style == 'I') return format_roman_numeral(number);
  if (style == 'i') return documents::to_lower_ascii(format_roman_numeral(number));
  // "z" is followed by "aa" and "bb".
  return std::string((number + 25) / 26, static_cast<char>(style + (number - 1) % 26));
}

}  // namespace

const ListLevel& ListDefinition::get_level(size_t index) const {
  static const ListLevel kBulletLevel;
  return index < levels_.size() ? levels_[index] : kBulletLevel;
}

void ListDefinition::set_level(size_t index, ListLevel level) {
  if (index >= kMaxListDepth) return;
  level.pattern.resize(truncate_utf8(level.pattern, kMaxLabelPatternSize).size());
  levels_.resize(std::max(levels_.size(), index + 1));
  levels_[index] = std::move(level);
}

std::string ListCounter::count_item(const ListDefinition& definition, size_t level_index) {
  if (level_index >= kMaxListDepth) return std::string(kBulletLabel);
  if (numbers_[level_index]) ++*numbers_[level_index];
  for (size_t i = 0; i <= level_index; ++i)
    numbers_[i] = numbers_[i].value_or(definition.get_level(i).start);
  std::fill(numbers_.begin() + level_index + 1, numbers_.end(), std::nullopt);

  const ListLevel& level = definition.get_level(level_index);
  std::string label;
  for (size_t i = 0; i < level.pattern.size(); ++i) {
    const size_t index = level.pattern[i + 1] - '1';
    if (level.pattern[i] != '%' || index > level_index) {
      label += level.pattern[i];
      continue;
    }
    const char style = definition.get_level(index).number_style;
    label +=
        format_item_number(*numbers_[index], level.is_decimal_only && style != '0' ? '1' : style);
    ++i;
  }
  return label;
}

void ListCounter::set_next_number(size_t level_index, uint32_t number) {
  if (level_index < kMaxListDepth) numbers_[level_index] = number - 1;
}

std::string prepend_label(std::string_view label, std::string_view text) {
  label = trim_whitespace(label);
  if (label.empty()) return std::string(text);
  const std::string normalized = normalize_document_text(text);
  const std::string_view trimmed = trim_whitespace(normalized);
  return trimmed.empty() ? "" : fmt::format("{} {}", label, trimmed);
}

}  // namespace gnomon::extractors
