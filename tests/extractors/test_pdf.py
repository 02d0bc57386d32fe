"""The text, order and structure of generated PDF files."""

import pytest

import gnomon
from pdf_files import IMAGE, PdfWriter, build_pdf, draw_lines, draw_text

SENTENCE = "The lighthouse keeper counts the ships."
LEFT_COLUMN = [
    "The harbour opens at dawn and the boats",
    "leave one after another for the fishing",
    "grounds that lie beyond the northern cape",
    "and they come back late in the evening.",
]
RIGHT_COLUMN = [
    "Inland the farmers bring in the harvest",
    "before the first storms of autumn arrive",
    "and they store the grain in stone barns",
    "until the merchants visit in the winter.",
]


@pytest.fixture
def extract_blocks(tmp_path):
    def extract(content):
        (tmp_path / "a.pdf").write_bytes(content)
        return gnomon.extract(tmp_path / "a.pdf")

    return extract


@pytest.fixture
def extract_texts(extract_blocks):
    return lambda *pages, **options: [b.text for b in extract_blocks(build_pdf(*pages, **options))]


def test_paragraphs_have_page_numbers(extract_blocks):
    first_page = draw_lines(LEFT_COLUMN) + draw_lines(RIGHT_COLUMN, y=640)
    blocks = extract_blocks(build_pdf(first_page, b"", draw_text(SENTENCE)))
    assert [(block.page, block.kind, block.text) for block in blocks] == [
        (1, "prose", " ".join(LEFT_COLUMN)),
        (1, "prose", " ".join(RIGHT_COLUMN)),
        (3, "prose", SENTENCE),
    ]


def test_an_indented_line_starts_a_paragraph(extract_texts):
    page = draw_lines(LEFT_COLUMN) + draw_text(RIGHT_COLUMN[0], x=87, y=652)
    page += draw_lines(RIGHT_COLUMN[1:], y=640)
    assert extract_texts(page) == [" ".join(LEFT_COLUMN), " ".join(RIGHT_COLUMN)]


@pytest.mark.parametrize("order", ["left first", "right first", "row by row", "unaligned rows"])
def test_columns_are_read_from_left_to_right(extract_texts, order):
    shift = 6 if order == "unaligned rows" else 0
    left = [draw_text(line, 72, 700 - 12 * i) for i, line in enumerate(LEFT_COLUMN)]
    right = [draw_text(line, 320, 700 - 12 * i - shift) for i, line in enumerate(RIGHT_COLUMN)]
    rows = [a + b for a, b in zip(left, right, strict=True)]
    parts = {"left first": left + right, "right first": right + left}.get(order, rows)
    assert extract_texts(b"".join(parts)) == [" ".join(LEFT_COLUMN), " ".join(RIGHT_COLUMN)]


def test_spaces_follow_geometry_when_operators_imitate_them(extract_texts):
    page = b"BT /regular 10 Tf 72 700 Td -2.78 Tw (giv en) Tj 0 Tw ( lik) Tj 2.78 Tc (ea) Tj"
    assert extract_texts(page + b" 0 Tc (ship) Tj ET") == ["given like a ship"]


def test_the_letters_of_a_listing_form_words(extract_texts):
    words = [("return", -170), ("the", -110), ("filter", -200)]
    operands = " -800 ".join(f" {gap} ".join(f"({c})" for c in word) for word, gap in words)
    page = f"BT /regular 10 Tf 72 700 Td [{operands}] TJ ET".encode()
    assert extract_texts(page) == ["return the filter"]


def test_a_narrow_space_before_code_is_kept(extract_texts):
    page = b"BT /regular 10 Tf 72 700 Td (command) Tj /code 10 Tf [-140 (make)] TJ ET"
    assert extract_texts(page) == ["command make"]


