#pragma once

#include "extractors/document_writer.h"

namespace gnomon::extractors {

/// Collects the text of one slide, whose shapes come in z-order, and writes its title first.
class SlideWriter {
 public:
  explicit SlideWriter(DocumentWriter& writer)
      : writer_(writer),
        title_(writer.create_nested_writer()),
        body_(writer.create_nested_writer()),
        footer_(writer.create_nested_writer()) {}

  /// A second title is part of the body.
  DocumentWriter& get_title_writer() { return title_.size() == 0 ? title_ : body_; }
  DocumentWriter& get_body_writer() { return body_; }
  DocumentWriter& get_footer_writer() { return footer_; }

  void finish(uint32_t slide_number) {
    writer_.set_page(slide_number);
    writer_.close_headings();
    writer_.add_heading(1, title_.finish().text);
    writer_.add_content(body_.finish());
    writer_.add_header_or_footer(footer_.finish());
  }

 private:
  DocumentWriter& writer_;
  DocumentWriter title_;
  DocumentWriter body_;
  DocumentWriter footer_;
};

}  // namespace gnomon::extractors
