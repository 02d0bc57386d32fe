import pickle

import pytest
from llama_index.core import Document, StorageContext, VectorStoreIndex
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.schema import NodeRelationship, RelatedNodeInfo, TextNode
from llama_index.core.vector_stores import (
    FilterOperator,
    MetadataFilter,
    MetadataFilters,
    SimpleVectorStore,
    VectorStoreQuery,
)
from llama_index.core.vector_stores.utils import node_to_metadata_dict

import gnomon
from gnomon.llama_index import GnomonEmbedding, GnomonVectorStore

# Id, source document, text, vector and metadata, by descending similarity to [1, 0].
ROWS = [
    ("a", "pets", "Cats purr.", [1, 0], {"year": 2019, "tags": ["x", "y"], "note": "old"}),
    ("b", "pets", "Dogs bark.", [24, 7], {"year": 2021, "tags": ["y"], "note": ""}),
    ("c", "wild", "Lions roar.", [4, 3], {"year": 2023, "tags": [], "note": None}),
    ("d", None, "Owls hoot.", [0, 1], {"doc_id": 7}),
]
FILTER_CASES = [
    ("year", "==", 2021, "b"),
    ("year", "!=", 2021, "acd"),
    ("year", ">", 2021, "c"),
    ("year", ">=", 2021, "bc"),
    ("year", "<", 2021, "a"),
    ("year", "<=", 2021, "ab"),
    ("year", "in", [2019, 2023], "ac"),
    ("year", "in", [], ""),
    ("year", "nin", [2019], "bcd"),
    ("tags", "any", ["x", "z"], "a"),
    ("tags", "all", ["y", "x"], "a"),
    ("tags", "contains", "y", "ab"),
    ("tags", "is_empty", None, "cd"),
    ("note", "is_empty", None, "bcd"),
]


def create_nodes():
    return [
        TextNode(
            id_=id,
            text=text,
            embedding=vector,
            metadata=metadata,
            relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=source)}
            if source
            else {},
        )
        for id, source, text, vector, metadata in ROWS
    ]


@pytest.fixture
def store(tmp_path):
    store = GnomonVectorStore(tmp_path / "store.db")
    assert store.add(create_nodes()) == list("abcd")
    return store


def create_filters(key, operator, value, condition="and"):
    item = MetadataFilter(key=key, operator=operator, value=value)
    return MetadataFilters(filters=[item], condition=condition)


def query_ids(store, keywords=None, **fields):
    fields = {"query_embedding": [1, 0], "similarity_top_k": 9} | fields
    return "".join(store.query(VectorStoreQuery(**fields), **(keywords or {})).ids)


async def test_embedding_applies_prefixes_and_survives_pickling(letter_model):
    model = GnomonEmbedding(letter_model, query_prefix="q ", document_prefix="d ", num_workers=2)
    model = pickle.loads(pickle.dumps(model))
    query_vector, text_vector = gnomon.Embedder(letter_model).embed(["q cat", "d cat"]).tolist()
    assert model.get_query_embedding("cat") == await model.aget_query_embedding("cat")
    assert model.get_query_embedding("cat") == query_vector
    assert model.get_text_embedding("cat") == await model.aget_text_embedding("cat") == text_vector
    assert await model.aget_text_embedding_batch(["cat"]) == [text_vector]
    with pytest.raises(TypeError, match="max_len"):
        GnomonEmbedding(letter_model, max_len=9)


async def test_index_persists_and_deletes_by_ref_doc_id(tmp_path, letter_model):
    path, model = tmp_path / "store.db", GnomonEmbedding(letter_model)
    splitter = SentenceSplitter(chunk_size=2, chunk_overlap=0, tokenizer=str.split)
    VectorStoreIndex.from_documents(
        [Document(id_="pets", text="cats purr dogs bark"), Document(id_="wild", text="lions roar")],
        StorageContext.from_defaults(vector_store=GnomonVectorStore(path)),
        embed_model=model,
        transformations=[splitter],
    )
    index = VectorStoreIndex.from_vector_store(GnomonVectorStore(path, model), model)
    retriever = index.as_retriever(similarity_top_k=9)
    hits = retriever.retrieve("dogs bark")
    assert hits == await retriever.aretrieve("dogs bark")
    assert (len(hits), hits[0].text, hits[0].node.ref_doc_id) == (3, "dogs bark", "pets")
    assert hits[0].score == pytest.approx(1, abs=1e-5)
    index.delete_ref_doc("pets")
    assert [hit.text for hit in retriever.retrieve("dogs bark")] == ["lions roar"]
    with pytest.raises(ValueError, match="embedding model differs"):
        GnomonVectorStore(path, MockEmbedding(24))


