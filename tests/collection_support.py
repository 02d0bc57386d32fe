"""Helpers for the tests of collections."""

import json
import random
import string
import subprocess
import sys


def write_files(directory, files):
    """Writes {relative path: text or bytes}, and returns `directory`."""
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def format_records(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def generate_texts(count, seed=0, word_count=6, vocabulary_size=2000):
    generator = random.Random(seed)
    words = [
        "".join(generator.choices(string.ascii_lowercase, k=5)) for _ in range(vocabulary_size)
    ]
    return [" ".join(generator.choices(words, k=word_count)) for _ in range(count)]


def list_hits(collection, **options):
    return collection.search("a", 10**6, mode="vector", **options)


def list_ids(collection, **options):
    return sorted({hit.id for hit in list_hits(collection, **options)})


def start_python(code, *arguments, **options):
    """Starts a process that has imported os, sys and gnomon."""
    command = [sys.executable, "-c", f"import os, sys, gnomon\n{code}", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def run_python(code, *arguments):
    with start_python(code, *arguments) as process:
        try:
            output = process.communicate(timeout=120)[0]
        finally:
            process.kill()
    assert process.returncode == 0
    return output.strip()
