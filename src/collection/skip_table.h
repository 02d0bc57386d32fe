#pragma once

#include <exception>
#include <map>

#include "collection/connection.h"
#include "documents/traversal.h"

namespace gnomon::collection {

struct SkipRecord {
  /// As in SkippedFile.
  std::string cause;
  /// While the file has this signature, reading it again has the same result. Empty if unknown.
  std::string signature = {};
  bool operator==(const SkipRecord&) const = default;
};
using SkipRecords = std::map<std::string, SkipRecord>;

std::string format_skip_cause(documents::SkipCause cause);
/// Omits `path`, `base_directory` and the quoted values, which may be file content, from the
/// message of `error`.
std::string format_skip_cause(const std::filesystem::path& path, const std::exception& error,
                              const std::filesystem::path& base_directory);

/// Adds the rows of `skipped_files` at or below `path` to `records`.
void read_skip_records(Connection& connection, const std::filesystem::path& path,
                       SkipRecords& records);
/// Changes the rows in `stored` to those in `current`.
void write_skip_records(Connection& connection, const SkipRecords& stored,
                        const SkipRecords& current);

}  // namespace gnomon::collection