def test_a_table_is_read_by_rows(extract_texts):
    rows = [("Port", "Ships", "Tons"), ("Bergen", "12", "340"), ("Cork", "7", "95")] * 2
    page = b"".join(
        draw_text(cell, 72 + 120 * column, 700 - 12 * index)
        for index, row in enumerate(rows)
        for column, cell in enumerate(row)
    )
    assert extract_texts(page) == [" ".join(row) for row in rows]


@pytest.mark.parametrize(
    ("end", "start", "expected"),
    [
        ("navi-", "gation", "navigation"),
        ("sea-", "level", "sea-level"),
        ("light-", "house", "lighthouse"),
        ("north-", "facing", "north-facing"),
        ("anti-", "Roman", "anti-Roman"),
        ("state-of-", "the-art", "state-of-the-art"),
        ("ISO-", "9001", "ISO-9001"),
        ("pre-", "and post-war", "pre- and post-war"),
    ],
)
def test_only_a_typesetters_hyphen_is_removed(extract_texts, end, start, expected):
    page = draw_lines([f"The keeper wrote about the {end}", f"{start} records."])
    page += draw_text("A light in a house, facing north: a lighthouse at sea-level.", y=600)
    assert extract_texts(page)[0] == f"The keeper wrote about the {expected} records."


def test_a_word_is_joined_across_pages(extract_texts):
    pages = draw_text("The keeper wrote about the navi-"), draw_text("gation of the ships.")
    assert extract_texts(*pages) == ["The keeper wrote about the navigation", "of the ships."]


def test_headings_follow_font_sizes(extract_blocks):
    page = draw_text("Coast", size=20) + draw_text("Harbour", y=660, size=14)
    page += draw_lines(LEFT_COLUMN, y=640) + draw_text("Boats", y=570, font="bold")
    page += draw_text(SENTENCE, y=550) + draw_text("Farms", y=500, size=14)
    assert [(block.kind, block.heading) for block in extract_blocks(build_pdf(page))] == [
        ("heading", "Coast"),
        ("heading", "Coast > Harbour"),
        ("prose", "Coast > Harbour"),
        ("heading", "Coast > Harbour > Boats"),
        ("prose", "Coast > Harbour > Boats"),
        ("heading", "Coast > Farms"),
    ]


def test_headings_follow_the_outline(extract_blocks):
    first = draw_text("1 Coast") + draw_text("1.1 Harbour", y=660) + draw_lines(LEFT_COLUMN, y=648)
    second = draw_text(SENTENCE) + draw_lines(RIGHT_COLUMN, y=500)
    outline = [("Coast", 0, 720, [("Harbour", 0, 680, [])]), ("Unprinted", 1, 520, [])]
    blocks = extract_blocks(build_pdf(first, second, outline=outline))
    assert [(block.kind, block.heading) for block in blocks] == [
        ("heading", "1 Coast"),
        ("heading", "1 Coast > 1.1 Harbour"),
        ("prose", "1 Coast > 1.1 Harbour"),
        ("prose", "1 Coast > 1.1 Harbour"),
        ("prose", "Unprinted"),
    ]


def test_running_lines_are_removed_after_their_first_page(extract_texts):
    pages = [
        draw_text("Annual report", y=760) + draw_text(SENTENCE, y=600) + draw_text(str(i), 300, 40)
        for i in range(7, 11)
    ]
    assert extract_texts(*pages) == ["Annual report", *[SENTENCE] * 4]


@pytest.mark.parametrize(
    "lines", [["Invoice 1001", "Invoice 1002", "Invoice 1003"], ["7", "3", "9"]]
)
def test_margin_text_that_does_not_count_pages_is_kept(extract_texts, lines):
    pages = [draw_text(line, y=760) + draw_text(SENTENCE, y=600) for line in lines]
    assert extract_texts(*pages)[::2] == lines


def test_the_only_line_of_a_page_is_kept(extract_texts):
    lines = [f"This is page {number}" for number in range(1, 6)]
    assert extract_texts(*(draw_text(line, y=750) for line in lines)) == lines


