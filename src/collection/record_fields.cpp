#include "collection/record_fields.h"

#include "formats/json_writer.h"

namespace gnomon::collection {

documents::ReadOptions parse_record_fields(const std::string& serialized) {
  documents::ReadOptions fields;
  if (serialized.empty()) return fields;
  const JsonDocument json(serialized, "record_fields");
  if (json["id"]) fields.id_field = json["id"].string();
  for (const Json field : json["text"]) fields.text_fields.emplace_back(field.string());
  if (json["encoding"]) fields.encoding = json["encoding"].string();
  return fields;
}

std::string serialize_record_fields(const documents::ReadOptions& fields) {
  const auto& id_field = fields.id_field;
  const auto& text_fields = fields.text_fields;
  if (!id_field && text_fields.empty() && !fields.encoding) return "";
  std::string serialized;
  JsonWriter writer(serialized);
  writer.begin_object().write_key("id");
  id_field ? writer.write(*id_field) : writer.write(nullptr);
  writer.write_key("text").write_array(text_fields);
  if (fields.encoding) writer.write_member("encoding", *fields.encoding);
  writer.end_object();
  return serialized;
}

std::string merge_record_fields(const std::string& preferred, const std::string& fallback) {
  if (preferred.empty() || fallback.empty()) return preferred.empty() ? fallback : preferred;
  documents::ReadOptions fields = parse_record_fields(preferred);
  const documents::ReadOptions fallback_fields = parse_record_fields(fallback);
  if (!fields.id_field) fields.id_field = fallback_fields.id_field;
  if (fields.text_fields.empty()) fields.text_fields = fallback_fields.text_fields;
  if (!fields.encoding) fields.encoding = fallback_fields.encoding;
  return serialize_record_fields(fields);
}

}  // namespace gnomon::collection
