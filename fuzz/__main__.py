"""Runs libFuzzer targets, one per core. Crash artifacts are written to build/fuzz/TARGET/."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from .seeds import ROOT, SEED_GENERATORS

WORK_DIRECTORY = ROOT / "build/fuzz"
LIMIT_FLAGS = ["-timeout=10", "-rss_limit_mb=2048", "-malloc_limit_mb=2048"]


def write_seed_corpus(target: str) -> None:
    for name in ("files", "corpus"):
        (WORK_DIRECTORY / target / name).mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEED_GENERATORS[target](WORK_DIRECTORY / target / "files")):
        (WORK_DIRECTORY / target / "corpus" / f"seed-{index}").write_bytes(seed)


def run_target(target: str, seconds: int) -> bool:
    directory = WORK_DIRECTORY / target
    duration_flag = f"-max_total_time={seconds}" if seconds else "-runs=0"
    command = [
        f"{ROOT}/build/asan/gnomon_fuzz",
        duration_flag,
        *LIMIT_FLAGS,
        "-artifact_prefix=../",
    ]
    with (directory / "log").open("w") as log:
        exit_code = subprocess.call(
            [*command, "../corpus"],
            cwd=directory / "files",
            env=os.environ | {"GNOMON_FUZZ_TARGET": target, "HF_HUB_OFFLINE": "1"},
            stderr=log,
        )
    lines = (directory / "log").read_text(errors="replace").splitlines()
    print(
        f"{target}:", *lines[-60 if exit_code else -1 :], sep="\n" if exit_code else " ", flush=True
    )
    return exit_code == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", choices=SEED_GENERATORS)
    parser.add_argument(
        "--seconds", type=int, default=300, help="duration per target; 0 runs only the seeds"
    )
    arguments = parser.parse_args()
    targets = arguments.targets or list(SEED_GENERATORS)
    for target in targets:
        write_seed_corpus(target)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as executor:
        sys.exit(
            not all(list(executor.map(lambda name: run_target(name, arguments.seconds), targets)))
        )


main()
