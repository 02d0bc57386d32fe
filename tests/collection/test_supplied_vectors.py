"""The caller's own vectors, collections without a model, and batched queries."""

import json

import numpy as np
import pytest

import gnomon
from collection_support import generate_texts, run_python, write_files

NO_MODEL = r"has no model.*copy\(path, model="


def generate_vectors(row_count, dimension=7, seed=0):
    return np.random.default_rng(seed).standard_normal((row_count, dimension), np.float32)


def summarize(hits):
    return [(hit.id, hit.line, hit.score, hit.vector_score, hit.highlights) for hit in hits]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "c.db"


@pytest.mark.parametrize("metric", [None, "cosine", "dot"])
def test_a_collection_without_a_model_ranks_like_an_index(path, metric):
    vectors, queries = generate_vectors(1300), generate_vectors(5, seed=1)
    gnomon.Collection(path, metric=metric).close()
    gnomon.Collection(path).upsert(map(str, range(1300)), [""] * 1300, vectors=vectors)
    collection = gnomon.Collection(path)
    assert collection.metric == (metric or "cosine")
    index = gnomon.Index(vectors, metric=collection.metric)
    for options in ({}, {"mmr": 0.3, "mmr_candidates": 50}):
        expected = index.search(queries, 8, **options)
        actual = collection.search(vector=queries, k=8, **options)
        assert [[int(hit.id) for hit in hits] for hits in actual] == expected.ids.tolist()
        assert [[hit.score for hit in hits] for hits in actual] == expected.scores.tolist()
        assert summarize(collection.search(vector=queries[2], k=8, **options)) == summarize(
            actual[2]
        )
    with pytest.raises(ValueError, match="was created with"):
        gnomon.Collection(path, metric="cosine" if metric == "dot" else "dot")


