"""Files whose declared format, encoding or layout differs from the usual."""

import base64
import json
import random
import textwrap

import pytest

import gnomon


@pytest.fixture
def extract_texts(tmp_path):
    def extract(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [block.text for block in gnomon.extract(tmp_path / name, **options)]

    return extract


@pytest.mark.parametrize("width", [20, 40, 56])
def test_a_key_that_a_layout_wrapped_is_skipped(tmp_path, letter_model, width):
    material = base64.b64encode(random.Random(0).randbytes(48)).decode()
    pieces = " ".join(textwrap.wrap(material, width))
    (tmp_path / "files").mkdir()
    page = f"<p>-----BEGIN PRIVATE KEY----- {pieces} -----END PRIVATE KEY-----"
    (tmp_path / "files/a.html").write_text(page)
    report = gnomon.Collection(tmp_path / "c.db", letter_model).index(tmp_path / "files")
    assert (report.added, report.private_keys) == (0, 1)


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("gb2312", "gbk", "朱镕基"),
        ("Shift_JIS", "cp932", "①髙"),
        ("euc-kr", "cp949", "똠"),
        ("big5", "cp950", "恒碁"),
        ("iso-8859-9", "cp1254", "“ğ”"),
    ],
)
def test_a_charset_label_selects_its_superset(extract_texts, label, codec, text):
    assert extract_texts("a.html", f"<meta charset={label}><p>{text}".encode(codec)) == [text]


def test_a_wrong_utf8_declaration_needs_the_encoding_option(extract_texts):
    page = "<meta charset=utf-8><p>Привет".encode("cp1251")
    assert extract_texts("a.html", page, encoding="cp1251") == ["Привет"]
    with pytest.raises(ValueError, match="--encoding"):
        extract_texts("a.html", page)


def test_adjacent_links_and_exponents_stay_separate(extract_texts):
    page = "<a>Pricing</a><a>Contact</a><p>10<sup>6</sup> on the 1<sup>st</sup>"
    assert extract_texts("a.html", page) == ["Pricing Contact", "10^6 on the 1st"]


def test_a_title_above_a_table_is_not_its_header(extract_texts):
    table = "Sales report,2024 Q1\nitem,bay,note\nbolt,7,zinc\nnut,8,steel\n"
    assert extract_texts("a.csv", table)[1] == "item: bolt | bay: 7 | note: zinc"
    assert extract_texts("a.csv", "apple pie\nbanana split\n") == ["apple pie", "banana split"]


def test_a_notebook_keeps_long_and_markdown_output_and_drops_hidden_html(extract_texts):
    markdown = "<style>\np { color: red }\n</style>\n<!-- draft -->\nShown."
    outputs = [{"data": {"text/markdown": "Answer."}}, {"text": "word " * 1000}]
    cells = [
        {"cell_type": "markdown", "source": markdown},
        {"cell_type": "code", "source": "ask()", "outputs": outputs},
    ]
    *texts, long_output = extract_texts("a.ipynb", json.dumps({"cells": cells}))
    assert texts == ["Shown.", "ask()", "Answer."]
    assert long_output.startswith("word " * 390)


def test_an_html_export_with_an_office_extension_is_read(extract_texts):
    assert extract_texts("a.xls", "<table><tr><td>bolt<td>7</table>") == ["bolt | 7"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("a.pdf", "", "empty"), ("a.rtf", r"{\rtf1 text}", "not supported")],
)
def test_a_file_without_readable_text_is_named(extract_texts, name, content, cause):
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        extract_texts(name, content)
