#include "extractors/ooxml_package.h"

#include <fmt/format.h>

namespace gnomon::extractors {
namespace {

/// Bounds the cost of resolving a reference, which copies the path.
constexpr size_t kMaxReferenceSize = 1024;

void append_drawing_runs(XmlElement& element, std::string& text) {
  element.visit_children([&](XmlElement& child) {
    if (child.name() == "t") {
      child.append_text(text);
    } else if (child.name() == "br") {
      text += '\n';
    } else {
      append_drawing_runs(child, text);
    }
  });
}

std::string find_main_part(ZipArchive& archive) {
  const std::vector<std::string> paths = Relationships(archive, "").find_targets("officeDocument");
  if (paths.empty()) archive.throw_wrong_type("the archive has no main document part");
  return paths[0];
}

}  // namespace

Relationships::Relationships(ZipArchive& archive, std::string_view part_path)
    : archive_(archive), part_path_(part_path) {
  const size_t name_offset = part_path.rfind('/') + 1;
  const std::string path = fmt::format("{}_rels/{}.rels", part_path.substr(0, name_offset),
                                       part_path.substr(name_offset));
  if (!archive.contains(path)) return;
  read_xml(archive, path, [&](XmlElement& root) {
    root.visit_descendants("Relationship", [&](XmlElement& element) {
      const std::string_view type = element.get_attribute("Type");
      const std::string_view reference = element.get_attribute("Target");
      if (element.get_attribute("TargetMode") == "External" || reference.size() > kMaxReferenceSize)
        return;
      entry_indices_.emplace(element.get_attribute("Id"), entries_.size());
      entries_.push_back({std::string(type.substr(type.rfind('/') + 1)), std::string(reference)});
    });
  });
}

std::string Relationships::get_target(const XmlElement& element) const {
  const std::string id(element.find_attribute("id", true).value_or(""));
  const auto index = entry_indices_.find(id);
  if (index == entry_indices_.end())
    archive_.throw_corrupt(fmt::format("{} has no relationship \"{:.50}\"", part_path_, id));
  return resolve_member_path(part_path_, entries_[index->second].reference);
}

std::vector<std::string> Relationships::list_targets(std::string_view type) const {
  std::vector<std::string> targets;
  for (const Entry& entry : entries_)
    if (entry.type == type) targets.push_back(resolve_member_path(part_path_, entry.reference));
  return targets;
}

std::vector<std::string> Relationships::find_targets(std::string_view type) const {
  std::vector<std::string> targets = list_targets(type);
  std::erase_if(targets, [&](const std::string& path) { return !archive_.contains(path); });
  return targets;
}

OoxmlPackage::OoxmlPackage(std::string_view bytes, std::string_view format_name)
    : archive_(bytes, format_name),
      main_path_(find_main_part(archive_)),
      relationships_(archive_, main_path_) {}

void OoxmlPackage::read_main_part(std::string_view root_name, ElementVisitor on_root) {
  read_xml(archive_, main_path_, [&](XmlElement& root) {
    if (root.name() != root_name) {
      archive_.throw_wrong_type(
          fmt::format("the root element is <{:.50}>; expected <{}>", root.name(), root_name));
    }
    on_root(root);
  });
}

void OoxmlPackage::read_text_parts(const Relationships& relationships, std::string_view type,
                                   ElementVisitor on_root) {
  for (const std::string& path : relationships.list_targets(type))
    omissions_.try_read_part(type, 0, [&] { read_xml(archive_, path, on_root); });
}

void OoxmlPackage::write_diagrams(const Relationships& relationships, DocumentWriter& writer) {
  for (const std::string_view type : {"diagramData", "chart"}) {
    read_text_parts(relationships, type,
                    [&](XmlElement& root) { write_drawing_text(root, writer); });
  }
}

void write_drawing_text(XmlElement& element, DocumentWriter& writer) {
  const std::string_view name = element.name();
  if (name == "p") {
    std::string text;
    append_drawing_runs(element, text);
    return writer.add_paragraph(text);
  }
  if (name == "tr") writer.begin_row();
  if (name == "tc") writer.begin_cell();
  element.visit_children([&](XmlElement& child) { write_drawing_text(child, writer); });
  if (name == "tr") writer.end_row();
}

}  // namespace gnomon::extractors
