"""The readable parts of a file are extracted, and the other parts are named."""

import base64
import json
import re
import warnings
import zlib

import pytest

import gnomon
import office_support as office
from pdf_files import IMAGE, PdfWriter, build_pdf, draw_text
from support import run_cli

PAGE_STREAM = zlib.compress(draw_text("second"))


def extract_with_warnings(path, content):
    """Returns the texts of the blocks, and each warning's list of omitted parts."""
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        texts = office.extract_blocks(path, content)
    pattern = f"skipped: {re.escape(str(path))}: (.*); the rest of the file was read"
    return texts, [re.fullmatch(pattern, str(record.message))[1] for record in records]


def build_pdf_with_stream(data, filters="/FlateDecode", user_password=None):
    """`data` is the encoded content of the second of three pages."""
    writer = PdfWriter(user_password)
    stream = writer.add_encoded_stream(data, f"/Filter {filters}" if filters else "")
    return writer.finish([draw_text("first"), stream, draw_text("third")])


@pytest.mark.parametrize(
    "data",
    [
        bytes(len(PAGE_STREAM)),
        PAGE_STREAM[:2] + b"\xff" * 40,
        PAGE_STREAM[:20],
        PAGE_STREAM[:-4] + bytes(4),
    ],
    ids=["header", "block", "truncated", "checksum"],
)
@pytest.mark.parametrize("user_password", [None, b""], ids=["plaintext", "encrypted"])
def test_a_page_with_a_corrupt_stream_is_named(tmp_path, data, user_password):
    content = build_pdf_with_stream(data, user_password=user_password)
    texts, omissions = extract_with_warnings(tmp_path / "a.pdf", content)
    assert (texts[0], texts[-1], omissions) == ("first", "third", ["page 2 (corrupt)"])


def encode_lzw(data):
    """Uses only literal codes, which fill the table and so reach every code width."""
    bits = ""
    for offset in range(0, len(data), 3000):
        chunk = data[offset : offset + 3000]
        codes = [*chunk, 256 if offset + len(chunk) < len(data) else 257]
        bits += "".join(f"{code:0{(258 + i).bit_length()}b}" for i, code in enumerate(codes))
    bits = f"{256:09b}{bits}"
    return int(bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8))


def encode_run_length(data):
    chunks = [data[offset : offset + 100] for offset in range(0, len(data), 100)]
    return b"".join(bytes([len(chunk) - 1]) + chunk for chunk in chunks) + b"\x80"


def encode_ascii85(data):
    return base64.a85encode(data, wrapcol=72) + b"~>"


@pytest.mark.parametrize(
    ("filters", "encode", "filler"),
    [
        ("", bytes, b"\0"),
        ("/ASCIIHexDecode", lambda data: data.hex().encode() + b">", b"\0"),
        ("/ASCII85Decode", encode_ascii85, b"\xff"),
        ("[/ASCII85Decode /FlateDecode]", lambda data: encode_ascii85(zlib.compress(data)), b"A"),
        ("[ /LZWDecode ]", encode_lzw, b"\xff"),
        ("/RunLengthDecode", encode_run_length, b"\x80"),
    ],
    ids=["no filter", "hex", "ASCII85", "ASCII85 and Flate", "LZW", "run length"],
)
def test_an_overwritten_block_is_detected_with_each_filter(tmp_path, filters, encode, filler):
    path = tmp_path / "a.pdf"
    moves = "".join(f"{i} {i * i} m n\n" for i in range(400)).encode()
    data = encode(draw_text("second") + moves + draw_text("end", y=300))
    assert extract_with_warnings(path, build_pdf_with_stream(data, filters)) == (
        ["first", "second", "end", "third"],
        [],
    )
    corrupt_data = data[:300] + filler * 200 + data[500:]
    _, omissions = extract_with_warnings(path, build_pdf_with_stream(corrupt_data, filters))
    assert omissions == ["page 2 (corrupt)"]


def test_a_page_with_a_missing_object_is_named(tmp_path):
    content = build_pdf(draw_text("first"), "999 0 R", draw_text("third"), draw_text("fourth"))
    last_page = re.search(rb"(\d+ 0 R)\] /Count", content)[1]
    content = content.replace(last_page + b"]", b"99 0 R]".rjust(len(last_page) + 1))
    assert extract_with_warnings(tmp_path / "a.pdf", content) == (
        ["first", "third"],
        ["page 2 (blank or corrupt: no content stream), page 4 (corrupt)"],
    )


