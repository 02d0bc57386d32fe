#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "extractors/office_formats.h"
#include "extractors/open_document_styles.h"
#include "extractors/sheet_writer.h"
#include "extractors/slide_writer.h"
#include "extractors/xml_reader.h"
#include "formats/text.h"

namespace gnomon::extractors {
namespace {

constexpr std::string_view kOdfDrawingNamespace = "urn:oasis:names:tc:opendocument:xmlns:drawing:";
/// A longer run of spaces, which text:s can specify in a few bytes, is shortened.
constexpr uint32_t kMaxRepeatedSpaceCount = 64;
/// Sorted. text:number caches a label, which is computed instead.
constexpr auto kUndisplayedOdfElements = std::to_array<std::string_view>(
    {"annotation", "binary-data", "content-validations", "deletion", "forms", "note-citation",
     "number", "ruby-text", "script", "tracked-changes"});

class OpenDocumentReader {
 public:
  explicit OpenDocumentReader(std::string_view bytes)
      : archive_(bytes, "OpenDocument"), writer_(archive_.expansion_limit()) {}

  documents::StructuredText extract_text() {
    reject_encryption();
    if (!archive_.contains("content.xml")) archive_.throw_wrong_type("content.xml is missing");
    for (const std::string_view path : {"styles.xml", "content.xml"}) {
      if (archive_.contains(path))
        read_xml(archive_, path, [&](XmlElement& root) { read_part(root); });
    }
    return writer_.finish();
  }

 private:
  struct Paragraph {
    std::string text;
    /// The notes and frames that follow the paragraph.
    std::vector<documents::StructuredText> attachments;
    bool collapses_whitespace = true;
    bool is_hidden = false;
  };

  void reject_encryption() {
    constexpr std::string_view kManifestPath = "META-INF/manifest.xml";
    if (!archive_.contains(kManifestPath)) return;
    read_xml(archive_, kManifestPath, [](XmlElement& root) {
      root.visit_descendants("encryption-data", [](XmlElement&) {
        throw FormatError("encrypted: the document needs a password");
      });
    });
  }

  void read_part(XmlElement& root) {
    root.visit_children([&](XmlElement& child) {
      const std::string_view name = child.name();
      if (name == "styles" || name == "automatic-styles") {
        styles_.read(child);
      } else if (name == "master-styles") {
        child.visit_descendants("master-page", [&](XmlElement& page) { read_master_page(page); });
      } else if (name == "body") {
        child.visit_children([&](XmlElement& body) { write_body(body); });
      }
    });
  }

  void read_master_page(XmlElement& page) {
    page.visit_children([&](XmlElement& child) {
      if (child.name().starts_with("header") || child.name().starts_with("footer"))
        headers_and_footers_.push_back(read_content(child));
    });
  }

  void write_body(XmlElement& body) {
    if (body.name() == "spreadsheet")
      return body.visit_descendants("table", [&](XmlElement& table) { write_sheet(table); });
    if (body.name() != "text")
      return body.visit_descendants("page", [&](XmlElement& page) { write_slide(page); });
    write_element(body, writer_);
    writer_.close_headings();
    for (const auto& content : std::exchange(headers_and_footers_, {}))
      writer_.add_header_or_footer(content);
  }

  static bool is_undisplayed(const XmlElement& element) {
    const std::string_view display = element.get_attribute("display");
    return display == "none" || display == "false" ||
           element.get_boolean_attribute("is-hidden", false) ||
           std::ranges::binary_search(kUndisplayedOdfElements, element.name());
  }

  documents::StructuredText read_content(XmlElement& element) {
    DocumentWriter writer = writer_.create_nested_writer();
    write_element(element, writer);
    return writer.finish();
  }

  void write_element(XmlElement& element, DocumentWriter& writer) {
    const std::string_view name = element.name();
    if (is_undisplayed(element) || name == "covered-table-cell") return;
    if (name == "p" || name == "h") return write_paragraph(element, writer, std::nullopt);
    if (name == "list" && !is_presentation_) {
      OdfList& list = styles_.get_list(element);
      if (!element.get_boolean_attribute("continue-numbering", false) &&
          !element.find_attribute("continue-list"))
        list.counter = {};
      return write_list(element, writer, list, 0);
    }
    if (name == "table-row") writer.begin_row();
    if (name == "table-cell") writer.begin_cell();
    element.visit_children([&](XmlElement& child) { write_element(child, writer); });
    if (name == "table-row") writer.end_row();
  }

  void write_list(XmlElement& element, DocumentWriter& writer, OdfList& list, size_t level_index) {
    element.visit_children([&](XmlElement& item) {
      if (const auto start = item.get_integer_attribute("start-value"))
        list.counter.set_next_number(level_index, *start);
      bool needs_label = item.name() == "list-item";
      item.visit_children([&](XmlElement& child) {
        if (child.name() == "list") {
          write_list(child, writer, list, level_index + 1);
        } else if (child.name() == "p" || child.name() == "h") {
          write_paragraph(child, writer,
                          std::exchange(needs_label, false) ? list.count_item(level_index) : "");
        }
      });
    });
  }

