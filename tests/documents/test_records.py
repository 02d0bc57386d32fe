"""Records and tables from CSV, TSV, JSON and JSON Lines."""

import csv
import gzip
import io
import json
import random

import numpy as np
import pytest

import gnomon
from collection_support import format_records, list_hits, list_ids, write_files
from support import get_cli_error, get_cli_output, run_cli

TEXTS = ["A kettle, 1.5 l.", 'A "smart"\ntoaster; new.']
CSV = 'sku,body,price\nk1,"A kettle, 1.5 l.",12.5\nt2,"A ""smart""\ntoaster; new.",30\n'
RECORDS = [{"sku": sku, "body": text} for sku, text in zip(["k1", "t2"], TEXTS, strict=True)]


@pytest.fixture
def collection(tmp_path, letter_model):
    return gnomon.Collection(tmp_path / "c.db", letter_model)


def format_table(rows, **dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows(rows)
    return output.getvalue()


def convert_table(**dialect):
    return format_table(csv.reader(io.StringIO(CSV)), **dialect)


def extract_lines(directory, name, content, **options):
    blocks = gnomon.extract(write_files(directory, {name: content}) / name, **options)
    return [(block.line, block.text) for block in blocks]


RECORD_FILES = {
    "plain.csv": (CSV, 2, 3),
    "crlf-bom.csv": (CSV.replace("\n", "\r\n").encode("utf-8-sig"), 2, 3),
    "cr.csv": (CSV.replace("\n", "\r"), 2, 3),
    "utf-16.tsv": (convert_table(delimiter="\t").encode("utf-16"), 2, 3),
    "tabs.csv": (convert_table(delimiter="\t", quoting=csv.QUOTE_ALL), 2, 3),
    "semicolons.csv": (convert_table(delimiter=";").replace("12.5", "12,5"), 2, 3),
    "declared.csv": ("sep=^\n" + convert_table(delimiter="^"), 3, 4),
    "titles.csv": ("Body,,\nExported,2024-01-02\n\n,,\n" + CSV + ",,\n\n", 6, 7),
    "header.csv": (CSV.replace("sku,body", " SKU , Body"), 2, 3),
    "spaces.csv": (CSV.replace(',"A', ', "A').replace("sku,", "sku, "), 2, 3),
    "short-row.csv": (CSV.replace(",12.5", ""), 2, 3),
    "concatenated.csv": (CSV.replace("t2", "\ufeffsku,body,price\nt2"), 2, 4),
    "upper.CSV.GZ": (gzip.compress(CSV.encode()), 2, 3),
    "one-line.json": (json.dumps(RECORDS), 1, 1),
    "indented.json": (json.dumps(RECORDS, indent=1), 2, 6),
    "indented.jsonl": (json.dumps(RECORDS, indent=1), 2, 6),
    "lines.json": (format_records(*RECORDS), 1, 2),
    "lines.jsonl.gz": (gzip.compress(format_records(*RECORDS).encode()), 1, 2),
}


@pytest.mark.parametrize("name", RECORD_FILES)
def test_every_format_gives_the_same_records(collection, tmp_path, letter_model, name):
    content, *lines = RECORD_FILES[name]
    path = write_files(tmp_path, {name: content}) / name
    collection.index(path, id_field="sku", text_field="body")
    actual = sorted((hit.id, hit.line, hit.text) for hit in list_hits(collection))
    assert actual == list(zip(["k1", "t2"], lines, TEXTS, strict=True))
    expected = gnomon.Embedder(letter_model).embed(TEXTS)
    options = ["--text-field", "body", "-o", tmp_path / "out.npy", "-m", letter_model]
    for source in (path, "-"):
        get_cli_output("embed", source, *options, stdin=path.read_bytes())
        assert np.array_equal(np.load(tmp_path / "out.npy"), expected)


@pytest.mark.parametrize("name", ["r.csv", "r.tsv", "r.json"])
def test_random_texts_round_trip_across_read_chunks(collection, tmp_path, name):
    generator = random.Random(0)
    texts = ["a" + "".join(generator.choices('ab é,;\t"\\\n]}{', k=400)) for _ in range(400)]
    records = [{"id": str(index), "text": text} for index, text in enumerate(texts)]
    rows = [["id", "text"], *(record.values() for record in records)]
    content = format_table(rows, delimiter="\t" if name == "r.tsv" else ",")
    write_files(tmp_path, {name: json.dumps(records) if name == "r.json" else content})
    collection.index(tmp_path / name, text_field="text")
    assert [collection.get(record["id"]).text for record in records] == texts


def test_cells_are_typed_only_when_no_digit_is_lost(collection, tmp_path):
    numbers = {"12": 12, "-0.5": -0.5, "1.5e-05": 1.5e-05, str(2**70 + 1): 2**70 + 1, "TRUE": True}
    strings = ["007", "+4930", "12e4", "1,5", "1.", "NaN", "1e+999", "2024-01-02"]
    expected = numbers | {cell: cell for cell in strings}
    rows = [["ID", "text", *expected, "empty", "12", ""], ["007", "a", *expected, "", "b", "c"]]
    write_files(tmp_path, {"r.csv": format_table(rows)})
    collection.index(tmp_path / "r.csv", text_field="text")
    assert collection.get("007").metadata == expected | {"12_17": "b", "column_18": "c"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.csv", "id,text\n1,a\n2,b, c\n", "r.csv:3: .* count is 3, but the header's is 2"),
        ("r.csv", "id,text\n1,a\nb\n", "r.csv:3: the row's cell count is 1"),
        ("r.csv", 'id,text\n1,a\n2,"b', "r.csv:3: a quoted cell is not closed"),
        ("r.csv", "text,text\na,b\n", 'r.csv:1: columns 1 and 2 are both named "text"'),
        ("r.csv", "Title\na,b,c\n1,text,3\n", 'no column "text"; its header has "a", "b", "c"'),
        ("r.json", '[{"text": "a"},\n{"text": "b', r"r.json:2: .*ends inside the array"),
        ("r.json", '[{"text": "a"}]\n[]', "r.json:2: .*text follows the end of the array"),
        ("r.json", '[{"text": "a"}, {"text": 1}]', "r.json:1#2: text is a number"),
        ("r.json", '[{"body": "a"}]', 'no string field "text"'),
        ("r.json", '{\n"text": "a"\n}', "r.json is not an array of records"),
        ("r.txt", "a", "--text-field .* .*r.txt is not a CSV"),
    ],
    ids=range(11),
)
def test_invalid_records_are_named(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message):
        extract_lines(tmp_path, name, content, text_field="text")


