"""The ONNX Runtime engine, on small graphs with each supported signature and on real exports."""

import json
import os
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from huggingface_hub import hf_hub_download
from onnx import TensorProto, numpy_helper
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import AutoModel

import gnomon
from graphs import (
    EMBEDDING_TABLE,
    TOKENS,
    ToyGraph,
    compute_toy_states,
    export_onnx,
    l2_normalize,
    make_random_model,
    write_vocabulary,
)
from support import EXPORTED_MINILM, MINILM, get_cli_error, get_cli_output, run_cli

TEXTS = ["a", "some longer words", "", "two words", "two texts", "z y x w v u t", "b"]


def encode_texts(embedder, texts=TEXTS):
    return [embedder.tokenizer.encode(text) for text in texts]


def assert_toy_vectors(embedder, tolerance=1e-5):
    expected = l2_normalize(
        np.array([compute_toy_states(ids).mean(0) for ids in encode_texts(embedder)])
    )
    np.testing.assert_allclose(embedder.embed(TEXTS), expected, atol=tolerance)
    np.testing.assert_allclose(embedder.embed(TEXTS[1]), expected[1], atol=tolerance)


@pytest.mark.parametrize("shape", [("b", "s"), (3, "s"), ("b", 20), (3, 20), (1, 20)])
@pytest.mark.parametrize("element_type", [TensorProto.INT64, TensorProto.INT32])
def test_dynamic_and_static_exports_give_the_same_vectors(tmp_path, shape, element_type):
    embedder = gnomon.Embedder(ToyGraph(shape, element_type).save(tmp_path))
    assert embedder.engine == "onnx"
    assert embedder.max_length == (20 if shape[1] == 20 else None)
    assert_toy_vectors(embedder)


@pytest.mark.parametrize("options", [{"batch_size": 3}, {"sort_by_length": False}, {"threads": 1}])
def test_batching_does_not_change_vectors(tmp_path, options):
    assert_toy_vectors(gnomon.Embedder(ToyGraph().save(tmp_path), **options))


def test_batch_size_and_sort_by_length_determine_the_input_shapes(tmp_path):
    toy = ToyGraph()
    shape = toy.add_node("Cast", toy.add_node("Shape", "input_ids"), to=TensorProto.FLOAT)
    zeros = toy.add_node("Slice", toy.add_node("Mul", toy.states, np.float32(0)), [0], [2], [2])
    toy.add_output("shapes", toy.add_node("Add", zeros, shape), ["batch", "sequence", 2])
    path, texts = toy.save(tmp_path), ["a", "a a a", "a a"]
    for sort, expected_shapes in (
        (True, [[1, 3], [2, 5], [2, 5]]),
        (False, [[2, 5], [2, 5], [1, 4]]),
    ):
        embedder = gnomon.Embedder(path, batch_size=2, sort_by_length=sort, normalize=False)
        assert embedder.embed(texts).tolist() == expected_shapes


def test_a_graph_with_no_mask_is_never_padded(tmp_path):
    assert_toy_vectors(gnomon.Embedder(ToyGraph(names=("tokens", None)).save(tmp_path)))