def test_nodes_round_trip(store):
    expected = [node.model_copy(update={"embedding": None}) for node in create_nodes()]
    assert pickle.loads(pickle.dumps(store)).get_nodes(list("dcxba")) == expected[::-1]
    assert store.get_nodes(list("abd"), create_filters("year", ">", 2019)) == [expected[1]]
    assert store.get_nodes(filters=create_filters("doc_id", "==", 7)) == [expected[3]]
    assert store.get_nodes([]) == []


def test_deletion_removes_only_the_selected_nodes(store):
    with pytest.raises(ValueError, match="clear"):
        store.delete_nodes()
    with pytest.raises(TypeError, match="ref_doc_id"):
        store.delete(None)
    store.delete_nodes([])
    store.delete("None")
    store.delete_nodes(["a", "b"], create_filters("year", ">", 2019))
    assert query_ids(store) == "acd"
    store.clear()
    assert store.get_nodes() == []


def test_filters_match_simple_vector_store(store):
    reference = SimpleVectorStore()
    reference.add(create_nodes())
    for key, operator, value, expected in FILTER_CASES:
        filters = create_filters(key, operator, value)
        assert (
            query_ids(store, filters=filters) == query_ids(reference, filters=filters) == expected
        )
        negation = create_filters(key, operator, value, "not")
        assert set(query_ids(store, filters=negation)) == set("abcd") - set(expected)
    for operator in set(FilterOperator) - {FilterOperator(case[1]) for case in FILTER_CASES}:
        with pytest.raises(ValueError, match=operator.name):
            query_ids(store, filters=create_filters("note", operator, "o"))


def test_nested_filters_and_id_lists_combine(store):
    operands = [create_filters("year", "<", 2022), create_filters("year", ">", 2020)]
    for condition, expected in [("and", "b"), ("or", "abc"), ("not", "d")]:
        filters = MetadataFilters(filters=operands, condition=condition)
        assert query_ids(store, filters=filters) == expected
    assert query_ids(store, doc_ids=["pets"], node_ids=["b", "c"]) == "b"
    assert query_ids(store, doc_ids=[]) == ""
    for filters in (MetadataFilters(filters=[]), create_filters("tags", "all", [])):
        with pytest.raises(ValueError, match="no filters|non-empty list"):
            store.delete_nodes(filters=filters)


def test_query_modes_are_applied_or_rejected(store):
    assert query_ids(store, mode="text_search", query_str="roar", query_embedding=None) == "c"
    assert query_ids(store, mode="hybrid", query_str="roar", hybrid_top_k=1) == "c"
    assert query_ids(store, mode="hybrid", query_str="xyz", similarity_top_k=2) == "ab"
    mmr_fields = {"mode": "mmr", "similarity_top_k": 2}
    assert query_ids(store, mmr_threshold=0.1, **mmr_fields) == "ad"
    assert query_ids(store, {"mmr_threshold": 0.1, "mmr_prefetch_k": 3}, **mmr_fields) == "ac"
    with pytest.raises(ValueError, match="svm"):
        query_ids(store, mode="svm")
    with pytest.raises(TypeError, match="does not take alpha"):
        query_ids(store, mode="hybrid", query_str="roar", alpha=0.3)
    with pytest.raises(TypeError, match="does not take namespace"):
        query_ids(store, {"namespace": "north"})


def test_collection_with_a_model_embeds_queries_and_rejects_other_vectors(tmp_path, letter_model):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/dogs.txt").write_text("dogs bark")
    gnomon.Collection(tmp_path / "notes.db", letter_model).index(tmp_path / "notes")
    store = GnomonVectorStore(tmp_path / "notes.db")
    index = VectorStoreIndex.from_vector_store(store, MockEmbedding(24))
    [hit] = index.as_retriever().retrieve("dogs bark")
    assert (hit.text, hit.metadata["source"]) == ("dogs bark", str(tmp_path / "notes/dogs.txt"))
    assert hit.score == pytest.approx(1, abs=1e-5)
    with pytest.raises(ValueError, match="embedding model differs"):
        index.insert_nodes([TextNode(text="cats purr")])


@pytest.mark.parametrize("has_serialized_nodes", [True, False])
def test_upserted_documents_are_selected_and_deleted_by_id(has_serialized_nodes):
    store = GnomonVectorStore(":memory:")
    for node in create_nodes():
        metadata = node.metadata | {"ref_doc_id": node.ref_doc_id}
        if has_serialized_nodes:
            metadata = node_to_metadata_dict(node, remove_text=True)
        store.client.upsert([node.node_id], [node.text], [metadata], [node.embedding])
    assert [node.node_id for node in store.get_nodes(list("cxa"))] == ["c", "a"]
    assert store.get_nodes(["d"])[0].metadata["doc_id"] == 7
    assert query_ids(store, doc_ids=["pets"]) == "ab"
    assert query_ids(store, doc_ids=["pets"], node_ids=["b", "c"]) == "b"
    assert query_ids(store, node_ids=["d", "c"], similarity_top_k=1) == "c"
    if has_serialized_nodes:
        assert query_ids(store, node_ids=["d"], mode="mmr") == "d"
    else:
        with pytest.raises(ValueError, match="mmr cannot be combined"):
            query_ids(store, node_ids=["d"], mode="mmr")
    store.delete("None")
    store.delete("a")
    store.delete_nodes(["a", "c"], create_filters("year", ">", 2019))
    assert query_ids(store) == "abd"
    store.delete("pets")
    assert query_ids(store) == "d"
    store.delete_nodes(["d"])
    assert store.client.count() == 0


