"""The commands that create, update and manage a project's .gnomon or a collection file."""

import json
import os
import select
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import gnomon
from collection_support import format_records, generate_texts, write_files
from support import CLI_PATH, get_cli_error, get_cli_output, run_cli

FILES = {
    "README.md": "# Harbor\n\nThe ferry leaves at noon.\n",
    "src/boat.py": "def launch_ferry():\n    return 1\n",
    "src/deep/pier.txt": "A ferry waits at the pier.\n",
}


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path / "project", FILES))
    return Path.cwd()


@pytest.fixture
def project(tree, letter_model):
    get_cli_output("index", ".", "-m", letter_model)
    return tree


def search_files(*options, query="ferry"):
    return sorted(get_cli_output("search", query, "-l", *options).splitlines())


def list_documents(*arguments):
    return sorted(get_cli_output("list", *arguments).splitlines())


def get_status(*arguments):
    return json.loads(get_cli_output("status", "--json", *arguments))


def test_search_finds_the_index_from_a_subdirectory(project, monkeypatch):
    monkeypatch.chdir("src/deep")
    assert search_files() == ["../../README.md", "../boat.py", "pier.txt"]
    assert search_files("--under", "..") == ["../boat.py", "pier.txt"]
    assert "no files under" in get_cli_error("search", "ferry", "--under", "src")
    monkeypatch.chdir(shutil.copytree(project, project.parent / "copy"))
    assert search_files("--exclude", "src/") == ["README.md"]
    assert search_files("--collection", project, "--include", "*.py") == [f"{project}/src/boat.py"]


@pytest.mark.parametrize("command", ["search q", "index", "status", "list", "remove a", "export"])
def test_a_missing_index_is_explained(tree, command):
    assert "run `gnomon index .`" in get_cli_error(*command.split())


def test_search_updates_the_index_first(project):
    (project / "README.md").unlink()
    write_files(project, {"src/deep/pier.txt": "\n\n\nThe ferry has moved.\n", "new.txt": "ferry"})
    hits = map(json.loads, get_cli_output("search", "ferry", "--json").splitlines())
    assert {hit["path"]: hit["line"] for hit in hits} == {
        "new.txt": 1,
        "src/boat.py": 1,
        "src/deep/pier.txt": 4,
    }


def test_a_backlog_is_reported_and_its_hits_are_replaced(project):
    write_files(project, {f"{i}.txt": "ferry ferry" for i in range(3)})
    get_cli_output("index")
    assert search_files("--mode", "keyword", "-k", 3) == ["0.txt", "1.txt", "2.txt"]
    write_files(project, {f"{i}.txt": "other text\n" * 500_000 for i in range(3)})
    result = run_cli("search", "ferry", "--mode", "keyword", "-k", 3, "-l")
    assert sorted(result.stdout.decode().splitlines()) == sorted(FILES)
    assert b"3 changed files not indexed yet" in result.stderr


def test_keyword_search_needs_no_model_and_pending_vectors_are_reported(tree, letter_model):
    model = shutil.copytree(letter_model, tree.parent / "model")
    result = run_cli("index", ".", "-m", model, "--json")
    assert b"keyword search is ready; embedding 3 passages" in result.stderr
    assert json.loads(result.stdout)["embedded_passages"] == 3
    hidden_model = model.rename(tree.parent / "hidden")
    assert search_files("--mode", "keyword") == sorted(FILES)
    write_files(tree, {f"{i}.txt": f"zebra {i}" for i in range(17)})
    # Splitting new text needs the tokenizer.
    result = run_cli("search", "ferry", "--mode", "keyword", "-l")
    assert sorted(result.stdout.decode().split()) == sorted(FILES)
    assert b"the index was not updated" in result.stderr
    hidden_model.rename(model)
    assert len(search_files("--mode", "keyword", "-k", 99, query="zebra")) == 17
    assert get_status()["pending_passages"] == 17
    assert "3 of 20 passages (15%)" in get_cli_output("status")
    assert b" of 20 passages" in run_cli("search", "zebra").stderr
    get_cli_output("index")
    assert run_cli("search", "zebra").stderr == b""


@pytest.mark.parametrize(
    ("paths", "expected_directory"),
    [
        (["src"], "src"),
        (["src/boat.py"], "."),
        (["src/deep", "src/boat.py"], "."),
        (["../other/a.txt"], "../other"),
    ],
)
def test_the_location_of_a_new_index(tree, letter_model, paths, expected_directory):
    write_files(tree.parent, {"other/a.txt": "text"})
    get_cli_output("index", *paths, "-m", letter_model)
    assert list(tree.parent.rglob(".gnomon")) == [(tree / expected_directory / ".gnomon").resolve()]


