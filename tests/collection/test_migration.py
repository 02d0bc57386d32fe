"""Collections of format versions 1 and 2."""

import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import gnomon
from collection_support import format_records, generate_texts, list_hits, write_files
from support import CLI_PATH, UNPRIVILEGED, get_cli_output

DOCUMENT_COUNT = 4000


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """The released file, with random vectors added, deleted text and a saved index."""
    directory = tmp_path_factory.mktemp("version-1")
    path = shutil.copy(Path(__file__).parent / "version-1.db", directory / "c.db")
    vectors = np.random.default_rng(0).standard_normal((2 * DOCUMENT_COUNT, 384), np.float32)
    texts = generate_texts(len(vectors))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA secure_delete = OFF")
        for index in range(DOCUMENT_COUNT):
            key = database.execute(
                "INSERT INTO documents VALUES (NULL, ?, NULL, NULL, ?, ?)",
                (f"d{index}", json.dumps({"n": index}), "\n".join(texts[2 * index :][:2])),
            ).lastrowid
            database.executemany(
                "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)",
                [
                    (key, i + 1, i + 1, texts[2 * index + i], vectors[2 * index + i].tobytes())
                    for i in range(2)
                ],
            )
        database.execute("INSERT INTO words (words) VALUES ('rebuild')")
        rows = database.execute("SELECT key, vector FROM passages").fetchall()
        index = gnomon.Index([np.frombuffer(row[1], "<f4") for row in rows], [r[0] for r in rows])
        index.save(directory / "c.db-vectors-0123456789abcdef")
        settings = [("cache", "0123456789abcdef"), ("cached_passages", rows[-1][0])]
        database.executemany("INSERT INTO settings VALUES (?, ?)", settings)
        database.execute("INSERT INTO settings VALUES ('temporary', ?)", ["deleted text " * 9000])
        database.execute("DELETE FROM settings WHERE key = 'temporary'")
    return directory


@pytest.fixture
def path(template, tmp_path):
    return shutil.copytree(template, tmp_path / "store") / "c.db"


@pytest.fixture(scope="module")
def expected_hits(template, minilm):
    """Every passage, in the order of an exact search for "a" over the stored vectors."""
    with closing(sqlite3.connect(template / "c.db")) as database:
        rows = database.execute(
            "SELECT id, first_line, passages.text, metadata, vector FROM passages "
            "JOIN documents ON document = documents.key ORDER BY passages.key"
        ).fetchall()
    index = gnomon.Index([np.frombuffer(row[4], "<f4") for row in rows], device="cpu")
    order = index.search(minilm.embed_query("a"), len(rows)).ids
    return [(*rows[i][:3], json.loads(rows[i][3])) for i in order]


def read_hits(path):
    hits = list_hits(gnomon.Collection(path, device="cpu"))
    return [(hit.id, hit.line, hit.text, hit.metadata) for hit in hits]