def test_supplied_vectors_and_keyword_search_load_no_model(tmp_path, editable_bert, monkeypatch):
    gnomon.Collection(tmp_path / "model.db", editable_bert).upsert("a", "owls hoot")
    editable_bert.rename(tmp_path / "moved")
    for name in ("HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    code = """
with gnomon.Collection(sys.argv[1] + "/new.db") as collection:
    assert collection.search("owls") == []
    collection.upsert(["a", "b"], ["owls hoot", "cats purr"], vectors=[[1, 0], [0, 1]])
    print(collection.search("cats", vector=[0.1, 1])[0].id, collection.get_status().model)
with gnomon.Collection(sys.argv[1] + "/model.db") as collection:
    collection.upsert("b", "cats purr", vectors=[1] * 36)
    print(collection.search("owls", mode="keyword")[0].id)
"""
    assert run_python(code, tmp_path).split() == ["b", "None", "a"]
    assert not (tmp_path / "hub").exists()


def test_calls_that_need_a_model_name_the_alternatives(path, tmp_path, letter_model):
    collection = gnomon.Collection(path)
    collection.upsert("a", "owls hoot", vectors=[1, 2, 3])
    notes = write_files(tmp_path / "notes", {"a.txt": "text"})
    for call in (
        lambda: collection.search("owls"),
        lambda: collection.upsert("a", "owls hoot"),
        lambda: collection.index(notes),
        lambda: collection.embedder,
        lambda: gnomon.Collection(path, letter_model),
    ):
        with pytest.raises(ValueError, match=NO_MODEL):
            call()
    assert [hit.id for hit in collection.search("owls", mode="keyword")] == ["a"]


def test_open_handles_follow_the_first_write_of_another(path, tmp_path, letter_model):
    searcher, deleter, writer = (gnomon.Collection(path) for _ in range(3))
    assert searcher.search(vector=[1, 0]) == []
    assert writer.upsert([], []).added == writer.delete("a") == 0
    gnomon.Collection(path).upsert(["a", "b"], ["", ""], vectors=np.eye(2, 3))
    assert deleter.delete("a") == 1
    assert [hit.id for hit in searcher.search(vector=[1, 0, 0])] == ["b"]
    with pytest.raises(ValueError, match=NO_MODEL):
        writer.upsert("c", "text")

    undecided = gnomon.Collection(tmp_path / "other.db", metric="dot")
    gnomon.Collection(tmp_path / "other.db", letter_model)
    undecided.upsert("a", "text")
    assert (undecided.get_status().model, undecided.metric) == (str(letter_model), "dot")


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ([[1, 2], [3, np.nan]], "row 1 of vectors contains NaN"),
        ([[np.inf, 2], [3, 4]], "row 0 of vectors contains NaN or infinity"),
        ([[1, 2]], "vectors has 1 rows; expected one for each of 2"),
        (np.zeros((2, 0)), "dimension 0"),
    ],
)
def test_invalid_vectors_change_nothing(path, vectors, message):
    collection = gnomon.Collection(path)
    with pytest.raises(ValueError, match=message):
        collection.upsert(["a", "b"], ["x", "y"], vectors=vectors)
    collection.upsert("c", "z", vectors=[1, 2, 3])
    for call in (
        lambda: collection.upsert("a", "x", vectors=[1, 2]),
        lambda: collection.search(vector=[1, 2]),
    ):
        with pytest.raises(ValueError, match=r"has dimension 2, but .* have dimension 3"):
            call()
    assert [document.id for document in collection.list()] == ["c"]


def test_invalid_queries_are_rejected(path):
    collection = gnomon.Collection(path)
    collection.upsert("a", "x", vectors=[1, 2])
    for query, options, message in [
        ("x", {"vector": [1, 2], "mode": "keyword"}, "takes no vector"),
        (["x", "y"], {"vector": [1, 2]}, "1 rows; expected one for each of 2"),
        ([], {"vector": [[1, 2]]}, "1 rows; expected one for each of 0"),
        (None, {"vector": [1, np.nan]}, "NaN"),
        (["x", " "], {"mode": "keyword"}, "query 1 is empty"),
        (None, {"vector": [1, 2], "mmr_candidates": 20}, "requires mmr"),
    ]:
        with pytest.raises(ValueError, match=message):
            collection.search(query, **options)
    with pytest.raises(TypeError, match="query or vector"):
        collection.search()


def test_a_supplied_vector_is_never_reused_for_its_text(path, tmp_path, letter_model):
    collection = gnomon.Collection(path, letter_model)
    embedded = collection.embedder.embed_document("owls hoot")
    first, second = generate_vectors(2, 24)

    def get_exact_matches(vector):
        return [hit.id for hit in collection.search(vector=vector, min_score=0.999)]

    def upsert(id, vector=None):
        report = collection.upsert(id, "owls hoot", vectors=vector)
        return report.added, report.changed, report.unchanged, report.embedded_passages

    assert upsert("a", first) == (1, 0, 0, 0)
    assert upsert("a", first) == (0, 0, 1, 0)
    assert upsert("a", second) == (0, 1, 0, 0)
    assert upsert("b") == (1, 0, 0, 1)
    assert list(map(get_exact_matches, (first, second, embedded))) == [[], ["a"], ["b"]]
    assert upsert("b", first) == (0, 1, 0, 0)
    assert upsert("a") == (0, 1, 0, 1)
    collection.update_metadata("b", {"tag": 1})
    assert list(map(get_exact_matches, (first, second, embedded))) == [["b"], [], ["a"]]
    collection.export(tmp_path / "c.jsonl")
    records = map(json.loads, (tmp_path / "c.jsonl").read_text().splitlines())
    assert {record["id"]: "vector" in record for record in records} == {"a": False, "b": True}


def test_a_document_with_a_vector_is_one_passage(path, letter_model):
    collection = gnomon.Collection(path, letter_model)
    text = "zebra\n" + "word\n" * 70_000
    collection.upsert(["long", "empty"], [text, ""], vectors=np.eye(2, 24))
    hits = collection.search("zebra", vector=np.eye(24)[0])
    assert [(hit.text, hit.line, hit.last_line) for hit in hits] == [(text, 1, 70_001), ("", 1, 1)]


def test_every_term_of_a_long_document_with_a_vector_is_searchable(path):
    collection = gnomon.Collection(path)
    texts = ["word " * 2**16 + "zebra", "yak " + "filler " * 2**17 + "yak", "owl"]
    collection.upsert(["a", "b", "c"], texts, vectors=np.eye(3))
    for query, expected_id in [("zebra", "a"), ("word", "a"), ("yak", "b"), ("owl", "c")]:
        assert [hit.id for hit in collection.search(query, mode="keyword")] == [expected_id]


@pytest.mark.parametrize("mode", ["hybrid", "vector", "keyword"])
def test_a_batch_equals_single_searches(path, letter_model, mode):
    collection = gnomon.Collection(path, letter_model)
    texts = generate_texts(150, word_count=300, vocabulary_size=300)
    collection.upsert(map(str, range(150)), texts, [{"n": n} for n in range(150)])
    queries = [text[:17] for text in texts[:6]]
    for options in ({}, {"where": {"n": {"$lt": 40}}, "max_per_document": 1}, {"mmr": 0.5}):
        options["mode"] = mode
        expected = [summarize(collection.search(query, 20, **options)) for query in queries]
        assert list(map(len, expected)) == [20] * 6
        assert list(map(summarize, collection.search(queries, 20, **options))) == expected
        if mode != "keyword":
            vectors = collection.embedder.embed_query(queries)
            actual = collection.search(queries, 20, vector=vectors, **options)
            assert list(map(summarize, actual)) == expected
    assert collection.search([], mode=mode) == []


def test_vector_mode_highlights_rare_words_only(path):
    collection = gnomon.Collection(path)
    texts = ["the owl"] * 10 + [f"the {text}" for text in generate_texts(500)]
    collection.upsert(map(str, range(510)), texts, vectors=[[1, 0]] * 10 + [[0, 1]] * 500)
    hits = collection.search("the owl", vector=[1, 0], mode="vector")
    assert [hit.highlights for hit in hits] == [[(4, 7)]] * 10
