#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <optional>
#include <set>

#include "documents/traversal.h"

namespace gnomon::documents {

namespace fs = std::filesystem;
using PathSet = std::set<std::string>;

/// Makes permission bits apply to the calling thread even if it runs as root.
class UnprivilegedScope {
 public:
  UnprivilegedScope() { setfsuid(65534); }
  ~UnprivilegedScope() { setfsuid(geteuid()); }
};

/// A temporary directory `root`, beside a `home` that isolates the test from the user's git
/// configuration. Relative paths are relative to `root`.
class DirectoryFixture : public testing::Test {
 protected:
  DirectoryFixture() {
    fs::create_directories(root);
    fs::create_directories(home);
    set_environment("HOME", home.c_str());
    set_environment("GIT_CONFIG_NOSYSTEM", "1");
    for (const char* name : {"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_COUNT", "GIT_DIR",
                             "GIT_WORK_TREE", "GIT_INDEX_FILE"}) {
      set_environment(name, nullptr);
    }
    write_file(home / ".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
  }

  ~DirectoryFixture() override {
    for (const auto& [name, value] : saved_environment_)
      set_environment(name.c_str(), value ? value->c_str() : nullptr);
    std::error_code error;
    fs::remove_all(base, error);
  }

  /// A null `value` unsets the variable.
  void set_environment(const char* name, const char* value) {
    const char* previous = std::getenv(name);
    saved_environment_.try_emplace(name,
                                   previous ? std::optional<std::string>(previous) : std::nullopt);
    value != nullptr ? setenv(name, value, 1) : unsetenv(name);
  }

  void write_file(const fs::path& path, std::string_view content = "text\n") const {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path, std::ios::binary) << content;
  }

  void write_files(const PathSet& paths) const {
    for (const std::string& path : paths) write_file(path);
  }

  /// Also resets `error_paths` to the paths passed to on_error.
  Listing list_entries(std::vector<fs::path> paths = {""}) {
    for (fs::path& path : paths) path = root / path;
    error_paths.clear();
    return list_files(paths, {.on_error = [&](const fs::path& path, const std::exception&) {
                        error_paths.insert(path.lexically_relative(root));
                      }});
  }

  PathSet list_paths(const fs::path& directory = "") {
    PathSet paths;
    for (const SourceFile& file : list_entries({directory}).files)
      paths.insert(file.path.lexically_relative(root));
    return paths;
  }

  const fs::path base = fs::canonical(testing::TempDir()) / fmt::format("documents-{}", getpid());
  const fs::path root = base / "root";
  const fs::path home = base / "home";
  PathSet error_paths;

 private:
  std::map<std::string, std::optional<std::string>> saved_environment_;
};

}  // namespace gnomon::documents
