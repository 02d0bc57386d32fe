"""Access by id, search modes, and the models and files that a collection rejects."""

import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file

import gnomon
from support import MINILM, UNPRIVILEGED, edit_json, get_cli_error, get_cli_output

DOCUMENTS = {
    "cat": ("Cats purr when they are content.", {"year": 2019, "tags": ["pet", "small"]}),
    "dog": ("Dogs bark at strangers.", {"year": 2021, "tags": ["pet"], "draft": True}),
    "dog2": ("Dogs bark at strangers!", {"year": "2021", "draft": 1}),
    "part": ("Order XJ9000 shipped.", {"year": 2024.0, "a'\".$[b": None}),
}


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    collection = gnomon.Collection(tmp_path_factory.mktemp("searched") / "c.db", MINILM)
    collection.upsert(DOCUMENTS, *zip(*DOCUMENTS.values(), strict=True))
    return collection


def get_ids(hits):
    return [hit.id for hit in hits]


def test_upsert_get_and_delete(tmp_path):
    collection = gnomon.Collection(tmp_path / "c.db", MINILM)
    assert collection.search("nothing") == []
    collection.upsert(["a", "b"], ["One.", ""], [{"n": 1}, None])
    report = collection.upsert("a", "One.", {"n": [2]})
    assert (report.changed, report.embedded_passages) == (1, 0)
    assert (collection.get("a").metadata, collection.get("b").text) == ({"n": [2]}, "")
    with pytest.raises(ValueError, match='"c" is given twice'):
        collection.upsert(["c", "c"], ["x", "y"])
    with pytest.raises(ValueError, match="document 1 has metadata that is not"):
        collection.upsert(["c", "d"], ["x", "y"], [{}, [1]])
    assert collection.delete(["a", "a", "c"]) == 1
    assert (len(collection), collection.get("a"), collection.search("one")) == (1, None, [])


def test_vector_keyword_and_hybrid_modes(collection, minilm):
    query = "a noisy puppy XJ9000"
    texts = [text for text, _ in DOCUMENTS.values()]
    scores = dict(zip(DOCUMENTS, minilm.embed(texts) @ minilm.embed(query), strict=True))
    vector_hits = collection.search(query, mode="vector")
    assert {hit.id: hit.score for hit in vector_hits} == pytest.approx(scores, abs=1e-3)
    assert get_ids(collection.search("cat", mode="keyword")) == ["cat"]
    assert get_ids(collection.search(query, mode="keyword")) == ["part"]
    assert get_ids(collection.search(query)) == list(dict.fromkeys(["part", *get_ids(vector_hits)]))


def test_reranking_and_mmr(collection):
    reranker = gnomon.Reranker()
    [hit] = collection.search("Which animal purrs?", 1, reranker=reranker)
    assert hit.score == pytest.approx(
        reranker.score("Which animal purrs?", [DOCUMENTS["cat"][0]])[0]
    )
    for mode in ("vector", "hybrid"):
        assert sorted(get_ids(collection.search("dogs bark", 2, mode=mode))) == ["dog", "dog2"]
        assert sorted(get_ids(collection.search("dogs bark", 2, mode=mode, mmr=0.2))) != [
            "dog",
            "dog2",
        ]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"year": 2021}, ["dog"]),
        ({"year": "2021"}, ["dog2"]),
        ({"year": {"$gt": 2019, "$lte": 2024}}, ["dog", "part"]),
        ({"year": {"$in": [2019, 2024]}}, ["cat", "part"]),
        ({"draft": True}, ["dog"]),
        ({"tags": "pet", "draft": {"$ne": True}}, ["cat"]),
        ({"tags": {"$nin": ["small"]}}, ["dog", "dog2", "part"]),
        ({"a'\".$[b": None}, ["part"]),
        ({"' OR 1 --": "x"}, []),
    ],
)
def test_filters_apply_before_ranking(collection, where, expected):
    for mode in ("vector", "keyword", "hybrid"):
        hits = collection.search("cats dogs order", max(len(expected), 1), mode=mode, where=where)
        assert sorted(get_ids(hits)) == expected


@pytest.mark.parametrize(
    "query", ['"cats', "cats NOT purr", "text:cats", "NEAR(cats", "-cats*", "cats'); --", "cats\0^"]
)
def test_query_syntax_is_not_interpreted(collection, query):
    assert get_ids(collection.search(query, mode="keyword")) == ["cat"]
    assert collection.search('"*(', mode="keyword") == []


def test_another_model_or_changed_weights_are_rejected(tmp_path, editable_bert):
    path, model_directory = tmp_path / "c.db", editable_bert
    gnomon.Collection(path, model_directory, query_prefix="q ").upsert("a", "some text")
    copy = shutil.copytree(model_directory, tmp_path / "copy")
    assert gnomon.Collection(path, copy).search("text")
    assert "other weights" in get_cli_error("search", "text", path, "-m", "all-MiniLM-L6-v2")
    with pytest.raises(ValueError, match='query_prefix is "x", but .* with "q "'):
        gnomon.Collection(path, query_prefix="x")
    weights = load_file(model_directory / "model.safetensors")
    weights["embeddings.word_embeddings.weight"][-1, 0] += 1e-3
    save_file(weights, model_directory / "model.safetensors")
    with pytest.raises(ValueError, match="other weights"):
        gnomon.Collection(path).search("text")
    edit_json(copy / "config.json", num_hidden_layers=1)
    with pytest.raises(
        ValueError, match=r"embedding mismatch \(relative squared distance .* > 0.03"
    ):
        gnomon.Collection(path, copy)