@pytest.mark.parametrize("element_type", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
def test_half_precision_outputs(tmp_path, element_type):
    toy = ToyGraph()
    toy.add_output("states", toy.states, None, element_type)
    assert_toy_vectors(gnomon.Embedder(toy.save(tmp_path)), 5e-3)


def test_positions_type_ids_and_empty_caches_are_supplied(tmp_path):
    toy = ToyGraph()
    cache = toy.add_input("past_key_values.0.key", TensorProto.FLOAT, ["batch", 2, "past", 4])
    branch = toy.add_input("use_cache_branch", TensorProto.BOOL, [1])
    types = toy.add_input("token_type_ids", TensorProto.INT32, toy.shape)
    positions = toy.add_input("position_ids", TensorProto.INT64, toy.shape)
    for value in (toy.add_node("Size", cache), branch):
        toy.states = toy.add_node(
            "Add", toy.states, toy.add_node("Cast", value, to=TensorProto.FLOAT)
        )
    for indices in (types, positions):
        toy.states = toy.add_node(
            "Add", toy.states, toy.add_node("Gather", EMBEDDING_TABLE, indices)
        )
    embedder = gnomon.Embedder(toy.save(tmp_path))
    states = [
        compute_toy_states(ids) + EMBEDDING_TABLE[0] + EMBEDDING_TABLE[: len(ids)]
        for ids in encode_texts(embedder)
    ]
    expected = l2_normalize(np.array([rows.mean(0) for rows in states]))
    np.testing.assert_allclose(embedder.embed(TEXTS), expected, atol=1e-5)


def test_inputs_and_outputs_can_be_named(tmp_path):
    toy = ToyGraph(names=("x", "m"))
    toy.add_output("negated", toy.add_node("Neg", toy.states), [*toy.shape, 8])
    toy.add_output("expected", toy.states, [*toy.shape, 8])
    path = toy.save(tmp_path)
    with pytest.raises(ValueError, match="several outputs.*negated, expected"):
        gnomon.Embedder(path)
    with pytest.raises(ValueError, match='no "other"; available names: negated, expected'):
        gnomon.Embedder(path, output="other")
    with pytest.raises(ValueError, match='input "x" that gnomon cannot fill'):
        gnomon.Embedder(path, output="expected")
    assert_toy_vectors(gnomon.Embedder(path, ids_input="x", mask_input="m", output="expected"))


def add_first_token_gather(toy):
    return toy.add_node("Gather", toy.states, 0, axis=1)


def test_a_graph_without_modules_uses_the_pooling_option(tmp_path):
    embedder = gnomon.Embedder(ToyGraph().save(tmp_path), pooling="max", normalize=False)
    expected = [compute_toy_states(ids).max(0) for ids in encode_texts(embedder)]
    np.testing.assert_allclose(embedder.embed(TEXTS), expected, atol=1e-5)


def write_pipeline_config(directory):
    """Mean pooling, a Dense layer from 8 to 8, and no Normalize."""
    torch.manual_seed(0)
    pipeline_modules = {"Pooling": modules.Pooling(8, "mean"), "Dense": modules.Dense(8, 8)}
    module_entries = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for name, module in pipeline_modules.items():
        (directory / name).mkdir()
        module.save(str(directory / name))
        module_entries.append({"path": name, "type": f"sentence_transformers.models.{name}"})
    (directory / "modules.json").write_text(json.dumps(module_entries))
    return lambda x: torch.tanh(pipeline_modules["Dense"].linear(torch.tensor(x))).detach().numpy()


def test_the_pipeline_config_selects_the_output_and_no_module_runs_twice(tmp_path):
    toy = ToyGraph()
    toy.add_output("sentence_embedding", add_first_token_gather(toy), ["batch", 8])
    pooled = toy.save(tmp_path, "onnx/pooled.onnx")
    toy.add_output("token_embeddings", toy.states, [*toy.shape, 8])
    toy.save(tmp_path, "onnx/model.onnx")
    unconfigured = gnomon.Embedder(tmp_path)
    first_token_states = np.array(
        [compute_toy_states(ids)[0] for ids in encode_texts(unconfigured)]
    )
    np.testing.assert_allclose(
        unconfigured.embed(TEXTS), l2_normalize(first_token_states), atol=1e-5
    )
    dense = write_pipeline_config(tmp_path)
    means = np.array([compute_toy_states(ids).mean(0) for ids in encode_texts(unconfigured)])
    np.testing.assert_allclose(gnomon.Embedder(tmp_path).embed(TEXTS), dense(means), atol=1e-5)
    np.testing.assert_allclose(gnomon.Embedder(pooled).embed(TEXTS), first_token_states, atol=1e-5)
    with pytest.raises(ValueError, match="pooled already"):
        gnomon.Embedder(pooled, pooling="mean")


@pytest.mark.parametrize("batch_size", ["batch", 3])
def test_a_dynamically_quantized_graph_does_not_depend_on_its_batch(tmp_path, batch_size):
    toy = ToyGraph((batch_size, "sequence"))
    toy.states = toy.add_node(
        "DequantizeLinear", *toy.add_node("DynamicQuantizeLinear", toy.states, output_count=3)
    )
    path = toy.save(tmp_path)
    embedder, session = gnomon.Embedder(path), onnxruntime.InferenceSession(path)
    for ids, vector in zip(encode_texts(embedder), embedder.embed(TEXTS), strict=True):
        input_ids = np.array([ids] * (3 if batch_size == 3 else 1))
        [states] = session.run(
            None, {"input_ids": input_ids, "attention_mask": np.ones_like(input_ids)}
        )
        np.testing.assert_allclose(vector, l2_normalize(states[0].mean(0)), atol=1e-5)


@pytest.mark.parametrize(
    ("build_output", "shape", "element_type", "message"),
    [
        (lambda toy: toy.states, None, TensorProto.DOUBLE, "float64, but must be"),
        (lambda toy: toy.states, None, TensorProto.INT64, "int64, but must be"),
        (lambda toy: toy.add_node("Unsqueeze", toy.states, [0]), None, 1, "has 4 axes"),
        (lambda toy: toy.add_node("Slice", toy.states, [0], [2], [1]), None, 1, "has shape"),
        (
            lambda toy: toy.add_node("ReduceMax", add_first_token_gather(toy), axes=[0]),
            None,
            1,
            "has shape",
        ),
        (lambda toy: toy.add_node("Transpose", toy.states, perm=[1, 0, 2]), None, 1, "has shape"),
        (lambda toy: toy.states, ["sequence", "batch", 8], 1, "sequence by batch"),
        (lambda toy: toy.add_node("Log", toy.states), None, 1, "NaN or infinity for text"),
    ],
)
def test_invalid_outputs_are_rejected(tmp_path, build_output, shape, element_type, message):
    toy = ToyGraph()
    toy.add_output("states", build_output(toy), shape, element_type)
    with pytest.raises(ValueError, match=message):
        gnomon.Embedder(toy.save(tmp_path)).embed(TEXTS)


def test_a_micro_batch_larger_than_memory_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="1000000 by 1000000 tokens does not fit"):
        gnomon.Embedder(ToyGraph((10**6, 10**6)).save(tmp_path))


