#include <fmt/format.h>
#include <simdutf.h>

#include <unordered_map>
#include <vector>

#include "documents/ascii.h"
#include "extractors/number_format.h"
#include "extractors/office_formats.h"
#include "extractors/ooxml_package.h"
#include "extractors/sheet_writer.h"
#include "formats/text.h"

namespace gnomon::extractors {
namespace {

/// Appends `text` with each escape "_xHHHH_" replaced by its UTF-16 code unit.
void append_unescaped_string(std::string_view text, std::string& output) {
  constexpr size_t kEscapeSize = 7;
  while (!text.empty()) {
    std::u16string units;
    for (uint16_t unit = 0;
         text.size() >= kEscapeSize && text.starts_with("_x") && text[6] == '_' &&
         std::from_chars(&text[2], &text[6], unit, 16).ptr == &text[6];
         text.remove_prefix(kEscapeSize)) {
      units += static_cast<char16_t>(unit);
    }
    if (!units.empty()) {
      std::string utf8(3 * units.size(), '\0');
      // An unpaired surrogate gives a size of 0.
      output.append(utf8, 0,
                    simdutf::convert_utf16_to_utf8(units.data(), units.size(), utf8.data()));
    }
    const std::string_view literal = text.substr(0, text.find('_', 1));
    output += literal;
    text.remove_prefix(literal.size());
  }
}

/// Appends the text of a shared or inline string, without its phonetic runs.
void append_rich_text(XmlElement& element, std::string& output) {
  element.visit_children([&](XmlElement& child) {
    if (child.name() == "r") append_rich_text(child, output);
    if (child.name() != "t") return;
    std::string text;
    child.append_text(text);
    append_unescaped_string(text, output);
  });
}

/// Returns the 0-based column of a reference such as "AB12", or nullopt if it has no letters.
std::optional<size_t> parse_column(std::string_view reference) {
  size_t column_number = 0;
  for (const char letter : reference.substr(0, 4)) {
    if (!documents::is_upper(letter)) break;
    column_number = 26 * column_number + (letter - 'A' + 1);
  }
  return column_number == 0 ? std::nullopt : std::optional(column_number - 1);
}

class XlsxReader {
 public:
  explicit XlsxReader(std::string_view bytes)
      : package_(bytes, "XLSX"), writer_(package_.archive().expansion_limit()) {}

  documents::StructuredText extract_text() {
    for (const std::string& path : package_.relationships().find_targets("sharedStrings"))
      read_xml(package_.archive(), path, [&](XmlElement& root) { read_shared_strings(root); });
    for (const std::string& path : package_.relationships().find_targets("styles"))
      read_xml(package_.archive(), path, [&](XmlElement& root) { read_cell_formats(root); });
    package_.read_main_part("workbook", [&](XmlElement& root) {
      root.visit_children([&](XmlElement& child) {
        if (child.name() == "workbookPr")
          uses_1904_epoch_ |= child.get_boolean_attribute("date1904", false);
        if (child.name() == "sheets")
          child.visit_descendants("sheet", [&](XmlElement& sheet) { write_sheet(sheet); });
      });
    });
    return package_.omissions().finish(writer_.finish());
  }

 private:
  void read_shared_strings(XmlElement& root) {
    root.visit_descendants("si", [&](XmlElement& item) {
      append_rich_text(item, shared_strings_);
      string_offsets_.push_back(shared_strings_.size());
    });
  }

  void read_cell_formats(XmlElement& root) {
    std::unordered_map<uint32_t, NumberFormat> custom_formats;
    const auto get_format_id = [](const XmlElement& element) {
      return element.get_integer_attribute("numFmtId").value_or(0);
    };
    root.visit_children([&](XmlElement& list) {
      if (list.name() == "numFmts") {
        list.visit_children([&](XmlElement& format) {
          custom_formats[get_format_id(format)] =
              NumberFormat::parse_code(format.get_attribute("formatCode"));
        });
      } else if (list.name() == "cellXfs") {
        list.visit_children([&](XmlElement& format) {
          const uint32_t id = get_format_id(format);
          cell_formats_.push_back(custom_formats.contains(id) ? custom_formats[id]
                                                              : NumberFormat::get_builtin(id));
        });
      }
    });
  }

