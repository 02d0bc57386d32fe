#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "documents/git_directories.h"

namespace gnomon::documents {

/// Decides which entries of one directory git ignores. Outside a repository only the .gitignore
/// files at and below the traversal's root apply. Copies are cheap. Loading throws FileError or
/// FormatError if a pattern file, the configuration or the index cannot be read.
class IgnoreRules {
 public:
  /// Loads the rules for the root of a traversal, which is never treated as ignored itself.
  /// `directory` is an open descriptor of `canonical_path`.
  static IgnoreRules load_root(int directory, const std::filesystem::path& canonical_path);
  /// Loads the rules for an immediate subdirectory. A repository there inherits nothing. Without
  /// `has_hidden_entries`, it is not searched for .git and .gitignore.
  IgnoreRules load_subdirectory(int directory, const std::filesystem::path& canonical_path,
                                bool has_hidden_entries) const;

  /// False for a tracked file, and for a directory that contains one, regardless of the patterns.
  bool is_ignored(std::string_view name, bool is_directory) const;
  /// The files, existing or not, that loading consulted besides the directory's own .gitignore.
  const std::vector<std::filesystem::path>& input_files() const { return input_files_; }

 private:
  struct Repository;
  struct PatternFile;

  static IgnoreRules load_repository(const std::filesystem::path& work_tree,
                                     const GitDirectories& directories);
  /// Adds patterns that apply below `prefix_` and take precedence over all earlier ones.
  void add_patterns(std::string_view text);
  void add_gitignore(int directory, const std::filesystem::path& canonical_path,
                     bool may_exist = true);
  /// Whether `path`, relative to the work tree, would be ignored if it were untracked.
  bool matches_patterns(std::string_view path, bool is_directory) const;

  /// Null outside a repository.
  std::shared_ptr<const Repository> repository_;
  /// The head of a linked list, in decreasing precedence.
  std::shared_ptr<const PatternFile> pattern_files_;
  /// The directory relative to the work tree: empty, or with a trailing slash.
  std::string prefix_;
  bool ignores_all_untracked_ = false;
  std::vector<std::filesystem::path> input_files_;
};

}  // namespace gnomon::documents
