#include "extractors/number_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "documents/ascii.h"

namespace gnomon::extractors {
namespace {

constexpr int64_t kSecondsPerDay = 86400;
/// The serial number of 10000-01-01.
constexpr double kEndSerialDate = 2958466;
constexpr size_t kMaxPaddedDigitCount = 20;

/// Returns the lowercase placeholders of the first section of `code`, without literals, colors,
/// locales and conditions. An elapsed time, such as "[h]", becomes '['.
std::string extract_placeholders(std::string_view code) {
  std::string placeholders;
  for (size_t i = 0; i < code.size() && code[i] != ';'; ++i) {
    if (code[i] == '\\' || code[i] == '_' || code[i] == '*') {
      ++i;
    } else if (code[i] == '"' || code[i] == '[') {
      const size_t end = std::min(code.find(code[i] == '"' ? '"' : ']', i + 1), code.size());
      if (code[i] == '[' && code.find_first_not_of("hmsHMS", i + 1) == end) placeholders += '[';
      i = end;
    } else {
      placeholders += documents::to_lower_ascii(code[i]);
    }
  }
  return placeholders;
}

std::string format_serial_date(int64_t serial_day, bool uses_1904_epoch) {
  using namespace std::chrono;
  // The 1900 date system counts the nonexistent 1900-02-29 as day 60.
  const sys_days epoch = uses_1904_epoch ? 1904y / 1 / 1 : 1899y / 12 / (serial_day < 60 ? 31 : 30);
  const year_month_day date = epoch + days(serial_day);
  return fmt::format("{}-{:02}-{:02}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
}

std::string format_clock_time(int64_t second_count) {
  std::string text = fmt::format("{:02}:{:02}", second_count / 3600, second_count / 60 % 60);
  if (second_count % 60 != 0) text += fmt::format(":{:02}", second_count % 60);
  return text;
}

}  // namespace

NumberFormat NumberFormat::get_builtin(uint32_t format_id) {
  const auto is_in_range = [&](uint32_t first, uint32_t last) {
    return format_id >= first && format_id <= last;
  };
  if (is_in_range(9, 10)) return {Kind::kPercentage};
  if (format_id == 22) return {Kind::kDateTime};
  if (format_id == 46) return {Kind::kDuration};
  if (is_in_range(18, 21) || is_in_range(32, 33) || is_in_range(45, 47)) return {Kind::kTime};
  // The ids from 27 are those of East Asian and Thai locales.
  if (is_in_range(14, 17) || is_in_range(27, 31)) return {Kind::kDate};
  if (is_in_range(34, 36) || is_in_range(50, 58) || is_in_range(71, 81)) return {Kind::kDateTime};
  return {};
}

NumberFormat NumberFormat::parse_code(std::string_view code) {
  const std::string placeholders = extract_placeholders(code);
  const auto has_any = [&](std::string_view characters) {
    return placeholders.find_first_of(characters) != placeholders.npos;
  };
  if (has_any("[")) return {Kind::kDuration};
  if (has_any("hs")) return {has_any("yd") ? Kind::kDateTime : Kind::kTime};
  if (has_any("ymd")) return {Kind::kDate};
  if (has_any("%")) return {Kind::kPercentage};
  if (placeholders.find_first_not_of('0') != placeholders.npos) return {};
  return {Kind::kNumber, static_cast<uint8_t>(std::min(placeholders.size(), kMaxPaddedDigitCount))};
}

std::string NumberFormat::format_value(double value, bool uses_1904_epoch) const {
  if (kind == Kind::kPercentage) return fmt::format("{:.15g}%", value * 100);
  const bool is_serial_date = value >= 0 && value < kEndSerialDate;
  if (kind == Kind::kNumber || !is_serial_date) {
    const bool is_padded = min_digit_count > 1 && value >= 0 && value == std::floor(value);
    return is_padded ? fmt::format("{:0{}.15g}", value, min_digit_count)
                     : fmt::format("{:.15g}", value);
  }
  const int64_t second_count = std::llround(value * kSecondsPerDay);
  const int64_t time_of_day = second_count % kSecondsPerDay;
  if (kind == Kind::kDuration) return format_clock_time(second_count);
  if (kind == Kind::kTime) return format_clock_time(time_of_day);
  std::string text = format_serial_date(second_count / kSecondsPerDay, uses_1904_epoch);
  if (kind == Kind::kDateTime && time_of_day != 0) text += ' ' + format_clock_time(time_of_day);
  return text;
}

}  // namespace gnomon::extractors
