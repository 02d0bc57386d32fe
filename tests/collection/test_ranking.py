"""Hybrid scores, the signals of files and code, per-document limits, highlights and stale hits."""

import json
import math
import os
import pickle

import numpy as np
import pytest

import gnomon
from collection_support import generate_texts, write_files
from support import MINILM, get_cli_output, load_xquad, run_cli

MODES = ["hybrid", "vector", "keyword"]
FILLER_FILES = {f"filler{index}.txt": text for index, text in enumerate(generate_texts(40))}


@pytest.fixture
def collection(tmp_path, letter_model):
    return gnomon.Collection(tmp_path / "c.db", letter_model)


def list_paths(hits, root):
    return [hit.path.relative_to(root).as_posix() for hit in hits]


def generate_sections(word, count):
    texts = generate_texts(count, seed=1, word_count=3)
    return "".join(
        f"# Part {index}\n\n{word} {word} {text}\n\n" for index, text in enumerate(texts)
    )


def test_hybrid_score_follows_the_documented_formula(collection):
    texts = generate_texts(60, vocabulary_size=50)
    collection.upsert([str(index) for index in range(len(texts))], texts)
    word = texts[0].split()[0]
    vector_scores = {hit.id: hit.score for hit in collection.search(word, 99, mode="vector")}
    keyword_scores = {hit.id: hit.score for hit in collection.search(word, 99, mode="keyword")}
    idf = math.log((len(texts) + 1) / (len(keyword_scores) + 0.5))
    values = np.array(list(vector_scores.values()))
    hits = collection.search(word, 99)
    assert len(hits) == len(texts)
    for hit in hits:
        evidence = (vector_scores[hit.id] - values.mean()) / values.std()
        evidence += 6 * keyword_scores.get(hit.id, 0) / max(idf, math.log(len(texts) + 1) / 2)
        chance_level = math.sqrt(2 * math.log(len(texts))) + 0.7
        expected = 0.5 + math.atan((evidence - chance_level) / 2) / math.pi
        assert hit.score == pytest.approx(expected, abs=1e-5)
        assert hit.vector_score == vector_scores[hit.id]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_min_score_separates_a_match_from_chance(tmp_path):
    paragraphs = [text[:300] for text in load_xquad("en")[:100]]
    collection = gnomon.Collection(tmp_path / "c.db", MINILM)
    collection.upsert([str(index) for index in range(len(paragraphs))], paragraphs)
    hits = collection.search("How many points did the Panthers defense surrender?", min_score=0.5)
    assert hits[0].id == "0"
    assert len(hits) < 10
    assert collection.search("sourdough starter recipe", min_score=0.5) == []
    assert collection.search("the", min_score=0.5) == []


def test_a_filter_does_not_change_hybrid_scores(collection):
    texts = generate_texts(500)
    ids = [str(index) for index in range(len(texts))]
    collection.upsert(ids, texts, [{"parity": index % 2} for index in range(len(texts))])
    scores = {hit.id: hit.score for hit in collection.search(texts[7], 500)}
    hits = collection.search(texts[7], where={"parity": 0})
    assert [int(hit.id) % 2 for hit in hits] == [0] * 10
    assert [hit.score for hit in hits] == pytest.approx([scores[hit.id] for hit in hits])


def test_a_definition_ranks_above_its_uses(collection, tmp_path):
    files = {
        "a.py": "def run():\n    return RetryPolicy(RetryPolicy(), RetryPolicy())\n",
        "b.py": "class RetryPolicy:\n    limit = 3\n    delay_seconds = 10\n",
    }
    root = write_files(tmp_path / "code", files | FILLER_FILES)
    collection.index(root)
    assert list_paths(collection.search("RetryPolicy", 1, mode="vector"), root) == ["a.py"]
    assert list_paths(collection.search("RetryPolicy", 2), root) == ["b.py", "a.py"]


def test_test_code_ranks_lower_unless_the_query_names_tests(collection, tmp_path):
    code = "def parse_header(line):\n    return line\n"
    files = {"tests/a.py": code, "vendor/a.py": code}
    # Directories above the indexed one have no effect.
    root = write_files(tmp_path / "examples/code", files | FILLER_FILES)
    collection.index(root)
    assert list_paths(collection.search("parse header", 2), root) == ["vendor/a.py", "tests/a.py"]
    assert list_paths(collection.search("parse header tests", 1), root) == ["tests/a.py"]


def test_a_file_name_may_abbreviate_a_query_word(collection, tmp_path):
    code = "def check(user):\n    return user.authentication\n"
    root = write_files(tmp_path / "code", {"aaaa.py": code, "auth.py": code} | FILLER_FILES)
    collection.index(root)
    assert list_paths(collection.search("authentication", 2), root) == ["auth.py", "aaaa.py"]


