import json
import pickle

import numpy as np
import pytest
import safetensors.numpy

import gnomon
from support import get_cli_error, get_cli_output, load_book_paragraphs, load_xquad


def generate_clusters(row_count, dimension=64, seed=0):
    centers = np.random.default_rng(0).standard_normal((400, dimension), np.float32)
    random = np.random.default_rng(seed + 1)
    noise = random.standard_normal((row_count, dimension), np.float32)
    return centers[random.integers(len(centers), size=row_count)] + 1.3 * noise


def search_singly(index, queries, k=10, **options):
    """The planner prefers the codes for single queries, even in a small index."""
    return np.array([index.search(query, k, **options).ids for query in queries])


def compute_recall(ids, expected_ids):
    return np.mean([np.isin(a, b).mean() for a, b in zip(ids, expected_ids, strict=True)])


def measure_recall(index, queries, k=10, recall=None, **options):
    expected_ids = index.search(queries, k, recall=1, **options).ids
    return compute_recall(search_singly(index, queries, k, recall=recall, **options), expected_ids)


def test_target_holds_for_real_rows_and_for_questions(minilm):
    clauses = {clause for text in load_book_paragraphs() for clause in text.split(", ")}
    texts = sorted(clause for clause in clauses if 4 <= len(clause.split()) <= 5)[:9300]
    assert len(texts) == 9300
    vectors = np.random.default_rng(0).permutation(minilm.embed(texts))
    questions = minilm.embed(load_xquad("en")[240:540])
    index = gnomon.Index(vectors[300:], device="cpu", recall=0.9)
    assert 0.89 <= measure_recall(index, vectors[:300]) < 0.97
    for queries in (vectors[:300], questions):
        for k, target in ((1, 0.99), (10, 0.8), (10, 0.99), (30, 0.95)):
            assert measure_recall(index, queries, k, target) >= target - 0.01


@pytest.mark.parametrize("metric", ["cosine", "dot", "l2"])
def test_target_holds_under_filters_and_for_distant_queries(metric):
    rows, queries = generate_clusters(20_000), generate_clusters(200, seed=1)
    index = gnomon.Index(rows, metric=metric, device="cpu", recall=0.9)
    assert 0.89 <= measure_recall(index, queries) < 1
    distant_queries = np.random.default_rng(2).standard_normal((200, 64)) * 10
    assert measure_recall(index, distant_queries) >= 0.89
    for allowed in (rows[:, 0] > 0, rows[:, 0] > 2, np.arange(len(rows)) % 100 == 0):
        assert allowed[search_singly(index, queries, filter=allowed)].all()
        assert measure_recall(index, queries, filter=allowed) >= 0.89


@pytest.mark.parametrize("rank", [65, 12])
def test_target_holds_when_hits_lie_outside_the_cluster_of_the_query(rank):
    random = np.random.default_rng(0)
    labels = random.integers(100, size=30_300)
    vectors = random.standard_normal((100, rank))[labels]
    vectors += random.standard_normal(vectors.shape) * (0.5 if rank == 65 else 0.15)
    vectors = vectors @ np.linalg.qr(random.standard_normal((65, 65)))[0][:rank]
    queries, rows, labels = vectors[:300], vectors[300:], labels[300:]
    index = gnomon.Index(rows, metric="l2", device="cpu", recall=0.99)
    assert measure_recall(index, queries, filter=labels >= 50) >= 0.98
    assert measure_recall(index, queries[:50], k=400) >= 0.98
    assert measure_recall(index, queries / 10) >= 0.98
    index.remove(np.flatnonzero(labels < 40))
    assert measure_recall(index, queries) >= 0.98


@pytest.mark.parametrize("factor", [1e3, 1e6])
def test_target_holds_with_a_few_very_long_rows(factor):
    rows = generate_clusters(30_000)
    rows[::3000] *= factor
    index = gnomon.Index(rows, metric="dot", device="cpu", recall=0.99)
    assert measure_recall(index, generate_clusters(200, seed=1)) >= 0.98


def test_hits_do_not_depend_on_the_thread_count_and_have_exact_scores():
    rows, queries = generate_clusters(30_000, 256), generate_clusters(300, 256, seed=1)
    hits, other_hits = (
        gnomon.Index(rows, device="cpu", threads=count, recall=0.8).search(queries)
        for count in (1, 3)
    )
    assert np.array_equal(hits.ids, other_hits.ids)
    exact_index = gnomon.Index(rows, device="cpu")
    assert 0.79 <= compute_recall(hits.ids, exact_index.search(queries).ids) < 1
    for query, ids, scores in zip(queries, hits.ids, hits.scores, strict=True):
        assert exact_index.search(query, filter=ids).scores.tobytes() == scores.tobytes()


def test_threshold_mmr_and_zero_query():
    rows = generate_clusters(10_000)
    index = gnomon.Index(rows, device="cpu", recall=0.99)
    assert index.search(rows[7], min_score=0.999).ids.tolist() == [7]
    assert index.search(rows[7], 3, mmr=0.5).ids[0] == 7
    assert index.search(np.zeros(64), 3).ids.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="query 1 contains NaN"):
        index.search([rows[0], np.full(64, np.nan)])


