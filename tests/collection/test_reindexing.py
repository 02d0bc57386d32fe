"""After any change to the files, `index` gives the same result as a first run."""

import os
import random
import shutil
import subprocess
import time

import pytest

import gnomon
from collection_support import format_records, generate_texts, list_hits, list_ids, write_files
from support import CLI_PATH, UNPRIVILEGED, get_cli_error, get_cli_output, run_cli

pytestmark = pytest.mark.filterwarnings("ignore:skipped")

NOTES = {f"d{index % 2}/{index}.txt": text for index, text in enumerate(generate_texts(6))}
PRIVATE_KEY = "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n".format("PRIVATE KEY", "QUJD" * 16)


@pytest.fixture
def collection(tmp_path, letter_model):
    return gnomon.Collection(tmp_path / "c.db", letter_model)


def describe_collection(collection):
    hits = list_hits(collection) + collection.search("alpha beta", 10**6, mode="keyword")
    rows = [(hit.id, hit.path, hit.line, hit.text, str(hit.metadata), hit.score) for hit in hits]
    return len(collection), sorted(rows)


def apply_random_edit(generator, root):
    def generate_text():
        return " ".join(generator.choices(["alpha", "beta", "gamma", "delta"], k=3))

    def generate_line():
        record = {"text": generate_text(), "n": generator.randrange(2)}
        with_id = format_records(record | {"id": generator.randrange(6)})
        invalid = generator.choice(['{"id": 1}\n', '{"text": \n', "\n"])
        return generator.choice([format_records(record), with_id, with_id, invalid])

    def choose_path():
        name = generator.choice(["a.txt", "b.txt", "c.log", "r.jsonl", "s.jsonl", ".hidden"])
        path = root / generator.choice(["", "x", "y", "x/z"]) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    path = choose_path()
    existing = [p for p in sorted(root.rglob("*")) if p.is_file() and p.name != "anchor"]
    source = generator.choice(existing or [path])
    kind = generator.choice(["write"] * 4 + ["corrupt", "remove", "rename", "link", "ignore", "mv"])
    if kind == "ignore":
        patterns = generator.sample(["*.log", "y/", "r.jsonl", "/a.txt"], generator.randrange(3))
        (path.parent / ".gitignore").write_text("\n".join(patterns))
    elif kind == "mv":
        if (root / "x").exists():
            shutil.rmtree(root / "y", ignore_errors=True)
            (root / "x").rename(root / "y")
    elif kind == "write":
        path.unlink(missing_ok=True)
        lines = [generate_line() for _ in range(generator.randrange(5))]
        path.write_text("".join(lines) if path.suffix == ".jsonl" else generate_text())
    elif not existing or source == path:
        return
    elif kind == "corrupt":
        suffix = generator.choice([b"\0", b"\xff\n", PRIVATE_KEY.encode()])
        source.write_bytes(source.read_bytes() + suffix)
    elif kind == "remove":
        source.unlink()
    elif kind == "rename":
        source.replace(path)
    elif source.resolve() != path:
        path.unlink(missing_ok=True)
        generator.choice([os.symlink, os.link])(source.resolve(), path)


def describe_first_run(root, name, model):
    collection = gnomon.Collection(root.parent / f"first-{name}.db", model)
    collection.index(root)
    return describe_collection(collection), collection.get_status().skipped_files


def test_index_and_refresh_equal_a_first_run_after_random_edits(tmp_path, letter_model):
    for seed in range(30):
        generator = random.Random(seed)
        root = write_files(tmp_path / f"{seed}/root", {"anchor": "text"})
        actual = gnomon.Collection(root.parent / "c.db", letter_model)
        for iteration in range(10):
            for _ in range(generator.randint(1, 4) if iteration else 15):
                apply_random_edit(generator, root)
            if iteration == 0 or seed % 3 == 0:
                actual.index(root)
            else:
                # A limited call may leave any part of the work to the next one.
                actual.refresh(max_bytes=generator.choice([0, 20, 100, 1000]))
                actual.refresh(max_embedded_passages=1000)
            expected = describe_first_run(root, iteration, letter_model)
            assert (describe_collection(actual), actual.get_status().skipped_files) == expected, (
                root
            )


