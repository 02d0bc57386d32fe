#include "collection/metadata_values.h"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

namespace gnomon::collection {
namespace {

enum ValueTag : char { kNullTag = 1, kFalseTag, kTrueTag, kNumberTag, kStringTag, kContainerTag };

/// Layout: sign, 32-bit big-endian decimal exponent, significant digits. A negative number has
/// the last two inverted, and a terminator.
std::string encode_number(Json number) {
  std::string text(number.digits());
  // As in Python, a literal with a fraction or an exponent denotes the nearest double.
  if (std::ranges::any_of(text, [](char c) { return c == '.' || c == 'e' || c == 'E'; })) {
    const double value = number.number();
    text =
        value == std::trunc(value) ? fmt::format("{:.0f}", value) : fmt::format("{:.16e}", value);
  }
  const bool is_negative = text.starts_with('-');
  if (is_negative) text.erase(0, 1);
  auto exponent = static_cast<int32_t>(text.size() - 1);
  if (const size_t offset = text.find('e'); offset != text.npos) {
    exponent = std::stoi(text.substr(offset + 1));
    text.erase(offset).erase(1, 1);
  }
  text.erase(text.find_last_not_of('0') + 1);
  if (text.empty()) return {kNumberTag, 2};

  const uint32_t biased_exponent = static_cast<uint32_t>(exponent) + (1U << 31);
  std::string encoding{kNumberTag, is_negative ? '\1' : '\3'};
  const char mask = is_negative ? '\xFF' : '\0';
  for (const int shift : {24, 16, 8, 0})
    encoding += static_cast<char>(biased_exponent >> shift ^ mask);
  for (const char digit : text) encoding += static_cast<char>(digit ^ mask);
  if (is_negative) encoding += '\xFF';
  return encoding;
}

/// Each component adds a dot and its name. A long path is replaced with its digest, so that the
/// index grows linearly with the metadata.
std::string append_key(std::string field, std::string_view key) {
  constexpr size_t kMaxFieldSize = 128;
  for (size_t start = 0; start <= key.size();) {
    const size_t end = std::min(key.find('.', start), key.size());
    field.append(".").append(key.substr(start, end - start));
    if (field.size() > kMaxFieldSize) {
      unsigned char digest[SHA256_DIGEST_LENGTH];
      SHA256(reinterpret_cast<const unsigned char*>(field.data()), field.size(), digest);
      field.assign("#").append(std::begin(digest), std::end(digest));
    }
    start = end + 1;
  }
  return field;
}

void append_members(Json object, const std::string& field, std::vector<MetadataValue>& output);

void append_value(Json value, const std::string& field, std::vector<MetadataValue>& output) {
  output.push_back({field, encode_value(value)});
  if (value.type() == Json::Type::kObject) append_members(value, field, output);
}

void append_members(Json object, const std::string& field, std::vector<MetadataValue>& output) {
  // As in other JSON parsers, the last of duplicate keys takes precedence.
  std::map<std::string_view, Json> members;
  for (const Json member : object) members.insert_or_assign(member.key(), member);
  for (const auto& [key, member] : members) {
    const std::string member_field = append_key(field, key);
    if (member.type() != Json::Type::kArray || member.size() == 0) {
      append_value(member, member_field, output);
    } else {
      for (const Json element : member) append_value(element, member_field, output);
    }
  }
}

}  // namespace

std::string encode_value(Json value) {
  switch (value.type()) {
    case Json::Type::kNull:
      return {kNullTag};
    case Json::Type::kBoolean:
      return {value.boolean() ? kTrueTag : kFalseTag};
    case Json::Type::kNumber:
      return encode_number(value);
    case Json::Type::kString:
      return std::string{kStringTag}.append(value.string());
    default:
      return {kContainerTag};
  }
}

std::string encode_field(std::string_view key) { return append_key("", key); }

std::vector<MetadataValue> flatten_metadata(std::string_view metadata) {
  std::vector<MetadataValue> values;
  if (metadata == "{}") return values;
  append_members(JsonDocument(metadata, "metadata").root(), "", values);
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

}  // namespace gnomon::collection
