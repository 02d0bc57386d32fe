"""Durability, backups, deletion and concurrency of a collection's files."""

import os
import random
import re
import shutil
import sqlite3
import stat
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from safetensors.numpy import load_file

import gnomon
from collection_support import generate_texts, list_ids, run_python, start_python, write_files
from support import UNPRIVILEGED, get_cli_error, get_cli_output

LIST_IDS = "print(*sorted(h.id for h in gnomon.Collection(sys.argv[1]).search('a', 9999)))"


def add_documents(collection, ids):
    return collection.upsert(ids, ids)


def read_all_files(path):
    return b"".join(file.read_bytes() for file in path.parent.iterdir())


def check_integrity(path):
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def open_snapshot(path):
    """Returns a connection of Python's sqlite3 with an open read transaction."""
    database = sqlite3.connect(path, isolation_level=None)
    database.execute("BEGIN")
    database.execute("SELECT count(*) FROM documents").fetchall()
    return database


def test_sqlite3_and_file_copies_in_the_same_process_lose_no_write(collection, path, tmp_path):
    add_documents(collection, ["first"])
    open_snapshot(path).close()
    shutil.copy(path, tmp_path / "copy.db")
    assert run_python(LIST_IDS, path) == "first"
    add_documents(collection, ["second"])
    assert run_python(LIST_IDS, path) == "first second"


def test_an_open_sqlite3_transaction_keeps_its_snapshot_and_blocks_no_write(path, letter_model):
    add_documents(gnomon.Collection(path, letter_model), ["first"])
    with closing(open_snapshot(path)) as database:
        for text in ("second", "third"):
            add_documents(gnomon.Collection(path, wait=0), [text])
        assert run_python(LIST_IDS, path) == "first second third"
        assert database.execute("SELECT id FROM documents").fetchall() == [("first",)]
    assert run_python(LIST_IDS, path) == "first second third"


def test_the_database_file_has_every_write_while_other_threads_search(collection, path, tmp_path):
    add_documents(collection, generate_texts(2000))
    is_done = threading.Event()

    def search_repeatedly():
        while not is_done.is_set():
            assert len(collection.search("abc", 500)) == 500

    with ThreadPoolExecutor(2) as executor:
        searches = [executor.submit(search_repeatedly) for _ in range(2)]
        try:
            for index in range(20):
                add_documents(collection, [f"new{index}"])
                copy = shutil.copy(path, tmp_path / f"copy{index}.db")
                assert gnomon.Collection(copy).get(f"new{index}")
        finally:
            is_done.set()
    assert [search.result() for search in searches] == [None, None]


def crash_with_commits_in_the_log(path):
    """A reader keeps the commit of "logged" out of the database file until both processes end."""
    code = """
import sqlite3
collection = gnomon.Collection(sys.argv[1])
reader = sqlite3.connect(sys.argv[1], isolation_level=None)
reader.execute("BEGIN")
reader.execute("SELECT * FROM documents").fetchall()
collection.upsert("logged", "logged")
os._exit(0)
"""
    run_python(code, path)
    assert path.with_name("c.db-wal").stat().st_size > 0


@pytest.mark.parametrize("restore", [shutil.copyfile, os.replace])
@pytest.mark.parametrize("has_later_commit", [False, True])
def test_a_restored_backup_is_not_mixed_with_a_crashed_log(
    path, letter_model, tmp_path, restore, has_later_commit
):
    add_documents(gnomon.Collection(path, letter_model), ["kept"])
    backup = shutil.copy(path, tmp_path / "backup.db")
    if has_later_commit:
        add_documents(gnomon.Collection(path), ["later"])
    crash_with_commits_in_the_log(path)
    restore(backup, path)
    assert list_ids(gnomon.Collection(path)) == ["kept"]
    assert [file.name for file in path.parent.iterdir()] == ["c.db"]


