// simdjson On-Demand parses the text, and the values are copied to a flat tape. simdjson's DOM is
// unsuitable: it drops the source text of numbers, which Unigram scores need, and rejects the
// 31-digit integers that transformers writes.

#include "formats/json.h"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "core/errors.h"
#include "core/files.h"
#include "core/memory.h"
#include "formats/text.h"

namespace gnomon {
namespace {

namespace ondemand = simdjson::ondemand;
using Type = Json::Type;
using Tape = Json::Tape;

/// A document up to this size reuses the parser of its thread, which retains about 7 bytes for each
/// byte of the largest one.
constexpr size_t kMaxSmallDocumentSize = size_t{1} << 18;

constexpr Tape::Node kMissingNode = {nullptr, 0, 1, Type::kNull};

/// Returns the environment variable `variable`, clamped to [default_limit, max_limit].
int read_limit(const char* variable, int default_limit, int max_limit) {
  const char* text = std::getenv(variable);
  return static_cast<int>(std::clamp<long>(text != nullptr ? std::strtol(text, nullptr, 10) : 0,
                                           default_limit, max_limit));
}

constexpr std::array kJsonTypeNames = {"null",     "a boolean", "a number",
                                       "a string", "an array",  "an object"};

/// Whether `token` is a valid integer that may exceed the range of a double.
bool is_huge_integer(std::string_view token) {
  if (token.starts_with('-')) token.remove_prefix(1);
  return token.size() > DBL_MAX_10_EXP && token[0] != '0' &&
         token.find_first_not_of("0123456789") == token.npos;
}

/// Returns simdjson's message without its "ERROR_CODE: " prefix, and only its first sentence.
std::string_view describe_parse_error(simdjson::error_code code) {
  // The message for TAPE_ERROR has an abbreviation, so it cannot be truncated at a period.
  if (code == simdjson::TAPE_ERROR) return "missing or extra comma, colon, bracket, key or value";
  std::string_view message = simdjson::error_message(code);
  if (const size_t colon = message.find(": "); colon != message.npos)
    message.remove_prefix(colon + 2);
  return message.substr(0, message.find('.'));
}

/// Returns the value of `token` if it is a valid JSON integer of 1 to 8 digits, and otherwise
/// kNotParsed. `bytes` holds the 8 bytes at `token.data()`, which are converted in parallel (SWAR).
uint32_t parse_short_integer(std::string_view token, uint64_t bytes) {
  if (token.size() - 1 >= sizeof bytes || (token[0] == '0' && token.size() > 1))
    return Tape::kNotParsed;
  // The first digit is the lowest byte, so the shift pads with leading zeros.
  uint64_t digits = (bytes ^ 0x3030303030303030) << (64 - 8 * token.size());
  const bool has_byte_above_9 =
      (((digits + 0x7676767676767676) | digits) & 0x8080808080808080) != 0;
  if (has_byte_above_9) return Tape::kNotParsed;
  // Each step merges adjacent groups, of 1, 2 and then 4 digits.
  digits = (digits * (10 << 8 | 1)) >> 8 & 0x00FF00FF00FF00FF;
  digits = (digits * (100 << 16 | 1)) >> 16 & 0x0000FFFF0000FFFF;
  return static_cast<uint32_t>((digits * (uint64_t{10000} << 32 | 1)) >> 32);
}

class TapeWriter {
 public:
  /// `strings` receives the text of the nodes. Its capacity must be the document size plus 8 bytes.
  TapeWriter(Tape& tape, char* strings) : tape_(tape), strings_end_(strings) {
    static const int max_depth = read_limit("GNOMON_JSON_DEPTH", 128, 1000);
    max_depth_ = max_depth;
  }

  template <class Value>
  void write(Value& value, int depth) {
    switch (value.type().value()) {
      case ondemand::json_type::object:
        return write_children(Type::kObject, value.get_object().value(), [&](auto member) {
          write_text(Type::kString, member.unescaped_key());
          write_child(member.value(), depth + 1);
        });
      case ondemand::json_type::array:
        return write_children(Type::kArray, value.get_array().value(),
                              [&](auto element) { write_child(element.value(), depth + 1); });
      case ondemand::json_type::string:
        return write_text(Type::kString, value.get_string());
      case ondemand::json_type::boolean:
        return write_text(Type::kBoolean, value.get_bool() ? "t" : "");
      case ondemand::json_type::number: {
        std::string_view token = value.raw_json_token();
        token = token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
        if (!is_huge_integer(token)) static_cast<void>(value.get_double().value());
        return write_text(Type::kNumber, token);
      }
      default:
        if (!value.is_null()) throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
        return write_text(Type::kNull, "");
    }
  }

