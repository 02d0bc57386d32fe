#include "collection/export_records.h"

#include <fcntl.h>

#include "collection/staged_file.h"
#include "collection/supplied_vectors.h"
#include "core/errors.h"
#include "core/files.h"
#include "formats/json_record.h"
#include "formats/json_writer.h"

namespace gnomon::collection {
namespace {

void append_export_record(Connection& connection, const StoredDocument& stored,
                          std::string& output) {
  const Document document = read_document(connection, stored.key);
  JsonWriter writer(output);
  writer.begin_object().write_member("id", document.id).write_member("text", document.text);
  writer.write_key("metadata").write_serialized(document.metadata);
  if (const auto vector = read_supplied_vector(connection.database(), stored); !vector.empty())
    writer.write_key("vector").write_array(vector);
  writer.write_member(kExportVersionKey, 1).end_object();
  output += '\n';
}

}  // namespace

size_t stream_records(Storage& storage, FunctionRef<void(std::string_view)> write) {
  constexpr size_t kWriteBufferSize = size_t{1} << 20;
  std::string buffer;
  size_t record_count = 0;
  const auto flush_buffer = [&] {
    write(buffer);
    buffer.clear();
  };
  storage.read([&](Connection& connection) {
    for_each_document(connection, [&](const StoredDocument& stored) {
      check_cancellation();
      append_export_record(connection, stored, buffer);
      ++record_count;
      if (buffer.size() >= kWriteBufferSize) flush_buffer();
    });
  });
  flush_buffer();
  return record_count;
}

size_t export_records(Storage& storage, const std::filesystem::path& path) {
  const StagedFile output(path, StagedFile::Mode::kReplace);
  storage.read([&](Connection& connection) {
    if (find_file(connection, std::filesystem::weakly_canonical(std::filesystem::absolute(path))))
      throw_error<InvalidArgument>("cannot write {}: it is an indexed file", path.native());
  });
  const File file(output.staging_path(), O_CREAT | O_EXCL | O_WRONLY, 0600);
  size_t file_size = 0;
  const size_t record_count = stream_records(storage, [&](std::string_view lines) {
    file.write_at(file_size, lines);
    file_size += lines.size();
  });
  output.commit();
  return record_count;
}

}  // namespace gnomon::collection
