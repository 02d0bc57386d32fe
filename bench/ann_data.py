"""Datasets for the approximate search benchmark. Embeddings are computed once and cached."""

import gzip
import json
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import gnomon

from .common import CACHE_DIRECTORY, MINILM, get_corpus_path, load_passages, load_xquad
from .quality_data import fetch_package
from .search_data import Vectors, normalize_in_place

ANN_CACHE_DIRECTORY = CACHE_DIRECTORY / "ann"
QUERY_COUNT = 1000
E5 = "intfloat/e5-small-v2"


@dataclass(frozen=True)
class Dataset:
    """All vectors have unit length, so cosine, inner product and L2 rank them alike."""

    rows: Vectors
    # [QUERY_COUNT, dimension] by query kind: "held-out" (distributed as the rows) or "questions".
    queries: dict[str, Vectors]


def load_sentences() -> list[str]:
    """Returns 131,000 distinct sentences of the books and of SciFact's abstracts, shuffled."""
    lines = get_corpus_path("data/scifact/corpus.jsonl").read_text().splitlines()
    documents = load_passages() + [json.loads(line)["text"] for line in lines]
    sentences = (
        sentence
        for document in documents
        for sentence in re.split(r"(?<=[.!?;”])\s+", " ".join(document.split()))
    )
    distinct = list(dict.fromkeys(sentence for sentence in sentences if len(sentence) >= 20))
    random.Random(0).shuffle(distinct)
    return distinct[:131_000]


def fetch_debian_data(package: str, version: str, subdirectory: str) -> Path:
    source = {"registry": "debian", "package": package, "version": version, "root": "usr/share"}
    return fetch_package(source, ANN_CACHE_DIRECTORY) / subdirectory


def read_wordnet_clauses() -> Iterator[str]:
    """Yields the definitions and examples of Princeton University's WordNet 3.0."""
    for path in sorted(fetch_debian_data("wordnet-base", "1:3.0-37", "wordnet").glob("data.*")):
        for line in path.read_text().splitlines():
            yield from line.partition(" | ")[2].split(";")


def read_gcide_clauses() -> Iterator[str]:
    """Yields the clauses of the GNU Collaborative International Dictionary of English."""
    path = fetch_debian_data("dict-gcide", "0.48.5+nmu2", "dictd") / "gcide.dict.dz"
    for paragraph in gzip.decompress(path.read_bytes()).decode("latin-1").split("\n\n"):
        # Removes the headword line, etymologies, source tags and the authors of quotations.
        text = re.sub(r"\[[^\]]*\]|--\s*[A-Z].*", "", paragraph)
        text = re.sub(r"^\S.*|[{}]|\([A-Z][^)]*\.\)", "", text, flags=re.MULTILINE)
        yield from re.split(r"[.;:?!](?:\s|$)", text)


def load_definitions() -> list[str]:
    """Returns 370,000 distinct dictionary definitions and examples of 4 to 20 words, shuffled."""
    distinct: dict[str, str] = {}
    for clause in (*read_wordnet_clauses(), *read_gcide_clauses()):
        text = re.sub(r"^(as|also|hence), ", "", " ".join(clause.split()).strip('" '))
        if 4 <= len(text.split()) <= 20 and re.fullmatch(r"[A-Za-z][\w ,'()-]+", text):
            distinct.setdefault(re.sub(r"\W", "", text.lower()), text)
    return random.Random(0).sample(list(distinct.values()), 370_000)


def load_questions() -> list[str]:
    """Returns XQuAD's questions, which are on other subjects than the rows."""
    return random.Random(0).sample(load_xquad("en")[1], QUERY_COUNT)


def embed_cached(
    name: str, model: str, load_texts: Callable[[], list[str]], prefix: str = ""
) -> Vectors:
    cache_path = ANN_CACHE_DIRECTORY / f"{name}.npy"
    if not cache_path.exists():
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        embedder = gnomon.Embedder(model, precision="int8", device="cpu")
        gnomon.write_npy(cache_path, embedder.embed(load_texts(), prefix=prefix))
    return gnomon.read_npy(cache_path)


def split_held_out(vectors: Vectors, **other_queries: Vectors) -> Dataset:
    return Dataset(vectors[:-QUERY_COUNT], {"held-out": vectors[-QUERY_COUNT:], **other_queries})


def load_minilm(include_definitions: bool) -> Dataset:
    vectors = embed_cached("minilm-sentences", MINILM, load_sentences)
    if include_definitions:
        definitions = embed_cached("minilm-definitions", MINILM, load_definitions)
        vectors = np.concatenate([vectors, definitions])
        vectors = vectors[np.random.default_rng(0).permutation(len(vectors))]
    questions = embed_cached("minilm-questions", MINILM, load_questions)
    return split_held_out(vectors, questions=questions)


def load_e5() -> Dataset:
    vectors = embed_cached("e5-definitions", E5, lambda: load_definitions()[:101_000], "passage: ")
    questions = embed_cached("e5-questions", E5, load_questions, "query: ")
    return split_held_out(vectors, questions=questions)


def generate_clustered(row_count: int, dimension: int) -> Dataset:
    """Samples a mixture of 1,000 Gaussians of rank 16 with log-normal weights, plus noise.

    All components lie in one subspace of 32 dimensions, and their radii exceed the spread of
    their means, so they overlap.
    """
    component_count, component_rank, subspace_rank = 1000, 16, 32
    generator = np.random.default_rng(0)
    basis = np.linalg.qr(generator.standard_normal((dimension, subspace_rank)))[0].T
    weights = generator.lognormal(size=component_count)
    sizes = generator.multinomial(row_count + QUERY_COUNT, weights / weights.sum())
    vectors = generator.standard_normal((sizes.sum(), dimension), np.float32)
    vectors *= 0.1
    for row_indices in np.split(generator.permutation(len(vectors)), sizes.cumsum()[:-1]):
        mean = 0.6 * generator.standard_normal(subspace_rank)
        loadings = generator.normal(0, component_rank**-0.5, (component_rank, subspace_rank))
        factors = generator.standard_normal((len(row_indices), component_rank))
        vectors[row_indices] += (mean + factors @ loadings) @ basis
    return split_held_out(normalize_in_place(vectors))


DATASETS: dict[str, Callable[[], Dataset]] = {
    "minilm-130k": lambda: load_minilm(include_definitions=False),
    "minilm-500k": lambda: load_minilm(include_definitions=True),
    "e5-100k": load_e5,
    "clustered-2M": lambda: generate_clustered(2_000_000, 128),
}
