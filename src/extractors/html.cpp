#include "extractors/html.h"

#include <algorithm>
#include <utility>

#include "extractors/html_elements.h"
#include "extractors/list_numbering.h"
#include "extractors/office_formats.h"
#include "formats/text.h"

namespace gnomon::extractors {
namespace {

/// Rewrites the CDATA sections of XHTML as escaped text, since HTML5 reads them as comments.
std::string escape_cdata_sections(std::string_view xhtml) {
  constexpr std::string_view kStart = "<![CDATA[";
  constexpr std::string_view kEnd = "]]>";
  std::string result;
  while (true) {
    const size_t start = xhtml.find(kStart);
    const size_t end = xhtml.find(kEnd, start);
    if (end == xhtml.npos) return result.append(xhtml);
    result += xhtml.substr(0, start);
    for (const char byte : xhtml.substr(start + kStart.size(), end - start - kStart.size())) {
      if (byte == '<' || byte == '&') {
        result += byte == '<' ? "&lt;" : "&amp;";
      } else {
        result += byte;
      }
    }
    xhtml.remove_prefix(end + kEnd.size());
  }
}

/// Lays out the visible text of a page as blocks.
class HtmlReader : HtmlTokenHandler, HtmlElementHandler {
 public:
  HtmlReader(DocumentWriter& writer, bool is_epub_chapter)
      : writer_(writer), is_epub_chapter_(is_epub_chapter) {}

  void read(std::string_view bytes, const std::optional<std::string>& encoding) {
    is_in_prolog_ = is_epub_chapter_ || strip_bom(bytes).starts_with("<?xml");
    if (is_in_prolog_ && bytes.find("<![CDATA[") != bytes.npos)
      return tokenize_html(escape_cdata_sections(bytes), encoding, *this);
    tokenize_html(bytes, encoding, *this);
  }

 private:
  /// The text of one block, with collapsed whitespace.
  struct TextBuffer {
    void append(std::string_view addition, uint32_t line, bool preserves_whitespace) {
      for (const char byte : addition) {
        if (static_cast<unsigned char>(byte) > ' ') {
          if (first_line == 0) first_line = line;
          last_line = line;
          text += byte;
        } else if (preserves_whitespace) {
          text += byte;
        } else {
          append_space();
        }
        if (byte == '\n') ++line;
      }
    }

    void append_space() {
      if (!text.empty() && text.back() != ' ' && text.back() != '\n') text += ' ';
    }

    void append_line_break() {
      if (text.ends_with(' ')) text.pop_back();
      text += '\n';
    }

    std::string text;
    /// The lines of the first and last visible character, or 0.
    uint32_t first_line = 0;
    uint32_t last_line = 0;
  };

  static bool is_epub_navigation(const HtmlStartTag& tag) {
    const std::string_view type = tag.find_attribute("epub:type").value_or("");
    return type == "pagebreak" || (tag.name == "nav" && !type.empty());
  }

  void handle_start_tag(const HtmlStartTag& tag) override {
    is_in_prolog_ = false;
    // Style sheets separate adjacent links, as in a menu.
    const bool is_adjacent_link = std::exchange(follows_link_, false) && tag.name == "a";
    if (preformatted_depth_ == 0 &&
        (is_adjacent_link ||
         tag.find_attribute("style").value_or("").find("block") != std::string_view::npos))
      block_.append_space();
    starts_superscript_ = tag.name == "sup";
    elements_.open_element(tag, is_epub_chapter_ && is_epub_navigation(tag));
  }

  void handle_end_tag(std::string_view name) override {
    follows_link_ |= name == "a";
    elements_.close_element(name);
  }

  void handle_text(std::string_view text, uint32_t line) override {
    if (is_in_title_) {
      title_.append(text, line, false);
    } else if (!elements_.is_hidden() && !is_in_prolog_) {
      follows_link_ = false;
      // An exponent must not become a digit of its base.
      if (std::exchange(starts_superscript_, false) && text.find_first_of("0123456789-") == 0 &&
          !block_.text.empty() && block_.text.back() >= '0' && block_.text.back() <= '9')
        block_.text += '^';
      block_.append(text, line, preformatted_depth_ > 0);
    }
  }

