"""`gnomon search PATH` reads and skips the same input as `gnomon index`."""

import json
from collections import Counter
from pathlib import Path

import gnomon
from collection_support import format_records, generate_texts, write_files
from support import MINILM, run_cli


def test_a_private_key_is_reported_and_searched_only_if_explicit(tmp_path):
    body = "FILLERFILLERFILLER"
    key = tmp_path / "deploy"
    key.write_text(f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n")
    (tmp_path / "notes").write_text("plain text")
    options = ["--json", "-k", 100, "-m", MINILM]

    result = run_cli("search", "key", tmp_path, *options)
    assert [json.loads(line)["text"] for line in result.stdout.splitlines()] == ["plain text"]
    assert b"private key" in result.stderr
    assert body.encode() not in result.stderr
    assert body.encode() in run_cli("search", "key", tmp_path, key, *options).stdout


def search_passages(*arguments):
    """Returns the sorted (path, line, text) of all passages, and the lines of standard error."""
    result = run_cli("search", "a", *arguments, "--json", "-k", 10**6)
    assert result.returncode == 0, result.stderr
    hits = map(json.loads, result.stdout.splitlines())
    return sorted((h["path"], h["line"], h["text"]) for h in hits), result.stderr.splitlines()


def format_texts(count):
    return format_records(*({"text": text} for text in generate_texts(count)))


def test_file_search_and_index_give_the_same_passages(tmp_path, letter_model):
    paragraphs = "\n\n".join(generate_texts(5, word_count=30))
    private_key = "-----BEGIN PRIVATE KEY-----\nFILLERFILLERFILLER\n-----END PRIVATE KEY-----\n"
    records = format_records({"id": 1, "text": paragraphs, "n": 2}, {"text": "No id."})
    rejected_records = format_records({"text": private_key})
    files = {
        "a.md": paragraphs,
        "b.jsonl": f"{records}\n{rejected_records}",
        # These two fail after valid records, and the first spans several embedding batches.
        "c.jsonl": format_texts(9000).encode() + b"\xff\n",
        "d.jsonl": format_records({"id": "x", "text": "Discarded."}).encode() + b"\xff\n",
        "e.NDJSON": format_records({"_id": "x", "text": "Retained."}),
        "f.jsonl": format_texts(5000).encode("utf-16"),
        "g.png": b"\0",
        "h.pem": private_key,
    }
    root = write_files(tmp_path / "data", files)
    # The side files of an open collection are not input.
    inner_collection = gnomon.Collection(root / "inner.db", letter_model)
    inner_collection.upsert("a", "text")
    assert run_cli("index", root, "-o", tmp_path / "c.db", "-m", letter_model).returncode == 0
    expected, _ = search_passages(tmp_path / "c.db", "--mode", "vector")
    actual, diagnostics = search_passages(root, "-m", letter_model)
    assert actual == expected
    assert Counter(Path(path).name for path, _, _ in actual) == {
        "a.md": 5,
        "b.jsonl": 6,
        "e.NDJSON": 1,
        "f.jsonl": 5000,
    }
    assert sum(line.count(b"skipped: ") for line in diagnostics) == 4


def test_file_search_also_ranks_the_records_that_index_rejects(tmp_path, letter_model):
    lines = ['{"id": 1, "text": "a"}', '{"id": 1, "text": "b"}', '{"body": "c"}', "{d"]
    write_files(tmp_path, {"r.jsonl": "\n".join(lines)})
    passages, _ = search_passages(tmp_path / "r.jsonl", "-m", letter_model)
    assert sorted(text for _, _, text in passages) == ["a", "b", *lines[2:]]
