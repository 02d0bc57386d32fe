"""DOCX, PPTX and XLSX files give their visible text and structure."""

import pytest

from office_support import (
    SCHEMAS,
    create_docx,
    create_pptx,
    create_xlsx,
    extract_blocks,
    format_paragraph,
    format_part,
    format_relationships,
    format_run,
    format_shape,
    format_slide,
)

STYLES = format_part(
    "w:styles",
    '<w:style w:styleId="Titel"><w:name w:val="Title"/></w:style>'
    '<w:style w:styleId="berschrift1"><w:name w:val="heading 1"/></w:style>'
    '<w:style w:styleId="Outline"><w:pPr><w:outlineLvl w:val="1"/></w:pPr></w:style>'
    '<w:style w:styleId="Derived"><w:basedOn w:val="Outline"/></w:style>'
    '<w:style w:styleId="Cycle"><w:basedOn w:val="Cycle"/></w:style>'
    '<w:style w:styleId="Listing"><w:name w:val="Source Code"/></w:style>'
    '<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>',
)


def test_docx_structure_follows_styles(tmp_path):
    cells = "".join(f"<w:tc>{format_paragraph(text)}</w:tc>" for text in ("a", "", "b"))
    body = [
        format_paragraph("Report", "Titel"),
        format_paragraph("One", "berschrift1"),
        format_paragraph("Two", "Derived"),
        format_paragraph("body", "Derived", '<w:outlineLvl w:val="9"/>'),
        format_paragraph("item", "Cycle", '<w:numPr><w:numId w:val="1"/></w:numPr>'),
        format_paragraph("Three", "Heading1"),
        format_paragraph("if x:", "Listing") + format_paragraph("  y()", "Listing"),
        f"<w:tbl><w:tr>{cells}</w:tr></w:tbl>",
    ]
    members = create_docx("".join(body), [("styles", STYLES)])
    assert extract_blocks(tmp_path / "a.docx", members, ("kind", "heading", "text")) == [
        ("heading", "Report", "Report"),
        ("heading", "Report > One", "One"),
        ("heading", "Report > One > Two", "Two"),
        ("prose", "Report > One > Two", "body"),
        ("prose", "Report > One > Two", "- item"),
        ("heading", "Report > Three", "Three"),
        ("code", "Report > Three", "if x:\n  y()"),
        ("table_row", "Report > Three", "a | b"),
    ]


def test_docx_labels_are_computed(tmp_path):
    def format_item(list_id, level, text="x"):
        numbering = f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{list_id}"/></w:numPr>'
        return format_paragraph(text, properties=numbering)

    formats = [("decimal", "%1."), ("lowerRoman", "%1(%2)"), ("bullet", "o")]
    levels = "".join(
        f'<w:lvl w:ilvl="{index}"><w:start w:val="3"/><w:numFmt w:val="{style}"/>'
        f'<w:lvlText w:val="{pattern}"/></w:lvl>'
        for index, (style, pattern) in enumerate(formats)
    )
    numbering = format_part(
        "w:numbering",
        f'<w:abstractNum w:abstractNumId="5">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="5"/></w:num>'
        '<w:num w:numId="2"><w:abstractNumId w:val="5"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride></w:num>',
    )
    items = [(1, 0), (1, 1), (1, 1), (1, 2), (1, 0, "<w:del/>"), (1, 0), (1, 1), (2, 0), (0, 0)]
    members = create_docx("".join(format_item(*item) for item in items), [("numbering", numbering)])
    expected = ["3. x", "3(iii) x", "3(iv) x", "- x", "4. x", "4(iii) x", "1. x", "x"]
    assert extract_blocks(tmp_path / "a.docx", members) == expected


def test_docx_omits_text_that_is_not_displayed(tmp_path):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end")
    )
    omitted = format_run("OMITTED")
    runs = [
        format_run("light") + f"<w:ins>{format_run('house ')}</w:ins>",
        f"<w:del>{omitted}</w:del><w:moveFrom>{omitted}</w:moveFrom>",
        format_run("OMITTED", "<w:vanish/>") + format_run("OMITTED", '<w:rStyle w:val="Secret"/>'),
        format_run("shown ", '<w:rStyle w:val="Secret"/><w:vanish w:val="0"/>'),
        f"{begin}<w:r><w:instrText>IF</w:instrText></w:r>{begin}{separate}{omitted}{end}",
        f"{separate}{format_run('result ')}{end}",
        f"<w:r><w:ruby><w:rt>{omitted}</w:rt><w:rubyBase>{format_run('漢')}</w:rubyBase></w:ruby></w:r>",
    ]
    members = create_docx(format_paragraph("".join(runs)), [("styles", STYLES)])
    assert extract_blocks(tmp_path / "a.docx", members) == ["lighthouse shown result 漢"]


def test_docx_notes_text_boxes_and_headers_appear_once(tmp_path):
    def format_alternatives(choice, fallback):
        return (
            f"<w:r><mc:AlternateContent><mc:Choice>{choice}</mc:Choice>"
            f"<mc:Fallback>{fallback}</mc:Fallback></mc:AlternateContent></w:r>"
        )

    box = f"<w:drawing><w:txbxContent>{format_paragraph('box')}</w:txbxContent></w:drawing>"
    runs = format_run("first") + format_alternatives("<w:symEx/>", "<w:t>👍</w:t>")
    runs += '<w:r><w:footnoteReference w:id="2"/><w:endnoteReference w:id="2"/></w:r>' * 2
    parts = [
        (
            f"{kind}s",
            format_part(f"w:{kind}s", f'<w:{kind} w:id="2">{format_paragraph(kind)}</w:{kind}>'),
        )
        for kind in ("footnote", "endnote")
    ]
    parts += [("header", format_part("w:hdr", format_paragraph("Draft")))] * 2
    parts += [("footer", format_part("w:ftr", format_paragraph("12")))]
    parts += [("diagramData", format_part("dataModel", "<a:p><a:r><a:t>node</a:t></a:r></a:p>"))]
    body = format_paragraph(runs + format_alternatives(box, box)) + format_paragraph("second")
    expected = ["first👍", "footnote", "endnote", "box", "second", "node", "Draft"]
    assert extract_blocks(tmp_path / "a.docx", create_docx(body, parts)) == expected


