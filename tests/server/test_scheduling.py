"""The order, batching and cancellation of the server's requests."""

import select
import signal
import socket

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import gnomon
from raw_http import format_header, run_raw_server, wait_until
from support import MINILM

LONG_TEXT = "word " * 300
# This takes MiniLM many seconds. The tests cancel it.
BULK_REQUEST = {"inputs": [LONG_TEXT] * 2048}
MEDIUM_REQUEST = {"inputs": [LONG_TEXT] * 40}


@pytest.fixture(scope="module")
def server():
    with run_raw_server("--rerank") as server:
        yield server


def has_response(connection):
    poller = select.poll()
    poller.register(connection.socket, select.POLLIN)
    return bool(poller.poll(0))


def start_bulk_request(server):
    batch_count = server.get_metric("batches_total")
    connection = server.start_post("/embed", BULK_REQUEST)
    wait_until(lambda: server.get_metric("batches_total") > batch_count)
    return connection


def test_short_requests_overtake_a_long_one_and_share_batches(server, minilm):
    texts = [f"text {i}" for i in range(100)]
    bulk = start_bulk_request(server)
    batch_count = server.get_metric("batches_total")
    connections = [server.start_post("/embed", {"inputs": text}) for text in texts]
    vectors = [connection.read_response().json()[0] for connection in connections]
    assert server.get_metric("batches_total") - batch_count < len(texts) / 2
    assert not has_response(bulk)
    bulk.close()
    np.testing.assert_allclose(vectors, minilm.embed(texts), atol=1e-6)
    server.wait_for_requests(0)


def test_results_do_not_depend_on_the_micro_batches(server):
    texts = [f"{i} {LONG_TEXT[: 60 * i]}" for i in range(16)]
    connections = [server.start_post("/embed", {"inputs": texts[i:]}) for i in range(3)]
    expected = [server.post("/embed", {"inputs": text}).json()[0] for text in texts]
    for i, connection in enumerate(connections):
        assert connection.read_response().json() == expected[i:]


def test_prompt_is_excluded_from_pooling_if_the_model_says_so(tiny_bert, tmp_path):
    pipeline = [modules.Transformer(str(tiny_bert)), modules.Pooling(36, include_prompt=False)]
    model = SentenceTransformer(modules=pipeline, device="cpu", prompts={"query": "find "})
    model.save(str(tmp_path), create_model_card=False)
    with run_raw_server("-m", tmp_path, "--precision", "f32") as server:
        vectors = server.post("/embed", {"inputs": "cat", "prompt_name": "query"}).json()
    expected = model.encode_query(["cat"], normalize_embeddings=True)
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_rerank_indices_span_micro_batches(server):
    texts = [f"{i} {LONG_TEXT[:200]}" for i in range(40)]
    request = {"query": "seven", "texts": texts, "raw_scores": True}
    scores = {hit["index"]: hit["score"] for hit in server.post("/rerank", request).json()}
    expected = gnomon.Reranker(device="cpu").score("seven", texts)
    assert np.array_equal(np.float32([scores[i] for i in range(len(texts))]), expected)
    texts[37] = LONG_TEXT * 3
    assert "text 37 " in server.post("/rerank", request | {"truncate": False}).json()["error"]


