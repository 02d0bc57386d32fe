"""The routes that search, list, fetch, upsert and delete documents."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from urllib.parse import quote, urlencode

import pytest

import gnomon
from collection_support import write_files
from raw_http import format_header, run_raw_server
from server_support import run_server
from support import get_cli_error, get_cli_output

UNUSUAL_IDS = ["a/b//c/", "100%", "%2F", "a b+c", "é?x=1#日本😀", "../up", "nul\0", "/etc/passwd"]
DOCUMENTS = [
    {"id": "cat", "text": "cats purr", "metadata": {"tenant": "north"}},
    {"id": "dog", "text": "dogs bark", "metadata": {"tenant": "south", "serial": 2**70}},
]


def upsert_documents(server, documents):
    status, response = server.send_request("/upsert", {"documents": documents})
    assert status == 200, response
    return response


def list_pages(server, **parameters):
    pages, url = [], "/documents?" + urlencode(parameters, doseq=True)
    while url:
        status, page = server.send_request(url)
        assert status == 200, page
        pages.append([document["id"] for document in page["documents"]])
        url = page["next"]
    return pages


def search_ids(server, **body):
    status, hits = server.send_request("/search", body)
    assert status == 200, hits
    return [hit["id"] for hit in hits]


@pytest.fixture
def server(tmp_path, letter_model):
    with run_server("--collection", tmp_path / "c.db", "-m", letter_model, "--writable") as server:
        assert upsert_documents(server, DOCUMENTS) == {"added": 2, "changed": 0, "unchanged": 0}
        yield server


def test_upsert_replaces_documents(server):
    replacement = {"id": "cat", "text": "owls hoot", "metadata": {}}
    report = upsert_documents(server, [replacement, DOCUMENTS[1]])
    assert report == {"added": 0, "changed": 1, "unchanged": 1}
    expected = {"documents": [replacement, DOCUMENTS[1]], "next": None}
    assert server.send_request("/documents") == (200, expected)
    assert search_ids(server, query="owls", mode="keyword") == ["cat"]


def test_unusual_ids_are_fetched_paginated_and_deleted(server):
    documents = [
        {"id": id, "text": f"text {i}", "metadata": {}} for i, id in enumerate(UNUSUAL_IDS)
    ]
    upsert_documents(server, documents)
    expected_ids = sorted([*UNUSUAL_IDS, "cat", "dog"], key=str.encode)
    assert list_pages(server, limit=1) == [[id] for id in expected_ids]
    assert server.send_request("/documents/a/b//c/") == (200, documents[0])
    for document in documents:
        path = "/documents/" + quote(document["id"], safe="")
        assert server.send_request(path) == (200, document)
        assert server.send_request(path, method="DELETE") == (200, {"removed": 1})
        assert server.send_request(path)[0] == 404
    assert list_pages(server) == [["cat", "dog"]]


def test_next_page_keeps_the_filter(server):
    upsert_documents(server, [{**DOCUMENTS[0], "id": id} for id in ("ant", "eel")])
    where = json.dumps({"tenant": "north"})
    assert list_pages(server, limit=2, where=where) == [["ant", "cat"], ["eel"]]


def test_file_documents_are_filtered_by_path(server, tmp_path):
    directory = tmp_path / "notes"
    directory.mkdir()
    for name in ("a.md", "b.txt", os.fsdecode(b"c\xff.txt"), "d.txt"):
        (directory / name).write_text("cats sleep")
    gnomon.Collection(tmp_path / "c.db").index(directory)
    expected_pages = [[f"{directory}/{name}"] for name in ("b.txt", "c\ufffd.txt", "d.txt")]
    assert list_pages(server, limit=1, under=directory, exclude="*.md") == expected_pages
    assert search_ids(server, query="cats", include=["*.md"]) == [f"{directory}/a.md"]
    assert search_ids(server, query="cats", mode="keyword", exclude=["*.md", "*.txt"]) == ["cat"]
    assert server.send_request("/delete", {"include": "*.txt"}) == (200, {"removed": 3})
    assert len(list(directory.iterdir())) == 4


def test_no_route_reads_a_file_by_its_path(server, tmp_path):
    path = tmp_path / "private.txt"
    path.write_text("confidential")
    assert server.send_request("/documents/" + quote(str(path), safe=""))[0] == 404
    assert list_pages(server, under=path) == [[]]
    assert search_ids(server, query="confidential", under=[str(path)]) == []
    upsert_documents(server, [{"id": str(path), "text": "public"}])
    assert server.send_request("/documents/" + quote(str(path)))[1]["text"] == "public"


def test_delete_by_ids_and_by_filter(server):
    for body in ({"ids": []}, {"under": []}, {"where": {"tenant": {"$in": []}}}):
        assert server.send_request("/delete", body) == (200, {"removed": 0})
    assert server.send_request("/delete", {"where": {"tenant": "south"}}) == (200, {"removed": 1})
    assert list_pages(server) == [["cat"]]
    assert server.send_request("/delete", {"ids": ["cat", "none"]}) == (200, {"removed": 1})


def test_invalid_requests_change_nothing(server):
    valid = {"id": "new", "text": "a"}
    for path, body, message in [
        ("/delete", {}, "requires ids"),
        ("/delete", {"where": {}}, "requires a condition"),
        ("/delete", {"where": None, "exclude": "*.md"}, "where is null"),
        ("/delete", {"where": "", "exclude": "*.md"}, "expected an object"),
        ("/delete", {"exclude": []}, "requires ids"),
        ("/delete", {"where": {"tenant": "north"}, "include": []}, "include is empty"),
        ("/delete", {"filter": {"tenant": "north"}}, "unknown key"),
        ("/delete", {"ids": ["cat"], "where": {"tenant": "south"}}, "together with a filter"),
        ("/delete", {"ids": "cat"}, "must be an array"),
        ("/delete", {"ids": ["cat", 1]}, "must be a string"),
        ("/delete?tenant=south", {"ids": ["cat"]}, "query string"),
        ("/upsert", {"documents": [valid, {"id": "b"}]}, "text is missing"),
        ("/upsert", {"documents": [valid, valid]}, "given twice"),
        ("/upsert", {"documents": [{**valid, "meta": {}}]}, "unknown key"),
        ("/upsert", {"documents": [{**valid, "metadata": []}]}, "must be an object"),
        ("/upsert", {"documents": [{**valid, "id": "a" * 2049}]}, "limit is 2048"),
        ("/upsert", {"documents": [valid, {"id": "b", "vector": [1]}]}, "document 0 has 0"),
        ("/upsert", {"documents": [{"id": "b", "vector": [1]}]}, "dimension 24"),
        ("/upsert", {"documents": [{"id": "b", "vector": [1e300] * 24}]}, "infinity"),
        ("/search", {"query": "a", "include": []}, "include is empty"),
        ("/documents?where=", None, "is empty"),
        ("/documents?tenant=north", None, "unknown query parameter"),
        ("/documents?limit=1&limit=2", None, "given twice"),
        ("/documents?limit=0", None, "from 1 to 2048"),
        ("/documents/100%", None, "invalid escape"),
    ]:
        status, response = server.send_request(path, body)
        assert (status, message in response["error"]) == (422, True), (path, body, response)
    assert server.send_request("/documents")[1]["documents"] == DOCUMENTS


def test_writes_require_writable(tmp_path, letter_model):
    collection = gnomon.Collection(tmp_path / "c.db", str(letter_model))
    collection.upsert("cat", "cats purr")
    with run_server("--collection", tmp_path / "c.db") as server:
        for status, response in [
            server.send_request("/upsert", {"documents": DOCUMENTS}),
            server.send_request("/delete", {"ids": ["cat"]}),
            server.send_request("/documents/cat", method="DELETE"),
        ]:
            assert (status, "--writable" in response["error"]) == (403, True)
        assert list_pages(server) == [["cat"]]
    assert "--collection" in get_cli_error("serve", "--writable")


def test_acknowledged_writes_survive_sigkill(tmp_path, letter_model):
    arguments = ["--collection", tmp_path / "c.db", "-m", letter_model, "--writable"]
    for path, body, expected_ids in [
        ("/upsert", {"documents": DOCUMENTS}, ["cat", "dog"]),
        ("/delete", {"ids": ["cat"]}, ["dog"]),
    ]:
        with run_server(*arguments) as server:
            assert server.send_request(path, body)[0] == 200
            server.process.kill()
            assert server.process.wait() == -9
        with run_server(*arguments) as server:
            assert list_pages(server) == [expected_ids]
            assert sorted(search_ids(server, query="cat", mode="vector")) == expected_ids


def test_collection_without_a_model(tmp_path):
    documents = [{"id": "x", "text": "east", "vector": [1, 0]}, {"id": "y", "vector": [0, 1]}]
    with run_server("--collection", tmp_path / "c.db", "--writable") as server:
        assert search_ids(server, query="east") == []
        upsert_documents(server, documents)
    with run_server("--collection", tmp_path / "c.db") as server:
        _, hits = server.send_request("/search", {"vector": [0.6, 0.8]})
        assert [(hit["id"], hit["score"]) for hit in hits] == [
            ("y", pytest.approx(0.8)),
            ("x", pytest.approx(0.6)),
        ]
        assert search_ids(server, query="east") == ["x"]
        assert search_ids(server, query="east", vector=[0, 1], mode="vector") == ["y", "x"]
        assert server.send_request("/search", {"query": "east", "mode": "hybrid"})[0] == 422
        assert server.send_request("/search", {"vector": [1, 0, 0]})[0] == 422
        assert server.send_request("/embed", {"inputs": "a"})[0] == 404
        assert server.send_request("/v1/models")[1]["data"] == []


def test_large_responses_are_bounded(tmp_path):
    ids = [f"{index:02}" for index in range(25)]
    metadata = [{"padding": "x" * 700_000}] * len(ids)
    gnomon.Collection(tmp_path / "c.db").upsert(ids, ids, metadata, vectors=[[1, 0]] * len(ids))
    with run_server("--collection", tmp_path / "c.db") as server:
        assert list_pages(server) == [ids[index : index + 2] for index in range(0, len(ids), 2)]
        assert len(search_ids(server, vector=[1, 0], k=2)) == 2
        status, response = server.send_request("/search", {"vector": [1, 0], "k": len(ids)})
        assert (status, "reduce k" in response["error"]) == (422, True)


def test_a_served_project_is_whole_and_current(tmp_path, letter_model):
    project = write_files(tmp_path / "project", {"public/a.txt": "otter", "b.txt": "otter"})
    get_cli_output("index", project, "-m", letter_model)
    assert "only a part" in get_cli_error("serve", "--collection", project / "public")
    assert "only a part" in get_cli_error("export", project / "public")
    with run_server("--collection", project) as server:
        expected_ids = [str(project / "public/a.txt")]
        assert search_ids(server, query="otter", under=["public"]) == expected_ids
        (project / "b.txt").unlink()
        assert list_pages(server) == [expected_ids]


def test_unusable_access_settings_are_rejected(monkeypatch):
    assert "without a scheme or port" in get_cli_error("serve", "--allow-host", "app.test:8443")
    monkeypatch.setenv("GNOMON_API_KEY", "")
    assert "GNOMON_API_KEY is empty" in get_cli_error("serve")


@pytest.mark.parametrize("command", ["serve", "mcp", "status", "list", "index"])
def test_an_empty_collection_argument_is_rejected(command):
    assert "the value is empty" in get_cli_error(command, "--collection", "")


def test_allowed_hosts_apply_with_an_api_key(letter_model):
    arguments = ["-m", letter_model, "--allow-host", "app.test"]
    with run_server(*arguments, GNOMON_API_KEY="secret") as server:
        for host, key, expected_status in [
            ("app.test:8443", "secret", 200),
            ("localhost", "secret", 200),
            ("192.0.2.1", "secret", 200),
            ("other.test", "secret", 403),
            ("app.test", "invalid", 401),
        ]:
            status, _ = server.send_request("/info", Host=host, Authorization=f"Bearer {key}")
            assert status == expected_status, host


def test_documents_of_changed_or_deleted_files_are_marked(server, tmp_path):
    directory = write_files(tmp_path / "notes", {"a.txt": "ant", "b.txt": "bee", "c.txt": "cod"})
    gnomon.Collection(tmp_path / "c.db").index(directory)
    (directory / "a.txt").write_text("another text")
    (directory / "b.txt").unlink()
    documents = server.send_request("/documents")[1]["documents"]
    stale_ids = [document["id"] for document in documents if document.get("is_stale")]
    assert stale_ids == [str(directory / "a.txt"), str(directory / "b.txt")]
    for document in documents:
        assert server.send_request("/documents/" + quote(document["id"], safe="")) == (
            200,
            document,
        )


def test_duplicate_metadata_keys_are_rejected(server):
    template = b'{"documents": [{"id": "new", "text": "a", "metadata": %s}]}'
    for metadata in (b'{"x": 1, "y": 1, "x": 2}', b'{"y": [{"x": 1, "\\u0078": 2}]}'):
        status, response = server.send_request("/upsert", template % metadata)
        assert (status, 'key "x" twice' in response["error"]) == (422, True)
    assert list_pages(server) == [["cat", "dog"]]
    assert server.send_request("/upsert", template % b'{"x": [{"x": 1}, {"x": 2}]}')[0] == 200


@pytest.mark.parametrize(
    ("route", "body", "expected"),
    [
        ("/embed", {"inputs": ["a", "b", 3]}, "inputs[2] is a number"),
        ("/delete", {"ids": ["a", None]}, "ids[1] is null"),
        ("/upsert", {"documents": [DOCUMENTS[0], {"text": "a"}]}, "documents[1].id is missing"),
        ("/upsert", {"documents": [{"id": "a", "vector": [1, "2"]}]}, "documents[0].vector[1] is"),
        ("/upsert", {"documents": [DOCUMENTS[0], {"txet": "a"}]}, '"documents[1].txet"'),
        ("/search", {"query": 1}, "the request: query is a number"),
    ],
)
def test_errors_name_the_array_index(server, route, body, expected):
    status, response = server.send_request(route, body)
    assert status == 422
    assert expected in response["error"]


def test_health_responds_while_the_collection_blocks_and_the_queue_is_full(tmp_path, letter_model):
    path = tmp_path / "c.db"
    arguments = ["--collection", path, "-m", letter_model, "--writable", "--max-requests", 1]
    with run_raw_server(*arguments) as server:
        assert server.post("/upsert", {"documents": DOCUMENTS}).status == 200
        # The server reopens a replaced file, and waits for the lock on it.
        with closing(sqlite3.connect(shutil.copy(path, tmp_path / "copy.db"))) as database:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            os.rename(tmp_path / "copy.db", path)
            blocked = server.connect().send(format_header("GET /documents HTTP/1.1"))
            server.wait_for_requests(1)
            assert [server.get("/health").status for _ in range(3)] == [200] * 3
            assert server.post("/embed", {"inputs": "a"}).status == 429
        assert len(blocked.read_response().json()["documents"]) == len(DOCUMENTS)


def test_health_requires_the_collection_file(server, tmp_path, letter_model):
    backup = shutil.copy(tmp_path / "c.db", tmp_path / "backup.db")
    (tmp_path / "c.db").unlink()
    status, response = server.send_request("/health")
    assert (status, response["error_type"]) == (503, "Unhealthy")
    (tmp_path / "text").write_text("not a database")
    gnomon.Collection(tmp_path / "other.db", model=letter_model, max_length=7).upsert(["a"], ["b"])
    for name in ("text", "other.db"):
        os.rename(tmp_path / name, tmp_path / "c.db")
        assert server.send_request("/health")[0] == 503, name
    os.rename(backup, tmp_path / "c.db")
    assert server.send_request("/health") == (200, {"status": "ok"})
    assert list_pages(server) == [["cat", "dog"]]
