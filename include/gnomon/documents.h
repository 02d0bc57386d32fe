#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "gnomon/error.h"
#include "gnomon/export.h"

namespace gnomon {

enum class BlockKind { kProse, kHeading, kCode, kTableRow };
/// Returns "prose", "heading", "code" or "table_row".
GNOMON_API std::string_view name_of(BlockKind kind);

/// A paragraph, heading, definition, code fence or table row.
struct Block {
  std::string text;
  BlockKind kind = BlockKind::kProse;
  /// The enclosing headings or symbols, outermost first, joined by " > ".
  std::string heading = {};
  /// The 1-based page, slide, sheet or notebook cell. 0 if the format has none.
  size_t page = 0;
  /// 1-based and inclusive. In a binary format, these count the lines of the extracted text.
  size_t first_line = 0;
  size_t last_line = 0;
};
/// Returns a single-line JSON object with the keys "kind", "heading", "page", "line", "last_line"
/// and "text".
GNOMON_API std::string to_json(const Block& block);

/// Passed to `on_skip`, once for a file of which only a part was read. `what()` names the corrupt
/// or scanned pages, slides, sheets, chapters or cells. It is never thrown.
class GNOMON_API IncompleteFile : public FormatError {
 public:
  using FormatError::FormatError;
};

struct ExtractOptions {
  /// The record fields whose values, joined by newlines, form the text. Defaults to "text".
  std::vector<std::string> text_fields = {};
  /// The encoding of text files that have no byte order mark, such as "windows-1252". Defaults to
  /// UTF-8.
  std::optional<std::string> encoding = {};
  /// A stop request makes the call throw Cancelled.
  std::stop_token stop = {};
  /// Called with an IncompleteFile.
  std::function<void(const std::filesystem::path& path, const std::exception& error)> on_skip = {};
};

/// Returns the blocks that a collection would index for the file at `path`, in reading order.
/// Throws a FormatError that names the cause if the file is scanned, encrypted, corrupt, binary or
/// over a limit.
GNOMON_API std::vector<Block> extract(const std::filesystem::path& path,
                                      const ExtractOptions& options = {});

}  // namespace gnomon
