#include <cstdio>
#include <random>
#include <sstream>

#include "core/files.h"
#include "documents/directory_fixture.h"
#include "documents/glob_pattern.h"

namespace gnomon::documents {
namespace {

/// Compares list_files with the installed git.
class IgnoreRulesTest : public DirectoryFixture {
 protected:
  /// Runs a shell script in `root` and returns its standard output.
  std::string run_shell(const std::string& script) const {
    const std::string command =
        fmt::format("set -e; cd '{}'; exec 2>../stderr; {}", root.native(), script);
    FILE* pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
    std::string output;
    for (int c = 0; (c = fgetc(pipe)) != EOF;) output += static_cast<char>(c);
    const int status = pclose(pipe);
    EXPECT_EQ(status, 0) << script << '\n' << read_file(base / "stderr");
    return output;
  }

  /// The visible regular files that git lists, including those of nested repositories.
  PathSet list_with_git(const fs::path& directory = "") const {
    std::istringstream output(run_shell(fmt::format(
        "git -C './{}' ls-files -z --cached --others --exclude-standard", directory.native())));
    PathSet paths;
    for (std::string name; std::getline(output, name, '\0');) {
      if (name.starts_with('.') || name.find("/.") != name.npos) continue;
      const fs::path path = directory / name;
      if (fs::is_regular_file(fs::symlink_status(root / path))) {
        paths.insert(path);
      } else if (fs::exists(root / path / ".git")) {
        paths.merge(list_with_git(path));
      }
    }
    return paths;
  }

  void expect_same_as_git(const fs::path& directory = "") {
    EXPECT_EQ(list_paths(directory), list_with_git(directory));
    EXPECT_EQ(error_paths, PathSet{});
  }

  /// Checks `expected` against git as well.
  void expect_listed(const PathSet& expected, const fs::path& directory = "") {
    EXPECT_EQ(list_paths(directory), expected);
    expect_same_as_git(directory);
  }

  std::string choose_random(std::initializer_list<const char*> choices) {
    return choices.begin()[random() % choices.size()];
  }

  std::string generate_path() {
    std::string path;
    for (size_t depth = random() % 4; depth > 0; --depth)
      path += choose_random({"a/", "foo/", "B/", "ab/"});
    return path + choose_random({"b", "z", "Z", "fooz", "a.log", "b.LOG", "x1", "a b", "b ", "#a",
                                 "!a", "[a]", "*", "-", "]", "a\\", "é", "a\tb", ":"});
  }

  std::string generate_bracket_expression() {
    std::string text = choose_random({"[", "[", "[!", "[^"});
    for (size_t count = 1 + random() % 3; count > 0; --count) {
      text += choose_random({"a",         "b",         "Z",         "z",         "/",
                             "-",         "]",         "[",         "\\]",       "\\",
                             "a-z",       "A-C",       "z-a",       "*",         "[:alpha:]",
                             "[:upper:]", "[:lower:]", "[:digit:]", "[:punct:]", "[:space:]",
                             "[:bad:]",   "[:",        ":",         "[::]",      "é"});
    }
    return text + choose_random({"]", "]", "]", "]", "]", ""});
  }

  /// Mutates the components of a plausible path, so that many patterns match something.
  std::string generate_pattern() {
    std::string pattern = choose_random({"", "", "", "", "!", "!", "/", "!/", "**/", "\\"});
    for (const char c : generate_path()) {
      const size_t draw = random() % 20;
      if (draw == 0) {
        pattern += generate_bracket_expression();
      } else if (draw < 5) {
        pattern += choose_random({"*", "*", "**", "?", "/**/", "**/", "***", "", "A", "\\/"});
      } else {
        pattern += (draw == 5 ? "\\" : "") + std::string(1, c);
      }
    }
    if (random() % 4 == 0) pattern = pattern.substr(0, pattern.rfind('/'));
    if (random() % 8 == 0) pattern = generate_bracket_expression() + choose_random({"", "*", "b"});
    return pattern +
           choose_random({"", "", "", "", "", "", "/", "/**", "/*", " ", "\\ ", "\r", " \r"});
  }

