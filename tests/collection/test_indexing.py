"""`index` synchronizes a collection with files."""

import json
import os
import resource
import signal
import sqlite3
import subprocess
import time
import warnings
from pathlib import Path

import pytest

import gnomon
from support import CLI_PATH, MINILM, get_cli_error, get_cli_output, run_cli

PARAGRAPHS = [f"Paragraph {word} " + "goes on and on. " * 12 for word in ("one", "two", "three")]


@pytest.fixture
def notes(tmp_path):
    directory = tmp_path / "notes"
    (directory / "deep").mkdir(parents=True)
    (directory / "a.md").write_text("\n\n".join(PARAGRAPHS))
    (directory / "deep/b.txt").write_text("The kettle is in the cupboard.")
    return directory


@pytest.fixture
def collection(tmp_path):
    return gnomon.Collection(tmp_path / "c.db", MINILM)


def get_counts(report):
    return report.added, report.changed, report.unchanged, report.removed, report.embedded_passages


def list_passages(collection):
    hits = collection.search("anything", 10**6, mode="vector")
    return sorted((Path(hit.id).name, hit.line, hit.last_line, hit.text, hit.score) for hit in hits)


def write_records(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def test_only_changed_passages_are_embedded(collection, notes):
    assert get_counts(collection.index(notes)) == (2, 0, 0, 0, 4)
    assert get_counts(collection.index(notes)) == (0, 0, 2, 0, 0)
    (notes / "a.md").write_text("\n\n".join([PARAGRAPHS[0].upper(), "", *PARAGRAPHS[1:]]))
    (notes / "deep/b.txt").unlink()
    assert get_counts(collection.index(notes)) == (0, 1, 0, 1, 1)
    assert [hit[1] for hit in list_passages(collection)] == [1, 5, 7]
    assert collection.search("kettle", mode="keyword") == []


def test_an_edit_that_preserves_size_and_mtime_is_detected(collection, notes):
    file = notes / "deep/b.txt"
    collection.index(notes)
    original_status = file.stat()
    file.write_text(file.read_text().replace("kettle", "teapot"))
    os.utime(file, ns=(original_status.st_atime_ns, original_status.st_mtime_ns))
    assert get_counts(collection.index(notes)) == (0, 1, 1, 0, 1)


def test_only_missing_files_under_the_given_paths_are_removed(collection, notes):
    sibling = notes.with_name("notes2")
    sibling.mkdir()
    (sibling / "c.txt").write_text("Elsewhere.")
    collection.index([notes, sibling])
    collection.upsert(str(notes / "by hand"), "Kept.")
    (sibling / "c.txt").unlink()
    (notes / "a.md").unlink()
    with pytest.raises(FileNotFoundError, match="missing"):
        collection.index([notes, notes / "missing"])
    assert len(collection) == 4
    assert (collection.index(notes).removed, len(collection)) == (1, 3)


def test_skipped_files_are_counted_or_reported(notes, tmp_path):
    (notes / ".secret").write_text("hidden")
    (notes / ".gitignore").write_text("*.log\n")
    (notes / "run.log").write_text("ignored")
    (notes / "image.png").write_bytes(b"\x89PNG\0")
    (notes / "latin.txt").write_bytes(b"fine\ncaf\xe9\n")
    for _ in range(2):  # The second time, the collection itself is in the directory.
        result = run_cli("index", notes, "-o", notes / "c.db", "--json", "-m", MINILM)
        report = json.loads(result.stdout)
        assert [report[kind] for kind in ("hidden", "ignored", "binary", "unreadable")] == [
            2,
            1,
            1,
            1,
        ]
        assert b"latin.txt:2: not valid UTF-8" in result.stderr
    assert "latin.txt:2" in get_cli_error("index", notes / "latin.txt", "-o", notes / "c.db")
    assert "nowhere" in get_cli_error(
        "index", tmp_path / "nowhere", "-o", tmp_path / "new.db", "-m", MINILM
    )
    assert not (tmp_path / "new.db").exists()


def test_ignored_files_match_git(collection, tmp_path):
    root = tmp_path / "repository"
    directories = ["src", "src/build", "src/a/b", "src/a/x/b", "src/doc/keep", "src/out"]
    names = ["f.log", "keep.log", "top", "#hash", "sp ace", "x1", "build.txt"]
    for directory in directories:
        (root / directory).mkdir(parents=True)
        for name in names:
            (root / directory / name).write_text("text")
    subprocess.run(["git", "init", "-q", root], check=True)
    (root / ".git/info/exclude").write_text("x[0-9]\n")
    (root / ".gitignore").write_bytes(b"# note\r\n*.log\r\nbuild/\nsrc/a/**/b/top\n\\#hash\n")
    (root / "src/.gitignore").write_text("!keep.log\n/top\ndoc/**\n!doc/keep\nout/sp*  \n")
    command = ["git", "-c", "core.excludesFile=", "ls-files", "--others", "--exclude-standard"]
    git_paths = subprocess.check_output(command, cwd=root, text=True).splitlines()
    collection.index(root / "src")
    indexed_paths = {str(hit.path.relative_to(root)) for hit in collection.search("text", 100)}
    assert indexed_paths == {name for name in git_paths if not name.endswith(".gitignore")}


@pytest.mark.parametrize("name", ["a.md", "a.jsonl"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_bom_utf16_and_crlf_give_the_same_documents(collection, tmp_path, name, encoding):
    records = [json.dumps({"id": i, "text": text}) for i, text in enumerate(PARAGRAPHS)]
    text = "\n\n".join(PARAGRAPHS if name == "a.md" else records) + "\n"
    (tmp_path / name).write_text(text)
    collection.index(tmp_path / name)
    (tmp_path / name).write_text(text.rstrip("\n"), encoding, newline="\r\n")
    assert get_counts(collection.index(tmp_path / name)) == (0, 0, len(collection), 0, 0)


def test_no_text_is_lost_to_truncation(tmp_path):
    collection = gnomon.Collection(
        tmp_path / "c.db", MINILM, max_length=20, document_prefix="a passage: "
    )
    text = "\n".join([*PARAGRAPHS, "x1" * 300, "日本語" * 50])
    collection.upsert("long", text)
    passages = [hit.text for hit in collection.search("x", 10**6, mode="vector")]
    assert sorted("".join("".join(passages).split())) == sorted("".join(text.split()))
    count_tokens = collection.embedder.tokenizer.count_tokens
    assert max(count_tokens("a passage: " + passage) for passage in passages) == 20


def test_records_use_custom_fields_and_can_move_between_files(collection, notes):
    first, second = notes / "1.jsonl", notes / "2.JSONL"
    moved_record = {"key": "m", "title": "Moves", "body": "About."}
    write_records(second, {"key": 7, "body": "Stays.", "tags": ["x"], "n": 1.5}, moved_record)
    fields = {"id_field": "key", "text_field": ["title", "body"]}
    collection.index(notes, **fields)
    assert collection.get("7").metadata == {"tags": ["x"], "n": 1.5}
    assert collection.get("m").text == "Moves\nAbout."
    write_records(first, {"key": "new", "body": "New."}, moved_record)
    write_records(second, {"key": 7, "body": "Stays.", "n": 2})
    assert get_counts(collection.index(notes, **fields)) == (1, 1, 3, 0, 1)
    [hit] = collection.search("moves", 1)
    assert (hit.id, hit.path, hit.line) == ("m", first, 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": "b", "text": ', "r.jsonl:2: not valid JSON"),
        ('{"id": "b"}', "r.jsonl:2: text is missing"),
        ('{"id": "a", "text": "Again."}', 'r.jsonl:2: id "a" is already used by'),
        ('{"id": "mine", "text": "Taken."}', "r.jsonl:2: .* upserted"),
    ],
)
def test_an_invalid_record_is_reported_and_the_others_are_indexed(collection, notes, line, message):
    file = notes / "r.jsonl"
    write_records(file, {"id": "a", "text": "One."}, {"id": "b", "text": "Two."})
    collection.index(notes)
    collection.upsert("mine", "By hand.")
    file.write_text(f'{{"id": "a", "text": "One."}}\n{line}\n{{"text": "Last."}}')
    with pytest.raises(ValueError, match=message):
        collection.index(file)
    assert collection.get("b").text == "Two."
    with pytest.warns(UserWarning, match=message):
        collection.index(notes)
    texts = [collection.get(id).text for id in ("a", "mine", f"{file}:3")]
    assert (texts, collection.get("b")) == (["One.", "By hand.", "Last."], None)


@pytest.fixture
def large_directory(tmp_path):
    directory = tmp_path / "large"
    directory.mkdir()
    for i in range(300):
        (directory / f"{i}.txt").write_text(f"file {i} " + "abc de fghi. " * 300)
    return directory


@pytest.mark.parametrize("failure", ["SIGINT", "SIGKILL", "file size limit"])
def test_an_interrupted_run_resumes(tmp_path, tiny_bert, large_directory, failure):
    collection = gnomon.Collection(tmp_path / "c.db", tiny_bert)
    command = [CLI_PATH, "index", large_directory, "-o", tmp_path / "c.db", "--threads", "1"]

    def configure_child():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        limit = 3 << 20 if failure == "file size limit" else resource.RLIM_INFINITY
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    with subprocess.Popen(command, preexec_fn=configure_child, stderr=subprocess.PIPE) as writer:
        while len(collection) == 0 and writer.poll() is None:
            time.sleep(0.001)
        if failure == "file size limit":
            assert b"cannot use" in writer.stderr.read()
        else:
            writer.send_signal(signal.Signals[failure])
    committed_count = len(collection)
    assert 0 < committed_count < 300
    assert collection.search("file")
    assert get_counts(collection.index(large_directory))[:3] == (
        300 - committed_count,
        0,
        committed_count,
    )
    reference = gnomon.Collection(tmp_path / "reference.db", tiny_bert)
    reference.index(large_directory)
    assert list_passages(collection) == list_passages(reference)


def test_reads_and_upserts_work_during_index_and_a_second_index_is_rejected(
    collection, notes, tmp_path
):
    collection.upsert("first", "Here already.")
    other, hit_counts = gnomon.Collection(tmp_path / "c.db", wait=0), []

    def use_collection(*warning):
        hit_counts.extend(len(reader.search("here")) for reader in (collection, other))
        with pytest.raises(OSError, match="another program is writing"):
            other.index(notes)
        other.upsert("second", "Need not wait.")

    # The warning for this file is issued while the run reads files.
    (notes / "invalid.txt").write_bytes(b"caf\xe9\n")
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = use_collection
        collection.index(notes)
    assert hit_counts == [1, 1]
    assert collection.get("second")


def test_indexing_a_directory_keeps_the_locks_of_a_collection_inside_it(collection, notes):
    inner_collection = gnomon.Collection(notes / "inside.db", MINILM)
    inner_collection.upsert("early", "Before.")
    collection.index(notes)
    # Without those locks, this process would delete the WAL on exit, as the last connection.
    get_cli_output("search", "before", notes / "inside.db")
    inner_collection.upsert("late", "After.")
    assert "late" in get_cli_output("search", "after", notes / "inside.db")


def test_creation_waits_for_a_concurrent_transaction(tmp_path, tiny_bert):
    (tmp_path / "a.txt").write_text("text")
    other = sqlite3.connect(tmp_path / "c.db")
    other.execute("BEGIN IMMEDIATE")
    command = [CLI_PATH, "index", "-m", tiny_bert, "-o", tmp_path / "c.db", tmp_path / "a.txt"]
    writer = subprocess.Popen(command)
    with pytest.raises(subprocess.TimeoutExpired):
        writer.wait(1)
    other.close()
    assert writer.wait() == 0


def test_processes_can_create_one_collection_concurrently(tmp_path, tiny_bert):
    names = [tmp_path / f"{i}.txt" for i in range(6)]
    for name in names:
        name.write_text("text")
    for path in (tmp_path / f"{i}.db" for i in range(10)):
        command = [CLI_PATH, "index", "-m", tiny_bert, "-o", path]
        writers = [subprocess.Popen([*command, name]) for name in names]
        assert [writer.wait() for writer in writers] == [0] * len(names)
        assert len(gnomon.Collection(path)) == len(names)


def test_the_command_line_prints_like_ripgrep(notes, monkeypatch):
    monkeypatch.chdir(notes.parent)
    (notes / "deep/b.txt").write_text("\nThe \x1b[31m kettle.")
    assert "2 added" in get_cli_output("index", "notes/", "-o", "c.db", "-m", MINILM)
    first, second, _ = get_cli_output("search", "kettle", "c.db", "-k", 1).splitlines()
    score = gnomon.Collection("c.db").search("kettle")[0].score
    assert (first, second) == (f"notes/deep/b.txt:2  {score:.3f}", "2:The \\x1b[31m kettle.")
    lines = get_cli_output(
        "search", "kettle", "c.db", "--under", "notes/a.md", "--json"
    ).splitlines()
    assert {json.loads(line)["path"] for line in lines} == {"notes/a.md"}
    assert "need one collection" in get_cli_error("search", "kettle", "notes", "--mode", "keyword")
