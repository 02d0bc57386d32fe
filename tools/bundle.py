"""Packs the tests, benchmarks and shared libraries for a machine that has only Python 3.12."""

import argparse
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from binaries import BUILD, DIST, ROOT, copy_stripped, find_libraries

PROGRAMS = ["gnomon", "gnomon-extractor", "gnomon_tests", "gnomon_bench"]
CORPORA = ["data/books/doyle-hound-of-the-baskervilles.md", "data/books/mill-on-liberty.md"]
CORPORA += ["data/books/shelley-frankenstein.md", "data/xquad/xquad.en.json"]
CORPORA += [f"data/scifact/{name}" for name in ("corpus.jsonl", "queries.jsonl", "qrels/test.tsv")]
MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "ibm-granite/granite-embedding-small-english-r2",
]
OPTIONAL_MODEL_FILES = ["model.safetensors.index.json", "2_Normalize/config.json"]
MAX_FILE_SIZE = 55 << 20

RUN_SCRIPT = """#!/bin/sh
# Runs a command here, with the bundled module and libraries: ./run python3 -m bench gpu-search
cd "$(dirname "$0")" || exit
export LD_LIBRARY_PATH="$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export PYTHONPATH="$PWD:$PWD/build/release/python" GNOMON_CORPORA="$PWD/corpora"
export HF_HUB_CACHE="$PWD/hub" HF_HUB_OFFLINE=1
exec "$@"
"""


def add_binaries(directory: Path) -> None:
    binaries = [BUILD / name for name in PROGRAMS] + list(BUILD.glob("python/gnomon/*-312-*.so"))
    for binary in binaries:
        copy_stripped(binary, directory / binary.relative_to(ROOT))
    for library in find_libraries(binaries):
        copy_stripped(library, directory / "lib" / library.name)


def add_model(directory: Path, name: str, with_weights: bool) -> None:
    """Writes a model in the layout of the hub cache. Weights in f32 are converted to f16."""
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file, save_file

    patterns = ["*.json", "model.safetensors"]
    source = Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns="data_*"))
    repository = directory / "hub" / source.parent.parent.name
    target = repository / "snapshots" / source.name
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.safetensors"))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(source.name)
    for file in OPTIONAL_MODEL_FILES:
        marker = repository / ".no_exist" / source.name / file
        if not (source / file).exists():
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
    if with_weights:
        weights = {
            key: tensor.half() if tensor.element_size() > 2 else tensor
            for key, tensor in load_file(source / "model.safetensors").items()
            if tensor.is_floating_point()
        }
        save_file(weights, target / "model.safetensors", {"format": "pt"})


def create_archive(directory: Path, name: str) -> None:
    """An archive above MAX_FILE_SIZE is split into NAME.00, NAME.01 and so on."""
    archive = DIST / name
    archive.parent.mkdir(exist_ok=True)
    with tarfile.open(archive, "w:xz", preset=1) as tar:
        tar.add(directory, "gnomon-bundle")
    print(f"{archive}: {archive.stat().st_size / 2**20:.1f} MiB")
    if archive.stat().st_size > MAX_FILE_SIZE:
        subprocess.run(
            ["split", "-d", f"--bytes={MAX_FILE_SIZE}", archive, f"{archive}."], check=True
        )
        archive.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bundle", description=__doc__)
    parser.add_argument("--weights", action="store_true", help="pack only the models' weights")
    only_weights = parser.parse_args().weights
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        for name in MODELS:
            add_model(directory, name, only_weights)
        if only_weights:
            return create_archive(directory, "gnomon-weights.tar.xz")
        add_binaries(directory)
        sources = shutil.ignore_patterns("*.cpp", "*.h", "*.so", "__pycache__", "gnomon-extractor")
        for name in ("bench", "tests", "build/release/python"):
            shutil.copytree(ROOT / name, directory / name, ignore=sources, dirs_exist_ok=True)
        worker_link = Path("build/release/python/gnomon/bin/gnomon-extractor")
        (directory / worker_link).symlink_to((ROOT / worker_link).readlink())
        shutil.copy(ROOT / "pyproject.toml", directory)
        corpora = Path(os.environ.get("GNOMON_CORPORA", ROOT.parent / "shared"))
        for name in CORPORA:
            (directory / "corpora" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(corpora / name, directory / "corpora" / name)
        (directory / "run").write_text(RUN_SCRIPT)
        (directory / "run").chmod(0o755)
        create_archive(directory, "gnomon-bundle.tar.xz")


if __name__ == "__main__":
    main()
