"""Keyword search over 1M passages against tantivy and bm25s: index build and top-10 latency."""

import argparse
import random
import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import mean, median

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file

import gnomon

from .collection_data import Corpus
from .common import CACHE_DIRECTORY, MINILM, load_xquad, print_system_info, print_table, time_call
from .keywords_baselines import Bm25sBaseline, TantivyBaseline, split_words
from .results import FASTEST, record_result

K = 10
DEFAULT_PASSAGE_COUNT = 10**6
QUERY_COUNT = 100
WARM_UP_QUERY_COUNT = 1000
CHECKED_QUERY_COUNT = 40
BATCH_SIZE = 100_000


def create_tiny_model(directory: Path) -> Path:
    """Writes a random static model of dimension 8, so that vectors cost little."""
    directory.mkdir(parents=True)
    shutil.copy(hf_hub_download(MINILM, "tokenizer.json"), directory)
    table = np.random.default_rng(0).standard_normal((30522, 8), np.float32)
    save_file({"embeddings": table}, directory / "model.safetensors")
    (directory / "config.json").write_text('{"model_type": "model2vec", "normalize": true}')
    return directory


def upsert_texts(directory: Path, texts: list[str]) -> None:
    collection = gnomon.Collection(directory / "c.db", directory / "model", device="cpu")
    for offset in range(0, len(texts), BATCH_SIZE):
        batch = texts[offset : offset + BATCH_SIZE]
        collection.upsert(map(str, range(offset, offset + len(batch))), batch)


def discard_postings(path: Path) -> None:
    """Marks every segment as outdated, so that the next write rebuilds it."""
    with closing(sqlite3.connect(path)) as database:
        database.executescript("DELETE FROM postings; UPDATE segments SET analyzer_version = 0")


def report_build(directory: Path, texts: list[str], round_count: int) -> None:
    times: dict[str, list[tuple[float, float]]] = {}

    def measure_build(name: str, build: Callable[[], object]) -> None:
        start_cpu_time = time.process_time()
        wall_time = time_call(build)
        times.setdefault(name, []).append((wall_time, time.process_time() - start_cpu_time))

    shutil.rmtree(directory, ignore_errors=True)
    create_tiny_model(directory / "model")
    measure_build("gnomon, whole upsert", partial(upsert_texts, directory, texts))
    build_tantivy = partial(TantivyBaseline.build_index, directory / "tantivy", texts)
    for _ in range(round_count):
        discard_postings(directory / "c.db")
        collection = gnomon.Collection(directory / "c.db", device="cpu")
        measure_build("gnomon, index", partial(collection.delete, "missing id"))
        del collection
        measure_build("tantivy, index", partial(build_tantivy, stores_text=False))
    measure_build("tantivy, index and text", partial(build_tantivy, stores_text=True))
    measure_build("bm25s, index", partial(Bm25sBaseline.build_index, directory / "bm25s", texts))
    print_table(
        [f"build, {len(texts):,} passages", "wall s", "CPU s"],
        (
            [name, *(f"{median(column):.2f}" for column in zip(*samples, strict=True))]
            for name, samples in times.items()
        ),
    )
    print(
        "gnomon, index: reads the stored passages, analyzes them, writes the postings and the",
        "vector files, and commits durably.\ngnomon, whole upsert: also splits, embeds and stores.",
        "\ntantivy, index: add_document from Python, commit and merges, with no stored field.",
    )


def create_queries(texts: list[str]) -> dict[str, list[str]]:
    """Returns 2 * QUERY_COUNT queries of each kind. The first half is for warm-up."""
    generator = random.Random(0)
    passages = [split_words(text) for text in generator.sample(texts, 10_000)]
    counts = Counter(word for words in passages for word in words)
    common_words = [word for word, _ in counts.most_common(100)]
    content_words = [sorted(set(words).difference(common_words)) for words in passages]

    def sample_queries(word_lists: list[list[str]], word_count: int) -> list[str]:
        word_lists = [words for words in word_lists if len(words) >= word_count]
        return [
            " ".join(generator.sample(generator.choice(word_lists), word_count))
            for _ in range(2 * QUERY_COUNT)
        ]

    return {
        "XQuAD questions": generator.sample(load_xquad("en")[1], 2 * QUERY_COUNT),
        "1 content word": sample_queries(content_words, 1),
        "3 content words": sample_queries(content_words, 3),
        "1 common word": sample_queries([common_words], 1),
        "4 common words": sample_queries([common_words], 4),
        "a whole passage": generator.sample(texts, 2 * QUERY_COUNT),
    }


