"""Tokenizers through Python, with cold caches: each run loads a new instance and new text."""

import argparse
import base64
import json
import random
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from huggingface_hub import hf_hub_download
from tiktoken_ext import openai_public
from transformers import AutoTokenizer
from transformers.convert_slow_tokenizer import TikTokenConverter

import gnomon

from .common import (
    THREAD_COUNT,
    get_corpus_path,
    load_books,
    load_xquad,
    print_system_info,
    print_table,
    time_call,
)
from .results import FASTEST, record_result
from .tokenize_baselines import LOADERS, REFERENCE
from .tokenize_worker import split_text

ALGORITHMS = {
    "gpt2": "byte-level BPE",
    "o200k": "byte-level BPE",
    "qwen": "byte-level BPE",
    "mistral": "SentencePiece BPE",
    "bert": "WordPiece",
    "xlm-r": "Unigram",
}
HUB_MODELS = {
    "gpt2": "openai-community/gpt2",
    "bert": "google-bert/bert-base-uncased",
    "xlm-r": "FacebookAI/xlm-roberta-base",
}
# These are several times slower than the fastest baseline, so they run only one round.
SLOW_BASELINES = {"tokenizers", "tiktoken", "sentencepiece"}
# Workload ("MODE|CORPUS") -> library -> seconds.
Timings = dict[str, dict[str, float]]


def load_corpora() -> dict[str, str]:
    stdlib_paths = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    corpora = {
        "English": "".join(book[:300_000] for book in load_books()),
        "code": "".join(path.read_text() for path in stdlib_paths)[:2_000_000],
    }
    for name, language in (("Russian", "ru"), ("Hindi", "hi"), ("Chinese", "zh")):
        corpora[name] = "\n".join(load_xquad(language)[0])
    return corpora


def write_tokenizer_files(name: str, directory: Path, corpora: dict[str, str]) -> None:
    """Writes each library's format, without a post-processor so that all do the same work."""
    directory.mkdir()
    ranks_path = None
    if name == "o200k":
        ranks_path = get_corpus_path("tokenizers/tiktoken/o200k_base.tiktoken")
        openai_public.load_tiktoken_bpe = lambda *_, **__: {}
        tokenizer_json = (
            TikTokenConverter(str(ranks_path), openai_public.o200k_base()["pat_str"])
            .converted()
            .to_str()
        )
    elif name == "qwen":
        ranks_path = get_corpus_path("tokenizers/qwen/qwen.tiktoken")
        tokenizer_json = AutoTokenizer.from_pretrained(ranks_path.parent).backend_tokenizer.to_str()
    elif name == "mistral":
        tokenizer_json = get_corpus_path("tokenizers/mistral-v1/tokenizer.json").read_text()
        shutil.copy(get_corpus_path("tokenizers/mistral-v1/tokenizer.model"), directory)
    else:
        tokenizer_json = Path(hf_hub_download(HUB_MODELS[name], "tokenizer.json")).read_text()
    config = {**json.loads(tokenizer_json), "post_processor": None}
    (directory / "tokenizer.json").write_text(json.dumps(config, ensure_ascii=False))
    if ranks_path:
        shutil.copy(ranks_path, directory / "ranks.tiktoken")
        split_config = config["pre_tokenizer"]["pretokenizers"][0]
        (directory / "pattern.json").write_text(json.dumps(split_config["pattern"]["Regex"]))
    encode = gnomon.Tokenizer(directory).encode
    ids = {
        corpus_name: [encode(chunk) for chunk in split_text(text, 4096)]
        for corpus_name, text in corpora.items()
    }
    (directory / "ids.json").write_text(json.dumps(ids))


def run_benchmark(
    directory: Path, corpora_path: Path, libraries: list[str], round_count: int
) -> tuple[Timings, Timings]:
    """Returns the median times of the libraries whose output matches REFERENCE, and of the rest."""
    # (workload, library) -> (seconds, output hash) for each round.
    samples: dict[tuple[str, str], list[tuple[float, str]]] = defaultdict(list)
    failed_libraries = set()
    for round_index in range(round_count):
        for library in libraries:
            for thread_count in sorted({1, THREAD_COUNT}):
                if library in failed_libraries or (round_index > 0 and library in SLOW_BASELINES):
                    continue
                command = [sys.executable, "-P", "-m", "bench.tokenize_worker", library]
                result = subprocess.run(
                    [*command, directory, corpora_path, str(thread_count)], capture_output=True
                )
                if result.returncode != 0:
                    failed_libraries.add(library)
                    error = result.stderr.decode().splitlines()[-1]
                    print(f"{library} failed on {directory.name}: {error:.90}")
                    continue
                for workload, sample in json.loads(result.stdout).items():
                    samples[workload, library].append(sample)
    exact_times: Timings = defaultdict(dict)
    inexact_times: Timings = defaultdict(dict)
    for (workload, library), rounds in samples.items():
        expected_hash = samples[workload, REFERENCE][0][1]
        is_exact = {output_hash for _, output_hash in rounds} == {expected_hash}
        if library == "gnomon" and not is_exact:
            sys.exit(f"gnomon's output differs from {REFERENCE} on {directory.name}, {workload}")
        timings = exact_times if is_exact else inexact_times
        timings[workload][library] = median(elapsed for elapsed, _ in rounds)
    return exact_times, inexact_times


