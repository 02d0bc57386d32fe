import subprocess
import sys

CPU_BENCHMARKS = [
    "collection",
    "daily-use",
    "embed",
    "interfaces",
    "keywords",
    "models",
    "quality",
    "scaling",
    "scifact",
    "search",
    "serve",
    "tokenize",
]
DEFAULT_NAMES = [*CPU_BENCHMARKS, "report"]
ALL_NAMES = [*DEFAULT_NAMES, "ann", "ann-report", "extraction", "gpu-embed", "gpu-search", "kmeans"]


def main() -> None:
    if sys.argv[1:] and sys.argv[1] not in ALL_NAMES:
        sys.exit(f"usage: ./dev bench [{' | '.join(ALL_NAMES)}] [ARGS]")
    # One process per benchmark, so that its baselines' thread pools do not affect the next one.
    for name in sys.argv[1:2] or DEFAULT_NAMES:
        module = f"bench.{name.replace('-', '_')}"
        if exit_code := subprocess.call([sys.executable, "-P", "-m", module, *sys.argv[2:]]):
            sys.exit(exit_code)


main()