  /// `entry` is the sheet's element in the workbook part.
  void write_sheet(const XmlElement& entry) {
    ++sheet_number_;
    const std::string_view state = entry.get_attribute("state");
    if (state == "hidden" || state == "veryHidden") return;
    SheetWriter sheet(writer_, sheet_number_, entry.get_attribute("name"));
    DocumentWriter drawings = writer_.create_nested_writer();
    package_.omissions().try_read_part("sheet", sheet_number_, [&] {
      const std::string path = package_.relationships().get_target(entry);
      read_xml(package_.archive(), path, [&](XmlElement& root) { read_rows(root, sheet); });
      write_drawings(path, drawings);
    });
    sheet.finish(drawings.finish());
  }

  void write_drawings(const std::string& sheet_path, DocumentWriter& writer) {
    ZipArchive& archive = package_.archive();
    // Some writers list a drawing for every sheet, and store only those that are not empty.
    for (const std::string& path : Relationships(archive, sheet_path).find_targets("drawing")) {
      read_xml(archive, path, [&](XmlElement& root) { write_drawing_text(root, writer); });
      package_.write_diagrams(Relationships(archive, path), writer);
    }
  }

  void read_rows(XmlElement& root, SheetWriter& sheet) {
    uint32_t row_number = 0;
    root.visit_children([&](XmlElement& data) {
      if (data.name() != "sheetData") return;
      data.visit_children([&](XmlElement& row) {
        row_number = row.get_integer_attribute("r").value_or(row_number + 1);
        read_row(row, sheet);
        sheet.end_row(row_number, row_number);
      });
    });
  }

  void read_row(XmlElement& row, SheetWriter& sheet) {
    size_t column = 0;
    std::string value;
    row.visit_children([&](XmlElement& cell) {
      if (cell.name() != "c") return;
      column = parse_column(cell.get_attribute("r")).value_or(column);
      value.clear();
      cell.visit_children([&](XmlElement& child) {
        if (child.name() == "v") child.append_text(value);
        if (child.name() == "is") append_rich_text(child, value);
      });
      if (!value.empty()) sheet.add_cell(column, format_cell(cell, value));
      ++column;
    });
  }

  std::string format_cell(const XmlElement& cell, const std::string& value) const {
    const std::string_view type = cell.get_attribute("t");
    if (type == "s") return std::string(get_shared_string(value));
    if (type == "b") return value == "0" || value == "false" ? "FALSE" : "TRUE";
    if (type == "str") {
      std::string text;
      append_unescaped_string(value, text);
      return text;
    }
    const auto number = type.empty() || type == "n" ? parse_decimal<double>(value) : std::nullopt;
    if (!number) return value;
    const size_t index = cell.get_integer_attribute("s").value_or(0);
    const NumberFormat format =
        index < cell_formats_.size() ? cell_formats_[index] : NumberFormat{};
    return format.format_value(*number, uses_1904_epoch_);
  }

  std::string_view get_shared_string(std::string_view index_text) const {
    const size_t string_count = string_offsets_.size() - 1;
    const size_t index = parse_decimal<size_t>(trim_whitespace(index_text)).value_or(string_count);
    if (index >= string_count) {
      package_.archive().throw_corrupt(fmt::format(
          "shared string index = {:.20}; expected less than {}", index_text, string_count));
    }
    return std::string_view(shared_strings_)
        .substr(string_offsets_[index], string_offsets_[index + 1] - string_offsets_[index]);
  }

  OoxmlPackage package_;
  DocumentWriter writer_;
  std::string shared_strings_;
  std::vector<size_t> string_offsets_ = {0};
  std::vector<NumberFormat> cell_formats_;
  bool uses_1904_epoch_ = false;
  uint32_t sheet_number_ = 0;
};

}  // namespace

documents::StructuredText extract_xlsx(std::string_view bytes) {
  return XlsxReader(bytes).extract_text();
}

}  // namespace gnomon::extractors