def test_strict_ooxml_with_another_prefix_in_utf16(tmp_path):
    members = {
        path: content.replace(SCHEMAS, "http://purl.oclc.org/ooxml")
        .replace("w:", "word:")
        .replace("xmlns:w=", "xmlns:word=")
        .encode("utf-16")
        for path, content in create_docx(format_paragraph("Größe &amp; 大小", "Heading1")).items()
    }
    actual = extract_blocks(tmp_path / "a.docx", members, ("kind", "text"))
    assert actual == [("heading", "Größe & 大小")]


def test_pptx_follows_the_slide_list(tmp_path):
    cells = "".join(f"<a:tc><a:p><a:r><a:t>{text}</a:t></a:r></a:p></a:tc>" for text in "ab")
    footer = format_shape("Company", "ftr") + format_shape("7", "sldNum")
    slides = [
        format_slide(
            f"<p:graphicFrame><a:graphic><a:tr>{cells}</a:tr></a:graphic></p:graphicFrame>{footer}"
        ),
        format_slide(format_shape("OMITTED"), 'show="0"'),
        format_slide(
            f"<p:grpSp>{format_shape('body')}</p:grpSp>{format_shape('OMITTED', hidden=1)}"
            f"{format_shape('Title', 'title')}{footer}"
        ),
    ]
    members = create_pptx(slides, order=[2, 1, 0]) | {
        "parts/_rels/2.xml.rels": format_relationships([("notesSlide", "notes.xml")]),
        "parts/notes.xml": format_part(
            "p:notes", format_shape("note") + footer.replace("ftr", "dt")
        ),
    }
    assert extract_blocks(tmp_path / "a.pptx", members, ("page", "heading", "text")) == [
        (1, "Title", "Title"),
        (1, "Title", "body"),
        (1, "Title", "note"),
        (1, "Title", "Company"),
        (3, "", "a | b"),
    ]


def test_xlsx_rows_are_rendered_with_their_header(tmp_path):
    strings = ["<t>name</t>", "<r><t>va</t></r><r><t>lue</t></r><rPh><t>OMITTED</t></rPh>"]
    rows = (
        '<row r="2"><c t="s"><v>0</v></c><c t="s"><v>1</v></c></row>'
        '<row><c t="inlineStr"><is><t>a_x000D_b_x005F_x0041_</t></is></c>'
        "<c><f>0.1+0.2</f><v>0.30000000000000004</v></c></row>"
        '<row r="70000"><c t="str"><f>A1</f><v>cached</v></c><c t="b"><v>1</v></c></row>'
        '<row><c r="B70001" t="e"><v>#N/A</v></c></row>'
    )
    members = create_xlsx({"Empty": "", "Hidden": rows, "R&amp;D": rows}, strings)
    assert extract_blocks(tmp_path / "a.xlsx", members, ("page", "heading", "line", "text")) == [
        (3, "R&D", 2, "R&D"),
        (3, "R&D", 3, "name: a b_x0041_ | value: 0.3"),
        (3, "R&D", 70000, "name: cached | value: TRUE"),
        (3, "R&D", 70001, "value: #N/A"),
    ]


@pytest.mark.parametrize(
    ("number_format", "value", "date1904", "expected"),
    [
        (14, "45351", 0, "2024-02-29"),
        (14, "43889", 1, "2024-02-29"),
        (14, "59", 0, "1900-02-28"),
        (14, "61", 0, "1900-03-01"),
        (14, "1e300", 0, "1e+300"),
        (22, "45351.5729166666", 0, "2024-02-29 13:45"),
        (21, "0.500011574", 0, "12:00:01"),
        (10, "0.07", 0, "7%"),
        (0, "123456789012345", 0, "123456789012345"),
        ("[$-409]d\\-mmm\\-yy;@", "45351", 0, "2024-02-29"),
        ("[h]:mm", "1.5", 0, "36:00"),
        ('[Red]0.0 "days"', "2.5", 0, "2.5"),
        ("General", "12", 0, "12"),
        ("00000", "2134", 0, "02134"),
    ],
)
def test_xlsx_number_formats(tmp_path, number_format, value, date1904, expected):
    rows = f'<row><c s="0"><v>{value}</v></c></row>'
    members = create_xlsx({"S": rows}, formats=[number_format], date1904=date1904)
    assert extract_blocks(tmp_path / "a.xlsx", members) == ["S", expected]


def test_xlsx_sparse_rows_keep_their_columns(tmp_path):
    header = '<row><c t="str"><v>first</v></c><c r="XFD1" t="str"><v>last</v></c></row>'
    rows = "".join(f'<row><c><v>1</v></c><c r="XFD{n}"><v>{n}</v></c></row>' for n in range(2, 50))
    actual = extract_blocks(tmp_path / "a.xlsx", create_xlsx({"S": header + rows}))
    assert actual == ["S", *(f"first: 1 | last: {n}" for n in range(2, 50))]
