"""Listing, counting, deleting by filter, and updating metadata."""

import json
import random

import numpy as np
import pytest

import gnomon
from collection_support import format_records, list_ids, write_files


@pytest.fixture
def collection(tmp_path, letter_model):
    (tmp_path / "store").mkdir()
    return gnomon.Collection(tmp_path / "store/c.db", letter_model)


def get_ids(documents):
    return [document.id for document in documents]


def add_numbered_documents(collection, count):
    ids = [f"id{n}" for n in range(count)]
    random.Random(0).shuffle(ids)
    # Documents have 0, 1 or several passages.
    texts = ["word " * (n % 3) ** 8 for n in range(count)]
    collection.upsert(ids, texts, [{"n": int(id[2:])} for id in ids])


def test_pages_follow_id_order_across_files_records_and_deletions(collection, tmp_path):
    records = [{"text": f"record {n}"} for n in range(12)]
    files = {
        "a.jsonl": format_records(*records),
        "a.jsonl.txt": "text",
        "a.jsonl:3x": "text",
        "b.json": json.dumps(records),
        "c.jsonl": format_records({"id": "named", "text": "text"}),
    }
    roots = [write_files(tmp_path / name, files) for name in ("outside", "store/inside")]
    (roots[1] / "c.jsonl").unlink()
    collection.index(roots)
    upserted = ["!", "é", f"{roots[0]}/a.jsonl:25", f"{roots[1]}/b", f"{tmp_path}/z"]
    collection.upsert(upserted, ["text"] * 5)
    expected = list_ids(collection)
    assert len(expected) == 2 * 26 + 1 + 5
    assert get_ids(collection.list()) == expected
    for index, id in enumerate(expected):
        assert get_ids(collection.list(limit=3, after=id)) == expected[index + 1 :][:3]
    actual = []
    while page := get_ids(collection.list(limit=7, after=actual[-1] if actual else None)):
        actual += page
        collection.delete(page[-1])
    assert actual == expected
    assert collection.list(limit=0) == []


@pytest.mark.parametrize("match_count", [0, 3, 250])
def test_list_count_and_delete_apply_the_same_filter(collection, match_count):
    add_numbered_documents(collection, 300)
    collection.delete("id299")
    where = {"n": {"$not": {"$gte": match_count}}}
    expected = sorted(f"id{n}" for n in range(match_count))
    assert get_ids(collection.list(where=where)) == expected
    assert get_ids(collection.list(where=where, limit=2, after="id0")) == expected[1:3]
    assert collection.count(where=where) == collection.delete(where=where) == match_count
    assert collection.count() == len(collection) == 299 - match_count
    assert collection.list(where=where) == []
    assert collection.list(after="id297", limit=1)[0].metadata == {"n": 298}


def test_delete_fails_closed(collection, tmp_path):
    collection.upsert(["a", "b"], ["x", "y"], [{"n": 1}, {"n": 2}])
    for options in (
        {},
        {"ids": None, "where": None},
        {"where": {}},
        {"where": {}, "under": tmp_path},
        {"where": {"$and": [{}]}},
        {"where": {"n": {}}},
        {"exclude": []},
        {"ids": "a", "where": {"n": 2}},
    ):
        with pytest.raises(ValueError, match="requires|expected|not both"):
            collection.delete(**options)
    assert collection.delete([]) == collection.delete(under=[]) == 0
    assert collection.delete(include=[]) == 0
    assert len(collection) == 2


@pytest.mark.parametrize("root_name", ["notes", "store", ""])
def test_globs_match_paths_below_the_source(collection, tmp_path, root_name):
    root = tmp_path / root_name
    names = ["a.md", "b.txt", "store/c.md", "store/sub/d.txt"]
    collection.index(write_files(root, dict.fromkeys(names, "text")).resolve())
    collection.upsert("upserted.md", "text")
    for options, expected in [
        ({"include": "*.md"}, ["a.md", "store/c.md"]),
        ({"include": "/store/sub"}, ["store/sub/d.txt"]),
        ({"include": ["*.txt", "a.*"], "exclude": "store/"}, ["a.md", "b.txt"]),
        ({"exclude": "*.md"}, ["b.txt", "store/sub/d.txt", "upserted.md"]),
        ({"exclude": "*.md", "under": root / "store"}, ["store/sub/d.txt"]),
        ({"include": "notes/**"}, []),
    ]:
        ids = list_ids(collection, **options)
        assert [id.removeprefix(f"{root}/") for id in ids] == expected
        assert get_ids(collection.list(**options)) == ids
        assert collection.count(**options) == len(expected)


