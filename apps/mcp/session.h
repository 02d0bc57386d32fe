#pragma once

#include <filesystem>
#include <optional>
#include <thread>

#include "gnomon/collection.h"
#include "service/collection_location.h"

namespace gnomon::mcp {

/// An open collection, whose model loads in the background.
class Session {
 public:
  Session(service::CollectionLocation location, const CollectionOptions& options);

  Collection& get_collection() { return collection_; }
  const service::CollectionLocation& get_location() const { return location_; }
  /// Paths are relative only if the base directory is the current directory, since the client
  /// resolves them against its own.
  const service::PathFormatter& get_path_formatter() const { return path_formatter_; }
  /// Resolves `path` against the base directory: the project's root, or else the current directory.
  std::filesystem::path resolve_path(const std::filesystem::path& path) const;

 private:
  service::CollectionLocation location_;
  std::filesystem::path base_directory_;
  service::PathFormatter path_formatter_;
  Collection collection_;
  std::jthread model_loader_;
};

}  // namespace gnomon::mcp
