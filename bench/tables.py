"""Renders recorded results as the Markdown tables of README.md and docs/.

A page marks a table with `<!-- table NAME: ROW HEADING -->` and `<!-- end -->`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from statistics import geometric_mean
from typing import Any

from .common import ROOT
from .results import FASTEST, RESULTS_DIRECTORY, Figure, Result, read_results, round_figures

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TABLE_PATTERN = re.compile(r"(<!-- table ([\w-]+): (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
# Each headline is the range of speedups of the jobs that match, with their parts joined by "/".
HEADLINES = {
    "Tokenization": r"tokenization/.*/Encoding",
    "Embedding, batched": r"embedding/[^,]*/(Sentences|Passages)"
    r"|gpu-embedding/.*, (128|256|512) tokens",
    "Embedding, one query": r"(embedding|gpu-latency)/[^,]*/One query",
    "Exact search of 1M rows, up to 16 queries": r"search/1M.*/(1 query|16 queries)"
    r"|gpu-search/(1|16)/k = 100?",
    "Exact search of 1M rows, larger batches": r"search/1M.*/256 queries"
    r"|gpu-search/(256|2,048)/k = 100?",
    "Approximate search at equal recall": rf"ann/.*/{FASTEST.capitalize()}",
}
ANN_HARDWARE = "2 Zen 3 cores"
ANN_TARGETS = (0.95, 0.99)


def summarize_ann_dataset(dataset_name: str, dataset: dict[str, Any]) -> Iterator[Result]:
    """Converts one entry of bench/ann.json, which has a cell per recall, k and kind of query."""

    def create_result(*job: str, **fields: Any) -> Result:
        return Result(list(job), ANN_HARDWARE, "./dev bench ann", **round_figures(fields))

    speedups = defaultdict(list)
    for cell in dataset["cells"]:
        qps = cell["qps"]
        ratios = {name: qps["gnomon"] / qps[name] for name in qps if name != "gnomon"}
        if ratios and cell["target"] in ANN_TARGETS:
            mode = "single queries" if cell["batch_size"] == 1 else "batch"
            for name, ratio in {FASTEST.capitalize(): min(ratios.values()), **ratios}.items():
                speedups[mode, name].append(ratio)
    for (mode, name), values in speedups.items():
        row = f"{dataset_name}, {mode}"
        yield create_result("ann", row, name, speedups={name: round(geometric_mean(values), 2)})
    for name, seconds in dataset["build_seconds"].items():
        yield create_result("ann-build", dataset_name, name, gnomon=seconds)
        yield create_result("ann-memory", dataset_name, name, gnomon=dataset["memory_ratio"][name])
    for target in ANN_TARGETS:
        recalls = [
            cell["recall"]["gnomon"] for cell in dataset["cells"] if cell["target"] == target
        ]
        recall_range = [min(recalls), max(recalls)]
        yield create_result("ann-recall", dataset_name, f"Target {target}", gnomon=recall_range)


def load_results() -> list[Result]:
    paths = sorted(RESULTS_DIRECTORY.glob("*.jsonl"))
    results = [result for path in paths for result in read_results(path)]
    for name, dataset in json.loads((ROOT / "bench/ann.json").read_text()).items():
        results += summarize_ann_dataset(name, dataset)
    return results


def group_results(
    results: Iterable[Result], get_key: Callable[[Result], str]
) -> dict[str, list[Result]]:
    """Groups are in the order of their first result."""
    groups = defaultdict(list)
    for result in results:
        groups[get_key(result)].append(result)
    return groups


def get_bounds(figure: Figure) -> list[float]:
    return figure if isinstance(figure, list) else [figure]


def format_figure(figure: Figure | None, suffix: str = "") -> str:
    if figure is None:
        return ""
    return (" to ".join(f"{bound:,}" for bound in get_bounds(figure)) + suffix).rstrip()


def get_min_speedup(result: Result) -> Figure | None:
    return min(result.speedups.values(), key=get_bounds, default=None)


def format_row(results: list[Result]) -> dict[str, str]:
    """Returns the cells by column heading. A job without a column fills one column per figure."""
    cells = {}
    for result in results:
        unit = result.unit if result.unit.startswith("%") else f" {result.unit}"
        value = format_figure(result.gnomon, unit)
        if result.job[2:]:
            speedup = format_figure(get_min_speedup(result), "×")
            cells[result.job[2]] = f"{value} ({speedup})" if value and speedup else value or speedup
            continue
        cells["gnomon"] = value
        cells["Of peak"] = format_figure(result.percent_of_peak, "%")
        for name, figure in result.baselines.items():
            cells[name] = format_figure(figure, unit)
        for name, figure in result.speedups.items():
            cells["Speedup" if name == FASTEST else f"Over {name}"] = format_figure(figure, "×")
    cells["Note"] = "; ".join(dict.fromkeys(result.note for result in results if result.note))
    return {heading: cell for heading, cell in cells.items() if cell}


def format_table(row_heading: str, rows: dict[str, dict[str, str]]) -> str:
    headings = list(dict.fromkeys(heading for cells in rows.values() for heading in cells))
    last_headings = ["Speedup", "Note"]
    headings = [name for name in headings if name not in last_headings] + [
        name for name in last_headings if name in headings
    ]
    lines = [
        [row_heading, *headings],
        ["---", *("---" if heading == "Note" else "--:" for heading in headings)],
        *([label, *(cells.get(name, "") for name in headings)] for label, cells in rows.items()),
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def format_results(row_heading: str, results: list[Result]) -> str:
    """Returns one table per hardware class, each with its commands."""
    tables = []
    for hardware, group in group_results(results, lambda result: result.hardware).items():
        commands = dict.fromkeys(f"`{result.command}`" for result in group if result.command)
        rows = group_results(group, lambda result: result.job[1])
        table = format_table(row_heading, {label: format_row(row) for label, row in rows.items()})
        tables.append(f"**{hardware}**: {', '.join(commands) or 'no benchmark command'}\n\n{table}")
    return "\n".join(tables)


def collect_headlines(results: list[Result]) -> dict[str, dict[str, list[float]]]:
    """Returns the speedups by headline and hardware class."""
    headlines: dict[str, dict[str, list[float]]] = {label: {} for label in HEADLINES}
    for result in sorted(results, key=lambda result: result.hardware):
        if result.hardware.endswith(" kernels"):  # A GPU that runs an older architecture's code.
            continue
        for label, pattern in HEADLINES.items():
            if re.fullmatch(pattern, "/".join(result.job)) and (speedup := get_min_speedup(result)):
                headlines[label].setdefault(result.hardware, []).extend(get_bounds(speedup))
    return headlines


def format_speedup_range(speedups: list[float]) -> str:
    bounds = (f"{bound:.1f}" for bound in (min(speedups), max(speedups)))
    return " to ".join(dict.fromkeys(bounds)) + "×"


def render_page(text: str, results: list[Result]) -> str:
    """Returns `text` with the content of each marked table replaced."""
    tables = group_results(results, lambda result: result.job[0])

    def render_table(match: re.Match[str]) -> str:
        begin_marker, name, row_heading, end_marker = match.groups()
        if name == "headlines":
            rows = {
                label: {hardware: format_speedup_range(values) for hardware, values in row.items()}
                for label, row in collect_headlines(results).items()
            }
            content = format_table(row_heading, rows)
        elif name in tables:
            content = format_results(row_heading, tables[name])
        else:
            raise ValueError(f"no result in {RESULTS_DIRECTORY} has the table {name!r}")
        return f"{begin_marker}{content}\n{end_marker}"

    return TABLE_PATTERN.sub(render_table, text)
