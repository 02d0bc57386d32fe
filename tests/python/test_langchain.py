import pickle

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_tests.integration_tests import (
    EmbeddingsIntegrationTests,
    VectorStoreIntegrationTests,
)
from langchain_tests.unit_tests import EmbeddingsUnitTests

from gnomon.langchain import GnomonEmbeddings, GnomonVectorStore

TEXTS = ["Cats purr.", "Kittens purr.", "Dogs bark.", "Paris is in France.", "Lions roar."]


class TestEmbeddingsUnit(EmbeddingsUnitTests):
    embeddings_class = property(lambda self: GnomonEmbeddings)


class TestEmbeddings(EmbeddingsIntegrationTests):
    embeddings_class = property(lambda self: GnomonEmbeddings)


class TestVectorStore(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self):
        return GnomonVectorStore(self.get_embeddings())


def create_store(store_class):
    metadata = [{"even": i % 2 == 0, "tags": [i]} for i in range(len(TEXTS))]
    return store_class.from_texts(TEXTS, GnomonEmbeddings(), metadata, ids=list("abcde"))


def test_search_matches_in_memory_vector_store():
    store, reference = create_store(GnomonVectorStore), create_store(InMemoryVectorStore)
    actual, expected = (
        list(zip(*vector_store.similarity_search_with_score("a cat", 3), strict=True))
        for vector_store in (pickle.loads(pickle.dumps(store)), reference)
    )
    assert actual[0] == expected[0]
    np.testing.assert_allclose(actual[1], expected[1], atol=1e-6)
    mmr_documents = store.as_retriever(search_type="mmr", search_kwargs={"k": 3}).invoke("a cat")
    assert mmr_documents == reference.max_marginal_relevance_search("a cat", 3) != list(actual[0])
    even_documents = reference.similarity_search("a cat", filter=lambda doc: doc.metadata["even"])
    assert store.similarity_search("a cat", filter={"even": True}) == even_documents
    assert (
        store.similarity_search("a cat", filter=lambda doc: doc.metadata["even"]) == even_documents
    )
    assert [doc.id for doc in store.similarity_search("a cat", filter={"tags": [3]})] == ["d"]
    assert store.similarity_search("a cat", filter={"absent": 1}) == []


def test_filters_take_operators_and_fail_closed():
    store = create_store(GnomonVectorStore)
    metadata = {"source": {"size": np.int64(2**62 + 1)}, "even": float("nan"), "other": object}
    store.add_documents([Document("Cats nap.", id="f", metadata=metadata)])
    for filter, expected in [
        ({"$or": [{"tags": {"$gte": 3}}, {"tags": 0}], "even": True}, "ae"),
        ({"$not": {"tags": {"$exists": True}}}, "f"),
        ({"source.size": 2**62 + 1}, "f"),
        ({"source.size": 2**62}, ""),
        ({"tags": {"$in": []}}, ""),
        ({"even": 1}, ""),
    ]:
        assert sorted(doc.id for doc in store.similarity_search("a", 9, filter=filter)) == list(
            expected
        )
    for filter in ({"even": {}}, {"even": {"$like": 1}}, {"$nor": []}):
        with pytest.raises(ValueError, match="where"):
            store.similarity_search("a", filter=filter)
    for keywords in ({"filter": []}, {"where": {"even": True}}):
        with pytest.raises(TypeError):
            store.similarity_search("a", **keywords)


def test_arguments_are_applied_or_rejected():
    store = create_store(GnomonVectorStore)
    store.add_texts(["Two letters."], ids=["ab"])
    store.delete("ab")
    assert [doc.id for doc in store.get_by_ids(["a", "b", "ab"])] == ["a", "b"]
    with pytest.raises(TypeError, match="filter inside search_kwargs"):
        store.as_retriever(filter={"even": True})
    with pytest.raises(TypeError, match="namespace"):
        store.add_texts(["text"], namespace="north")


def test_prefixes_apply_to_embeddings_and_to_the_store(minilm):
    embeddings = GnomonEmbeddings(query_prefix="q: ", document_prefix="d: ", device="cpu")
    query_vector, document_vector = minilm.embed(["q: puppy", "d: Dogs bark."])
    assert embeddings.embed_query("puppy") == query_vector.tolist()
    assert embeddings.embed_documents(["Dogs bark."]) == [document_vector.tolist()]
    store = pickle.loads(pickle.dumps(GnomonVectorStore.from_texts(["Dogs bark."], embeddings)))
    [(_, score)] = store.similarity_search_with_score("puppy")
    assert score == pytest.approx(query_vector @ document_vector, abs=1e-5)


def test_rejected_update_leaves_store_unchanged():
    store = create_store(GnomonVectorStore)
    with pytest.raises(UnicodeError):
        store.add_documents([Document("\ud800", id="a")])
    with pytest.raises(TypeError, match="only ids"):
        store.delete(filter={"even": True})
    assert [doc.page_content for doc in store.get_by_ids(list("abcde"))] == TEXTS
