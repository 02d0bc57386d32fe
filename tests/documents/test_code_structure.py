"""The blocks of source files."""

import random

import pytest

import gnomon
from collection_support import write_files
from text_samples import SOURCES, parse_annotations


@pytest.mark.parametrize("name", SOURCES)
def test_each_line_has_its_symbol_path(tmp_path, name):
    source, headings = parse_annotations(SOURCES[name])
    blocks = gnomon.extract(write_files(tmp_path, {name: source}) / name)
    actual = [(block.heading, line) for block in blocks for line in block.text.split("\n") if line]
    assert actual == [pair for pair in zip(headings, source.split("\n"), strict=True) if pair[1]]
    assert {block.kind for block in blocks} == {"code"}


def test_only_a_long_function_has_members(tmp_path):
    for line_count, expected in [(3, {"outer"}), (300, {"outer", "outer > inner"})]:
        source = (
            "function outer() {\n  function inner() {}\n" + "  statement();\n" * line_count + "}"
        )
        blocks = gnomon.extract(write_files(tmp_path, {"a.js": source}) / "a.js")
        assert {block.heading for block in blocks} == expected


@pytest.mark.parametrize("name", SOURCES)
def test_blocks_cover_corrupted_source(tmp_path, name):
    generator = random.Random(name)
    original, _ = parse_annotations(SOURCES[name])
    for _ in range(20):
        characters = list(original * 2)
        for index in generator.sample(range(30, len(characters)), 8):
            characters[index] = generator.choice(["", *"{}()<>\"'`/\\\n#@"])
        source = "".join(characters)
        blocks = gnomon.extract(write_files(tmp_path, {name: source}) / name)
        assert "\n".join(block.text for block in blocks).split() == source.split()