def test_index_restores_files_that_were_deleted_by_filter(collection, tmp_path):
    notes = write_files(tmp_path / "notes", {"a.txt": "text", "sub/b.txt": "text"})
    collection.index(notes)
    assert collection.delete(under=notes / "sub") == 1
    assert list_ids(collection) == [str(notes / "a.txt")]
    assert collection.index(notes).added == 1


def test_source_methods_pass_their_options(collection, tmp_path):
    notes = write_files(tmp_path / "notes", {"a.md": "owls", "b.md": "cats", "c.txt": "dogs"})
    collection.index(notes, include="*.md", exclude=["b.*"], defer_embedding=True)
    status = collection.get_status()
    assert (status.sources, status.file_count, status.pending_passage_count) == ([notes], 1, 1)
    assert status.skipped_files == {notes / "b.md": "excluded", notes / "c.txt": "excluded"}
    assert collection.embed_pending() == 1
    write_files(notes, {"d.md": "foxes"})
    assert collection.refresh(max_bytes=0).backlog_file_count == 1
    report = collection.refresh(max_embedded_passages=0)
    assert (report.update.added, report.pending_passage_count) == (1, 1)
    assert collection.remove_paths(notes / "a.md") == 1
    assert get_ids(collection.list()) == [str(notes / "d.md")]


def test_update_metadata_replaces_atomically(collection, tmp_path):
    collection.index(write_files(tmp_path / "notes", {"a.txt": "text"}))
    collection.upsert(["a", "b"], ["x", "y"], [{"old": 1}, {"old": 2}])
    for ids, metadata, message in [
        (["a", "missing"], [{}, {}], 'no document has the id "missing"'),
        (["a", str(tmp_path / "notes/a.txt")], [{}, {}], "gets its metadata from"),
        (["a", "a"], [{}, {}], "given twice"),
        (["a", "b"], [{}, 5], "not a JSON object"),
        (["a", "b"], [{}], r"len\(metadata\) is 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            collection.update_metadata(ids, metadata)
        assert list_ids(collection, where={"old": 1}) == ["a"]
    collection.update_metadata("a", {"new": 1})
    assert (collection.get("a").text, collection.get("a").metadata) == ("x", {"new": 1})
    assert list_ids(collection, where={"old": 1}) == []
    assert list_ids(collection, where={"new": 1}) == ["a"]


def test_numpy_values_are_metadata_and_filter_operands(collection):
    metadata = {
        "flag": np.bool_(True),
        "count": np.uint64(2**63),
        "ratio": np.longdouble(0.5),
        "tags": np.array(["x", "y"]),
        "flags": np.array([True, False]),
    }
    collection.upsert(np.array(["a", "b"]), np.array(["x", "y"]), [metadata, None])
    assert json.dumps(collection.get("a").metadata) == json.dumps(
        {"flag": True, "count": 2**63, "ratio": 0.5, "tags": ["x", "y"], "flags": [True, False]}
    )
    where = {"flag": np.True_, "ratio": {"$in": np.array([0.25, 0.5], np.float32)}}
    assert get_ids(collection.list(where=where)) == ["a"]


def test_a_hit_whose_file_cannot_be_examined_is_stale(collection, tmp_path):
    notes = write_files(tmp_path / "notes", {"a.txt": "owls hoot"})
    collection.index(notes)
    assert not collection.search("owls")[0].is_stale
    # `stat` then fails with ELOOP, which unlike EACCES also applies to the superuser.
    notes.rename(tmp_path / "moved")
    notes.symlink_to(notes)
    assert collection.search("owls")[0].is_stale


@pytest.mark.parametrize("value", [float("nan"), np.datetime64(1, "ns"), object()])
def test_invalid_metadata_names_its_row(collection, value):
    with pytest.raises((TypeError, ValueError), match=r"metadata\[1\]: "):
        collection.upsert(["a", "b"], ["one", "two"], [{}, {"key": value}])
    assert len(collection) == 0


def test_options_that_cannot_apply_are_rejected(collection):
    collection.upsert(["a"], ["one"])
    with pytest.raises(ValueError, match="only upserted documents"):
        collection.list(include=["documents"])
    with pytest.raises(ValueError, match="deleting requires"):
        collection.delete(exclude="*.md")
    with pytest.raises(ValueError, match="requires query"):
        collection.search(vector=collection.embedder.embed("one"), mode="hybrid")
