#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "gnomon/embedder.h"
#include "gnomon/export.h"
#include "gnomon/list_argument.h"
#include "gnomon/reranker.h"

namespace gnomon {

struct Passage {
  std::string text;
  /// The passage's line range in its document: 1-based and inclusive.
  size_t first_line = 0;
  size_t last_line = 0;
  /// As in Block.
  size_t page = 0;
  std::string heading = {};
  bool operator==(const Passage&) const = default;
};

/// In tokens. A model may accept more, but one vector then represents each sentence poorly.
inline constexpr size_t kMaxPassageLength = 512;

/// Splits `document` into passages of at most min(max_length, embedder.max_length()) tokens,
/// including the special tokens and `prefix`, which defaults to the model's document prompt.
/// Encoded blobs, separator lines and whitespace between passages are dropped. Boundaries follow
/// Markdown's sections, fences and table rows, then paragraphs, sentences, lines, words and
/// characters. Throws InvalidArgument if `max_length` exceeds kMaxPassageLength.
GNOMON_API std::vector<Passage> split_passages(std::string_view document, const Embedder& embedder,
                                               const std::optional<std::string>& prefix = {},
                                               size_t max_length = kMaxPassageLength);

/// The byte range [begin, end) of a passage's text.
struct Highlight {
  size_t begin = 0;
  size_t end = 0;
  bool operator==(const Highlight&) const = default;
};

struct PassageHit {
  /// The source file. Empty for a document that was added by Collection::upsert.
  std::filesystem::path path;
  Passage passage;
  float score = 0;
  /// The document's id and its metadata as a JSON object. Both are empty in a file search.
  std::string id = {};
  std::string metadata = {};
  /// The words that match the query, in text order and without overlap.
  std::vector<Highlight> highlights = {};
  /// The similarity of the passage's vector to the query's. Unset in a keyword search.
  std::optional<float> vector_score = {};
  /// Whether the file has been changed or deleted since the collection indexed it.
  bool is_stale = false;
};
/// Returns `hit.highlights` in code points instead of bytes.
GNOMON_API std::vector<Highlight> get_code_point_highlights(const PassageHit& hit);
/// Returns a single-line JSON object with the keys "path", "line", "last_line", "page", "heading",
/// "score", "vector_score", "text" and "highlights", in code points. A collection's hit also has
/// "id", "metadata" and "is_stale".
GNOMON_API std::string to_json(const PassageHit& hit);

struct FileSearchOptions {
  /// The maximum number of hits; at least 1.
  size_t k = 10;
  /// Rescores and reorders the top max(k, 50) passages.
  std::optional<Reranker> reranker = {};
  /// A stop request makes the search throw Cancelled.
  std::stop_token stop = {};
  /// Reports bytes of the input files.
  Progress on_progress = {};
  /// Called for each file or subdirectory inside a directory argument that is unreadable, is not
  /// text or contains a private key.
  std::function<void(const std::filesystem::path& path, const std::exception& error)> on_skip = {};
  /// As in ExtractOptions.
  std::vector<std::string> text_fields = {};
  std::optional<std::string> encoding = {};
  /// The maximum number of hits from one file or record; at least 1.
  std::optional<size_t> max_per_document = {};
  /// Omits hits with a lower score. With a reranker, it applies to the reranker's score.
  std::optional<float> min_score = {};
  /// Globs in gitignore syntax, as in UpdateOptions.
  std::vector<std::string> include = {};
  std::vector<std::string> exclude = {};
};

/// Returns the total size in bytes of the files that `search_files` would read.
GNOMON_API size_t count_bytes(const ListArgument<std::filesystem::path>& paths);

/// Returns the passages of the files and directories in `paths` that best match `query`, by
/// descending score. Stores nothing. Directory traversal skips symbolic links and hidden or
/// git-ignored files. Throws if `query` is blank, if an element of `paths` cannot be read as text,
/// or if the files contain no text.
GNOMON_API std::vector<PassageHit> search_files(const Embedder& embedder, std::string_view query,
                                                const ListArgument<std::filesystem::path>& paths,
                                                const FileSearchOptions& options = {});

}  // namespace gnomon
