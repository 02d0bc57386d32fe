#include "core/cancellation.h"
#include "core/enum_names.h"
#include "documents/document_reader.h"
#include "documents/record_extractor.h"
#include "documents/text_structure.h"
#include "formats/json_writer.h"
#include "gnomon/documents.h"

namespace gnomon {
namespace {

constexpr EnumNames<BlockKind, 4> kBlockKindNames = {{{"prose", BlockKind::kProse},
                                                      {"heading", BlockKind::kHeading},
                                                      {"code", BlockKind::kCode},
                                                      {"table_row", BlockKind::kTableRow}}};

void append_blocks(documents::SourceDocument source, std::vector<Block>& blocks) {
  const std::string& text = source.document.text;
  const documents::DocumentStructure structure =
      source.structure ? std::move(*source.structure) : documents::parse_text_structure(text);
  documents::LineCounter line_counter(text);
  for (const documents::BlockSpan& span : structure.blocks) {
    Block block{text.substr(span.begin, span.end - span.begin),
                span.kind,
                structure.headings[span.heading_index],
                span.page,
                span.first_line,
                span.last_line};
    if (source.line) {
      block.first_line = block.last_line = documents::get_record_line(*source.line);
    } else if (span.first_line == 0) {
      block.first_line = line_counter.find_line(span.begin);
      block.last_line = line_counter.find_line(span.end);
    }
    blocks.push_back(std::move(block));
  }
}

}  // namespace

std::string_view name_of(BlockKind kind) { return get_enum_name(kBlockKindNames, kind); }

std::string to_json(const Block& block) {
  std::string json;
  JsonWriter writer(json, JsonWriter::Style::kSpaced);
  writer.begin_object().write_member("kind", name_of(block.kind));
  writer.write_member("heading", block.heading).write_key("page");
  block.page == 0 ? writer.write(nullptr) : writer.write(block.page);
  writer.write_member("line", block.first_line).write_member("last_line", block.last_line);
  writer.write_member("text", block.text).end_object();
  return json;
}

std::vector<Block> extract(const std::filesystem::path& path, const ExtractOptions& options) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    throw_file_error("read", path, std::make_error_code(std::errc::is_a_directory));
  const documents::Listing listing = documents::list_files({&path, 1}, {});
  const documents::ReadOptions read_options{
      .text_fields = options.text_fields, .encoding = options.encoding, .stop = options.stop};
  documents::validate_read_options(read_options, listing.files);
  const documents::SourceFile& file = listing.files.at(0);
  documents::DocumentReader reader(
      file, [&] { return create_extractor(file, read_options); }, options.on_skip);
  std::vector<Block> blocks;
  while (auto source = reader.read_document()) {
    check_cancellation(options.stop);
    append_blocks(std::move(*source), blocks);
  }
  return blocks;
}

}  // namespace gnomon
