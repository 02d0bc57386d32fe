#include "documents/code_structure.h"

#include <algorithm>

#include "documents/ascii.h"
#include "documents/code/definitions.h"

namespace gnomon::documents {
namespace {

/// Assigns the lines of a text to blocks, in order.
class CodeBlockBuilder {
 public:
  explicit CodeBlockBuilder(std::string_view text) : text_(text) {}

  DocumentStructure build(const std::vector<code::Definition>& definitions) {
    for (size_t i = 0; i < definitions.size(); ++i) {
      const code::Definition& definition = definitions[i];
      close_definitions(definition.depth);
      add_lines(definition.begin, true);
      open_definitions_.push_back({definition.end, level_count_});
      for (const std::string_view name : definition.header.path)
        headings_.push_heading(level_count_++, name);
      const bool has_members =
          i + 1 < definitions.size() && definitions[i + 1].depth > definition.depth;
      if (!has_members && definition.header.kind != code::DefinitionKind::kScope)
        add_lines(definition.end, false);
    }
    close_definitions(0);
    add_lines(text_.size(), true);
    return std::move(structure_);
  }

 private:
  struct OpenDefinition {
    size_t end;
    size_t heading_level;
  };

  void close_definitions(size_t depth) {
    for (; open_definitions_.size() > depth; open_definitions_.pop_back()) {
      add_lines(open_definitions_.back().end, true);
      level_count_ = open_definitions_.back().heading_level;
      headings_.close_headings(level_count_);
    }
  }

  /// Adds the lines up to `end`. If `splits_paragraphs`, a line after a blank line starts a block
  /// unless it is indented further than the current block.
  void add_lines(size_t end, bool splits_paragraphs) {
    if (end <= offset_) return;
    std::optional<size_t> block_indent;
    bool follows_blank_line = false;
    for (std::string_view rest = text_.substr(offset_, end - offset_); !rest.empty();) {
      const std::string_view line = consume_line(rest);
      const size_t indent = line.find_first_not_of(" \t\f\r");
      if (indent == line.npos) {
        follows_blank_line = true;
        continue;
      }
      const size_t begin = line.data() - text_.data();
      if (!block_indent || (splits_paragraphs && follows_blank_line && indent <= *block_indent)) {
        const uint32_t heading_index = block_indent ? structure_.blocks.back().heading_index
                                                    : headings_.store_path(structure_);
        structure_.blocks.push_back({begin, begin, BlockKind::kCode, heading_index});
        block_indent = indent;
      }
      structure_.blocks.back().end = begin + line.size();
      follows_blank_line = false;
    }
    offset_ = end;
  }

  std::string_view text_;
  size_t offset_ = 0;
  DocumentStructure structure_;
  HeadingStack headings_;
  size_t level_count_ = 0;
  std::vector<OpenDefinition> open_definitions_;
};

}  // namespace

bool is_source_code(const std::filesystem::path& path) {
  return code::find_language(path) != nullptr;
}

std::vector<std::string_view> find_defined_symbols(std::string_view passage_text,
                                                   const std::filesystem::path& path) {
  const code::Language* language = code::find_language(path);
  if (language == nullptr) return {};
  std::vector<std::string_view> symbols;
  for (const code::Definition& definition : code::find_definitions(passage_text, *language)) {
    if (!definition.header.symbol.empty()) symbols.push_back(definition.header.symbol);
  }
  return symbols;
}

std::optional<DocumentStructure> parse_code_structure(std::string_view text,
                                                      const std::filesystem::path& path) {
  if (const code::Language* language = code::find_language(path, text))
    return CodeBlockBuilder(text).build(code::find_definitions(text, *language));
  if (code::is_configuration_file(path) || text.starts_with("#!"))
    return CodeBlockBuilder(text).build({});
  return std::nullopt;
}

}  // namespace gnomon::documents
