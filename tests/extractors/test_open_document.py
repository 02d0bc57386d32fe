"""ODT, ODS and ODP files give their visible text and structure."""

from office_support import ODF_NAMESPACES, create_odf, extract_blocks

OMITTED = "<text:p>OMITTED</text:p>"


def format_cell(text, count=1):
    content = f"<text:p>{text}</text:p>"
    return f'<table:table-cell table:number-columns-repeated="{count}">{content}</table:table-cell>'


def format_row(cells, count=1):
    return f'<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>'


def format_frame(text, role=""):
    box = f"<draw:text-box><text:p>{text}</text:p></draw:text-box>"
    return f'<draw:frame presentation:class="{role}">{box}</draw:frame>'


def test_odt(tmp_path):
    styles = (
        '<style:style style:name="T1"><style:text-properties text:display="none"/></style:style>'
    )
    body = (
        f"<text:tracked-changes><text:deletion>{OMITTED}</text:deletion></text:tracked-changes>"
        '<text:h text:outline-level="1">One</text:h><text:h text:outline-level="2">Two</text:h>'
        '<text:p>light<text:span>house</text:span>\n  a<text:s text:c="4000000000"/>b'
        f'<text:span text:style-name="T1">OMITTED</text:span><office:annotation>{OMITTED}'
        "</office:annotation><text:note><text:note-citation>1</text:note-citation><text:note-body>"
        f"<text:p>note</text:p></text:note-body></text:note>{format_frame('box')}<draw:image>"
        "<office:binary-data>AAAA</office:binary-data></draw:image></text:p>"
        f'<text:section text:display="none">{OMITTED}</text:section>'
        "<text:list><text:list-item><text:p>item</text:p></text:list-item></text:list>"
        f"<table:table>{format_row(format_cell('a') + format_cell('b'))}</table:table>"
    )
    page = (
        "<style:master-page><style:header><text:p>Draft</text:p></style:header></style:master-page>"
    )
    members = create_odf("text", body, styles) | {
        "styles.xml": f"<office:document-styles {ODF_NAMESPACES}><office:master-styles>{page * 2}"
        "</office:master-styles></office:document-styles>"
    }
    assert extract_blocks(tmp_path / "a.odt", members, ("kind", "heading", "text")) == [
        ("heading", "One", "One"),
        ("heading", "One > Two", "Two"),
        ("prose", "One > Two", f"lighthouse a{' ' * 64}b"),
        ("prose", "One > Two", "note"),
        ("prose", "One > Two", "box"),
        ("prose", "One > Two", "- item"),
        ("table_row", "One > Two", "a | b"),
        ("prose", "", "Draft"),
    ]


def test_ods_repeated_rows_and_columns(tmp_path):
    rows = [
        format_row(format_cell("x") + format_cell("y") + format_cell("", 4_000_000_000)),
        format_row(format_cell("", 16384), 1000),
        format_row(format_cell("7", 2), 1_000_000),
    ]
    members = create_odf(
        "spreadsheet", f'<table:table table:name="S">{"".join(rows)}</table:table>'
    )
    actual = extract_blocks(tmp_path / "a.ods", members, ("page", "line", "last_line", "text"))
    assert actual == [(1, 1, 1, "S"), (1, 1002, 1_001_001, "x: 7 | y: 7")]


def test_odp(tmp_path):
    frames = (
        format_frame("body") + format_frame("Title", "title") + format_frame("2", "page-number")
    )
    notes = f"<presentation:notes>{format_frame('note', 'notes')}</presentation:notes>"
    members = create_odf("presentation", f"<draw:page/><draw:page>{frames}{notes}</draw:page>")
    actual = extract_blocks(tmp_path / "a.odp", members, ("page", "heading", "text"))
    assert actual == [(2, "Title", "Title"), (2, "Title", "body"), (2, "Title", "note")]


def test_odt_labels_are_computed(tmp_path):
    styles = (
        '<text:outline-style><text:outline-level-style text:level="1" style:num-format="I"/>'
        '<text:outline-level-style text:level="2" style:num-format="1" text:display-levels="2"/>'
        '</text:outline-style><text:list-style style:name="L"><text:list-level-style-number'
        ' text:level="1" style:num-format="a" style:num-prefix="(" style:num-suffix=")"/>'
        "</text:list-style>"
    )
    body = "".join(f'<text:h text:outline-level="{level}">h</text:h>' for level in (1, 2, 1, 2))
    body += "".join(
        f'<text:list text:style-name="L" text:continue-numbering="{is_continued}">'
        "<text:list-item><text:p>x</text:p></text:list-item></text:list>"
        for is_continued in ("false", "true", "false")
    )
    expected = ["I h", "I.1 h", "II h", "II.1 h", "(a) x", "(b) x", "(a) x"]
    assert extract_blocks(tmp_path / "a.odt", create_odf("text", body, styles)) == expected
