"""Gzip, encodings and NUL bytes in text files."""

import gzip
import io
import json
import random
import tarfile

import pytest

import gnomon
from collection_support import generate_texts, list_hits, write_files
from support import get_cli_error, get_cli_output

LOG = "Build started.\n" * 100


@pytest.fixture
def collection(tmp_path, letter_model):
    return gnomon.Collection(tmp_path / "c.db", letter_model)


def extract_words(directory, name, content, **options):
    blocks = gnomon.extract(write_files(directory, {name: content}) / name, **options)
    return [word for block in blocks for word in block.text.split()]


def test_gzip_is_recognized_by_its_signature(tmp_path):
    text = "\n\n".join(generate_texts(30_000))
    members = [gzip.compress(part.encode(), 1) for part in (text[:9], "", text[9:])]
    for name, content in [("a.txt", b"".join(members) + bytes(99)), ("a.txt.gz", text)]:
        assert extract_words(tmp_path, name, content) == text.split()


def test_truncated_or_corrupt_gzip_is_named(tmp_path):
    content = gzip.compress(LOG.encode())
    for size in range(3, len(content)):
        with pytest.raises(ValueError, match=f"a.txt.gz: the gzip data is truncated after {size} "):
            extract_words(tmp_path, "a.txt.gz", content[:size])
    for corrupt in (content[:-8] + bytes(8), content + b"garbage"):
        with pytest.raises(ValueError, match=r"a\.txt\.gz: the gzip data is corrupt"):
            extract_words(tmp_path, "a.txt.gz", corrupt)


@pytest.mark.parametrize("name", ["a.txt.gz", "a.jsonl.gz", "a.csv.gz"])
def test_a_gzip_bomb_is_rejected(tmp_path, name):
    write_files(tmp_path, {name: gzip.compress(b'{"text": "a"}\n' * 100_000) * 3000})
    limits = ["prlimit", "--data=2000000000", "--cpu=10"]
    message = get_cli_error("extract", tmp_path / name, command_prefix=limits)
    assert "expansion limit of 32 MiB per 256 KiB" in message


def test_gzip_has_no_limit_on_the_total_size(tmp_path, letter_model):
    line = f'{{"text": "a", "data": "{random.Random(0).randbytes(10_000).hex() * 20}"}}\n'
    write_files(tmp_path, {"a.jsonl.gz": gzip.compress(line.encode()) * 200})
    assert get_cli_output("extract", tmp_path / "a.jsonl.gz").split() == ["a"] * 200


def test_short_nul_runs_are_text_and_other_nul_bytes_are_binary(collection, tmp_path):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as writer:
        writer.addfile(tarfile.TarInfo("a.txt"))
    binaries = {
        "early": "a\0" + LOG,
        "long-run": LOG + "\0" * 100_000,
        "many-runs": LOG + "a\0" * 100,
        "invalid": LOG.encode() + b"\xff\n\0",
        "a.tar.gz": archive.getvalue(),
    }
    report = collection.index(write_files(tmp_path / "data", binaries))
    assert (report.binary, report.unreadable, report.added) == (5, 0, 0)
    for encoding in ("utf-8", "utf-16"):
        content = (LOG + "a" + "\0" * 40_000 + "b\n").encode(encoding)
        assert extract_words(tmp_path, "log.txt", content) == [*LOG.split(), "a", "b"]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1252", "café€"), ("shift_jis", "日本語"), ("gb18030", "中文😀"), ("utf-16le", "мир😀")],
)
def test_the_encoding_applies_across_chunks_unless_there_is_a_bom(tmp_path, encoding, word):
    text = f"a {word}\n\n" * 20_000
    for content in (text.encode(encoding), text.encode("utf-8-sig"), text.encode("utf-32")):
        assert extract_words(tmp_path, "a.txt", content, encoding=encoding) == text.split()


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"a\ncaf\xe9\n", None, "a.txt:2: not valid UTF-8; set --encoding"),
        (b"a\n" * 40_000 + b"\x81 \n", "shift_jis", "a.txt:40001: not valid shift_jis"),
        ("a\nb".encode("utf-16")[:-1], "latin1", "a.txt:2: not valid UTF-16LE$"),
        (b"a", "klingon", 'unknown encoding "klingon"'),
        (b"a", "", 'unknown encoding ""'),
    ],
    ids=range(5),
)
def test_encoding_errors_name_the_line_and_the_option(tmp_path, content, encoding, message):
    with pytest.raises(ValueError, match=message):
        extract_words(tmp_path, "a.txt", content, encoding=encoding)


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.html", "a.md.gz"])
@pytest.mark.parametrize("encoding", ["windows-1252", "shift_jis", "gb18030", "euc-kr", "big5"])
def test_utf8_is_not_decoded_as_another_encoding(tmp_path, name, encoding):
    # In the last two texts, "é" spans or follows the end of the first chunk.
    for text in ["café", "日本語 中文 한국어\n", "a" * 65535 + "é", LOG * 100 + "é"]:
        content = gzip.compress(text.encode()) if name.endswith(".gz") else text
        with pytest.raises(ValueError, match=f"{name}: ambiguous encoding.*is {encoding}"):
            extract_words(tmp_path, name, content, encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-16le", "cp037"])
def test_ascii_is_not_decoded_as_an_incompatible_encoding(tmp_path, encoding):
    with pytest.raises(ValueError, match="ambiguous encoding"):
        extract_words(tmp_path, "a.txt", "plain text", encoding=encoding)
    content = "plain text".encode(encoding)
    assert extract_words(tmp_path, "a.txt", content, encoding=encoding) == ["plain", "text"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("windows-1252", "ASCII only"),
        ("windows-1252", "café"),
        ("iso-2022-jp", "日本語"),
        ("euc-jp", "日本語"),
        ("euc-kr", "한국어"),
        ("big5", "中文"),
        # The first word is also valid UTF-8.
        ("gbk", "模式 " + LOG * 100 + "中文"),
    ],
    ids=range(7),
)
def test_legacy_text_is_not_ambiguous(tmp_path, encoding, text):
    content = text.encode(encoding)
    assert extract_words(tmp_path, "a.txt", content, encoding=encoding) == text.split()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"text": "a café b"}'),
        ("a.json", '{"title": "a café b"}'),
        ("a.yaml", "title: a café b"),
        ("a.html", "<meta charset=utf-8>a café b"),
    ],
)
def test_a_utf8_format_uses_the_encoding_only_for_invalid_utf8(tmp_path, name, text):
    for content in (text.encode(), text.encode("cp1252")):
        assert "café" in extract_words(tmp_path, name, content, encoding="windows-1252")