def test_a_subdirectory_updates_the_enclosing_project(project):
    write_files(project, {"src/new.txt": "text"})
    assert "1 added" in get_cli_output("index", "src")
    assert list(project.rglob(".gnomon")) == [project / ".gnomon"]


def test_the_report_counts_duplicate_text_as_the_library_does(tree, letter_model):
    write_files(tree, {"src/copy.txt": FILES["src/deep/pier.txt"]})
    report = json.loads(get_cli_output("index", ".", "-m", letter_model, "--json"))
    expected = gnomon.Collection(tree.parent / "c.db", letter_model).index(tree)
    assert (report["added"], report["embedded_passages"]) == (4, expected.embedded_passages)


def test_a_failed_first_run_leaves_nothing(tree, letter_model):
    write_files(tree.parent, {"other/a.txt": "text", "project/latin.txt": b"caf\xe9"})
    expected_paths = sorted(tree.parent.rglob("*"))
    for arguments, message in [
        ([".", "-m", tree / "src"], "src"),
        (["latin.txt", "-m", letter_model], "latin.txt:1"),
        (["missing", "-m", letter_model], "No such file"),
        ([".", "../other", "-m", letter_model], "not in one project"),
    ]:
        assert message in get_cli_error("index", *arguments)
        assert sorted(tree.parent.rglob("*")) == expected_paths


def test_index_remembers_globs_until_they_are_cleared(tree, letter_model):
    get_cli_output("index", ".", "-m", letter_model, "--include", "*.py", "--include", "*.md")
    get_cli_output("index")
    assert list_documents() == ["README.md", "src/boat.py"]
    get_cli_output("index", "--include", "", "--exclude", "*.md")
    assert list_documents() == ["src/boat.py", "src/deep/pier.txt"]


