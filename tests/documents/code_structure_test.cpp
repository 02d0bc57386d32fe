#include "documents/code_structure.h"

#include <gtest/gtest.h>

namespace gnomon::documents {
namespace {

using Symbols = std::vector<std::string_view>;

TEST(CodeStructure, SourceCodeIsRecognizedByName) {
  for (const char* name : {"a.py", "src/A.JAVA", "a.rs.gz", "Rakefile"})
    EXPECT_TRUE(is_source_code(name)) << name;
  for (const char* name : {"", "py", "a.md", "a.yaml", "a.py.txt"})
    EXPECT_FALSE(is_source_code(name)) << name;
}

TEST(CodeStructure, FragmentsDefineUnqualifiedSymbols) {
  EXPECT_EQ(find_defined_symbols("        return f(x)\n\n    def send(self):\n        g(", "a.py"),
            Symbols{"send"});
  EXPECT_EQ(find_defined_symbols("  }\n}\nnamespace n {\nint Pool::get() {\n  if (a) {", "a.cc"),
            Symbols{"get"});
  EXPECT_EQ(find_defined_symbols("struct A;\nimpl B {\n  fn c() {}\n", "a.rs"),
            (Symbols{"A", "c"}));
  EXPECT_EQ(find_defined_symbols("res.send = function send(body) {", "a.js"), Symbols{"send"});
}

TEST(CodeStructure, UsesAndCommentsDefineNoSymbols) {
  EXPECT_EQ(find_defined_symbols("// void f() {\nvoid g();\nwhile (h()) {\nnew A() {", "A.java"),
            Symbols{});
  EXPECT_EQ(find_defined_symbols("def f(): pass", "a.md"), Symbols{});
}

}  // namespace
}  // namespace gnomon::documents
