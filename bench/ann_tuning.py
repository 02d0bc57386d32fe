"""Builds the baselines and tunes their search parameters against ground truth, both cached."""

import json
import math
import re
import time
from dataclasses import dataclass
from importlib.metadata import version
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import gnomon

from .ann_baselines import Baseline
from .ann_data import ANN_CACHE_DIRECTORY, QUERY_COUNT, Dataset
from .common import get_resident_bytes
from .search_data import Vectors

KS = (10, 100)
REFINE_FACTORS = (2, 3, 5, 8, 12, 20, 32, 50, 80, 128)
INITIAL_REFINE_FACTORS = {10: 20, 100: 8}  # By k.
# Tuning gives up on a recall that a baseline cannot reach above this rate.
MIN_QPS = 80


@dataclass(frozen=True)
class Workload:
    query_kind: str
    queries: Vectors
    expected_ids: NDArray[np.int64]  # [QUERY_COUNT, k]

    @property
    def k(self) -> int:
        return int(self.expected_ids.shape[1])

    def compute_recall(self, ids: Any) -> float:
        return float((self.expected_ids[:, :, None] == ids[:, None, :]).any(axis=2).mean())


def load_workloads(dataset_name: str, dataset: Dataset) -> list[Workload]:
    """Returns one workload per query kind and k, with ground truth from an exact search."""
    path = ANN_CACHE_DIRECTORY / dataset_name / "ground-truth.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        index = gnomon.Index(dataset.rows, device="cpu")
        ids: dict[str, Any] = {
            kind: index.search(queries, max(KS)).ids for kind, queries in dataset.queries.items()
        }
        np.savez(path, **ids)
    with np.load(path) as ground_truth:
        return [
            Workload(kind, queries, ground_truth[kind][:, :k])
            for kind, queries in dataset.queries.items()
            for k in KS
        ]


class Trial(NamedTuple):
    """One search of a workload's queries as a batch."""

    breadth: int
    refine_factor: float
    recall: float
    cpu_seconds: float


def estimate_breadth(trials: list[Trial], recall: float) -> float:
    """Interpolates or extrapolates log(breadth) linearly in log(1 - recall)."""

    def get_log_error(value: float) -> float:
        return math.log(max(1 - value, 1e-4))

    below = sorted(trial for trial in trials if trial.recall < recall)
    above = sorted(trial for trial in trials if trial.recall >= recall)
    pair = [below[-1], above[0]] if below and above else below[-2:] or above[:2]
    nearest = min(pair, key=lambda trial: abs(trial.recall - recall))
    exponent = 1.0
    if len(pair) == 2:
        error_drop = get_log_error(pair[0].recall) - get_log_error(pair[1].recall)
        exponent = math.log(pair[1].breadth / pair[0].breadth) / max(error_drop, 1e-3)
    log_step = exponent * (get_log_error(nearest.recall) - get_log_error(recall))
    return nearest.breadth * math.exp(min(max(log_step, -1.5), 1.5))


class CachedIndex:
    """A baseline's index of one dataset, with its build time and all trials so far."""

    def __init__(self, baseline: Baseline, dataset_name: str, rows: Vectors) -> None:
        self.baseline = baseline
        key = re.sub(r"\W+", "-", f"{baseline} {version(baseline.package)}")
        index_path = ANN_CACHE_DIRECTORY / dataset_name / key
        self.record_path = index_path.with_suffix(".json")
        if not self.record_path.exists():
            print(f"{dataset_name}: building {baseline}", flush=True)
            start = time.process_time()
            index = baseline.build_index(rows)
            record = {"build_seconds": time.process_time() - start, "trials": {}}
            baseline.save_index(index, index_path)
            self.record_path.write_text(json.dumps(record))
            del index
        self.record = json.loads(self.record_path.read_text())
        initial_bytes = get_resident_bytes()
        self.index = baseline.load_index(index_path)
        self.resident_bytes = get_resident_bytes() - initial_bytes

    def get_trial_records(self, workload: Workload) -> list[Any]:
        trials: dict[str, list[Any]] = self.record["trials"]
        return trials.setdefault(f"{workload.query_kind} k={workload.k}", [])

    def run_trial(self, workload: Workload, breadth: int, refine_factor: float) -> None:
        search = self.baseline.configure_search(self.index, workload.k, breadth, refine_factor)
        start = time.process_time()
        ids = search(workload.queries)
        cpu_seconds = time.process_time() - start
        trial = Trial(breadth, refine_factor, workload.compute_recall(ids), cpu_seconds)
        self.get_trial_records(workload).append(trial)
        self.record_path.write_text(json.dumps(self.record))

    def tune_breadth(
        self, workload: Workload, recall: float, refine_factor: float, best: Trial | None
    ) -> Trial | None:
        """Returns a trial at the least breadth that reaches `recall`, or up to 5% below it.

        Returns None if that breadth is out of range, or slower than `best` or MIN_QPS.
        """
        min_breadth, max_breadth = self.baseline.get_breadth_range(workload.k)
        max_seconds = best.cpu_seconds if best else QUERY_COUNT / MIN_QPS
        while True:
            all_trials = (Trial(*values) for values in self.get_trial_records(workload))
            trials = [trial for trial in all_trials if trial.refine_factor == refine_factor]
            if not trials:
                breadth = best.breadth if best else max(min_breadth, 32)
                self.run_trial(workload, breadth, refine_factor)
                continue
            breadth = max(math.ceil(estimate_breadth(trials, recall)), min_breadth)
            if matches := [trial for trial in trials if 0.95 <= trial.breadth / breadth <= 1]:
                return max(matches)
            widest = max(trials)
            if breadth > widest.breadth and (
                widest.breadth == max_breadth
                or widest.cpu_seconds * (breadth / widest.breadth) ** 0.5 > max_seconds
            ):
                return None
            breadth = min(max(round(0.98 * breadth), min_breadth), max_breadth)
            self.run_trial(workload, breadth, refine_factor)

    def tune_search(self, workload: Workload, recall: float) -> Trial | None:
        """Returns the fastest trial at `recall`, from a local search over REFINE_FACTORS."""
        if not self.baseline.has_refinement:
            return self.tune_breadth(workload, recall, 1, None)
        initial_index = REFINE_FACTORS.index(INITIAL_REFINE_FACTORS[workload.k])
        best = None
        for refine_factor in REFINE_FACTORS[initial_index::-1]:
            trial = self.tune_breadth(workload, recall, refine_factor, best)
            if trial is None:
                break
            if best is None or trial.cpu_seconds < best.cpu_seconds:
                best = trial
        for smaller_factor, refine_factor in pairwise(REFINE_FACTORS[initial_index:]):
            if best and best.refine_factor < smaller_factor:
                break
            trial = self.tune_breadth(workload, recall, refine_factor, best)
            if trial and (best is None or trial.cpu_seconds < best.cpu_seconds):
                best = trial
        return best
