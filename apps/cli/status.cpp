#include "cli/commands.h"
#include "cli/terminal.h"
#include "service/status_text.h"
#include "support/json.h"

namespace gnomon::cli {
namespace {

std::string format_status_json(const Collection& collection, const std::filesystem::path& path) {
  const CollectionStatus status = collection.get_status();
  std::string output;
  JsonWriter writer(output, JsonWriter::Style::kSpaced);
  writer.begin_object().write_member("collection", std::filesystem::absolute(path).native());
  writer.write_key("model");
  status.model ? writer.write(*status.model) : writer.write(nullptr);
  writer.write_key("sources").begin_array();
  for (const std::filesystem::path& source : status.sources) writer.write(source.native());
  writer.end_array().write_member("files", status.file_count);
  writer.write_member("documents", status.document_count);
  writer.write_member("passages", status.passage_count);
  writer.write_member("pending_passages", status.pending_passage_count);
  writer.write_key("skipped").begin_array();
  for (const SkippedFile& file : collection.list_skipped_files()) {
    writer.begin_object().write_member("path", file.path.native());
    writer.write_member("cause", file.cause).end_object();
  }
  writer.end_array().end_object();
  return output + '\n';
}

}  // namespace

void run_status(const Arguments& arguments) {
  const service::CollectionLocation location = service::locate_collection(arguments.collection);
  const Collection collection(location.path, {.create = false});
  write_stdout(arguments.json
                   ? format_status_json(collection, location.path)
                   : service::format_status(collection, location, service::PathFormatter(location),
                                            arguments.lists_all));
  flush_stdout();
}

}  // namespace gnomon::cli
