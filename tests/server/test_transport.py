"""The server's HTTP/1.x framing, timeouts, and connection and memory limits."""

import json
import resource
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gnomon
from raw_http import format_header, format_post, run_raw_server, wait_until

BODY = json.dumps({"inputs": "cat"}).encode()
HEALTH_REQUEST = format_header("GET /health HTTP/1.1")
MAX_BODY_BYTES = 8 << 20


def format_upload_header(*fields):
    return format_header("POST /embed HTTP/1.1", *fields)


@pytest.fixture(scope="module")
def server(letter_model):
    with run_raw_server("-m", letter_model) as server:
        yield server


@pytest.fixture(scope="module")
def assert_embedding(letter_model):
    embedder = gnomon.Embedder(letter_model)

    def assert_embedding(response, text="cat"):
        assert response.status == 200, response
        np.testing.assert_allclose(response.json(), embedder.embed([text]), atol=1e-6)

    return assert_embedding


@pytest.mark.parametrize("segment_size", [1, 7, 1000])
def test_chunked_body(server, assert_embedding, segment_size):
    request = format_upload_header("Transfer-Encoding: chunked")
    for chunk in (BODY[:5], BODY[5:]):
        request += b"%x;name=value\r\n%s\r\n" % (len(chunk), chunk)
    request += b"0\r\nTrailer-Field: 1\r\n\r\n"
    connection = server.connect()
    connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for offset in range(0, len(request), segment_size):
        connection.send(request[offset : offset + segment_size])
        assert server.get("/health").status == 200  # The server has now read the segment.
    assert_embedding(connection.read_response())
    assert connection.send(HEALTH_REQUEST).read_response().status == 200


def test_expect_continue(server, assert_embedding):
    def send_header(size):
        header = format_upload_header("Expect: 100-continue", f"Content-Length: {size}")
        return server.connect().send(header)

    connection = send_header(len(BODY))
    assert connection.read_response().status == 100
    assert_embedding(connection.send(BODY).read_response())
    assert send_header(MAX_BODY_BYTES + 1).read_response().status == 413


def test_pipelined_responses_keep_their_order(server, assert_embedding):
    texts = [f"text {i}" for i in range(50)]
    head_request = format_header("HEAD /health HTTP/1.1")
    requests = [format_post("/embed", {"inputs": text}) + b"\r\n" + head_request for text in texts]
    connection = server.connect().send(b"".join(requests))
    health_size = len(server.get("/health").body)
    for text in texts:
        assert_embedding(connection.read_response(), text)
        assert int(connection.read_response(False).headers["Content-Length"]) == health_size


