"""Tests of `gnomon serve` on the loopback interface, with real HTTP clients."""

import http.client
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

import gnomon
from raw_http import wait_until
from server_support import run_server
from support import MINILM, get_cli_error

TEXTS = ["Cats purr.", "Dogs bark at strangers."]
SLOW_REQUEST = {"inputs": ["word " * 250] * 60}


def wait_for_requests(server, count):
    def count_requests():
        families = text_string_to_metric_families(server.send_request("/metrics")[1])
        return next(f.samples[0].value for f in families if f.name == "gnomon_requests_in_flight")

    wait_until(lambda: count_requests() >= count)


@pytest.fixture(scope="module")
def collection_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "c.db"
    gnomon.Collection(path, MINILM).upsert(["cat", "dog"], TEXTS, [{"legs": 4}, {"loud": True}])
    return path


@pytest.fixture(scope="module")
def server(collection_path):
    limits = ["--max-inputs", 100, "--max-body", 100_000]
    with run_server("--collection", collection_path, "--rerank", *limits) as server:
        yield server


@pytest.mark.parametrize("format_options", [{}, {"encoding_format": "float"}])
def test_openai_client_gets_embeddings(server, minilm, format_options):
    create = server.create_openai_client().embeddings.create
    response = create(model="m", input=TEXTS, **format_options)
    assert np.array_equal(np.float32([row.embedding for row in response.data]), minilm.embed(TEXTS))
    assert response.usage.total_tokens == len(minilm.tokenizer.encode_batch(TEXTS).ids)
    [truncated] = create(model="m", input=TEXTS[0], dimensions=16, **format_options).data
    expected = gnomon.Embedder(dimensions=16, device="cpu").embed(TEXTS[0])
    np.testing.assert_allclose(truncated.embedding, expected, atol=1e-6)
    for tokens in ([57668, 53901], [[57668, 53901]]):
        with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
            create(model="m", input=tokens)


def test_embed_and_rerank(server, minilm):
    status, vectors = server.send_request("/embed", {"inputs": TEXTS[0]})
    assert status == 200
    np.testing.assert_allclose(vectors, minilm.embed(TEXTS[:1]), atol=1e-6)
    logits = gnomon.Reranker(device="cpu").score("Who barks?", TEXTS)
    _, ranked = server.send_request("/rerank", {"query": "Who barks?", "texts": TEXTS})
    assert [hit["index"] for hit in ranked] == [1, 0]
    assert ranked[0]["score"] == pytest.approx(1 / (1 + np.exp(-logits[1])))
    raw_scores_request = {"query": "Who barks?", "documents": TEXTS, "top_n": 1, "raw_scores": True}
    assert server.send_request("/rerank", {**raw_scores_request, "return_text": True})[1] == [
        {"index": 1, "score": pytest.approx(logits[1]), "text": TEXTS[1]}
    ]


@pytest.mark.parametrize("prefix_source", ["options", "collection"])
def test_prompt_name_selects_the_prefix(tmp_path, minilm, prefix_source):
    arguments = ["--query-prefix", "q: ", "--document-prefix", "d: "]
    if prefix_source == "collection":
        gnomon.Collection(tmp_path / "c.db", MINILM, query_prefix="q: ", document_prefix="d: ")
        arguments = ["--collection", tmp_path / "c.db"]
    with run_server(*arguments) as server:
        for request, expected_text in [
            ({"prompt_name": "query"}, "q: cat"),
            ({"prompt_name": "document"}, "d: cat"),
            ({}, "cat"),
        ]:
            _, vectors = server.send_request("/embed", {"inputs": "cat", **request})
            np.testing.assert_allclose(vectors, minilm.embed([expected_text]), atol=1e-6)


def test_a_prefix_that_differs_from_the_collections_is_rejected(collection_path):
    arguments = ["--port", 0, "--collection", collection_path, "--query-prefix", "q: "]
    assert 'query_prefix is "q: ", but' in get_cli_error("serve", *arguments)


