"""Vector database baselines over precomputed vectors, each with a sweep of search parameters."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from .collection_data import Corpus

Where = dict[str, Any] | None
# A description of the setting, and a function from a query vector to the ids of its hits.
Search = tuple[str, Callable[[Any], list[str]]]


class Baseline(Protocol):
    def list_searches(self, where: Where, k: int) -> Iterator[Search]: ...


class LanceBaseline:
    """LanceDB with scalar indexes, searched by flat scan, IVF-SQ or IVF-HNSW-SQ."""

    def __init__(self, directory: Path, corpus: Corpus, vectors: Any) -> None:
        import lancedb
        import pyarrow

        columns = {
            "id": list(map(str, range(len(vectors)))),
            "text": corpus.texts,
            "vector": pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
            **{key: [row[key] for row in corpus.metadata] for key in ("number", "tenant")},
        }
        database = lancedb.connect(directory / "lance")
        self.tables = {}
        for index_type in ("IVF_SQ", "IVF_HNSW_SQ"):
            table = self.tables[index_type] = database.create_table(
                index_type, pyarrow.table(columns)
            )
            table.create_scalar_index("number")
            table.create_scalar_index("tenant")
            table.create_index(metric="dot", index_type=index_type)

    def list_searches(self, where: Where, k: int) -> Iterator[Search]:
        predicate = None
        for field, condition in (where or {}).items():
            predicate = (
                f"{field} IN ({', '.join(map(str, condition['$in']))})"
                if "$in" in condition
                else f"{field} < {condition['$lt']}"
            )

        def search(index_type: str, configure: Callable[[Any], Any], vector: Any) -> list[str]:
            query = self.tables[index_type].search(vector).distance_type("dot").limit(k)
            if predicate:
                query = query.where(predicate, prefilter=True)
            query = configure(query).select(["id", "text", "_distance"])
            return list(query.to_arrow()["id"].to_pylist())

        def set_nprobe(nprobe: int, query: Any) -> Any:
            return query.nprobes(nprobe).refine_factor(2)

        def set_ef(ef: int, query: Any) -> Any:
            return query.ef(ef).refine_factor(2)

        yield "flat", partial(search, "IVF_SQ", lambda query: query.bypass_vector_index())
        for nprobe in (4, 8, 16, 32, 1024):
            yield f"nprobes={nprobe}", partial(search, "IVF_SQ", partial(set_nprobe, nprobe))
        for ef in (50, 150, 400, 1000, 3000):
            yield f"ef={ef}", partial(search, "IVF_HNSW_SQ", partial(set_ef, ef))


class ChromaBaseline:
    def __init__(self, directory: Path, corpus: Corpus, vectors: Any) -> None:
        import chromadb

        settings = chromadb.Settings(anonymized_telemetry=False)
        self.connect = partial(chromadb.PersistentClient, directory / "chroma", settings)
        client = self.connect()
        collection = client.create_collection("passages", configuration={"hnsw": {"space": "ip"}})
        batch_size = client.get_max_batch_size()
        for offset in range(0, len(vectors), batch_size):
            rows = slice(offset, offset + batch_size)
            ids = list(map(str, range(len(vectors))[rows]))
            collection.add(ids, vectors[rows], corpus.metadata[rows], corpus.texts[rows])

    def list_searches(self, where: Where, k: int) -> Iterator[Search]:
        def search(collection: Any, vector: Any) -> list[str]:
            return list(collection.query(vector, n_results=k, where=where)["ids"][0])

        for ef in (100, 400, 1600):
            client = self.connect()
            client.get_collection("passages").modify(configuration={"hnsw": {"ef_search": ef}})
            # A cached index ignores the new ef_search, so force a reload.
            client.clear_system_cache()
            yield f"ef={ef}", partial(search, self.connect().get_collection("passages"))
