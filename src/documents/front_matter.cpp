#include "documents/front_matter.h"

#include <fmt/format.h>
#include <yaml.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <new>
#include <vector>

#include "documents/ascii.h"
#include "formats/json_writer.h"

namespace gnomon::documents {
namespace {

constexpr size_t kMaxFrontMatterSize = size_t{64} << 10;
constexpr size_t kMaxFrontMatterDepth = 16;

std::string_view to_string_view(const yaml_char_t* text) {
  return text != nullptr ? reinterpret_cast<const char*>(text) : "";
}

template <class Number, class... Format>
std::optional<std::string> convert_yaml_number(std::string_view digits, Format... format) {
  Number value{};
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, format...);
  if (error != std::errc{} || end != digits.data() + digits.size()) return std::nullopt;
  return fmt::to_string(value);
}

/// Returns the JSON of a plain scalar, or nullopt if it is a string. So are the numbers that JSON
/// cannot represent.
std::optional<std::string> resolve_plain_scalar(std::string_view text) {
  if (text.empty() || text == "~" || text == "null" || text == "Null" || text == "NULL")
    return "null";
  if (text == "true" || text == "True" || text == "TRUE") return "true";
  if (text == "false" || text == "False" || text == "FALSE") return "false";
  if (consume_prefix(text, "0x")) return convert_yaml_number<uint64_t>(text, 16);
  if (consume_prefix(text, "0o")) return convert_yaml_number<uint64_t>(text, 8);
  const std::string sign = text.starts_with('-') ? "-" : "";
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  if (text.find_first_of("0123456789.") != 0) return std::nullopt;
  if (skip_characters(text, "0123456789").empty()) {
    text = skip_characters(text, "0");
    return text.empty() ? "0" : sign + std::string(text);
  }
  const std::optional<std::string> number = convert_yaml_number<double>(text);
  if (!number) return std::nullopt;
  return sign + *number + (number->find_first_of(".e") == number->npos ? ".0" : "");
}

/// Converts one YAML document to JSON. A `convert_` method starts at its node's first event, and
/// returns nullopt if the node is invalid or over a limit.
class YamlConverter {
 public:
  explicit YamlConverter(std::string_view yaml) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const yaml_char_t*>(yaml.data()),
                                 yaml.size());
  }
  YamlConverter(const YamlConverter&) = delete;
  YamlConverter& operator=(const YamlConverter&) = delete;
  ~YamlConverter() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  std::optional<std::string> convert_document() {
    if (read_event() != YAML_STREAM_START_EVENT || read_event() != YAML_DOCUMENT_START_EVENT ||
        read_event() != YAML_MAPPING_START_EVENT)
      return std::nullopt;
    std::optional<std::string> json = convert_node(0);
    if (!json || read_event() != YAML_DOCUMENT_END_EVENT || read_event() != YAML_STREAM_END_EVENT)
      return std::nullopt;
    return json;
  }

  const std::string& title() const { return title_; }

 private:
  /// Returns YAML_NO_EVENT after an error.
  yaml_event_type_t read_event() {
    yaml_event_delete(&event_);
    return yaml_parser_parse(&parser_, &event_) != 0 ? event_.type : YAML_NO_EVENT;
  }

  std::string_view get_scalar() const {
    return {reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length};
  }

  std::optional<std::string> convert_node(size_t depth) {
    if (depth > kMaxFrontMatterDepth) return std::nullopt;
    std::string anchor;
    std::optional<std::string> json;
    if (event_.type == YAML_ALIAS_EVENT) {
      json = convert_alias();
    } else if (event_.type == YAML_SCALAR_EVENT) {
      anchor = to_string_view(event_.data.scalar.anchor);
      json = convert_scalar();
    } else if (event_.type == YAML_SEQUENCE_START_EVENT) {
      anchor = to_string_view(event_.data.sequence_start.anchor);
      json = convert_sequence(depth);
    } else if (event_.type == YAML_MAPPING_START_EVENT) {
      anchor = to_string_view(event_.data.mapping_start.anchor);
      json = convert_mapping(depth);
    }
    if (json && !anchor.empty()) anchors_[anchor] = *json;
    return json;
  }

  std::optional<std::string> convert_alias() {
    const auto entry = anchors_.find(to_string_view(event_.data.alias.anchor));
    if (entry == anchors_.end()) return std::nullopt;
    expanded_size_ += entry->second.size();
    if (expanded_size_ > kMaxFrontMatterSize) return std::nullopt;
    return entry->second;
  }

  std::string convert_scalar() const {
    if (event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
        to_string_view(event_.data.scalar.tag) != YAML_STR_TAG) {
      if (std::optional<std::string> json = resolve_plain_scalar(get_scalar())) return *json;
    }
    std::string json;
    JsonWriter(json).write(get_scalar());
    return json;
  }

  std::optional<std::string> convert_sequence(size_t depth) {
    std::string json;
    JsonWriter writer(json);
    writer.begin_array();
    while (read_event() != YAML_SEQUENCE_END_EVENT) {
      const std::optional<std::string> element = convert_node(depth + 1);
      if (!element) return std::nullopt;
      writer.write_serialized(*element);
    }
    writer.end_array();
    return json;
  }

  /// A repeated key keeps its last value.
  std::optional<std::string> convert_mapping(size_t depth) {
    std::vector<std::string> keys;
    std::map<std::string, std::string> values;
    while (read_event() == YAML_SCALAR_EVENT) {
      const std::string key(get_scalar());
      const bool is_scalar = read_event() == YAML_SCALAR_EVENT;
      const std::optional<std::string> value = convert_node(depth + 1);
      if (!value) return std::nullopt;
      if (depth == 0 && key == "title" && is_scalar && *value != "null")
        title_ = to_string_view(event_.data.scalar.value);
      if (values.insert_or_assign(key, *value).second) keys.push_back(key);
    }
    if (event_.type != YAML_MAPPING_END_EVENT) return std::nullopt;
    std::string json;
    JsonWriter writer(json);
    writer.begin_object();
    for (const std::string& key : keys) writer.write_key(key).write_serialized(values[key]);
    writer.end_object();
    return json;
  }

  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::map<std::string, std::string, std::less<>> anchors_;
  size_t expanded_size_ = 0;
  std::string title_;
};

bool is_delimiter_line(std::string_view line, std::string_view delimiter) {
  return consume_prefix(line, delimiter) && skip_characters(line, " \t").empty();
}

}  // namespace

std::optional<FrontMatter> parse_front_matter(std::string_view text) {
  std::string_view rest = text;
  if (!is_delimiter_line(consume_line(rest), "---")) return std::nullopt;
  const char* const yaml_begin = rest.data();
  while (!rest.empty() && text.size() - rest.size() <= kMaxFrontMatterSize) {
    const std::string_view line = consume_line(rest);
    if (!is_delimiter_line(line, "---") && !is_delimiter_line(line, "...")) continue;
    YamlConverter converter({yaml_begin, line.data()});
    std::optional<std::string> metadata = converter.convert_document();
    if (!metadata) break;
    return FrontMatter{text.size() - rest.size(), std::move(*metadata), converter.title()};
  }
  return std::nullopt;
}

}  // namespace gnomon::documents
