"""Constants and helpers for the tests of the server's routes."""

import numpy as np

QUERY = "which animal barks"
TEXTS = ["cats purr on the sofa", "dogs bark at night", "owls hoot"]
PROMPTS = {"query": "find ", "passage": "text "}
MAX_LENGTH = 64
LONG_TEXT = "a " * MAX_LENGTH
DIMENSION = 32
MAX_INPUT_COUNT = 50


def normalize_rows(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def compute_expected_ranking(reranker, texts, query=QUERY):
    """Returns (index, sigmoid score) pairs, best first."""
    return sorted(
        enumerate(reranker.predict([(query, text) for text in texts])), key=lambda pair: -pair[1]
    )
