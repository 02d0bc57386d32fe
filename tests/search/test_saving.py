import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

import gnomon

GENERATOR = np.random.default_rng(0)
ROWS = GENERATOR.standard_normal((20, 5), np.float32)


def get_search_results(index):
    hits = index.search(ROWS, k=3)
    return hits.ids.tolist(), hits.scores.tobytes()


def get_observable_state(index):
    state = (
        get_search_results(index),
        index.ids().tolist(),
        index.get(index.ids()).tobytes(),
        index.metric,
    )
    index.add(ROWS[:1])
    return state, index.ids()[-1]


def test_other_tools_read_the_vectors(tmp_path):
    index = gnomon.Index(ROWS, np.arange(100, 120), "dot")
    index.remove([101])
    index.save(tmp_path / "index")
    with safe_open(tmp_path / "index", "np") as file:
        assert np.array_equal(file.get_tensor("vectors"), np.delete(ROWS, 1, 0))
        assert file.get_tensor("ids").tolist() == [100, *range(102, 120)]
        assert file.metadata()["version"] == "1"


def test_version_1_opens(device):
    """The fixture contains these rows, with id 17 removed. Never regenerate it."""
    rows = np.arange(18 * 5).reshape(18, 5) ** 2 % 19 - 9
    index = gnomon.Index.load(Path(__file__).parent / "version-1.safetensors", device)
    assert (index.metric, index.ids().tolist()) == ("dot", list(range(17)))
    assert np.array_equal(index.get(range(17)), rows[:17])
    expected = np.argsort(-rows @ rows[:17].T, kind="stable")[:, :2]
    assert np.array_equal(index.search(rows, k=2).ids, expected)
    index.add(rows[:1])
    assert 18 in index


def test_saving_an_empty_index_and_overwriting_the_loaded_file(tmp_path, device):
    gnomon.Index(np.empty((0, 5)), device=device).save(tmp_path / "index")
    index = gnomon.Index.load(tmp_path / "index", device)
    assert (len(index), index.dimension) == (0, 5)
    for rows in (ROWS[:15], ROWS[15:]):
        index.add(rows)
        index.save(tmp_path / "index")
        index = gnomon.Index.load(tmp_path / "index", device)
    assert get_search_results(index) == get_search_results(gnomon.Index(ROWS))


def test_corruption_never_yields_incorrect_results(tmp_path):
    path = tmp_path / "index"
    gnomon.Index(ROWS).save(path)
    content, expected, outcomes = (
        path.read_bytes(),
        get_observable_state(gnomon.Index.load(path)),
        set(),
    )
    for offset in range(len(content)):
        for corrupt_content in (
            content[:offset],
            content[:offset] + bytes([content[offset] ^ 1 << offset % 7]) + content[offset + 1 :],
        ):
            path.unlink()
            path.write_bytes(corrupt_content)
            for read, expected_result in (
                (get_search_results, expected[0][0]),
                (get_observable_state, expected),
            ):
                try:
                    assert read(gnomon.Index.load(path, "cpu")) == expected_result
                    outcomes.add("correct")
                except ValueError as error:
                    outcomes.add("rejected" if str(path) in str(error) else str(error))
    assert outcomes == {"correct", "rejected"}


def test_other_quantization_version_is_rebuilt_and_newer_format_is_rejected(tmp_path):
    path = tmp_path / "index"
    gnomon.Index(ROWS).save(path)
    content = path.read_bytes()
    path.write_bytes(content.replace(b'"screen_version": "1"', b'"screen_version": "0"'))
    assert path.read_bytes() != content
    assert get_search_results(gnomon.Index.load(path)) == get_search_results(gnomon.Index(ROWS))
    path.write_bytes(content.replace(b'"version": "1"', b'"version": "9"'))
    with pytest.raises(ValueError, match='version "9", but this release reads 1'):
        gnomon.Index.load(path)


def test_a_save_that_exceeds_the_file_size_limit_leaves_the_old_file(tmp_path):
    path = tmp_path / "index"
    gnomon.Index(ROWS).save(path)
    old_content, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    larger_index = gnomon.Index(np.ones((5000, 5)))
    resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write"):
            larger_index.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == old_content
    assert os.listdir(tmp_path) == ["index"]


SAVE_LOOP_SCRIPT = """
import gnomon, numpy as np, sys
indexes = [gnomon.Index(np.full((n, 64), n), metric="dot", device="cpu") for n in (9000, 9001)]
while True:
    for index in indexes:
        index.save(sys.argv[1])
        print(flush=True)
"""


@pytest.mark.parametrize("delay", [0, 0.002, 0.005, 0.011, 0.023])
def test_a_killed_save_leaves_the_old_file_or_the_new(tmp_path, delay):
    command = [sys.executable, "-c", SAVE_LOOP_SCRIPT, tmp_path / "index"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(delay)
        process.send_signal(signal.SIGKILL)
    index = gnomon.Index.load(tmp_path / "index")
    assert len(index) in (9000, 9001)
    assert (index.get(index.ids()) == len(index)).all()
