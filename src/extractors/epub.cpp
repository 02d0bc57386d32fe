#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/errors.h"
#include "extractors/html.h"
#include "extractors/office_formats.h"
#include "extractors/omissions.h"
#include "extractors/xml_reader.h"

namespace gnomon::extractors {
namespace {

struct EpubPackage {
  std::string title;
  /// In spine order, without the navigation document and repetitions. An item that is not in the
  /// manifest has an empty reference.
  std::vector<std::string> chapter_references;
};

std::string find_epub_package(ZipArchive& archive) {
  constexpr std::string_view kContainerPath = "META-INF/container.xml";
  if (!archive.contains(kContainerPath))
    archive.throw_wrong_type(fmt::format("{} is missing", kContainerPath));
  std::string path;
  read_xml(archive, kContainerPath, [&](XmlElement& root) {
    root.visit_descendants("rootfile", [&](XmlElement& file) {
      if (path.empty()) path = resolve_member_path("", file.get_attribute("full-path"));
    });
  });
  if (path.empty()) archive.throw_corrupt(fmt::format("{} has no rootfile", kContainerPath));
  return path;
}

bool is_epub_chapter(const XmlElement& item) {
  const std::string properties = fmt::format(" {} ", item.get_attribute("properties"));
  const std::string_view type = item.get_attribute("media-type");
  return properties.find(" nav ") == properties.npos &&
         (!type.starts_with("image/") || type == "image/svg+xml");
}

EpubPackage read_epub_package(ZipArchive& archive, const std::string& path) {
  EpubPackage package;
  std::unordered_map<std::string, std::string> references_by_id;
  std::unordered_set<std::string> manifest_ids;
  std::vector<std::string> spine_ids;
  read_xml(archive, path, [&](XmlElement& root) {
    root.visit_children([&](XmlElement& section) {
      if (section.name() == "metadata") {
        section.visit_descendants("title", [&](XmlElement& title) {
          if (package.title.empty()) title.append_text(package.title);
        });
      } else if (section.name() == "manifest") {
        section.visit_children([&](XmlElement& item) {
          manifest_ids.emplace(item.get_attribute("id"));
          if (is_epub_chapter(item))
            references_by_id.emplace(item.get_attribute("id"), item.get_attribute("href"));
        });
      } else if (section.name() == "spine") {
        section.visit_children(
            [&](XmlElement& item) { spine_ids.emplace_back(item.get_attribute("idref")); });
      }
    });
  });
  for (const std::string& id : spine_ids) {
    if (!manifest_ids.contains(id)) package.chapter_references.emplace_back();
    if (auto item = references_by_id.extract(id))
      package.chapter_references.push_back(std::move(item.mapped()));
  }
  return package;
}

/// Books without DRM list only their obfuscated fonts here.
std::unordered_set<std::string> find_encrypted_members(ZipArchive& archive) {
  constexpr std::string_view kEncryptionPath = "META-INF/encryption.xml";
  std::unordered_set<std::string> paths;
  if (!archive.contains(kEncryptionPath)) return paths;
  read_xml(archive, kEncryptionPath, [&](XmlElement& root) {
    root.visit_descendants("CipherReference", [&](XmlElement& reference) {
      paths.insert(to_member_key(resolve_member_path("", reference.get_attribute("URI"))));
    });
  });
  return paths;
}

}  // namespace

documents::StructuredText extract_epub(std::string_view bytes) {
  ZipArchive archive(bytes, "EPUB");
  const std::string package_path = find_epub_package(archive);
  const EpubPackage package = read_epub_package(archive, package_path);
  const std::unordered_set<std::string> encrypted_keys = find_encrypted_members(archive);
  DocumentWriter writer(archive.expansion_limit());
  writer.set_title(0, package.title);
  std::unordered_set<std::string> visited_keys;
  OmissionList omissions;
  size_t chapter_number = 0;
  for (const std::string& reference : package.chapter_references) {
    const std::string path = resolve_member_path(package_path, reference);
    const std::string key = to_member_key(path);
    if (encrypted_keys.contains(key)) throw FormatError("encrypted: the book is protected by DRM");
    omissions.try_read_part("chapter", ++chapter_number, [&] {
      if (reference.empty()) archive.throw_corrupt("the spine item is not in the manifest");
      if (visited_keys.insert(key).second) write_epub_chapter(archive.read_member(path), writer);
    });
    writer.end_row();
  }
  return omissions.finish(writer.finish());
}

}  // namespace gnomon::extractors
