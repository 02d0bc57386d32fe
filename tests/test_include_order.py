import subprocess
import sys

import pytest

from support import ROOT


def check_includes(root):
    command = [sys.executable, ROOT / "tools/check_includes.py", root]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_tree_follows_its_layers():
    result = check_includes(ROOT)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("src/core/a.cpp", "formats/json.h"),
        ("src/encoder/cuda/a.cu", "search/hit.h"),
        ("src/core/a.h", "../formats/json.h"),
        ("src/search/io/a.cpp", "search/cpu/search.h"),
        ("src/unknown/a.cpp", "core/errors.h"),
        ("include/gnomon/a.h", "core/errors.h"),
        ("apps/cli/a.cpp", "core/errors.h"),
        ("apps/support/a.h", "embedder/model.h"),
        ("python/bindings/a.cpp", "formats/json.h"),
    ],
)
def test_a_violation_is_reported(tmp_path, path, header):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f'#include "{header}"\n')
    result = check_includes(tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith(path)
