"""An archive or XML file cannot reach outside itself or expand past the limits."""

import struct

import pytest

from office_support import (
    create_docx,
    create_epub,
    create_odf,
    create_pptx,
    create_xlsx,
    create_zip,
    extract_blocks,
    format_paragraph,
    format_slide,
)

DOCX = create_docx(format_paragraph("text"))
CENTRAL_HEADER = b"PK\1\2"


def assert_rejected(path, content, message):
    with pytest.raises(ValueError, match=f"{path.name}: {message}"):
        extract_blocks(path, content)


def patch_main_part(members, offset, value):
    """Overwrites a field in the central directory entry of body/main.xml."""
    content = bytearray(create_zip(members))
    start = content.rindex(CENTRAL_HEADER, 0, content.rindex(b"body/main.xml")) + offset
    content[start : start + len(value)] = value
    return bytes(content)


@pytest.fixture
def _small_limits(monkeypatch):
    monkeypatch.setenv("GNOMON_EXTRACT_LIMIT_SCALE", "0.1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"plain text", "corrupt DOCX"),
        (create_zip(DOCX)[:-30], "corrupt DOCX"),
        (patch_main_part(DOCX, 16, b"\0\0\0\0"), "corrupt DOCX.*CRC"),
        (patch_main_part(DOCX, 8, b"\1"), "encrypted"),
        (DOCX | {"body/main.xml": DOCX["body/main.xml"][:-5]}, "corrupt DOCX.*invalid XML"),
        (DOCX | {"body/main.xml": ""}, "corrupt DOCX.*invalid XML"),
        (create_docx("<w:sdt>" * 300 + "</w:sdt>" * 300), "corrupt DOCX.*256 levels"),
        (create_xlsx({}), "not in DOCX format.*workbook"),
        ({"a.txt": "text"}, "not in DOCX format"),
    ],
    ids=range(9),
)
def test_an_invalid_archive_is_reported(tmp_path, content, message):
    assert_rejected(tmp_path / "a.docx", content, message)


def test_an_encrypted_open_document_is_reported(tmp_path):
    manifest = "<manifest><file-entry><encryption-data/></file-entry></manifest>"
    assert_rejected(tmp_path / "a.odt", {"META-INF/manifest.xml": manifest}, "encrypted")


@pytest.mark.parametrize(
    ("doctype", "message"),
    [
        ('[<!ENTITY e SYSTEM "{uri}">]', "DTD declarations"),
        ('[<!ENTITY % p SYSTEM "{uri}"> %p;]', "DTD declarations"),
        ('[<!ENTITY a "aaaa"><!ENTITY e "&a;&a;&a;">]', "DTD declarations"),
        ('[<!ATTLIST w:p a CDATA "aaaa">]', "DTD declarations"),
        ('SYSTEM "{uri}"', None),
    ],
)
def test_entities_are_neither_expanded_nor_loaded(tmp_path, doctype, message):
    outside_path = tmp_path / "outside.dtd"
    outside_path.write_text('<!ENTITY e "OUTSIDE">')
    include = (
        f'<include xmlns="http://www.w3.org/2001/XInclude" href="{outside_path}" parse="text"/>'
    )
    members = create_docx(format_paragraph(f"a&e;b{include}"))
    prolog = f"<!DOCTYPE w:document {doctype.format(uri=outside_path.as_uri())}>"
    members["body/main.xml"] = prolog + members["body/main.xml"]
    if message:
        assert_rejected(tmp_path / "a.docx", members, f"corrupt DOCX.*{message}")
    else:
        assert extract_blocks(tmp_path / "a.docx", members) == ["ab"]


def test_a_path_stays_inside_the_archive(tmp_path):
    outside_path = tmp_path / "outside.xhtml"
    outside_path.write_text("<p>OUTSIDE</p>")
    name = f"{'../' * 20}{outside_path}"
    members = create_epub({name: ""})
    del members[f"book/text/{name}"]
    assert_rejected(tmp_path / "a.epub", members, "corrupt EPUB.*outside.xhtml is missing")


def test_the_default_expansion_limit(tmp_path):
    assert_rejected(tmp_path / "a.docx", create_docx(" " * 90_000_000), "too large: the archive")


@pytest.mark.usefixtures("_small_limits")
def test_expansion_counts_actual_bytes_and_repeated_references(tmp_path):
    understated = patch_main_part(create_docx(" " * 10_000_000), 24, struct.pack("<I", 100))
    assert_rejected(tmp_path / "a.docx", understated, "(too large: the archive|corrupt DOCX)")
    members = create_pptx([format_slide(" " * 1_000_000)], order=[0] * 10)
    assert_rejected(tmp_path / "a.pptx", members, "too large: the archive")


@pytest.mark.usefixtures("_small_limits")
@pytest.mark.parametrize(("row_count", "column_count"), [(1, 1000), (1000, 1)])
def test_shared_strings_cannot_amplify_the_text(tmp_path, row_count, column_count):
    cells = '<c t="s"><v>0</v></c>' * column_count
    members = create_xlsx({"S": f"<row>{cells}</row>" * row_count}, [f"<t>{'a' * 100_000}</t>"])
    assert_rejected(tmp_path / "a.xlsx", members, "too large: the text")


def test_invalid_cells_are_reported(tmp_path):
    members = create_xlsx({"S": '<row><c t="s"><v>1</v></c></row>'}, ["<t>a</t>"])
    assert_rejected(tmp_path / "a.xlsx", members, "corrupt XLSX: shared string index = 1")
    cell = '<table:table-cell table:number-columns-repeated="4000000000"><text:p>a</text:p>'
    table = (
        f"<table:table><table:table-row>{cell}</table:table-cell></table:table-row></table:table>"
    )
    assert_rejected(
        tmp_path / "a.ods", create_odf("spreadsheet", table), "too large.*16384 columns"
    )
