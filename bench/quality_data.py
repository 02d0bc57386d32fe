"""Labelled queries and their corpora."""

import csv
import json
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from .common import get_corpus_path

# Each query with the ids of its relevant documents.
LabelledQueries = list[tuple[str, set[str]]]
XQUAD_QUESTIONS_PER_PARAGRAPH = 2


def fetch_package(labels: dict[str, Any], cache_directory: Path) -> Path:
    """Unpacks the PyPI or Debian package that `labels` names, and returns its source directory."""
    name, version = labels["package"], labels["version"]
    package_directory = cache_directory / f"{name}-{version}"
    if not package_directory.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_directory) as temporary_directory:
            directory = Path(temporary_directory)
            if labels["registry"] == "pypi":
                command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
                subprocess.run([*command, f"{name}=={version}"], cwd=directory, check=True)
                with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
                    wheel.extractall(directory / "files")
            else:
                command = ["apt-get", "download", "-qq", f"{name}={version}"]
                subprocess.run(command, cwd=directory, check=True)
                archive = next(directory.glob("*.deb"))
                subprocess.run(["dpkg-deb", "--extract", archive, directory / "files"], check=True)
            (directory / "files").rename(package_directory)
    return package_directory / str(labels["root"])


def load_scifact_records(file_name: str) -> list[dict[str, str]]:
    lines = get_corpus_path(f"data/scifact/{file_name}").read_text().splitlines()
    return [json.loads(line) for line in lines]


def load_scifact_queries() -> LabelledQueries:
    """Returns the test split."""
    relevant_ids = defaultdict(set)
    with get_corpus_path("data/scifact/qrels/test.tsv").open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            relevant_ids[row["query-id"]].add(row["corpus-id"])
    queries = load_scifact_records("queries.jsonl")
    return [(q["text"], relevant_ids[q["_id"]]) for q in queries if q["_id"] in relevant_ids]


def load_xquad_queries(language: str) -> tuple[list[str], LabelledQueries]:
    """Returns (paragraphs, queries). A paragraph's id is its index."""
    articles = json.loads(get_corpus_path(f"data/xquad/xquad.{language}.json").read_text())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    queries = [
        (entry["question"], {str(index)})
        for index, paragraph in enumerate(paragraphs)
        for entry in paragraph["qas"][:XQUAD_QUESTIONS_PER_PARAGRAPH]
    ]
    return [paragraph["context"] for paragraph in paragraphs], queries
