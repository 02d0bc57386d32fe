"""Word recall and speed of `gnomon.extract`, against pdftotext and LibreOffice."""

import argparse
import gzip
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import gnomon
from bench.common import CLI_PATH, print_system_info, print_table, time_call

# LibreOffice has no text export for presentations, so pdftotext reads its PDF export.
EXPORT_FILTERS = {
    ".docx": "txt:Text (encoded):UTF8",
    ".odt": "txt:Text (encoded):UTF8",
    ".pptx": "pdf",
    ".xlsx": "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,false,false,false,-1",
}
CJK = "\u3040-\u30ff\u3400-\u9fff"
# Each Chinese or Japanese character counts as a word.
WORD = re.compile(rf"[{CJK}]|[^\W_{CJK}]+")


@dataclass
class Result:
    name: str
    expected_words: Counter[str]
    actual_words: Counter[str]
    page_count: int
    seconds: float
    baseline_seconds: float


def count_words(text: str) -> Counter[str]:
    return Counter(WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


def get_cpu_seconds() -> float:
    """Includes the children that have ended, and the running extraction workers."""
    seconds = sum(os.times()[:4])
    for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
        seconds += int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    return seconds


def list_documents(directory: Path, scratch: Path) -> Iterator[Path]:
    """Decompresses gzipped documents, which the baselines cannot read."""
    for path in sorted(directory.rglob("*")):
        name = Path(path.name.removesuffix(".gz"))
        if name.suffix not in (".pdf", *EXPORT_FILTERS) or not path.is_file():
            continue
        if path.suffix == ".gz":
            (scratch / name).write_bytes(gzip.decompress(path.read_bytes()))
        yield scratch / name if path.suffix == ".gz" else path


def extract_baseline_text(path: Path) -> str:
    if path.suffix == ".pdf":
        command: list[str | Path] = ["pdftotext", "-q", path, "-"]
        return subprocess.run(command, capture_output=True).stdout.decode(errors="replace")
    if path.suffix not in EXPORT_FILTERS:
        return path.read_text(errors="replace")
    with tempfile.TemporaryDirectory() as output_directory:
        options = ["--convert-to", EXPORT_FILTERS[path.suffix], "--outdir", output_directory]
        subprocess.run(["soffice", "--headless", *options, path], check=True, capture_output=True)
        return "\n".join(map(extract_baseline_text, sorted(Path(output_directory).iterdir())))


def measure_document(path: Path) -> Result:
    start = get_cpu_seconds()
    expected_text = extract_baseline_text(path)
    middle = get_cpu_seconds()
    try:
        blocks = gnomon.extract(path)
    except ValueError as error:
        print(error)
        blocks = []
    end = get_cpu_seconds()
    actual_words = count_words("\n".join(block.text for block in blocks))
    page_count = max((block.page or 0 for block in blocks), default=0)
    return Result(
        path.name,
        count_words(expected_text),
        actual_words,
        page_count,
        end - middle,
        middle - start,
    )


def format_row(name: str, results: list[Result]) -> list[str]:
    word_count = sum(result.expected_words.total() for result in results)
    found_count = sum((result.expected_words & result.actual_words).total() for result in results)
    distinct_count = sum(len(result.expected_words) for result in results)
    found_distinct_count = sum(
        len(result.expected_words & result.actual_words) for result in results
    )
    page_count = sum(result.page_count for result in results)
    return [
        name,
        f"{word_count:,}",
        f"{found_count / max(word_count, 1):.2%}",
        f"{found_distinct_count / max(distinct_count, 1):.2%}",
        f"{page_count:,}",
        f"{page_count / max(sum(result.seconds for result in results), 1e-3):,.0f}",
        f"{page_count / max(sum(result.baseline_seconds for result in results), 1e-3):,.0f}",
    ]


def measure_indexing_rate(directory: Path) -> float:
    """Returns the rate of a whole `gnomon index` process, relative to embedding its passages."""
    with tempfile.TemporaryDirectory() as output_directory:
        path = Path(output_directory) / "c.db"
        command: list[str | Path] = [CLI_PATH, "index", directory, "-o", path, "--device", "cpu"]
        index_time = time_call(lambda: subprocess.run(command, check=True, capture_output=True))
        with closing(sqlite3.connect(path)) as database:
            query = "SELECT DISTINCT concat_ws(char(10), heading, text) FROM passages"
            texts = [text for (text,) in database.execute(query)]
        embedder = gnomon.Collection(path, device="cpu").embedder
        return time_call(embedder.embed_document, texts) / index_time


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench extraction", description=__doc__)
    parser.add_argument("directory", type=Path, help="holds PDF, DOCX, PPTX, XLSX or ODT files")
    parser.add_argument("--missing", type=int, default=0, help="missing words to print per file")
    parser.add_argument("--index", action="store_true", help="also time gnomon index on it")
    arguments = parser.parse_args()
    if shutil.which("pdftotext") is None:
        parser.error("pdftotext is not on PATH")
    print_system_info()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for path in list_documents(arguments.directory, Path(scratch)):
            results.append(result := measure_document(path))
            if arguments.missing:
                missing_words = result.expected_words - result.actual_words
                print(result.name, dict(missing_words.most_common(arguments.missing)))
    header = ["File", "Words", "Recall", "Recall of distinct words", "Pages"]
    header += ["Pages per CPU second", "Baseline"]
    rows = [format_row(result.name, [result]) for result in results]
    print_table(header, [*rows, format_row("all", results)])
    if arguments.index:
        rates = sorted(measure_indexing_rate(arguments.directory) for _ in range(3))
        print("index, relative to the embedding rate:", *(f"{rate:.0%}" for rate in rates))


if __name__ == "__main__":
    main()
