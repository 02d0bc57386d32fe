"""HTML pages and EPUB books give the text that a browser shows."""

import pytest

from office_support import create_epub, extract_blocks


def test_structure_and_source_lines(tmp_path):
    page = """<!DOCTYPE html>
<title>Site</title><style>p { color: red }</style>
<h1>One<a class="headerlink">¶</a></h1><!-- a
comment -->
  first &amp;
  second
<h2>Two</h2><ul><li><p>item</ul>
<pre>
if x:
    <b>y</b>()
</pre>
<table><tr><th>a<th>b
<tr><td>1<br>2<td><p>3
<p>4</table>"""
    page += "\n" * 70_000 + "<p>last"
    fields = ("kind", "heading", "line", "last_line", "text")
    assert extract_blocks(tmp_path / "a.html", page.replace("\n", "\r\n"), fields) == [
        ("heading", "Site", 2, 2, "Site"),
        ("heading", "One", 3, 3, "One"),
        ("prose", "One", 5, 6, "first & second"),
        ("heading", "One > Two", 7, 7, "Two"),
        ("prose", "One > Two", 7, 7, "- item"),
        ("code", "One > Two", 9, 10, "if x:\n    y()"),
        ("table_row", "One > Two", 12, 12, "a | b"),
        ("table_row", "One > Two", 13, 14, "1 2 | 3 4"),
        ("prose", "One > Two", 70_014, 70_014, "last"),
    ]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<b>light</b><i>ho&shy;use</i><div>a</div>b<br>c", ["lighthouse", "a", "b\nc"]),
        ("<button>a</button><button>b</button>", ["a b"]),
        ("<title>A</title><h1>A</h1>", ["A"]),
        ("<title>App</title><noscript><p>Enable scripts</noscript><div>&nbsp;</div>", []),
        ("<script>if (a < b) write('<p>x</p>')</script><template><p>x</template>a", ["a"]),
        ('<p hidden>x<p style="color: red; DISPLAY : none">x<p>a', ["a"]),
        ("<ul><li hidden>x<ul><li>x</ul><li>a</ul>", ["- a"]),
        ("<table><tr hidden><td>x<tr><td hidden>x<td>a</table>b", ["a", "b"]),
        ("<div hidden><div>x</div>x</div><img hidden><span hidden/>a", ["a"]),
        ("<a hidden><p>x</a>a", ["a"]),
        ("<b><p>a</b>b</p>", ["ab"]),
        ("<head><meta><p>a</body></html><p>b", ["a", "b"]),
        ("<svg><title>x</title><text>a</text><text>b</text></svg>", ["a b"]),
        ("<ruby>漢<rt>kan<rp>)</ruby>字", ["漢字"]),
        ("<table><tr><td>menu<td><h1>A</h1><p>b<p>c</table>", ["menu", "A", "b", "c"]),
        ("<pre><div>a</div><div> b</div></pre>", ["a\n b"]),
        ("a\0b&#1;c&#xD800;", ["ab c\ufffd"]),
        pytest.param("<div><b>" * 50_000 + "a" + "</i>" * 50_000 + "<p>b", ["a", "b"], id="deep"),
        pytest.param(f'<img src="data:;base64,{"A" * 11_000_000}">a', ["a"], id="data URI"),
    ],
)
def test_visible_text(tmp_path, page, expected):
    assert extract_blocks(tmp_path / "a.html", page) == expected


def test_an_unclosed_heading_ends_at_the_next_block(tmp_path):
    actual = extract_blocks(tmp_path / "a.html", "<h1><div>A</div><p>b", ("kind", "text"))
    assert actual == [("heading", "A"), ("prose", "b")]


@pytest.mark.parametrize(
    ("page", "codec", "encoding", "expected"),
    [
        ("<p>мир", "utf-8", None, "мир"),
        ("<p>мир", "cp1251", "windows-1251", "мир"),
        ("<meta charset=koi8-r><p>мир", "utf-16", "windows-1251", "мир"),
        ("<meta charset=koi8-r><p>мир", "utf-8-sig", None, "мир"),
        ("<p>мир<meta charset=koi8-r>", "koi8-r", "windows-1251", "мир"),
        ("<meta charset=unknown><p>мир", "utf-8", None, "мир"),
        ('<?xml version="1.0" encoding="Shift_JIS"?><p>日本', "shift_jis", None, "日本"),
        (
            '<meta http-equiv=content-type content="text/html; charset=latin1">€',
            "cp1252",
            None,
            "€",
        ),
    ],
)
def test_encoding(tmp_path, page, codec, encoding, expected):
    assert extract_blocks(tmp_path / "a.html", page.encode(codec), encoding=encoding) == [expected]


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (b"<p>caf\xe9 noir", "not valid UTF-8.*--encoding"),
        (b"<meta charset=euc-jp><p>a\xa4 b<p>c", "not valid euc-jp"),
    ],
)
def test_invalid_bytes_are_reported(tmp_path, page, message):
    with pytest.raises(ValueError, match=rf"a\.html.*{message}"):
        extract_blocks(tmp_path / "a.html", page)


def test_epub_follows_the_spine(tmp_path):
    chapters = {
        "nav.xhtml": "<p>OMITTED</p>",
        "b.xhtml": '<nav epub:type="toc">OMITTED</nav><pre><![CDATA[a<b && c>d]]></pre>',
        "a é.xhtml": '<script src="a.js"/><h1>One</h1><p><a id="x"/>caf&eacute;&nbsp;noir</p>',
    }
    members = create_epub(chapters, spine=[0, 2, 1, 2])
    assert extract_blocks(tmp_path / "a.epub", members, ("heading", "text")) == [
        ("Book", "Book"),
        ("Book > One", "One"),
        ("Book > One", "café noir"),
        ("Book > One", "a<b && c>d"),
    ]


def test_epub_with_drm_is_rejected_and_with_an_obfuscated_font_is_read(tmp_path):
    def create_book(encrypted_path):
        encryption = f'<encryption><CipherReference URI="{encrypted_path}"/></encryption>'
        return create_epub({"a b.xhtml": "text"}) | {"META-INF/encryption.xml": encryption}

    assert extract_blocks(tmp_path / "a.epub", create_book("book/font.otf")) == ["Book", "text"]
    with pytest.raises(ValueError, match="DRM"):
        extract_blocks(tmp_path / "a.epub", create_book("book/text/a%20b.xhtml"))
