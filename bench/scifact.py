"""Checks each precision's vectors and nDCG@10 on BEIR's SciFact against sentence-transformers."""

import argparse
import statistics
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer

import gnomon

from .common import MINILM
from .quality import compute_ndcg
from .quality_data import load_scifact_queries, load_scifact_records


def compare_precisions(model: str, precisions: list[Any], device: str) -> None:
    """Embeds each abstract as one vector, truncated to the model's max_length."""
    queries, relevant_ids = zip(*load_scifact_queries(), strict=True)
    documents = load_scifact_records("corpus.jsonl")
    texts = [*queries, *(f"{document['title']} {document['text']}" for document in documents)]
    reference = SentenceTransformer(model, device=device, model_kwargs={"dtype": torch.float32})
    expected = reference.encode(texts, batch_size=8, normalize_embeddings=True)

    def print_scores(name: str, vectors: NDArray[np.float32]) -> None:
        scores = vectors[: len(queries)] @ vectors[len(queries) :].T
        rankings = ([documents[i]["_id"] for i in row] for row in np.argsort(-scores)[:, :10])
        ndcg = statistics.fmean(map(compute_ndcg, rankings, relevant_ids))
        cosines = (vectors * expected).sum(1)
        print(f"{name:<24}{ndcg:>8.5f}{cosines.mean():>13.6f}{cosines.min():>16.6f}", flush=True)

    print(f"{model}\n{'':<24} nDCG@10  mean cosine  minimum cosine")
    print_scores("sentence-transformers", expected)
    for precision in precisions:
        embedder = gnomon.Embedder(model, device=device, precision=precision, normalize=True)
        print_scores(f"gnomon, {embedder.precision}", embedder.embed(texts))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench scifact", description=__doc__)
    parser.add_argument("--models", nargs="+", default=[MINILM])
    parser.add_argument("--precisions", nargs="+", default=["auto", "int8"])
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    for model in arguments.models:
        compare_precisions(model, arguments.precisions, arguments.device)


if __name__ == "__main__":
    main()
