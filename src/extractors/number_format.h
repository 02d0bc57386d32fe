#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gnomon::extractors {

/// What a spreadsheet's number format says about the meaning of a value.
struct NumberFormat {
  enum class Kind : uint8_t { kNumber, kPercentage, kDate, kTime, kDateTime, kDuration };

  static NumberFormat get_builtin(uint32_t format_id);
  /// `code` is a format code, such as "yyyy-mm-dd" or "0.0%".
  static NumberFormat parse_code(std::string_view code);

  /// Writes dates and times as in ISO 8601, and numbers with at most 15 significant digits.
  std::string format_value(double value, bool uses_1904_epoch) const;

  Kind kind = Kind::kNumber;
  /// For an integer with leading zeros, such as a postal code.
  uint8_t min_digit_count = 0;
};

}  // namespace gnomon::extractors
