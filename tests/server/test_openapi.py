"""The OpenAPI description, and properties of the whole route table."""

import os
import subprocess
import sys

import pytest
import schemathesis

import gnomon
from server_support import run_server

API_KEY = "secret"
AUTHORIZATION = {"Authorization": f"Bearer {API_KEY}"}
# The other checks expect that every request that matches the schema succeeds, or REST semantics.
SCHEMATHESIS_CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "unsupported_method",
]


def list_routes(server):
    """Returns the (method, path) pairs of the route table, which a 404 response lists."""
    status, response = server.send_request("/unknown")
    assert status == 404
    return [tuple(route.split()) for route in response["error"].split(": ")[1].split(", ")]


@pytest.fixture
def arguments(tmp_path, prompted_model, reranker_model):
    collection = gnomon.Collection(tmp_path / "c.db", str(prompted_model))
    collection.upsert(["cat", "dog"], ["cats purr", "dogs bark"])
    return ["--collection", tmp_path / "c.db", "--reranker", reranker_model, "--writable"]


def test_description_lists_exactly_the_route_table(api_server):
    _, description = api_server.send_request("/openapi.json")
    operations = [
        (method.upper(), path) for path, item in description["paths"].items() for method in item
    ]
    assert sorted(operations) == sorted(list_routes(api_server))
    assert description["info"]["version"] == gnomon.__version__
    schemathesis.openapi.from_dict(description).validate()


def test_schemathesis_finds_no_failure(arguments, tmp_path):
    example_count = os.environ.get("GNOMON_SCHEMATHESIS_EXAMPLES")
    with run_server(*arguments) as server:
        result = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
                *("--checks", ",".join(SCHEMATHESIS_CHECKS), "--seed", "1"),
                *("--max-examples", example_count or "5", "--generation-database", "none"),
                *("--phases", "examples,coverage,fuzzing" if example_count else "examples,fuzzing"),
                *("--suppress-health-check", "all", "--max-redirects", "0"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, result.stdout + result.stderr


def test_access_checks_cover_every_route(arguments):
    bodies = {"/upsert": {"documents": [{"id": "owl", "text": "a"}]}, "/delete": {"ids": ["dog"]}}
    with (
        run_server(*arguments) as server,
        run_server(*arguments, GNOMON_API_KEY=API_KEY) as secured,
    ):

        def get_status(target, method, path, headers):
            body = bodies.get(path, {}) if method == "POST" else None
            return target.send_request(path.replace("{id}", "cat"), body, method, **headers)[0]

        routes = list_routes(server)
        routes.remove(("GET", "/health"))
        for route in routes:
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                assert get_status(secured, *route, headers) == 401, route
            for headers in (
                {"Host": "example.com"},
                {"Origin": "http://example.com"},
                {"Origin": "null"},
            ):
                assert get_status(server, *route, headers) == 403, route
        _, page = server.send_request("/documents")
        assert [document["id"] for document in page["documents"]] == ["cat", "dog"]
        for route in routes:
            assert get_status(secured, *route, AUTHORIZATION) in (200, 400, 404, 422), route
            assert get_status(server, *route, {"Origin": server.url}) in (200, 400, 404, 422), route