def test_search_sees_later_writes(server, collection_path):
    _, [hit] = server.send_request(
        "/search", {"query": "puppy", "where": {"legs": 4}, "rerank": True}
    )
    assert (hit["id"], hit["text"], hit["metadata"]) == ("cat", TEXTS[0], {"legs": 4})
    gnomon.Collection(collection_path).upsert("owl", "Owls hoot.")
    assert server.send_request("/search", {"query": "owls", "k": 1})[1][0]["id"] == "owl"
    assert server.send_request("/search", {"query": "owls", "under": []}) == (200, [])


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("/embed", b"{", 422, "not valid JSON"),
        ("/embed", {}, 422, "inputs is missing"),
        ("/embed", {"inputs": []}, 400, "empty"),
        ("/embed", {"inputs": ["a"] * 101}, 413, "limit is 100"),
        ("/embed", {"inputs": "a" * 100_000}, 413, "100000 bytes"),
        ("/embed", {"inputs": "a " * 300, "truncate": False}, 413, "256 tokens"),
        ("/embed", {"inputs": "a", "dimensions": 385}, 422, "384"),
        ("/rerank", {"query": "a", "texts": ["a " * 600], "truncate": False}, 422, "512"),
        ("/search", {"query": " "}, 422, "empty"),
        ("/search", {"query": "a", "mode": "fuzzy"}, 422, "hybrid"),
        ("/search", {"query": "a", "filter": {"legs": 2}}, 422, 'unknown key "filter"'),
        ("/search", b'{"query": "a", "where": {"legs": 2}, "where": {}}', 422, "twice"),
        ("/search", {"query": "a", "where": {"legs": {}}}, 422, "is empty"),
        ("/search?legs=2", {"query": "a"}, 422, "query string"),
        ("/search", {"query": "a", "under": {}}, 422, "list of paths"),
        ("/search", {"query": "a", "under": [""]}, 422, "is empty"),
        ("/embed", {"inputs": "a", "normalise": False}, 422, 'unknown key "normalise"'),
        ("/nothing", {}, 404, "Not Found"),
    ],
)
def test_error_responses_name_the_cause(server, route, body, status, message):
    actual_status, response = server.send_request(route, body)
    assert (actual_status, message in response["error"]) == (status, True), response


def test_unknown_host_or_origin_is_rejected(server):
    for headers in ({"Host": "example.com"}, {"Origin": "http://example.com"}, {"Origin": "null"}):
        assert server.send_request("/search", {"query": "cats"}, **headers)[0] == 403
    assert server.send_request("/search", {"query": "cats"}, Host="localhost:1")[0] == 200


def test_api_key_is_required_off_loopback_and_validated(server):
    assert "GNOMON_API_KEY" in get_cli_error("serve", "--host", "0.0.0.0")
    assert "in use" in get_cli_error("serve", "--port", server.url.rsplit(":")[-1])
    with run_server(GNOMON_API_KEY="secret") as secured_server:
        client = secured_server.create_openai_client("secret")
        assert client.embeddings.create(model="m", input="a").data
        for invalid_key in ("secre", "secretsecret"):
            client = secured_server.create_openai_client(invalid_key)
            with pytest.raises(openai.AuthenticationError):
                client.embeddings.create(model="m", input="a")
        assert secured_server.send_request("/metrics")[0] == 401
        assert secured_server.send_request("/health")[0] == 200


def test_connection_burst_is_served_concurrently(server):
    server.process.send_signal(signal.SIGSTOP)
    connections = [
        http.client.HTTPConnection(server.url.removeprefix("http://")) for _ in range(64)
    ]
    for connection in connections:
        connection.request("GET", "/health")
    server.process.send_signal(signal.SIGCONT)
    assert all(connection.getresponse().read() for connection in connections)
    # If any connection had been queued, the first would have been closed by the idle timeout.
    connections[0].request("GET", "/health")
    assert connections[0].getresponse().status == 200
    for connection in connections:
        connection.close()


def test_full_queue_returns_429_and_sigterm_drains_requests():
    with run_server("--max-requests", 2, "--threads", 1) as server, ThreadPoolExecutor(2) as pool:
        responses = [pool.submit(server.send_request, "/embed", SLOW_REQUEST) for _ in range(2)]
        wait_for_requests(server, 2)
        assert server.send_request("/embed", {"inputs": "a"})[0] == 429
        server.process.send_signal(signal.SIGTERM)
        assert [len(response.result()[1]) for response in responses] == [60, 60]
        assert server.process.wait() == 0
