"""Recorded benchmark results, and the tables and chart that are generated from them."""

import re
from collections import Counter

import pytest

from bench import results, tables
from bench.results import FASTEST, Result
from support import ROOT

STALE_MESSAGE = "run ./dev bench report"


@pytest.fixture(scope="module")
def recorded_results():
    return tables.load_results()


def test_pages_are_current(recorded_results):
    stale_pages = [
        page.name
        for page in tables.PAGES
        if tables.render_page(page.read_text(), recorded_results) != page.read_text()
    ]
    assert stale_pages == [], STALE_MESSAGE


def test_chart_is_current(recorded_results):
    headlines = tables.collect_headlines(recorded_results)
    assert all(headlines.values()), "a pattern in HEADLINES matches no job"
    expected_labels = [
        tables.format_speedup_range(speedups)
        for row in headlines.values()
        for speedups in row.values()
    ]
    chart = (ROOT / "bench/speed.svg").read_text()
    assert re.findall(r">([^<]*×)</text>", chart) == expected_labels, STALE_MESSAGE


def test_each_result_is_unique_and_in_one_table(recorded_results):
    key_counts = Counter((*result.job, result.hardware) for result in recorded_results)
    assert [key for key, count in key_counts.items() if count > 1] == []
    text = "".join(page.read_text() for page in tables.PAGES)
    table_names = [name for _, name, *_ in tables.TABLE_PATTERN.findall(text)]
    assert sorted(table_names) == sorted({"headlines", *(key[0] for key in key_counts)})


def test_recording_replaces_only_the_same_job_and_hardware(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "RESULTS_DIRECTORY", tmp_path)
    monkeypatch.setattr("sys.argv", ["search.py", "--data", "1M-384"])
    results.record_result("search", ["table", "a"], "H100", gnomon=1.0, note="One run")
    results.record_result("search", ["table", "a"], "H200", gnomon=21321.4)
    results.record_result("search", ["table", "a"], "H100", speedups={FASTEST: [0.12345, 2.0]})
    command = "./dev bench search --data 1M-384"
    assert results.read_results(tmp_path / "search.jsonl") == [
        Result(["table", "a"], "H100", command, speedups={FASTEST: [0.123, 2.0]}),
        Result(["table", "a"], "H200", command, gnomon=21321),
    ]


def test_a_cell_has_the_speedup_over_the_fastest_baseline():
    result = Result(["t", "a", "k = 1"], "H100", "run", "ms", 1200, speedups={"x": 9.0, "y": 0.8})
    page = tables.render_page("<!-- table t: Job -->\nstale\n<!-- end -->", [result])
    assert page.splitlines()[1:-2] == [
        "**H100**: `run`",
        "",
        "| Job | k = 1 |",
        "| --- | --: |",
        "| a | 1,200 ms (0.8×) |",
    ]
