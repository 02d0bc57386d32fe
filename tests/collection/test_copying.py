"""Export, copy, close and temporary collections."""

import json
import os
import pickle
import signal
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gnomon
from collection_support import (
    format_records,
    generate_texts,
    list_hits,
    list_ids,
    start_python,
    write_files,
)


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


@pytest.fixture
def collection(store, letter_model):
    return gnomon.Collection(store / "c.db", letter_model)


def list_contents(collection):
    return [(document.id, document.text, document.metadata) for document in collection.list()]


def list_names(directory):
    return sorted(os.listdir(directory))


def test_index_reads_an_export_back(collection, store, tmp_path, letter_model):
    files = {"a.md": "# Title\r\n\r\nText.", "b.jsonl": format_records({"text": "x", "n": 1})}
    collection.index(write_files(store / "notes", files))
    metadata = {"id": 1, "text": "t", "metadata": {"vector": [2**70]}, "gnomon_export": None}
    collection.upsert(["a\n", "b"], ["\0\r\n\u2028 é ", ""], [metadata, {}])
    output = write_files(tmp_path, {"export.jsonl": "old"}) / "export.jsonl"
    assert collection.export(output) == 4
    assert stat.S_IMODE(output.stat().st_mode) == 0o600
    imported = gnomon.Collection(":memory:", letter_model)
    imported.index(output)
    assert list_contents(imported) == list_contents(collection)


def test_an_export_has_the_exact_supplied_vectors(tmp_path):
    vectors = np.random.default_rng(0).standard_normal((3, 500), np.float32) ** 9
    with gnomon.Collection(":memory:") as collection:
        collection.upsert(["a", "b", "c"], ["x", "y", ""], vectors=vectors)
        collection.export(tmp_path / "c.jsonl")
    records = map(json.loads, (tmp_path / "c.jsonl").read_text().splitlines())
    assert (np.float32([record["vector"] for record in records]) == vectors).all()


def test_outputs_never_replace_the_files_of_a_collection(collection, store, tmp_path, monkeypatch):
    monkeypatch.chdir(store)
    texts = generate_texts(1100)
    collection.upsert(texts, texts)
    (tmp_path / "link").symlink_to(store / "c.db")
    names = list_names(store)
    assert len(names) == 5
    for path in (*names, "c.db-journal", tmp_path / "link", tmp_path, ":memory:", "", "new/"):
        for call in (collection.export, collection.copy):
            with pytest.raises((ValueError, FileExistsError)):
                call(path)
    existing = write_files(tmp_path, {"existing": "kept"}) / "existing"
    with pytest.raises(FileExistsError):
        collection.copy(existing)
    late = tmp_path / "late"
    with pytest.raises(FileExistsError):
        collection.copy(late, progress=lambda *counts: late.write_text("kept"))
    assert existing.read_text() == late.read_text() == "kept"
    assert (list_names(store), len(list_ids(collection))) == (names, 1100)


def test_a_copy_is_consistent_during_writes(collection, tmp_path):
    ids = [str(n) for n in range(1100)]
    collection.upsert(ids, ["step 0"] * 1100)
    is_done = threading.Event()

    def write_repeatedly():
        for step in range(1, 10**6):
            collection.upsert(ids, [f"step {step}"] * 1100)
            if is_done.is_set():
                return

    with ThreadPoolExecutor(1) as executor:
        writer = executor.submit(write_repeatedly)
        try:
            for index in range(5):
                collection.copy(path := tmp_path / f"copy{index}.db")
                assert stat.S_IMODE(path.stat().st_mode) == 0o600
                hits = list_hits(gnomon.Collection(path))
                assert (len(hits), len({hit.text for hit in hits})) == (1100, 1)
        finally:
            is_done.set()
    writer.result()


@pytest.mark.parametrize("has_model", [False, True])
def test_a_copy_refers_to_the_same_files(collection, store, tmp_path, tiny_bert, has_model):
    notes = write_files(store / "notes", {"a.txt": "owls hoot"})
    collection.index(notes)
    write_files(tmp_path / "other/notes", {"a.txt": "another file"})
    collection.copy(tmp_path / "other/c.db", tiny_bert if has_model else None)
    assert list_names(tmp_path / "other") == ["c.db", "notes"]
    copy = gnomon.Collection(tmp_path / "other/c.db")
    copy.upsert("new", "text")
    [hit] = gnomon.Collection(tmp_path / "other/c.db").search("owls", mode="keyword")
    assert (hit.path, hit.is_stale) == (notes / "a.txt", False)
    assert copy.get_status().sources == [notes]
    assert copy.index(notes).unchanged == 1