 private:
  /// Short integers, such as token ids, avoid the recursive call and simdjson's double parser.
  [[gnu::always_inline]] void write_child(ondemand::value value, int depth) {
    if (depth > max_depth_) throw_depth_exceeded();
    const std::string_view token = value.raw_json_token();
    uint64_t bytes = 0;
    std::memcpy(&bytes, token.data(), sizeof bytes);  // The input is padded.
    const uint32_t integer = parse_short_integer(token, bytes);
    if (integer == Tape::kNotParsed) {
      // Only the copy's address escapes, so `value` stays in registers.
      ondemand::value copy = value;
      return write(copy, depth);
    }
    std::memcpy(strings_end_, &bytes, sizeof bytes);
    append_node(Type::kNumber, token.size(), integer);
  }

  [[noreturn]] void throw_depth_exceeded() const {
    throw_error<FormatError>("{}: JSON nests deeper than the limit of {}; see GNOMON_JSON_DEPTH",
                             tape_.name, max_depth_);
  }

  /// The node's text is the `text_size` bytes at `strings_end_`.
  [[gnu::always_inline]] void append_node(Type type, size_t text_size,
                                          uint32_t short_integer = Tape::kNotParsed) {
    tape_.nodes.emplace_back(strings_end_, static_cast<uint32_t>(text_size), ++node_count_, type,
                             short_integer);
    strings_end_ += text_size;
  }

  void write_text(Type type, std::string_view text) {
    std::ranges::copy(text, strings_end_);
    append_node(type, text.size());
  }

  template <class Children, class WriteChild>
  void write_children(Type type, Children children, const WriteChild& write_one) {
    const size_t parent_index = node_count_;
    append_node(type, 0);
    uint32_t child_count = 0;
    for (auto child : children) {
      write_one(child);
      ++child_count;
    }
    tape_.nodes[parent_index].size = child_count;
    tape_.nodes[parent_index].next = node_count_;
  }

  Tape& tape_;
  char* strings_end_;
  uint32_t node_count_ = 1;
  int max_depth_;
};

/// simdjson's buffers, which are costly to allocate relative to parsing one short line.
class TapeParser {
 public:
  void parse(std::string_view text, Tape& tape, char* strings) {
    if (padded_text_.data() == nullptr || text.size() > padded_text_.size())
      padded_text_ = simdjson::padded_string(text.size());
    if (padded_text_.data() == nullptr) throw std::bad_alloc();
    char* const input = padded_text_.data();
    advise_huge_pages(input, text.size());
    std::fill_n(std::ranges::copy(text, input).out, simdjson::SIMDJSON_PADDING, '\0');
    ondemand::document document =
        parser_.iterate(input, text.size(), text.size() + simdjson::SIMDJSON_PADDING);
    TapeWriter(tape, strings).write(document, 0);
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
  }