@pytest.mark.parametrize("recall", [0, -1, 1.5, 99, float("nan")])
def test_invalid_target_is_rejected(recall, tmp_path):
    index = gnomon.Index([[1, 0]])
    index.save(tmp_path / "index")
    for call in (
        lambda: gnomon.Index([[1, 0]], recall=recall),
        lambda: index.search([1, 0], recall=recall),
        lambda: gnomon.Index.load(tmp_path / "index", recall=recall),
        lambda: gnomon.Collection(tmp_path / "collection", recall=recall),
    ):
        with pytest.raises(ValueError, match="expected a number above 0 and at most 1"):
            call()
    assert not (tmp_path / "collection").exists()


def test_saved_lists_are_reused_and_omit_removed_rows(tmp_path):
    rows, queries = generate_clusters(14_000), generate_clusters(100, seed=1)
    index = gnomon.Index(rows[:12_000], device="cpu", recall=0.8)
    index.add(rows[12_000:13_500])
    index.add(rows[13_500:])
    path = tmp_path / "index.safetensors"
    index.save(path)
    expected_ids = search_singly(index, queries)
    retrained = gnomon.Index(index.get(index.ids()), index.ids(), device="cpu", recall=0.8)
    assert compute_recall(search_singly(retrained, queries), expected_ids) < 0.95
    for loaded in (gnomon.Index.load(path, "cpu"), pickle.loads(pickle.dumps(index))):
        assert loaded.recall == 0.8
        assert compute_recall(search_singly(loaded, queries), expected_ids) > 0.99
    index.remove(np.arange(0, 14_000, 5))
    index.save(path)
    for loaded in (gnomon.Index.load(path, "cpu"), pickle.loads(pickle.dumps(index))):
        assert measure_recall(loaded, queries) >= 0.79
        loaded.add(rows[::5], np.arange(0, 14_000, 5))
        assert measure_recall(loaded, queries) >= 0.79
    assert measure_recall(gnomon.Index.load(path, "cpu", recall=1), queries) == 1


def test_corrupt_or_missing_lists_are_rebuilt(tmp_path):
    rows, queries = generate_clusters(10_000), generate_clusters(50, seed=1)
    index = gnomon.Index(rows, device="cpu", recall=0.8)
    expected_ids = search_singly(index, queries)
    path = tmp_path / "index.safetensors"
    index.save(path)
    data = path.read_bytes()
    size = safetensors.numpy.load(data)["ivf"].size
    for offset in (8, 912, size // 100, size // 2, size - 1):
        corrupt_data = bytearray(data)
        corrupt_data[offset - size] ^= 0x55
        path.write_bytes(corrupt_data)
        assert np.array_equal(search_singly(gnomon.Index.load(path, "cpu"), queries), expected_ids)
    path.write_bytes(data.replace(b'"0.8"', b'"0.1"', 1))
    with pytest.raises(ValueError, match="does not match its checksum"):
        gnomon.Index.load(path)
    gnomon.Index(rows).save(path)
    loaded = gnomon.Index.load(path, "cpu", recall=0.8)
    assert np.array_equal(search_singly(loaded, queries), expected_ids)


def test_command_line(tmp_path):
    rows, queries = generate_clusters(30_000, 256), generate_clusters(2100, 256, seed=1)
    np.save(tmp_path / "rows.npy", rows)
    np.save(tmp_path / "queries.npy", queries)
    index = gnomon.Index(rows, device="cpu", recall=0.99)
    index.save(tmp_path / "index.safetensors")
    expected_ids = index.search(queries, recall=0.7).ids.ravel().tolist()
    assert expected_ids != index.search(queries, recall=1).ids.ravel().tolist()
    options = ["--queries", tmp_path / "queries.npy", "--device", "cpu", "--json"]
    for name in ("rows.npy", "index.safetensors"):
        output = get_cli_output("search", "--vectors", tmp_path / name, *options, "--recall", "0.7")
        assert [json.loads(line)["id"] for line in output.splitlines()] == expected_ids
    arguments = ["search", "--vectors", tmp_path / "index.safetensors", *options]
    assert "was saved with cosine" in get_cli_error(*arguments, "--metric", "l2")
    assert "recall is 95" in get_cli_error(*arguments, "--recall", "95")


def test_collection_follows_writes_and_filters(tmp_path):
    rows, queries = generate_clusters(12_000), generate_clusters(100, seed=1)
    ids = [str(i) for i in range(len(rows))]
    metadata = [{"group": i % 2} for i in range(len(rows))]
    exact = gnomon.Collection(tmp_path / "collection", device="cpu")
    exact.upsert(ids[:10_000], ids[:10_000], metadata[:10_000], vectors=rows[:10_000])
    approximate = gnomon.Collection(tmp_path / "collection", device="cpu", recall=0.8)

    def measure_collection_recall(**options):
        actual, expected = (
            [[hit.id for hit in source.search(vector=query, **options)] for query in queries]
            for source in (approximate, exact)
        )
        assert all(exact.get(hit_ids[0]) is not None for hit_ids in actual)
        return compute_recall(actual, expected)

    assert 0.79 <= measure_collection_recall() < 1
    exact.delete(ids[::7])
    approximate.upsert(ids[10_000:], ids[10_000:], metadata[10_000:], vectors=rows[10_000:])
    assert measure_collection_recall() >= 0.79
    assert measure_collection_recall(where={"group": 1}) >= 0.79
    assert approximate.search(vector=rows[7], k=1)[0].id != "7"
    assert approximate.search(vector=rows[11_999], k=1)[0].id == "11999"
