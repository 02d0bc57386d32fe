"""GPU-specific index behaviour: device selection, device arrays, kernels and memory exhaustion."""

import pickle
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import gnomon
from support import get_cli_error, get_cli_output


def are_hits_identical(actual, expected):
    return np.array_equal(actual.ids, expected.ids) and (
        actual.scores.tobytes() == expected.scores.tobytes()
    )


@contextmanager
def exhaust_gpu_memory(gpu):
    filler_tensors = []
    try:
        for size in (1 << 33, 1 << 28, 1 << 24, 1 << 21):
            with pytest.raises(torch.OutOfMemoryError):
                filler_tensors.extend(
                    torch.empty(size, dtype=torch.uint8, device=gpu) for _ in range(10**6)
                )
        yield
    finally:
        filler_tensors.clear()
        torch.cuda.empty_cache()


def test_without_a_gpu_auto_selects_the_cpu_and_cuda_reports_the_reason(tmp_path):
    no_gpu_environment = {"CUDA_VISIBLE_DEVICES": ""}
    assert "device           cpu" in get_cli_output("info", **no_gpu_environment)
    assert "cannot use cuda:0: " in get_cli_error("info", "--device", "cuda", **no_gpu_environment)
    with pytest.raises(ValueError, match="cannot use cuda:99: "):
        gnomon.Index([[1]], device="cuda:99")


def test_auto_selects_the_device_by_index_size(tmp_path):
    rows = np.random.default_rng(0).random((2048, 4096), np.float32)
    index = gnomon.Index(rows[:-1])
    assert index.device == "cpu"
    assert "fewer than 2048 rows of dimension 4096" in index.device_reason
    assert pickle.loads(pickle.dumps(gnomon.Index([[1]]))).device_reason != ""
    index.add(rows[-1:])
    index.save(tmp_path / "index")
    try:
        expected = gnomon.Index([[1]], device="cuda").device, ""
    except ValueError as error:
        expected = "cpu", str(error)
    cpu_index = gnomon.Index(rows, device="cpu")
    assert cpu_index.device_reason == ""
    for actual in (index, gnomon.Index.load(tmp_path / "index")):
        assert (actual.device, actual.device_reason) == expected
        assert are_hits_identical(actual.search(rows[-3:]), cpu_index.search(rows[-3:]))


def test_device_arrays_move_a_small_auto_index_to_the_gpu(gpu):
    searched_index, extended_index = gnomon.Index(np.eye(3)), gnomon.Index(np.eye(3)[:2])
    device_rows = torch.eye(3, device=gpu)
    assert searched_index.search(device_rows, k=1).ids.ravel().tolist() == [0, 1, 2]
    extended_index.add(device_rows[2:])
    assert extended_index.get([0, 1, 2]).tolist() == np.eye(3).tolist()
    assert searched_index.device == extended_index.device == gpu


def test_a_small_auto_index_stays_on_the_cpu_after_a_large_batch(gpu):
    generator = np.random.default_rng(0)
    rows = generator.standard_normal((120_000, 64), np.float32)
    index = gnomon.Index(rows, threads=1)
    assert np.array_equal(index.search(rows[:30_000], k=1).ids.ravel(), np.arange(30_000))
    assert index.device == "cpu"


def test_info_lists_the_gpu(gpu):
    assert torch.cuda.get_device_name() in get_cli_output("info")