def test_unquoted_text_may_contain_quotes_and_unused_delimiters(tmp_path):
    texts = ['"Yes," she said', '"Unclosed', "a; b, c"]
    content = "id\ttext\n" + "".join(f"{index}\t{text}\n" for index, text in enumerate(texts))
    assert extract_lines(tmp_path, "r.tsv", content, text_field="text") == [*enumerate(texts, 2)]
    actual = extract_lines(tmp_path, "r.csv", "text\na, b\nc, d\n", text_field="text")
    assert actual == [(2, "a, b"), (3, "c, d")]


def test_records_on_one_line_have_distinct_ids_that_follow_the_file(tmp_path, letter_model):
    old = write_files(tmp_path / "old", {"r.json": json.dumps([{"text": text} for text in "abc"])})
    get_cli_output("index", old, "-o", old / "c.db", "-m", letter_model)
    new = old.rename(tmp_path / "new")
    collection = gnomon.Collection(new / "c.db")
    ids = [f"{new}/r.json:1{suffix}" for suffix in ("", "#2", "#3")]
    assert sorted((hit.id, hit.line) for hit in list_hits(collection)) == [(id, 1) for id in ids]
    assert [collection.get(id).text for id in ids] == ["a", "b", "c"]
    assert collection.get(ids[0] + "#1") is None
    assert collection.index(new).unchanged == 3
    output = get_cli_output("search", "a", new / "r.json", "--json", "-m", letter_model)
    assert [json.loads(line)["line"] for line in output.splitlines()] == [1, 1, 1]


def test_an_array_holds_records_if_half_of_its_first_elements_have_text(collection, tmp_path):
    files = {"a.json": [{"text": None}, {"text": "a"}], "b.json": [{}, {}, {"text": "b"}]}
    root = write_files(tmp_path / "data", {name: json.dumps(files[name]) for name in files})
    with pytest.warns(UserWarning, match="a.json:1: text is null"):
        collection.index(root)
    assert list_ids(collection) == [f"{root}/a.json:1#2", f"{root}/b.json"]


