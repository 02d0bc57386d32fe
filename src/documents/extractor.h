#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "documents/extraction_timeout.h"
#include "documents/structure.h"
#include "documents/traversal.h"
#include "gnomon/collection.h"

namespace gnomon::documents {

/// Increment it whenever the same file would give other documents. Collections then read all their
/// files again.
inline constexpr int kExtractorVersion = 4;

struct ReadOptions {
  /// The member of a record that holds its id. By default "id" or "_id".
  std::optional<std::string> id_field = {};
  /// By default "text".
  std::vector<std::string> text_fields = {};
  /// Whether a line that is not such a record is a document with that line as its text.
  bool accepts_any_line = false;
  /// As in ExtractOptions.
  std::optional<std::string> encoding = {};
  std::stop_token stop = {};
  std::optional<ExtractionTimeout> timeout = {};
};

/// A record's position has its 1-based line in the low 32 bits, and above them the number of
/// earlier records on that line, which is non-zero only in a JSON array.
inline int64_t make_record_position(uint32_t line, uint32_t index_in_line) {
  return static_cast<int64_t>(uint64_t{index_in_line} << 32 | line);
}
inline uint32_t get_record_line(int64_t position) { return static_cast<uint32_t>(position); }
inline uint32_t get_index_in_line(int64_t position) { return position >> 32; }

struct SourceDocument {
  /// The id is empty unless the file specifies one.
  Document document;
  /// The result of `make_record_position` for a record. Unset for a document that is a whole file.
  std::optional<int64_t> line = {};
  /// Unset for a record, whose text is parsed as plain text when it is split.
  std::optional<DocumentStructure> structure = {};
};

/// A cursor over the documents of one file. Each format has an implementation, which
/// `create_extractor` selects.
class Extractor {
 public:
  virtual ~Extractor() = default;

  /// Moves to the next document, or returns false at the end. An Error applies to the whole file.
  virtual bool advance() = 0;
  /// Call once after each successful `advance`. A FormatError applies only to that document.
  virtual SourceDocument extract_document() = 0;
  /// An estimate of the bytes of the file consumed so far, for progress reports.
  virtual size_t get_consumed_size() const = 0;
  /// The bytes of text that were extracted when the extractor was created.
  virtual size_t get_buffered_size() const { return 0; }
  /// As in StructuredText, for the current document.
  virtual std::string_view get_omissions() const { return {}; }
};

/// `file` must outlive the extractor. These throw the same errors as `advance`.
std::unique_ptr<Extractor> create_extractor(const SourceFile& file, const ReadOptions& options);
std::unique_ptr<Extractor> create_text_extractor(const SourceFile& file,
                                                 const ReadOptions& options);
std::unique_ptr<Extractor> create_single_document_extractor(SourceDocument source, size_t file_size,
                                                            std::string omissions = {});
/// Returns an extractor whose only document is `document`, without metadata.
std::unique_ptr<Extractor> create_structured_text_extractor(StructuredText document,
                                                            size_t file_size);

}  // namespace gnomon::documents
