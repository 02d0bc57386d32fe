"""Locates and copies the shared libraries that the built binaries depend on."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).parent.parent
BUILD = ROOT / "build/release"
DIST = ROOT / "dist"
ENVIRONMENT = ROOT / ".deps/build"
# Loaded with dlopen, so it is absent from the output of ldd.
ONNX_RUNTIME = ENVIRONMENT / "lib/libonnxruntime.so.1"


def find_libraries(binaries: Iterable[Path]) -> list[Path]:
    ldd_output = subprocess.check_output(["ldd", ONNX_RUNTIME, *binaries], text=True)
    if missing_names := re.findall(r"(\S+) => not found", ldd_output):
        raise SystemExit(f"cannot find the shared libraries {missing_names}")
    paths = re.findall(rf"=> ({re.escape(str(ROOT))}\S+)", ldd_output)
    libraries = {Path(path).name: Path(os.path.normpath(path)) for path in paths}
    return [ONNX_RUNTIME, *(libraries[name] for name in sorted(libraries))]


def copy_stripped(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([next(ENVIRONMENT.glob("bin/*-strip")), "-o", target, source], check=True)
