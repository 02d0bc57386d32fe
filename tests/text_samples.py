"""Markdown and source code for the tests and the fuzzer."""

MARKDOWN = """\
Guide
=====
One paragraph
in two lines.
## The [`run`](run.md) **command** ##
~~~sh
# A comment

run
~~~
***
| a | b |
|---|:-:|
| 1 | 2 |

#hashtag

    indented()

    code()

# C#
- Item

    continued
"""

# Each line is the expected heading, a │, and a line of source. A line without one has the
# heading of the previous one.
SOURCES = {
    "a.py": '''\
│import os
Session│class Session(Base):
    """A docstring.

def not_a_function():
    """
Session > send│    # A comment.
    @retry(
        count=3,
    )
    async def send(
        self,
    ) -> None:
        def local(): pass
        text = """
unindented"""
Session│    limit = 3
main│def main(): pass
│main()
''',
    "a.js": """\
│const pattern = /[{'"]/;
parse│/**

 * Parses.
 */
exports.parse = function (text) {
  return `}${a ? `(${b}` : c}`;
};
res > send│/**
 * Sends.
 */

res.send = function send(body) {
};
View > render│View.prototype.render = function () {};
router│var router = module.exports = function () {};
create│module.exports = function create() {};
add│export const add = async (a, b) =>
  a + b
Button│const Button = React.memo(props => {
  return <p>Don't</p>;
});
│if (ready) {
  start(() => {
  });
}
const api = {
get│  get: function () {},
put│  put(key) {
  },
│};
Queue│class Queue extends Base {
Queue > items│  static async *items() {}
Queue > handle│  handle = event => {};
Queue│}
Parser│var Parser = (function () {
})();
ids│export default function* ids() {}
""",
    "a.ts": """\
│import type Thing from "thing";
Options│export interface Options {
  onClose: () => void;
  get(key: string): string;
}
Result│type Result<T> =
  | T
  | null;
Store│@Injectable()
export abstract class Store<T> {
Store > constructor│  constructor(private items: T[]) {}
Store > load│  @Input()
  public async load<K>(key: K): Promise<{ a: T }> {
  }
Store│}
View│const View: FC<Props> = ({ a }): Element => {
};
""",
    "A.java": """\
│package a;
Cache│public final class Cache<K> implements Store {
  private final Map<K, V> map = new HashMap<>();
Cache > Cache│  Cache() {}
Cache > get│  /** Gets. */
  @Override
  public <T extends K> java.util.List<T>[] get(char c)
      throws IOException, Other {
    if (c == '}') {
    }
  }
Cache > Entry│  record Entry(int a) {}
Cache > Marker│  public @interface Marker {}
Cache│}
""",
    "a.c": """\
│#include <stdio.h>
#define LOOP(x) \\
  for_each(x) {
int prototype(void);
static struct point origin = {0, 0};
point_t│typedef struct {
  int x;
} point_t;
make_point│static struct point *
make_point(int x)
{
#if A
  if (x) {
#else
  if (!x) {
#endif
  }
}
exported│EXPORT(int) exported(void) {
}
""",
    "a.cpp": """\
a::b│namespace a::b {
class Forward;
a::b > Pool│template <class T>
class API Pool final : public Base<T> {
 public:
a::b > Pool > ~Pool│  ~Pool() override {}
a::b > Pool > operator()│  bool operator()(int a) const { return R"x(})x"; }
a::b > Pool│  void declared();
};
a::b > Pool > Pool│Pool::Pool(int size)
    : size_{size},
      limit_{1'000} {
}
a::b > Pool > acquire│template <class T>
[[nodiscard]] auto Pool<T>::acquire() noexcept -> std::pair<T, int> {
}
a::b > swap│void swap(Pool& a)
NOEXCEPT
{
}
a::b > TEST(Pool, Works)│TEST(Pool, Works) {
}
a::b│}  // namespace a::b
""",
    "a.cs": """\
App│namespace App
{
App > Mapper│    [Serializable]
    public class Mapper<T> where T : class
    {
        public int Count { get; set; }
App > Mapper > Map│        [Obsolete("x")]
        public async Task<T?> Map<K>(K key) where K : new()
        {
            var path = @"C:\\";
        }
App > Mapper > Split│        public (int, int) Split() => (1, 2);
App > Mapper│    }
App│}
""",
    "a.go": """\
│package a
Stack│// Stack is a stack.
type Stack[T any] struct {
}
Stack > Push│func (s *Stack[T]) Push(v T) interface{} {
    return `\\`
}
New│func New[T any](
    size int,
) (*Stack[T], error) {
}
""",
    "a.rs": """\
│mod other;
Parser│#[derive(Debug)]
pub(crate) struct Parser<'a>(&'a str);
impl<'a> fmt::Display for Parser<'a> {
Parser > fmt│    /// Formats.
    pub const fn fmt<T>(&self) -> Result
    where
        T: Copy,
    {
        let a = ('{', r#"}""#);
    }
Parser│}
log│macro_rules! log {
}
""",
    "a.php": """\
│<?php
User│final class User
{
User > find│    #[Route('/')]
    public static function &find($id): ?self
    {
        return <<<SQL
} it's
SQL;
    }
User│}
""",
    "a.rb": """\
Shop│module Shop
Shop > Cart│  class Cart < Base
Shop > Cart > build│    # Builds.
    def self.build
      <<~TEXT
def text
      TEXT
    rescue Error
      nil
    end
Shop > Cart│  private
Shop > Cart > empty?│    def empty?; true; end
Shop > Cart > size=│    def size=(value) end
Shop > Cart > []│    def self.[](key) end
Shop > Cart > ==│    def ==(other)
    end
Shop > Cart│  end
Shop│end
""",
    "a.kt": """\
User│data class User(
    val name: String,
) : Base() {
User > load│    @Throws(Error::class)
    override suspend fun load() =
        fetch()
User│}
List > second│fun <T> List<T>.second(): T {
}
Api│class Api
@Inject
private constructor(val a: Int) {
Api > get│  fun get() {}
Api│}
Color│enum class Color { RED }
""",
    "a.swift": """\
Request│extension Request: Equatable {
Request > init│    public init?(url: URL) {
    }
Request > make│    @discardableResult
    class func make<T>(_ a: T) -> Self {
    }
Request│}
""",
    "deploy": """\
│#!/usr/bin/env bash
set -e
print-usage│print-usage() {
  cat <<EOF
} don't
EOF
  echo ${#names} $#
}
main│function main {
  case $1 in a) ;; esac
}
│main
""",
    "a.scala": "A│object A:\nA > f│  def f(x: Int): Int =\n    x\n",
    "a.lua": "M > f│function M:f()\nend\ng│local g = function()\nend\n│return M\n",
    "a.ex": 'A.B│defmodule A.B do\nA.B > f│  @doc "F."\n  def f(x) do\n  end\nA.B│end\n',
    "a.zig": "P│pub const P = struct {\nP > f│    pub fn f() void {}\nP│};\n",
    "a.dart": "A│class A {\nA > f│  Future<int> f() async => 1;\nA│}\n",
    "a.hs": "T│data T = A\n  | B\nf│-- | F.\nf :: T -> Int\nf A = 1\nf B = 2\n",
    # The first function lacks a brace.
    "unbalanced.java": """\
A│class A {
A > f│  void f() {
    if (x) {
  }
A > g│  void g() {
  }
A│}
""",
}


def parse_annotations(annotated):
    """Returns the source and the heading of each of its lines."""
    lines, headings = [], []
    for line in annotated.splitlines():
        heading, separator, text = line.rpartition("│")
        headings.append(heading if separator else headings[-1])
        lines.append(text)
    return "\n".join(lines), headings
