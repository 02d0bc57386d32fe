#include "extractors/office_formats.h"
#include "extractors/ooxml_package.h"
#include "extractors/slide_writer.h"

namespace gnomon::extractors {
namespace {

struct ShapeProperties {
  bool is_hidden = false;
  std::string placeholder_type;
};

/// `element` holds a shape's non-visual properties, as p:nvSpPr does.
ShapeProperties read_shape_properties(XmlElement& element) {
  ShapeProperties properties;
  element.visit_children([&](XmlElement& child) {
    if (child.name() == "cNvPr")
      properties.is_hidden = child.get_boolean_attribute("hidden", false);
    child.visit_descendants("ph", [&](XmlElement& placeholder) {
      properties.placeholder_type = placeholder.get_attribute("type");
    });
  });
  return properties;
}

/// Reads a shape, or an element that contains shapes.
void read_shapes(XmlElement& element, SlideWriter& slide) {
  ShapeProperties properties;
  element.visit_children([&](XmlElement& child) {
    const std::string& type = properties.placeholder_type;
    if (properties.is_hidden || type == "sldNum" || type == "dt") return;
    if (child.name().starts_with("nv")) {
      properties = read_shape_properties(child);
    } else if (child.name() != "txBody" && child.name() != "graphic") {
      read_shapes(child, slide);
    } else if (type == "title" || type == "ctrTitle") {
      write_drawing_text(child, slide.get_title_writer());
    } else if (type == "ftr" || type == "hdr") {
      write_drawing_text(child, slide.get_footer_writer());
    } else {
      write_drawing_text(child, slide.get_body_writer());
    }
  });
}

/// `entry` is the slide's element in the presentation part.
void write_pptx_slide(OoxmlPackage& package, const XmlElement& entry, uint32_t slide_number,
                      DocumentWriter& writer) {
  SlideWriter slide(writer);
  package.omissions().try_read_part("slide", slide_number, [&] {
    const std::string path = package.relationships().get_target(entry);
    bool is_shown = true;
    read_xml(package.archive(), path, [&](XmlElement& root) {
      is_shown = root.get_boolean_attribute("show", true);
      if (is_shown) read_shapes(root, slide);
    });
    if (!is_shown) return;
    const Relationships relationships(package.archive(), path);
    package.write_diagrams(relationships, slide.get_body_writer());
    package.read_text_parts(relationships, "notesSlide",
                            [&](XmlElement& root) { read_shapes(root, slide); });
  });
  slide.finish(slide_number);
}

}  // namespace

documents::StructuredText extract_pptx(std::string_view bytes) {
  OoxmlPackage package(bytes, "PPTX");
  DocumentWriter writer(package.archive().expansion_limit());
  uint32_t slide_number = 0;
  package.read_main_part("presentation", [&](XmlElement& root) {
    root.visit_children([&](XmlElement& list) {
      // Sections list the slides again, inside p:extLst.
      if (list.name() != "sldIdLst") return;
      list.visit_descendants("sldId", [&](XmlElement& entry) {
        write_pptx_slide(package, entry, ++slide_number, writer);
      });
    });
  });
  return package.omissions().finish(writer.finish());
}

}  // namespace gnomon::extractors
