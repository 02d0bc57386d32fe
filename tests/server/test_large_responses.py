"""Responses with many high-dimensional vectors."""

import base64
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import gnomon
from collection_support import generate_texts
from raw_http import format_post, run_raw_server, wait_until

DIMENSION = 20_000
MAX_TEXT_COUNT = 2048 * 16384 // DIMENSION
TEXTS = generate_texts(MAX_TEXT_COUNT + 1, word_count=1)


@pytest.fixture(scope="module")
def model(letter_model, tmp_path_factory):
    directory = shutil.copytree(letter_model, tmp_path_factory.mktemp("wide") / "model")
    path = directory / "model.safetensors"
    shape = len(load_file(path)["embeddings"]), DIMENSION
    save_file({"embeddings": np.random.default_rng(0).standard_normal(shape, np.float32)}, path)
    return directory


@pytest.fixture(scope="module")
def server(model):
    with run_raw_server("-m", model) as server:
        yield server


def test_the_largest_response_has_bounded_memory(server, model):
    initial_mb = server.get_peak_rss_mb()
    request = {"input": TEXTS[:MAX_TEXT_COUNT], "encoding_format": "base64"}
    rows = server.post("/v1/embeddings", request).json()["data"]
    # The vectors take 134 MB, and the response 179 MB.
    assert server.get_peak_rss_mb() - initial_mb < 200
    assert [row["index"] for row in rows] == list(range(MAX_TEXT_COUNT))
    vectors = [np.frombuffer(base64.b64decode(row["embedding"]), "<f4") for row in rows[::100]]
    expected = gnomon.Embedder(model).embed(request["input"][::100])
    np.testing.assert_allclose(vectors, expected, atol=1e-6)


def test_a_connection_is_reusable_after_a_response_in_chunks(server, model):
    connection = server.start_post("/embed", {"inputs": TEXTS[:60]})
    connection.send(format_post("/embed", {"inputs": TEXTS[59]}))
    vectors = connection.read_response().json()
    np.testing.assert_allclose(vectors, gnomon.Embedder(model).embed(TEXTS[:60]), atol=1e-6)
    assert connection.read_response().json() == vectors[59:]


def test_an_aborted_response_is_counted_as_499(server):
    def count_requests():
        return [
            server.get_metric(f'requests_total{{route="/embed",status="{status}"}}')
            for status in (200, 499)
        ]

    completed_count, aborted_count = count_requests()
    # The response is far larger than the socket buffers.
    connection = server.start_post("/embed", {"inputs": TEXTS[:200]})
    assert connection.read_response(has_body=False).status == 200
    connection.close()
    wait_until(lambda: count_requests() != [completed_count, aborted_count])
    assert count_requests() == [completed_count, aborted_count + 1]


def test_vectors_beyond_the_memory_bound_are_rejected(server):
    response = server.post("/embed", {"inputs": TEXTS})
    assert response.status == 413
    assert f"the limit is {MAX_TEXT_COUNT} " in response.json()["error"]
