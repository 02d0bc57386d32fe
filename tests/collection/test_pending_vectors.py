"""Text and keywords are committed first, and vectors follow."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import gnomon
from collection_support import format_records, generate_texts, list_hits, start_python, write_files

NOTES = {f"{index}.txt": text for index, text in enumerate(generate_texts(6))}


@pytest.fixture
def reference(tmp_path, letter_model):
    return gnomon.Collection(tmp_path / "reference.db", letter_model)


def count_pending_passages(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM pending_passages").fetchone()[0]


def describe_hits(hits):
    return [(hit.id, hit.text, hit.score, hit.vector_score) for hit in hits]


def test_searches_work_without_any_vector(collection, reference, path, tmp_path):
    texts = generate_texts(1500, word_count=20)
    records = format_records(*({"id": i, "text": text} for i, text in enumerate(texts)))
    root = write_files(tmp_path / "data", {"r.jsonl": records})
    report = collection.index(root, defer_embedding=True)
    assert (report.added, report.embedded_passages) == (1500, 0)
    assert count_pending_passages(path) == 1500
    reference.index(root)
    expected = reference.search(texts[7], 50, mode="keyword")
    assert describe_hits(collection.search(texts[7], 50, mode="keyword")) == describe_hits(expected)

    content = path.read_bytes()
    assert collection.search(texts[7], mode="vector") == []
    hits = collection.search(texts[7], 50)
    assert [(hit.id, hit.vector_score) for hit in hits] == [(hit.id, None) for hit in expected]
    assert hits[0].score > 0.5 > hits[1].score
    assert collection.search(texts[7], 3, mmr=0.5)[0].id == "7"
    assert path.read_bytes() == content


def test_vectors_of_the_tail_reach_an_open_reader(collection, path, tmp_path):
    reader = gnomon.Collection(path)
    for count, (name, text) in enumerate(NOTES.items()):
        collection.index(write_files(tmp_path / "notes", {name: text}), defer_embedding=True)
        assert len(list_hits(reader)) == count
        assert collection.embed_pending() == 1
        assert len(list_hits(reader)) == count + 1


def test_index_embeds_the_backlog_when_no_file_has_changed(collection, tmp_path):
    root = write_files(tmp_path / "notes", NOTES)
    collection.index(root, defer_embedding=True)
    progress = []
    report = collection.index(root, progress=lambda *counts: progress.append(counts))
    assert (report.unchanged, report.embedded_passages, len(list_hits(collection))) == (6, 6, 6)
    assert 0 < progress[-1][0] == progress[-1][1]


def test_a_deferred_run_reuses_the_vectors_of_moved_text(collection, path, tmp_path):
    root = write_files(tmp_path / "notes", NOTES)
    collection.index(root)
    (root / "0.txt").rename(root / "renamed.txt")
    write_files(root, {"1.txt": "new text", "moved.txt": NOTES["1.txt"]})
    collection.index(root, defer_embedding=True)
    assert (count_pending_passages(path), len(list_hits(collection))) == (1, 6)


def test_pending_passages_follow_a_change_of_source(collection, tmp_path):
    root = write_files(tmp_path / "notes/inner", NOTES)
    collection.index(root, defer_embedding=True)
    collection.index(root.parent, defer_embedding=True)
    assert (collection.embed_pending(), len(list_hits(collection))) == (6, 6)


def test_the_text_phase_verifies_the_tokenizer_and_reads_no_weights(editable_bert, path, tmp_path):
    root = write_files(tmp_path / "notes", {"a.txt": generate_texts(1, word_count=50)[0]})
    options = {"max_length": 30, "document_prefix": "a passage "}
    reference = gnomon.Collection(tmp_path / "reference.db", editable_bert, **options)
    passage_count = reference.index(root).embedded_passages
    gnomon.Collection(path, editable_bert, **options)
    weights_path = editable_bert / "model.safetensors"
    original_path = weights_path.rename(tmp_path / "original.safetensors")
    gnomon.Collection(path).index(root, defer_embedding=True)
    assert count_pending_passages(path) == passage_count > 5

    save_file({name: np.negative(w) for name, w in load_file(original_path).items()}, weights_path)
    other = write_files(tmp_path / "other", NOTES)
    with pytest.raises(ValueError, match="other weights"):
        gnomon.Collection(path).embed_pending()
    with pytest.raises(ValueError, match="other weights"):
        gnomon.Collection(path).index(other)
    original_path.replace(weights_path)
    collection = gnomon.Collection(path)
    assert collection.embed_pending() == passage_count
    assert describe_hits(list_hits(collection)) == describe_hits(list_hits(reference))

    tokenizer_path = editable_bert / "tokenizer.json"
    tokenizer_path.write_text(tokenizer_path.read_text().replace('"##z"', '"##zz"'))
    with pytest.raises(ValueError, match="another tokenizer"):
        gnomon.Collection(path).index(other, defer_embedding=True)
    assert len(collection) == 1


def test_index_resumes_after_sigkill_in_the_vector_phase(collection, reference, path, tmp_path):
    texts = generate_texts(1500, word_count=20)
    records = format_records(*({"id": i, "text": text} for i, text in enumerate(texts)))
    root = write_files(tmp_path / "data", {"r.jsonl": records})
    code = """
collection = gnomon.Collection(sys.argv[1])
def kill_after_first_vectors(*_):
    if collection.search("a", mode="vector"):
        os.kill(os.getpid(), 9)
collection.index(sys.argv[2], progress=kill_after_first_vectors)
"""
    with start_python(code, path, root) as process:
        assert process.wait() == -9
    pending_count = count_pending_passages(path)
    assert 0 < pending_count == len(texts) - len(list_hits(collection)) < len(texts)
    report = collection.index(root)
    assert (report.unchanged, report.embedded_passages) == (len(texts), pending_count)
    reference.index(root)
    assert describe_hits(list_hits(collection)) == describe_hits(list_hits(reference))