def test_one_source_file_does_not_fill_the_results(collection, tmp_path):
    body = "    flush(buffer)\n" * 4
    files = {
        "a.py": "".join(f"def step{index}():\n{body}\n" for index in range(20)),
        "b.py": "def close(stream):\n    flush(stream.buffer)\n    stream.release()\n",
    }
    root = write_files(tmp_path / "code", files | FILLER_FILES)
    collection.index(root)
    assert set(list_paths(collection.search("flush buffer", 5, mode="keyword"), root)) == {"a.py"}
    assert "b.py" in list_paths(collection.search("flush buffer", 3), root)


@pytest.mark.parametrize("mode", MODES)
def test_max_per_document_finds_documents_behind_many_passages(collection, mode):
    texts = [generate_sections("zebra", 900), "zebra " + generate_texts(1, word_count=8)[0]]
    collection.upsert(["long", "short"], texts)
    hits = collection.search("zebra", 5, mode=mode, max_per_document=2)
    assert sorted(hit.id for hit in hits) == ["long", "long", "short"]
    best_texts = [
        hit.text for hit in collection.search("zebra", 999, mode=mode) if hit.id == "long"
    ]
    assert [hit.text for hit in hits if hit.id == "long"] == best_texts[:2]


def test_max_per_document_applies_to_a_file_search(tmp_path, letter_model):
    root = write_files(tmp_path / "notes", {"a.md": generate_sections("zebra", 30), "b.md": "owl"})
    options = ["--json", "--max-per-document", 1, "-m", letter_model]
    hits = list(map(json.loads, get_cli_output("search", "zebra", root, *options).splitlines()))
    assert [hit["path"] for hit in hits] == [str(root / "a.md"), str(root / "b.md")]
    assert [hits[0]["text"][begin:end] for begin, end in hits[0]["highlights"]] == ["zebra"] * 2


@pytest.mark.parametrize("options", [{"max_per_document": 0}, {"min_score": math.nan}])
def test_invalid_option_is_rejected(collection, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        collection.search("a", **options)


@pytest.mark.parametrize("mode", MODES)
def test_highlights_are_character_offsets_of_the_rare_words(collection, mode):
    text = "🥳 The café keeps parseInvoiceTotal, Invoices and 图书馆."
    collection.upsert("match", text, {"is_match": True})
    collection.upsert([str(index) for index in range(20)], ["the owl"] * 20)
    [hit] = collection.search("the cafe invoice 图书馆", mode=mode, where={"is_match": True})
    words = [hit.text[begin:end] for begin, end in hit.highlights]
    assert words == ["café", "Invoice", "Invoices", "图书馆"]
    assert (hit.vector_score is None) == (mode == "keyword")
    assert pickle.loads(pickle.dumps(hit)).highlights == hit.highlights


def test_a_hit_in_a_changed_or_deleted_file_is_stale(collection, tmp_path):
    files = {name: f"ferry {name}" for name in ("changed", "deleted", "private", "same")}
    root = write_files(tmp_path / "notes", files)
    collection.index(root)
    collection.upsert("upserted", "ferry")
    (root / "changed").write_text("A longer text.")
    (root / "deleted").unlink()
    (root / "private").chmod(0o600)
    stale_hits = [hit for hit in collection.search("ferry") if hit.is_stale]
    assert sorted(list_paths(stale_hits, root)) == ["changed", "deleted"]
    result = run_cli("search", "ferry", tmp_path / "c.db")
    assert result.stdout.count(b"(stale)") == result.stderr.count(b"run gnomon index") == 2
    collection.index(root)
    assert [hit.is_stale for hit in collection.search("ferry")] == [False] * 4


def test_an_edit_that_preserves_size_and_mtime_makes_a_hit_stale(collection, tmp_path):
    root = write_files(tmp_path / "notes", {"edited": "ferry at 9", "rewritten": "ferry at 9"})
    collection.index(root)
    for name, text in [("edited", "ferry at 7"), ("rewritten", "ferry at 9")]:
        status = (root / name).stat()
        (root / name).write_text(text)
        os.utime(root / name, ns=(status.st_atime_ns, status.st_mtime_ns))
    stale_hits = [hit for hit in collection.search("ferry") if hit.is_stale]
    assert list_paths(stale_hits, root) == ["edited"]


@pytest.mark.parametrize(
    ("query", "text"),
    [("lodz", "Łódź"), ("oeuvre", "Œuvre"), ("oauth", "OAuth2"), ("github", "useGitHubToken")],
)
def test_a_plain_spelling_matches(collection, query, text):
    collection.upsert(["match", "other"], [text, "owl"])
    assert [hit.id for hit in collection.search(query, mode="keyword")] == ["match"]