def report_search(directory: Path, texts: list[str], clock: Callable[[], float]) -> None:
    collection = gnomon.Collection(directory / "c.db", device="cpu", threads=1)
    tantivy = TantivyBaseline(directory / "tantivy")
    bm25s = Bm25sBaseline(directory / "bm25s", texts)
    searches: dict[str, Callable[[str, int], list[str]]] = {
        "gnomon": lambda query, k: [
            hit.text for hit in collection.search(query, k, mode="keyword")
        ],
        "tantivy": tantivy.search_texts,
        "bm25s": bm25s.search_texts,
        "tantivy, no text": tantivy.search_addresses,
    }
    text_indices = {text: index for index, text in enumerate(texts)}

    def measure_search(search: Callable[[str, int], object], query: str) -> float:
        start = clock()
        search(query, K)
        return clock() - start

    def compare_scores(name: str, query: str) -> float:
        """Returns the score of an engine's hits over that of the best, by exhaustive BM25."""
        scores = bm25s.score_passages(query)
        total = scores[[text_indices[text] for text in searches[name](query, K)]].sum()
        best_total = np.partition(scores, -K)[-K:].sum()
        return float(total / best_total) if best_total > 0 else 1.0

    # Rare words bring each index into memory: gnomon reads postings from SQLite on first use.
    generator = random.Random(1)
    vocabulary = sorted(set(split_words(" ".join(texts[:10_000]))))
    warm_up_queries = [
        " ".join(generator.sample(vocabulary, 4)) for _ in range(WARM_UP_QUERY_COUNT)
    ]
    for name, search in searches.items():
        warm_up_times = [measure_search(search, query) for query in warm_up_queries]
        print(f"{name}, warm-up: first query {warm_up_times[0] * 1e3:.1f} ms,", end=" ")
        print(f"median of the next 100 {median(warm_up_times[1:101]) * 1e3:.2f} ms")

    latency_rows, accuracy_rows = [], []
    for kind, queries in create_queries(texts).items():
        times: dict[str, list[float]] = {name: [] for name in searches}
        # The engines take turns in batches, so that each runs with its own data in the CPU's cache.
        for offset in range(0, len(queries), 50):
            for name, search in searches.items():
                times[name] += [
                    measure_search(search, query) for query in queries[offset : offset + 50]
                ]
        latencies = {name: median(values[QUERY_COUNT:]) for name, values in times.items()}
        speedup = min(latencies["tantivy"], latencies["bm25s"]) / latencies["gnomon"]
        if len(texts) == DEFAULT_PASSAGE_COUNT:
            record_result(
                "keywords",
                ["keywords", kind],
                unit="ms",
                gnomon=latencies["gnomon"] * 1e3,
                baselines={name: latencies[name] * 1e3 for name in ("tantivy", "bm25s")},
                speedups={FASTEST: speedup},
            )
        cells = (f"{latency * 1e3:.3f}" for latency in latencies.values())
        latency_rows.append([kind, *cells, f"{speedup:.1f}x"])
        checked_queries = queries[-CHECKED_QUERY_COUNT:]
        accuracy_rows.append(
            [kind]
            + [
                f"{mean(compare_scores(name, query) for query in checked_queries):.3f}"
                for name in ("gnomon", "tantivy")
            ]
        )
    print_table([f"top {K} with text, one thread, median ms", *searches, "speedup"], latency_rows)
    print_table(["score of the hits relative to bm25s's", "gnomon", "tantivy"], accuracy_rows)
    print("The analyzers differ in compound words and stemming, so a ratio can be below 1.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=DEFAULT_PASSAGE_COUNT)
    parser.add_argument("--rounds", type=int, default=3, help="index builds per engine")
    parser.add_argument("--reuse", action="store_true", help="search the last run's indexes")
    parser.add_argument("--cpu-time", action="store_true", help="for searches on a busy machine")
    arguments = parser.parse_args()
    print_system_info()
    texts = Corpus(arguments.passages).texts
    directory = CACHE_DIRECTORY / f"keywords-{arguments.passages}"
    if not arguments.reuse:
        report_build(directory, texts, arguments.rounds)
    report_search(directory, texts, time.thread_time if arguments.cpu_time else time.perf_counter)


if __name__ == "__main__":
    main()
