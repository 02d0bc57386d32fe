#include <simdutf.h>

#include "formats/json_writer.h"
#include "gnomon/passages.h"

namespace gnomon {

std::vector<Highlight> get_code_point_highlights(const PassageHit& hit) {
  const std::string_view text = hit.passage.text;
  size_t byte_offset = 0, code_point_offset = 0;
  const auto convert_offset = [&](size_t offset) {
    code_point_offset += simdutf::count_utf8(text.substr(byte_offset, offset - byte_offset));
    byte_offset = offset;
    return code_point_offset;
  };
  std::vector<Highlight> highlights;
  highlights.reserve(hit.highlights.size());
  for (const auto [begin, end] : hit.highlights)
    highlights.push_back({convert_offset(begin), convert_offset(end)});
  return highlights;
}

std::string to_json(const PassageHit& hit) {
  std::string json;
  JsonWriter writer(json, JsonWriter::Style::kSpaced);
  writer.begin_object().write_key("path");
  hit.path.empty() ? writer.write(nullptr) : writer.write(hit.path.native());
  writer.write_member("line", hit.passage.first_line);
  writer.write_member("last_line", hit.passage.last_line).write_key("page");
  hit.passage.page == 0 ? writer.write(nullptr) : writer.write(hit.passage.page);
  writer.write_member("heading", hit.passage.heading);
  writer.write_member("score", hit.score).write_key("vector_score");
  hit.vector_score ? writer.write(*hit.vector_score) : writer.write(nullptr);
  writer.write_member("text", hit.passage.text).write_key("highlights").begin_array();
  for (const auto [begin, end] : get_code_point_highlights(hit))
    writer.begin_array().write(begin).write(end).end_array();
  writer.end_array();
  if (!hit.id.empty()) {
    writer.write_member("id", hit.id);
    writer.write_key("metadata").write_serialized(hit.metadata);
    writer.write_member("is_stale", hit.is_stale);
  }
  writer.end_object();
  return json;
}

}  // namespace gnomon
