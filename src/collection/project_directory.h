#pragma once

#include <filesystem>
#include <optional>
#include <string>

/// A project collection is the file PROJECT/.gnomon/collection.db. It may have arrived with a
/// cloned or unpacked tree, so no path that it stores is read unless it resolves to one inside
/// PROJECT.
namespace gnomon::collection {

/// Returns PROJECT, if the canonical path `database_path` is that of a project collection.
std::optional<std::filesystem::path> find_project_directory(
    const std::filesystem::path& database_path);

/// Whether the absolute path `path`, with all its symlinks resolved, is inside `project_directory`
/// and outside its .gnomon.
bool is_in_project(const std::filesystem::path& path,
                   const std::filesystem::path& project_directory);

/// A hidden path such as .env or .git/config may hold secrets, so it is a valid source only in the
/// .gnomon that it was indexed into. For such a source of a project collection, returns the value
/// that `sources.identity` must have. A rename of the tree preserves it, and a copy does not.
std::optional<std::string> get_hidden_source_token(const std::filesystem::path& database_path,
                                                   const std::filesystem::path& source);

}  // namespace gnomon::collection
