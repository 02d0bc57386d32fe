"""Regenerates the manual's tables and bench/speed.svg from the recorded results."""

import matplotlib.pyplot as plt

from .common import ROOT
from .tables import PAGES, collect_headlines, format_speedup_range, load_results, render_page


def draw_chart(headlines: dict[str, dict[str, list[float]]]) -> None:
    """Draws one line per headline and hardware class, with a marker for each speedup."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gnomon", "font.size": 9})
    figure, axes = plt.subplots(figsize=(7.5, 4.5), layout="constrained")
    hardware_classes = sorted({hardware for row in headlines.values() for hardware in row})
    lines = {}
    for row_index, row in enumerate(headlines.values()):
        for line_index, (hardware, speedups) in enumerate(row.items()):
            y = row_index + 0.75 * (line_index - (len(row) - 1) / 2) / len(hardware_classes)
            color = f"C{hardware_classes.index(hardware)}"
            [lines[hardware]] = axes.plot(speedups, [y] * len(speedups), ".-", color=color)
            axes.text(1.05 * max(speedups), y, format_speedup_range(speedups), va="center")
    axes.axvline(1, color="#444", linewidth=0.8)
    axes.set(xscale="log", xlabel="Speedup over the fastest baseline")
    axes.set_xticks([0.5, 1, 2, 5, 10], ["0.5", "1", "2", "5", "10"])
    axes.set_yticks(range(len(headlines)), list(headlines))
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines))
    figure.savefig(ROOT / "bench/speed.svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    results = load_results()
    for page in PAGES:
        page.write_text(render_page(page.read_text(), results))
    draw_chart(collect_headlines(results))


if __name__ == "__main__":
    main()
