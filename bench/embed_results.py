"""Records the results of the CPU embedding benchmark."""

from .results import FASTEST, record_result

# The table and column of each workload.
WORKLOAD_CELLS = {
    "sentences": ("embedding", "Sentences"),
    "passages": ("embedding", "Passages"),
    "query": ("embedding", "One query"),
    "long": ("long-text", "One long text"),
    "rerank": ("long-text", "Reranking 50 passages"),
}


def record_embedding(
    row: str, workload: str, token_count: int, seconds: float, baseline_seconds: dict[str, float]
) -> None:
    """Records the latency for the workload "query", and otherwise tokens per second."""

    def convert_seconds(value: float) -> float:
        return value * 1e3 if workload == "query" else token_count / value

    table, column = WORKLOAD_CELLS[workload]
    record_result(
        "embed",
        [table, row, column],
        unit="ms" if workload == "query" else "tokens/s",
        gnomon=convert_seconds(seconds),
        baselines={name: convert_seconds(value) for name, value in baseline_seconds.items()},
        speedups={FASTEST: min(baseline_seconds.values()) / seconds},
    )
