"""The default model and the passage length of new collections and of file search."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import gnomon
from collection_support import list_hits, write_files
from support import MINILM, edit_json, get_cli_output

GRANITE = "ibm-granite/granite-embedding-97m-multilingual-r2"
FILES = {
    "zh-dog.txt": "狗看到陌生人就会叫。",
    "zh-paris.txt": "巴黎是法国的首都。",
    "zh-tea.txt": "绿茶要用八十度的水冲泡。",
    "hi-rain.txt": "मानसून में मुंबई में भारी बारिश होती है।",
    "hi-cricket.txt": "क्रिकेट भारत का सबसे लोकप्रिय खेल है।",
    "hi-train.txt": "दिल्ली की ट्रेन सुबह छह बजे छूटती है।",
}
QUERIES = {"怎么泡茶？": "zh-tea.txt", "रेलगाड़ी कब रवाना होगी?": "hi-train.txt"}


def read_setting(path, key):
    with closing(sqlite3.connect(path)) as database:
        row = database.execute("SELECT value FROM settings WHERE key = ?", [key]).fetchone()
    return row and row[0]


def run_json_search(*arguments):
    output = get_cli_output("search", "--json", *arguments)
    return [json.loads(line) for line in output.splitlines()]


def test_the_default_model_answers_chinese_and_hindi_queries(tmp_path):
    notes, path = write_files(tmp_path / "notes", FILES), tmp_path / "c.db"
    get_cli_output("index", notes, "-o", path)
    assert read_setting(path, "model") == GRANITE
    collection = gnomon.Collection(path)
    for query, expected_name in QUERIES.items():
        [collection_hit] = collection.search(query, 1, mode="vector")
        [file_hit] = run_json_search(query, notes, "-k", 1)
        assert collection_hit.path.name == Path(file_hit["path"]).name == expected_name
        assert file_hit["score"] == pytest.approx(collection_hit.score, abs=1e-2)


def test_passages_of_the_default_model_have_at_most_256_tokens(tmp_path):
    notes = write_files(tmp_path / "notes", {"a.txt": "word " * 600})
    collection = gnomon.Collection(tmp_path / "c.db")
    assert collection.embedder.max_length == 32768
    collection.index(notes)
    passages = sorted(hit.text for hit in list_hits(collection))
    assert max(map(collection.embedder.tokenizer.count_tokens, passages)) == 256
    assert sorted(hit["text"] for hit in run_json_search("a", notes)) == passages


@pytest.mark.parametrize("is_version_1", [False, True])
def test_an_existing_collection_keeps_its_model(tmp_path, minilm, is_version_1):
    path = tmp_path / "c.db"
    if is_version_1:
        shutil.copy(Path(__file__).parent / "version-1.db", path)
    else:
        gnomon.Collection(path, MINILM)
    notes = write_files(tmp_path / "notes", {"a.txt": "Owls hoot."})
    get_cli_output("index", notes, "-o", path)
    assert read_setting(path, "model") == MINILM
    [hit] = run_json_search("a bird", path, "--mode", "vector", "--under", notes)
    expected_score = minilm.embed("a bird") @ minilm.embed("Owls hoot.")
    assert hit["score"] == pytest.approx(expected_score, abs=1e-2)


@pytest.mark.parametrize(
    ("max_length", "is_legacy", "expected_length"),
    [(None, False, 256), (None, True, 512), (400, False, 400), (1000, False, 512)],
)
def test_passage_length_of_a_long_context_model(
    tmp_path, letter_model, max_length, is_legacy, expected_length
):
    """A legacy collection was created before the setting `passage_length` existed."""
    path = tmp_path / "c.db"
    model = shutil.copytree(letter_model, tmp_path / "model")
    edit_json(model / "config.json", max_length=2000)
    gnomon.Collection(path, model, max_length=max_length)
    if is_legacy:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("DELETE FROM settings WHERE key = 'passage_length'")
    collection = gnomon.Collection(path)
    # The model has one token per letter, and no special tokens.
    collection.upsert("a", "a " * 1200)
    assert max(len(hit.text.split()) for hit in list_hits(collection)) == expected_length


@pytest.mark.parametrize(
    ("command", "expected_model", "other_model"),
    [
        ("search", GRANITE, MINILM),
        ("index", GRANITE, MINILM),
        ("embed", MINILM, GRANITE),
        ("serve", MINILM, GRANITE),
    ],
)
def test_help_shows_the_default_model_of_each_command(command, expected_model, other_model):
    usage = get_cli_output(command, "--help")
    assert expected_model in usage
    assert other_model not in usage
