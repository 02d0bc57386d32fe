"""pandas, Polars and Arrow columns as texts, ids and vectors."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gnomon

# String views store at most 12 bytes inline.
TEXTS = ["a cat", "", "twelve bytes", "thirteen byte", "café 日晷 " * 9, "a cat"]
VECTORS = np.random.default_rng(0).integers(-99, 99, (6, 3)).astype("float32")
LIST_TYPES = {"list": pa.list_, "large": pa.large_list, "fixed": lambda type: pa.list_(type, 3)}


def create_sliced_array(values, type):
    """The offset is not a multiple of 8, and the rows outside the slice are null."""
    return pa.array([values[0], *[None] * 10, *values, None], type)[11:-1]


def create_chunked_array(values, type):
    chunks = [create_sliced_array(values[:2], type), [], create_sliced_array(values[2:], type)]
    return pa.chunked_array(chunks, type)


def create_series(values, dtype):
    return pd.Series(values, dtype=dtype, index=["columns", *range(len(values) - 1, 0, -1)])


TEXT_COLUMNS = {
    "string": lambda texts: create_sliced_array(texts, pa.string()),
    "large_string": lambda texts: create_chunked_array(texts, pa.large_string()),
    "string_view": lambda texts: create_chunked_array(texts, pa.string_view()),
    "binary": lambda texts: pa.array(texts).cast(pa.binary()),
    "dictionary": lambda texts: create_chunked_array(texts, pa.dictionary(pa.int8(), pa.string())),
    "encoded_null": lambda texts: pa.array(texts).dictionary_encode("encode"),
    "pandas": lambda texts: create_series(texts, "str"),
    "pandas_object": lambda texts: create_series(texts, object),
    "pandas_python": lambda texts: create_series(texts, "string[python]"),
    "pandas_category": lambda texts: create_series(texts, "category"),
    "pandas_index": pd.Index,
    "pandas_array": pd.array,
    "polars": lambda texts: pl.Series(["first", *texts])[1:],
    "polars_chunks": lambda texts: pl.Series(texts[:2]).append(pl.Series(texts[2:])),
    "polars_category": lambda texts: pl.Series(texts, dtype=pl.Categorical),
    "polars_object": lambda texts: pl.Series(texts, dtype=pl.Object),
    "numpy": np.array,
}
VECTOR_COLUMNS = {
    "sliced": lambda rows: create_sliced_array(rows, pa.list_(pa.float32())),
    "chunked": lambda rows: create_chunked_array(rows, pa.large_list(pa.float64())),
    "pandas_object": lambda rows: create_series([row and np.array(row) for row in rows], object),
    "pandas_lists": lambda rows: create_series(rows, object),
    "pandas_arrow": lambda rows: create_series(rows, pd.ArrowDtype(pa.list_(pa.float32()))),
    "polars": pl.Series,
    "list": list,
}


@pytest.fixture(scope="module")
def byte_tokenizer():
    return gnomon.Tokenizer({f"<0x{i:02X}>": i for i in range(256)}, [], byte_fallback=True)


@pytest.fixture(scope="module")
def embedder(letter_model):
    return gnomon.Embedder(letter_model)


def read_vectors(column):
    index = gnomon.Index(column, metric="dot", device="cpu")
    return index.get(index.ids()).tolist()


@pytest.mark.parametrize("create_column", TEXT_COLUMNS.values(), ids=TEXT_COLUMNS)
def test_text_column_is_read_in_row_order_and_a_null_names_its_row(create_column, byte_tokenizer):
    batch = byte_tokenizer.encode_batch(create_column(TEXTS))
    assert [bytes(ids.tolist()).decode() for ids in batch] == TEXTS
    with pytest.raises(TypeError, match=r"texts\[3\] is null"):
        byte_tokenizer.encode_batch(create_column([*TEXTS[:3], None, "last"]))


def test_pandas_columns_work_without_pyarrow(embedder, monkeypatch):
    column = create_series(TEXTS, "string[python]")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert (embedder.embed(column) == embedder.embed(TEXTS)).all()


def test_columns_of_other_types_are_rejected_unless_empty(embedder):
    for column in (pa.array([1]), pl.Series([1]), pd.Series([1]), pd.Series([1], dtype="category")):
        with pytest.raises(TypeError, match=r"texts\[0\] must be str or bytes"):
            embedder.embed(column)
        assert embedder.embed(column[:0]).shape == (0, 24)
    for column in (pa.nulls(2), pl.Series([None]), [float("nan")], [pd.NA], [pd.NaT]):
        with pytest.raises(TypeError, match=r"texts\[0\] is null"):
            embedder.embed(column)


def test_tables_and_mappings_are_rejected_as_texts(embedder):
    data = {"title": ["a", "b"], "body": ["c", "d"]}
    table = pa.table(data)
    tables = [pd.DataFrame(data), pl.DataFrame(data), pl.LazyFrame(data), table, table.to_reader()]
    for value in [data, *tables, table.to_batches()[0], table.to_struct_array()]:
        with pytest.raises(TypeError, match="pass one column"):
            embedder.embed(value)
    assert (embedder.embed(data.keys()) == embedder.embed(["title", "body"])).all()


def test_sets_are_rejected_where_rows_are_paired(embedder, byte_tokenizer):
    texts = {"a", "b"}
    assert (embedder.embed(texts) == embedder.embed(list(texts))).all()
    with pytest.raises(TypeError, match="pairs is a set"):
        byte_tokenizer.encode_batch(["c", "d"], texts)


def test_reranker_takes_columns():
    reranker = gnomon.Reranker("cross-encoder/ms-marco-MiniLM-L6-v2")
    assert (reranker.score("cat", pa.array(TEXTS)) == reranker.score("cat", TEXTS)).all()
    with pytest.raises(TypeError, match="pass zip"):
        reranker.score_pairs(pl.DataFrame({"query": ["a", "b"], "text": ["c", "d"]}))
    with pytest.raises(TypeError, match=r"pairs\[1\]\[0\] is null"):
        reranker.score_pairs(zip(pd.Series(["a", None]), "cd", strict=True))


@pytest.mark.parametrize("value_type", ["float16", "float32", "float64", "int8"])
@pytest.mark.parametrize("create_type", LIST_TYPES.values(), ids=LIST_TYPES)
def test_arrow_lists_of_any_layout_are_vectors(create_type, value_type):
    rows, type = list(VECTORS.astype(value_type)), create_type(pa.type_for_alias(value_type))
    for create_array in (create_sliced_array, create_chunked_array):
        assert read_vectors(create_array(rows, type)) == VECTORS.tolist()


@pytest.mark.parametrize("create_column", VECTOR_COLUMNS.values(), ids=VECTOR_COLUMNS)
def test_vector_column_is_read_in_row_order_and_an_error_names_its_row(create_column):
    rows = VECTORS.tolist()
    assert read_vectors(create_column(rows)) == rows
    for invalid_row, error_type, message in [
        (None, TypeError, r"vectors\[4\] is null"),
        ([1.0, None, 3.0], TypeError, r"vectors\[4\]\[1\] is null"),
        ([1.0, 2.0], ValueError, r"vectors\[4\] has length 2; expected 3"),
    ]:
        with pytest.raises(error_type, match=message):
            read_vectors(create_column([*rows[:4], invalid_row, rows[5]]))


def test_other_matrix_types_are_vectors():
    class DLPackOnly:
        def __dlpack__(self, **options):
            return VECTORS.astype("float64").__dlpack__(**options)

        def __dlpack_device__(self):
            return VECTORS.__dlpack_device__()

    offset_child = pa.array(np.append(np.float32(7), VECTORS))[1:]
    for matrix in [
        DLPackOnly(),
        memoryview(VECTORS),
        pd.DataFrame(VECTORS),
        pd.DataFrame(VECTORS, dtype="Float32"),
        pl.DataFrame(VECTORS),
        pl.Series(VECTORS),
        pa.FixedSizeListArray.from_arrays(offset_child, 3),
    ]:
        assert read_vectors(matrix) == VECTORS.tolist()


def test_table_with_a_vector_column_is_rejected_as_vectors():
    data = {"id": range(6), "vector": list(VECTORS)}
    for table in (pd.DataFrame(data), pl.DataFrame(data), pa.table(data)):
        with pytest.raises(TypeError, match="pass one column"):
            gnomon.Index(table)


@pytest.mark.parametrize("create_column", [pa.array, pl.Series, pd.Series, pd.array])
def test_index_takes_columns_as_ids_queries_and_filters(create_column):
    index = gnomon.Index(VECTORS, create_column([10, 11, 12, 13, 14, 15]))
    hits = index.search(create_column(VECTORS[2].tolist()), filter=create_column([15, 12]))
    assert hits.ids.tolist() == [12, 15]
    with pytest.raises(TypeError, match=r"ids\[1\] is null"):
        index.remove(create_column([10, None]))


def test_arrow_buffers_are_released(embedder):
    initial_size = pa.total_allocated_bytes()
    embedder.embed(pa.chunked_array([TEXTS, TEXTS]))
    gnomon.Index(pa.array(VECTORS.tolist(), pa.list_(pa.float32())))
    with pytest.raises(TypeError):
        embedder.embed(pa.array(["a", None]))
    assert pa.total_allocated_bytes() <= initial_size


@pytest.mark.parametrize("create_column", [pa.array, pl.Series, pd.Series])
def test_collection_takes_columns(create_column):
    with gnomon.Collection(":memory:") as collection:
        ids, vectors = create_column(list("abcdef")), create_column(VECTORS.tolist())
        collection.upsert(ids, create_column(TEXTS), vectors=vectors)
        assert [document.text for document in collection.list()] == TEXTS
        assert [hits[0].id for hits in collection.search(vector=vectors)] == list("abcdef")
        with pytest.raises(TypeError, match=r"ids\[1\] is null"):
            collection.delete(create_column(["a", None]))
        with pytest.raises(TypeError, match="ids is a set"):
            collection.upsert({"a", "b"}, ["c", "d"], vectors=VECTORS[:2])
        assert collection.delete(ids[1:]) == 5
