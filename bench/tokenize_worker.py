"""Times one library on one tokenizer, and prints JSON that maps workload to [seconds, output hash].

Arguments: LIBRARY TOKENIZER_DIRECTORY CORPORA_PATH THREAD_COUNT
"""

import gc
import hashlib
import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .common import time_call
from .tokenize_baselines import LOADERS

CHUNK_BYTES_BY_MODE = {"100 B": 100, "4 KiB": 4096, "batch": 4096}


def split_text(text: str, chunk_bytes: int) -> list[str]:
    """Returns new strings of about `chunk_bytes`, so that CPython has no cached UTF-8 for them."""
    step = chunk_bytes * len(text) // len(text.encode())
    return [text[i : i + step] for i in range(0, len(text), step)]


def hash_ids(ids: Any) -> str:
    return hashlib.sha1(np.asarray(ids, np.uint32).tobytes()).hexdigest()


def call_for_each(function: Callable[[Any], Any], arguments: Sequence[Any]) -> None:
    deque(map(function, arguments), maxlen=0)


def main(library: str, directory: Path, corpora: dict[str, str], thread_count: int) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:thread_count])
    gc.disable()
    results: dict[str, tuple[float, str]] = {}
    load_times = []
    for mode in CHUNK_BYTES_BY_MODE if thread_count == 1 else ["batch"]:
        start = time.perf_counter()
        adapter = LOADERS[library](directory)
        load_times.append(time.perf_counter() - start)
        encode = adapter.encode_long if adapter.encode_long and mode == "4 KiB" else adapter.encode
        # Warm-up: excludes lazy initialization and thread creation from the first corpus's time.
        encode("0")
        adapter.encode_batch(["0 " * 4096] * 64)
        times = {}
        for name, text in corpora.items():
            chunks = split_text(text, CHUNK_BYTES_BY_MODE[mode])
            times[name] = (
                time_call(adapter.encode_batch, chunks)
                if mode == "batch"
                else time_call(call_for_each, encode, chunks)
            )
        for name, text in corpora.items():
            chunks = split_text(text, CHUNK_BYTES_BY_MODE[mode])[::4]
            ids = (
                adapter.flatten_batch(adapter.encode_batch(chunks))
                if mode == "batch"
                else np.concatenate([encode(chunk) for chunk in chunks])
            )
            mode_label = mode if thread_count == 1 else "batch, all threads"
            results[f"{mode_label}|{name}"] = times[name], hash_ids(ids)
    if thread_count == 1:
        for name, sequences in json.loads((directory / "ids.json").read_text()).items():
            elapsed = time_call(call_for_each, adapter.decode, sequences)
            text = "".join(adapter.decode(sequence) or "" for sequence in sequences[::4])
            results[f"decode|{name}"] = elapsed, hash_ids(list(text.encode()))
        results["load|"] = min(load_times), ""
    print(json.dumps(results))


if __name__ == "__main__":
    main(
        sys.argv[1], Path(sys.argv[2]), json.loads(Path(sys.argv[3]).read_text()), int(sys.argv[4])
    )
