#include <algorithm>

#include "core/cancellation.h"
#include "core/errors.h"
#include "documents/record_extractor.h"
#include "documents/source_reader.h"
#include "documents/table_rows.h"
#include "documents/worker_extractor.h"
#include "formats/csv_reader.h"

namespace gnomon::documents {
namespace {

/// Bounds the memory of the blocks, which can exceed that of the text.
constexpr size_t kMaxCsvTableRowCount = 4'000'000;

StructuredText read_csv_table(const SourceFile& file, const ReadOptions& options) {
  const auto stream = open_source(file, options.encoding);
  CsvReader reader(*stream, get_format_extension(file.path) == ".tsv" ? '\t' : ',');
  StructuredTextBuilder builder;
  TableRowWriter writer(builder);
  // A private key can span rows.
  std::string source_text;
  size_t source_size = 0;
  CsvRow row;
  for (size_t row_count = 1; const auto text = reader.read_row(row); ++row_count) {
    check_cancellation(options.stop);
    source_size += text->size() + 1;
    if (row_count > kMaxCsvTableRowCount || source_size + builder.size() > kMaxDocumentSize) {
      throw_error<FormatError>(
          "{} is too large for one document: the limits are {} rows and {} bytes; read its rows "
          "as records with --text-field (text_field in a program)",
          stream->file().name(), kMaxCsvTableRowCount, kMaxDocumentSize);
    }
    if (!file.is_explicit) source_text.append(*text).push_back('\n');
    const size_t line = stream->line_number();
    writer.add_row(row.cells, line, line + std::ranges::count(*text, stream->line_terminator()));
  }
  writer.finish();
  reject_private_key(file, source_text);
  return builder.finish();
}

}  // namespace

std::unique_ptr<Extractor> create_table_extractor(const SourceFile& file,
                                                  const ReadOptions& options) {
  return create_structured_text_extractor(read_csv_table(file, options), file.size);
}

}  // namespace gnomon::documents