def make_graph_with_positions(table_count=1, offset=None):
    toy = ToyGraph()
    position_ids = toy.add_node("Sub", toy.add_node("Shape", "input_ids", start=1), 1)
    if offset is not None:
        position_ids = toy.add_node("Add", toy.add_node("CumSum", "attention_mask", 1), offset)
    for i in range(table_count):
        table = toy.add_constant(np.zeros((30, 8), np.float32), f"{i}.position_embeddings.weight")
        toy.states = toy.add_node("Add", toy.states, toy.add_node("Gather", table, position_ids))
    return toy


@pytest.mark.parametrize(
    ("table_count", "offset", "limit"), [(1, None, 30), (1, 1, 28), (2, 1, None)]
)
def test_max_sequence_length_is_inferred_from_the_graph(tmp_path, table_count, offset, limit):
    assert (
        gnomon.Embedder(make_graph_with_positions(table_count, offset).save(tmp_path)).max_length
        == limit
    )


def test_max_sequence_length_is_enforced(tmp_path):
    path = make_graph_with_positions().save(tmp_path)
    embedder = gnomon.Embedder(path)
    assert np.isfinite(embedder.embed("a " * 100)).all()
    with pytest.raises(ValueError, match="max_length is 31.*30"):
        gnomon.Embedder(path, max_length=31)
    with pytest.raises(ValueError, match="encoder's max_length is 31.*30"):
        embedder.embed(["a"], encoder=gnomon.BatchEncoder(embedder.tokenizer, max_length=31))
    with pytest.raises(ValueError, match="sequence 1 has 31 tokens.*30"):
        embedder.embed(embedder.tokenizer.encode_batch(["a", "a " * 29]))


@pytest.mark.parametrize("location", ["model.onnx_data", "parts/0f3c", None])
def test_external_data_loads_through_hub_cache_symlinks(tmp_path, location):
    toy = ToyGraph()
    zeros = toy.add_node(
        "Constant", value=numpy_helper.from_array(np.zeros(99, np.float32), "zeros")
    )
    toy.states = toy.add_node("Add", toy.states, toy.add_node("ReduceSum", zeros))
    snapshot, blobs = tmp_path / "snapshots/commit", tmp_path / "blobs"
    (snapshot / "onnx/parts").mkdir(parents=True)
    blobs.mkdir()
    toy.save(
        snapshot,
        "onnx/model.onnx",
        save_as_external_data=True,
        all_tensors_to_one_file=bool(location),
        location=location,
        size_threshold=50,
        convert_attribute=True,
    )
    for i, file in enumerate([file for file in snapshot.rglob("*") if file.is_file()]):
        file.rename(blobs / str(i))
        file.symlink_to(os.path.relpath(blobs / str(i), file.parent))
    assert_toy_vectors(gnomon.Embedder(snapshot))
    (snapshot / "onnx" / (location or "zeros")).unlink()
    with pytest.raises(FileNotFoundError, match=location or "zeros"):
        gnomon.Embedder(snapshot)


def test_external_data_outside_the_directory_is_rejected(tmp_path):
    path = ToyGraph().save(tmp_path / "model", save_as_external_data=True, location="xx.data")
    (path.parent / "xx.data").rename(tmp_path / "data")
    (path.parent / "xx.data").symlink_to("../data")
    with pytest.raises(ValueError, match="link to outside its directory"):
        gnomon.Embedder(path)
    path.write_bytes(path.read_bytes().replace(b"xx.data", b"../data"))
    with pytest.raises(ValueError, match="outside its directory"):
        gnomon.Embedder(path)