def test_invalid_request_does_not_fail_its_batch(server):
    bulk = start_bulk_request(server)
    connections = [
        server.start_post("/rerank", {"query": "a", "texts": [text], "truncate": False})
        for text in ("a", "," * 600, "b")
    ]
    assert [connection.read_response().status // 100 for connection in connections] == [2, 4, 2]
    bulk.close()
    server.wait_for_requests(0)


def test_long_rerank_does_not_block_a_short_request(server):
    bulk = server.start_post("/rerank", {"query": "a", "texts": [LONG_TEXT] * 2048})
    server.wait_for_requests(1)
    assert server.post("/embed", {"inputs": "a"}).status == 200
    assert server.post("/rerank", {"query": "a", "texts": ["b"]}).status == 200
    assert not has_response(bulk)
    bulk.close()
    server.wait_for_requests(0)


def test_long_request_completes_under_a_backlog_of_short_ones(server):
    short_requests = [server.start_post("/embed", {"inputs": LONG_TEXT}) for _ in range(400)]
    assert server.post("/embed", {"inputs": [LONG_TEXT] * 10}).status == 200
    assert not has_response(short_requests[-1])
    for connection in short_requests:
        connection.close()
    server.wait_for_requests(0)


def test_overlapping_batches_return_each_request_its_own_vectors(server, minilm):
    requests = [[f"text {i} of request {j}" for i in range(j % 9 + 1)] for j in range(60)]
    connections = [server.start_post("/embed", {"inputs": texts}) for texts in requests]
    for texts, connection in zip(requests, connections, strict=True):
        vectors = connection.read_response().json()
        np.testing.assert_allclose(vectors, minilm.embed(texts), atol=1e-6)


def test_small_writes_overtake_large_ones(tmp_path):
    arguments = ["--collection", tmp_path / "c.db", "-m", MINILM, "--writable", "--threads", 1]
    documents = [{"id": str(i), "text": f"{i} {LONG_TEXT}"} for i in range(2048)]
    with run_raw_server(*arguments) as server:
        # More than the number of writes that can run concurrently.
        large_writes = [server.start_post("/upsert", {"documents": documents}) for _ in range(5)]
        server.wait_for_requests(5)
        report = server.post("/upsert", {"documents": [{"id": "small", "text": "a"}]}).json()
        assert report["added"] == 1
        assert server.post("/delete", {"ids": ["small"]}).json() == {"removed": 1}
        assert not any(map(has_response, large_writes))


def test_disconnect_cancels_running_and_queued_requests(server):
    cancelled_metric = 'requests_total{route="/embed",status="499"}'
    cancelled_count = server.get_metric(cancelled_metric)
    running, queued = start_bulk_request(server), server.start_post("/embed", BULK_REQUEST)
    server.wait_for_requests(2)
    queued.close()
    server.wait_for_requests(1)
    assert not has_response(running)
    running.close()
    server.wait_for_requests(0)
    assert server.get_metric(cancelled_metric) == cancelled_count + 2


def test_half_closed_client_gets_its_response(server):
    connection = server.start_post("/embed", {"inputs": [LONG_TEXT] * 8})
    connection.socket.shutdown(socket.SHUT_WR)
    assert len(connection.read_response().json()) == 8


def test_connection_burst_is_served(server):
    server.process.send_signal(signal.SIGSTOP)
    request = format_header("GET /health HTTP/1.1")
    connections = [server.connect().send(request) for _ in range(100)]
    server.process.send_signal(signal.SIGCONT)
    assert {connection.read_response().status for connection in connections} == {200}


def test_full_queue_returns_429_and_sigterm_drains_requests():
    with run_raw_server("--max-requests", 2, "--threads", 1) as server:
        bulk, medium = start_bulk_request(server), server.start_post("/embed", MEDIUM_REQUEST)
        server.wait_for_requests(2)
        response = server.post("/embed", {"inputs": "a"})
        assert (response.status, response.headers["Retry-After"]) == (429, "1")
        server.process.send_signal(signal.SIGTERM)
        bulk.close()
        assert len(medium.read_response().json()) == len(MEDIUM_REQUEST["inputs"])
        assert server.process.wait() == 0


def test_shutdown_timeout_cancels_running_requests():
    with run_raw_server("--shutdown-timeout", 1, "--threads", 1) as server:
        bulk = start_bulk_request(server)
        server.process.send_signal(signal.SIGTERM)
        response = bulk.read_response()
        assert (response.status, "--shutdown-timeout" in response.json()["error"]) == (503, True)
        assert server.process.wait() == 0
