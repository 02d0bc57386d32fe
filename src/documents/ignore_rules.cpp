#include "documents/ignore_rules.h"

#include "documents/descriptor.h"
#include "documents/git_config.h"
#include "documents/git_files.h"
#include "documents/git_index.h"
#include "documents/ignore_patterns.h"

namespace gnomon::documents {

namespace fs = std::filesystem;

struct IgnoreRules::Repository {
  GitIndex index;
  bool ignore_case;
};

struct IgnoreRules::PatternFile {
  IgnorePatterns patterns;
  /// The length of `prefix_` in the directory to which the patterns apply.
  size_t prefix_size;
  std::shared_ptr<const PatternFile> next;
};

IgnoreRules IgnoreRules::load_root(int directory, const fs::path& canonical_path) {
  fs::path ancestor = canonical_path;
  auto directories = find_git_directories(ancestor);
  while (!directories && ancestor.has_relative_path()) {
    ancestor = ancestor.parent_path();
    directories = find_git_directories(ancestor);
  }
  IgnoreRules rules;
  if (directories) {
    rules = load_repository(ancestor, *directories);
    for (const fs::path& name : canonical_path.lexically_relative(ancestor)) {
      if (name == ".") break;
      const Descriptor descriptor(AT_FDCWD, ancestor.c_str(), O_PATH | O_DIRECTORY);
      if (!descriptor.is_open()) throw_file_error("read", ancestor);
      rules.add_gitignore(descriptor.get(), ancestor);
      rules.input_files_.push_back(ancestor / ".gitignore");
      rules.prefix_ += name.native() + '/';
      ancestor /= name;
    }
  }
  rules.add_gitignore(directory, canonical_path);
  return rules;
}

IgnoreRules IgnoreRules::load_subdirectory(int directory, const fs::path& canonical_path,
                                           bool has_hidden_entries) const {
  const std::string path = prefix_ + canonical_path.filename().native();
  IgnoreRules rules;
  rules.repository_ = repository_;
  rules.pattern_files_ = pattern_files_;
  rules.prefix_ = path + '/';
  rules.ignores_all_untracked_ = matches_patterns(path, true);
  if (has_hidden_entries &&
      (!rules.ignores_all_untracked_ || (repository_ && repository_->index.has_submodule(path)))) {
    if (const auto directories = find_git_directories(canonical_path))
      rules = load_repository(canonical_path, *directories);
  }
  rules.add_gitignore(directory, canonical_path, has_hidden_entries);
  return rules;
}

IgnoreRules IgnoreRules::load_repository(const fs::path& work_tree,
                                         const GitDirectories& directories) {
  const GitConfig config = load_git_config(directories);
  IgnoreRules rules;
  rules.repository_ = std::make_shared<Repository>(
      GitIndex(directories.git_directory, config.hash_size, config.ignore_case),
      config.ignore_case);
  rules.input_files_ = {directories.git_directory / "index",
                        directories.common_directory / "config"};
  const auto add_pattern_file = [&](const fs::path& path) {
    rules.add_patterns(read_git_file(path).value_or(""));
    rules.input_files_.push_back(path);
  };
  if (!config.excludes_file.empty()) add_pattern_file(work_tree / config.excludes_file);
  add_pattern_file(directories.common_directory / "info/exclude");
  return rules;
}

void IgnoreRules::add_patterns(std::string_view text) {
  const bool ignore_case = repository_ && repository_->ignore_case;
  pattern_files_ = std::make_shared<PatternFile>(IgnorePatterns(text, ignore_case), prefix_.size(),
                                                 pattern_files_);
}

void IgnoreRules::add_gitignore(int directory, const fs::path& canonical_path, bool may_exist) {
  // A sparse index stores a directory outside the checkout as one entry with a trailing slash.
  if (repository_ && repository_->index.find_entry(prefix_) != nullptr) {
    throw_error<FormatError>(
        "cannot read the ignore rules of {}: it is outside git's sparse checkout",
        canonical_path.native());
  }
  if (ignores_all_untracked_) return;
  if (const auto text = may_exist ? read_gitignore(directory, canonical_path) : std::nullopt)
    return add_patterns(*text);
  // The patterns of a .gitignore that a sparse checkout omitted exist only in the object database.
  const auto* entry = repository_ ? repository_->index.find_entry(prefix_ + ".gitignore") : nullptr;
  ignores_all_untracked_ = entry != nullptr && entry->is_skipped;
}

bool IgnoreRules::matches_patterns(std::string_view path, bool is_directory) const {
  if (ignores_all_untracked_) return true;
  for (const PatternFile* file = pattern_files_.get(); file != nullptr; file = file->next.get()) {
    if (const auto result = file->patterns.match_path(path.substr(file->prefix_size), is_directory))
      return *result;
  }
  return false;
}

bool IgnoreRules::is_ignored(std::string_view name, bool is_directory) const {
  const std::string path = std::string(prefix_).append(name);
  // Most entries are tracked, and a lookup costs less than a long list of patterns.
  const bool is_tracked =
      repository_ && (is_directory ? repository_->index.has_entries_under(path) ||
                                         repository_->index.has_submodule(path)
                                   : repository_->index.find_entry(path) != nullptr);
  return !is_tracked && matches_patterns(path, is_directory);
}

}  // namespace gnomon::documents