def test_a_crashed_log_is_recovered_also_in_a_copy_of_the_directory(path, letter_model, tmp_path):
    add_documents(gnomon.Collection(path, letter_model), ["kept"])
    crash_with_commits_in_the_log(path)
    path.chmod(0o640)
    copy = shutil.copytree(path.parent, tmp_path / "copy", copy_function=shutil.copy)
    for recovered in (path, copy / "c.db"):
        assert list_ids(gnomon.Collection(recovered)) == ["kept", "logged"]


@pytest.mark.parametrize("restore", [shutil.copyfile, os.replace])
@pytest.mark.parametrize(("old_count", "new_count"), [(3, 1500), (1500, 3), (1500, 1500)])
def test_an_open_collection_follows_a_replaced_file(
    collection, path, letter_model, tmp_path, restore, old_count, new_count
):
    add_documents(collection, generate_texts(old_count))
    other = gnomon.Collection(path)
    assert len(list_ids(other)) == old_count
    expected = generate_texts(new_count, seed=1)
    add_documents(gnomon.Collection(tmp_path / "new.db", letter_model), expected)
    restore(tmp_path / "new.db", path)
    add_documents(collection, ["late"])
    assert list_ids(other) == list_ids(gnomon.Collection(path)) == sorted([*expected, "late"])
    check_integrity(path)


def test_a_replacement_with_another_model_is_rejected(collection, path, tiny_bert, tmp_path):
    add_documents(collection, ["old"])
    add_documents(gnomon.Collection(tmp_path / "new.db", tiny_bert), ["new"])
    os.replace(tmp_path / "new.db", path)
    for call in (lambda: collection.search("new"), lambda: collection.delete("new")):
        with pytest.raises(ValueError, match="replaced by a collection with other model settings"):
            call()
    path.unlink()
    with pytest.raises(FileNotFoundError):
        add_documents(collection, ["lost"])


def test_deleted_text_metadata_and_vectors_are_in_no_file(collection, path):
    """Random ids and sizes make SQLite move rows between pages, which leaves stale copies."""
    generator = random.Random(0)
    secrets = [f"{generator.getrandbits(80):020x}" for _ in range(6000)]
    texts = {secret: f"{secret} " + "x " * generator.randrange(200) for secret in secrets}
    for start in range(0, len(secrets), 500):
        ids = secrets[start : start + 500]
        collection.upsert(ids, [texts[id] for id in ids], [{"code": id} for id in ids])
    generator.shuffle(secrets)
    start = 0
    # The first removals erase rows in place, and the last rewrites the segments.
    for end in (1, 50, 500, 1100, 5000):
        collection.delete(secrets[start:end])
        content = read_all_files(path)
        windows = {content[i : i + 20] for i in find_hexadecimal_runs(content)}
        assert [secret for secret in secrets[:end] if secret.encode() in windows] == []
        assert secrets[end].encode() in windows
        vectors = collection.embedder.embed([texts[id] for id in secrets[end - 1 : end + 1]])
        for deleted, retained in (vectors, gnomon.Index(vectors).get([0, 1])):
            assert (deleted.tobytes() in content, retained.tobytes() in content) == (False, True)
        start = end
    check_integrity(path)


def find_hexadecimal_runs(content, size=20):
    is_digit = np.isin(np.frombuffer(content, np.uint8), list(b"0123456789abcdef"))
    counts = np.concatenate([[0], np.cumsum(is_digit)])
    return np.flatnonzero(counts[size:] - counts[:-size] == size)


def test_a_deleted_passage_leaves_no_quantized_codes_or_term_hashes(collection, path):
    def read_postings():
        with closing(sqlite3.connect(path)) as database:
            return b"".join(data for (data,) in database.execute("SELECT data FROM postings"))

    add_documents(collection, ["unrepeated", *generate_texts(1500)])
    [vector_file] = path.parent.glob("c.db-vectors-*")
    codes, postings = load_file(vector_file)["screen.codes"], read_postings()
    collection.delete("unrepeated")
    changed_codes = load_file(vector_file)["screen.codes"][:96:16]
    assert len(set(changed_codes)) == 1 < len(set(codes[:96:16]))
    changed = np.frombuffer(postings, np.uint8) != np.frombuffer(read_postings(), np.uint8)
    assert changed.sum() >= 8
    assert not np.frombuffer(read_postings(), np.uint8)[changed].any()