@pytest.mark.parametrize("max_watch_count", [None, 1])
def test_watch_equals_a_first_run_after_random_edits(tmp_path, letter_model, max_watch_count):
    """Beyond the limit of inotify watches, which a user namespace has its own of, it polls."""
    generator = random.Random(0)
    root = write_files(tmp_path / "root", {"anchor": "text"})
    prefix = []
    if max_watch_count:
        script = f'echo {max_watch_count} > /proc/sys/user/max_inotify_watches && exec "$0" "$@"'
        prefix = ["unshare", "--map-root-user", "sh", "-c", script]
        if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
            pytest.skip("user namespaces are not available")
    actual = gnomon.Collection(tmp_path / "c.db", letter_model)
    command = [*prefix, CLI_PATH, "index", root, "-o", tmp_path / "c.db", "--watch"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for iteration in range(4 if max_watch_count else 12):
                for _ in range(8):
                    apply_random_edit(generator, root)
                expected = describe_first_run(root, iteration, letter_model)[0]
                deadline = time.monotonic() + 30
                while describe_collection(actual) != expected and time.monotonic() < deadline:
                    time.sleep(0.02)
                assert describe_collection(actual) == expected
        finally:
            process.terminate()


def test_an_id_passes_between_unchanged_files_in_traversal_order(collection, tmp_path):
    root = write_files(tmp_path / "data", {"b.jsonl": format_records({"id": "x", "text": "b"})})
    collection.index(root)
    write_files(root, {"a.jsonl": format_records({"id": "x", "text": "a"})})
    assert (collection.index(root).unreadable, collection.get("x").text) == (1, "a")
    (root / "a.jsonl").unlink()
    assert (collection.index(root).unreadable, collection.get("x").text) == (0, "b")


def test_shifted_records_are_not_embedded_again_across_commits(collection, tmp_path):
    records = [{"text": text} for text in generate_texts(4000, word_count=12)]
    for version, expected_count in [(records[2000:], 2000), (records, 2000), (records[5:], 0)]:
        root = write_files(tmp_path / "data", {"r.jsonl": format_records(*version)})
        assert collection.index(root).embedded_passages == expected_count
        assert collection.get(f"{root}/r.jsonl:1").text == version[0]["text"]


def test_record_fields_persist_and_mismatched_fields_remove_nothing(collection, tmp_path):
    root = write_files(tmp_path / "data", {"a.jsonl": format_records({"sku": 1, "body": "One"})})
    collection.index(root, id_field="sku", text_field="body")
    write_files(root, {"b.jsonl": format_records({"sku": 2, "body": "Two"})})
    assert collection.index(root).added == 1
    for options in ({"id_field": "sku", "text_field": "bdoy"}, {}):
        assert collection.index(root, **options).removed == 0
        assert list_ids(collection) == ["1", "2"]


@pytest.mark.parametrize("remainder", [{}, {".placeholder": ""}, {"d0/.placeholder": ""}])
def test_an_emptied_directory_is_an_error_that_removes_nothing(collection, tmp_path, remainder):
    root, other = write_files(tmp_path / "mount", NOTES), write_files(tmp_path / "other", NOTES)
    collection.index([root, other])
    shutil.rmtree(root)
    root.mkdir()
    write_files(root, remainder)
    (other / "d0/0.txt").unlink()
    with pytest.raises(
        OSError, match="mount is empty, but the collection has 6 files.*allow_empty"
    ):
        collection.index([other, root])
    assert len(collection) == 12
    root.rename(tmp_path / "absent")
    assert collection.index(other).removed == 1
    root.mkdir()
    assert "6 removed" in get_cli_output("index", root, "-o", tmp_path / "c.db", "--allow-empty")


def test_an_unmounted_subdirectory_keeps_its_documents(collection, tmp_path):
    root, disk = write_files(tmp_path / "root", {"a.txt": "text"}), tmp_path / "disk"
    write_files(disk, NOTES)
    (root / "usb").mkdir()
    script = f'mount --bind "{disk}" "{root}/usb" && exec "$0" "$@"'
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    if subprocess.run([*mounted, "true"], capture_output=True).returncode != 0:
        pytest.skip("mount namespaces are not available")
    command = ["index", root, "-o", tmp_path / "c.db"]
    assert "7 added" in get_cli_output(*command, command_prefix=mounted)
    assert b"usb is not mounted" in run_cli(*command).stderr
    assert "not mounted" in get_cli_error("index", root / "usb", "-o", tmp_path / "c.db")
    assert collection.index(write_files(tmp_path / "copy", NOTES)).removed == 0
    assert len(collection) == 13
    assert collection.index(root, allow_empty=True).removed == 6


def test_an_unreadable_file_or_directory_keeps_its_documents(collection, tmp_path):
    root = write_files(tmp_path / "notes", NOTES)
    collection.index(root)
    for name in ("d0", "d1/1.txt"):
        (root / name).chmod(0)
    without_read_access = [
        f"{argument},-dac_read_search" if "dac" in argument else argument
        for argument in UNPRIVILEGED
    ]
    result = run_cli("index", root, "-o", tmp_path / "c.db", command_prefix=without_read_access)
    (root / "d0").chmod(0o700)
    assert result.stderr.count(b"Permission denied") == 2
    assert len(collection) == 6


@pytest.mark.parametrize("method", ["rename", "rename and edit all", "copy and delete", "parent"])
def test_a_moved_directory_is_indexed_once(collection, tmp_path, method):
    records = {"r.jsonl": format_records({"id": "r", "text": "A record."}, {"text": "No id."})}
    old = write_files(tmp_path / "old/notes", NOTES | records)
    collection.index(old)
    new = tmp_path / "new"
    if method == "copy and delete":
        shutil.copytree(old, new)
        shutil.rmtree(old)
    else:
        (old.parent if method == "parent" else old).rename(new)
    edited = sorted(new.rglob("*.txt"))[: 6 if "edit" in method else 1]
    for index, path in enumerate(edited):
        path.write_text(f"edited {index}")
    assert collection.index(new).embedded_passages == len(edited)
    assert [hit.path.is_relative_to(new) for hit in list_hits(collection)] == [True] * 8


def test_an_explicit_hidden_file_is_retained_when_its_directory_is_indexed(collection, tmp_path):
    root = write_files(tmp_path / "notes", {"a.txt": "text", ".plan": "plan"})
    collection.index(root / ".plan")
    assert (collection.index(root).removed, len(collection)) == (0, 2)
    (root / ".plan").unlink()
    assert collection.index(root).removed == 1


def test_paths_follow_a_tree_that_moves_with_its_collection(tmp_path, letter_model):
    def list_directories(path):
        return {hit.path.parents[2].name for hit in list_hits(gnomon.Collection(path))}

    write_files(tmp_path / "old/notes", NOTES)
    gnomon.Collection(tmp_path / "old/c.db", letter_model).index(tmp_path / "old/notes")
    assert list_directories(shutil.copy(tmp_path / "old/c.db", tmp_path / "backup.db")) == {"old"}
    new = shutil.copytree(tmp_path / "old", tmp_path / "new")
    assert list_directories(new / "c.db") == {"new"}
    collection = gnomon.Collection(new / "c.db")
    assert collection.get(str(new / "notes/d0/0.txt")).text == NOTES["d0/0.txt"] + "\n"
    assert collection.index(new / "notes").unchanged == len(collection) == 6


def test_private_keys_and_symlinks_are_counted(collection, tmp_path):
    records = format_records({"text": PRIVATE_KEY}, {"text": "A record."})
    root = write_files(tmp_path / "notes", {"key": PRIVATE_KEY, "r.jsonl": records})
    (root / "link").symlink_to("key")
    report = collection.index(root)
    assert (report.private_keys, report.symlinks, report.added) == (2, 1, 1)


def test_a_failed_first_run_leaves_no_file_and_a_later_one_keeps_it(tmp_path, letter_model):
    root = write_files(tmp_path / "data", {"r.jsonl": "{"})
    command = ["index", root / "r.jsonl", "-o", tmp_path / "c.db", "-m", letter_model]
    assert "r.jsonl:1" in get_cli_error(*command)
    assert list(tmp_path.glob("c.db*")) == []
    gnomon.Collection(tmp_path / "c.db", letter_model)
    assert "r.jsonl:1" in get_cli_error(*command)
    assert (tmp_path / "c.db").exists()


def test_a_moved_directory_keeps_its_record_fields(collection, tmp_path):
    old = write_files(tmp_path / "old", {"a.jsonl": format_records({"sku": 1, "body": "One"})})
    collection.index(old, id_field="sku", text_field="body")
    new = old.rename(tmp_path / "new")
    assert collection.index(new).unchanged == 1
    collection.index(write_files(new, {"b.jsonl": format_records({"sku": 2, "body": "Two"})}))
    assert list_ids(collection) == ["1", "2"]


def test_a_directory_replaced_by_a_symlink_is_indexed_once(collection, tmp_path):
    old = write_files(tmp_path / "old", NOTES)
    collection.index(old)
    shutil.copytree(old, tmp_path / "new")
    shutil.rmtree(old)
    old.symlink_to("new")
    assert (collection.index(old).removed, len(collection)) == (6, 6)


def test_one_shared_file_does_not_make_an_absent_directory_count_as_moved(collection, tmp_path):
    disk = write_files(tmp_path / "disk", {"LICENSE": "terms", "thesis.txt": "thesis"})
    collection.index(disk)
    disk.rename(tmp_path / "absent")
    assert collection.index(write_files(tmp_path / "other", {"LICENSE": "terms"})).removed == 0


def test_a_run_over_the_parent_applies_ignore_rules_to_an_inner_source(collection, tmp_path):
    inner = write_files(tmp_path / "notes/work", {"a.txt": "text", "pay.txt": "salary"})
    collection.index(inner)
    write_files(inner, {".gitignore": "pay.txt"})
    assert collection.index(inner.parent).removed == 1
