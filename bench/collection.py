"""Collections: indexing files, searching 1M passages, and searching 200,000 against baselines."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import gnomon

from .collection_baselines import Baseline, ChromaBaseline, LanceBaseline
from .collection_data import Corpus, create_static_model
from .common import (
    CLI_PATH,
    MINILM,
    load_xquad,
    print_system_info,
    print_table,
    sample_passages,
    time_call,
)

K = 10
MIN_RECALL = 0.99


def time_command(*arguments: str | Path) -> float:
    return time_call(subprocess.check_output, [CLI_PATH, *arguments])


def write_files(directory: Path, texts: list[str]) -> Path:
    for i, text in enumerate(texts):
        (directory / str(i % 100)).mkdir(parents=True, exist_ok=True)
        (directory / f"{i % 100}/{i}.md").write_text(text)
    return directory


def report_indexing(work_directory: Path) -> None:
    texts = sample_passages(1000)
    directory = write_files(
        work_directory / "prose", ["\n\n".join(texts[i::100]) for i in range(100)]
    )
    embedder, ratios = gnomon.Embedder(), []
    for round_index in range(3):
        path = work_directory / f"prose-{round_index}.db"
        indexing_time = time_command("index", directory, "-o", path, "-m", MINILM)
        passage_texts = [
            hit.text for hit in gnomon.Collection(path).search("a", 10**6, mode="vector")
        ]
        ratios.append(time_call(embedder.embed, passage_texts) / indexing_time)
    print(f"indexing, end to end: {median(ratios):.0%} of the library's embedding throughput")

    directory = write_files(work_directory / "many", [f"note {i}" for i in range(10_000)])
    time.sleep(2)
    times = [time_command("index", directory, "-o", work_directory / "many.db") for _ in range(6)]
    print(f"10,000 unchanged files: {median(times[1:]):.3f} s")


def measure_latency(search: Callable[[str], object], queries: list[str]) -> float:
    """Returns the median latency in milliseconds."""
    return median(time_call(search, query) for query in queries) * 1e3


def report_filters(collection: gnomon.Collection, corpus: Corpus) -> None:
    """Each cell has its own queries, and runs each once with the filter and once without.

    A query that is repeated at once finds its postings and hits in cache, and takes half as long.
    The two runs are therefore far apart, and either comes first for half of the queries. The row
    without a filter is the control.
    """
    filters, modes = {"none": None, **corpus.filters}, ("vector", "hybrid", "keyword")
    questions, cell_count = load_xquad("en")[1], len(filters) * len(modes)
    query_sets = (questions[offset::cell_count] for offset in range(cell_count))
    rows = []
    for name, where in filters.items():
        row = [name]
        for mode in modes:
            search, queries = partial(collection.search, k=K, mode=mode), next(query_sets)
            time_pairs = [
                (
                    time_call(partial(search, where=where), query),
                    time_call(search, queries[index - len(queries) // 2]),
                )
                for index, query in enumerate(queries)
            ]
            filtered_time, unfiltered_time = map(median, zip(*time_pairs, strict=True))
            row.append(f"{filtered_time * 1e3:.2f} ms, {filtered_time / unfiltered_time:.2f}x")
        rows.append(row)
    print_table(["filter; time relative to no filter", "vector", "hybrid", "keyword"], rows)


def report_thread_scaling(path: Path, queries: list[str]) -> None:
    collection = gnomon.Collection(path, device="cpu", threads=1)

    def measure_throughput(mode: Any, thread_count: int) -> float:
        def run_queries(_: int) -> None:
            for query in queries:
                collection.search(query, mode=mode)

        with ThreadPoolExecutor(thread_count) as executor:
            elapsed = time_call(lambda: list(executor.map(run_queries, range(thread_count))))
        return thread_count / elapsed

    for mode in ("vector", "hybrid", "keyword"):
        ratios = [measure_throughput(mode, 2) / measure_throughput(mode, 1) for _ in range(6)]
        print(f"speedup of two search threads over one, {mode}: {median(ratios[1:]):.2f}x")


def report_writes(collection: gnomon.Collection, corpus: Corpus) -> None:
    sample_count = 200
    indices = range(0, len(corpus.texts), len(corpus.texts) // sample_count)
    times: dict[str, list[float]] = {"add": [], "replace": [], "delete": [], "next search": []}
    for i in indices:
        text, metadata = corpus.texts[i], corpus.metadata[i]
        times["add"].append(time_call(collection.upsert, f"new{i}", f"New {text}", metadata))
        times["replace"].append(time_call(collection.upsert, str(i), f"Now {text}", metadata))
        times["delete"].append(time_call(collection.delete, str(i + 1)))
        times["next search"].append(
            time_call(partial(collection.search, where=metadata), "a storm")
        )
    rows = [
        [
            name,
            *(
                f"{sorted(values)[rank] * 1e3:.1f}"
                for rank in (sample_count // 2, -sample_count // 100, -1)
            ),
        ]
        for name, values in times.items()
    ]
    print_table(["one document, ms", "median", "p99", "max"], rows)


def report_cli_latency(path: Path, queries: list[str]) -> None:
    for options in (["--mode", "hybrid"], ["--mode", "vector"], ["--where", '{"tenant": 3}']):
        times = [time_command("search", query, path, *options) for query in queries[:20]]
        print(f"gnomon search process, {' '.join(options)}:", end=" ")
        print(f"median {median(times) * 1e3:.0f} ms, max {max(times[1:]) * 1e3:.0f} ms")


def create_collection(path: Path, model: Path, corpus: Corpus) -> gnomon.Collection:
    collection = gnomon.Collection(path, model, device="cpu")
    start, batch_size = time.perf_counter(), 100_000
    for offset in range(0, len(corpus.texts), batch_size):
        texts = corpus.texts[offset : offset + batch_size]
        ids = map(str, range(offset, offset + len(texts)))
        collection.upsert(ids, texts, corpus.metadata[offset : offset + batch_size])
    throughput = len(corpus.texts) / (time.perf_counter() - start)
    byte_count = sum(file.stat().st_size for file in path.parent.glob(path.name + "*"))
    print(f"\n{len(corpus.texts):,} passages:", end=" ")
    print(f"upsert {throughput:,.0f} passages/s; {byte_count / 1e6:,.0f} MB on disk")
    return collection


def report_million_passages(work_directory: Path, model: Path, queries: list[str]) -> None:
    corpus, path = Corpus(10**6), work_directory / "million.db"
    collection = create_collection(path, model, corpus)
    report_cli_latency(path, queries)
    report_filters(collection, corpus)
    report_thread_scaling(path, queries)
    report_writes(collection, corpus)


def report_baselines(work_directory: Path, model: Path, queries: list[str]) -> None:
    corpus = Corpus(200_000)
    collection = create_collection(work_directory / "compared.db", model, corpus)
    vectors = collection.embedder.embed(corpus.texts)
    baselines: list[Baseline] = [
        baseline_class(work_directory, corpus, vectors)
        for baseline_class in (LanceBaseline, ChromaBaseline)
    ]
    query_vectors = dict(zip(queries, collection.embedder.embed(queries), strict=True))
    rows = []
    for name, where in {"none": None, **corpus.filters}.items():
        search = partial(collection.search, k=K, mode="vector", where=where)
        expected = {query: {hit.id for hit in search(query)} for query in queries}
        cells, best_latency = [], float("inf")
        for baseline in baselines:
            results = []
            for setting, search_baseline in baseline.list_searches(where, K):
                times, match_count = [], 0
                for query in queries:
                    start = time.perf_counter()
                    ids = search_baseline(query_vectors[query])
                    times.append(time.perf_counter() - start)
                    match_count += len(expected[query].intersection(ids))
                recall = match_count / (K * len(queries))
                results.append((-min(recall, MIN_RECALL), median(times) * 1e3, recall, setting))
                # A larger ef_search would only increase latency.
                if recall >= MIN_RECALL and isinstance(baseline, ChromaBaseline):
                    break
            _, latency, recall, setting = min(results)
            cells.append(f"{latency:.1f} ms at recall {recall:.3f} ({setting})")
            if recall >= MIN_RECALL:
                best_latency = min(best_latency, latency)
        latency = measure_latency(search, queries)
        rows.append([name, f"{latency:.2f} ms", *cells, f"{best_latency / latency:.1f}x"])
    print_table(["filter", "gnomon, exact", "LanceDB", "Chroma", "speedup"], rows)
    report_filters(collection, corpus)
    report_thread_scaling(work_directory / "compared.db", queries * 4)


def main() -> None:
    sections = ["indexing", "million", "baselines"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=sections, default=sections)
    sections = parser.parse_args().parts
    print_system_info()
    queries = load_xquad("en")[1][::30]
    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory)
        model = create_static_model(work_directory / "model")
        if "indexing" in sections:
            report_indexing(work_directory)
        if "million" in sections:
            report_million_passages(work_directory, model, queries)
        if "baselines" in sections:
            report_baselines(work_directory, model, queries)


if __name__ == "__main__":
    main()
