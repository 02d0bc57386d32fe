#include "formats/json_writer.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <cmath>
#include <iterator>

#include "formats/text.h"

namespace gnomon {

std::string Json::dump() const {
  std::string output;
  JsonWriter(output).write(*this);
  return output;
}

void JsonWriter::append_separator(char separator) {
  output_ += separator;
  if (style_ == Style::kSpaced) output_ += ' ';
}

JsonWriter& JsonWriter::write_serialized(std::string_view json) {
  if (needs_comma_) append_separator(',');
  output_ += json;
  needs_comma_ = true;
  return *this;
}

JsonWriter& JsonWriter::begin_container(char bracket) {
  write_serialized({&bracket, 1});
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::end_container(char bracket) {
  output_ += bracket;
  needs_comma_ = true;
  return *this;
}

JsonWriter& JsonWriter::write_key(std::string_view key) {
  write(key).append_separator(':');
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::write(std::string_view text) {
  write_serialized("\"");
  append_escaped(output_, text, [&](unsigned code_point) {
    if (code_point == '"' || code_point == '\\') {
      output_ += {'\\', static_cast<char>(code_point)};
    } else if (code_point == '\n') {
      output_ += "\\n";
    } else {
      fmt::format_to(std::back_inserter(output_), "\\u{:04x}", code_point);
    }
  });
  output_ += '"';
  return *this;
}

JsonWriter& JsonWriter::write_integer(int64_t value) {
  const fmt::format_int digits(value);
  return write_serialized({digits.data(), digits.size()});
}

JsonWriter& JsonWriter::write_integer(uint64_t value) {
  const fmt::format_int digits(value);
  return write_serialized({digits.data(), digits.size()});
}

JsonWriter& JsonWriter::write_array(std::span<const int32_t> values) {
  constexpr size_t kMaxElementSize = std::string_view("-2147483648, ").size();
  begin_array();
  const size_t start = output_.size();
  output_.resize(start + values.size() * kMaxElementSize);
  char* end = output_.data() + start;
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) *end++ = ',';
    if (i > 0 && style_ == Style::kSpaced) *end++ = ' ';
    end = fmt::format_to(end, FMT_COMPILE("{}"), values[i]);
  }
  output_.resize(end - output_.data());
  return end_array();
}

JsonWriter& JsonWriter::write(float value) {
  if (std::isinf(value)) return write_serialized(value < 0 ? "-1e999" : "1e999");
  char digits[32];
  return write_serialized({digits, fmt::format_to(digits, FMT_COMPILE("{}"), value)});
}

JsonWriter& JsonWriter::write(Json value) {
  switch (value.type()) {
    case Json::Type::kBoolean:
      return write(value.boolean());
    case Json::Type::kNumber:
      return write_serialized(value.digits());
    case Json::Type::kString:
      return write(value.string());
    case Json::Type::kArray:
      begin_array();
      for (const Json element : value) write(element);
      return end_array();
    case Json::Type::kObject:
      begin_object();
      for (const Json member : value) write_member(member.key(), member);
      return end_object();
    default:
      return write(nullptr);
  }
}

}  // namespace gnomon