def test_watch_indexes_an_edit_and_stops_on_a_signal(project):
    command = [CLI_PATH, "index", "--watch", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            assert json.loads(process.stdout.readline())["unchanged"] == 3
            (project / "README.md").unlink()
            assert select.select([process.stdout], [], [], 60)[0]
            assert json.loads(process.stdout.readline())["removed"] == 1
        finally:
            process.terminate()
    assert process.returncode == 0
    assert list_documents() == ["src/boat.py", "src/deep/pier.txt"]


def test_watch_follows_a_project_that_moves(project):
    command = [CLI_PATH, "index", "--watch", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, bufsize=0) as process:
        try:
            assert json.loads(process.stdout.readline())["unchanged"] == 3
            assert b"watching for changes" in process.stderr.readline()
            new_path = project.rename(project.with_name("moved"))
            (new_path / "README.md").unlink()
            assert select.select([process.stdout], [], [], 60)[0]
            report = json.loads(process.stdout.readline())
            assert (report["added"], report["removed"], report["unchanged"]) == (0, 1, 2)
        finally:
            process.terminate()
    assert process.returncode == 0
    assert list_documents() == ["src/boat.py", "src/deep/pier.txt"]


def test_an_interrupt_says_how_to_resume(tree, tiny_bert):
    write_files(tree, {"long.txt": "\n\n".join(generate_texts(20_000, word_count=7))})
    command = [CLI_PATH, "index", ".", "-m", tiny_bert, "--threads", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        assert b"keyword search is ready" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert b"run the same command again to resume" in process.stderr.read()
    assert process.returncode == -signal.SIGINT
    assert get_status()["pending_passages"] > 0
    assert "README.md" in search_files("--mode", "keyword")


def test_status_lists_or_summarizes_skipped_files(project, letter_model):
    write_files(project, {"latin.txt": b"caf\xe9", "0.bin": b"\0"})
    get_cli_output("index")
    output = get_cli_output("status")
    assert "  0.bin: binary\n" in output
    assert "  latin.txt: unreadable" in output
    write_files(project, {f"{i}.bin": b"\0" for i in range(40)})
    get_cli_output("index")
    output = get_cli_output("status")
    assert (output.count(".bin"), output.count("  latin.txt")) == (3, 1)
    assert "37 more: binary" in output
    assert get_cli_output("status", "--all").count(".bin: binary") == 40
    status = get_status(project / "src")
    assert {"path": f"{project}/39.bin", "cause": "binary"} in status["skipped"]
    assert (status["model"], status["sources"]) == (str(letter_model), [str(project)])
    assert (status["files"], status["documents"], status["passages"]) == (3, 3, 3)


def test_a_removed_path_stays_removed_until_it_is_indexed_explicitly(project):
    assert "missing" in get_cli_error("remove", "README.md", "missing")
    assert get_cli_output("remove", "src") == "removed 2 documents\n"
    get_cli_output("index", ".")
    assert search_files() == list_documents() == ["README.md"]
    get_cli_output("index", "src")
    assert list_documents("src") == ["src/boat.py", "src/deep/pier.txt"]


def test_list_and_remove_take_a_collection_file_and_ids(tree, letter_model):
    write_files(tree, {"r.jsonl": format_records({"text": "a"}, {"text": "b", "id": "x", "n": 1})})
    get_cli_output("index", "r.jsonl", "src", "-o", "c.db", "-m", letter_model)
    gnomon.Collection("c.db").upsert("src", "text")
    assert list_documents("c.db", "r.jsonl") == ["r.jsonl:1", "x"]
    output = get_cli_output("list", "--collection", "c.db", "--where", '{"n": 1}', "--json")
    assert json.loads(output) == {"id": "x", "metadata": {"n": 1}}
    assert "both a path and a document id" in get_cli_error("remove", "c.db", "src")
    assert "no document" in get_cli_error("remove", "c.db", "--id", "y")
    assert run_cli("remove", "c.db", "src/deep", "--id", "src").stderr == b""
    assert get_cli_output("remove", "c.db", "r.jsonl:1", "x") == "removed 2 documents\n"
    assert get_cli_output("list", "c.db", "-0") == "src/boat.py\0"


def test_export_writes_a_file_or_standard_output(project):
    output = get_cli_output("export")
    texts = {record["id"]: record["text"] for record in map(json.loads, output.splitlines())}
    assert texts == {str(project / name): text for name, text in FILES.items()}
    for arguments in (["../a.jsonl"], [".", "../b.jsonl"], [".", "-o", "../c.jsonl"]):
        assert get_cli_output("export", *arguments) == "exported 3 documents\n"
        assert Path(arguments[-1]).read_text() == output
    assert "No such file" in get_cli_error("export", "typo.db")


def test_copy_keeps_or_replaces_the_model(project, letter_model, tiny_bert):
    get_cli_output("copy", "../a.db")
    get_cli_output("copy", "../a.db", "../b.db", "-m", tiny_bert)
    for path, model in [("../a.db", letter_model), ("../b.db", tiny_bert)]:
        assert get_status(path)["model"] == str(model)
        assert search_files(path, "--mode", "vector") == sorted(FILES)
    assert "exists" in get_cli_error("copy", "../a.db", "../b.db")
    assert "--model" in get_cli_error("copy", "../c.db", "--dimensions", 8)


@pytest.mark.parametrize("command", ["search ferry", "list", "export"])
def test_a_closed_pipe_is_quiet(project, command):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    result = subprocess.run([CLI_PATH, *command.split()], stdout=write_fd, stderr=subprocess.PIPE)
    os.close(write_fd)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")
    assert not list(project.glob(".gnomon/*-wal"))


def test_an_export_inside_the_project_is_skipped_and_overwrites_no_source(project):
    get_cli_output("export", "backup.jsonl")
    result = run_cli("search", "ferry", "-l")
    assert sorted(result.stdout.decode().splitlines()) == sorted(FILES)
    assert b"skipped 1 unreadable item" in result.stderr
    assert "already exists" in get_cli_error("export", "backup.jsonl")
    assert "indexed file" in get_cli_error("export", "-o", "README.md")
    assert (project / "README.md").read_text() == FILES["README.md"]


def test_a_file_returns_once_no_record_has_its_id(project):
    record = {"id": str(project / "src/boat.py"), "text": "a record"}
    (project / "a.jsonl").write_text(json.dumps(record))
    get_cli_output("index")
    assert "src/boat.py" not in search_files()
    (project / "a.jsonl").unlink()
    assert search_files() == sorted(FILES)


def test_search_globs_are_relative_to_the_project(tree, letter_model):
    get_cli_output("index", "README.md", "src", "-m", letter_model)
    assert search_files("--exclude", "src/") == ["README.md"]
    assert search_files("--include", "src/deep/**") == ["src/deep/pier.txt"]


def test_a_removed_record_stays_out_until_its_file_is_removed(project, letter_model):
    path = project / "r.jsonl"
    path.write_text('{"id": "a", "text": "one"}\n{"text": "two"}\n{"id": "c", "text": "three"}\n')
    get_cli_output("index")
    get_cli_output("remove", "a", "r.jsonl:2")
    path.write_text('{"id": "new", "text": "four"}\n' + path.read_text())
    get_cli_output("index", ".")
    assert list_documents("r.jsonl") == ["c", "new"]
    get_cli_output("copy", "../copy.db", "-m", letter_model)
    get_cli_output("index", "r.jsonl", "--text-field", "text", "-o", "../copy.db")
    assert list_documents("../copy.db", "r.jsonl") == ["c", "new"]
    get_cli_output("remove", "r.jsonl")
    get_cli_output("index", "r.jsonl")
    assert list_documents("r.jsonl") == ["a", "c", "new", "r.jsonl:3"]
