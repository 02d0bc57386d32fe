#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "extractors/document_writer.h"
#include "extractors/omissions.h"
#include "extractors/xml_reader.h"

/// What DOCX, PPTX and XLSX share: relationships between parts, and DrawingML text.
namespace gnomon::extractors {

/// The relationships of one part to others in the same archive.
class Relationships {
 public:
  /// An empty `part_path` selects the package's own relationships.
  Relationships(ZipArchive& archive, std::string_view part_path);

  /// Returns the target that the r:id attribute of `element` names. Throws FormatError if none
  /// does.
  std::string get_target(const XmlElement& element) const;
  /// `type` is the last segment of the type's URI, which is the same in Transitional and Strict
  /// OOXML.
  std::vector<std::string> list_targets(std::string_view type) const;
  /// Like `list_targets`, without the targets that the archive lacks.
  std::vector<std::string> find_targets(std::string_view type) const;

 private:
  struct Entry {
    std::string type;
    std::string reference;
  };

  ZipArchive& archive_;
  std::string part_path_;
  std::vector<Entry> entries_;
  std::unordered_map<std::string, size_t> entry_indices_;
};

/// An open DOCX, PPTX or XLSX file.
class OoxmlPackage {
 public:
  /// The arguments are as in ZipArchive.
  OoxmlPackage(std::string_view bytes, std::string_view format_name);
  OoxmlPackage(const OoxmlPackage&) = delete;

  /// Throws FormatError unless the root element is named `root_name`.
  void read_main_part(std::string_view root_name, ElementVisitor on_root);
  /// Reads the targets of `type`, which is a string literal. A target that is missing or corrupt is
  /// added to `omissions()`.
  void read_text_parts(const Relationships& relationships, std::string_view type,
                       ElementVisitor on_root);
  /// Writes the text of the SmartArt diagrams and the titles of the charts among `relationships`.
  void write_diagrams(const Relationships& relationships, DocumentWriter& writer);

  ZipArchive& archive() { return archive_; }
  const ZipArchive& archive() const { return archive_; }
  /// The relationships of the main part.
  const Relationships& relationships() const { return relationships_; }
  OmissionList& omissions() { return omissions_; }

 private:
  ZipArchive archive_;
  std::string main_path_;
  Relationships relationships_;
  OmissionList omissions_;
};

/// Writes the DrawingML paragraphs and tables inside `element`.
void write_drawing_text(XmlElement& element, DocumentWriter& writer);

}  // namespace gnomon::extractors
