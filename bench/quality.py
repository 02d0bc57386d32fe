"""Retrieval quality of collections with default settings: nDCG@10 on code, SciFact and XQuAD."""

import argparse
import json
import statistics
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import gnomon

from .common import CACHE_DIRECTORY, get_corpus_path
from .quality_data import fetch_package, load_scifact_queries, load_xquad_queries
from .results import record_result

DCG_DISCOUNTS = 1 / np.log2(np.arange(2, 12))
MODES = ["hybrid", "vector", "keyword"]
XQUAD_LANGUAGES = ["en", "de", "ru", "zh", "hi"]
COLLECTION_DIRECTORY = CACHE_DIRECTORY / "quality"


@dataclass
class Task:
    name: str
    collection: gnomon.Collection
    # Each query with the ids of its relevant documents.
    queries: Sequence[tuple[str, set[str]]]
    # If true, a document's later passages occupy ranks. Otherwise documents are ranked.
    ranks_passages: bool = False


def open_collection(name: str, model: str | None) -> gnomon.Collection:
    """Collections are kept between runs, since embedding takes most of the time."""
    directory = COLLECTION_DIRECTORY / (model or "default").replace("/", "--")
    directory.mkdir(parents=True, exist_ok=True)
    return gnomon.Collection(directory / f"{name}.db", model)


def create_code_tasks(model: str | None) -> Iterator[Task]:
    for label_path in sorted(get_corpus_path("data/code-search").glob("*.json")):
        labels = json.loads(label_path.read_text())
        root = fetch_package(labels, CACHE_DIRECTORY / "packages").resolve()
        collection = open_collection(label_path.stem, model)
        collection.index(root)
        queries = [
            (entry["query"], {str(root / path) for path in entry["relevant"]})
            for entry in labels["queries"]
        ]
        yield Task(label_path.stem, collection, queries, ranks_passages=True)


def create_scifact_tasks(model: str | None) -> Iterator[Task]:
    collection = open_collection("scifact", model)
    collection.index(get_corpus_path("data/scifact/corpus.jsonl"), text_field=["title", "text"])
    yield Task("scifact", collection, load_scifact_queries())


def create_xquad_tasks(model: str | None) -> Iterator[Task]:
    """A task is named QUESTION_LANGUAGE>PARAGRAPH_LANGUAGE."""
    for language in XQUAD_LANGUAGES:
        paragraphs, _ = load_xquad_queries(language)
        collection = open_collection(f"xquad-{language}", model)
        collection.upsert([str(index) for index in range(len(paragraphs))], paragraphs)
        for query_language in XQUAD_LANGUAGES:
            _, queries = load_xquad_queries(query_language)
            yield Task(f"{query_language}>{language}", collection, queries)


def compute_ndcg(ranking: Sequence[Hashable], relevant_ids: set[str]) -> float:
    """Each relevant id counts at its first rank only."""
    top_ids = ranking[: len(DCG_DISCOUNTS)]
    dcg = sum(DCG_DISCOUNTS[top_ids.index(id)] for id in relevant_ids if id in top_ids)
    return float(dcg / DCG_DISCOUNTS[: len(relevant_ids)].sum())


def score_task(task: Task, options: dict[str, Any], query_stride: int) -> float:
    scores = []
    for query, relevant_ids in task.queries[::query_stride]:
        hits = task.collection.search(query, 10 if task.ranks_passages else 50, **options)
        ids = [hit.id for hit in hits]
        ranking = ids if task.ranks_passages else list(dict.fromkeys(ids))
        scores.append(compute_ndcg(ranking, relevant_ids))
    return statistics.fmean(scores)


def main() -> None:
    data_sets: dict[str, Callable[[str | None], Iterator[Task]]] = {
        "code": create_code_tasks,
        "scifact": create_scifact_tasks,
        "xquad": create_xquad_tasks,
    }
    parser = argparse.ArgumentParser(prog="./dev bench quality", description=__doc__)
    parser.add_argument("--data-sets", nargs="+", choices=data_sets, default=list(data_sets))
    parser.add_argument("--model", help="instead of the default model")
    parser.add_argument("--rerankers", nargs="+", default=[], help="a column for each")
    parser.add_argument("--query-stride", type=int, default=1, help="use every Nth query")
    arguments = parser.parse_args()
    columns: dict[str, dict[str, Any]] = {
        **{mode: {"mode": mode} for mode in MODES},
        **{Path(name).name: {"reranker": gnomon.Reranker(name)} for name in arguments.rerankers},
    }

    def print_row(name: str, scores: Sequence[float]) -> None:
        cells = (f"{score:>{len(key)}.3f}" for key, score in zip(columns, scores, strict=True))
        print(f"{name:<12}", *cells, sep="  ", flush=True)

    for data_set in arguments.data_sets:
        print(f"\n{data_set:<12}", *columns, sep="  ")
        rows = []
        for task in data_sets[data_set](arguments.model):
            rows.append(
                [score_task(task, options, arguments.query_stride) for options in columns.values()]
            )
            print_row(task.name, rows[-1])
        means = np.mean(rows, axis=0).tolist()
        if len(rows) > 1:
            print_row("mean", means)
        if arguments.model is None and arguments.query_stride == 1:
            for mode, mean in zip(MODES, means, strict=False):
                record_result("quality", ["quality", data_set, mode], gnomon=mean)


if __name__ == "__main__":
    main()
