"""The environment variables for developers."""

import os
import platform
import re
import subprocess

import numpy as np
import pytest

from support import CLI_PATH


def run_with_environment(variables, *arguments):
    command = [CLI_PATH, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def embed_texts(model, directory, **variables):
    (directory / "texts.txt").write_text("one text\nand another\n")
    arguments = [directory / "texts.txt", "-o", directory / "v.npy", "-m", model, "--device", "cpu"]
    result = run_with_environment(variables, "embed", *arguments)
    assert result.returncode == 0, result.stderr
    return np.load(directory / "v.npy"), result.stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the limits are x86's")
def test_max_cpu_isa_limits_the_kernels(tiny_bert, tmp_path):
    info = run_with_environment({"GNOMON_MAX_CPU_ISA": "sse2"}, "info").stdout
    assert re.search(r"instruction set +SSE2\n", info)
    expected, _ = embed_texts(tiny_bert, tmp_path)
    actual, _ = embed_texts(tiny_bert, tmp_path, GNOMON_MAX_CPU_ISA="sse2")
    np.testing.assert_allclose(actual, expected, atol=0.05)


def test_an_invalid_max_cpu_isa_is_rejected():
    result = run_with_environment({"GNOMON_MAX_CPU_ISA": "avx9"}, "info")
    assert result.returncode != 0
    assert 'GNOMON_MAX_CPU_ISA is "avx9", but must be one of: sse2, avx2' in result.stderr


def test_profile_prints_each_operation_and_changes_no_vector(tiny_bert, tmp_path):
    expected, log = embed_texts(tiny_bert, tmp_path)
    assert "profile" not in log
    actual, log = embed_texts(tiny_bert, tmp_path, GNOMON_PROFILE="1")
    np.testing.assert_array_equal(actual, expected)
    shares = dict(re.findall(r"^  (\w+) .* ([\d.]+)%$", log, re.MULTILINE))
    assert {"qkv_proj", "attention", "up_proj", "down_proj"} <= shares.keys()
    assert sum(map(float, shares.values())) == pytest.approx(100, abs=1)
