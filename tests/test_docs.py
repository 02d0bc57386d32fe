"""The examples, commands and links in README.md and docs/."""

import doctest
import json
import os
import re
import shlex
import shutil
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from server_support import run_server
from support import CLI_PATH, ROOT, get_cli_output

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The blocks of a page with a `console` block depend on each other, and run in one test.
TUTORIALS = [page for page in PAGES if "```console" in page.read_text()]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    if page not in TUTORIALS
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]
COMMANDS = [
    command for page in PAGES for command in re.findall(r"(?m)^    gnomon (.*)", page.read_text())
]
DOCUMENTED_ADDRESS = "localhost:8080"


class ChatHandler(BaseHTTPRequestHandler):
    """A mock of OpenAI's chat route, which answers with the request's last message."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": request["messages"][-1]}]}).encode())


@pytest.fixture
def example_environment(tmp_path, monkeypatch):
    """A working directory, `gnomon` on PATH, and a mock chat server on loopback."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "LICENSE", tmp_path)
    monkeypatch.setenv("PATH", str(CLI_PATH.parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), ChatHandler) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("CHAT_MODEL", "mock")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield
        server.shutdown()


def run_shell_command(command, stdin=""):
    result = subprocess.run(
        ["bash", "-c", command], input=stdin, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def parse_console_block(block):
    """Returns (command, output) pairs. A line that starts with `> ` continues a command."""
    pairs = re.findall(r"(?m)^\$ (.*\n(?:> .*\n)*)((?:[^$].*\n)*)", block)
    return [(command.replace("\n> ", "\n").strip(), output) for command, output in pairs]


def assert_output_matches(actual, expected):
    """`...` matches any text. Whitespace is ignored, as are scores, which depend on the CPU."""
    expected, actual = (re.sub(r"\b0\.\d+", "SCORE", text) for text in (expected, actual))
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(expected, actual, flags), actual


@pytest.mark.parametrize("code", EXAMPLES)
def test_python_example_passes_its_assertions(code, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if "import ray" in code:
        request.getfixturevalue("ray_cluster")
    assert "assert" in code
    exec(code, {})


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
@pytest.mark.usefixtures("example_environment")
def test_tutorial_gives_the_documented_output(page):
    address = None
    with ExitStack() as servers:
        for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
            if DOCUMENTED_ADDRESS in block:
                block = block.replace(DOCUMENTED_ADDRESS, address)
            if language == "python":
                assert "assert" in block
                exec(block, {})
            for command, expected in parse_console_block(block) if language == "console" else []:
                if match := re.fullmatch(r"gnomon serve (.*) &", command):
                    server = servers.enter_context(run_server(*shlex.split(match[1])))
                    address = server.url.removeprefix("http://")
                elif command != "./dev test":
                    actual = run_shell_command(command.replace("./dev run", "gnomon"))
                    assert_output_matches(actual, expected)


@pytest.mark.usefixtures("example_environment")
def test_mcp_configuration_serves_the_project(tmp_path, letter_model):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/ferry.txt").write_text("The ferry leaves at noon.")
    get_cli_output("index", "project", "-m", letter_model)
    [block] = re.findall(r"```json\n(.*?)```", (ROOT / "docs/mcp.md").read_text(), re.DOTALL)
    [server] = json.loads(block.replace("/path/to", str(tmp_path)))["mcpServers"].values()
    metadata = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"_meta": metadata, "name": "search", "arguments": {"query": "ferry"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    command = shlex.join([server["command"], *server["args"]])
    assert "leaves at noon" in run_shell_command(command, json.dumps(request))


@pytest.mark.usefixtures("example_environment")
def test_curl_commands_of_the_server_page_succeed(letter_model):
    commands = re.findall(r"(?m)^    (curl .*)", (ROOT / "docs/server.md").read_text())
    with run_server("--collection", "pets.db", "--writable", "-m", letter_model) as server:
        outputs = [
            run_shell_command(command.replace(DOCUMENTED_ADDRESS, server.url) + " --fail")
            for command in commands
        ]
    assert any("Cats purr." in output for output in outputs)


def test_commands_run_and_their_options_exist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/taxes.txt").write_text("The receipts are in the blue binder.")
    output = ""
    for command in COMMANDS:
        if not re.search("[A-Z]", command):
            output += get_cli_output(*shlex.split(command))
        usage = get_cli_output(command.split()[0], "--help")
        assert set(re.findall(r"--[\w-]+", command)) <= set(re.findall(r"--[\w-]+", usage))
    assert "blue binder" in output


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_link_targets_exist(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (file or page.name)).read_text())
        assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)]


def test_readme_links_to_every_page():
    links = re.findall(r"\]\((docs/[^)#]*)", (ROOT / "README.md").read_text())
    assert {ROOT / link for link in links} == set(ROOT.glob("docs/*.md"))


def test_architecture_names_existing_files_and_symbols():
    text = (ROOT / "docs/architecture.md").read_text()
    paths = re.findall(r"`((?:apps|include|src|tools)/[^`]*)`", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    references = re.findall(r"`(\w+)` in `(\w+/[^`]+\.\w+)`", text)
    assert references
    assert [name for name, path in references if name not in (ROOT / path).read_text()] == []
