"""Compares a collection's vector search on a GPU with that on the CPU."""

import numpy as np
import pytest
import torch

import gnomon

DIMENSION = 1024
# The number of rows at which device="auto" selects the GPU.
MIN_GPU_ROW_COUNT = 2**23 // DIMENSION
QUERIES = np.random.default_rng(0).standard_normal((3, DIMENSION), np.float32)


def upsert_rows(collection, rows):
    vectors = np.random.default_rng(len(rows)).standard_normal((len(rows), DIMENSION), np.float32)
    ids = list(map(str, rows))
    collection.upsert(ids, ids, [{"n": row % 7} for row in rows], vectors=vectors)


def list_hits(collection):
    return [
        [(hit.id, hit.score) for hit in collection.search(vector=query, k=25, where=where)]
        for query in QUERIES
        for where in (None, {"n": 3})
    ]


def test_hits_match_the_cpu_as_segments_are_saved_merged_and_rewritten(gpu, tmp_path):
    writer = gnomon.Collection(tmp_path / "c.db", device="cpu")
    upsert_rows(writer, range(5))
    readers = [gnomon.Collection(tmp_path / "c.db", device=device) for device in (gpu, "auto")]
    for rows, delete_count in [(range(900), 5), (range(1100, 10_000), 70), (range(3), 3000)]:
        upsert_rows(writer, rows)
        writer.delete(list(map(str, range(delete_count))))
        expected = list_hits(writer)
        assert [list_hits(reader) for reader in readers] == [expected, expected]


@pytest.mark.parametrize("row_count", [100, MIN_GPU_ROW_COUNT])
def test_auto_uses_the_cpu_for_few_rows_or_when_the_gpu_is_full(gpu, tmp_path, row_count):
    writer = gnomon.Collection(tmp_path / "c.db", device="cpu")
    upsert_rows(writer, range(row_count))
    expected = list_hits(writer)
    free_bytes, _ = torch.cuda.mem_get_info()
    reader = gnomon.Collection(tmp_path / "c.db")
    assert list_hits(reader) == expected
    assert (torch.cuda.mem_get_info()[0] < free_bytes) == (row_count == MIN_GPU_ROW_COUNT)
    if row_count < MIN_GPU_ROW_COUNT:
        return
    allocation = torch.empty(
        torch.cuda.mem_get_info()[0] - (16 << 20), dtype=torch.uint8, device=gpu
    )
    try:
        assert list_hits(gnomon.Collection(tmp_path / "c.db")) == expected
        with pytest.raises(MemoryError, match="GPU memory"):
            list_hits(gnomon.Collection(tmp_path / "c.db", device=gpu))
        # This one is already on the GPU, and has no memory for more rows.
        upsert_rows(writer, range(row_count, 2 * row_count + 1))
        assert list_hits(reader) == list_hits(writer)
    finally:
        del allocation
        torch.cuda.empty_cache()
