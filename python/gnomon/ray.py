"""Distributed embedding and sharded search on a Ray cluster. Requires `ray[data]`."""

import json
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import ArrayLike

from ._adapters import get_model_metric
from ._core import Embedder, Hits, Index

MANIFEST = "shards.json"
_FORMAT = {"format": "gnomon-shards", "version": 1}
_MAX_TASK_RETRIES = 10


def _make_device_options(cpus: int, gpus: float) -> dict[str, Any]:
    return {"threads": cpus, "device": "cuda" if gpus else "cpu"}


class _ShardWriter:
    def __init__(
        self, path_prefix: Path, model: Sequence[Any], options: dict[str, Any], recall: float
    ) -> None:
        self.path_prefix = path_prefix
        self.recall = recall
        self.embedder = Embedder(*model, **options)
        self.threads = options["threads"]

    def __call__(self, table: Any) -> dict[str, list[str]]:
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count:
                raise ValueError(f"the column {name!r} has missing values")
        ids = table.column(0).to_numpy()
        if ids.dtype.kind not in "iu":
            raise ValueError(f"ids must be integers, not {table.column(0).type}")
        vectors = self.embedder.embed_document(table.column(1).to_pylist())
        metric = get_model_metric(self.embedder)
        # Each attempt writes a unique file. The driver keeps only those whose names it receives.
        path = Path(f"{self.path_prefix}-{uuid.uuid4().hex}.safetensors")
        Index(vectors, ids, metric, "cpu", threads=self.threads, recall=self.recall).save(path)
        return {"name": [path.name]}


def embed_to_shards(
    dataset: Any,
    folder: str | os.PathLike[str],
    *model: str | os.PathLike[str],
    id_column: str = "id",
    text_column: str = "text",
    shard_rows: int = 100_000,
    workers: int | None = None,
    cpus: int = 1,
    gpus: float = 0,
    recall: float = 1.0,
    **options: Any,
) -> None:
    """Embeds a Ray Dataset into shards in `folder`, a directory that all nodes share.

    Each worker reserves `cpus` and `gpus`. By default, `workers` scales to the cluster size.
    `model` and `options` are passed to `Embedder`. Rows are embedded as documents, so `prefix` is
    an alias of `document_prefix`, and `query_prefix` is rejected. The manifest is written only
    after all rows are stored. `recall` is each shard's recall target, as in `Index`.
    """
    if not 0 < recall <= 1:
        raise ValueError(f"recall is {recall}; expected a number above 0 and at most 1")
    if options.get("query_prefix") is not None:
        raise TypeError(
            "query_prefix does not apply to embed_to_shards, which embeds only documents; "
            "pass it to the Embedder that embeds the queries"
        )
    if (prefix := options.pop("prefix", None)) is not None:
        if options.get("document_prefix") is not None:
            raise TypeError("prefix is an alias of document_prefix; pass only one of them")
        options["document_prefix"] = prefix
    directory = Path(folder).absolute()
    if (directory / MANIFEST).exists():
        raise FileExistsError(f"{directory} already contains {MANIFEST}")
    directory.mkdir(parents=True, exist_ok=True)
    run_id = uuid.uuid4().hex[:8]
    # Workers have different working directories.
    model = tuple(Path(name).absolute() if Path(name).exists() else name for name in model)
    shard_dataset = dataset.select_columns([id_column, text_column]).map_batches(
        _ShardWriter,
        fn_constructor_args=(
            directory / run_id,
            model,
            _make_device_options(cpus, gpus) | options,
            recall,
        ),
        compute=ray.data.ActorPoolStrategy(size=workers),
        batch_size=shard_rows,
        batch_format="pyarrow",
        num_cpus=cpus,
        num_gpus=gpus,
    )
    committed_names: set[str] = set()
    try:
        names = sorted(row["name"] for row in shard_dataset.iter_rows())
        _check_unique_ids([directory / name for name in names])
        _write_manifest(directory, run_id, names)
        committed_names = set(names)
    finally:
        for path in directory.glob(f"*{run_id}-*"):
            if path.name not in committed_names:
                path.unlink(missing_ok=True)


