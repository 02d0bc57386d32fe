"""Revisions, outages and partial caches, against a mock hub on loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import gnomon

MODEL = "org/model"
FIRST_COMMIT, SECOND_COMMIT = "1" * 40, "2" * 40
TEXT = "Some Words"
OPTIONAL_FILE = "2_Normalize/config.json"
PIPELINE_FILES = {
    "modules.json": [
        {"type": f"sentence_transformers.models.{name}", "path": path}
        for name, path in [
            ("Transformer", ""),
            ("Pooling", "1_Pooling"),
            ("Normalize", "2_Normalize"),
        ]
    ],
    "1_Pooling/config.json": {"pooling_mode": "cls"},
    "sentence_bert_config.json": {"max_seq_length": 8},
    "config_sentence_transformers.json": {"prompts": {"a": "x "}, "default_prompt_name": "a"},
}


def list_files(directory):
    return [str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.request_count += 1
        is_listing = self.path.startswith("/api/")
        revision, _, file = self.path.split("/tree/" if is_listing else "/resolve/")[1].partition(
            "/"
        )
        revision = unquote(revision.split("?")[0])
        commit = hub.refs.get(revision, revision)
        if status := hub.failures.get(file, hub.failures.get("*")):
            return self.respond(status, {"Retry-After": 3600})
        if commit not in hub.commits:
            return self.respond(404, {"X-Error-Code": "RevisionNotFound"})
        if is_listing:
            entries = [{"type": "file", "path": path} for path in list_files(hub.commits[commit])]
            return self.respond(200 if hub.has_tree_api else 404, {}, json.dumps(entries).encode())
        path = hub.commits[commit] / file
        if not path.is_file():
            headers = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
            return self.respond(404, headers if hub.sends_error_codes else {})
        body = path.read_bytes()
        if file in hub.unsized_bodies:
            object_id = hashlib.sha1(b"blob %d\0%s" % (len(body), body)).hexdigest()
            headers = {"X-Repo-Commit": commit, "ETag": object_id, "Content-Length": None}
            return self.respond(200, headers, hub.unsized_bodies[file])
        etag = f'"{hashlib.md5(body).hexdigest()}-1"'
        return self.respond(200, {"X-Repo-Commit": commit, "ETag": etag}, body)

    do_HEAD = do_GET

    def respond(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self, commits, cache_directory):
        super().__init__(("127.0.0.1", 0), Handler)
        self.commits = dict(commits)
        self.refs = {"main": FIRST_COMMIT, "refs/pr/1": SECOND_COMMIT}
        self.failures = {}
        self.unsized_bodies = {}
        self.request_count = 0
        self.sends_error_codes = True
        self.has_tree_api = False
        self.directory = cache_directory / "models--org--model"

    def fill_cache(self, excluded_files=()):
        """Caches the first commit as another client would, with no record of absent files."""
        snapshot = self.directory / "snapshots" / FIRST_COMMIT
        shutil.copytree(self.commits[FIRST_COMMIT], snapshot)
        for file in excluded_files:
            (snapshot / file).unlink()
        self.write_file("refs/main", FIRST_COMMIT)

    def write_file(self, name, text):
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_text(text)

    def assert_loads(self, commit=FIRST_COMMIT, **options):
        expected = gnomon.Embedder(self.commits[commit]).embed(TEXT)
        np.testing.assert_array_equal(gnomon.Embedder(MODEL, **options).embed(TEXT), expected)


@pytest.fixture(scope="module")
def commits(tiny_bert, tmp_path_factory):
    first = shutil.copytree(tiny_bert, tmp_path_factory.mktemp("commits") / "first")
    for name, content in PIPELINE_FILES.items():
        (first / name).parent.mkdir(exist_ok=True)
        (first / name).write_text(json.dumps(content))
    second = shutil.copytree(first, first.with_name("second"))
    weights = load_file(first / "model.safetensors")
    save_file({name: -values for name, values in weights.items()}, second / "model.safetensors")
    return {FIRST_COMMIT: first, SECOND_COMMIT: second}


@pytest.fixture
def hub(commits, tmp_path, monkeypatch):
    with Hub(commits, tmp_path / "cache") as server:
        for name in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "SENTENCE_TRANSFORMERS_HOME"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["offline", 401, 404, 503])
def unavailable_hub(hub, request, monkeypatch):
    if request.param == "offline":
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    else:
        hub.failures["*"] = request.param
    return hub


@pytest.mark.parametrize("has_tree_api", [False, True])
@pytest.mark.parametrize("file", [*PIPELINE_FILES, "tokenizer_config.json", "model.safetensors"])
def test_a_transient_404_is_an_error_and_is_not_cached(hub, file, has_tree_api):
    hub.has_tree_api = has_tree_api
    hub.failures[file] = 404
    with pytest.raises(OSError, match="HTTP 404"):
        gnomon.Embedder(MODEL)
    hub.failures.clear()
    hub.assert_loads()


@pytest.mark.parametrize("has_tree_api", [False, True])
@pytest.mark.parametrize("has_modules", [False, True])
def test_a_mirror_may_omit_error_codes(hub, tiny_bert, has_tree_api, has_modules):
    hub.sends_error_codes, hub.has_tree_api = False, has_tree_api
    if not has_modules:
        hub.commits[FIRST_COMMIT] = tiny_bert
    hub.assert_loads()
    assert not (hub.directory / ".no_exist").exists()
    hub.request_count = 0
    hub.assert_loads()
    assert hub.request_count == 0 or not has_tree_api


def test_a_complete_cache_loads_without_the_hub(unavailable_hub):
    unavailable_hub.fill_cache()
    unavailable_hub.assert_loads()


@pytest.mark.parametrize(
    "missing_files",
    [
        *([file] for file in PIPELINE_FILES),
        ["config.json"],
        ["tokenizer_config.json"],
        ["tokenizer.json"],
        ["model.safetensors"],
    ],
)
def test_a_partial_cache_does_not_load_without_the_hub(unavailable_hub, missing_files):
    unavailable_hub.fill_cache(excluded_files=missing_files)
    with pytest.raises(OSError, match=missing_files[0]):
        gnomon.Embedder(MODEL)


def test_a_cache_of_transformers_does_not_replace_the_pipeline(unavailable_hub):
    unavailable_hub.fill_cache(excluded_files=PIPELINE_FILES)
    unavailable_hub.write_file(f".no_exist/{FIRST_COMMIT}/added_tokens.json", "")
    with pytest.raises(OSError, match=r"modules\.json"):
        gnomon.Embedder(MODEL)


def test_a_full_download_without_modules_loads_without_the_hub(unavailable_hub, tiny_bert):
    unavailable_hub.commits[FIRST_COMMIT] = tiny_bert
    unavailable_hub.fill_cache()
    unavailable_hub.write_file(f"snapshots/{FIRST_COMMIT}/.gitattributes", "")
    unavailable_hub.assert_loads()


def test_a_listed_file_is_never_assumed_absent(unavailable_hub):
    unavailable_hub.fill_cache()
    files = dict.fromkeys([*list_files(unavailable_hub.commits[FIRST_COMMIT]), OPTIONAL_FILE], {})
    tree = json.dumps({"format_version": 1, "files": files})
    unavailable_hub.write_file(f"trees/{FIRST_COMMIT}.json", tree)
    with pytest.raises(OSError, match=OPTIONAL_FILE):
        gnomon.Embedder(MODEL)


def test_a_failure_during_a_download_is_an_error_for_any_file(hub):
    hub.failures[OPTIONAL_FILE] = 503
    with pytest.raises(OSError, match="HTTP 503"):
        gnomon.Embedder(MODEL)


@pytest.mark.parametrize("tree", ["{", "[]", '{"format_version": 2, "files": {"a": {}}}'])
def test_an_invalid_tree_listing_is_ignored(hub, tree):
    hub.write_file(f"trees/{FIRST_COMMIT}.json", tree)
    hub.assert_loads()


def test_only_a_complete_cache_pins_the_commit(hub):
    hub.fill_cache()
    hub.refs["main"] = SECOND_COMMIT
    hub.assert_loads(FIRST_COMMIT)
    (hub.directory / "snapshots" / FIRST_COMMIT / "model.safetensors").unlink()
    del hub.commits[FIRST_COMMIT]
    hub.assert_loads(SECOND_COMMIT)
    assert (hub.directory / "refs/main").read_text() == SECOND_COMMIT


def test_a_cached_tokenizer_needs_no_request(hub):
    expected = gnomon.Tokenizer(MODEL).encode(TEXT)
    hub.request_count = 0
    assert gnomon.Tokenizer(MODEL).encode(TEXT) == expected
    assert hub.request_count == 0


def test_the_cache_of_sentence_transformers_is_searched(unavailable_hub, tmp_path, monkeypatch):
    unavailable_hub.fill_cache()
    other_cache = (tmp_path / "cache").rename(tmp_path / "other")
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(other_cache))
    unavailable_hub.assert_loads()


def test_a_revision_selects_its_commit_and_does_not_change_main(hub):
    hub.assert_loads()
    hub.assert_loads(SECOND_COMMIT, revision="refs/pr/1")
    hub.request_count = 0
    for revision in ("refs/pr/1", SECOND_COMMIT):
        hub.assert_loads(SECOND_COMMIT, revision=revision)
    hub.assert_loads(FIRST_COMMIT)
    assert hub.request_count == 0


def test_an_invalid_revision_is_rejected(hub, tiny_bert):
    with pytest.raises(FileNotFoundError, match='no revision "v9"'):
        gnomon.Embedder(MODEL, revision="v9")
    for source, revision in [(MODEL, "../main"), (MODEL, "/main"), (tiny_bert, "main")]:
        with pytest.raises(ValueError, match="revision"):
            gnomon.Embedder(source, revision=revision)


def test_a_collection_keeps_using_its_commit(hub, tmp_path):
    path = tmp_path / "c.db"
    gnomon.Collection(path, MODEL, revision="refs/pr/1").upsert("a", TEXT)
    hub.assert_loads(FIRST_COMMIT)
    hub.write_file("refs/refs/pr/1", FIRST_COMMIT)
    hub.request_count = 0
    assert gnomon.Collection(path).embedder.commit == SECOND_COMMIT
    assert hub.request_count == 0
    with pytest.raises(ValueError, match=f"at commit {SECOND_COMMIT}, and .* has other weights"):
        gnomon.Collection(path, revision="main")


def test_a_truncated_response_of_unknown_size_is_not_cached(hub):
    body = (hub.commits[FIRST_COMMIT] / "tokenizer.json").read_bytes()
    hub.unsized_bodies["tokenizer.json"] = body[:100]
    with pytest.raises(OSError, match="tokenizer.json .* hash"):
        gnomon.Embedder(MODEL)
    hub.unsized_bodies["tokenizer.json"] = body
    hub.assert_loads()