def test_non_finite_numbers_and_unpaired_surrogates_are_replaced(collection, tmp_path):
    text = 'NaN "Infinity" \\ud83d \U0001f600 '
    record = {"id": "a", "text": text + "\ude00\ud83d", "n": [np.nan, np.inf, -np.inf]}
    collection.index(write_files(tmp_path / "data", {"r.jsonl": format_records(record)}))
    document = collection.get("a")
    assert (document.text, document.metadata) == (text + "\ufffd" * 2, {"n": [None] * 3})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            'Stock,,\n\nitem,bay,note\nbolt,7,\nnut,,"two\nlines"\npin,8,x,extra\n',
            [
                (1, "Stock"),
                (4, "item: bolt | bay: 7"),
                (5, "item: nut | note: two lines"),
                (7, "item: pin | bay: 8 | note: x | extra"),
            ],
        ),
        ("bolt;7,5\nnut;8\n", [(1, "bolt | 7,5"), (2, "nut | 8")]),
        (",2023,2024\nnorth,1,2\n", [(2, "north | 2023: 1 | 2024: 2")]),
        (
            "Part,,Site\nitem,size,bay\nbolt,M4,7\n",
            [(1, "Part | Site"), (3, "item: bolt | size: M4 | bay: 7")],
        ),
        ("item,bay\n", [(1, "item | bay")]),
        (
            f"item,{'x' * 99}\nbolt,7\n",
            [(1, f"item | {'x' * 99}"), (2, f"item: bolt | {'x' * 64}: 7")],
        ),
        ("", []),
    ],
    ids=["title", "no header", "years", "two header rows", "only a header", "long name", "empty"],
)
def test_a_table_without_fields_is_rows_with_their_header(tmp_path, content, expected):
    assert extract_lines(tmp_path, "t.csv", content) == expected


def test_files_that_lack_the_fields_are_tables_or_text(collection, tmp_path):
    others = {"other.csv": "a,b\n1,2\n", "package.json": '{"body": "x"}', "list.json": "[1, 2]"}
    root = write_files(tmp_path / "data", {"items.csv": CSV, **others})
    expected = sorted(["k1", "t2", *(str(root / name) for name in others)])
    assert collection.index(root, id_field="sku", text_field="body").unreadable == 0
    assert collection.get(f"{root}/other.csv").text == "a: 1 | b: 2"
    with pytest.raises(ValueError, match=r'no file matches .* has no column "bdoy"'):
        collection.index(root, text_field="bdoy")
    with pytest.raises(ValueError, match=r'other\.csv has no column "body"'):
        collection.index([root / "items.csv", root / "other.csv"], text_field="body")
    collection.index(root)
    assert list_ids(collection) == expected


def test_each_option_is_remembered_independently(collection, tmp_path):
    root = write_files(tmp_path / "data", {"a.csv": b"sku,body,title\nk1,caf\xe9,th\xe9\n"})
    collection.index(root, id_field="sku", text_field="body", encoding="latin1")
    collection.index(root, text_field="title")
    assert collection.get("k1").text == "thé"
    collection.index(root, encoding="windows-1251")
    collection.index(write_files(root, {"b.csv": b"sku,title\nt2,\xe4\xe0\n"}))
    assert [collection.get(id).text for id in ("k1", "t2")] == ["thй", "да"]
    get_cli_output("index", root, "-o", tmp_path / "c.db", "--id-field", "", "--text-field", "")
    assert list_ids(collection) == [f"{root}/a.csv", f"{root}/b.csv"]


def test_a_private_key_in_a_table_is_skipped(collection, tmp_path):
    key = "-----BEGIN PRIVATE KEY-----\nFILLERFILLERFILLER\n-----END PRIVATE KEY-----\n"
    files = {"rows.csv": key, "records.csv": format_table([["text"], [key], ["a"]])}
    report = collection.index(write_files(tmp_path / "data", files), text_field="text")
    assert (report.private_keys, report.added) == (2, 1)


@pytest.mark.parametrize(
    ("name", "content", "options", "expected"),
    [
        ("in.csv", 'text\na\n""\n\nb\n', [], ["a", "", "b"]),
        ("in.csv", "a,b\nc\n", ["--format", "lines"], ["a,b", "c"]),
        ("in", "n;text\n1;a\n", ["--format", "csv"], ["a"]),
        ("in", '[\n "a",\n "b"\n]', [], ["a", "b"]),
        ("in", '[{"text": "a"}]', [], ["a"]),
        ("in", "[1] a\n{b}\n", [], ["[1] a", "{b}"]),
        ("in.tsv", "a\tb\nc\td\n", ["--text-field", "b", "--text-field", "a"], ["d\nc"]),
        ("in.csv", "a,b\nc,d\n", [], 'its header has "a", "b". Select a column with --text-field'),
        ("in", '{"body": "a"}\n', [], "in:1: text is missing"),
        ("in", "a\n", ["--format", "lines", "--text-field", "a"], "does not apply"),
    ],
    ids=range(10),
)
def test_embed_reads_or_rejects_each_format(
    tmp_path, letter_model, name, content, options, expected
):
    path = write_files(tmp_path, {name: content}) / name
    command = ["embed", path, "-o", tmp_path / "out.npy", "-m", letter_model, *options]
    if isinstance(expected, str):
        assert expected in get_cli_error(*command)
    else:
        assert run_cli(*command).returncode == 0
        actual = np.load(tmp_path / "out.npy")
        assert np.array_equal(actual, gnomon.Embedder(letter_model).embed(expected))
