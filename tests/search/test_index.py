import json
import pickle

import numpy as np
import pytest
import torch

import gnomon
from support import get_cli_error, get_cli_output, load_xquad


def test_real_embeddings_rank_as_in_a_double_precision_scan(minilm):
    vectors = minilm.embed(load_xquad("en")[240:])
    rows, queries = vectors[:1000], vectors[1000:]
    scores = (queries.astype(np.float64) @ rows.astype(np.float64).T).astype(np.float32)
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :10]
    hits = gnomon.Index(rows, metric="dot").search(queries)
    assert np.array_equal(hits.ids, expected)
    assert np.array_equal(hits.scores, np.take_along_axis(scores, expected, 1))


def test_remove_get_and_filter(device):
    index = gnomon.Index([[1, 0], [0, 2], [3, 3]], device=device)
    assert index.remove([2, 2, 9]) == 1
    index.add([[-1, 0]])
    assert (index.ids().tolist(), 2 in index, 3 in index) == ([0, 1, 3], False, True)
    assert index.get(1).tolist() == [0, 1]
    for allowed in ([3, 1, 50], {1, 3}, [False, True, True, True]):
        assert index.search([1, 0], filter=allowed).ids.tolist() == [1, 3]
    assert index.search([[1, 0]], filter=[]).ids.shape == (1, 0)
    hits = index.search([[1, 0], [0, 1]], k=2**62, min_score=0)
    assert (hits.ids.tolist(), hits.counts.tolist()) == ([[0, 1, -1], [1, 0, 3]], [2, 3])
    assert index.search([1, 0], min_score=0.5).ids.tolist() == [0]


@pytest.mark.parametrize("relevance", [0, 0.5, 1])
@pytest.mark.parametrize("metric", ["cosine", "l2"])
def test_mmr_follows_its_definition(device, metric, relevance):
    query, *rows = np.random.default_rng(0).standard_normal((300, 8))
    index = gnomon.Index(rows, metric=metric, device=device)
    candidates = index.search(query, k=30)
    score_by_id = dict(zip(candidates.ids.tolist(), candidates.scores.tolist(), strict=True))
    selected = [candidates.ids[0]]

    def compute_mmr_score(id):
        if metric == "l2":
            min_distance = min(np.square(index.get(selected) - index.get(id)).sum(1))
            return (1 - relevance) * min_distance - relevance * score_by_id[id]
        max_similarity = max(index.get(selected) @ index.get(id))
        return relevance * score_by_id[id] - (1 - relevance) * max_similarity

    while len(selected) < 6:
        selected.append(
            max((id for id in score_by_id if id not in selected), key=compute_mmr_score)
        )
    hits = index.search(query, k=6, mmr=relevance, mmr_candidates=30)
    assert (hits.ids.tolist(), hits.scores.tolist()) == (
        selected,
        [score_by_id[id] for id in selected],
    )


def test_l2_is_exact_far_from_the_origin(device, tmp_path):
    rows = np.array([[0, 0], [3, 4], [0, 1]], np.float32) + 2**23
    index = pickle.loads(pickle.dumps(gnomon.Index(rows, metric="l2", device=device)))
    assert index.metric == "l2"
    hits = index.search(rows[:2], max_distance=18)
    assert hits.ids.tolist() == [[0, 2], [1, 2]]
    assert hits.scores.tobytes() == np.float32([[0, 1], [0, 18]]).tobytes()
    hits = index.search(rows[:2], max_distance=1)
    assert (hits.ids[1].tolist(), hits.scores[1].tolist()) == ([1, -1], [0, np.inf])
    np.save(path := tmp_path / "rows.npy", rows)
    output = get_cli_output("search", "--vectors", path, "--queries", path, "--metric", "l2")
    assert output.splitlines()[:3] == ["0\t0\t0", "0\t2\t1", "0\t1\t25"]


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ("l2", {"min_score": 0}, 'min_score does not apply to the metric "l2"'),
        ("dot", {"max_distance": 1}, 'max_distance does not apply to the metric "dot"'),
        ("l2", {"max_distance": -1}, "max_distance is -1"),
        ("l2", {"max_distance": np.nan}, "max_distance is nan"),
        ("dot", {"min_score": np.nan}, "min_score is NaN"),
    ],
)
def test_invalid_thresholds_are_rejected(metric, options, message):
    index = gnomon.Index([[1.0]], metric=metric)
    for search in (index.search, index.range_search):
        with pytest.raises(ValueError, match=message):
            search([1.0], **options)
    with pytest.raises(ValueError, match=message):
        index.find_duplicates(**options)


def test_range_search_and_duplicates(device):
    index = gnomon.Index([[1, 0], [0, 1], [2, 0], [1, 1], [3, 0]], [9, 1, 5, 3, 7], device=device)
    hits = index.range_search([[1, 0], [-1, -1], [0, 1]], min_score=0.7, filter=[1, 3, 5, 9])
    hits = pickle.loads(pickle.dumps(hits))
    assert (hits.offsets.tolist(), hits.ids.tolist()) == ([0, 3, 3, 5], [5, 9, 3, 1, 3])
    assert hits.scores == pytest.approx([1, 1, 0.5**0.5, 1, 0.5**0.5])
    assert index.range_search([1, 0], min_score=0, filter=[]).offsets.tolist() == [0, 0]
    assert index.range_search(np.empty((0, 2)), min_score=0).offsets.tolist() == [0]
    assert np.array_equal(index.find_duplicates(min_score=0.9), [[5, 7, 9]])
    assert np.array_equal(index.find_duplicates(min_score=0.7, filter=[1, 3, 5]), [[1, 3, 5]])
    assert index.find_duplicates(min_score=0.7, filter=[1, 5]) == []
    assert gnomon.Index(np.empty((0, 2))).find_duplicates(min_score=0) == []
    with pytest.raises(ValueError, match="min_score is required"):
        index.range_search([1, 0])
    with pytest.raises(ValueError, match="query 0 contains NaN"):
        index.range_search([np.nan, 0], min_score=0)