def read_version(path):
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_migration_preserves_all_data_and_needs_no_model(path, expected_hits, tmp_path):
    assert b"deleted text" in path.read_bytes()
    query = expected_hits[0][2]
    offline = {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": 1}
    assert query in get_cli_output("search", query, path, "--mode", "keyword", "-k", 1, **offline)
    assert read_version(path) == 3
    assert b"deleted text" not in path.read_bytes()
    assert not path.with_name("c.db-vectors-0123456789abcdef").exists()
    assert read_hits(path) == expected_hits
    collection = gnomon.Collection(path)
    assert [hit.id for hit in list_hits(collection, where={"n": 7})] == ["d7", "d7"]
    size = path.stat().st_size
    collection.delete([f"d{index}" for index in range(DOCUMENT_COUNT)])
    assert path.stat().st_size < size / 20


@pytest.mark.parametrize("wal_fraction", [0.2, 0.9, 1.1])
def test_a_killed_migration_leaves_the_collection_intact(path, expected_hits, wal_fraction):
    """The last fraction waits for the log to be truncated, between the two transactions."""
    wal, threshold = path.with_name("c.db-wal"), wal_fraction * path.stat().st_size
    with subprocess.Popen([CLI_PATH, "search", "a", path], stdout=subprocess.DEVNULL) as process:
        peak_size = 0
        while process.poll() is None:
            size = os.path.getsize(wal) if wal.exists() else 0
            if size < peak_size or (size > threshold and wal_fraction < 1):
                break
            peak_size = size
            time.sleep(0.0005)
        process.kill()
    assert read_version(path) in (1, 3)
    assert read_hits(path) == expected_hits


def test_a_migration_without_disk_space_changes_nothing(path, expected_hits):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    content = path.read_bytes()
    command = [CLI_PATH, "search", "a", path]
    result = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "cannot use" in result.stderr
    assert path.read_bytes() == content
    assert read_hits(path) == expected_hits


def test_processes_can_open_a_version_1_collection_concurrently(path, expected_hits):
    command = [CLI_PATH, "search", "a", path, "--mode", "keyword"]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert read_hits(path) == expected_hits


def test_a_read_only_collection_is_searched_without_being_changed(path, tmp_path):
    path.chmod(0o400)
    (tmp_path / "temporary").mkdir()
    options = {"command_prefix": UNPRIVILEGED, "TMPDIR": tmp_path / "temporary"}
    assert "/notes/sundial.md:3" in get_cli_output("search", "sundial", path, "-k", 1, **options)
    assert list((tmp_path / "temporary").iterdir()) == []
    path.chmod(0o600)
    assert read_version(path) == 1


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("records_stamp", ['9 1.0 1.0 "sku" ["body"]', ""])
def test_files_keep_their_ids_fields_and_vectors(tmp_path, records_stamp):
    """`files.stamp`, which records the fields, is empty for a recently modified file."""
    path = shutil.copy(Path(__file__).parent / "version-1.db", tmp_path / "c.db")
    files = {"a.txt": "A note.\n", "r.jsonl": format_records({"sku": "k", "body": "A kettle."})}
    notes = write_files(tmp_path / "notes", files)
    with closing(sqlite3.connect(path)) as database, database:
        for key, name, stamp, id, line, text in [
            (90, "a.txt", "8 1.0 1.0", str(notes / "a.txt"), None, "A note.\n"),
            (91, "r.jsonl", records_stamp, "k", 1, "A kettle."),
        ]:
            database.execute("INSERT INTO files VALUES (?, ?, ?)", (key, str(notes / name), stamp))
            database.execute(
                "INSERT INTO documents VALUES (?, ?, ?, ?, '{}', ?)", (key, id, key, line, text)
            )
            database.execute(
                "INSERT INTO passages VALUES (NULL, ?, 1, 1, ?, ?)",
                (key, text.strip(), np.ones(384, "<f4").tobytes()),
            )
    collection = gnomon.Collection(path)
    assert collection.get(str(notes / "a.txt")).text == "A note.\n"
    report = collection.index(notes)
    assert (report.removed, report.embedded_passages) == (0, 0)
    assert (report.unreadable, collection.get("k").text) == (not records_stamp, "A kettle.")


@pytest.mark.parametrize("is_read_only", [False, True])
def test_a_version_2_collection_opens_after_its_directory_moves(
    tmp_path, letter_model, is_read_only
):
    write_files(tmp_path / "old/notes", {"a.txt": "A sundial."})
    with gnomon.Collection(tmp_path / "old/c.db", letter_model) as collection:
        collection.index(tmp_path / "old/notes")
    with closing(sqlite3.connect(tmp_path / "old/c.db")) as database:
        for table in (
            "skipped_files",
            "removed_paths",
            "removed_records",
            "pending_passages",
            "unsaved_vectors",
        ):
            database.execute(f"DROP TABLE {table}")
        database.execute("DROP INDEX documents_by_derived_id")
        database.execute("ALTER TABLE documents DROP COLUMN id_suffix")
        database.executescript("ALTER TABLE sources DROP COLUMN globs; PRAGMA user_version = 2")
    path = (tmp_path / "old").rename(tmp_path / "new") / "c.db"
    path.chmod(0o400 if is_read_only else 0o600)
    output = get_cli_output("search", "sundial", path, "--json", command_prefix=UNPRIVILEGED)
    assert "new/notes/a.txt" in output
    path.chmod(0o600)
    assert read_version(path) == (2 if is_read_only else 3)
    write_files(path.parent, {"notes/b.txt": "A clock."})
    update = gnomon.Collection(path).refresh().update
    assert (update.added, update.unchanged, update.embedded_passages) == (1, 1, 1)
