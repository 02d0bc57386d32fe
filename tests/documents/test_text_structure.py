"""The blocks and front matter of Markdown and other text files."""

import pytest

import gnomon
from collection_support import write_files
from text_samples import MARKDOWN


@pytest.fixture
def extract_text(tmp_path):
    return lambda name, text: gnomon.extract(write_files(tmp_path, {name: text}) / name)


@pytest.fixture
def index_markdown(tmp_path, letter_model):
    def index(text):
        collection = gnomon.Collection(tmp_path / "c.db", letter_model)
        collection.index(write_files(tmp_path / "notes", {"a.md": text}))
        hits = collection.search("a", 99, mode="vector")
        assert collection.get(hits[0].id).text == text
        return hits

    return index


def test_markdown_blocks(extract_text):
    section = "Guide > The run command"
    assert [(b.kind, b.heading, b.line, b.last_line) for b in extract_text("a.md", MARKDOWN)] == [
        ("heading", "Guide", 1, 2),
        ("prose", "Guide", 3, 4),
        ("heading", section, 5, 5),
        ("code", section, 6, 10),
        ("table_row", section, 12, 13),
        ("table_row", section, 14, 14),
        ("prose", section, 16, 16),
        ("code", section, 18, 20),
        ("heading", "C#", 22, 22),
        ("prose", "C#", 23, 23),
        ("prose", "C#", 25, 25),
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.rst", "===\nTop\n===\n\nOne\n===\n\nTwo\n===\n\nSub\n~~~\n\nText.\n"),
        ("a.adoc", "= Top\n\n== One\n\n----\n== Code\n----\n== Two\n\n=== Sub\nText.\n"),
        ("a.org", "* Top\n** One\n#+begin_src c\n* p\n#+end_src\n** Two\n*** Sub\n# Text.\n"),
    ],
)
def test_headings_of_other_markup(extract_text, name, text):
    headings = [block.heading for block in extract_text(name, text) if block.kind == "heading"]
    assert headings == ["Top", "Top > One", "Top > Two", "Top > Two > Sub"]


@pytest.mark.parametrize("name", ["a.yaml", "a.sh", "sshd_config", "Makefile", "requirements.txt"])
def test_a_comment_is_not_a_heading(extract_text, name):
    blocks = extract_text(name, "# Listen here\nport 22\n\n# Timeout\nseconds 5\n")
    assert [(block.heading, block.line) for block in blocks] == [("", 1), ("", 4)]


def test_front_matter_becomes_metadata_and_the_title(index_markdown):
    yaml = """\
title: "Pumps: a guide"
date: 2024-05-06
tags: &tags [a, no, '7']
copy: *tags
numbers: [007, -0x1, 0x1f, 1.50, 1e3, 123456789012345678901234567890, 12e4567, .inf, !!str 1]
nested: {draft: true, owner: ~}
draft: true
draft: False
"""
    [hit] = index_markdown(f"---\n{yaml}---\n\n## Valves\n\nText.\n")
    assert (hit.heading, hit.text, hit.line) == (
        "Pumps: a guide > Valves",
        "## Valves\n\nText.",
        12,
    )
    numbers = [7, "-0x1", 31, 1.5, 1000.0, 123456789012345678901234567890, "12e4567", ".inf", "1"]
    assert hit.metadata == {
        "title": "Pumps: a guide",
        "date": "2024-05-06",
        "tags": ["a", "no", "7"],
        "copy": ["a", "no", "7"],
        "numbers": numbers,
        "nested": {"draft": True, "owner": None},
        "draft": False,
    }


def test_a_heading_that_repeats_the_title_appears_once(index_markdown):
    [hit] = index_markdown("---\ntitle: Pumps\n---\n# Pumps\n## Valves\nText.\n")
    assert hit.heading == "Pumps > Valves"


def test_front_matter_without_a_body_is_also_text(index_markdown):
    [hit] = index_markdown("---\ntitle: Pumps\nyear: 2024\n---\n")
    assert (hit.text, hit.metadata["year"]) == ("title: Pumps\nyear: 2024", 2024)


ALIAS_EXPANSION = "k0: &k0 [x]\n" + "\n".join(
    f"k{level + 1}: &k{level + 1} [{', '.join([f'*k{level}'] * 9)}]" for level in range(12)
)


@pytest.mark.parametrize(
    "yaml",
    [
        "key: [unclosed",
        "A sentence.",
        "- list",
        "key: *unknown",
        "key: &cycle [*cycle]",
        "key: {{template}}",
        "key: " + "[" * 20 + "]" * 20,
        "key: value\n" * 7000,
        ALIAS_EXPANSION,
    ],
    ids=range(9),
)
def test_invalid_or_oversized_front_matter_is_text(index_markdown, yaml):
    hits = index_markdown(f"---\n{yaml}\n---\n\nText.\n")
    assert hits[0].metadata == {}
    assert any(yaml[:10] in hit.text for hit in hits)
