"""Retrieval quality on XQuAD and embedding speed of published models, at the default precision."""

import argparse
from functools import partial
from statistics import fmean, median
from typing import Any

import gnomon

from .common import MINILM, load_xquad, print_system_info, time_call
from .quality import compute_ndcg
from .quality_data import load_xquad_queries
from .results import record_result

# Each model's keywords for `Embedder`.
MODELS: dict[str, dict[str, Any]] = {
    MINILM: {},
    "intfloat/e5-small-v2": {"query_prefix": "query: ", "document_prefix": "passage: "},
    "ibm-granite/granite-embedding-small-english-r2": {},
    "sentence-transformers/all-mpnet-base-v2": {},
    "ibm-granite/granite-embedding-97m-multilingual-r2": {},
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": {},
}
# By paragraph language, the question languages and their column headings.
ENGLISH_TASKS = {"en": {"en": "English"}}
MULTILINGUAL_TASKS = {
    "en": {"en": "English", "de": "German on English", "zh": "Chinese on English"},
    "ru": {"ru": "Russian"},
    "zh": {"zh": "Chinese"},
}
TIMED_TEXT_COUNT = 24
ROUND_COUNT = 3


def report_figure(job: list[str], value: float, unit: str = "") -> None:
    print(f"{job[1]}, {job[2]}: {value:.3f} {unit}", flush=True)
    record_result("models", job, unit=unit, gnomon=value)


def report_quality(name: str, embedder: gnomon.Embedder) -> None:
    # MiniLM is a default model, so it also shows how an English model does in other languages.
    tasks = MULTILINGUAL_TASKS if "multilingual" in name or name == MINILM else ENGLISH_TASKS
    for paragraph_language, columns in tasks.items():
        index = gnomon.Index(embedder.embed_document(load_xquad(paragraph_language)[0]))
        for question_language, column in columns.items():
            questions, relevant_ids = zip(*load_xquad_queries(question_language)[1], strict=True)
            rankings = index.search(embedder.embed_query(questions)).ids.astype(str).tolist()
            ndcg = fmean(map(compute_ndcg, rankings, relevant_ids))
            report_figure(["model-quality", name.split("/")[1], column], ndcg)


def report_speed(name: str, embedder: gnomon.Embedder) -> None:
    paragraphs, questions = (texts[:TIMED_TEXT_COUNT] for texts in load_xquad("en"))
    embed_paragraphs = partial(embedder.embed_document, paragraphs)
    batch_seconds = median(time_call(embed_paragraphs) for _ in range(ROUND_COUNT))
    query_seconds = median(time_call(embedder.embed_query, question) for question in questions)
    job = ["model-speed", name.split("/")[1]]
    report_figure([*job, "Paragraphs per second"], len(paragraphs) / batch_seconds)
    report_figure([*job, "One query"], query_seconds * 1e3, "ms")


def main() -> None:
    reports = {"quality": report_quality, "speed": report_speed}
    parser = argparse.ArgumentParser(prog="./dev bench models", description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(reports), help="default: both")
    report_names = parser.parse_args().names or list(reports)
    print_system_info()
    for name, options in MODELS.items():
        embedder = gnomon.Embedder(name, device="cpu", **options)
        for report_name in report_names:
            reports[report_name](name, embedder)


if __name__ == "__main__":
    main()
