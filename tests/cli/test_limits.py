"""Malformed and very large inputs, with limits of 2 GB of memory and 10 s of CPU time."""

import json
import os
import struct

import numpy as np
import pytest

import gnomon
from support import get_cli_error, get_cli_output, measure_peak_memory, run_cli

RLIMITS = {"command_prefix": ["prlimit", "--data=2000000000", "--cpu=10"]}
TERABYTE = 10**12


def make_search_command(vectors, queries, *options):
    return ["search", "--device", "cpu", "--vectors", vectors, "--queries", queries, *options]


def test_header_with_terabyte_size_is_rejected(editable_bert, tmp_path):
    with (tmp_path / "rows.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (TERABYTE // 4000, 1000)}
        np.lib.format.write_array_header_1_0(file, header)
    command = make_search_command(file.name, file.name)
    assert str(TERABYTE)[:9] in get_cli_error(*command, **RLIMITS)

    weights = editable_bert / "model.safetensors"
    tensor = {"dtype": "F32", "shape": [TERABYTE // 4], "data_offsets": [0, TERABYTE]}
    header = json.dumps({"a": tensor}).encode()
    for size in (TERABYTE, len(header)):
        weights.write_bytes(struct.pack("<Q", size) + header)
        assert str(TERABYTE) in get_cli_error("info", "-m", editable_bert, **RLIMITS)

    (tmp_path / "model.onnx").write_bytes(b"\x3a\x80\xa0\x94\xa5\x8d\x1d")
    assert "model.onnx" in get_cli_error("info", "-m", tmp_path / "model.onnx", **RLIMITS)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "modules.json"])
def test_deeply_nested_json_is_rejected(editable_bert, name):
    (editable_bert / name).write_text('{"a":' + "[" * 100_000 + "]" * 100_000 + "}")
    error = get_cli_error("info", "-m", editable_bert, **RLIMITS)
    assert name in error
    assert "deep" in error


def test_environment_variables_raise_json_limits(editable_bert):
    path = editable_bert / "config.json"
    path.write_text('{"a":' + "[" * 900 + "]" * 900 + "," + path.read_text()[1:])
    assert "GNOMON_JSON_DEPTH" in get_cli_error("info", "-m", editable_bert)
    assert "native" in get_cli_output("info", "-m", editable_bert, GNOMON_JSON_DEPTH=1000)
    os.truncate(path, 600 << 20)
    assert "GNOMON_JSON_MIB" in get_cli_error("info", "-m", editable_bert, **RLIMITS)
    assert "GNOMON_JSON_MIB" not in get_cli_error("info", "-m", editable_bert, GNOMON_JSON_MIB=601)


@pytest.mark.parametrize("text", ["a" * 60 + "!", ("a" * 19 + "!c") * 50_000])
def test_catastrophic_backtracking_is_rejected(editable_bert, text):
    """The second text would pass a backtracking limit that applies per match."""
    tokenizer_config = json.loads((editable_bert / "tokenizer.json").read_text())
    pattern = {"Regex": "(a|aa?)+b|c"}
    split = {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}
    (editable_bert / "tokenizer.json").write_text(
        json.dumps(tokenizer_config | {"pre_tokenizer": split})
    )
    error = get_cli_error("tokenize", "-m", editable_bert, stdin=text.encode(), **RLIMITS)
    assert "backtracks too much" in error


def test_huge_k_is_clamped_or_rejected(tmp_path):
    small_path, large_path = tmp_path / "few.npy", tmp_path / "many.npy"
    np.save(small_path, np.eye(3, dtype="f4"))
    np.save(large_path, np.ones((10**6, 1), "f4"))
    command = make_search_command(small_path, small_path, "-k", 2**62)
    assert len(get_cli_output(*command, **RLIMITS).splitlines()) == 9
    command = make_search_command(large_path, large_path, "-k", 2**62)
    assert "exceed" in get_cli_error(*command, **RLIMITS)


@pytest.mark.parametrize("repeated_text", ["some words ", "中文，", "1, 2, 3, "])
def test_gigabyte_line_is_tokenized_only_up_to_max_length(tiny_bert, tmp_path, repeated_text):
    input_path, output_path = tmp_path / "line.txt", tmp_path / "out.npy"
    megabyte = repeated_text.encode() * (2**20 // len(repeated_text.encode()) + 1)
    with input_path.open("wb") as file:
        file.writelines([megabyte] * 1024)
    command = ["embed", input_path, "-m", tiny_bert, "-o", output_path, "--device", "cpu"]
    try:
        get_cli_output(*command, **RLIMITS)
    finally:
        input_path.unlink()
    expected = gnomon.Embedder(tiny_bert, device="cpu").embed([repeated_text * 99])
    assert (np.load(output_path) == expected).all()


def test_vocabulary_of_two_million_entries_loads(tmp_path):
    vocabulary = {f"w{i}": i for i in range(2_000_000)}
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "w0"}
    path = tmp_path / "tokenizer.json"
    path.write_text(json.dumps({"model": model, "pre_tokenizer": {"type": "Whitespace"}}))
    assert get_cli_output("tokenize", "-m", path, stdin=b"w1999999 x", **RLIMITS) == "[1999999,0]\n"


def test_peak_memory_is_independent_of_text_count(tiny_bert, tmp_path):
    command = ["embed", "-", "-m", tiny_bert, "-o", tmp_path / "out.npy", "--device", "cpu"]
    small_peak, large_peak = (
        measure_peak_memory(*command, stdin=b"a b\n" * count) for count in (50_000, 500_000)
    )
    assert large_peak < small_peak + 10_000_000


def test_thousands_of_unreadable_files_make_a_short_summary(tmp_path, letter_model):
    (tmp_path / "files").mkdir()
    for index in range(2000):
        (tmp_path / f"files/{index}.txt").write_bytes(b"caf\xe9")
    (tmp_path / "files/valid.txt").write_text("Cats purr.")
    result = run_cli("index", tmp_path / "files", "-o", tmp_path / "c.db", "-m", letter_model)
    assert result.returncode == 0
    assert len(result.stderr.splitlines()) < 60
    assert b"skipped 1950 more files" in result.stderr
    assert len(gnomon.Collection(tmp_path / "c.db")) == 1