def test_deleting_reclaims_disk_space(collection, path):
    empty_size = len(read_all_files(path))
    texts = generate_texts(5000, word_count=30)
    add_documents(collection, texts)
    assert len(read_all_files(path)) > 20 * empty_size
    collection.delete(texts)
    assert len(read_all_files(path)) < 1.2 * empty_size


def test_new_files_are_private_and_side_files_follow_the_database(path, letter_model):
    def list_modes():
        return {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}

    collection = gnomon.Collection(path, letter_model)
    add_documents(collection, generate_texts(1100))
    assert len(list(path.parent.iterdir())) == 5
    assert list_modes() == {0o600}
    del collection
    path.chmod(0o640)
    collection = gnomon.Collection(path)
    add_documents(collection, generate_texts(1100, seed=1))
    assert list_modes() == {0o640}


def test_a_read_only_collection_can_be_searched(path, letter_model, tmp_path):
    add_documents(gnomon.Collection(path, letter_model), ["cats purr"])
    path.chmod(0o400)
    for _ in range(2):
        assert "cats purr" in get_cli_output("search", "cats", path, command_prefix=UNPRIVILEGED)
    notes = write_files(tmp_path / "notes", {"a.txt": "text"})
    assert "Permission denied" in get_cli_error(
        "index", notes, "-o", path, command_prefix=UNPRIVILEGED
    )


def test_a_child_forked_during_searches_and_writes_can_use_the_collection(collection, path):
    add_documents(collection, generate_texts(1500))
    code = """
import signal, threading
collection = gnomon.Collection(sys.argv[1], wait=60)
def run_forever(call):
    while True:
        call()
for call in (lambda: collection.search("abc", where={"n": {"$ne": 1}}),
             lambda: collection.upsert("parent", os.urandom(4).hex())):
    threading.Thread(target=run_forever, args=[call], daemon=True).start()
for index in range(40):
    if os.fork() == 0:
        signal.alarm(60)
        collection.upsert(f"child{index}", "zebra")
        os._exit(len(collection.search("zebra", 99, mode="keyword")) != index + 1)
    if status := os.wait()[1]:
        print(f"child {index} ended with wait status {status}", file=sys.stderr, flush=True)
        os._exit(1)
os._exit(0)
"""
    run_python(code, path)
    assert len(collection.search("zebra", 99, mode="keyword")) == 40
    check_integrity(path)


def test_a_surviving_child_holds_no_lock_of_its_killed_parent(collection, path, tmp_path):
    notes = write_files(tmp_path / "notes", {"a.txt": "text"})
    code = """
def fork_and_exit(completed_count, total_count):
    if os.fork() == 0:
        print(flush=True)
        sys.stdin.read()
    os._exit(0)
gnomon.Collection(sys.argv[1]).index(sys.argv[2], progress=fork_and_exit)
"""
    with start_python(code, path, notes, stdin=subprocess.PIPE) as parent:
        parent.stdout.readline()
        parent.wait()
        gnomon.Collection(path, wait=0).index(notes)
    assert len(collection) == 1


def test_a_progress_callback_can_write(collection, path, tmp_path):
    add_documents(collection, ["same", "other"])

    def change_document(completed_count, total_count):
        collection.upsert("same", "changed meanwhile")

    report = collection.upsert(["same", "new"], ["same", "new"], progress=change_document)
    assert (report.added, report.changed, collection.get("same").text) == (1, 1, "same")
    notes = write_files(tmp_path / "notes", {"a.txt": "text"})
    collection.index(
        notes, progress=lambda completed_count, total_count: collection.delete("other")
    )
    assert list_ids(collection) == [str(notes / "a.txt"), "new", "same"]


