"""The persistent LangChain store, and the behaviour that it shares with the in-memory store."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_tests.integration_tests import VectorStoreIntegrationTests
from sentence_transformers import SentenceTransformer

import gnomon
from gnomon.langchain import GnomonEmbeddings, GnomonVectorStore

# Each text is its own id. The cosine similarities to "east" are 1, 0.96, 0.8, 0.6 and 0.
VECTORS = {"east": [1, 0], "a": [24, 7], "b": [4, 3], "ab": [3, -4], "north": [0, 1]}


class TableEmbeddings(Embeddings):
    def __init__(self, scale=1):
        self.scale = scale

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        return (np.array(VECTORS[text], float) * self.scale).tolist()


class TestPersistentVectorStore(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, tmp_path):
        return GnomonVectorStore(self.get_embeddings(), path=tmp_path / "store.db")


@pytest.fixture(params=["memory", "path"])
def storage(request, tmp_path):
    return {"path": tmp_path / "store.db"} if request.param == "path" else {}


def create_store(**options):
    texts, metadata = list(VECTORS), [{"rank": rank} for rank in range(len(VECTORS))]
    return GnomonVectorStore.from_texts(texts, TableEmbeddings(), metadata, ids=texts, **options)


def get_ids(documents):
    return [document.id for document in documents]


@pytest.mark.parametrize(
    ("search_type", "search_kwargs", "expected"),
    [
        ("similarity", {"k": 2, "fetch_k": 20}, ["east", "a"]),
        ("similarity", {"score_threshold": 0.7}, ["east", "a", "b"]),
        ("similarity", {"filter": {"rank": {"$gte": 2, "$ne": 3}}}, ["b", "north"]),
        ("similarity", {"filter": {"rank": {"$in": []}}}, []),
        ("similarity_score_threshold", {"score_threshold": 0.9, "fetch_k": 9}, ["east", "a"]),
        ("mmr", {"k": 2, "lambda_mult": 0.1}, ["east", "north"]),
        ("mmr", {"k": 2, "lambda_mult": 0.1, "fetch_k": 3}, ["east", "b"]),
        ("mmr", {"k": 2, "lambda_mult": 0.1, "score_threshold": 0.5}, ["east", "ab"]),
    ],
)
async def test_retriever_applies_search_kwargs(storage, search_type, search_kwargs, expected):
    store = create_store(**storage)
    retriever = store.as_retriever(search_type=search_type, search_kwargs=search_kwargs)
    assert get_ids(retriever.invoke("east")) == expected
    assert get_ids(await retriever.ainvoke("east")) == expected


def test_invalid_arguments_are_rejected_and_change_nothing(storage):
    with pytest.raises(TypeError, match="persist_directory"):
        GnomonVectorStore(TableEmbeddings(), persist_directory="store", **storage)
    store = create_store(**storage)
    with pytest.raises(TypeError, match="does not take where"):
        store.similarity_search("east", where={"rank": 1})
    with pytest.raises(ValueError, match=r"\$like"):
        store.similarity_search("east", filter={"rank": {"$like": 1}})
    with pytest.raises(ValueError, match=r"len\(ids\) is 1; expected 2"):
        store.add_texts(["a", "b"], ids="ab")
    with pytest.raises(TypeError, match="pass one column"):
        store.add_texts(pd.DataFrame({"a": ["b"]}))
    with pytest.raises(TypeError, match="ids is a set"):
        store.add_texts(["a", "b"], ids={"1", "2"})
    with pytest.raises(TypeError, match="mapping"):
        store.delete({"a": 1})
    store.delete([])
    assert get_ids(store.similarity_search("east", 9)) == list(VECTORS)


def test_delete_takes_one_id_or_all(storage):
    store = create_store(**storage)
    store.delete("ab")
    assert get_ids(store.get_by_ids(["a", "b", "ab"])) == ["a", "b"]
    store.delete()
    assert store.similarity_search("east") == []
    assert store.add_texts(pa.array(["a", "b"]), ids=pa.array(["1", "2"])) == ["1", "2"]


def test_indexing_api_adds_skips_and_deletes(storage):
    store = GnomonVectorStore(TableEmbeddings(), **storage)
    options = {"cleanup": "full", "key_encoder": "sha256"}
    records = InMemoryRecordManager("test")
    index([Document("a"), Document("b")], records, store, **options)
    counts = index([Document("b"), Document("north")], records, store, **options)
    assert (counts["num_added"], counts["num_skipped"], counts["num_deleted"]) == (1, 1, 1)
    assert [hit.page_content for hit in store.similarity_search("east")] == ["b", "north"]


def test_dot_product_model_is_searched_by_dot_product(storage, editable_bert):
    model = SentenceTransformer(str(editable_bert), device="cpu", similarity_fn_name="dot")
    model.save(str(editable_bert))
    embeddings = GnomonEmbeddings(editable_bert)
    store = GnomonVectorStore.from_texts(["a cat"], embeddings, **storage)
    expected = np.dot(embeddings.embed_query("a cat"), embeddings.embed_documents(["a cat"])[0])
    assert expected > 2
    assert store.similarity_search_with_score("a cat")[0][1] == pytest.approx(expected, rel=1e-5)
    assert len(store.similarity_search_with_relevance_scores("a cat", score_threshold=2.0)) == 1


def test_l2_scores_are_negated_distances(storage):
    store = create_store(metric="l2", **storage)
    results = store.similarity_search_with_score("east", score_threshold=-4.3)
    assert [document.id for document, _ in results] == ["east", "north", "b"]
    assert [score for _, score in results] == pytest.approx([0, -(2**0.5), -(18**0.5)])
    results = store.similarity_search_with_relevance_scores("east", score_threshold=0.4)
    assert [score for _, score in results] == pytest.approx([1, 1 / (1 + 2**0.5)])
    documents = store.max_marginal_relevance_search("east", k=2, lambda_mult=0)
    assert get_ids(documents) == ["east", "a"]


@pytest.mark.parametrize("metric", ["cosine", "dot", "l2"])
def test_reopened_store_accepts_only_its_model(tmp_path, metric):
    path = tmp_path / "store.db"
    early_store = GnomonVectorStore(DeterministicFakeEmbedding(size=2), path=path, metric=metric)
    expected = create_store(path=path, metric=metric).similarity_search_with_score("east")
    store = pickle.loads(pickle.dumps(GnomonVectorStore(TableEmbeddings(), path=path)))
    assert store.similarity_search_with_score("east") == expected
    with pytest.raises(ValueError, match="embedding model differs"):
        GnomonVectorStore(TableEmbeddings(scale=[1, -3]), path=path)
    with pytest.raises(ValueError, match="embedding model differs"):
        early_store.add_texts(["text"])
    with pytest.raises(ValueError, match="dimension"):
        GnomonVectorStore(DeterministicFakeEmbedding(size=3), path=path)
    with pytest.raises(TypeError, match="filter must be a mapping"):
        store.similarity_search("east", filter=bool)
    assert len(store.collection) == len(VECTORS)


def test_indexed_files_are_retrieved_as_passages(tmp_path, letter_model):
    path, notes = tmp_path / "notes.db", tmp_path / "notes"
    notes.mkdir()
    (notes / "pets.md").write_text(f"# Cats\n\n{'purr ' * 200}\n\n# Dogs\n\n{'bark ' * 99}\n")
    (notes / "birds.txt").write_text("tweet")
    gnomon.Collection(path, letter_model, max_length=410).index(notes)
    store = GnomonVectorStore(path=path)
    [document] = store.as_retriever(search_kwargs={"k": 1, "mode": "hybrid"}).invoke("bark")
    assert "bark" in document.page_content
    assert "purr" not in document.page_content
    location = {"source": str(notes / "pets.md"), "line": 5, "last_line": 7, "heading": "Dogs"}
    assert document.metadata == location
    hits = store.similarity_search("bark", under=notes / "birds.txt")
    assert [hit.page_content for hit in hits] == ["tweet"]
    with pytest.raises(ValueError, match="under, include or exclude"):
        store.similarity_search("bark", filter={"source": {"$ne": str(notes / "pets.md")}})

    same_model = GnomonEmbeddings(shutil.copytree(letter_model, tmp_path / "copy"))
    assert GnomonVectorStore(same_model, path=path).similarity_search("bark", 1) == [document]
    with pytest.raises(ValueError, match="embedding model differs"):
        GnomonVectorStore(DeterministicFakeEmbedding(size=24), path=path)


def test_pickle_state_of_release_0_1_loads():
    store = GnomonVectorStore.__new__(GnomonVectorStore)
    state = {"_embedding": TableEmbeddings(), "_options": {}, "_index": gnomon.Index([[1, 0]])}
    state |= {"_rows": {"a": 0}, "_documents": {0: Document("east", id="a")}, "_next_row": 1}
    store.__setstate__(state)
    store.add_texts(["north"], ids=["b"])
    assert get_ids(store.similarity_search("east")) == ["a", "b"]


def test_verification_can_be_disabled(tmp_path):
    path = tmp_path / "store.db"
    gnomon.Collection(path).upsert(["1"], ["north"], vectors=[VECTORS["east"]])
    with pytest.raises(ValueError, match="verify_embedding=False"):
        GnomonVectorStore(TableEmbeddings(), path=path)
    store = GnomonVectorStore(TableEmbeddings(), path=path, verify_embedding=False)
    store.add_texts(["b"], ids=["2"])
    assert get_ids(store.similarity_search("east")) == ["1", "2"]


@pytest.mark.parametrize("has_file", [False, True])
def test_upserted_document_is_returned_whole_and_once(tmp_path, letter_model, has_file):
    store = GnomonVectorStore(path=":memory:", model=letter_model, max_length=64)
    texts = ["Dogs bark. " * 200, "Cats purr."]
    store.collection.upsert(["a", "b"], texts)
    assert [hit.id for hit in store.collection.search("dogs bark", 2)] == ["a", "a"]
    if has_file:
        (tmp_path / "birds.txt").write_text("Tweet tweet. " * 20)
        store.collection.index(tmp_path / "birds.txt")
        assert get_ids(store.similarity_search("tweet", 2)) == [str(tmp_path / "birds.txt")] * 2
    for search in (store.similarity_search, store.max_marginal_relevance_search):
        documents = search("dogs bark", 2)
        assert documents[0].page_content == texts[0]
        assert len(set(get_ids(documents))) == 2


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
def test_search_by_vector_rejects_text_modes(mode):
    store = create_store(path=":memory:")
    for search in (
        store.similarity_search_by_vector,
        store.max_marginal_relevance_search_by_vector,
    ):
        with pytest.raises(ValueError, match=f"mode '{mode}' requires a query text"):
            search([1, 0], mode=mode)
