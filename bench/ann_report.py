"""Prints bench/ann.json, which `./dev bench ann` records, and plots it as bench/ann.svg."""

import json
from statistics import geometric_mean
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.ticker import LogLocator

from .common import ROOT, print_table

RESULTS_PATH = ROOT / "bench/ann.json"
RECALLS = (0.95, 0.99)
CHART_DATASET = "minilm-500k"
# The targets beyond RECALLS are measured at k = 10 for the chart, and count in no summary.
CHART_RECALLS = (0.8, 0.9, 0.95, 0.98, 0.99)


def load_results() -> dict[str, Any]:
    return json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {}


def record_dataset(dataset_name: str, result: dict[str, Any]) -> None:
    text = json.dumps(load_results() | {dataset_name: result})
    RESULTS_PATH.write_text(text.replace(' {"query_kind"', '\n{"query_kind"') + "\n")


def describe_cell(cell: dict[str, Any]) -> str:
    mode = "single" if cell["batch_size"] == 1 else "batch"
    return f"{cell['query_kind']} k={cell['k']} {cell['target']} {mode}"


def compute_speedups(cell: dict[str, Any]) -> dict[str, float]:
    """Returns gnomon's speedup over each baseline that reached the recall, and the fastest."""
    qps = cell["qps"]
    speedups = {name: qps["gnomon"] / qps[name] for name in qps if name != "gnomon"}
    return {"fastest": min(speedups.values()), **speedups} if speedups else {}


def print_dataset(dataset_name: str, result: dict[str, Any]) -> None:
    names = list(result["build_seconds"])
    table = []
    for cell in result["cells"]:
        speedup = compute_speedups(cell).get("fastest")
        qps = [f"{cell['qps'][name]:,}" if name in cell["qps"] else "-" for name in names]
        recall = f"{cell['recall']['gnomon']:.4f}"
        table.append([describe_cell(cell), recall, *qps, f"{speedup:.2f}" if speedup else ""])
    for label, key in (("build, CPU s", "build_seconds"), ("RSS / f32 rows", "memory_ratio")):
        table.append([label, "", *(str(result[key][name]) for name in names), ""])
    print_table([f"{dataset_name}, QPS", "recall", *names, "speedup"], table)


def print_summary(results: dict[str, Any]) -> None:
    """A cell in which a baseline did not reach the recall is left out of that baseline's row."""
    cells = [
        (f"{dataset_name} {describe_cell(cell)}", cell["batch_size"] > 1, compute_speedups(cell))
        for dataset_name, result in results.items()
        for cell in result["cells"]
        if cell["target"] in RECALLS
    ]
    table = []
    for name in dict.fromkeys(name for *_, speedups in cells for name in speedups):
        single, batch = (
            {label: row[name] for label, is_batch, row in cells if is_batch == mode and name in row}
            for mode in (False, True)
        )
        means = [geometric_mean(group.values()) for group in (single | batch, single, batch)]
        worst_label = min(batch, key=batch.__getitem__)
        cell_count = f"{len(single | batch)} of {len(cells)}"
        worst = f"{worst_label}: {batch[worst_label]:.2f}"
        table.append([name, cell_count, *(f"{mean:.2f}" for mean in means), worst])
    header = ["speedup over", "cells", "geometric mean", "single", "batch", "worst batch cell"]
    print_table(header, table)


def draw_chart(result: dict[str, Any]) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gnomon", "font.size": 9})
    figure, grid = plt.subplots(2, 2, sharey=True, figsize=(7.5, 6), layout="constrained")
    panels: dict[str, list[dict[str, Any]]] = {}
    for cell in result["cells"]:
        if cell["k"] == 10:
            mode = "one at a time" if cell["batch_size"] == 1 else "in one batch"
            kind = "Questions" if cell["query_kind"] == "questions" else "Held-out rows"
            panels.setdefault(f"{kind}, {mode}", []).append(cell)
    for axes, (title, cells) in zip(grid.flat, panels.items(), strict=True):
        for name in result["build_seconds"]:
            recalls = [min(cell["recall"][name], 0.999) for cell in cells if name in cell["qps"]]
            qps = [cell["qps"][name] for cell in cells if name in cell["qps"]]
            line_width = 2.4 if name == "gnomon" else 1
            axes.plot(recalls, qps, "o-", label=name, linewidth=line_width, markersize=3)
        axes.set(title=title, xscale="logit", yscale="log")
        axes.set_xticks(CHART_RECALLS, [str(recall) for recall in CHART_RECALLS])
        axes.minorticks_off()
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    for axes in grid[-1]:
        axes.set_xlabel("Measured recall@10")
    figure.supylabel("Queries per second on one thread", fontsize=9)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(ROOT / "bench/ann.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    results = json.loads(RESULTS_PATH.read_text())
    for dataset_name, result in results.items():
        print_dataset(dataset_name, result)
    print_summary(results)
    draw_chart(results[CHART_DATASET])


if __name__ == "__main__":
    main()