def test_ref_doc_id_with_many_nodes_is_deleted(store):
    relationships = {NodeRelationship.SOURCE: RelatedNodeInfo(node_id="book")}
    store.add([TextNode(embedding=[1, 1], relationships=relationships) for _ in range(4100)])
    store.delete("book")
    assert query_ids(store) == "abcd"


def test_nodes_reflect_updated_metadata(store):
    metadata = store.client.get("c").metadata | {"year": 2030, "tags": ["z"]}
    del metadata["note"]
    store.client.update_metadata(["c", "d"], [metadata, {"year": 2031}])
    query = VectorStoreQuery([1, 0], 9, filters=create_filters("year", ">", 2029))
    expected = [{"year": 2030, "tags": ["z"]}, {"year": 2031}]
    for nodes in (store.query(query).nodes, store.get_nodes(["c", "d"])):
        assert [node.metadata for node in nodes] == expected
        assert [node.ref_doc_id for node in nodes] == ["wild", "d"]
    assert query_ids(store, filters=create_filters("tags", "is_empty", None)) == "d"
    store.delete("d")
    assert query_ids(store) == "abc"


@pytest.mark.parametrize("embedded_text", ["cats", "year: 2019\n\ncats"])
@pytest.mark.parametrize("has_model", [True, False])
def test_vector_may_include_or_omit_metadata(tmp_path, letter_model, embedded_text, has_model):
    path, model = tmp_path / "store.db", GnomonEmbedding(letter_model)
    store = GnomonVectorStore(path, **({"model": letter_model} if has_model else {}))
    vector = model.get_text_embedding(embedded_text)
    store.add([TextNode(id_="a", text="cats", metadata={"year": 2019}, embedding=vector)])
    store.client.update_metadata(["a"], [store.client.get("a").metadata | {"year": "unknown"}])
    assert query_ids(GnomonVectorStore(path, model), query_embedding=vector) == "a"
    other_model = MockEmbedding(24)
    with pytest.raises(ValueError, match="verify_embedding=False"):
        GnomonVectorStore(path, other_model)
    store = pickle.loads(pickle.dumps(GnomonVectorStore(path, other_model, verify_embedding=False)))
    assert store.add([TextNode(id_="b", text="dogs", embedding=[1] * 24)]) == ["b"]


@pytest.mark.parametrize("mode", ["default", "hybrid", "mmr"])
def test_node_with_several_passages_is_returned_whole_and_once(tmp_path, letter_model, mode):
    texts = {"a": "Dogs bark. " * 200, "b": "Cats purr."}
    store = GnomonVectorStore(":memory:")
    store.add([TextNode(id_=id, text=text, embedding=[1, 0]) for id, text in texts.items()])
    store.client.copy(tmp_path / "copy.db", letter_model, max_length=64)
    store = GnomonVectorStore(tmp_path / "copy.db")
    assert [hit.id for hit in store.client.search("dogs bark", 2)] == ["a", "a"]
    result = store.query(VectorStoreQuery(query_str="dogs bark", similarity_top_k=2, mode=mode))
    assert [(node.node_id, node.text) for node in result.nodes] == list(texts.items())


def test_file_is_selected_and_deleted_by_ref_doc_id(tmp_path, letter_model):
    store = GnomonVectorStore(":memory:", model=letter_model)
    (tmp_path / "dogs.txt").write_text("dogs bark")
    store.client.index(tmp_path / "dogs.txt")
    store.client.upsert("a", "cats purr")
    query = VectorStoreQuery(query_str="cats purr", doc_ids=[str(tmp_path / "dogs.txt")])
    [node] = store.query(query).nodes
    with pytest.raises(ValueError, match="passage of a file"):
        store.delete_nodes([node.node_id])
    store.delete(node.ref_doc_id)
    assert [node.node_id for node in store.get_nodes()] == ["a"]


@pytest.mark.parametrize("mode", ["hybrid", "text_search"])
def test_text_modes_require_a_query_text(store, mode):
    with pytest.raises(ValueError, match="requires a query text"):
        query_ids(store, mode=mode)
