"""A loaded model keeps its vectors and its fingerprint when its files change."""

import json
import os
import shutil

import numpy as np
import pytest
import xxhash
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file
from transformers import AutoModel

import gnomon
from graphs import EMBEDDING_TABLE, ToyGraph, export_onnx, make_random_model, write_vocabulary

TEXTS = ["some longer words", "two texts", "a"] * 200
EXTERNAL_DATA = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 50}


def write_modules(directory, **paths):
    modules = [
        {"type": f"sentence_transformers.models.{name}", "path": path}
        for name, path in paths.items()
    ]
    (directory / "modules.json").write_text(json.dumps(modules))


def write_json(path, **content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def save_bert(directory, **options):
    # These layers span enough pages to be evicted after they are packed.
    model = make_random_model(AutoModel, "bert", hidden_size=128, intermediate_size=512)
    model.save_pretrained(directory, **options)
    write_vocabulary(directory)
    return model


def save_sharded_bert(directory):
    save_bert(directory, max_shard_size="600KB")


def save_dense_model(directory):
    save_bert(directory)
    write_modules(directory, Transformer="", Pooling="pooling", Dense="dense")
    write_json(directory / "pooling/config.json", pooling_mode="mean")
    write_json(directory / "dense/config.json", in_features=128, out_features=2, bias=False)
    weight = np.linspace(-0.01, 0.01, 256, dtype=np.float32).reshape(2, 128)
    save_file({"linear.weight": weight}, directory / "dense/model.safetensors")


def save_static_model(directory, table=EMBEDDING_TABLE):
    write_modules(directory, StaticEmbedding="")
    write_vocabulary(directory)
    save_file({"embedding.weight": table}, directory / "model.safetensors")


def save_recognized_graph(directory):
    export_onnx(save_bert(directory), directory / "model.onnx")
    (directory / "model.safetensors").unlink()


def save_onnx_runtime_graph(directory):
    ToyGraph().save(directory, **{**EXTERNAL_DATA, "location": "./weights.bin"})


def save_graph_with_nested_data(directory):
    toy = ToyGraph()
    table = numpy_helper.from_array(np.linspace(0, 1, 99, dtype=np.float32), "nested")
    output = helper.make_tensor_value_info("total", TensorProto.FLOAT, [1])
    nodes = [helper.make_node("ReduceSum", ["nested"], ["total"])]
    branch = helper.make_graph(nodes, "branch", [], [output], [table])
    total = toy.add_node("If", np.array(True), then_branch=branch, else_branch=branch)
    toy.states = toy.add_node("Add", toy.states, total)
    toy.save(directory, **EXTERNAL_DATA)


@pytest.fixture(
    scope="module",
    params=[
        save_bert,
        save_sharded_bert,
        save_dense_model,
        save_static_model,
        save_recognized_graph,
        save_onnx_runtime_graph,
        save_graph_with_nested_data,
    ],
)
def original_directory(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    request.param(directory)
    return directory


def overwrite_file(path):
    with path.open("r+b") as file:
        file.write(b"\x3c" * path.stat().st_size)


def truncate_file(path):
    os.truncate(path, 0)


def replace_file(path):
    path.unlink()
    path.write_bytes(b"other content")


@pytest.mark.parametrize("change_file", [overwrite_file, truncate_file, replace_file])
def test_vectors_and_fingerprint_survive_file_changes(original_directory, tmp_path, change_file):
    expected = gnomon.Embedder(original_directory, threads=2)
    directory = shutil.copytree(original_directory, tmp_path / "model")
    actual = gnomon.Embedder(directory, threads=2)
    for path in [path for path in directory.rglob("*") if path.is_file()]:
        change_file(path)
    # ONNX Runtime creates a second session for the first small batch.
    for texts in (TEXTS, TEXTS[:1]):
        np.testing.assert_array_equal(actual.embed(texts), expected.embed(texts))
    assert actual.fingerprint() == expected.fingerprint()


def test_fingerprint_is_the_sum_of_the_hashes_of_the_weights_files(original_directory):
    suffixes = (".safetensors", ".onnx", ".bin")
    paths = [path for path in original_directory.rglob("*") if path.suffix in suffixes]
    expected = sum(xxhash.xxh3_64_intdigest(path.read_bytes()) for path in paths) % 2**64
    assert gnomon.Embedder(original_directory).fingerprint() == f"{expected:016x}"


def test_rows_of_a_large_table_are_verified_on_first_use(tmp_path):
    table = np.zeros((2**17, 256), np.float32)
    table[:] = np.arange(len(table))[:, None]
    save_static_model(tmp_path, table)
    embedder = gnomon.Embedder(tmp_path)
    path = (tmp_path / "model.safetensors").rename(tmp_path / "renamed")
    path.touch()
    np.testing.assert_array_equal(embedder.embed_ids([50_000]), table[50_000])
    overwrite_file(path)
    np.testing.assert_array_equal(embedder.embed_ids([50_000]), table[50_000])
    with pytest.raises(ValueError, match="overwritten or truncated"):
        embedder.embed_ids([90_000])
    path.unlink()