def test_stored_prefixes_apply_to_search_and_to_the_embedder(tmp_path, tiny_bert):
    path = tmp_path / "c.db"
    gnomon.Collection(path, tiny_bert, query_prefix="q ", document_prefix="d ").upsert("a", "text")
    collection = gnomon.Collection(path, device="cpu")
    vectors = gnomon.Embedder(tiny_bert, device="cpu").embed(["q cat", "d text", "text"])
    assert (collection.embedder.embed_query("cat") == vectors[0]).all()
    assert (collection.embedder.embed_document("text") == vectors[1]).all()
    assert (collection.embedder.embed("text") == vectors[2]).all()
    expected_score = gnomon.Index(vectors[1:2]).search(vectors[0], 1).scores[0]
    assert collection.search("cat", mode="vector")[0].score == pytest.approx(
        expected_score, abs=1e-3
    )
    assert "text" in get_cli_output("search", "cat", path, "--query-prefix", "q ")
    for prefix in ("x", ""):
        error = get_cli_error("search", "cat", path, "--document-prefix", prefix)
        assert f'document_prefix is "{prefix}", but' in error


def test_another_vocabulary_is_rejected_though_the_probe_text_is_unaffected(tmp_path, letter_model):
    model = shutil.copytree(letter_model, tmp_path / "model")
    gnomon.Collection(tmp_path / "c.db", model).upsert("a", "text")
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    (model / "tokenizer.json").write_text(json.dumps(tokenizer, indent=1))
    assert gnomon.Collection(tmp_path / "c.db").search("text")
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["##q"], vocabulary["##j"] = vocabulary["##j"], vocabulary["##q"]
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    with pytest.raises(ValueError, match="another tokenizer;"):
        gnomon.Collection(tmp_path / "c.db").search("text")


def test_other_files_are_rejected_and_not_modified(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    gnomon.Collection(tmp_path / "newer.db", MINILM)
    for name, statement in (("other", "CREATE TABLE t (x)"), ("newer", "PRAGMA user_version = 9")):
        sqlite3.connect(tmp_path / f"{name}.db").execute(statement).connection.close()
    for name, message in (
        ("notes.txt", "not a"),
        ("other.db", "another"),
        ("newer.db", "version 9"),
    ):
        original_content = (tmp_path / name).read_bytes()
        assert message in get_cli_error("index", tmp_path / "notes.txt", "-o", tmp_path / name)
        assert (tmp_path / name).read_bytes() == original_content
    with pytest.raises(FileNotFoundError):
        gnomon.Collection(tmp_path / "missing.db", create=False)


def test_the_error_reports_a_read_only_directory(tmp_path):
    gnomon.Collection(tmp_path / "c.db", MINILM).upsert("cat", "Cats purr.")
    tmp_path.chmod(0o500)
    assert "its directory" in get_cli_error(
        "search", "cats", tmp_path / "c.db", command_prefix=UNPRIVILEGED
    )
    tmp_path.chmod(0o700)


@pytest.mark.parametrize("similarity", ["dot", "euclidean"])
def test_ranking_follows_the_models_similarity(editable_bert, tmp_path, similarity):
    from sentence_transformers import SentenceTransformer

    reference = SentenceTransformer(str(editable_bert), device="cpu", similarity_fn_name=similarity)
    reference.save(str(editable_bert))
    expected = reference.similarity(*reference.encode(["query", "text"])).item()
    assert expected > 2 if similarity == "dot" else expected < 0
    (tmp_path / "a.txt").write_text("text")
    model = ["-m", editable_bert, "--precision", "f32"]
    get_cli_output("index", tmp_path / "a.txt", "-o", tmp_path / "c.db", *model)
    for arguments in ([tmp_path / "a.txt"], [tmp_path / "c.db", "--mode", "vector"]):
        hit = json.loads(get_cli_output("search", "query", *arguments, *model, "--json"))
        assert hit["score"] == pytest.approx(expected, rel=1e-4)
    edit_json(editable_bert / "config_sentence_transformers.json", similarity_fn_name="manhattan")
    assert "manhattan" in get_cli_error("search", "query", tmp_path / "a.txt", *model)


def test_version_1_opens(tmp_path):
    """The file was created from DOCUMENTS and one text file, and must never be regenerated."""
    collection = gnomon.Collection(shutil.copy(Path(__file__).parent / "version-1.db", tmp_path))
    for id, (text, metadata) in DOCUMENTS.items():
        assert (collection.get(id).text, collection.get(id).metadata) == (text, metadata)
    [hit] = collection.search("sundial", 1, under="/notes")
    assert (hit.path, hit.line) == (Path("/notes/sundial.md"), 3)
    assert get_ids(collection.search("a noisy puppy", 1, where={"year": 2021})) == ["dog"]
    assert collection.upsert("new", "More.").added == 1


def test_a_changed_max_length_is_rejected_and_a_moved_model_is_recorded(tmp_path, editable_bert):
    path = tmp_path / "c.db"
    gnomon.Collection(path, editable_bert).upsert("a", "text")
    model = editable_bert.rename(tmp_path / "moved")
    gnomon.Collection(path, model).upsert("b", "more")
    assert gnomon.Collection(path).search("text")
    edit_json(model / "tokenizer_config.json", model_max_length=39)
    with pytest.raises(ValueError, match="max_length = 39, .* instead of max_length = 40"):
        gnomon.Collection(path).search("text")
