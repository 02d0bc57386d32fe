"""The hub client, against a mock hub and a mock file host on loopback."""

import hashlib
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import hf_hub_download

from support import UNPRIVILEGED, get_cli_error, get_cli_output

COMMIT = "c0" * 20
WEIGHTS = "model.safetensors"


def flip_last_bit(content):
    return content[:-1] + bytes([content[-1] ^ 1])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        is_hub = self.server is hub.servers[0]
        hub.requests.append((is_hub, self.command, self.path, self.headers["Authorization"]))
        name = self.path.split("/", 5)[-1] if is_hub else WEIGHTS
        if self.path.startswith("/old/name/"):
            return self.respond(307, {"Location": self.path.replace("/old/name/", "/org/tiny/")})
        if hub.rate_limit_delays:
            limit = f'"resolvers";r=0;t={hub.rate_limit_delays.pop()}'
            return self.respond(429, {"RateLimit": limit})
        if is_hub and not self.path.startswith(("/org/tiny/resolve/", "/api/resolve-cache/")):
            return self.respond(401, {"X-Error-Code": "RepoNotFound"})
        if not (hub.model_directory / name).is_file():
            return self.respond(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        body = (hub.model_directory / name).read_bytes()
        etag = hub.etag or hashlib.sha256(body).hexdigest()
        headers = {"X-Repo-Commit": COMMIT, "ETag": f'W/"{etag}"'}
        if is_hub and name == WEIGHTS:
            lfs_headers = {
                "X-Linked-Etag": etag,
                "X-Linked-Size": len(body),
                "Location": hub.get_url(1),
            }
            return self.respond(302, {**headers, **lfs_headers})
        if self.path.startswith("/org/"):
            # The hub redirects a small file, and reports its size only at the target.
            redirect_headers = {
                "X-Linked-Etag": etag,
                "Location": f"/api/resolve-cache/tiny/{COMMIT}/{name}",
            }
            return self.respond(307, {**headers, **redirect_headers}, b"Temporary Redirect")
        fault = hub.faults.pop(0) if hub.faults and not is_hub else None
        if fault in (429, 503):
            return self.respond(fault, {})
        if fault == "stall":
            return self.rfile.read(1)  # Blocks until the client disconnects.
        if fault == "flip_bit":
            body = flip_last_bit(body)
        return self.respond(200, headers, body, truncate=fault == "truncate")

    do_HEAD = do_GET

    def respond(self, status, headers, body=b"", truncate=False):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            if self.command == "GET" or name not in self.server.hub.dropped_headers:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if truncate else body)

    def log_message(self, *_):
        pass


class Hub:
    def __init__(self, model_directory, home):
        self.model_directory, self.cache = model_directory, home / "hub"
        self.requests, self.faults, self.etag = [], [], None
        self.rate_limit_delays, self.dropped_headers = [], []
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.environment = {"HF_HOME": home, "HF_ENDPOINT": self.get_url(0) + "/"}

    def get_url(self, server_index):
        return f"http://127.0.0.1:{self.servers[server_index].server_port}"

    def load(self, run=get_cli_output, model="org/tiny", **environment):
        return run("info", "-m", model, **{**self.environment, **environment})

    def get_cached_path(self, name):
        return self.cache / "models--org--tiny/snapshots" / COMMIT / name


@pytest.fixture
def hub(tiny_bert, tmp_path, monkeypatch):
    for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    mock = Hub(tiny_bert, tmp_path)
    yield mock
    for server in mock.servers:
        server.shutdown()
        server.server_close()


def test_a_cached_model_needs_no_request(hub):
    expected = hub.load()
    hub.requests.clear()
    assert hub.load() == hub.load(HF_HUB_OFFLINE=1) == expected
    assert (
        hub.load(HF_HOME="/nowhere", HF_HUB_CACHE="$CACHE_DIRECTORY", CACHE_DIRECTORY=hub.cache)
        == expected
    )
    assert hub.requests == []


def test_the_cache_is_shared_with_huggingface_hub(hub):
    hf_hub_download(
        "org/tiny", "config.json", cache_dir=hub.cache, endpoint=hub.get_url(0), token=False
    )
    hub.requests.clear()
    hub.load()
    assert not any(path.endswith("/config.json") for _, _, path, _ in hub.requests)
    cached_path = hf_hub_download("org/tiny", WEIGHTS, cache_dir=hub.cache, local_files_only=True)
    assert cached_path == str(hub.get_cached_path(WEIGHTS))
    assert hub.get_cached_path(WEIGHTS).read_bytes() == (hub.model_directory / WEIGHTS).read_bytes()