  /// Writes random patterns to each kind of ignore file, and returns them for a failure message.
  std::string write_random_patterns() {
    std::string description;
    for (const char* path : {".gitignore", "a/.gitignore", "foo/a/.gitignore", ".git/info/exclude",
                             "../home/.config/git/ignore"}) {
      std::string text = choose_random({"", "", "", "\xEF\xBB\xBF"});
      for (size_t count = random() % 6; count > 0; --count) {
        const std::string pattern = generate_pattern();
        if (has_prefix_globstar || !is_prefix_globstar(pattern)) text += pattern + '\n';
      }
      if (text.ends_with('\n') && random() % 2 == 0) text.pop_back();
      write_file(path, text);
      description += fmt::format("{}: {:?}\n", path, text);
    }
    return description;
  }

  static bool is_prefix_globstar(std::string_view pattern) {
    const size_t offset = pattern.find_first_of(kGlobCharacters);
    return offset != pattern.npos && offset > 0 && pattern[offset - 1] != '/' &&
           pattern.substr(offset).starts_with("**");
  }

  void SetUp() override {
    write_files({"probe/a/z"});
    write_file(".gitignore", "probe**/z\n");
    run_shell("git init -q --template= -b main");
    has_prefix_globstar = list_with_git().empty();
    run_shell("rm -r probe .gitignore");
  }

