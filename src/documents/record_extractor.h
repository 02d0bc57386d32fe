#pragma once

#include <memory>
#include <span>
#include <string>

#include "documents/extractor.h"

namespace gnomon::documents {

/// Returns an extractor for a file of records or a CSV or TSV table, and otherwise null.
std::unique_ptr<Extractor> create_record_extractor(const SourceFile& file,
                                                   const ReadOptions& options);
/// The whole table is one document, with a block per row.
std::unique_ptr<Extractor> create_table_extractor(const SourceFile& file,
                                                  const ReadOptions& options);

/// Rejects record fields that apply to none of the files of a call. A file that lacks them is read
/// as a table or as text, so a misspelled name would otherwise be ignored.
class RecordFieldValidator {
 public:
  /// Reads the start of the file. Throws if it is an explicit table that lacks a field.
  void add_file(const SourceFile& file, const ReadOptions& options);
  /// Throws InvalidArgument if no file has the fields, unless a directory has no candidate yet.
  void finish() const;

 private:
  bool has_match_ = false;
  bool has_discovered_file_ = false;
  std::string missing_field_error_;
  std::string other_error_;
};

/// Throws for an unknown encoding, and as RecordFieldValidator does.
void validate_read_options(const ReadOptions& options, std::span<const SourceFile> files);

}  // namespace gnomon::documents
