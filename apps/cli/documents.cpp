// The commands `list` and `remove`.

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "service/fresh_search.h"
#include "service/status_text.h"
#include "support/errors.h"
#include "support/json.h"

namespace gnomon::cli {
namespace {

namespace fs = std::filesystem;

/// Returns --collection, or else removes the first of `paths` if it is a collection file. Otherwise
/// returns the project of the first path if it is a directory in one, or of the current directory.
service::CollectionLocation take_collection_argument(const Arguments& arguments,
                                                     std::vector<fs::path>& paths) {
  if (!arguments.collection.empty() || paths.empty())
    return service::locate_collection(arguments.collection);
  const fs::path first_path = paths[0];
  if (Collection::is_at(first_path)) {
    paths.erase(paths.begin());
    return {first_path};
  }
  std::error_code ignored_error;
  const bool is_in_project =
      fs::is_directory(first_path, ignored_error) && find_project_collection(first_path);
  return service::locate_collection(is_in_project ? first_path : fs::path());
}

std::string format_document_json(const Document& document) {
  std::string output;
  JsonWriter writer(output, JsonWriter::Style::kSpaced);
  writer.begin_object().write_member("id", document.id);
  writer.write_key("metadata").write_serialized(document.metadata).end_object();
  return output + '\n';
}

/// Returns the id that `argument` denotes, or nullopt if it is a path.
std::optional<std::string> resolve_document_id(const Collection& collection,
                                               const fs::path& argument) {
  const bool has_files = collection.count({.under = {argument}}) > 0;
  if (has_files && argument.is_absolute()) return std::nullopt;
  if (collection.get(argument.native())) {
    if (!has_files) return argument.native();
    throw_error<InvalidArgument>("{0} is both a path and a document id; specify ./{0} or --id {0}",
                                 argument.native());
  }
  // `list` prints the id PATH:LINE of a record with a relative path.
  const std::string id = fs::absolute(argument).lexically_normal();
  return !has_files && collection.get(id) ? std::optional(id) : std::nullopt;
}

}  // namespace

void run_list(const Arguments& arguments) {
  constexpr size_t kPageSize = 256;
  std::vector<fs::path> paths = arguments.paths;
  const service::CollectionLocation location = take_collection_argument(arguments, paths);
  ListOptions options{arguments.make_document_filter(), kPageSize};
  if (!paths.empty()) {
    paths.insert(paths.end(), arguments.under.begin(), arguments.under.end());
    options.filter.under = paths;
  }
  const Collection collection(location.path, {.create = false});
  service::validate_path_filter(collection, options.filter.under);
  const service::PathFormatter formatter(location);
  for (std::vector<Document> page; !(page = collection.list(options)).empty();) {
    for (const Document& document : page) {
      write_stdout(arguments.json
                       ? format_document_json(document)
                       : format_list_entry(formatter.format_path(document.id),
                                           arguments.output_format.uses_null_terminator));
    }
    options.after = page.back().id;
  }
  flush_stdout();
}

void run_remove(const Arguments& arguments) {
  std::vector<fs::path> targets = arguments.paths;
  const service::CollectionLocation location = take_collection_argument(arguments, targets);
  if (targets.empty() && arguments.ids.empty())
    throw InvalidArgument("remove requires a path or a document id; see --help");
  Collection collection(location.path, {.create = false});
  std::vector<std::string> ids = arguments.ids;
  for (const std::string& id : ids) {
    if (!collection.get(id)) throw_error<InvalidArgument>("no document has the id {:?}", id);
  }
  std::vector<fs::path> paths;
  for (const fs::path& target : targets) {
    if (auto id = resolve_document_id(collection, target)) {
      ids.push_back(std::move(*id));
    } else {
      paths.push_back(target);
    }
  }
  // An unknown path throws before anything is removed.
  size_t removed_count = paths.empty() ? 0 : collection.remove_paths(paths);
  if (!ids.empty()) removed_count += collection.remove_records(ids);
  write_stdout(fmt::format("removed {}\n", service::format_count(removed_count, "document")));
  flush_stdout();
}

}  // namespace gnomon::cli