  std::mt19937 random{1};
  /// Whether the installed git lets "foo**/z" span directories, which gitignore(5) does not
  /// specify.
  bool has_prefix_globstar = false;
};

TEST_F(IgnoreRulesTest, RandomPatternsMatchGit) {
  for (int i = 0; i < 150; ++i) write_file(generate_path());
  for (int iteration = 0; iteration < 200 && !HasFailure(); ++iteration) {
    const std::string config = choose_random({"", "[core]\nignoreCase\n"});
    write_file(".git/config", config);
    SCOPED_TRACE(config + write_random_patterns());
    expect_same_as_git();
  }
}

TEST_F(IgnoreRulesTest, RandomIndexesMatchGit) {
  for (int iteration = 0; iteration < 24 && !HasFailure(); ++iteration) {
    std::string script = fmt::format(
        "rm -rf .git; git init -q --template= --object-format={}; git config index.version {}; "
        "git config core.splitIndex {}; git config splitIndex.maxPercentChange 100",
        iteration % 2 == 0 ? "sha1" : "sha256", iteration / 2 % 3 + 2, iteration / 6 % 2 == 0);
    std::vector<std::string> paths = {std::string(200, 'd') + "/" + std::string(200, 'f')};
    for (int i = 0; i < 200; ++i) paths.push_back(generate_path());
    if (iteration == 0) write_files({paths.begin(), paths.end()});
    for (const char* command :
         {"add -f", "rm -qf --cached --ignore-unmatch", "add -f -N", "add -f --chmod=+x"}) {
      script += fmt::format("; git --literal-pathspecs {} -- {}", command, paths[0]);
      for (const std::string& path : paths) {
        if (random() % 3 == 0 && fs::exists(root / path)) script += " './" + path + "'";
      }
    }
    SCOPED_TRACE(script);
    run_shell(script);
    SCOPED_TRACE(write_random_patterns());
    expect_same_as_git();
    write_file(".gitignore", "*\n");
    expect_same_as_git();
  }
}

TEST_F(IgnoreRulesTest, SplitIndexAppliesLongRunsOfDeletions) {
  for (int i = 0; i < 500; ++i) write_file(fmt::format("{}/{}", i / 200, i));
  write_file(".gitignore", "*\n");
  run_shell(
      "git config splitIndex.maxPercentChange 100; git add -f .; "
      "git update-index --split-index; git rm -qr --cached 1");
  EXPECT_EQ(list_paths().size(), 300);
  expect_same_as_git();
}

TEST_F(IgnoreRulesTest, DoubleStarAfterALiteralPrefixSpansDirectories) {
  write_files({"foo/z", "fooz", "food/a/z", "foo/y", "ab"});
  write_file(".gitignore", "foo**/z\n[!/]b\n");
  EXPECT_EQ(list_paths(), PathSet{"foo/y"});
}

TEST_F(IgnoreRulesTest, IgnoreCaseAppliesToTrackedPaths) {
  write_files({"Out/Kept", "Out/other"});
  write_file(".gitignore", "out/\n");
  run_shell("git config core.ignoreCase true; git add -f Out/Kept; mv Out/Kept Out/KEPT");
  EXPECT_EQ(list_paths(), PathSet{"Out/KEPT"});
}

TEST_F(IgnoreRulesTest, NestedRepositoriesAndSubmodulesUseTheirOwnRules) {
  write_files({"nested/a.log", "nested/a.tmp", "ignored/a", "not_repository/a.log", "stale/a.log",
               "../origin/a.log"});
  write_file(".gitignore", "*.log\nignored\nvendor\n");
  write_file("stale/.git", "gitdir: ../missing\n");
  run_shell(
      "git init -q nested; git init -q ignored; mkdir not_repository/.git; "
      "(cd ../origin; git init -q; git add .; git commit -qm initial); "
      "git -c protocol.file.allow=always submodule -q add -f \"$PWD/../origin\" vendor/module");
  write_file("nested/.git/info/exclude", "*.tmp\n");
  write_file(".git/modules/vendor/module/info/exclude", "a.*\n");
  write_files({"vendor/other", "vendor/module/a.tmp", "vendor/module/b.log"});
  expect_listed({"nested/a.log", "vendor/module/a.log", "vendor/module/b.log"});
}

TEST_F(IgnoreRulesTest, LinkedWorktreeHasItsOwnIndexAndConfig) {
  write_file(".git/info/exclude", "*.log\n");
  write_file(home / "patterns", "*.tmp\n");
  run_shell(
      "git commit -qm initial --allow-empty; git worktree add -q tree; cd tree; "
      "git config extensions.worktreeConfig true; "
      "git config --worktree core.excludesFile '~/patterns'");
  write_files({"a.tmp", "tree/a.tmp", "tree/sub/tracked.log", "tree/sub/other.log"});
  run_shell("git -C tree add -f sub/tracked.log");
  expect_listed({"a.tmp", "tree/sub/tracked.log"});
  expect_listed({"tree/sub/tracked.log"}, "tree/sub");
}

TEST_F(IgnoreRulesTest, SparseCheckoutsFailClosed) {
  write_files({"in/tracked.log", "out/deep/a"});
  write_file(".gitignore", "*.log\n");
  run_shell("git add -f .; git commit -qm initial; git sparse-checkout set --sparse-index in");
  write_files({"in/new", "in/new.log"});
  expect_listed({"in/new", "in/tracked.log"});
  write_file("out/new");
  EXPECT_EQ(list_paths(), (PathSet{"in/new", "in/tracked.log"}));
  EXPECT_EQ(error_paths, PathSet{"out"});

  run_shell("rm -r out in/new; git sparse-checkout set --no-cone --no-sparse-index /in/");
  ASSERT_FALSE(fs::exists(root / ".gitignore"));
  expect_listed({"in/tracked.log"});
}

TEST_F(IgnoreRulesTest, ExcludesFileFollowsConfigScopes) {
  write_files({"a", "b", "c", "d"});
  for (const char* name : {"a", "b", "c", "d"}) write_file(home / name / "git/ignore", name);
  const auto format_config = [](const char* name) {
    return fmt::format("[core]\nexcludesFile = ~/{}/git/ignore\n", name);
  };
  set_environment("XDG_CONFIG_HOME", (home / "a").c_str());
  expect_listed({"b", "c", "d"});
  write_file(home / "system", format_config("b"));
  set_environment("GIT_CONFIG_NOSYSTEM", nullptr);
  set_environment("GIT_CONFIG_SYSTEM", (home / "system").c_str());
  expect_listed({"a", "c", "d"});
  write_file(home / "a/git/config", format_config("c"));
  expect_listed({"a", "b", "d"});
  write_file(home / ".gitconfig", format_config("d"));
  expect_listed({"a", "b", "c"});
  set_environment("GIT_CONFIG_GLOBAL", "/dev/null");
  expect_listed({"a", "c", "d"});
  write_file(".git/config", "[core]\nexcludesFile =\n");
  expect_listed({"a", "b", "c", "d"});
  set_environment("GIT_CONFIG_COUNT", "1");
  set_environment("GIT_CONFIG_KEY_0", "core.excludesFile");
  set_environment("GIT_CONFIG_VALUE_0", "../home/a/git/ignore");
  expect_listed({"b", "c", "d"});
}

TEST_F(IgnoreRulesTest, ConfigSyntaxAndIncludesMatchGit) {
  write_file("a");
  write_file(home / "my #patterns", "a\n");
  write_file(home / "included",
             "\xEF\xBB\xBF; note\r\n[Core] EXCLUDESfile = ~/m\\\r\ny \"#\"patterns  # x");
  run_shell("git remote add origin https://example.invalid/team/project");
  const auto expect_included = [&](std::string_view section, bool is_included) {
    SCOPED_TRACE(section);
    write_file(home / ".gitconfig", fmt::format("[{}]\n\tpath = included\n", section));
    expect_listed(is_included ? PathSet{} : PathSet{"a"});
  };
  expect_included("include", true);
  expect_included("include \"other\"", false);
  for (const std::string& condition : std::vector<std::string>{
           "gitdir:root/", "gitdir/i:ROOT/.git", "gitdir:" + base.native() + "/", "onbranch:ma*",
           "hasconfig:remote.*.url:https://example.invalid/**"}) {
    expect_included("includeIf \"" + condition + '"', true);
  }
  for (const std::string condition :
       {"gitdir:ROOT/", "gitdir:root", "gitdir:~/", "gitdir:./", "onbranch:main/",
        "hasconfig:remote.*.url:https://*", "x:y"}) {
    expect_included("includeIf \"" + condition + '"', false);
  }
  run_shell("mv .git ../home/moved; echo 'gitdir: ../home/moved' > .git");
  expect_included("includeIf \"gitdir:~/mov*\"", true);
  expect_included("includeIf \"gitdir:./\"", true);
}

TEST_F(IgnoreRulesTest, GitdirConditionMatchesThroughASymlink) {
  write_files({"a", "b"});
  write_file(home / "patterns", "a\n");
  write_file(home / "included", "[core]\nexcludesFile = ~/patterns\n");
  write_file(home / ".gitconfig", "[includeIf \"gitdir:~/alias/\"]\npath = included\n");
  fs::create_symlink(root, home / "alias");
  EXPECT_EQ(run_shell("cd ~/alias; git ls-files --others --exclude-standard"), "b\n");
  EXPECT_EQ(list_paths(), PathSet{"b"});
}

TEST_F(IgnoreRulesTest, SymlinkedGitignoreIsNotRead) {
  write_file("a");
  write_file(home / "patterns", "a\n");
  fs::create_symlink(home / "patterns", root / ".gitignore");
  expect_listed({"a"});
  fs::create_directory(root / ".git/info");
  fs::create_symlink(home / "patterns", root / ".git/info/exclude");
  expect_listed({});
}

TEST_F(IgnoreRulesTest, AnExplicitDirectoryIsTraversedEvenIfIgnored) {
  write_files({"build/a", "build/a.log"});
  write_file(".gitignore", "build/\n*.log\n");
  expect_listed({});
  EXPECT_EQ(list_paths("build"), PathSet{"build/a"});
}

TEST_F(IgnoreRulesTest, CorruptMetadataFailsClosed) {
  write_files({"a", "nested/sub/b"});
  run_shell("cd nested; git init -q; git add .; git update-index --split-index");
  const auto expect_rejected = [&](const fs::path& path, std::string_view content) {
    const std::string original = read_file(root / path);
    write_file(path, content);
    EXPECT_EQ(list_paths(), PathSet{"a"}) << testing::PrintToString(content);
    EXPECT_EQ(error_paths, PathSet{"nested"});
    EXPECT_EQ(list_paths("nested/sub"), PathSet{});
    EXPECT_EQ(error_paths, PathSet{"nested/sub"});
    write_file(path, original);
  };
  const std::string index = read_file(root / "nested/.git/index");
  for (size_t size = 0; size < 80; ++size)
    expect_rejected("nested/.git/index", index.substr(0, size));
  expect_rejected("nested/.git/index", index.substr(0, index.size() - 1));
  for (const char* config : {"[core", "[core]\nx = \"a", "[core]\nignoreCase = maybe",
                             "[include]\npath = config", "[extensions]\nobjectFormat = md5"}) {
    expect_rejected("nested/.git/config", config);
  }
  expect_listed({"a", "nested/sub/b"});
  run_shell("rm nested/.git/sharedindex.*");
  EXPECT_EQ(list_paths(), PathSet{"a"});
}

TEST(GlobPattern, TerminatesOnPatternsThatMakeBacktrackingExponential) {
  std::string pattern, path;
  for (int i = 0; i < 100; ++i) {
    pattern += "**/*a*a*/";
    path += "aaaaaaaa/aaaaaaaa/";
  }
  EXPECT_FALSE(GlobPattern(pattern + "b*", false).matches(path + "c"));
  EXPECT_TRUE(GlobPattern(pattern + "b*", false).matches(path + "b"));
}

}  // namespace
}  // namespace gnomon::documents
