"""A load generator on raw sockets, which minimizes its CPU time: it shares the server's cores."""

import json
import re
import select
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import cycle
from typing import Any

CLIENT_COUNT = 64
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: (\d+)(?:\r\n[^\r]+)*\r\n\r\n", re.IGNORECASE)
HEALTH_REQUEST = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def format_post(path: str, body: bytes) -> bytes:
    header = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{header}Content-Length: {len(body)}\r\n\r\n".encode() + body


def format_embedding_request(texts: str | list[str]) -> bytes:
    body = {"input": texts, "encoding_format": "base64"}
    return format_post("/v1/embeddings", json.dumps(body).encode())


def connect(port: int) -> socket.socket:
    connection = socket.socket()
    connection.connect(("127.0.0.1", port))
    return connection


def post_json(port: int, path: str, body: object) -> Any:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
    return json.load(connection.getresponse())


def send_request(port: int, request: bytes) -> int:
    """Sends `request` on a new connection, reads the response, and returns its status."""
    with connect(port) as connection, connection.makefile("rb") as reader:
        connection.sendall(request)
        lines = iter(lambda: reader.readline().strip(), b"")
        header = b"\r\n".join([*lines, b"", b""])
        match = CONTENT_LENGTH.search(header)
        assert match, header
        reader.read(int(match[1]))
    return int(header.split()[1])


@dataclass(slots=True)
class Client:
    connection: socket.socket
    start_time: float = 0
    response: bytes = b""


def run_clients(
    port: int, requests: Sequence[bytes], client_count: int, is_finished: Callable[[], bool]
) -> list[float]:
    """Keeps `client_count` requests in flight, and returns the latency of each in seconds."""
    next_request, latencies = cycle(requests).__next__, []
    clients: dict[int, Client] = {}
    poller = select.epoll()

    def start_client() -> None:
        client = Client(connect(port), time.perf_counter())
        clients[client.connection.fileno()] = client
        poller.register(client.connection, select.EPOLLIN)
        client.connection.sendall(next_request())

    for _ in range(client_count):
        start_client()
    while clients:
        for descriptor, _ in poller.poll():
            client = clients[descriptor]
            chunk = client.connection.recv(65536)
            assert chunk, "the server closed the connection before completing a response"
            response = client.response = client.response + chunk
            match = CONTENT_LENGTH.search(response)
            if not match or len(response) < match.end() + int(match[1]):
                continue
            assert response.startswith(b"HTTP/1.1 200"), response
            now = time.perf_counter()
            latencies.append(now - client.start_time)
            if is_finished():
                clients.pop(descriptor).connection.close()
            elif b"Connection: close" in response[: match.end()]:
                clients.pop(descriptor).connection.close()
                start_client()
            else:
                client.start_time, client.response = now, b""
                client.connection.sendall(next_request())
    poller.close()
    return latencies


def measure_load(
    port: int, texts: list[str], client_count: int, duration: float
) -> tuple[float, list[float]]:
    """Sends one text per request. Returns the requests per second, and the latencies."""
    requests = [format_embedding_request(text) for text in texts]
    start_time = time.perf_counter()
    latencies = run_clients(
        port, requests, client_count, lambda: time.perf_counter() > start_time + duration
    )
    return len(latencies) / (time.perf_counter() - start_time), latencies