def test_vectors_from_files(tmp_path):
    rows, queries = np.split(np.random.default_rng(0).standard_normal((53, 8)), [50])
    np.save(tmp_path / "rows.npy", rows)
    np.save(tmp_path / "queries.npy", queries.astype(np.float32))
    hits = gnomon.Index(tmp_path / "rows.npy", metric="dot").search(queries, k=2)
    assert np.array_equal(hits.ids, np.argsort(-queries @ rows.T)[:, :2])
    command = ["search", "--vectors", tmp_path / "rows.npy", "--queries", tmp_path / "queries.npy"]
    lines = get_cli_output(*command, "-k", 2, "--metric", "dot", "--json").splitlines()
    actual = [(hit["query"], hit["id"], np.float32(hit["score"])) for hit in map(json.loads, lines)]
    assert actual == list(zip([0, 0, 1, 1, 2, 2], hits.ids.flat, hits.scores.flat, strict=True))
    assert len(get_cli_output(*command).splitlines()) == 30
    np.save(tmp_path / "queries.npy", np.ones(7))
    assert "dimension 7, but the index has 8" in get_cli_error(*command)
    assert "--queries" in get_cli_error(*command[:3])


def test_any_real_array_and_explicit_ids_are_accepted(device):
    rows = np.asfortranarray([[1.0, 0], [0, 2], [1, 1]])
    index = gnomon.Index(rows, ids=[30, 2**40, 10], device=device)
    index.add([[0, 5]])
    assert (len(index), index.dimension, index.metric) == (4, 2, "cosine")
    assert index.search([0, 1], k=2**62).ids.tolist() == [2**40, 2**40 + 1, 10, 30]
    assert index.search(rows[::2], k=1).ids.tolist() == [[30], [10]]
    assert gnomon.Index(np.empty((0, 2))).search(rows).ids.shape == (3, 0)


def test_scores_are_independent_of_flush_to_zero(device):
    rows = np.random.default_rng(0).normal(size=(100, 8)).astype(np.float32) * np.float32(1e-20)
    expected = gnomon.Index(rows, metric="dot", device="cpu").search(rows)
    assert torch.set_flush_denormal(True)
    try:
        hits = gnomon.Index(rows, metric="dot", device=device).search(rows)
    finally:
        torch.set_flush_denormal(False)
    assert expected.scores.any()
    assert hits.scores.tobytes() == expected.scores.tobytes()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda index: index.search([1, 1], k=0), ValueError, "k is 0"),
        (lambda index: index.search([1, 1], k=-1), ValueError, "k is -1"),
        (lambda index: index.search([1, 1, 1]), ValueError, "dimension 3"),
        (lambda index: index.search([[1, 1], [np.inf, 1]]), ValueError, "query 1"),
        (lambda index: index.search(np.ones((1, 1, 2))), ValueError, "3 axes"),
        (lambda index: index.search([1j, 1]), TypeError, "complex"),
        (lambda index: index.add([[1, 1]], ids=[1.5]), TypeError, "float"),
        (lambda index: index.add([[1, 1]], ids=[2**63]), ValueError, "int64"),
        (lambda index: index.add([[1, 1]], ids=[5, 6]), ValueError, "2 ids for 1 rows"),
        (lambda index: index.add([[1, 1]], ids=[0]), ValueError, "id 0"),
        (lambda index: index.add(np.eye(2), ids=[5, 5]), ValueError, "id 5 is given twice"),
        (lambda index: index.add([[1, 1], [1, np.nan]]), ValueError, "row 1"),
        (lambda index: index.get([0, 4]), ValueError, "id 4 is not in"),
        (lambda index: index.search([1, 1], min_score=np.nan), ValueError, "NaN"),
        (lambda index: index.search([1, 1], mmr=2), ValueError, "relevance is 2"),
        (lambda index: index.search([1, 1], filter=[0.5]), TypeError, "filter"),
    ],
)
def test_errors_name_the_invalid_argument(device, call, error, message):
    index = gnomon.Index(np.eye(2), device=device)
    with pytest.raises(error, match=message):
        call(index)
    assert len(index) == 2


@pytest.mark.parametrize("id_order", ["sequential", "shuffled"])
def test_many_ids_in_any_order_are_found_among_many_segments(id_order):
    generator, row_count = np.random.default_rng(0), 700_000
    ids = (
        np.arange(row_count)
        if id_order == "sequential"
        else generator.permutation(row_count) * 3 - 99
    )
    index = gnomon.Index(np.arange(row_count)[:, None], ids, metric="dot", device="cpu")
    for size in (5, 1000, 2 * row_count):
        rows = generator.integers(0, row_count, size)
        for order in (rows, rows[np.argsort(ids[rows])]):
            assert (index.get(ids[order])[:, 0] == order).all()
            assert index.search([1], k=1, filter=ids[order]).ids[0] == ids[rows.max()]
    assert index.remove(ids[rows]) == len(np.unique(rows))