def test_a_utf8_file_in_a_legacy_directory_is_named_and_can_be_added(collection, tmp_path):
    root = write_files(tmp_path / "data", {"a.txt": b"caf\xe9 1", "b.txt": "café 2"})
    with pytest.warns(UserWarning, match="b.txt: ambiguous encoding"):
        collection.index(root, encoding="windows-1252")
    assert [hit.text for hit in list_hits(collection)] == ["café 1"]
    collection.index(root / "b.txt", encoding="utf-8")
    assert collection.index(root).unreadable == 0
    assert sorted(hit.text for hit in list_hits(collection)) == ["café 1", "café 2"]


def test_json_escapes_are_decoded_on_their_own_lines(tmp_path):
    value = {"a": "Привет\n東京\t😀", "b": 'C:\\users\\u0041 "q"', "c": "\ud800\0z"}
    root = write_files(tmp_path, {"a.json": json.dumps(value, indent=0) + "\n\n\\u12 \\"})
    blocks = gnomon.extract(root / "a.json")
    assert [(block.line, block.last_line) for block in blocks] == [(1, 5), (7, 7)]
    assert blocks[0].text.split("\n")[1:4] == [
        '"a": "Привет 東京 😀",',
        r'"b": "C:\\users\\u0041 \"q\"",',
        '"c": "\ufffd z"',
    ]
    assert blocks[1].text == "\\u12 \\"


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.properties"])
def test_escaped_words_are_searchable(tmp_path, letter_model, name):
    root = write_files(tmp_path, {name: json.dumps({"title": "crème"})})
    assert "crème" in get_cli_output("search", "crème", root / name, "-m", letter_model)


def test_an_unknown_encoding_is_rejected_before_any_work(collection, tmp_path):
    root = write_files(tmp_path / "data", {"a.txt": "a"})
    with pytest.raises(ValueError, match="unknown encoding"):
        collection.index(root, encoding="klingon")
    command = ["index", root, "-o", tmp_path / "new.db", "--encoding", "klingon"]
    assert "unknown encoding" in get_cli_error(*command)
    assert not (tmp_path / "new.db").exists()


def test_the_encoding_of_one_path_does_not_spread_to_others(collection, tmp_path):
    files = {"old/a.txt": b"caf\xe9 1", "new/a.txt": "café 2", "b.txt": b"caf\xe9 3"}
    root = write_files(tmp_path / "data", files)
    collection.index([root / "old", root / "b.txt"], encoding="windows-1252")
    collection.index(write_files(root, {"old/c.txt": b"caf\xe9 4", "d.txt": "café 5"}))
    expected = [f"café {number}" for number in range(1, 6)]
    assert sorted(hit.text for hit in list_hits(collection)) == expected
    collection.index(root.rename(tmp_path / "moved"))
    assert sorted(hit.text for hit in list_hits(collection)) == expected
