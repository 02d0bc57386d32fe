#include <fmt/format.h>

#include <algorithm>

#include "documents/ascii.h"
#include "documents/text_structure.h"
#include "extractors/document_writer.h"
#include "extractors/office_formats.h"
#include "extractors/omissions.h"
#include "extractors/resource_limits.h"
#include "formats/json.h"
#include "formats/text.h"
#include "gnomon/error.h"

namespace gnomon::extractors {
namespace {

/// The outputs of one cell are truncated to this total size.
constexpr size_t kMaxCellOutputSize = 2000;

/// A multiline value is a string or an array of strings.
std::string join_multiline_value(const Json& value) {
  if (value.type() == Json::Type::kString) return std::string(value.string());
  std::string text;
  for (const Json line : value) text += line.string();
  return text;
}

/// Removes the payload of each data URI, as in "![](data:image/png;base64,PAYLOAD)".
std::string remove_base64_payloads(std::string_view text) {
  constexpr std::string_view kMarker = ";base64,";
  const auto is_base64_digit = [](char byte) {
    return documents::is_alphanumeric(byte) || byte == '+' || byte == '/' || byte == '=';
  };
  std::string result;
  for (size_t offset = 0; (offset = text.find(kMarker)) != text.npos;) {
    result += text.substr(0, offset + kMarker.size());
    text.remove_prefix(offset + kMarker.size());
    text.remove_prefix(std::ranges::find_if_not(text, is_base64_digit) - text.begin());
  }
  return result.append(text);
}

std::string read_cell_source(const Json& value) {
  return remove_base64_payloads(normalize_document_text(join_multiline_value(value)));
}

/// Returns what a terminal would show: no ANSI escapes, and only the text after the last CR.
std::string render_terminal_line(std::string_view line) {
  line.remove_prefix(line.rfind('\r') + 1);
  std::string result;
  while (!line.empty()) {
    if (documents::consume_prefix(line, "\x1B[")) {
      line = documents::skip_characters(line, "0123456789;:?");
      if (!line.empty() && documents::is_alphanumeric(line[0])) line.remove_prefix(1);
    } else {
      result += line[0];
      line.remove_prefix(1);
    }
  }
  return result;
}

std::string get_output_text(const Json& output) {
  if (output["ename"])
    return fmt::format("{}: {}", output["ename"].string(), output["evalue"].string_or(""));
  if (const Json markdown = output["data"]["text/markdown"]) return read_cell_source(markdown);
  // Streams, and all outputs of nbformat 3, have "text".
  std::string text =
      join_multiline_value(output["data"] ? output["data"]["text/plain"] : output["text"]);
  // The placeholder of an image or another object, such as "<Figure size 640x480 with 1 Axes>".
  const std::string_view trimmed = trim_whitespace(text);
  const bool is_placeholder = (trimmed.starts_with('<') && trimmed.ends_with('>')) ||
                              (trimmed.starts_with("[<") && trimmed.ends_with(">]"));
  return is_placeholder ? "" : text;
}

void write_cell_outputs(const Json& outputs, DocumentWriter& writer) {
  size_t total_size = 0;
  for (const Json output : outputs) {
    const std::string text = get_output_text(output);
    std::string rendered;
    for (std::string_view rest = text; !rest.empty() && total_size < kMaxCellOutputSize;) {
      const std::string line = render_terminal_line(documents::consume_line(rest));
      const size_t available_size = kMaxCellOutputSize - total_size;
      // Only a first line is cut.
      if (line.size() < available_size || rendered.empty())
        rendered.append(truncate_utf8(line, available_size)) += '\n';
      total_size += line.size() + 1;
    }
    writer.add_paragraph(rendered);
  }
}

/// `heading` is the source of an ATX ("## Title") or Setext ("Title\n---") heading.
void write_markdown_heading(std::string_view heading, DocumentWriter& writer) {
  heading = trim_whitespace(heading);
  if (heading.starts_with('#')) {
    const std::string_view title = documents::skip_characters(heading, "#");
    const size_t end = title.find_last_not_of('#') + 1;
    const bool has_closing_sequence = end > 0 && title[end - 1] == ' ';
    writer.add_heading(heading.size() - title.size(),
                       has_closing_sequence ? title.substr(0, end) : title);
  } else {
    writer.add_heading(heading.ends_with('-') ? 2 : 1, heading.substr(0, heading.rfind('\n')));
  }
}

/// Removes the comments, scripts and style sheets that start a line outside a code fence.
std::string remove_hidden_html(std::string_view markdown) {
  constexpr std::pair<std::string_view, std::string_view> kDelimiters[] = {
      {"<!--", "-->"}, {"<script", "</script>"}, {"<style", "</style>"}};
  std::string result;
  for (bool is_in_fence = false; !markdown.empty();) {
    const std::string_view line = documents::skip_characters(markdown, " ");
    is_in_fence ^= line.starts_with("```") || line.starts_with("~~~");
    for (const auto& [opening, closing] : kDelimiters) {
      if (is_in_fence || !line.starts_with(opening)) continue;
      markdown = line.substr(std::min(line.find(closing), line.size()));
      documents::consume_prefix(markdown, closing);
    }
    result.append(documents::consume_line(markdown)) += '\n';
  }
  return result;
}

/// Each cell is parsed alone, as Jupyter renders it, so an unclosed code fence ends with its cell.
void write_markdown_cell(std::string_view source, DocumentWriter& writer) {
  for (const documents::BlockSpan& block : documents::parse_text_structure(source).blocks) {
    const std::string_view text = source.substr(block.begin, block.end - block.begin);
    if (block.kind == BlockKind::kHeading) {
      write_markdown_heading(text, writer);
    } else {
      writer.get_builder().add_block(block.kind, text);
    }
  }
}

void write_notebook_cell(const Json& cell, DocumentWriter& writer) {
  const std::string_view type = cell["cell_type"].string_or("");
  const std::string source = read_cell_source(cell["source"] ? cell["source"] : cell["input"]);
  report_progress(source.size());
  if (type == "markdown") {
    write_markdown_cell(remove_hidden_html(source), writer);
  } else if (type == "code") {
    writer.add_code(source);
    write_cell_outputs(cell["outputs"], writer);
  } else if (type == "heading") {
    writer.add_heading(cell["level"].unsigned_integer_or(1), source);
  } else {
    writer.add_paragraph(source);
  }
}

}  // namespace

documents::StructuredText extract_notebook(std::string_view bytes) {
  const JsonDocument notebook(bytes, "corrupt notebook");
  if (notebook.root().type() != Json::Type::kObject ||
      !(notebook["cells"] || notebook["worksheets"]))
    throw FormatError("not in Jupyter notebook format: the key \"cells\" is missing");
  DocumentWriter writer;
  OmissionList omissions;
  uint32_t cell_number = 0;
  const auto write_cells = [&](const Json& cells) {
    for (const Json cell : cells) {
      writer.set_page(++cell_number);
      omissions.try_read_part("cell", cell_number, [&] { write_notebook_cell(cell, writer); });
    }
  };
  write_cells(notebook["cells"]);
  for (const Json worksheet : notebook["worksheets"]) write_cells(worksheet["cells"]);
  return omissions.finish(writer.finish());
}

}  // namespace gnomon::extractors