def test_a_copy_cannot_become_the_collection_of_another_project(collection, store, tmp_path):
    collection.index(write_files(store / "notes", {"a.txt": "owls hoot"}))
    (tmp_path / ".gnomon").mkdir()
    with pytest.raises(ValueError, match="its paths would be relative to"):
        collection.copy(tmp_path / ".gnomon/collection.db")
    assert list_names(tmp_path / ".gnomon") == []


def test_a_copy_with_a_model_is_split_and_embedded_again(collection, store, tmp_path, tiny_bert):
    words = generate_texts(30, word_count=1)
    source = "# Birds\n\n" + "\n".join(words[:15]) + "\n\n# Cats\n\n" + "\n".join(words[15:])
    notes = write_files(store / "notes", {"a.md": source})
    collection.index(notes)
    (notes / "a.md").unlink()
    collection.upsert("supplied", "owls hoot", {"n": 1}, vectors=np.ones(24))
    collection.copy(tmp_path / "copy.db", tiny_bert)
    copy = gnomon.Collection(tmp_path / "copy.db")
    assert list_contents(copy) == list_contents(collection)
    hits = list_hits(copy, under=notes)
    assert len(hits) > len(list_hits(collection, under=notes))
    assert {word for hit in hits for word in hit.text.split()} >= set(words)
    for hit in hits:
        assert hit.text == "\n".join(source.splitlines()[hit.line - 1 : hit.last_line])
        assert hit.heading == ("Birds" if hit.line < 19 else "Cats")
    [hit] = copy.search("a bird", mode="vector", where={"n": 1})
    embedder = gnomon.Embedder(tiny_bert, normalize=True)
    assert hit.score == pytest.approx(embedder.embed("a bird") @ embedder.embed("owls hoot"), 1e-3)


def test_a_failed_copy_leaves_no_file(collection, tmp_path, letter_model):
    def cancel(completed_count, total_count):
        raise KeyboardInterrupt

    collection.upsert("a", "text")
    (output := tmp_path / "output").mkdir()
    for model in (None, letter_model):
        with pytest.raises(KeyboardInterrupt):
            collection.copy(output / "c.db", model, progress=cancel)
    with pytest.raises((OSError, ValueError)):
        collection.copy(output / "c.db", output)
    assert list_names(output) == []


def test_close_lets_a_running_call_finish(collection, store):
    def close_on_another_thread(completed_count, total_count):
        with ThreadPoolExecutor(1) as executor:
            executor.submit(collection.close).result()

    embedder = collection.embedder
    assert collection.upsert("a", "text", progress=close_on_another_thread).added == 1
    assert list_names(store) == ["c.db"]
    for call in (len, gnomon.Collection.list, lambda closed: closed.search("text")):
        with pytest.raises(ValueError, match="the collection is closed"):
            call(collection)
    assert embedder.embed("text").shape == (24,)
    with gnomon.Collection(store / "c.db") as reopened:
        assert list_ids(reopened) == ["a"]
    assert list_names(store) == ["c.db"]


def test_a_temporary_collection_is_private_and_leaves_nothing(store, monkeypatch):
    monkeypatch.chdir(store)
    monkeypatch.setenv("TMPDIR", str(store))
    with gnomon.Collection(":memory:") as first, gnomon.Collection(":memory:") as second:
        first.upsert("a", "text", vectors=[1])
        assert (len(first), len(second)) == (1, 0)
        assert [stat.S_IMODE(path.stat().st_mode) for path in store.iterdir()] == [0o700] * 2
        with pytest.raises(TypeError, match="cannot pickle"):
            pickle.dumps(first)
    with pytest.raises(ValueError, match="always a new collection"):
        gnomon.Collection(":memory:", create=False)
    assert list_names(store) == []


def test_a_temporary_collection_is_removed_after_sigkill(store, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(store))
    code = """
import signal
collection = gnomon.Collection(":memory:")
print(len(os.listdir(os.environ["TMPDIR"])), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    with start_python(code) as process:
        assert process.stdout.read() == "1\n"
    assert process.returncode == -signal.SIGKILL
    deadline = time.monotonic() + 60
    while list_names(store) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert list_names(store) == []


def test_a_copy_with_a_model_has_the_metric_of_that_model(store, letter_model):
    collection = gnomon.Collection(store / "c.db", metric="dot")
    collection.upsert(["a"], ["text"], vectors=[[1, 2]])
    collection.copy(store / "plain.db")
    collection.copy(store / "embedded.db", letter_model)
    assert gnomon.Collection(store / "plain.db").metric == "dot"
    assert gnomon.Collection(store / "embedded.db").metric == "cosine"