  void handle_end_of_file() override {
    elements_.close_all();
    flush_block();
    writer_.end_row();
  }

  void handle_open(const HtmlElement& element) override {
    if (element.name == "title" && !is_epub_chapter_ && !elements_.is_open("svg"))
      is_in_title_ = !std::exchange(has_seen_title_, true);
    if (element.is_hidden) return;
    if (element.name == "br") block_.append_line_break();
    if (!end_block(element)) return;
    switch (element.role) {
      case HtmlRole::kHeading:
        heading_level_ = element.name[1] - '0';
        break;
      case HtmlRole::kPreformatted:
        ++preformatted_depth_;
        break;
      case HtmlRole::kListItem:
        is_list_item_ = true;
        break;
      case HtmlRole::kRow:
        writer_.begin_row();
        break;
      case HtmlRole::kCell:
        writer_.begin_cell();
        break;
      default:
        break;
    }
  }

  void handle_close(const HtmlElement& element) override {
    if (std::exchange(is_in_title_, false)) {
      writer_.set_source_lines(title_.first_line, title_.last_line);
      writer_.set_title(1, title_.text);
    }
    if (element.is_hidden || !end_block(element)) return;
    switch (element.role) {
      case HtmlRole::kHeading:
        heading_level_ = 0;
        break;
      case HtmlRole::kPreformatted:
        --preformatted_depth_;
        break;
      case HtmlRole::kListItem:
        is_list_item_ = false;
        break;
      case HtmlRole::kRow:
        writer_.end_row();
        break;
      default:
        break;
    }
  }

  /// Handles the start or end of `element`. Returns false if it is part of the current block.
  bool end_block(const HtmlElement& element) {
    const std::string_view name = element.name;
    if (element.role == HtmlRole::kInline) {
      // Each of these is a box of its own, which separates words.
      if (name == "button" || name == "textarea" || name == "input" || name == "text")
        block_.append_space();
      return false;
    }
    if (preformatted_depth_ > 0 && element.role == HtmlRole::kBlock) {
      if (!block_.text.ends_with('\n')) block_.append_line_break();
      return false;
    }
    // An unclosed heading ends with its first block, and not with the page.
    if (flush_block()) heading_level_ = 0;
    return true;
  }

  /// Returns whether the block had any text.
  bool flush_block() {
    const TextBuffer block = std::exchange(block_, {});
    if (block.first_line == 0) return false;
    if (!is_epub_chapter_) writer_.set_source_lines(block.first_line, block.last_line);
    if (heading_level_ != 0) {
      writer_.add_heading(heading_level_, block.text);
    } else if (preformatted_depth_ > 0) {
      writer_.add_code(block.text);
    } else {
      writer_.add_paragraph(
          prepend_label(std::exchange(is_list_item_, false) ? kBulletLabel : "", block.text));
    }
    return true;
  }

  DocumentWriter& writer_;
  const bool is_epub_chapter_;
  HtmlElementStack elements_{*this};
  TextBuffer block_;
  TextBuffer title_;
  /// Before the root element of XHTML, where the end of a DOCTYPE's internal subset reads as text.
  bool is_in_prolog_ = false;
  bool is_in_title_ = false;
  bool has_seen_title_ = false;
  bool is_list_item_ = false;
  bool follows_link_ = false;
  bool starts_superscript_ = false;
  /// 0 outside a heading.
  size_t heading_level_ = 0;
  size_t preformatted_depth_ = 0;
};

}  // namespace

void write_epub_chapter(std::string_view bytes, DocumentWriter& writer) {
  HtmlReader(writer, true).read(bytes, "UTF-8");
}

documents::StructuredText extract_html(std::string_view bytes,
                                       const std::optional<std::string>& encoding) {
  DocumentWriter writer;
  HtmlReader(writer, false).read(bytes, encoding);
  return writer.finish();
}

}  // namespace gnomon::extractors