def test_code_keeps_its_lines_and_indentation(extract_blocks):
    page = draw_lines(LEFT_COLUMN) + draw_text("if ship:", y=640, font="code")
    page += draw_text("count += 1", x=96, y=628, font="code")
    block = extract_blocks(build_pdf(page))[1]
    assert (block.kind, block.text) == ("code", "if ship:\n    count += 1")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["e\ufb03cient \ufb01sh"], "efficient fish"),
        (
            ["灯台守は毎晩港に入る船を数えて", "記録します。"],
            "灯台守は毎晩港に入る船を数えて記録します。",
        ),
        (["see " + "שלום עולם"[::-1] + " in this line"], "see שלום עולם in this line"),
        (["see" + "שלום"[::-1] + "in this line"], "see שלום in this line"),
        (["ספינות רבות"[::-1] + " 123 " + "שומר סופר"[::-1]], "שומר סופר 123 ספינות רבות"),
    ],
)
def test_scripts_are_in_logical_order_with_their_own_spacing(extract_texts, lines, expected):
    assert extract_texts(draw_lines(lines, font="unicode")) == [expected]


def test_separately_drawn_characters_of_a_missing_font_form_words(extract_texts):
    text = "灯台守は船を数えます。"
    page = b"".join(draw_text(code, 72 + 13 * i, font="unicode") for i, code in enumerate(text))
    assert extract_texts(page) == [text]


def test_vertical_columns_are_read_from_right_to_left(extract_texts):
    columns = ["灯台守は毎晩港に入る船を数えて", "記録します。"]
    page = b"".join(
        draw_text(text, 500 - 15 * i, font="vertical") for i, text in enumerate(columns)
    )
    assert extract_texts(page) == ["".join(columns)]


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_rotation_does_not_change_the_text(extract_texts, rotation):
    sideways = b"".join(
        draw_text(line, 100 + 12 * i, 100, matrix="0 1 -1 0") for i, line in enumerate(LEFT_COLUMN)
    )
    texts = extract_texts(draw_lines(LEFT_COLUMN), sideways, page_entries=f"/Rotate {rotation}")
    assert texts == [" ".join(LEFT_COLUMN)] * 2


def test_a_form_fields_value_is_extracted(extract_blocks):
    writer = PdfWriter()
    form = f"/Subtype /Form /BBox [0 0 200 20] /Resources {writer.add_resources()}"
    appearance = writer.add_stream(draw_text("Ada Lovelace", 2, 5), form)
    field = writer.add_object(
        "<< /Type /Annot /Subtype /Widget /FT /Tx /T (name) /V (Ada Lovelace) /F 4"
        f" /Rect [110 695 310 715] /AP << /N {appearance} >> >>"
    )
    content = writer.finish(
        [draw_text("Name:")],
        page_entries=f"/Annots [{field}]",
        catalog_entries=f"/AcroForm << /Fields [{field}] >>",
    )
    assert [block.text for block in extract_blocks(content)] == ["Name: Ada Lovelace"]


def test_an_owner_password_does_not_prevent_extraction(extract_blocks):
    [block] = extract_blocks(PdfWriter(user_password=b"").finish([draw_text(SENTENCE)]))
    assert block.text == SENTENCE


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PdfWriter(user_password=b"secret").finish([draw_text(SENTENCE)]), "encrypted.*password"),
        (build_pdf(IMAGE, IMAGE), "scanned"),
        (build_pdf(b""), "no text"),
        (build_pdf(draw_text(SENTENCE))[:300], "corrupt PDF"),
        (b"<html>Not found</html>", "corrupt PDF.*header"),
    ],
    ids=["encrypted", "scanned", "blank", "truncated", "html"],
)
def test_a_pdf_without_text_is_named_with_its_cause(extract_blocks, content, cause):
    with pytest.raises(ValueError, match=rf"a\.pdf: {cause}"):
        extract_blocks(content)
