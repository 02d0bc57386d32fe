#include <unordered_map>
#include <vector>

#include "extractors/docx_numbering.h"
#include "extractors/docx_styles.h"
#include "extractors/office_formats.h"
#include "extractors/ooxml_package.h"

namespace gnomon::extractors {
namespace {

class DocxReader {
 public:
  explicit DocxReader(std::string_view bytes)
      : package_(bytes, "DOCX"), writer_(package_.archive().expansion_limit()) {}

  documents::StructuredText extract_text() {
    for (const std::string& path : package_.relationships().find_targets("styles"))
      read_xml(package_.archive(), path, [&](XmlElement& root) { styles_.read(root); });
    for (const std::string& path : package_.relationships().find_targets("numbering"))
      read_xml(package_.archive(), path, [&](XmlElement& root) { numbering_.read(root); });
    read_notes("footnotes", footnotes_);
    read_notes("endnotes", endnotes_);
    package_.read_main_part("document", [&](XmlElement& root) { write_blocks(root, writer_); });
    writer_.close_headings();
    package_.write_diagrams(package_.relationships(), writer_);
    write_headers_and_footers();
    return package_.omissions().finish(writer_.finish());
  }

 private:
  using NotesById = std::unordered_map<std::string, documents::StructuredText>;

  struct Paragraph {
    WordProperties properties;
    std::string text;
    /// The notes and text boxes that follow the paragraph.
    std::vector<documents::StructuredText> attachments;
    /// The number of fields that are open in the instruction of a field, including that field.
    size_t instruction_depth = 0;
    bool has_deleted_text = false;
  };

  documents::StructuredText read_content(XmlElement& element) {
    DocumentWriter writer = writer_.create_nested_writer();
    write_blocks(element, writer);
    return writer.finish();
  }

  void read_notes(std::string_view relationship_type, NotesById& notes) {
    package_.read_text_parts(package_.relationships(), relationship_type, [&](XmlElement& root) {
      root.visit_children(
          [&](XmlElement& note) { notes.emplace(note.get_attribute("id"), read_content(note)); });
    });
  }

  void write_headers_and_footers() {
    for (const std::string_view type : {"header", "footer"}) {
      package_.read_text_parts(package_.relationships(), type, [&](XmlElement& root) {
        writer_.add_header_or_footer(read_content(root));
      });
    }
  }

  static bool is_deleted(const XmlElement& element) {
    return element.name() == "del" || element.name() == "moveFrom";
  }

  void write_blocks(XmlElement& container, DocumentWriter& writer) {
    container.visit_children([&](XmlElement& child) {
      const std::string_view name = child.name();
      if (name == "p") return write_paragraph(child, writer);
      if (is_deleted(child)) return;
      if (name == "tr") writer.begin_row();
      if (name == "tc") writer.begin_cell();
      write_blocks(child, writer);
      if (name == "tr") writer.end_row();
    });
  }

  void write_paragraph(XmlElement& element, DocumentWriter& writer) {
    Paragraph paragraph;
    element.visit_children([&](XmlElement& child) {
      if (child.name() == "pPr") {
        paragraph.properties = styles_.resolve_properties(child);
      } else {
        read_inline_element(child, paragraph);
      }
    });
    const WordProperties& properties = paragraph.properties;
    const uint32_t level = properties.heading_level.value_or(WordProperties::kBodyLevel);
    // An empty paragraph takes a number, unless it was deleted.
    if (properties.list_id && !(paragraph.has_deleted_text && paragraph.text.empty())) {
      paragraph.text = prepend_label(
          numbering_.count_item(*properties.list_id, properties.list_level.value_or(0)),
          paragraph.text);
    }
    if (level < WordProperties::kBodyLevel) {
      writer.add_heading(level, paragraph.text);
    } else if (properties.is_code.value_or(false)) {
      writer.add_code_line(paragraph.text);
    } else {
      writer.add_paragraph(paragraph.text);
    }
    for (const documents::StructuredText& content : paragraph.attachments)
      writer.add_content(content);
  }

  /// Reads a run, or an element that can contain runs, such as a hyperlink or a drawing.
  void read_inline_element(XmlElement& element, Paragraph& paragraph) {
    const std::string_view name = element.name();
    if (name == "r") return read_run(element, paragraph);
    if (name == "txbxContent") return paragraph.attachments.push_back(read_content(element));
    paragraph.has_deleted_text |= is_deleted(element);
    if (is_deleted(element) || name == "rt") return;
    element.visit_children([&](XmlElement& child) { read_inline_element(child, paragraph); });
  }

  void read_run(XmlElement& run, Paragraph& paragraph) {
    bool is_hidden = paragraph.properties.is_hidden.value_or(false);
    run.visit_children([&](XmlElement& child) {
      if (child.name() == "rPr") {
        is_hidden = styles_.resolve_properties(child).is_hidden.value_or(is_hidden);
      } else if (child.name() == "fldChar") {
        update_field_state(child.get_attribute("fldCharType"), paragraph);
      } else if (!is_hidden && paragraph.instruction_depth == 0) {
        read_run_content(child, paragraph);
      }
    });
  }

  /// A field is "begin", its instruction, optionally "separate" and its result, and "end". The
  /// result of a field that is nested in an instruction is not displayed.
  static void update_field_state(std::string_view type, Paragraph& paragraph) {
    size_t& depth = paragraph.instruction_depth;
    if (type == "begin") {
      ++depth;
    } else if (type == "end" ? depth > 0 : depth == 1) {
      --depth;
    }
  }

  void read_run_content(XmlElement& element, Paragraph& paragraph) {
    const std::string_view name = element.name();
    if (name == "t") {
      element.append_text(paragraph.text);
    } else if (name == "tab" || name == "ptab") {
      paragraph.text += '\t';
    } else if (name == "br" || name == "cr") {
      paragraph.text += '\n';
    } else if (name == "noBreakHyphen") {
      paragraph.text += '-';
    } else if (name == "footnoteReference" || name == "endnoteReference") {
      NotesById& notes = name == "footnoteReference" ? footnotes_ : endnotes_;
      if (auto note = notes.extract(std::string(element.get_attribute("id"))))
        paragraph.attachments.push_back(std::move(note.mapped()));
    } else {
      read_inline_element(element, paragraph);
    }
  }

  OoxmlPackage package_;
  DocumentWriter writer_;
  WordStyles styles_;
  WordNumbering numbering_;
  NotesById footnotes_;
  NotesById endnotes_;
};

}  // namespace

documents::StructuredText extract_docx(std::string_view bytes) {
  return DocxReader(bytes).extract_text();
}

}  // namespace gnomon::extractors
