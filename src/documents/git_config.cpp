#include "documents/git_config.h"

#include <pwd.h>

#include <array>
#include <cstdlib>
#include <ranges>

#include "core/errors.h"
#include "core/files.h"
#include "documents/ascii.h"
#include "documents/git_config_parser.h"
#include "documents/git_files.h"
#include "documents/glob_pattern.h"

namespace gnomon::documents {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxIncludeDepth = 10;

std::optional<std::string> get_environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

bool parse_git_boolean(const GitConfigEntry& entry) {
  const std::string value = to_lower_ascii(entry.value.value_or("true"));
  if (value == "true" || value == "yes" || value == "on") return true;
  if (value == "false" || value == "no" || value == "off" || value.empty()) return false;
  char* end = nullptr;
  const bool result = std::strtol(value.c_str(), &end, 0) != 0;
  if (*end != '\0')
    throw_error<FormatError>("git setting {} = {:?}; expected a boolean", entry.key, value);
  return result;
}

/// Returns an empty string if the directory is unknown. An empty `user` means $HOME.
std::string get_home_directory(const std::string& user = "") {
  if (user.empty()) return get_environment_variable("HOME").value_or("");
  std::array<char, 16384> buffer{};
  passwd storage{}, *account = nullptr;
  getpwnam_r(user.c_str(), &storage, buffer.data(), buffer.size(), &account);
  return account != nullptr ? account->pw_dir : "";
}

/// Expands a leading "~" or "~user".
std::string expand_tilde(const GitConfigEntry& entry) {
  if (!entry.value)
    throw_error<FormatError>("git setting {} has no value; expected a path", entry.key);
  const std::string& path = *entry.value;
  if (!path.starts_with('~')) return path;
  const size_t slash = std::min(path.find('/'), path.size());
  const std::string home = get_home_directory(path.substr(1, slash - 1));
  if (home.empty())
    throw_error<FormatError>("git setting {} = {:?}: the home directory is unknown", entry.key,
                             path);
  return home + path.substr(slash);
}

/// Returns the path of `name` in git's XDG directory, or an empty path if that is unknown.
fs::path get_xdg_path(std::string_view name) {
  const fs::path base = get_environment_variable("XDG_CONFIG_HOME").value_or("");
  if (!base.empty()) return base / "git" / name;
  const fs::path home = get_home_directory();
  return home.empty() ? home : home / ".config/git" / name;
}

/// Returns the system and global files, in increasing precedence.
std::vector<fs::path> get_shared_config_paths() {
  std::vector<fs::path> paths;
  if (!parse_git_boolean(
          {"GIT_CONFIG_NOSYSTEM", get_environment_variable("GIT_CONFIG_NOSYSTEM").value_or("")}))
    paths.emplace_back(get_environment_variable("GIT_CONFIG_SYSTEM").value_or("/etc/gitconfig"));
  if (const auto global = get_environment_variable("GIT_CONFIG_GLOBAL")) {
    paths.emplace_back(*global);
  } else {
    paths.push_back(get_xdg_path("config"));
    if (const fs::path home = get_home_directory(); !home.empty())
      paths.push_back(home / ".gitconfig");
  }
  return paths;
}

/// Returns `path` unchanged if it cannot be resolved.
fs::path resolve_symlinks(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(path, error);
  return error ? path : resolved;
}

std::string escape_glob(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (kGlobCharacters.find(c) != kGlobCharacters.npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

/// In an include condition, a trailing slash matches everything below it.
bool matches_include_condition(std::string pattern, std::string_view text,
                               bool ignore_case = false) {
  if (pattern.ends_with('/')) pattern += "**";
  return GlobPattern(pattern, ignore_case).matches(text);
}

/// The entries of all scopes, in increasing precedence.
class ConfigEntries {
 public:
  /// `remote_urls` are matched against the hasconfig:remote.*.url conditions.
  ConfigEntries(const GitDirectories& directories, std::vector<std::string> remote_urls)
      : git_directory_(directories.git_directory), remote_urls_(std::move(remote_urls)) {
    // is_file() skips a home directory that this process cannot enter, as git does.
    for (const fs::path& path : get_shared_config_paths()) {
      if (is_file(path)) add_file(path, 0);
    }
    add_file(directories.common_directory / "config", 0);
    if (get_boolean("extensions.worktreeconfig")) add_file(git_directory_ / "config.worktree", 0);
    add_environment_entries();
  }

  const GitConfigEntry* find_entry(std::string_view key) const {
    const auto reversed = std::views::reverse(entries_);
    const auto entry = std::ranges::find(reversed, key, &GitConfigEntry::key);
    return entry != reversed.end() ? &*entry : nullptr;
  }

  bool get_boolean(std::string_view key) const {
    const GitConfigEntry* entry = find_entry(key);
    return entry != nullptr && parse_git_boolean(*entry);
  }

  bool has_remote_condition() const { return has_remote_condition_; }

  std::vector<std::string> get_remote_urls() const {
    std::vector<std::string> urls;
    for (const auto& [key, value] : entries_) {
      if (value && key.starts_with("remote.") && key.ends_with(".url")) urls.push_back(*value);
    }
    return urls;
  }

 private:
  void add_file(const fs::path& path, size_t depth) {
    const auto content = read_git_file(path);
    if (!content) return;
    if (depth > kMaxIncludeDepth) {
      throw_error<FormatError>("{}: git configuration includes exceed the depth limit of {}",
                               path.native(), kMaxIncludeDepth);
    }
    for (GitConfigEntry& entry : parse_git_config(*content, path)) {
      if (is_active_include(entry.key, path)) {
        add_file(path.parent_path() / expand_tilde(entry), depth + 1);
      } else {
        entries_.push_back(std::move(entry));
      }
    }
  }

  void add_environment_entries() {
    const std::string count = get_environment_variable("GIT_CONFIG_COUNT").value_or("");
    for (size_t i = 0; i < std::strtoul(count.c_str(), nullptr, 10); ++i) {
      const std::string name = fmt::format("GIT_CONFIG_KEY_{}", i);
      const auto key = get_environment_variable(name);
      if (!key) throw_error<FormatError>("GIT_CONFIG_COUNT = {}, but {} is not set", count, name);
      GitConfigEntry entry{to_lower_ascii(*key),
                           get_environment_variable(fmt::format("GIT_CONFIG_VALUE_{}", i))};
      if (entry.key == "include.path") add_file(expand_tilde(entry), 1);
      entries_.push_back(std::move(entry));
    }
  }

  bool is_active_include(std::string_view key, const fs::path& config_path) {
    if (key == "include.path") return true;
    if (!consume_prefix(key, "includeif.") || !key.ends_with(".path")) return false;
    std::string_view condition = key.substr(0, key.rfind('.'));
    if (consume_prefix(condition, "gitdir:")) return matches_gitdir(condition, config_path, false);
    if (consume_prefix(condition, "gitdir/i:")) return matches_gitdir(condition, config_path, true);
    if (consume_prefix(condition, "onbranch:")) return matches_branch(condition);
    if (!consume_prefix(condition, "hasconfig:remote.*.url:")) return false;
    has_remote_condition_ = true;
    const GlobPattern pattern(condition, false);
    return std::ranges::any_of(remote_urls_, [&](const auto& url) { return pattern.matches(url); });
  }

  /// Git also matches the path by which the shell entered the repository. Resolving symlinks in
  /// the pattern's literal prefix covers that without depending on the working directory.
  bool matches_gitdir(std::string_view pattern, const fs::path& config_path,
                      bool ignore_case) const {
    fs::path directory;
    if (consume_prefix(pattern, "~/")) {
      directory = get_home_directory();
    } else if (consume_prefix(pattern, "./")) {
      directory = resolve_symlinks(config_path).parent_path();
    } else if (!pattern.starts_with('/')) {
      return matches_include_condition(fmt::format("**/{}", pattern), git_directory_.native(),
                                       ignore_case);
    }
    const size_t literal_size = pattern.rfind('/', pattern.find_first_of(kGlobCharacters)) + 1;
    directory = resolve_symlinks(directory / pattern.substr(0, literal_size)) / "";
    return matches_include_condition(
        escape_glob(directory.native()).append(pattern.substr(literal_size)),
        git_directory_.native(), ignore_case);
  }

  bool matches_branch(std::string_view pattern) const {
    const std::string head = read_git_file(git_directory_ / "HEAD").value_or("");
    std::string_view text = head;
    return consume_prefix(text, "ref: refs/heads/") &&
           matches_include_condition(std::string(pattern), consume_line(text));
  }

  fs::path git_directory_;
  std::vector<std::string> remote_urls_;
  std::vector<GitConfigEntry> entries_;
  bool has_remote_condition_ = false;
};

size_t get_hash_size(const ConfigEntries& entries) {
  const GitConfigEntry* entry = entries.find_entry("extensions.objectformat");
  if (entry == nullptr || entry->value == "sha1") return 20;
  if (entry->value == "sha256") return 32;
  throw_error<FormatError>("git setting {} = {:?}; expected sha1 or sha256", entry->key,
                           entry->value.value_or(""));
}

fs::path get_excludes_file(const ConfigEntries& entries) {
  if (const auto* entry = entries.find_entry("core.excludesfile")) return expand_tilde(*entry);
  const fs::path path = get_xdg_path("ignore");
  return is_file(path) ? path : fs::path();
}

}  // namespace

GitConfig load_git_config(const GitDirectories& directories) {
  ConfigEntries entries(directories, {});
  // A remote may be defined after the condition that tests it.
  if (entries.has_remote_condition())
    entries = ConfigEntries(directories, entries.get_remote_urls());
  return {get_excludes_file(entries), entries.get_boolean("core.ignorecase"),
          get_hash_size(entries)};
}

}  // namespace gnomon::documents