def test_a_corrupt_file_gives_a_one_line_error(tmp_path):
    path = ToyGraph().save(tmp_path)
    original = path.read_bytes()
    for corrupt in (b"", original[:500], original.replace(b"ReduceSum", b"ReduceSun")):
        path.write_bytes(corrupt)
        assert "model.onnx" in get_cli_error("info", "-m", path)


def test_texts_need_a_tokenizer(tmp_path):
    path = ToyGraph().save(tmp_path)
    vocabulary = shutil.move(tmp_path / "vocab.txt", tmp_path / "elsewhere.txt")
    embedder = gnomon.Embedder(path)
    assert embedder.tokenizer is None
    with pytest.raises(ValueError, match="no tokenizer.*give a tokenizer"):
        embedder.embed(["a"])
    np.testing.assert_allclose(
        embedder.embed_ids([2, 3]), l2_normalize(compute_toy_states([2, 3]).mean(0)), 1e-5
    )
    for ids in ([-1], [len(TOKENS)]):
        with pytest.raises(ValueError, match=str(ids[0])):
            embedder.embed_ids(ids)
    assert_toy_vectors(gnomon.Embedder(path, tokenizer=vocabulary))


def test_a_precision_other_than_the_graphs_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="int8, but this model runs only in f32"):
        gnomon.Embedder(ToyGraph().save(tmp_path), precision="int8")


def test_onnx_runtime_is_loaded_only_for_a_graph_that_needs_it(tmp_path):
    missing = {"GNOMON_ONNXRUNTIME": "no-such-library.so"}
    assert "needs ONNX Runtime" in get_cli_error("info", "-m", ToyGraph().save(tmp_path), **missing)
    assert run_cli("info", "-m", EXPORTED_MINILM, **missing).returncode == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_and_destroy_the_embedder(tmp_path):
    embedder = gnomon.Embedder(ToyGraph().save(tmp_path), threads=2)
    expected = embedder.embed("a")
    if (child := os.fork()) == 0:
        is_same = np.array_equal(embedder.embed("a"), expected)
        del embedder
        os._exit(0 if is_same else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("family", "extra_input", "config_options"),
    [
        ("eurobert", None, {"pad_token_id": 0, "num_key_value_heads": 2}),
        ("llama", "position_ids", {"num_key_value_heads": 1, "head_dim": 8, "use_cache": False}),
    ],
)
def test_other_architectures_run_from_their_export(tmp_path, family, extra_input, config_options):
    model = make_random_model(AutoModel, family, **config_options)
    model.save_pretrained(tmp_path)
    write_vocabulary(tmp_path)
    if family == "llama":
        model.config.architectures = ["LlamaForCausalLM"]
        model.config.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=f"{family}.*not supported.*no ONNX export"):
        gnomon.Embedder(tmp_path)
    export_onnx(model, tmp_path / "onnx/model.onnx", extra_input)
    embedder = gnomon.Embedder(tmp_path, batch_size=8)
    texts = [*TEXTS, "long " * 30]
    states = [
        model(torch.tensor([ids]))[0][0].detach().numpy() for ids in encode_texts(embedder, texts)
    ]
    expected = [rows[-1] if family == "llama" else rows.mean(0) for rows in states]
    np.testing.assert_allclose(embedder.embed(texts), l2_normalize(np.array(expected)), atol=1e-5)
    assert "onnx: onnx/model.onnx is not a recognized encoder" in get_cli_output(
        "info", "-m", tmp_path
    )


def test_the_real_export_matches_sentence_transformers():
    texts = ["", "A cat sat on the mat.", "Привет, мир", "Many more words. " * 40]
    expected = SentenceTransformer(MINILM, device="cpu").encode(texts)
    for engine in ("onnx", "native"):
        embedder = gnomon.Embedder(EXPORTED_MINILM, engine=engine, precision="f32")
        assert (embedder.engine, embedder.max_length) == (engine, 512)
        np.testing.assert_allclose(embedder.embed(texts), expected, atol=1e-5)


def test_the_real_quantized_export_matches_onnx_runtime():
    name, texts = "onnx/model_quantized.onnx", ["A cat.", "Many more words. " * 40]
    embedder = gnomon.Embedder(EXPORTED_MINILM, graph=name)
    assert (embedder.engine, embedder.precision, embedder.max_length) == ("onnx", "int8", 512)
    session = onnxruntime.InferenceSession(hf_hub_download(EXPORTED_MINILM, name))
    for text, vector in zip(texts, embedder.embed(texts), strict=True):
        ids = np.array(encode_texts(embedder, [text]))
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        # Two versions of ONNX Runtime round a few activations differently.
        assert vector @ l2_normalize(session.run(None, feed)[0][0].mean(0)) > 0.995
        assert vector @ embedder.embed(text) > 0.99999