def test_only_required_files_are_fetched(hub):
    get_cli_output("tokenize", "-m", "org/tiny", stdin=b"a", **hub.environment)
    assert [path.name for path in hub.get_cached_path("").iterdir()] == ["tokenizer.json"]


@pytest.mark.parametrize("from_file", [False, True])
def test_the_token_is_sent_only_to_the_hub(hub, from_file):
    (hub.cache.parent / "token").write_text("from-file\n")
    hub.load(model="old/name", HF_TOKEN="" if from_file else "from-variable")
    token = "Bearer from-file" if from_file else "Bearer from-variable"
    assert {(is_hub, authorization) for is_hub, _, _, authorization in hub.requests} == {
        (True, token),
        (False, None),
    }


def test_transient_failures_are_retried(hub):
    hub.faults = [429, "truncate", 503]
    hub.load()
    assert hub.get_cached_path(WEIGHTS).read_bytes() == (hub.model_directory / WEIGHTS).read_bytes()


def test_a_rate_limit_is_retried_only_if_the_delay_is_short(hub):
    hub.rate_limit_delays = [200]
    assert "try again in 200 s" in hub.load(get_cli_error)
    assert len(hub.requests) == 1
    hub.rate_limit_delays = [1]
    hub.load()


def test_a_mirror_may_omit_size_headers(hub):
    hub.dropped_headers = ["Content-Length", "X-Linked-Size"]
    hub.faults = ["truncate"]
    hub.load()
    assert hub.get_cached_path(WEIGHTS).read_bytes() == (hub.model_directory / WEIGHTS).read_bytes()


def test_a_stalled_download_times_out_and_is_retried(hub):
    hub.faults = ["stall"]
    hub.load(HF_HUB_DOWNLOAD_TIMEOUT=1)
    assert sum(not is_hub for is_hub, *_ in hub.requests) == 2


def test_a_corrupt_download_is_never_used(hub):
    hub.faults = ["flip_bit"]
    assert "is corrupt: its hash" in hub.load(get_cli_error)
    hub.load()
    assert hub.get_cached_path(WEIGHTS).read_bytes() == (hub.model_directory / WEIGHTS).read_bytes()


@pytest.mark.parametrize("corrupt", [flip_last_bit, lambda content: content[:100]])
def test_a_corrupt_cached_file_is_fetched_again(hub, corrupt):
    hub.load()
    original = hub.get_cached_path(WEIGHTS).read_bytes()
    hub.get_cached_path(WEIGHTS).write_bytes(corrupt(original))
    assert f"{WEIGHTS} of model org/tiny is corrupt" in hub.load(get_cli_error, HF_HUB_OFFLINE=1)
    hub.load()
    assert hub.get_cached_path(WEIGHTS).read_bytes() == original


def test_a_read_only_cache_serves_cached_models(hub):
    expected = hub.load()
    for markers in hub.cache.glob("*/.*"):
        shutil.rmtree(markers)
    subprocess.run(["chmod", "-R", "a-w", hub.cache], check=True)
    assert hub.load(command_prefix=UNPRIVILEGED) == expected
    assert list(hub.cache.glob("*/.*")) == []
    assert "Permission denied" in hub.load(get_cli_error, "old/name", command_prefix=UNPRIVILEGED)
    subprocess.run(["chmod", "-R", "u+w", hub.cache], check=True)


def test_an_unqualified_name_defaults_to_the_sentence_transformers_namespace(hub):
    assert "sentence-transformers/all-tiny" in hub.load(get_cli_error, "all-tiny")
    assert "model bert-base-uncased" in hub.load(get_cli_error, "bert-base-uncased")


def test_a_failed_download_leaves_no_partial_file(hub):
    hub.faults = ["truncate"] * 10
    assert WEIGHTS in hub.load(get_cli_error)
    assert len(list(hub.cache.glob("*/blobs/*"))) == len(list(hub.get_cached_path("").iterdir()))
    assert not hub.get_cached_path(WEIGHTS).exists()


def test_two_processes_download_once(hub):
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(lambda _: hub.load(), range(2)))) == 1
    assert sum(not is_hub for is_hub, *_ in hub.requests) == 1


def test_an_etag_with_path_traversal_is_rejected(hub):
    hub.etag = "../../../escaped"
    assert "etag" in hub.load(get_cli_error)
    assert not (hub.cache.parent / "escaped").exists()


def test_errors_report_the_reason(hub):
    assert "org/absent" in hub.load(get_cli_error, "org/absent")
    assert "neither a directory nor a hub name" in hub.load(get_cli_error, "./absent")
    assert "HF_HUB_OFFLINE" in hub.load(get_cli_error, HF_HUB_OFFLINE="yes")
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}"
        assert f"cannot fetch {endpoint}" in hub.load(get_cli_error, HF_ENDPOINT=endpoint)
