#include "formats/safetensors_header.h"

#include <cstdint>

#include "core/errors.h"
#include "formats/json.h"

namespace gnomon {

SafetensorsHeader::SafetensorsHeader(const File& file) {
  const std::string& name = file.path().native();
  const size_t file_size = file.get_size();
  uint64_t json_size = 0;
  file.read_at(0, reinterpret_cast<char*>(&json_size), sizeof json_size);
  if (json_size == 0 || file_size < sizeof json_size || json_size > file_size - sizeof json_size) {
    throw_error<FormatError>(
        "{} is truncated or not safetensors: the header size is {} bytes and the file size is {}",
        name, json_size, file_size);
  }
  JsonDocument::check_size(json_size, name);
  // After a concurrent truncation the remaining zeros fail to parse.
  bytes.resize(sizeof json_size + json_size);
  file.read_at(0, bytes.data(), bytes.size());
  const JsonDocument document(std::string_view(bytes).substr(sizeof json_size), name);
  const size_t data_size = file_size - bytes.size();
  for (const Json member : document.root()) {
    if (member.key() == "__metadata__") {
      for (const Json value : member) {
        if (value.type() == Json::Type::kString)
          metadata[std::string(value.key())] = value.string();
      }
      continue;
    }
    const size_t end = member["data_offsets"].at(1).unsigned_integer();
    const size_t begin = member["data_offsets"].at(0).unsigned_integer(end);
    if (end > data_size) {
      throw_error<FormatError>(
          "{} is truncated: tensor {} ends at offset {}, but the data size is {}", name,
          member.key(), end, data_size);
    }
    Entry entry{std::string(member["dtype"].string()), {}, {bytes.size() + begin, end - begin}};
    for (const Json extent : member["shape"]) entry.shape.push_back(extent.unsigned_integer());
    entries.insert_or_assign(std::string(member.key()), std::move(entry));
  }
}

std::string_view SafetensorsHeader::get_metadata(std::string_view key) const {
  const auto entry = metadata.find(key);
  return entry == metadata.end() ? std::string_view() : entry->second;
}

}  // namespace gnomon
