import faiss
import numpy as np
import pytest

import gnomon


def compute_squared_distances(vectors, centroids):
    return np.stack([((vectors - c.astype(np.float64)) ** 2).sum(1) for c in centroids], axis=1)


@pytest.mark.parametrize(("dimension", "cluster_count"), [(2, 300), (50, 20), (100, 150)])
def test_objective_matches_faiss_and_labels_are_nearest(dimension, cluster_count):
    random = np.random.default_rng(0)
    centers = random.standard_normal((100, dimension))
    noise = random.standard_normal((6000, dimension))
    vectors = (centers[random.integers(100, size=6000)] + noise).astype(np.float32)
    centroids, labels = gnomon.kmeans(vectors, cluster_count)
    distances = compute_squared_distances(vectors, centroids)
    assert np.array_equal(labels, distances.argmin(1))
    reference = faiss.Kmeans(dimension, cluster_count, niter=25, min_points_per_centroid=1)
    reference.train(vectors)
    expected = compute_squared_distances(vectors, reference.centroids).min(1).sum()
    assert distances.min(1).sum() <= 1.02 * expected


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e5, 1), (0, 1e-30), (0, 1e30)])
def test_separate_clusters_are_recovered_at_any_magnitude(offset, scale):
    random = np.random.default_rng(0)
    expected_labels = np.arange(1000) % 10
    vectors = 20 * random.standard_normal((10, 16))[expected_labels]
    vectors = ((vectors + random.standard_normal((1000, 16))) * scale + offset).astype(np.float32)
    centroids, labels = gnomon.kmeans(vectors, 10)
    assert len(set(labels[:10])) == 10
    assert np.array_equal(labels, labels[expected_labels])
    expected_centroid = vectors[::10].astype(np.float64).mean(0)
    np.testing.assert_allclose(centroids[labels[0]], expected_centroid, rtol=1e-6)


def test_result_depends_on_the_seed_but_not_on_the_thread_count():
    vectors = np.random.default_rng(0).standard_normal((20_000, 8))
    first, second, third = (
        gnomon.kmeans(vectors, 5, seed=seed, threads=threads)[0].tobytes()
        for seed, threads in ((1, 1), (1, 3), (2, 1))
    )
    assert first == second != third


def test_more_clusters_than_distinct_rows():
    vectors = np.eye(3, dtype=np.float32)[np.arange(300) % 3]
    for cluster_count in (5, 300):
        centroids, labels = gnomon.kmeans(vectors, cluster_count)
        assert np.array_equal(centroids[labels], vectors)


@pytest.mark.parametrize(
    ("vectors", "options", "message"),
    [
        ([[1], [2]], {"cluster_count": 3}, "cluster_count is 3; expected 1 to the row count, 2"),
        ([[1], [2]], {"cluster_count": 0}, "cluster_count is 0"),
        ([[1], [2]], {"cluster_count": 1, "iterations": 0}, "iterations is 0"),
        ([[1], [np.inf]], {"cluster_count": 1}, "row 1 contains NaN or infinity"),
    ],
)
def test_invalid_arguments_are_rejected(vectors, options, message):
    with pytest.raises(ValueError, match=message):
        gnomon.kmeans(vectors, **options)
