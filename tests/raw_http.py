"""A `gnomon serve` process on loopback, and a client that controls each byte it sends."""

import json
import os
import re
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import CLI_PATH

TIMEOUT = 60


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT
    while not predicate():
        assert time.monotonic() < deadline, f"the predicate is still false after {TIMEOUT} s"
        time.sleep(0.005)


def format_header(request_line, *fields):
    return "\r\n".join([request_line, "Host: localhost", *fields, "", ""]).encode()


def format_post(path, body, *fields):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    length_field = f"Content-Length: {len(content)}"
    return format_header(f"POST {path} HTTP/1.1", length_field, *fields) + content


@dataclass
class Response:
    status: int
    headers: dict
    body: bytes

    def json(self):
        return json.loads(self.body)


class RawConnection:
    def __init__(self, address):
        self.socket = socket.create_connection(address, TIMEOUT)
        self.reader = self.socket.makefile("rb")

    def send(self, content):
        self.socket.sendall(content)
        return self

    def read_response(self, has_body=True):
        version, status, _ = self.reader.readline().split(b" ", 2)
        assert version == b"HTTP/1.1"
        lines = iter(lambda: self.reader.readline().decode().strip(), "")
        headers = dict(line.split(": ", 1) for line in lines)
        size = int(headers.get("Content-Length", 0)) if has_body else 0
        return Response(int(status), headers, self.reader.read(size))

    def read_until_closed(self):
        return self.reader.read()

    def close(self):
        self.reader.close()
        self.socket.close()


class RawServer:
    def __init__(self, process, exit_stack):
        self.process, self.exit_stack = process, exit_stack
        self.url = process.stderr.readline().split()[-1]
        self.port = int(self.url.rsplit(":", 1)[1])

    def connect(self, host="127.0.0.1"):
        """The connection is closed with the server, at the latest."""
        connection = RawConnection((host, self.port))
        self.exit_stack.callback(connection.close)
        return connection

    def start_post(self, path, body):
        return self.connect().send(format_post(path, body))

    def send_request(self, content):
        connection = self.connect()
        response = connection.send(content).read_response()
        connection.close()
        return response

    def post(self, path, body):
        return self.send_request(format_post(path, body))

    def get(self, path):
        return self.send_request(format_header(f"GET {path} HTTP/1.1"))

    def get_metric(self, name):
        text = self.get("/metrics").body.decode()
        return sum(map(int, re.findall(rf"^gnomon_{re.escape(name)} (\d+)$", text, re.MULTILINE)))

    def wait_for_requests(self, count):
        wait_until(lambda: self.get_metric("requests_in_flight") == count)

    def get_peak_rss_mb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024e-6


@contextmanager
def run_raw_server(*arguments, command_prefix=(), **variables):
    command = [*command_prefix, CLI_PATH, "serve", "--port", 0, "--device", "cpu", *arguments]
    with (
        subprocess.Popen(
            list(map(str, command)), stderr=subprocess.PIPE, text=True, env=os.environ | variables
        ) as process,
        ExitStack() as exit_stack,
    ):
        exit_stack.callback(process.kill)
        yield RawServer(process, exit_stack)