def test_scanned_pages_are_named(tmp_path):
    pages = [IMAGE, IMAGE, draw_text("text"), IMAGE + draw_text("stamp", y=20)]
    assert extract_with_warnings(tmp_path / "a.pdf", build_pdf(*pages)) == (
        ["text", "stamp"],
        ["pages 1-2, 4 (scanned: needs OCR)"],
    )


def test_the_list_of_pages_is_bounded(tmp_path):
    _, omissions = extract_with_warnings(
        tmp_path / "a.pdf", build_pdf(*[IMAGE, draw_text("text")] * 25)
    )
    numbers = ", ".join(map(str, range(1, 20, 2)))
    assert omissions == [f"pages {numbers} (scanned: needs OCR), and 15 more"]


@pytest.mark.parametrize(
    "content",
    [
        build_pdf(b"", IMAGE + draw_text("second")),
        build_pdf_with_stream(PAGE_STREAM[:-4]),
        PdfWriter(user_password=b"").finish([draw_text("second")]),
    ],
    ids=["blank page and text layer", "no checksum", "owner password"],
)
def test_a_complete_pdf_has_no_warning(tmp_path, content):
    texts, omissions = extract_with_warnings(tmp_path / "a.pdf", content)
    assert "second" in texts
    assert omissions == []


def create_incomplete_files():
    slides = [
        office.format_slide(office.format_shape("first")),
        "<p:sld",
        office.format_slide(office.format_shape("third")),
    ]
    notes = {"parts/_rels/0.xml.rels": office.format_relationships([("notesSlide", "lost.xml")])}
    rows = {name: f'<row><c t="str"><v>{name}s</v></c></row>' for name in ("A", "B", "C")}
    body = office.format_paragraph("first")
    header = office.format_part("w:hdr", office.format_paragraph("third"))
    book = office.create_epub(
        {"a.xhtml": "first", "b.xhtml": "second", "c.xhtml": "third"}, [0, 1, 9, 2]
    )
    del book["book/text/b.xhtml"]
    cells = [{"cell_type": "code", "source": source} for source in ("first", 7, "third")]
    return [
        (
            "a.pptx",
            office.create_pptx(slides),
            ["first", "third"],
            r"slide 2 \(corrupt PPTX: .*XML.*\)",
        ),
        (
            "b.pptx",
            office.create_pptx(slides[:1]) | notes,
            ["first"],
            r"notesSlide \(.*is missing\)",
        ),
        (
            "a.xlsx",
            office.create_xlsx(rows) | {"parts/1.xml": "<"},
            ["A", "As", "C", "Cs"],
            r"sheet 2 \(corrupt XLSX: .*\)",
        ),
        (
            "a.docx",
            office.create_docx(body, [("footnotes", "<"), ("header", header)]),
            ["first", "third"],
            r"footnotes \(corrupt DOCX: .*\)",
        ),
        (
            "a.epub",
            book,
            ["Book", "first", "third"],
            r"chapter 2 \(.*b.xhtml is missing\), chapter 3 \(.*not in the manifest\)",
        ),
        ("a.ipynb", json.dumps({"cells": cells}), ["first", "third"], r"cell 2 \(corrupt .*\)"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "expected_texts", "pattern"), create_incomplete_files(), ids=range(6)
)
def test_a_corrupt_part_is_named(tmp_path, name, content, expected_texts, pattern):
    texts, [omissions] = extract_with_warnings(tmp_path / name, content)
    assert texts == expected_texts
    assert re.fullmatch(pattern, omissions)


@pytest.mark.parametrize("is_explicit", [False, True])
def test_every_command_reads_the_rest_and_names_the_omission(tmp_path, letter_model, is_explicit):
    path = tmp_path / "files/a.pdf"
    path.parent.mkdir()
    path.write_bytes(build_pdf_with_stream(bytes(40)))
    root = path if is_explicit else path.parent
    for arguments in [
        ["extract", path],
        ["search", "third", root, "-m", letter_model],
        ["index", root, "-o", tmp_path / "cli.db", "-m", letter_model],
    ]:
        result = run_cli(*arguments)
        assert result.returncode == 0
        assert result.stderr.count(b"a.pdf: page 2 (corrupt)") == 1
        assert arguments[0] == "index" or b"third" in result.stdout
    collection = gnomon.Collection(tmp_path / "c.db", letter_model)
    with pytest.warns(UserWarning, match=r"a.pdf: page 2 \(corrupt\)"):
        report = collection.index(root)
    assert (report.added, report.unreadable) == (1, 1)
    assert [hit.page for hit in collection.search("third", mode="keyword")] == [3]
