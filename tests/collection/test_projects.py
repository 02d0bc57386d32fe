"""Project directories, `refresh`, globs in `index`, `remove_paths` and the skipped files."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import gnomon
from collection_support import format_records, write_files
from support import UNPRIVILEGED, get_cli_error, get_cli_output, run_cli

pytestmark = pytest.mark.filterwarnings("ignore:skipped")

FILES = {"a.py": "alpha", "src/b.py": "beta", "src/c.h": "gamma", "tests/d.py": "delta"}
PRIVATE_KEY = "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n".format("PRIVATE KEY", "QUJD" * 16)


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path / "project", FILES)


@pytest.fixture
def project(root, letter_model):
    (root / ".gnomon").mkdir()
    collection = gnomon.Collection(root / ".gnomon/collection.db", letter_model)
    collection.index(root)
    return collection


def list_files(collection, root):
    return sorted(os.path.relpath(document.id, root) for document in collection.list())


def list_skipped_files(collection, root):
    skipped_files = collection.get_status().skipped_files
    return {str(path.relative_to(root)): cause for path, cause in skipped_files.items()}


def read_database_files(root):
    paths = (root / ".gnomon").iterdir()
    return {path.name: path.read_bytes() for path in paths if not path.name.endswith("-shm")}


def test_refresh_applies_edits_and_otherwise_writes_nothing(project, root):
    write_files(root, {"a.py": "omega", "new.md": "new", "image": b"\0" * 9, "latin": b"caf\xe9\n"})
    write_files(root, {"r.jsonl": format_records({"id": "r", "text": "valid"}) + "{\n"})
    (root / "src/c.h").unlink()
    report = project.refresh()
    update = report.update
    assert (update.added, update.changed, update.removed) == (2, 1, 1)
    assert (update.binary, update.unreadable, update.embedded_passages) == (1, 2, 3)
    assert (report.backlog_file_count, report.pending_passage_count) == (0, 0)
    content = read_database_files(root)
    update = project.refresh().update
    assert (update.unchanged, update.binary, update.unreadable) == (5, 0, 0)
    assert read_database_files(root) == content


def test_refresh_sees_consecutive_edits_of_equal_size_and_mtime(project, root):
    for index in range(20):
        (root / "a.py").write_text(f"{index:02}")
        os.utime(root / "a.py", (1, 1))
        project.refresh(max_embedded_passages=0)
        assert project.get(str(root / "a.py")).text == f"{index:02}\n"


def test_a_backlog_is_reported_with_stale_hits_and_deletions_are_applied(project, root):
    status = (root / "a.py").stat()
    write_files(root, {"a.py": "omega", "src/b.py": "beta two", "video": b"\0" * 100_000})
    os.utime(root / "a.py", ns=(status.st_atime_ns, status.st_mtime_ns))
    (root / "src/c.h").unlink()
    report = project.refresh(max_bytes=0)
    assert (report.backlog_file_count, report.update.removed, report.update.binary) == (2, 1, 1)
    hits = project.search("alpha beta delta", mode="keyword")
    assert {hit.text: hit.is_stale for hit in hits} == {"alpha": True, "beta": True, "delta": False}
    assert project.refresh(max_bytes=5).backlog_file_count == 1
    assert project.refresh().backlog_file_count == 0


def test_a_rename_in_the_backlog_keeps_its_vectors(project, root):
    (root / "src").rename(root / "lib")
    assert project.refresh(max_bytes=0).backlog_file_count == 2
    assert project.index(root).embedded_passages == 0
    assert list_files(project, root) == ["a.py", "lib/b.py", "lib/c.h", "tests/d.py"]


@pytest.mark.parametrize("command", [["cp", "-r"], ["cp", "-a"], ["mv"]], ids=" ".join)
def test_a_moved_or_copied_project_needs_no_reading_or_embedding(project, root, tmp_path, command):
    project.index(root, exclude="*.h")
    project.remove_paths(root / "tests")
    project.close()
    content, copy = read_database_files(root), tmp_path / "copy"
    subprocess.run([*command, root, copy], check=True)
    collection = gnomon.Collection(copy / ".gnomon/collection.db")
    report = collection.refresh(max_bytes=0, max_embedded_passages=0)
    assert (report.backlog_file_count, report.pending_passage_count) == (0, 0)
    assert [hit.is_stale for hit in collection.search("alpha", mode="keyword")] == [False]
    assert list_files(collection, copy) == ["a.py", "src/b.py"]
    for name in FILES:
        (copy / name).unlink()
    assert (collection.refresh().update.removed, len(collection)) == (2, 0)
    assert command == ["mv"] or read_database_files(root) == content


def test_a_project_reads_nothing_outside_its_directory(project, root, tmp_path):
    outside = write_files(tmp_path / "outside", {"secret": "password"})
    (root / "directory").symlink_to(outside)
    (root / "file").symlink_to(outside / "secret")
    for path in (outside, root / "directory", root / "file", root / ".gnomon"):
        with pytest.raises(ValueError, match="outside the project"):
            project.index(path)
    project.close()
    with closing(sqlite3.connect(root / ".gnomon/collection.db")) as database, database:
        for path in (str(outside), "./../outside", "./directory", "./directory/secret", "./file"):
            database.execute("INSERT INTO sources VALUES (NULL, ?, '', '', NULL)", [path])
        database.execute(
            "UPDATE files SET path = ? WHERE path = './a.py'", [str(outside / "secret")]
        )
    collection = gnomon.Collection(root / ".gnomon/collection.db")
    assert collection.get_status().sources == [root]
    collection.refresh()
    assert list_files(collection, root) == sorted(FILES)
    get_cli_output("index", root / ".gnomon/collection.db")
    assert list_files(collection, root) == sorted(FILES)


def test_the_project_directory_is_private_and_must_be_trusted(root, letter_model, monkeypatch):
    get_cli_output("index", root, "-m", letter_model)
    directory = root / ".gnomon"
    assert (directory.stat().st_mode & 0o777, (directory / ".gitignore").read_text()) == (
        0o700,
        "*\n",
    )
    monkeypatch.chdir(root / "src")
    assert "a.py" in get_cli_output("search", "alpha", "--mode", "keyword")
    (directory / "collection.db-lineage").symlink_to(root / "a.py")
    assert "is not a regular file" in get_cli_error("search", "alpha")
    (directory / "collection.db-lineage").unlink()
    if os.geteuid() == 0:
        os.chown(directory, 12345, -1)
        assert "its owner is user 12345" in get_cli_error("search", "alpha")
    directory.symlink_to(directory.rename(root / "other"))
    assert "symbolic link" in get_cli_error("index", root)


def test_a_read_only_collection_reports_its_backlog(project, root):
    project.close()
    write_files(root, {"a.py": "edited", "new": "new"})
    path = root / ".gnomon/collection.db"
    path.chmod(0o400)
    code = f"import gnomon; print(gnomon.Collection({str(path)!r}).refresh().backlog_file_count)"
    assert subprocess.check_output([*UNPRIVILEGED, sys.executable, "-c", code]) == b"2\n"


def test_an_unavailable_source_removes_nothing_and_a_deleted_file_is_removed(root, letter_model):
    path = root.parent / "c.db"
    collection = gnomon.Collection(path, letter_model)
    collection.index([root / "a.py", root / "src", root / "tests"])
    (root / "src").rename(root / "absent")
    (root / "tests/d.py").unlink()
    (root / "a.py").unlink()
    assert collection.refresh().update.removed == 1
    causes = list_skipped_files(collection, root)
    states = {path: cause.split(",")[0] for path, cause in causes.items()}
    assert states == {"src": "unreadable: missing", "tests": "unreadable: empty"}
    write_files(root, {"a.py": "restored"})
    assert collection.refresh().update.added == 1
    write_files(root, {"a.py": b"\0"})
    assert collection.refresh().update.removed == 1
    (root / "a.py").unlink()
    result = run_cli("index", path)
    assert (result.returncode, b"src is missing" in result.stderr) == (0, True)
    assert collection.get_status().sources == [root / "src", root / "tests"]
    assert len(collection) == 3
    collection.index(collection.get_status().sources, allow_empty=True)
    assert (len(collection), collection.get_status().sources) == (0, [root / "tests"])


def test_deleting_one_file_does_not_make_a_source_count_as_empty(root, letter_model):
    collection = gnomon.Collection(root.parent / "c.db", letter_model)
    collection.index([root / "src", root / "tests"])
    (root / "src/b.py").unlink()
    update = collection.refresh().update
    assert (update.removed, update.unchanged, update.unreadable) == (1, 2, 0)


def test_globs_are_remembered_and_changing_them_equals_a_first_run(project, root):
    project.index(root / "tests", include="*.py")
    project.index(root, include="*.{py,md}", exclude="tests")
    write_files(root, {"e.md": "text", "src/f.txt": "text", "tests/g.py": "text"})
    for update in (
        project.refresh,
        lambda: project.index(root / "src"),
        lambda: project.index(root),
    ):
        update()
        assert list_files(project, root) == ["a.py", "e.md", "src/b.py"]
    assert list_skipped_files(project, root) == dict.fromkeys(
        ["src/c.h", "src/f.txt", "tests"], "excluded"
    )
    assert project.get_status().sources == [root]
    project.index(root, include=[])
    assert list_files(project, root) == ["a.py", "e.md", "src/b.py", "src/c.h", "src/f.txt"]
    project.index(root / "tests")
    project.index(root)
    assert len(project) == 7
    with pytest.raises(ValueError, match="invalid exclude glob"):
        project.index(root, exclude="[a")
    with pytest.raises(ValueError, match="a.py is a file"):
        project.index(root / "a.py", include="*.md")


def test_a_hidden_source_survives_updates_of_its_parent(project, root):
    write_files(root, {".notes/plan": "plan"})
    project.index(root / ".notes")
    write_files(root, {".notes/plan": "edited", ".notes/more": "more", ".notes/image": b"\0"})
    project.refresh()
    assert project.index(root).removed == 0
    assert (len(project), list_skipped_files(project, root)) == (6, {".notes/image": "binary"})


def test_a_copy_does_not_read_a_hidden_source_until_it_is_confirmed(project, root, tmp_path):
    project.index(write_files(root, {".env": "placeholder"}) / ".env")
    project.close()
    copy = write_files(shutil.copytree(root, tmp_path / "copy"), {".env": "password"})
    collection = gnomon.Collection(copy / ".gnomon/collection.db")
    for update in (collection.refresh, lambda: collection.index(collection.get_status().sources)):
        update()
        assert collection.get(str(copy / ".env")).text == "placeholder\n"
    collection.index(copy / ".env")
    write_files(copy, {".env": "edited"})
    assert collection.refresh().update.changed == 1


def test_a_removed_path_stays_removed_until_it_is_indexed_explicitly(project, root):
    with pytest.raises(ValueError, match="no file at or below .*unknown"):
        project.remove_paths([root / "a.py", root / "unknown"])
    assert project.remove_paths([root / "src", root / "src/b.py"]) == 2
    write_files(root, {"src/new.py": "new"})
    for update in (lambda: None, project.refresh, lambda: project.index(root)):
        update()
        assert list_files(project, root) == ["a.py", "tests/d.py"]
        assert list_skipped_files(project, root) == {"src": "removed"}
    project.index(root / "src")
    project.index(root)
    assert list_files(project, root) == ["a.py", "src/c.h", "src/new.py", "tests/d.py"]
    assert project.remove_paths(root) == 4
    assert (project.get_status().sources, project.refresh().update.added) == ([], 0)
    assert not any(b"src/" in content for content in read_database_files(root).values())


def test_status_names_each_skipped_file_without_its_content(project, root):
    record = format_records({"id": "confidential", "text": "text"})
    files = {".gitignore": "build/", "build/x": "", "key": PRIVATE_KEY, "image": b"\0"}
    write_files(root, files | {"latin": b"caf\xe9\n", "r.jsonl": record * 2})
    (root / "link").symlink_to("a.py")
    project.index(root)
    causes = list_skipped_files(project, root)
    assert causes.pop("latin").startswith("unreadable: line 1: not valid UTF-8")
    assert causes == {
        ".gitignore": "hidden",
        "build": "git-ignored",
        "image": "binary",
        "key": "private key",
        "link": "symlink",
        "r.jsonl": 'unreadable: line 2: id "..." is already used by r.jsonl',
    }
    status = project.get_status()
    assert (status.file_count, status.document_count, status.passage_count) == (5, 5, 5)
    shutil.rmtree(root / "build")
    project.refresh()
    assert "build" not in list_skipped_files(project, root)