def test_writers_acquire_the_lock_in_arrival_order(collection, path):
    """A writer that immediately requests the lock again cannot starve the waiting writers."""
    code = """
collection = gnomon.Collection(sys.argv[1], wait=60)
print(flush=True)
while not collection.get("stop"):
    collection.upsert([f"{sys.argv[2]}-{i}" for i in range(50)], [os.urandom(4).hex()] * 50)
"""
    writers = [start_python(code, path, index) for index in range(3)]
    try:
        for writer in writers:
            writer.stdout.readline()
        local_writer = gnomon.Collection(path, wait=60)
        generations = []
        with closing(sqlite3.connect(path)) as database:
            for index in range(40):
                local_writer.upsert("turn", str(index))
                query = "SELECT generation FROM documents WHERE id = 'turn'"
                generations += database.execute(query).fetchall()[0]
        assert np.median(np.diff(generations)) <= 2 * len(writers) + 1
        local_writer.upsert("stop", "stop")
        assert [writer.wait(60) for writer in writers] == [0, 0, 0]
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()


def test_a_write_times_out_behind_another_programs_transaction(collection, path):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        with pytest.raises(OSError, match="another program is writing"):
            add_documents(gnomon.Collection(path, wait=0), ["a"])
        assert collection.search("a") == []


def test_every_acknowledged_write_survives_sigkill(collection, path):
    code = """
collection = gnomon.Collection(sys.argv[1])
while True:
    step = int(collection.get("step").text) + 1
    ids = [f"{step % 4}-{i}" for i in range(400)]
    collection.upsert(["step", *ids], [str(step), *(f"s{step} {id}" for id in ids)])
    print(step, flush=True)
"""
    collection.upsert("step", "0")
    generator = random.Random(0)
    for _ in range(10):
        with start_python(code, path) as writer:
            lines = [writer.stdout.readline()]
            time.sleep(generator.uniform(0, 0.1))
            writer.kill()
            lines += writer.stdout
        step = int(collection.get("step").text)
        assert step - int(lines[-1]) in (0, 1)
        for reader in (collection, gnomon.Collection(path)):
            assert len(reader.search(f"s{step}", 999, mode="keyword")) == 400
            assert len(list_ids(reader)) == len(reader) == 1 + 400 * min(step, 4)
    check_integrity(path)


def test_opening_removes_a_vector_file_that_a_killed_delete_had_replaced(path, letter_model):
    texts = generate_texts(1200)
    with gnomon.Collection(path, letter_model) as collection:
        add_documents(collection, texts)
        [old_file] = path.parent.glob("c.db-vectors-*")
        content = old_file.read_bytes()
        collection.delete(texts[:600])
    assert not old_file.exists()
    # The state after the commit and the checkpoint, and before the unlink.
    old_file.write_bytes(content)
    path.with_name("c.db-wal").touch()
    assert len(gnomon.Collection(path)) == 600
    assert not old_file.exists()


def test_vector_files_are_only_a_cache(collection, path):
    def search_ids():
        return [hit.id for hit in gnomon.Collection(path).search("abc", 30, mode="vector")]

    add_documents(collection, generate_texts(1200))
    expected = search_ids()
    for corrupt in (
        os.unlink,
        lambda file: os.truncate(file, 9000),
        lambda file: file.write_bytes(file.read_bytes()[:9000].ljust(file.stat().st_size)),
    ):
        [vector_file] = path.parent.glob("c.db-vectors-*")
        corrupt(vector_file)
        assert search_ids() == expected
        assert not vector_file.exists()
    # The backup has rows that were then erased from its vector file.
    backup = path.read_bytes()
    collection.delete(expected[:5])
    assert search_ids()[:25] == expected[5:]
    path.write_bytes(backup)
    assert search_ids() == [hit.id for hit in collection.search("abc", 30, mode="vector")]
    assert search_ids() == expected


