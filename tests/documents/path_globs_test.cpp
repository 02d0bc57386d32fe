#include "documents/path_globs.h"

#include <gtest/gtest.h>

#include "gnomon/error.h"

namespace gnomon::documents {
namespace {

TEST(PathGlobs, MatchesLikeGitignoreWithAlternatives) {
  const std::tuple<std::string, std::string, bool> cases[] = {
      {"*.py", "a/b/c.py", true},
      {"*.py", "a/c.pyc", false},
      {"tests", "a/tests/b/c", true},
      {"tests", "a/tests", true},
      {"tests/", "a/tests", false},
      {"tests/", "tests/c", true},
      {"/tests", "a/tests/c", false},
      {"./tests", "tests/c", true},
      {"src/**/*.h", "src/a.h", true},
      {"src/**/*.h", "src/a/b/c.h", true},
      {"src/**/*.h", "lib/src/a.h", false},
      {"src/*.h", "src/a/b.h", false},
      {"build/**", "build/a/b", true},
      {"build/**", "a/build/b", false},
      {"**/build/**", "a/build/b", true},
      {"*.{c,h}", "a/b.h", true},
      {"*.{c,h}", "a/b.cpp", false},
      {"{a,b/{c,d}}/*.md", "b/d/e.md", true},
      {"*.c{,pp}", "a.c", true},
      {R"(\{a,b\})", "{a,b}", true},
      {"[{]a", "{a", true},
      {"#a", "#a", true}};
  for (const auto& [glob, path, expected] : cases) {
    const PathGlobs include({&glob, 1}, {}), exclude({}, {&glob, 1});
    EXPECT_EQ(include.matches(path), expected) << glob << ' ' << path;
    EXPECT_EQ(exclude.matches(path), !expected) << glob << ' ' << path;
    for (size_t end = 0; (end = path.find('/', end + 1)) != path.npos;)
      EXPECT_TRUE((expected ? include : exclude).can_match_below(path.substr(0, end))) << glob;
  }
}

TEST(PathGlobs, PrunesDirectories) {
  const std::string include[] = {"src/lib/*.h"}, exclude[] = {"build/**"};
  EXPECT_FALSE(PathGlobs(include, {}).can_match_below("docs"));
  EXPECT_FALSE(PathGlobs(include, {}).can_match_below("src/app"));
  EXPECT_FALSE(PathGlobs({}, exclude).can_match_below("build"));
}

TEST(PathGlobs, RejectsInvalidGlobs) {
  for (const std::string glob : {"", " ", "/", ".", "../a", "a//b", "[a", "a\\", "{a,b", "a}", "!a",
                                 "{a,}", "{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b,c,d}{a,b}"})
    EXPECT_THROW(PathGlobs({&glob, 1}, {}), InvalidArgument) << glob;
}

}  // namespace
}  // namespace gnomon::documents
