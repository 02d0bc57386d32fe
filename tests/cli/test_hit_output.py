"""The text output of `gnomon search`."""

import contextlib
import os
import pty
import re
import subprocess
import termios
import unicodedata

import pytest

from collection_support import format_records, write_files
from support import CLI_PATH, get_cli_error, get_cli_output


@pytest.fixture(params=["collection", "paths"])
def prepare_search(request, tmp_path, monkeypatch, letter_model):
    """Returns a function that writes files, and returns the arguments that search them."""
    monkeypatch.chdir(tmp_path)

    def write_and_index(files):
        write_files(tmp_path, files)
        if request.param == "paths":
            return ["-m", letter_model, *(f"./{name}" for name in files)]
        get_cli_output("index", ".", "-m", letter_model)
        return []

    return write_and_index


def get_snippet(query, *arguments):
    """Returns the lines of the hit that contains `query`, without its header."""
    hits = get_cli_output("search", query, *arguments, "-k", 99).strip("\n").split("\n\n")
    [snippet] = [lines for hit in hits if query in "".join(lines := hit.split("\n")[1:])]
    return snippet


def run_in_terminal(*arguments, **variables):
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (24, 60))
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    subprocess.run([CLI_PATH, *arguments], stdout=slave_fd, env=environment, check=True)
    os.close(slave_fd)
    output = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(master_fd, 4096):
            output += chunk
    os.close(master_fd)
    return output.decode().replace("\r\n", "\n")


def test_a_snippet_has_the_matching_lines_with_their_numbers(prepare_search):
    lines = ["def f():", *(f"    x = {i}" for i in range(7)), "\tif kettle:", "", "\t\ty", "\tz"]
    arguments = prepare_search({"a.py": "\r\n".join([*lines, "\tw", ""])})
    assert get_snippet("kettle", *arguments) == [
        " 8:    x = 6",
        " 9:\tif kettle:",
        "11:\t\ty",
        "12:\tz",
    ]
    assert get_snippet("kettle", *arguments, "-C", 1) == [
        " 7-    x = 5",
        " 8:    x = 6",
        " 9:\tif kettle:",
        "10:",
        "11:\t\ty",
        "12:\tz",
        "13-\tw",
    ]


def test_context_extends_beyond_the_passage(prepare_search):
    arguments = prepare_search({"a.md": "# A\nfirst\n# B\nkettle\n# C\nlast\n"})
    assert get_snippet("kettle", *arguments) == ["3:# B", "4:kettle"]
    output = get_cli_output("search", "kettle", *arguments, "-k", 1, "-C", 99)
    assert output.split("\n")[1:-2] == ["1-# A", "2-first", "3:# B", "4:kettle", "5-# C", "6-last"]


def test_the_first_line_keeps_its_indentation(prepare_search):
    arguments = prepare_search({"a.yaml": "\n    kettle: 1\n    pot: 2\n"})
    assert get_snippet("kettle", *arguments) == ["2:    kettle: 1", "3:    pot: 2"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", format_records({"text": "pot\nkettle"})),
        ("a.html", "<p>pot</p><p>kettle\n\n</p>"),
    ],
)
def test_lines_that_differ_from_the_source_have_no_numbers(prepare_search, name, content):
    assert get_snippet("kettle", *prepare_search({name: content})) == ["  pot", "  kettle"]


@pytest.mark.parametrize("filler", ["o ", "茶碗", "e\u0301 "])
def test_a_long_line_is_truncated_around_the_highlight(prepare_search, filler):
    text = f"a\nb\nc\n  {filler * 50} kettle {filler * 50}\n"
    output = run_in_terminal("search", "kettle", *prepare_search({"a.txt": text}), NO_COLOR="1")
    row = output.splitlines()[4]
    assert re.fullmatch(f"4:  …[{filler} ]+ kettle [{filler} ]+…", row)
    assert "…\u0301" not in row
    assert "e…" not in row
    widths = [
        1 + (unicodedata.east_asian_width(c) == "W") for c in row if not unicodedata.combining(c)
    ]
    assert 50 < sum(widths) <= 60


def test_a_single_line_is_wrapped_only_on_a_terminal(prepare_search):
    text = " ".join(["kettle", *["word"] * 30])
    arguments = prepare_search({"a.txt": text})
    assert get_snippet("kettle", *arguments) == [f"1:{text}"]
    rows = run_in_terminal("search", "kettle", *arguments, NO_COLOR="1").splitlines()[1:-1]
    assert [len(row) for row in rows] == [58, 56, 46]
    assert " ".join(row[2:] for row in rows) == text


def test_color_depends_on_the_terminal_and_the_option(prepare_search):
    command = ["search", "kettle", *prepare_search({"a.txt": "A kettle."})]
    highlighted = "A \x1b[1;31mkettle\x1b[0m."
    assert highlighted in run_in_terminal(*command)
    assert highlighted in get_cli_output(*command, "--color", "always", NO_COLOR=1)
    assert "\x1b" not in get_cli_output(*command)
    assert "\x1b" not in run_in_terminal(*command, NO_COLOR="1")
    assert "\x1b" not in run_in_terminal(*command, "--color", "never")


def test_controls_are_escaped_in_names_headings_and_text(prepare_search):
    name = "a\n\x1b\u202e.md"
    arguments = prepare_search({name: "# T\u2066\x07\nkettle \u202e\x9b\n"})
    header, *lines = get_cli_output("search", "kettle", *arguments).splitlines()
    assert re.search(r"a\\x0a\\x1b\\u202e.md:1  \S+  T\\u2066", header)
    assert lines == [r"1:# T\u2066\x07", r"2:kettle \u202e\x9b", ""]
    assert get_cli_output("search", "kettle", *arguments, "-l").endswith("a\\x0a\\x1b\\u202e.md\n")
    assert get_cli_output("search", "kettle", *arguments, "-l", "-0").endswith(f"{name}\0")


def test_k_distinct_files_are_listed(prepare_search):
    records = format_records(*({"text": "kettle"} for _ in range(30)))
    arguments = prepare_search({"a.jsonl": records, "-b.txt": "kettle pot", "c.txt": "zzz"})
    paths = get_cli_output("search", "kettle", *arguments, "-l", "-k", 2).splitlines()
    assert [path.removeprefix("./") for path in paths] == ["a.jsonl", "-b.txt"]
    assert paths[1] == "./-b.txt"


def test_globs_filter_a_search_without_an_index(tmp_path, letter_model):
    write_files(tmp_path, {"a.py": "kettle", "b.md": "kettle", "tests/c.py": "kettle"})
    options = ["-m", letter_model, "-l", "--include", "*.py", "--exclude", "tests/"]
    assert get_cli_output("search", "kettle", tmp_path, *options) == f"{tmp_path}/a.py\n"
    assert not (tmp_path / ".gnomon").exists()


@pytest.mark.parametrize("options", ["-l --json", "-C 1 --json", "-C 1 -l", "-0", "-C -1"])
def test_conflicting_format_options_are_rejected(options):
    assert "see --help" in get_cli_error("search", "kettle", *options.split())
