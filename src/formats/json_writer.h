#pragma once

#include <concepts>
#include <cstddef>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "formats/json.h"

namespace gnomon {

/// Appends one JSON value to a string. The caller balances the `begin_` and `end_` calls.
class JsonWriter {
 public:
  /// kSpaced puts a space after each comma and colon. Neither style writes a newline.
  enum class Style { kCompact, kSpaced };

  explicit JsonWriter(std::string& output, Style style = Style::kCompact)
      : output_(output), style_(style) {}

  JsonWriter& begin_object() { return begin_container('{'); }
  JsonWriter& end_object() { return end_container('}'); }
  JsonWriter& begin_array() { return begin_container('['); }
  JsonWriter& end_array() { return end_container(']'); }
  JsonWriter& write_key(std::string_view key);

  /// Escapes C0 and C1 control characters, and replaces invalid UTF-8 with U+FFFD.
  JsonWriter& write(std::string_view text);
  JsonWriter& write(const char* text) { return write(std::string_view(text)); }
  JsonWriter& write(std::nullptr_t) { return write_serialized("null"); }
  JsonWriter& write(std::same_as<bool> auto value) {
    return write_serialized(value ? "true" : "false");
  }
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  JsonWriter& write(Integer value) {
    using Wide = std::conditional_t<std::is_signed_v<Integer>, int64_t, uint64_t>;
    return write_integer(Wide{value});
  }
  /// The shortest form that round-trips. JSON has no infinity, so that is written as 1e999.
  JsonWriter& write(float value);
  /// Numbers keep their original digits.
  JsonWriter& write(Json value);
  /// `json` must be one valid JSON value.
  JsonWriter& write_serialized(std::string_view json);

  /// Several times faster than the general form, for token ids.
  JsonWriter& write_array(std::span<const int32_t> values);
  JsonWriter& write_array(const std::ranges::range auto& values) {
    begin_array();
    for (const auto& value : values) write(value);
    return end_array();
  }
  JsonWriter& write_member(std::string_view key, const auto& value) {
    return write_key(key).write(value);
  }

 private:
  JsonWriter& begin_container(char bracket);
  JsonWriter& end_container(char bracket);
  JsonWriter& write_integer(int64_t value);
  JsonWriter& write_integer(uint64_t value);
  void append_separator(char separator);

  std::string& output_;
  Style style_;
  bool needs_comma_ = false;
};

}  // namespace gnomon