def record_throughputs(name: str, exact_times: Timings, corpus_bytes: dict[str, int]) -> None:
    record = partial(record_result, "tokenize")
    for corpus_name, byte_count in corpus_bytes.items():
        throughput = byte_count / exact_times[f"4 KiB|{corpus_name}"]["gnomon"] / 1e6
        record(["tokenizer-throughput", name, corpus_name.capitalize()], gnomon=throughput)
    load_ms = {library: seconds * 1e3 for library, seconds in exact_times["load|"].items()}
    baselines = {REFERENCE: load_ms[REFERENCE]}
    record(["tokenizer-load", name], unit="ms", gnomon=load_ms["gnomon"], baselines=baselines)


def report_tokenizer(
    name: str, exact_times: Timings, inexact_times: Timings, corpus_bytes: dict[str, int]
) -> None:
    """Prints one row per workload, and removes the load time from `exact_times`."""
    rows = []
    load_times = exact_times.pop("load|")
    for workload, times in exact_times.items():
        mode, corpus_name = workload.split("|")
        fastest = min((library for library in times if library != "gnomon"), key=times.__getitem__)
        throughputs = {
            library: f"{corpus_bytes[corpus_name] / elapsed / 1e6:.0f}"
            for library, elapsed in {**times, **inexact_times[workload]}.items()
        }
        faster_inexact = [
            f"{library} {throughputs[library]}"
            for library, elapsed in inexact_times[workload].items()
            if elapsed < times[fastest]
        ]
        rows.append(
            [
                f"{mode}, {corpus_name}",
                throughputs["gnomon"],
                f"{fastest} {throughputs[fastest]}",
                f"{times[fastest] / times['gnomon']:.2f}",
                f"{times[REFERENCE] / times['gnomon']:.0f}",
                ", ".join(faster_inexact),
            ]
        )
    print_table(
        [
            f"{name}, MB/s",
            "gnomon",
            "fastest exact baseline",
            "speedup",
            "over tokenizers",
            "faster but inexact",
        ],
        rows,
    )
    print(f"load: {load_times['gnomon'] * 1e3:.0f} ms;", end=" ")
    print(f"tokenizers {load_times[REFERENCE] * 1e3:.0f} ms")


def summarize_group(
    group: str, workload_times: list[dict[str, float]], should_record: bool
) -> list[str]:
    """Returns the speedups over the fastest baseline overall and the fastest per workload."""
    speedups = defaultdict(list)
    for times in workload_times:
        for library, elapsed in times.items():
            speedups[library].append(elapsed / times["gnomon"])
    del speedups["gnomon"]
    # A baseline's mean covers only the workloads on which it is exact.
    fastest = min(speedups, key=lambda library: geometric_mean(speedups[library]))
    workload_speedups = [
        min(elapsed for library, elapsed in times.items() if library != "gnomon") / times["gnomon"]
        for times in workload_times
    ]
    overall_speedup = geometric_mean(speedups[fastest])
    if should_record:
        algorithm, operation = group.split(", ")
        record = partial(record_result, "tokenize")
        job = ["tokenization", algorithm]
        if operation == "encode":
            note = f"Encoding is against {fastest}"
            record([*job, "Encoding"], speedups={fastest: overall_speedup}, note=note)
            record([*job, "Worst encoding case"], speedups={FASTEST: min(workload_speedups)})
        else:
            record([*job, "Decoding"], speedups={fastest: overall_speedup})
    return [
        fastest,
        f"{overall_speedup:.2f}",
        f"{geometric_mean(workload_speedups):.2f}",
        f"{min(workload_speedups):.2f}",
        f"{sum(speedup < 1 for speedup in workload_speedups)} of {len(workload_speedups)}",
    ]


def report_worst_cases(directory: Path) -> None:
    tokenizer = gnomon.Tokenizer(directory)
    word = base64.b32encode(random.Random(0).randbytes(6_250_000)).translate(
        bytes.maketrans(b"234567", b"ETAOIN")
    )
    cases = {"one word": word.lower(), "one letter": b"a" * 10**7, "spaces": b" " * 10**7}
    print(
        "10 MB of",
        "; ".join(
            f"{label}: {time_call(tokenizer.count_tokens, text):.2f} s"
            for label, text in cases.items()
        ),
    )


def main(work_directory: Path) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench tokenize", description=__doc__)
    parser.add_argument("--tokenizers", nargs="+", choices=ALGORITHMS, default=list(ALGORITHMS))
    parser.add_argument(
        "--baselines",
        nargs="+",
        choices=LOADERS,
        default=list(LOADERS),
        help="the baselines to run",
    )
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    libraries = list(dict.fromkeys(["gnomon", REFERENCE, *arguments.baselines]))
    print_system_info()
    corpora = load_corpora()
    corpora_path = work_directory / "corpora.json"
    corpora_path.write_text(json.dumps(corpora))
    corpus_bytes = {name: len(text.encode()) for name, text in corpora.items()}
    groups: dict[str, list[dict[str, float]]] = defaultdict(list)
    for name in arguments.tokenizers:
        directory = work_directory / name
        write_tokenizer_files(name, directory, corpora)
        exact_times, inexact_times = run_benchmark(
            directory, corpora_path, libraries, arguments.rounds
        )
        record_throughputs(name, exact_times, corpus_bytes)
        report_tokenizer(name, exact_times, inexact_times, corpus_bytes)
        report_worst_cases(directory)
        for workload, times in exact_times.items():
            operation = "decode" if workload.startswith("decode") else "encode"
            groups[f"{ALGORITHMS[name]}, {operation}"].append(times)
    is_complete = set(libraries) >= set(LOADERS) and set(arguments.tokenizers) == set(ALGORITHMS)
    print_table(
        [
            "geometric means",
            "fastest exact baseline",
            "speedup",
            "over fastest per workload",
            "min speedup",
            "slower workloads",
        ],
        ([group, *summarize_group(group, times, is_complete)] for group, times in groups.items()),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
