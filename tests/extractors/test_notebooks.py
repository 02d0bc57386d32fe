"""Jupyter notebooks give their cells and short text outputs."""

import json

import pytest

from office_support import extract_blocks

FIELDS = ("page", "kind", "heading", "text")


def test_headings_carry_across_cells(tmp_path):
    cells = [
        {"cell_type": "markdown", "source": ["# One\n", "\n", "![](data:image/png;base64,AAAA)"]},
        {"cell_type": "markdown", "source": "C#\n---\n\n```\nunclosed"},
        {"cell_type": "code", "source": ["# comment\n", "f()"], "outputs": []},
        {"cell_type": "markdown", "source": "## Two ##"},
    ]
    assert extract_blocks(tmp_path / "a.ipynb", json.dumps({"cells": cells}), FIELDS) == [
        (1, "heading", "One", "One"),
        (1, "prose", "One", "![](data:image/png;base64,)"),
        (2, "heading", "One > C#", "C#"),
        (2, "code", "One > C#", "```\nunclosed"),
        (3, "code", "One > C#", "# comment\nf()"),
        (4, "heading", "One > Two", "Two"),
    ]


def test_only_short_text_outputs_are_kept(tmp_path):
    outputs = [
        {"text": ["10%\r100%\r\n", "\x1b[1;31mred\x1b[0m\0\n"]},
        {"data": {"image/png": "AAAA", "text/plain": ["<Figure size 640x480>"]}},
        {"data": {"text/html": "<b>42</b>", "text/plain": "42"}},
        {"ename": "KeyError", "evalue": "'a'", "traceback": ["OMITTED"]},
        {"text": "kept\n" + "A" * 5000},
        {"text": "OMITTED"},
    ]
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": "", "outputs": outputs}]})
    expected = ["100%\nred", "42", "KeyError: 'a'", "kept"]
    assert extract_blocks(tmp_path / "a.ipynb", notebook) == expected


def test_nbformat_3(tmp_path):
    cells = [
        {"cell_type": "heading", "level": 1, "source": ["One"]},
        {"cell_type": "code", "input": ["f()"], "outputs": [{"png": "AAAA", "text": ["3"]}]},
    ]
    notebook = json.dumps({"worksheets": [{"cells": cells}]})
    assert extract_blocks(tmp_path / "a.ipynb", notebook, FIELDS) == [
        (1, "heading", "One", "One"),
        (2, "code", "One", "f()"),
        (2, "prose", "One", "3"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"cells": [', "corrupt"),
        ('{"cells": [{"source": 1}]}', "corrupt"),
        ("[]", "not in Jupyter"),
    ],
)
def test_an_invalid_notebook_is_reported(tmp_path, content, message):
    with pytest.raises(ValueError, match=rf"a\.ipynb: {message}"):
        extract_blocks(tmp_path / "a.ipynb", content)