  /// `label` is unset outside a list.
  void write_paragraph(XmlElement& element, DocumentWriter& writer,
                       std::optional<std::string> label) {
    const OdfStyle style = styles_.get_style(element);
    if (style.is_hidden) return;
    Paragraph paragraph;
    read_inline_content(element, paragraph);
    if (paragraph.is_hidden) return;
    const bool is_heading = element.name() == "h";
    const uint32_t level =
        is_heading ? element.get_integer_attribute("outline-level").value_or(1) : 0;
    if (is_heading && !label && !style.is_unnumbered &&
        !element.get_boolean_attribute("is-list-header", false))
      label = styles_.get_outline().count_item(level - 1);
    if (is_heading && label == kBulletLabel) label.reset();
    const std::string text = prepend_label(label.value_or(""), paragraph.text);
    if (is_heading || style.is_title) {
      writer.add_heading(level, text);
    } else if (style.is_code) {
      writer.add_code_line(text);
    } else {
      writer.add_paragraph(text);
    }
    for (const documents::StructuredText& content : paragraph.attachments)
      writer.add_content(content);
  }

  void read_inline_content(XmlElement& element, Paragraph& paragraph) {
    element.visit_content([&](XmlElement& child) { read_inline_element(child, paragraph); },
                          [&](std::string_view text) {
                            for (const char byte : text) {
                              const bool is_space = static_cast<unsigned char>(byte) <= ' ';
                              if (!is_space || !paragraph.collapses_whitespace)
                                paragraph.text += is_space ? ' ' : byte;
                              paragraph.collapses_whitespace = is_space;
                            }
                          });
  }

  void read_inline_element(XmlElement& element, Paragraph& paragraph) {
    const std::string_view name = element.name();
    if (is_undisplayed(element)) {
      paragraph.is_hidden |= name == "hidden-paragraph";
    } else if (name == "s") {
      const uint32_t count = element.get_integer_attribute("c").value_or(1);
      paragraph.text.append(std::min(count, kMaxRepeatedSpaceCount), ' ');
      writer_.check_size(paragraph.text.size());
    } else if (name == "tab" || name == "line-break") {
      paragraph.text += name == "tab" ? '\t' : '\n';
    } else if (name == "note" || element.is_in_namespace(kOdfDrawingNamespace)) {
      paragraph.attachments.push_back(read_content(element));
    } else if (!styles_.get_style(element).is_hidden) {
      read_inline_content(element, paragraph);
    }
  }

  void write_sheet(XmlElement& table) {
    ++page_number_;
    if (styles_.get_style(table).is_hidden) return;
    SheetWriter sheet(writer_, page_number_, table.get_attribute("name"));
    DocumentWriter drawings = writer_.create_nested_writer();
    uint32_t row_count = 0;
    const auto read_row = [&](XmlElement& row) {
      read_cells(row, sheet, drawings);
      const uint32_t first_row = row_count + 1;
      row_count += row.get_integer_attribute("number-rows-repeated").value_or(1);
      sheet.end_row(first_row, row_count);
    };
    table.visit_children([&](XmlElement& child) {
      if (child.name() == "shapes") return write_element(child, drawings);
      child.name() == "table-row" ? read_row(child)
                                  : child.visit_descendants("table-row", read_row);
    });
    sheet.finish(drawings.finish());
  }

  void read_cells(XmlElement& row, SheetWriter& sheet, DocumentWriter& drawings) {
    size_t column = 0;
    row.visit_children([&](XmlElement& cell) {
      Paragraph content;
      if (cell.name() == "table-cell") {
        cell.visit_children([&](XmlElement& child) {
          if (child.name() != "p") return write_element(child, drawings);
          if (!content.text.empty()) content.text += '\n';
          read_inline_content(child, content);
        });
      }
      const size_t count = cell.get_integer_attribute("number-columns-repeated").value_or(1);
      const std::string_view text = trim_whitespace(content.text);
      for (size_t i = 0; i < count && !text.empty(); ++i) sheet.add_cell(column + i, text);
      column += count;
    });
  }

  void write_slide(XmlElement& page) {
    ++page_number_;
    if (styles_.get_style(page).is_hidden) return;
    is_presentation_ = true;
    SlideWriter slide(writer_);
    read_frames(page, slide);
    slide.finish(page_number_);
  }

  void read_frames(XmlElement& page, SlideWriter& slide) {
    page.visit_children([&](XmlElement& frame) {
      const std::string_view role = frame.get_attribute("class");
      if (frame.name() == "notes") {
        read_frames(frame, slide);
      } else if (role == "title") {
        write_element(frame, slide.get_title_writer());
      } else if (role == "header" || role == "footer") {
        write_element(frame, slide.get_footer_writer());
      } else if (role != "page-number" && role != "date-time") {
        write_element(frame, slide.get_body_writer());
      }
    });
  }

  ZipArchive archive_;
  DocumentWriter writer_;
  OdfStyles styles_;
  std::vector<documents::StructuredText> headers_and_footers_;
  /// A presentation's lists get no labels, since it also stores titles and plain text as lists.
  bool is_presentation_ = false;
  uint32_t page_number_ = 0;
};

}  // namespace

documents::StructuredText extract_odt(std::string_view bytes) {
  return OpenDocumentReader(bytes).extract_text();
}

}  // namespace gnomon::extractors
