#include "cli/hit_printer.h"

#include "cli/terminal.h"
#include "service/hit_text.h"

namespace gnomon::cli {
namespace {

/// Without --context, a document only supplies the indentation of a passage's first line, which
/// does not justify reading a larger file.
constexpr size_t kMaxOptionalFileSize = size_t{1} << 20;

/// Returns the lines of the hit's file up to the end of its context. Those before the context are
/// empty. The result is empty if the passage is not a verbatim part of the file.
std::string read_surrounding_lines(const PassageHit& hit, const Arguments& arguments) try {
  // A pipe cannot be read twice.
  if (!service::has_source_lines(hit) || !std::filesystem::is_regular_file(hit.path)) return {};
  const size_t context_line_count = arguments.output_format.context_line_count;
  TextReader reader(hit.path, {TextReader::Format::kLines, {}, arguments.update.encoding});
  std::string text;
  for (size_t number = 1; number <= hit.passage.last_line + context_line_count; ++number) {
    const auto line = reader.next();
    if (!line) break;
    if (number + context_line_count >= hit.passage.first_line) text += *line;
    text += '\n';
  }
  return text;
} catch (const Error&) {
  return {};
}

bool needs_document(const PassageHit& hit, const OutputFormat& format) {
  std::error_code ignored_error;
  return format.context_line_count > 0 ||
         std::filesystem::file_size(hit.path, ignored_error) <= kMaxOptionalFileSize;
}

service::TextLayout select_layout(const OutputFormat& format) {
  const auto column_count = get_column_count(stdout);
  return {column_count.value_or(service::TextLayout().width), column_count.has_value(),
          format.uses_color.value_or(is_color_enabled(stdout))};
}

}  // namespace

void print_hits(std::span<const PassageHit> hits, const Arguments& arguments,
                const Collection* collection, const service::PathFormatter& paths) {
  const OutputFormat& format = arguments.output_format;
  const service::TextLayout layout = select_layout(format);
  std::optional<service::DocumentTextCache> documents;
  if (collection != nullptr) documents.emplace(*collection);
  for (const PassageHit& hit : hits) {
    const std::string name = hit.path.empty() ? hit.id : paths.format_path(hit.path);
    if (arguments.json) {
      PassageHit displayed_hit = hit;
      if (!hit.path.empty()) displayed_hit.path = name;
      write_stdout(to_json(displayed_hit) + '\n');
    } else if (format.lists_files) {
      const std::string entry = format_list_entry(name, format.uses_null_terminator);
      write_stdout(layout.apply_color(entry.substr(0, entry.size() - 1), service::TextRole::kPath) +
                   entry.back());
    } else {
      std::string file_text;
      std::string_view document;
      if (needs_document(hit, format)) {
        if (!documents) file_text = read_surrounding_lines(hit, arguments);
        document = documents ? documents->get_text(hit.id) : file_text;
      }
      const auto lines =
          service::select_snippet(hit, document, {.context_line_count = format.context_line_count});
      write_stdout(
          service::format_hit_header(hit, name, std::to_string(hit.passage.first_line), layout) +
          '\n' + service::format_snippet(lines, layout) + '\n');
    }
  }
  flush_stdout();
}

}  // namespace gnomon::cli
