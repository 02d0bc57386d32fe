#pragma once

#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "documents/extractor.h"
#include "gnomon/error.h"

namespace gnomon::documents {

using ExtractorFactory = std::function<std::unique_ptr<Extractor>()>;
using SkipCallback = std::function<void(const std::filesystem::path&, const std::exception&)>;

/// Reads the documents of one file in any format, for both `index` and file search. The caller
/// passes their text to `split_document`. An input error is thrown if the file is explicit, and is
/// otherwise passed to `on_skip`, which also receives every IncompleteFile.
class DocumentReader {
 public:
  /// Unless it is kOk, the caller discards the documents that it has read from the file.
  enum class Status {
    kOk,
    kIoError,
    kInvalidContent,  ///< Binary, not valid text, too large, or a private key.
  };

  /// `file` and `on_skip` must outlive the reader. `on_skip` may be empty.
  DocumentReader(const SourceFile& file, ExtractorFactory create, const SkipCallback& on_skip)
      : file_(file), create_extractor_(std::move(create)), on_skip_(on_skip) {}

  /// Returns the next valid document, or nullopt at the end or after an error in the whole file.
  std::optional<SourceDocument> read_document();
  /// Handles a document that the caller finds invalid like any other invalid record.
  void reject_document(const FormatError& error);

  Status status() const { return status_; }
  size_t rejected_count() const { return rejected_count_; }
  size_t get_consumed_size() const { return extractor_ ? extractor_->get_consumed_size() : 0; }

 private:
  bool advance();

  const SourceFile& file_;
  ExtractorFactory create_extractor_;
  const SkipCallback& on_skip_;
  /// Created by the first `advance`, which handles its errors.
  std::unique_ptr<Extractor> extractor_;
  Status status_ = Status::kOk;
  size_t rejected_count_ = 0;
};

/// The error for a record whose `id` an earlier document has. `owner` identifies that document's
/// file.
FormatError make_duplicate_id_error(std::string_view location, std::string_view id,
                                    std::string_view owner);

}  // namespace gnomon::documents
