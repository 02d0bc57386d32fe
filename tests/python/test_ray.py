import json
import shutil
import signal
import threading
import time

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
import ray

import gnomon
from gnomon.ray import MANIFEST, ShardedIndex, embed_to_shards
from support import ROOT

pytestmark = pytest.mark.usefixtures("ray_cluster")


def generate_rows(row_count):
    """Half of the distinct texts are duplicated, so that scores tie across shards."""
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("abcdefg "), 30)) + "z" for _ in range(row_count * 2 // 3)]
    ids = random.permutation(row_count) * 7 - 50
    return {"id": ids.tolist(), "text": (texts * 2)[:row_count]}


def is_running_actor(process, actor_class):
    try:
        is_alive = process.status() != psutil.STATUS_ZOMBIE
        return is_alive and actor_class in " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        # Ray's idle workers can exit after they are listed.
        return False


def kill_actor(actor_class):
    children = psutil.Process().children(recursive=True)
    actor_processes = [process for process in children if is_running_actor(process, actor_class)]
    actor_processes[0].send_signal(signal.SIGKILL)


def assert_hits_equal(actual, expected):
    assert actual.ids.tolist() == expected.ids.tolist()
    assert actual.scores.tobytes() == expected.scores.tobytes()
    assert np.array_equal(actual.counts, expected.counts)


@pytest.mark.parametrize(
    ("file_format", "metric"), [("parquet", "cosine"), ("csv", "cosine"), ("json", "l2")]
)
def test_sharded_search_matches_single_index(file_format, metric, editable_bert, tmp_path):
    if metric == "l2":
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(str(editable_bert), similarity_fn_name="euclidean")
        model.save(str(editable_bert))
    data, source = generate_rows(500), tmp_path / f"rows.{file_format}"
    if file_format == "json":
        source.write_text("".join(json.dumps(row) + "\n" for row in pa.table(data).to_pylist()))
    else:
        write = pa.csv.write_csv if file_format == "csv" else pa.parquet.write_table
        write(pa.table(data), source)
    dataset = getattr(ray.data, f"read_{file_format}")(str(source))
    embed_to_shards(dataset, tmp_path / "shards", editable_bert, shard_rows=64, workers=1)

    vectors = gnomon.Embedder(editable_bert, device="cpu").embed(data["text"])
    reference = gnomon.Index(vectors, data["id"], metric)
    sharded = ShardedIndex(tmp_path / "shards", actors=2)
    assert len(sharded) == 500
    threshold = float(reference.search(vectors[0], 5).scores[-1])
    for options in [
        {"k": 7},
        {"k": 999},
        {"max_distance" if metric == "l2" else "min_score": threshold},
        {"filter": data["id"][::9], "k": 99},
    ]:
        for queries in (vectors[:20], vectors[0]):
            assert_hits_equal(
                sharded.search(queries, **options), reference.search(queries, **options)
            )
    with pytest.raises(ValueError, match="36"):
        sharded.search([1, 2])


def test_shards_have_a_recall_target(tiny_bert, tmp_path):
    data = generate_rows(24_000)
    dataset = ray.data.from_arrow(pa.table(data))
    embed_to_shards(dataset, tmp_path, tiny_bert, shard_rows=12_000, workers=1, recall=0.9)
    shard_paths = list(tmp_path.glob("*.safetensors"))
    assert [gnomon.Index.load(path).recall for path in shard_paths] == [0.9, 0.9]
    vectors = gnomon.Embedder(tiny_bert, device="cpu").embed(data["text"])
    expected = gnomon.Index(vectors, data["id"]).search(vectors[:100])
    sharded = ShardedIndex(tmp_path, actors=1)
    assert_hits_equal(sharded.search(vectors[:100], recall=1), expected)
    scores = np.array([sharded.search(vector).scores for vector in vectors[:100]])
    assert (scores >= expected.scores[:, -1:]).mean() >= 0.89
    with pytest.raises(ValueError, match="recall is 2"):
        embed_to_shards(dataset, tmp_path / "other", tiny_bert, recall=2)


def test_worker_failure_neither_drops_nor_duplicates_rows(tiny_bert, tmp_path):
    data, shard_counts_at_kill = generate_rows(60_000), []

    def kill_mid_job():
        while len(list(tmp_path.glob("*.safetensors"))) < 3:
            time.sleep(0.005)
        kill_actor("_ShardWriter")
        shard_counts_at_kill.append(len(list(tmp_path.glob("*.safetensors"))))

    threading.Thread(target=kill_mid_job, daemon=True).start()
    dataset = ray.data.from_arrow(pa.table(data)).repartition(6)
    embed_to_shards(dataset, tmp_path, tiny_bert, shard_rows=1000, workers=2)
    assert shard_counts_at_kill[0] < 50

    shard_names = json.loads((tmp_path / MANIFEST).read_text())["shards"]
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted([*shard_names, MANIFEST])
    stored_ids = np.concatenate([gnomon.Index.load(tmp_path / name).ids() for name in shard_names])
    assert sorted(stored_ids.tolist()) == sorted(data["id"])

    vectors = gnomon.Embedder(tiny_bert, device="cpu").embed(data["text"])
    sharded = ShardedIndex(tmp_path, actors=2)
    kill_actor("_Searcher")
    expected = gnomon.Index(vectors, data["id"]).search(vectors[:9])
    assert_hits_equal(sharded.search(vectors[:9]), expected)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"id": [1, 2, 1], "text": ["a", "b", "c"]}, "id 1 is in the dataset more than once"),
        ({"id": [1, 2], "text": ["a", None]}, "'text' has missing values"),
        ({"id": ["x"], "text": ["a"]}, "ids must be integers, not string"),
    ],
)
def test_invalid_dataset_leaves_no_files(data, message, tiny_bert, tmp_path):
    dataset = ray.data.from_arrow(pa.table(data))
    with pytest.raises(Exception, match=message):
        embed_to_shards(dataset, tmp_path, tiny_bert, shard_rows=2, workers=1)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("keyword", ["document_prefix", "prefix"])
def test_document_prefix_is_applied(keyword, tiny_bert, tmp_path):
    dataset = ray.data.from_arrow(pa.table({"id": [0], "text": ["cat"]}))
    embed_to_shards(dataset, tmp_path, tiny_bert, workers=1, **{keyword: "d "})
    vectors = gnomon.Embedder(tiny_bert, device="cpu").embed(["d cat", "dog"])
    expected = gnomon.Index(vectors[:1]).search(vectors)
    assert_hits_equal(ShardedIndex(tmp_path).search(vectors), expected)


def test_prefixes_that_would_be_ignored_are_rejected(tmp_path):
    with pytest.raises(TypeError, match="query_prefix does not apply"):
        embed_to_shards(ray.data.range(1), tmp_path, query_prefix="q ")
    with pytest.raises(TypeError, match="only one of them"):
        embed_to_shards(ray.data.range(1), tmp_path, prefix="a ", document_prefix="d ")


def test_version_1_opens_and_is_never_overwritten(tmp_path):
    shard = shutil.copy(ROOT / "tests/search/version-1.safetensors", tmp_path / "a.safetensors")
    manifest = '{"format": "gnomon-shards", "version": 1, "shards": ["a.safetensors"]}'
    (tmp_path / MANIFEST).write_text(manifest)
    with pytest.raises(FileExistsError):
        embed_to_shards(ray.data.range(1), tmp_path)
    index = gnomon.Index.load(shard)
    query = np.ones(index.dimension)
    assert_hits_equal(ShardedIndex(tmp_path).search(query), index.search(query))