@pytest.mark.parametrize("dimension", [100, 384, 768, 1536, 3000])
@pytest.mark.parametrize("distribution", ["gaussian", "cone", "clusters"])
def test_hits_match_the_cpu_for_each_tiling(gpu, dimension, distribution):
    generator = np.random.default_rng(dimension)
    vectors = generator.standard_normal((30_000_000 // dimension + 700, dimension), np.float32)
    if distribution == "cone":
        vectors[:, :2] += np.sqrt(2 * dimension)
    if distribution == "clusters":
        vectors = vectors[np.arange(len(vectors)) // 500] + vectors * np.float32(0.05)
    rows, queries = vectors[700:], vectors[generator.choice(len(vectors), 700)]
    gpu_index, cpu_index = gnomon.Index(rows, device=gpu), gnomon.Index(rows, device="cpu")
    allowed = generator.random(len(rows)) < 0.3
    for query_count, k, options in [
        *((query_count, 10, {}) for query_count in (1, 16, 17, 200, 700)),
        (130, 100, {"filter": allowed}),
        (70, 1000, {}),
        (3, 3000, {}),
        (140, 4096, {}),
        (3, 4097, {}),
        (201, 10, {"filter": np.flatnonzero(allowed)[::100]}),
        (70, 50, {"min_score": 0.15}),
    ]:
        expected = cpu_index.search(queries[:query_count], k, **options)
        assert are_hits_identical(
            gpu_index.search(queries[:query_count], k, **options), expected
        ), (query_count, k)


@pytest.mark.parametrize("spread", [0.2, 0.01])
def test_clusters_that_overflow_the_candidate_lists(gpu, spread):
    generator = np.random.default_rng(0)
    centers = generator.standard_normal((8, 96), np.float32)
    rows = centers[np.arange(100_000) % 8]
    rows += generator.standard_normal(rows.shape, np.float32) * np.float32(spread)
    queries = rows[:1000]
    expected = gnomon.Index(rows, device="cpu").search(queries)
    assert are_hits_identical(gnomon.Index(rows, device=gpu).search(queries), expected)


def test_a_non_finite_query_in_a_later_tile_is_reported(gpu):
    rows = np.random.default_rng(0).standard_normal((2000, 2048), np.float32)
    index = gnomon.Index(rows, device=gpu)
    rows[1500, 7] = np.nan
    with pytest.raises(ValueError, match="query 1500"):
        index.search(rows)
    assert index.search(rows[:1500], k=1).ids.ravel().tolist() == list(range(1500))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_device_arrays_are_accepted(gpu, dtype):
    torch.manual_seed(0)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)  # Keeps the writes to `rows` pending on the stream.
        rows = torch.randn(40, 5000, device=gpu).to(dtype).T
        index = gnomon.Index(rows[:4000])
        index.add(rows[4000:])
        hits, single_query_hits = index.search(rows[::100]), index.search(rows[7])
        host_rows = rows.float().cpu().numpy()
    expected = gnomon.Index(host_rows, device="cpu")
    assert index.device == gpu
    assert are_hits_identical(hits, expected.search(host_rows[::100]))
    assert are_hits_identical(single_query_hits, expected.search(host_rows[7]))
    with pytest.raises(ValueError, match="on cuda:0, but the index is on cpu"):
        expected.search(rows)


def test_cupy_arrays(gpu):
    cupy = pytest.importorskip("cupy")
    assert gnomon.Index(cupy.eye(3)).search(cupy.eye(3)[::-1], k=1).ids.tolist() == [[2], [1], [0]]


def test_repeated_search_and_remove_succeed_when_gpu_memory_is_exhausted(gpu):
    rows = torch.randn(400_000, 64, device=gpu)
    index, queries = gnomon.Index(rows), rows[:300].cpu().numpy()
    expected = index.search(queries)
    with exhaust_gpu_memory(gpu):
        with pytest.raises(MemoryError, match="cannot allocate"):
            index.add(rows)
        assert are_hits_identical(index.search(queries), expected)
        assert index.remove(range(300, 300_000)) == 299_700
    assert index.search(queries, k=1).ids.ravel().tolist() == list(range(300))


def test_f16_codes_are_released_for_new_rows_when_gpu_memory_is_exhausted(gpu):
    rows = torch.randn(100_000, 512, device=gpu)
    index = gnomon.Index(rows)
    index.search(rows[:256], k=1000)
    with exhaust_gpu_memory(gpu):
        index.add(rows[:20_000])
    assert index.search(rows[5], k=2).ids.tolist() == [5, 100_005]


def test_auto_falls_back_to_the_cpu_when_gpu_memory_is_exhausted(gpu):
    rows = np.random.default_rng(0).standard_normal((200_000, 64), np.float32)
    extended_index, searched_index = gnomon.Index(rows[:140_000]), gnomon.Index(rows)
    assert extended_index.device == searched_index.device == gpu
    expected = gnomon.Index(rows, device="cpu")
    with exhaust_gpu_memory(gpu):
        new_index = gnomon.Index(rows)
        for index in (extended_index, searched_index, new_index, expected):
            index.remove(range(100, 1000))
        extended_index.add(rows[140_000:])
    with exhaust_gpu_memory(gpu):
        searched_index.search(rows[:300])
    for index in (extended_index, searched_index, new_index):
        assert index.device == "cpu"
        assert "cannot use cuda:0: CUDA cannot " in index.device_reason
        assert are_hits_identical(index.search(rows[::999]), expected.search(rows[::999]))