 private:
  simdjson::padded_string padded_text_;
  ondemand::parser parser_;
};

}  // namespace

JsonDocument::JsonDocument() : tape_(std::make_shared<Tape>()) {
  tape_->nodes.push_back(kMissingNode);
}

JsonDocument::JsonDocument(std::string_view text, std::string_view name)
    : tape_(std::make_shared_for_overwrite<Tape>()) {
  check_size(text.size(), name);
  // Unescaping never lengthens a string.
  const size_t strings_size = name.size() + text.size() + sizeof(uint64_t);
  char* strings = tape_->inline_strings;
  if (strings_size > sizeof tape_->inline_strings) {
    tape_->heap_strings = std::make_unique_for_overwrite<char[]>(strings_size);
    strings = tape_->heap_strings.get();
    advise_huge_pages(strings, strings_size);
  }
  tape_->name = {strings, name.size()};
  strings = std::ranges::copy(name, strings).out;
  const bool is_small = text.size() <= kMaxSmallDocumentSize;
  // A token id takes about 5 bytes of text. The estimate only avoids reallocation.
  tape_->nodes.reserve(text.size() / (is_small ? 4 : 6) + 4);
  advise_huge_pages(tape_->nodes.data(), tape_->nodes.capacity() * sizeof(Tape::Node));
  tape_->nodes.push_back(kMissingNode);
  try {
    thread_local TapeParser small_document_parser;
    if (is_small) {
      small_document_parser.parse(strip_bom(text), *tape_, strings);
    } else {
      TapeParser().parse(strip_bom(text), *tape_, strings);
    }
  } catch (const simdjson::simdjson_error& error) {
    throw_error<FormatError>("{}: not valid JSON ({})", tape_->name,
                             describe_parse_error(error.error()));
  }
}

void JsonDocument::check_size(size_t size, std::string_view name) {
  static const size_t max_size = static_cast<size_t>(read_limit("GNOMON_JSON_MIB", 512, 4095))
                                 << 20;
  if (size >= max_size) {
    throw_error<FormatError>("{}: {} bytes of JSON, but the limit is {}; see GNOMON_JSON_MIB", name,
                             size, max_size);
  }
}

JsonDocument JsonDocument::read(const std::filesystem::path& path) {
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (!error) check_size(size, path.native());
  return {read_file(path), path.native()};
}

JsonDocument JsonDocument::read_optional(const std::optional<std::filesystem::path>& path) {
  return path ? read(*path) : JsonDocument();
}

Json JsonDocument::root() const {
  return {tape_.get(), tape_->nodes.size() > 1 ? 1U : 0U, "the document"};
}

std::string Json::format_path() const {
  const uint32_t target_index = node_index_ != 0 ? node_index_ : parent_index_;
  std::string path;
  for (Json ancestor(tape_, 1, ""); ancestor.node_index_ < target_index;) {
    Iterator child = ancestor.begin();
    size_t child_index = 0;
    for (; tape_->nodes[(*child).node_index_].next <= target_index; ++child) ++child_index;
    if (ancestor.type() == Type::kArray) {
      path += fmt::format("{}[{}]", path.empty() ? ancestor.key_ : "", child_index);
    } else if (!path.empty()) {
      path.append(".").append((*child).key_);
    }
    ancestor = *child;
  }
  if (path.empty()) return std::string(key_);
  return node_index_ != 0 ? path : fmt::format("{}.{}", path, key_);
}

void Json::reject(std::string_view reason) const {
  throw_error<FormatError>("{}: {} {}", tape_->name, format_path(), reason);
}

std::string_view Json::get_text(Type expected_type) const {
  const Tape::Node& node = tape_->nodes[node_index_];
  if (node.type != expected_type) {
    reject(fmt::format("is {}, but must be {}",
                       node_index_ == 0 ? "missing" : kJsonTypeNames[static_cast<size_t>(type())],
                       kJsonTypeNames[static_cast<size_t>(expected_type)]));
  }
  return {node.text, node.size};
}

bool Json::boolean() const { return !get_text(Type::kBoolean).empty(); }
std::string_view Json::string() const { return get_text(Type::kString); }
std::string_view Json::digits() const { return get_text(Type::kNumber); }

double Json::number() const {
  const std::string_view text = digits();
  double value = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value);
  if (result.ec != std::errc() && is_huge_integer(text)) reject("exceeds the range of a double");
  return value;
}

size_t Json::parse_unsigned_integer(size_t max_value) const {
  const std::string_view text = digits();
  size_t value = 0;
  const auto [parse_end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || parse_end != text.data() + text.size() || value > max_value) {
    reject(fmt::format("is {}, but must be an integer from 0 to {}", text, max_value));
  }
  return value;
}

Json Json::operator[](std::string_view key) const {
  Json match(tape_, 0, key);
  match.parent_index_ = node_index_;
  if (!*this) return match;
  get_text(Type::kObject);
  for (const Json member : *this) {
    if (member.key_ == key) match = member;
  }
  return match;
}

bool Json::contains(std::string_view key) const {
  for (const Json member : *this) {
    if (member.key() == key) return true;
  }
  return false;
}

Json Json::at(size_t index) const {
  get_text(Type::kArray);
  if (index >= size())
    reject(fmt::format("has {} elements; expected at least {}", size(), index + 1));
  Iterator element = begin();
  while (index-- > 0) ++element;
  return *element;
}

size_t Json::size() const {
  if (*this && type() != Type::kObject) get_text(Type::kArray);
  return tape_->nodes[node_index_].size;
}

Json::Iterator Json::begin() const {
  return size() == 0 ? end() : Iterator(*this, node_index_ + 1);
}
Json::Iterator Json::end() const { return {*this, tape_->nodes[node_index_].next}; }

}  // namespace gnomon