def _check_unique_ids(shard_paths: list[Path]) -> None:
    if not shard_paths:
        raise ValueError("the dataset has no rows")
    ids = np.concatenate([Index.load(path, "cpu").ids() for path in shard_paths])
    ids.sort()
    if (duplicate_ids := ids[1:][ids[1:] == ids[:-1]]).size:
        raise ValueError(f"the id {duplicate_ids[0]} is in the dataset more than once")


def _write_manifest(directory: Path, run_id: str, names: list[str]) -> None:
    temporary_path = directory / f"{run_id}-{MANIFEST}"
    with temporary_path.open("w") as file:
        json.dump(_FORMAT | {"shards": names}, file, indent=1)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(directory / MANIFEST)


def _read_manifest(directory: Path) -> list[Path]:
    manifest = json.loads((directory / MANIFEST).read_bytes())
    if not _FORMAT.items() <= manifest.items():
        raise ValueError(f"{directory / MANIFEST} is not a version 1 shard manifest")
    return [directory / Path(name).name for name in manifest["shards"]]


def _merge_hits(shard_hits: Sequence[Hits], k: int, metric: str) -> Hits:
    """Scores are independent of sharding, so the result equals that of a single index."""
    ids = np.concatenate([hits.ids for hits in shard_hits], axis=-1)
    scores = np.concatenate([hits.scores for hits in shard_hits], axis=-1)
    is_padding = np.concatenate(
        [np.arange(hits.ids.shape[-1]) >= np.expand_dims(hits.counts, -1) for hits in shard_hits],
        axis=-1,
    )
    top_indices = np.lexsort((ids, scores if metric == "l2" else -scores, is_padding))[..., :k]
    counts = np.minimum((~is_padding).sum(-1), k)
    return Hits(
        np.take_along_axis(ids, top_indices, -1),
        np.take_along_axis(scores, top_indices, -1),
        counts if counts.ndim else int(counts),
    )


class _Searcher:
    def __init__(self, paths: list[Path], options: dict[str, Any]) -> None:
        self.shards = [Index.load(path, **options) for path in paths]

    def get_row_count(self) -> int:
        return sum(map(len, self.shards))

    def get_metric(self) -> str:
        return self.shards[0].metric

    def search(self, queries: ArrayLike, k: int, options: dict[str, Any]) -> Hits:
        return _merge_hits(
            [shard.search(queries, k, **options) for shard in self.shards], k, self.get_metric()
        )


class ShardedIndex:
    """Searches the shards in the directory `folder` with Ray actors, by default one per node.

    Each actor reserves `cpus` and `gpus`. A failed actor is restarted and its search is retried.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        actors: int | None = None,
        cpus: int = 1,
        gpus: float = 0,
    ) -> None:
        paths = _read_manifest(Path(folder).absolute())
        if actors is None:
            actors = sum(node["Alive"] for node in ray.nodes()) if ray.is_initialized() else 1
        if actors < 1:
            raise ValueError(f"actors must be at least 1, not {actors}")
        searcher = ray.remote(
            num_cpus=cpus,
            num_gpus=gpus,
            max_restarts=-1,
            max_task_retries=_MAX_TASK_RETRIES,
            scheduling_strategy="SPREAD",
        )(_Searcher)
        self._actors = [
            searcher.remote(paths[actor_index::actors], _make_device_options(cpus, gpus))
            for actor_index in range(min(actors, len(paths)))
        ]
        self._size = int(sum(ray.get([actor.get_row_count.remote() for actor in self._actors])))
        self._metric: str = ray.get(self._actors[0].get_metric.remote())

    def __len__(self) -> int:
        return self._size

    def search(
        self,
        queries: ArrayLike,
        k: int = 10,
        *,
        filter: ArrayLike | set[int] | None = None,
        min_score: float | None = None,
        max_distance: float | None = None,
        recall: float | None = None,
    ) -> Hits:
        """Like `Index.search`. Exact hits are bit-identical to those of a single index."""
        options = {
            "filter": filter,
            "min_score": min_score,
            "max_distance": max_distance,
            "recall": recall,
        }
        return _merge_hits(
            ray.get([actor.search.remote(queries, k, options) for actor in self._actors]),
            k,
            self._metric,
        )
