"""Builds small office documents as {member path: content}, for tests and fuzzer seeds."""

import io
import zipfile

SCHEMAS = "http://schemas.openxmlformats.org"
RELATIONSHIPS = f"{SCHEMAS}/officeDocument/2006/relationships"
OOXML_NAMESPACES = (
    f'xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" xmlns:a="{SCHEMAS}/drawingml/2006/main" '
    f'xmlns:p="{SCHEMAS}/presentationml/2006/main" xmlns="{SCHEMAS}/spreadsheetml/2006/main" '
    f'xmlns:mc="{SCHEMAS}/markup-compatibility/2006" xmlns:r="{RELATIONSHIPS}"'
)
ODF_NAMESPACES = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in [
        ("draw", "drawing"),
        *((name, name) for name in ("office", "style", "text", "table", "presentation")),
    ]
)


def create_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in members.items():
            archive.writestr(path, content)
    return buffer.getvalue()


def extract_blocks(path, content, fields=("text",), **options):
    """Writes `content` to `path`, and returns the `fields` of each block."""
    import gnomon  # The fuzzers' seeds import this file, and run without the module.

    if isinstance(content, dict):
        content = create_zip(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    rows = [tuple(getattr(block, f) for f in fields) for block in gnomon.extract(path, **options)]
    return [row[0] for row in rows] if len(fields) == 1 else rows


def format_part(root, content, attributes=""):
    return f"<{root} {OOXML_NAMESPACES} {attributes}>{content}</{root}>"


def format_relationships(targets):
    """`targets` are (type, target) pairs, whose ids are r0, r1 and so on."""
    entries = "".join(
        f'<Relationship Id="r{index}" Type="{RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for index, (kind, target) in enumerate(targets)
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{entries}</Relationships>'


def create_package(main_part, parts):
    """`parts` are the (relationship type, content) pairs of the main part."""
    return {
        "_rels/.rels": format_relationships([("officeDocument", "/body/main.xml")]),
        "body/main.xml": main_part,
        "body/_rels/main.xml.rels": format_relationships(
            (kind, f"../parts/{index}.xml") for index, (kind, _) in enumerate(parts)
        ),
        **{f"parts/{index}.xml": content for index, (_, content) in enumerate(parts)},
    }


def format_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def format_paragraph(text, style="Normal", properties=""):
    runs = text if text.startswith("<") else format_run(text)
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/>{properties}</w:pPr>{runs}</w:p>'


def create_docx(body, parts=()):
    return create_package(format_part("w:document", f"<w:body>{body}</w:body>"), parts)


def format_shape(text, placeholder="body", hidden=0):
    return (
        f'<p:sp><p:nvSpPr><p:cNvPr hidden="{hidden}"/><p:nvPr><p:ph type="{placeholder}"/></p:nvPr>'
        f"</p:nvSpPr><p:txBody><a:p><a:r><a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp>"
    )


def format_slide(shapes, attributes=""):
    return format_part("p:sld", f"<p:cSld><p:spTree>{shapes}</p:spTree></p:cSld>", attributes)


def create_pptx(slides, order=None):
    ids = "".join(f'<p:sldId id="256" r:id="r{index}"/>' for index in order or range(len(slides)))
    main_part = format_part("p:presentation", f"<p:sldIdLst>{ids}</p:sldIdLst>")
    return create_package(main_part, [("slide", slide) for slide in slides])


def create_xlsx(sheets, strings=(), formats=(), date1904=0):
    """`sheets` maps a name to rows. `formats` holds a built-in id or a code for each cell style."""
    entries = "".join(
        f'<sheet name="{name}" r:id="r{index}" state="{"hidden" if name == "Hidden" else ""}"/>'
        for index, name in enumerate(sheets)
    )
    ids = {value: value if isinstance(value, int) else 164 + i for i, value in enumerate(formats)}
    codes = "".join(
        f"<numFmt numFmtId='{ids[code]}' formatCode='{code}'/>" for code in ids if ids[code] != code
    )
    styles = "".join(f'<xf numFmtId="{ids[value]}"/>' for value in formats)
    parts = [
        ("worksheet", format_part("worksheet", f"<sheetData>{rows}</sheetData>"))
        for rows in sheets.values()
    ]
    parts += [
        ("sharedStrings", format_part("sst", "".join(f"<si>{item}</si>" for item in strings))),
        (
            "styles",
            format_part("styleSheet", f"<numFmts>{codes}</numFmts><cellXfs>{styles}</cellXfs>"),
        ),
    ]
    workbook = f'<workbookPr date1904="{date1904}"/><sheets>{entries}</sheets>'
    return create_package(format_part("workbook", workbook), parts)


def create_odf(kind, body, styles=""):
    return {
        "content.xml": f"<office:document-content {ODF_NAMESPACES}>"
        f"<office:automatic-styles>{styles}</office:automatic-styles><office:body>"
        f"<office:{kind}>{body}</office:{kind}></office:body></office:document-content>"
    }


def create_epub(chapters, spine=None):
    """`chapters` maps a file name to a body. `spine` holds indices into it."""
    items = "".join(
        f'<item id="c{index}" href="text/{name.replace(" ", "%20")}"'
        f' media-type="application/xhtml+xml" properties="{"nav" if name == "nav.xhtml" else ""}"/>'
        for index, name in enumerate(chapters)
    )
    references = "".join(f'<itemref idref="c{index}"/>' for index in spine or range(len(chapters)))
    return {
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book/package.opf"/>'
        "</rootfiles></container>",
        "book/package.opf": '<package xmlns:dc="http://purl.org/dc/elements/1.1/"><metadata>'
        f"<dc:title>Book</dc:title></metadata><manifest>{items}</manifest>"
        f"<spine>{references}</spine></package>",
        **{
            f"book/text/{name}": '<?xml version="1.0"?><!DOCTYPE html [<!ENTITY nbsp "&#160;">]>'
            f"<html><head><title/></head><body>{body}</body></html>"
            for name, body in chapters.items()
        },
    }
