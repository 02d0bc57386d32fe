#include <utility>

#include "documents/code_structure.h"
#include "documents/extractor.h"
#include "documents/front_matter.h"
#include "documents/source_reader.h"
#include "documents/text_structure.h"
#include "formats/json_record.h"

namespace gnomon::documents {
namespace {

bool is_markdown_extension(std::string_view extension) {
  return extension == ".md" || extension == ".markdown" || extension == ".mdx" ||
         extension == ".qmd" || extension == ".rmd";
}

bool has_string_escapes(std::string_view extension) {
  return is_json_extension(extension) || extension == ".properties";
}

TextSyntax select_text_syntax(std::string_view extension) {
  if (is_markdown_extension(extension) || extension == ".txt") return TextSyntax::kMarkdown;
  if (extension == ".rst") return TextSyntax::kRestructuredText;
  if (extension == ".adoc" || extension == ".asciidoc") return TextSyntax::kAsciiDoc;
  return extension == ".org" ? TextSyntax::kOrg : TextSyntax::kPlain;
}

SourceDocument parse_text_file(std::string content, const std::filesystem::path& path) {
  SourceDocument source{{.id = "", .text = std::move(content)}};
  const std::string_view text = source.document.text;
  source.structure = parse_code_structure(text, path);
  if (source.structure) return source;
  const std::string extension = get_format_extension(path);
  TextStructureOptions options{select_text_syntax(extension)};
  std::optional<FrontMatter> front_matter;
  if (is_markdown_extension(extension)) front_matter = parse_front_matter(text);
  if (front_matter) {
    source.document.metadata = std::move(front_matter->metadata);
    options.title = front_matter->title;
    // Without a body, the front matter is the only text by which the file can be found.
    if (text.find_first_not_of(" \t\n", front_matter->size) != text.npos)
      options.body_offset = front_matter->size;
  }
  source.structure = parse_text_structure(text, options);
  return source;
}

}  // namespace

std::unique_ptr<Extractor> create_text_extractor(const SourceFile& file,
                                                 const ReadOptions& options) {
  std::string text = read_text(file, options.encoding);
  if (has_string_escapes(get_format_extension(file.path)) && text.find('\\') != text.npos) {
    decode_string_escapes(text);
    reject_private_key(file, text);
  }
  return create_single_document_extractor(parse_text_file(std::move(text), file.path), file.size);
}

}  // namespace gnomon::documents
