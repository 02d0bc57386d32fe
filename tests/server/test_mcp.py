"""`gnomon mcp`, through the official client and as raw JSON-RPC."""

import asyncio
import json
import re
import shutil
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from collection_support import format_records, write_files
from support import CLI_PATH, get_cli_output, run_cli

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
METADATA = {VERSION_KEY: "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
MAX_RESULT_SIZE = 16_000


@pytest.fixture
def project(tmp_path, monkeypatch, letter_model):
    files = {
        "notes.md": "# A\nfirst\n# B\nThe ferry leaves.\n# C\nlast\n",
        "src/boat.py": "def launch_ferry():\n    return 1\n",
        ".env": "secret",
        "../outside.txt": "secret",
    }
    monkeypatch.chdir(write_files(tmp_path / "project", files))
    Path("link.txt").symlink_to("../outside.txt")
    get_cli_output("index", ".", "-m", letter_model)
    return Path.cwd()


def make_request(method, request_id=1, **params):
    params = {"_meta": METADATA, **params}
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def exchange_messages(*messages, arguments=()):
    lines = [message if isinstance(message, str) else json.dumps(message) for message in messages]
    result = run_cli("mcp", *arguments, stdin="\n".join(lines).encode())
    assert (result.returncode, result.stderr) == (0, b"")
    return [json.loads(line) for line in result.stdout.splitlines()]


def call_tool(name, *, is_error=False, **arguments):
    [response] = exchange_messages(make_request("tools/call", name=name, arguments=arguments))
    [content] = response["result"]["content"]
    assert response["result"]["isError"] == is_error, content
    assert len(content["text"].encode()) <= MAX_RESULT_SIZE
    return content["text"]


def run_client(scenario, mode="auto"):
    async def connect():
        server = StdioServerParameters(command=str(CLI_PATH), args=["mcp"], cwd=Path.cwd())
        async with Client(server, mode=mode) as client:

            async def get_text(name, is_error=False, **arguments):
                result = await client.call_tool(name, arguments)
                assert result.is_error == is_error, result
                return result.content[0].text

            await scenario(client, get_text)

    asyncio.run(asyncio.wait_for(connect(), 60))


@pytest.mark.parametrize(
    ("mode", "version"),
    [("auto", "2026-07-28"), ("2026-07-28", "2026-07-28"), ("legacy", "2025-11-25")],
)
def test_the_official_client_searches_reads_and_sees_edits(project, mode, version):
    async def scenario(client, get_text):
        assert client.protocol_version == version
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["search", "read", "status"]
        text = await get_text("search", query="ferry", exclude=["*.py"], k=1)
        assert re.fullmatch(r"notes.md:3-4  \S+  B\n3:# B\n4:The ferry leaves.\n", text)
        text = await get_text("read", path="notes.md", line=3, last_line=4, context=1)
        assert text == "2:first\n3:# B\n4:The ferry leaves.\n5:# C\n"
        (project / "notes.md").unlink()
        write_files(project, {"src/boat.py": "\n\nferry = 2\n"})
        text = await get_text("search", query="ferry")
        assert re.fullmatch(r"src/boat.py:3-3  .*\n3:ferry = 2\n", text)
        assert "files       1\n" in await get_text("status")

    run_client(scenario, mode)


def test_the_index_can_be_created_and_replaced_while_serving(project, letter_model, tiny_bert):
    shutil.rmtree(".gnomon")

    async def scenario(client, get_text):
        assert "run `gnomon index .`" in await get_text("search", is_error=True, query="ferry")
        for model in (letter_model, tiny_bert):
            shutil.rmtree(".gnomon", ignore_errors=True)
            get_cli_output("index", ".", "-m", model)
            assert "launch_ferry" in await get_text("search", query="ferry", path="src")
            assert str(model) in await get_text("status")

    run_client(scenario)


def test_paths_are_absolute_outside_the_project_root(project, monkeypatch):
    monkeypatch.chdir(project.parent)
    request = make_request("tools/call", name="search", arguments={"query": "ferry", "path": "src"})
    [response] = exchange_messages(request, arguments=[project])
    assert response["result"]["content"][0]["text"].startswith(f"{project}/src/boat.py:1-2 ")


def test_only_indexed_documents_can_be_read(project):
    for path in (".env", "link.txt", "../outside.txt", str(project.parent / "outside.txt"), "src"):
        assert "not an indexed document" in call_tool("read", path=path, is_error=True)
    assert (
        call_tool("read", path=f"{project}/src/boat.py")
        == "1:def launch_ferry():\n2:    return 1\n"
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", format_records({"text": "pot"}, {"text": "A kettle."})),
        ("a.html", "<h1>Pot</h1><p>pot</p><h1>Other</h1><p>A kettle.</p>"),
        ("a.txt", "A long sentence. " * 2000 + "A kettle."),
    ],
    ids=["record", "html", "long line"],
)
def test_a_hit_gives_read_arguments_if_its_lines_are_not_enough(project, name, content):
    write_files(project, {name: content})
    [arguments] = re.findall(
        r"(?m)^read: (.*)", call_tool("search", query="kettle", mode="keyword")
    )
    text = call_tool("read", **json.loads(arguments), context=0)
    assert "A kettle." in text
    assert "pot" not in text