def test_a_renamed_collection_removes_the_vector_files_of_its_previous_name(path, letter_model):
    texts = generate_texts(1200)
    add_documents(gnomon.Collection(path, letter_model), texts)
    copy = shutil.copy(path, path.with_name("copy.db"))
    gnomon.Collection(copy).delete(texts[0])
    assert len(list(path.parent.glob("c.db-vectors-*"))) == 1
    gnomon.Collection(path.rename(path.with_name("renamed.db"))).delete(texts[0])
    assert list(path.parent.glob("c.db*")) == []


def test_a_full_disk_fails_the_write_and_loses_nothing(path, letter_model):
    script = f'mount -t tmpfs -o size=3m none "{path.parent}" && exec "$0" "$@"'
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    if subprocess.run([*mounted, "true"], capture_output=True).returncode != 0:
        pytest.skip("mount namespaces are not available")
    code = """
import errno, os, sys, gnomon
collection, count = gnomon.Collection(*sys.argv[1:]), 0
try:
    while True:
        ids = [f"{count + i} " + "text " * 30 for i in range(300)]
        count += collection.upsert(ids, ids).added
except OSError as error:
    assert error.errno == errno.ENOSPC, error
assert os.path.getsize(sys.argv[1] + "-wal") == 0
assert len(collection.search("text", 10**6)) == len(collection) == count > 0
"""
    subprocess.run([*mounted, sys.executable, "-c", code, path, letter_model], check=True)


def test_a_file_renamed_over_a_running_writer_stays_valid(path, letter_model, tmp_path):
    add_documents(gnomon.Collection(tmp_path / "backup.db", letter_model), ["kept"])
    add_documents(gnomon.Collection(tmp_path / "large.db", letter_model), generate_texts(900))
    shutil.copy(tmp_path / "large.db", path)
    code = """
import itertools
collection = gnomon.Collection(sys.argv[1])
for index in itertools.count():
    try:
        collection.upsert(f"w{index}", f"text {index}")
    except OSError as error:
        assert "was replaced during a write" in str(error), error
    print(index, flush=True)
"""
    generator = random.Random(0)
    with start_python(code, path) as writer:
        try:
            for name, document_count in [("backup.db", 1), ("large.db", 900)] * 20:
                assert writer.stdout.readline()
                time.sleep(generator.uniform(0, 0.01))
                os.replace(shutil.copy(tmp_path / name, tmp_path / "next.db"), path)
                reader = gnomon.Collection(path, wait=60)
                reader.delete("w0")
                assert (
                    sum(not re.fullmatch(r"w\d+", id) for id in list_ids(reader)) == document_count
                )
                check_integrity(path)
            assert writer.poll() is None
        finally:
            writer.kill()


def test_index_fails_if_a_backup_is_restored_during_it(collection, path, tmp_path):
    backup = path.read_bytes()
    texts = generate_texts(300, word_count=200)
    notes = write_files(tmp_path / "notes", {f"{i}.txt": text for i, text in enumerate(texts)})

    write_files(notes, {"z.jsonl": "{"})
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda *arguments: path.write_bytes(backup)
        with pytest.raises(OSError, match="was replaced during a write"):
            collection.index(notes)


def test_the_process_exits_cleanly_while_a_daemon_thread_searches(collection, path):
    add_documents(collection, ["text"])
    code = """
import threading, time
collection = gnomon.Collection(sys.argv[1])
def search_forever():
    while True:
        collection.search("text")
threading.Thread(target=search_forever, daemon=True).start()
time.sleep(0.1)
print("done")
"""
    assert [run_python(code, path) for _ in range(3)] == ["done"] * 3


def test_searching_a_truncated_collection_reports_corruption(tmp_path, letter_model):
    gnomon.Collection(tmp_path / "c.db", letter_model).upsert("a", "text")
    (tmp_path / "truncated.db").write_bytes((tmp_path / "c.db").read_bytes()[:5000])
    assert re.search("corrupt|malformed", get_cli_error("search", "a", tmp_path / "truncated.db"))
