#include "collection/skip_table.h"

#include "gnomon/error.h"
#include "gnomon/text_reader.h"

namespace gnomon::collection {
namespace {

void erase_occurrences(std::string& text, std::string_view pattern) {
  for (size_t offset = 0; (offset = text.find(pattern, offset)) != text.npos;)
    text.erase(offset, pattern.size());
}

std::string redact_quoted_values(std::string_view message) {
  std::string redacted;
  bool is_quoted = false;
  for (size_t i = 0; i < message.size(); ++i) {
    if (message[i] == '"') {
      is_quoted = !is_quoted;
      if (is_quoted) redacted += R"("...")";
    } else if (!is_quoted) {
      redacted += message[i];
    } else if (message[i] == '\\') {
      ++i;
    }
  }
  return redacted;
}

}  // namespace

std::string format_skip_cause(documents::SkipCause cause) {
  constexpr const char* kNames[] = {"hidden", "git-ignored", "symlink", "excluded", "removed"};
  return kNames[static_cast<size_t>(cause)];
}

std::string format_skip_cause(const std::filesystem::path& path, const std::exception& error,
                              const std::filesystem::path& base_directory) {
  if (dynamic_cast<const BinaryFile*>(&error) != nullptr) return "binary";
  if (dynamic_cast<const PrivateKeyFile*>(&error) != nullptr) return "private key";
  std::string message = error.what();
  if (message.starts_with(path.native())) {
    // "PATH: REASON", "PATH:LINE: REASON" or "PATH is REASON".
    message.erase(0, path.native().size());
    const bool has_line = message.starts_with(':') && !message.starts_with(": ");
    message.replace(0, message.find_first_not_of(": "), has_line ? "line " : "");
    if (message.starts_with("is ")) message.erase(0, 3);
  } else if (const size_t offset = message.find(' ' + path.native() + ':');
             offset != message.npos) {
    message.erase(offset, path.native().size() + 1);
  }
  if (base_directory != "/") erase_occurrences(message, base_directory.native() + '/');
  return "unreadable: " + redact_quoted_values(message);
}

void read_skip_records(Connection& connection, const std::filesystem::path& path,
                       SkipRecords& records) {
  const PathCodec& codec = connection.get_path_codec();
  for (const auto& [lower, upper] : codec.get_subtree_ranges(path)) {
    for (auto rows = connection.database().query(
             "SELECT path, cause, signature FROM skipped_files WHERE path >= ? AND path < ?",
             {lower, upper});
         rows.next();) {
      records[codec.decode(rows.get_bytes(0))] = {std::string(rows.get_bytes(1)),
                                                  std::string(rows.get_bytes(2))};
    }
  }
}

void write_skip_records(Connection& connection, const SkipRecords& stored,
                        const SkipRecords& current) {
  const PathCodec& codec = connection.get_path_codec();
  const auto contains_record = [](const SkipRecords& records, const auto& entry) {
    const auto found = records.find(entry.first);
    return found != records.end() && found->second == entry.second;
  };
  for (const auto& entry : stored) {
    if (contains_record(current, entry)) continue;
    connection.database().run("DELETE FROM skipped_files WHERE path = ? OR path = ?",
                              {codec.encode(entry.first), entry.first});
  }
  for (const auto& entry : current) {
    if (contains_record(stored, entry)) continue;
    connection.database().run(
        "INSERT OR REPLACE INTO skipped_files VALUES (?, ?, ?)",
        {codec.encode(entry.first), entry.second.cause, entry.second.signature});
  }
}

}  // namespace gnomon::collection