def test_results_are_bounded_and_a_read_can_be_continued(project):
    lines = ["é " * 9000, "short", *["kettle " * 30] * 99]
    write_files(project, {f"{i}.txt": "\n".join(lines) for i in range(3)})
    assert "more hits omitted" in call_tool("search", query="kettle", mode="keyword", k=10**9)
    actual_lines = [""] * len(lines)
    line, offset = 1, 0
    while line:
        text = call_tool("read", path="0.txt", line=line, offset=offset, last_line=999, context=0)
        for number, part in re.findall(r"(?m)^(\d+):(.*)", text):
            actual_lines[int(number) - 1] += part
        match = re.search(r"continue with line=(\d+), offset=(\d+)", text)
        line, offset = map(int, match.groups()) if match else (None, None)
    assert actual_lines == lines


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("search", {}, "query is missing"),
        ("search", {"query": "a", "k": 0}, "k is 0"),
        ("search", {"query": "a", "limit": 1}, 'unknown key "limit"'),
        ("search", {"query": "a", "path": "nowhere"}, "no files under"),
        ("read", {"path": "notes.md", "line": 7}, "last line is 6"),
        ("status", {"all": True}, "must be empty"),
    ],
)
def test_invalid_arguments_are_tool_errors(project, name, arguments, message):
    assert message in call_tool(name, is_error=True, **arguments)


def test_protocol_errors_do_not_stop_the_server(project):
    cases = [
        ("{", None, -32700),
        ("[" * 100_000, None, -32700),
        ("7", None, -32600),
        ({"id": 1, "method": "ping"}, 1, -32600),
        ({"jsonrpc": "2.0", "id": None, "method": "ping"}, None, -32600),
        (make_request("ping", padding="x" * 2**20), None, -32600),
        (make_request("resources/list", "a"), "a", -32601),
        ({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}, 2, -32602),
        (make_request("tools/list", _meta={VERSION_KEY: "2026-07-28"}), 1, -32602),
        (make_request("tools/list", _meta={**METADATA, VERSION_KEY: "1999"}), 1, -32022),
        (make_request("tools/call", name="unknown"), 1, -32602),
    ]
    notification = {"jsonrpc": "2.0", "method": "notifications/unknown"}
    responses = exchange_messages(notification, "", *(message for message, _, _ in cases))
    assert [(response["id"], response["error"]["code"]) for response in responses] == [
        (request_id, code) for _, request_id, code in cases
    ]
    assert responses[-2]["error"]["data"]["supported"][0] == "2026-07-28"


def test_an_earlier_client_negotiates_its_version_and_sends_a_batch(project):
    def make_legacy_request(method, request_id, **params):
        return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}

    first, second, batch = exchange_messages(
        make_legacy_request("initialize", 1, protocolVersion="1999"),
        make_legacy_request("initialize", 2, protocolVersion="2025-03-26"),
        [make_legacy_request("ping", 3), make_legacy_request("tools/call", 4, name="status")],
    )
    assert first["result"]["protocolVersion"] == "2025-11-25"
    assert second["result"]["protocolVersion"] == "2025-03-26"
    assert batch[0] == {"jsonrpc": "2.0", "id": 3, "result": {}}
    assert (batch[1]["id"], batch[1]["result"]["isError"]) == (4, False)


def test_a_cancelled_call_has_no_response(project):
    # Indexing this file delays the calls, while the notification is handled at once.
    write_files(project, {"long.txt": "A long sentence.\n" * 100_000})
    calls = [make_request("tools/call", i, name="status") for i in range(3)]
    cancellation = {
        "jsonrpc": "2.0",
        "method": "notifications/cancelled",
        "params": {"requestId": 1},
    }
    responses = exchange_messages(*calls, cancellation, make_request("ping", "ping"))
    assert [response["id"] for response in responses] == ["ping", 0, 2]


def test_a_file_name_with_control_characters_can_be_read(project):
    write_files(project, {"a\n\x1b.txt": "An otter."})
    [arguments] = re.findall(r"^read: (.*)", call_tool("search", query="otter", k=1), re.MULTILINE)
    assert "An otter." in call_tool("read", **json.loads(arguments))
