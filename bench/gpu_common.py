"""Timing and peak throughput on a GPU."""

import os
import re
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import torch


def time_gpu_call(
    function: Callable[..., Any], *arguments: object, min_seconds: float = 0.05
) -> float:
    """Returns the median seconds of synchronized calls, after one warm-up call.

    At least three calls are timed, and more until their total reaches `min_seconds`.
    """
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < min_seconds:
        start = time.perf_counter()
        function(*arguments)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return median(times[1:])


def get_gpu_class() -> str:
    """Returns the model, such as "H200" for the device "NVIDIA H200"."""
    name: str = torch.cuda.get_device_name().removeprefix("NVIDIA ")
    suffix = os.environ.get("GNOMON_MAX_GPU_ARCHITECTURE")
    model = re.sub(r"[ -](\d+GB|SXM|PCIe).*", "", name)
    return f"{model} with the {suffix} kernels" if suffix else model


def measure_gpu_peaks() -> tuple[float, float]:
    """Prints and returns the peak read bandwidth in bytes/s and f16 GEMM throughput in FLOP/s."""
    if not torch.cuda.is_available():
        sys.exit("this benchmark requires a GPU and a CUDA build of PyTorch")
    values = torch.randn(1 << 31, device="cuda")
    bandwidth = values.nbytes / time_gpu_call(values.sum)
    matrix = values[: 8192**2].half().view(8192, -1)
    throughput = 2 * 8192**3 / time_gpu_call(torch.mm, matrix, matrix.T)
    print(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__};", end=" ")
    print(f"peak: {bandwidth / 1e12:.2f} TB/s read, {throughput / 1e12:.0f} TFLOP/s in f16")
    return bandwidth, throughput


def measure_sustained_throughput() -> float:
    """Returns f16 GEMM FLOP/s over about two seconds, long enough for power throttling to start."""
    matrix = torch.randn(8192, 8192, device="cuda").half()

    def run_gemms() -> None:
        for _ in range(300):
            torch.mm(matrix, matrix.T)

    return 300 * 2 * 8192**3 / time_gpu_call(run_gemms)