def test_http_1_0_closes_unless_keep_alive_is_requested(server, assert_embedding):
    connection = server.connect().send(b"GET /health HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
    assert connection.read_response().headers["Connection"] == "keep-alive"
    connection.send(b"POST /embed HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY))
    assert_embedding(connection.read_response())
    assert connection.read_until_closed() == b""


def test_absolute_target_determines_the_host(server, assert_embedding):
    assert_embedding(server.post("http://localhost/embed", BODY))
    assert server.post("http://example.com/embed", BODY).status == 403


@pytest.mark.parametrize(
    ("request_bytes", "status", "message"),
    [
        (b"\x16\x03\x01 hello\r\n\r\n", 400, "invalid HTTP request"),
        (format_upload_header("Content-Length: -1"), 400, "Content-Length"),
        (format_post("/embed", BODY, "Transfer-Encoding: chunked"), 400, "Transfer-Encoding"),
        (format_post("/embed", BODY, "Host: localhost"), 400, "Host is given twice"),
        (format_upload_header("Transfer-Encoding: chunked") + b"x\r\n", 400, "chunk"),
        (format_upload_header("Transfer-Encoding: gzip"), 501, "gzip"),
        (format_post("/embed", BODY, "Content-Encoding: gzip"), 415, "gzip"),
        (format_post("/embed", BODY, "Expect: other"), 417, "100-continue"),
        (format_post("/embed", BODY, "Cookie: " + "a" * 40_000), 431, "32768 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_request_ends_the_connection(server, request_bytes, status, message):
    connection = server.connect().send(request_bytes + HEALTH_REQUEST)
    response = connection.read_response()
    assert (response.status, message in response.json()["error"]) == (status, True), response
    assert connection.read_until_closed() == b""


def test_rejection_reaches_a_client_that_is_still_sending(server, letter_model):
    body = b" " * (MAX_BODY_BYTES + 1)
    assert server.post("/embed", body).status == 413
    assert server.post("/unknown", body).status == 404
    assert server.send_request(format_post("/embed", body, "Origin: null")).status == 403
    chunks = b"%x\r\n%s\r\n" % (len(body), body) * 2
    chunked_request = format_upload_header("Transfer-Encoding: chunked") + chunks
    assert server.send_request(chunked_request).status == 413
    with run_raw_server("-m", letter_model, GNOMON_API_KEY="secret") as secured_server:
        response = secured_server.post("/embed", body)
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("host", ["localhost", "::1"])
def test_listens_on_every_address_of_the_host(letter_model, host):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        if host == "::1":
            pytest.skip("IPv6 is disabled")
        addresses = {"127.0.0.1"}
    else:
        addresses = {entry[4][0] for entry in socket.getaddrinfo(host, 0)}
    with run_raw_server("-m", letter_model, "--host", host) as server:
        assert server.url.startswith("http://[::1]:" if host == "::1" else "http://localhost:")
        for address in addresses:
            assert server.connect(address).send(HEALTH_REQUEST).read_response().status == 200


def test_client_timeout_ends_each_phase(letter_model):
    with run_raw_server("-m", letter_model, "--client-timeout", 1) as server:
        silent, idle = server.connect(), server.connect().send(HEALTH_REQUEST)
        partial_header = server.connect().send(b"GET /hea")
        partial_body = server.connect().send(format_post("/embed", BODY)[:-1])
        stalled_reader = server.start_post("/embed", {"inputs": ["cat"] * 2048})
        assert idle.read_response().status == 200
        assert partial_header.read_response().status == partial_body.read_response().status == 408
        assert silent.read_until_closed() == idle.read_until_closed() == b""
        wait_until(lambda: server.get_metric("connections") == 1)
        response = stalled_reader.read_response()
        assert len(response.body) < int(response.headers["Content-Length"])


def test_slow_uploads_do_not_block_other_requests(letter_model, assert_embedding):
    """The server starts with a soft limit of 256 descriptors, and must raise it."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    with run_raw_server("-m", letter_model, command_prefix=["prlimit", "--nofile=256:"]) as server:
        header = format_upload_header(f"Content-Length: {MAX_BODY_BYTES}")
        uploads = [server.connect().send(header + BODY) for _ in range(2000)]
        assert_embedding(server.post("/embed", BODY.ljust(MAX_BODY_BYTES)))
        assert_embedding(uploads[0].send(b" " * (MAX_BODY_BYTES - len(BODY))).read_response())


def test_descriptor_limit_evicts_the_oldest_connection(letter_model, assert_embedding):
    with run_raw_server("-m", letter_model, command_prefix=["prlimit", "--nofile=64"]) as server:
        connections = [server.connect() for _ in range(200)]
        assert_embedding(server.post("/embed", BODY))
        assert connections[0].read_until_closed() == b""
        assert connections[-1].send(HEALTH_REQUEST).read_response().status == 200


def test_stalled_uploads_are_evicted_when_others_need_their_memory(server, assert_embedding):
    request = format_post("/embed", BODY.ljust(MAX_BODY_BYTES - 1000))
    stalled_uploads = [server.connect().send(request[:-1]) for _ in range(6)]
    assert_embedding(server.post("/embed", BODY))
    assert_embedding(server.send_request(request))
    assert stalled_uploads[0].read_response().status == 408
    for connection in stalled_uploads:
        connection.close()


def test_concurrent_large_bodies_have_bounded_memory(letter_model):
    """Without limits, the JSON values of these bodies would take 150 MB each."""
    dense_body = b'{"inputs": [' + b"0," * (MAX_BODY_BYTES // 2 - 8) + b"0]}"
    bodies = [dense_body, BODY.ljust(MAX_BODY_BYTES)] * 6
    with run_raw_server("-m", letter_model) as server, ThreadPoolExecutor(len(bodies)) as pool:
        initial_mb = server.get_peak_rss_mb()
        statuses = list(pool.map(lambda body: server.post("/embed", body).status, bodies))
        assert [status // 100 for status in statuses] == [4, 2] * 6
        assert server.get_peak_rss_mb() - initial_mb < 300


def test_shutdown_completes_an_upload_and_closes_stalled_connections(
    letter_model, assert_embedding
):
    request = format_post("/embed", BODY)
    with run_raw_server("-m", letter_model) as server:
        idle = server.connect()
        active, stalled = (server.connect().send(request[:-1]) for _ in range(2))
        assert server.get("/health").status == 200
        server.process.send_signal(signal.SIGTERM)
        assert idle.read_until_closed() == b""
        with pytest.raises(ConnectionRefusedError):
            server.connect()
        response = active.send(request[-1:]).read_response()
        assert_embedding(response)
        assert response.headers["Connection"] == "close"
        assert stalled.read_response().status == 408
        assert server.process.wait() == 0
