"""Seeds for the targets in document_targets.cpp."""

import base64
import json

from office_support import (
    create_docx,
    create_epub,
    create_odf,
    create_pptx,
    create_xlsx,
    format_paragraph,
    format_part,
    format_run,
    format_shape,
    format_slide,
)

HTML_BODY = (
    "<h1>é&amp;</h1><ul><li>a<br><li hidden>b</ul><pre><div>c</div><![CDATA[<]]></pre><table><tr>"
    '<td>d<td style="display:none"><p>e</table><svg><text/></svg><ruby>f<rt>g</ruby>'
    "<script>h</script>"
)


def join_members(members: dict[str, str]) -> str:
    return "\0".join(f"{path}\0{content}" for path, content in members.items())


def create_docx_seed() -> str:
    runs = format_run("é", '<w:vanish w:val="0"/>') + (
        '<w:r><w:fldChar w:fldCharType="begin"/><w:fldChar w:fldCharType="end"/><w:br/>'
        '<w:footnoteReference w:id="1"/><mc:AlternateContent><mc:Choice><w:txbxContent>'
        f"{format_paragraph('a', 'Code')}</w:txbxContent></mc:Choice></mc:AlternateContent></w:r>"
    )
    item = format_paragraph("b", "S", '<w:numPr><w:ilvl w:val="1"/><w:numId w:val="1"/></w:numPr>')
    parts = {
        "styles": '<w:style w:styleId="S"><w:basedOn w:val="Heading1"/></w:style>',
        "numbering": '<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="1"><w:start w:val="4"/>'
        '<w:numFmt w:val="lowerRoman"/><w:lvlText w:val="%1.%2"/></w:lvl></w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/><w:lvlOverride w:ilvl="1">'
        '<w:startOverride w:val="9"/></w:lvlOverride></w:num>',
        "footnotes": f'<w:footnote w:id="1">{format_paragraph("c")}</w:footnote>',
        "header": format_paragraph("d"),
    }
    body = f"{item}<w:tr><w:tc>{format_paragraph(runs)}</w:tc></w:tr>"
    return join_members(
        create_docx(body, [(name, format_part(f"w:{name}", xml)) for name, xml in parts.items()])
    )


def create_xlsx_seed() -> str:
    rows = '<row><c t="s"><v>0</v></c><c t="inlineStr"><is><t>a_x000A_</t></is></c></row>'
    rows += '<row r="3"><c s="0"><v>45351.5</v></c><c r="B3" s="1"><v>2</v></c></row>'
    return join_members(create_xlsx({"S": rows}, ["<r><t>é</t></r>"], [22, '[h]:mm "a"\\b;0']))


def create_odf_seeds() -> list[str]:
    styles = (
        '<text:list-style style:name="L"><text:list-level-style-number text:level="1"'
        ' style:num-format="a" text:start-value="2" text:display-levels="1"/></text:list-style>'
    )
    content = (
        '<text:h text:outline-level="1">é</text:h><text:list text:style-name="L"><text:list-item>'
        '<text:p>a<text:s text:c="2"/><text:note><text:p>b</text:p></text:note></text:p>'
        '</text:list-item></text:list><table:table><table:table-row table:number-rows-repeated="2">'
        '<table:table-cell table:number-columns-repeated="2"><text:p>c</text:p></table:table-cell>'
        "</table:table-row></table:table>"
    )
    return [
        join_members(create_odf(kind, f"<draw:page>{content}</draw:page>", styles))
        for kind in ("text", "spreadsheet", "presentation")
    ]


def create_notebook_seed() -> str:
    outputs = [{"text": ["a\r\x1b[0mb\n"]}, {"data": {"text/plain": "c"}}, {"ename": "E"}]
    cells = [
        {"cell_type": "markdown", "source": "# é #\n\na\n---\n\n```\n;base64,AAAA\n```"},
        {"cell_type": "code", "source": ["f()"], "outputs": outputs},
        {"cell_type": "heading", "level": 1, "source": "d"},
    ]
    return json.dumps({"cells": cells})


def create_pdf_seed(stream_filter: str = "") -> str:
    """Uncompressed and without offsets, so that mutations change the text and its positions."""
    row = "(The keeper counts the ships in har-) Tj 250 0 Td (bour, e.g. ..... \\200\\201 1) Tj"
    content = (
        "BT /F 9 Tf 72 760 Td (Report 1) Tj /F 20 Tf 0 -60 Td (1.1 Coast) Tj /F 10 Tf 0 -20 Td"
        f"{f' {row} -250 -12 Td' * 4} 0 1 -1 0 50 50 Tm (\\202\\203 a) Tj ET"
    )
    if stream_filter == "/ASCII85Decode":
        content = base64.a85encode(content.encode()).decode() + "~>"
    elif stream_filter == "/ASCIIHexDecode":
        content = content.encode().hex() + ">"
    encoding = "<</Differences[128/fi/acute/afii57664/uni706F]>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R/Outlines<</First<</Title(Coast)/Dest[3 0 R/XYZ 0 720 0]>>>>>>",
        "<</Type/Pages/Count 3/Kids[3 0 R 3 0 R 3 0 R]/MediaBox[0 0 612 792]>>",
        "<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        f"<</Filter[{stream_filter}]/Length {len(content)}>>stream\n{content}\nendstream",
        f"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding{encoding}>>",
    ]
    body = "".join(f"{number} 0 obj\n{value}\nendobj\n" for number, value in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n"


DOCUMENT_SEEDS: dict[str, list[str]] = {
    "pdf": [
        create_pdf_seed(name)
        for name in ("", "/ASCII85Decode", "/ASCIIHexDecode", "/LZWDecode", "/RunLengthDecode")
    ],
    "docx": [create_docx_seed()],
    "pptx": [
        join_members(create_pptx([format_slide(format_shape("a") + format_shape("é", "title"))]))
    ],
    "xlsx": [create_xlsx_seed()],
    "odf": create_odf_seeds(),
    "epub": [join_members(create_epub({"a b.xhtml": HTML_BODY}))],
    "html": [f"{meta}<title>a</title>{HTML_BODY}" for meta in ("", "<meta charset=latin1>")],
    "notebook": [create_notebook_seed()],
}
