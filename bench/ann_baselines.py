"""The approximate search baselines, each on one thread."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import faiss
import rabitqlib
from scann import ReorderType, scann_ops_pybind

from .search_data import Vectors

# queries, [query_count, dimension] -> ids, [query_count, k].
SearchFunction = Callable[[Vectors], Any]

faiss.omp_set_num_threads(1)


class Baseline(ABC):
    """An index type. A subclass's fields are its build parameters."""

    package: ClassVar[str]
    # A graph index runs a batch as a loop over its queries.
    is_graph: ClassVar[bool] = False
    has_refinement: ClassVar[bool] = False

    @abstractmethod
    def build_index(self, rows: Vectors) -> Any: ...

    @abstractmethod
    def load_index(self, path: Path) -> Any: ...

    def save_index(self, index: Any, path: Path) -> None:
        index.save(path)

    @abstractmethod
    def get_breadth_range(self, k: int) -> tuple[int, int]:
        """Returns the minimum and maximum of `breadth`, which is nprobe or ef."""

    @abstractmethod
    def configure_search(
        self, index: Any, k: int, breadth: int, refine_factor: float
    ) -> SearchFunction:
        """Returns a search that rescores `k * refine_factor` candidates, if `has_refinement`."""


@dataclass
class SymphonyQg(Baseline):
    max_degree: int
    nbits: int

    package = "rabitqlib"
    is_graph = True

    def build_index(self, rows: Vectors) -> Any:
        index = rabitqlib.SymqgIndex(
            rows.shape[1], nbits=self.nbits, max_degree=self.max_degree, seed=0
        )
        index.add(rows, num_threads=1)
        return index

    def load_index(self, path: Path) -> Any:
        return rabitqlib.SymqgIndex.load(path)

    def get_breadth_range(self, k: int) -> tuple[int, int]:
        return k, 16384

    def configure_search(
        self, index: Any, k: int, breadth: int, refine_factor: float
    ) -> SearchFunction:
        return lambda queries: index.search(queries, k, breadth)[0]


@dataclass
class Ivf(Baseline):
    cluster_count: int

    def get_breadth_range(self, k: int) -> tuple[int, int]:
        return 1, self.cluster_count


@dataclass
class IvfRabitq(Ivf):
    nbits: int

    package = "rabitqlib"

    def build_index(self, rows: Vectors) -> Any:
        index = rabitqlib.IvfIndex(rows.shape[1], self.cluster_count, nbits=self.nbits, seed=0)
        index.add(rows, num_threads=1, fast_quantization=True)
        return index

    def load_index(self, path: Path) -> Any:
        return rabitqlib.IvfIndex.load(path)

    def configure_search(
        self, index: Any, k: int, breadth: int, refine_factor: float
    ) -> SearchFunction:
        return lambda queries: index.search(queries, k, breadth)[0]


class Faiss(Baseline):
    package = "faiss-cpu"

    def save_index(self, index: Any, path: Path) -> None:
        faiss.write_index(index, str(path))

    def load_index(self, path: Path) -> Any:
        return faiss.read_index(str(path))


@dataclass
class FaissIvf(Ivf, Faiss):
    # An index_factory string with a refinement stage, and {} for `cluster_count`.
    factory: str
    metric: str

    has_refinement = True

    def build_index(self, rows: Vectors) -> Any:
        factory = self.factory.format(self.cluster_count)
        index = faiss.index_factory(rows.shape[1], factory, getattr(faiss, f"METRIC_{self.metric}"))
        clustering_parameters = faiss.extract_index_ivf(index).cp
        clustering_parameters.use_super_kmeans = True
        clustering_parameters.max_points_per_centroid = 100
        index.train(rows)
        index.add(rows)
        return index

    def configure_search(
        self, index: Any, k: int, breadth: int, refine_factor: float
    ) -> SearchFunction:
        index.k_factor = refine_factor
        ivf = faiss.downcast_index(faiss.extract_index_ivf(index))
        ivf.nprobe = breadth

        def search_index(queries: Vectors) -> Any:
            # Implementation 11 skips the default's grouping of queries by inverted list.
            ivf.implem = 11 if len(queries) == 1 else 0
            return index.search(queries, k)[1]

        return search_index


@dataclass
class FaissHnsw(Faiss):
    factory: str
    ef_construction: int

    is_graph = True

    def build_index(self, rows: Vectors) -> Any:
        index = faiss.index_factory(rows.shape[1], self.factory, faiss.METRIC_INNER_PRODUCT)
        index.hnsw.efConstruction = self.ef_construction
        index.train(rows)
        index.add(rows)
        return index

    def get_breadth_range(self, k: int) -> tuple[int, int]:
        return 1, 16384

    def configure_search(
        self, index: Any, k: int, breadth: int, refine_factor: float
    ) -> SearchFunction:
        index.hnsw.efSearch = breadth
        return lambda queries: index.search(queries, k)[1]


@dataclass
class Scann(Ivf):
    dimensions_per_block: int
    soar_lambda: float | None
    anisotropic_threshold: float

    package = "scann"
    has_refinement = True

    def build_index(self, rows: Vectors) -> Any:
        builder = scann_ops_pybind.builder(rows, 10, "dot_product").set_n_training_threads(1)
        builder.tree(
            self.cluster_count,
            num_leaves_to_search=1,
            training_sample_size=64 * self.cluster_count,
            training_iterations=8,
            min_partition_size=10,
            spherical=True,
            quantize_centroids=True,
            soar_lambda=self.soar_lambda,
        )
        builder.score_ah(self.dimensions_per_block, self.anisotropic_threshold, 30_000)
        return builder.reorder(100, quantize=ReorderType.BFLOAT16).build()

    def save_index(self, index: Any, path: Path) -> None:
        path.mkdir(exist_ok=True)
        index.serialize(str(path), relative_path=True)

    def load_index(self, path: Path) -> Any:
        return scann_ops_pybind.load_searcher(str(path))

    def configure_search(
        self, index: Any, k: int, breadth: int, refine_factor: float
    ) -> SearchFunction:
        parameters = (k, round(k * refine_factor), breadth)

        def search_index(queries: Vectors) -> Any:
            if len(queries) == 1:
                return index.search(queries[0], *parameters)[0][None]
            return index.search_batched(queries, *parameters)[0]

        return search_index


def select_baselines(row_count: int, dimension: int) -> dict[str, Baseline]:
    """Returns the build parameters that were fastest on minilm-130k, scaled to this shape."""
    cluster_count = 2 ** round(math.log2(2.8 * math.sqrt(row_count)))
    pq_factory = f"IVF{{}},PQ{dimension // 2}x4fs,Refine(SQfp16)"
    rabitq_factory = "HR,IVF{},RaBitQfs,Refine(SQfp16)"
    baselines: dict[str, Baseline] = {
        "SymphonyQG": SymphonyQg(max_degree=32, nbits=32),
        "IVF-RaBitQ": IvfRabitq(cluster_count // 2, nbits=32),
        "Faiss IVF-PQ": FaissIvf(cluster_count, pq_factory, "INNER_PRODUCT"),
        "ScaNN": Scann(cluster_count, 2, soar_lambda=1.5, anisotropic_threshold=0.2),
    }
    # These two are slow to build or tune, and have the lowest QPS on minilm-130k.
    if row_count <= 200_000:
        baselines["Faiss RaBitQ"] = FaissIvf(cluster_count // 4, rabitq_factory, "INNER_PRODUCT")
        baselines["Faiss HNSW"] = FaissHnsw("HNSW32,Flat", ef_construction=64)
    return baselines
