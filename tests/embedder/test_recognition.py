"""Which ONNX graphs the native engine recognizes, and that its outputs match theirs."""

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from transformers import AutoModel

import gnomon
from graphs import TOKENS, export_onnx, l2_normalize, make_random_model
from support import get_cli_output

GENERATOR = np.random.default_rng(0)
SEQUENCES = [GENERATOR.integers(0, len(TOKENS), size).tolist() for size in (1, 2, 9, 40, 200)]


def embed_sequences(embedder):
    return np.array([embedder.embed_ids(ids) for ids in SEQUENCES])


@pytest.mark.parametrize(
    ("family", "attention", "options"),
    [
        ("bert", "eager", {"extra_input": "token_type_ids", "opset_version": 14}),
        ("bert", "sdpa", {}),
        ("bert", "sdpa", {"extra_input": "token_type_ids", "dynamo": True, "opset_version": 20}),
        ("roberta", "sdpa", {"dynamo": True, "opset_version": 18}),
        ("xlm-roberta", "eager", {"do_constant_folding": False}),
        ("distilbert", "sdpa", {"opset_version": 20}),
        ("mpnet", "eager", {}),
    ],
)
def test_standard_exports_run_natively(tmp_path, family, attention, options):
    model = make_random_model(AutoModel, family, attention)
    path = export_onnx(model, tmp_path / "model.onnx", **options)
    embedder = gnomon.Embedder(path, precision="f32")
    assert embedder.engine == "native", embedder.engine_reason
    assert embedder.max_length == (202 if family in ("bert", "distilbert") else 200)
    expected = [model(torch.tensor([ids]))[0][0].mean(0).detach().numpy() for ids in SEQUENCES]
    np.testing.assert_allclose(
        embed_sequences(embedder), l2_normalize(np.array(expected)), atol=1e-5
    )
    onnx_embedder = gnomon.Embedder(path, engine="onnx")
    assert onnx_embedder.engine == "onnx"
    ids, type_ids = SEQUENCES[2], [0] * 4 + [1] * 5
    np.testing.assert_allclose(
        embedder.embed_ids(ids, type_ids=type_ids),
        onnx_embedder.embed_ids(ids, type_ids=type_ids),
        atol=1e-5,
    )


def test_a_static_export_falls_back_to_onnx_runtime_with_the_same_vectors(tmp_path):
    model = make_random_model(AutoModel, "bert")
    static = gnomon.Embedder(export_onnx(model, tmp_path / "static.onnx", shape=(3, 200)))
    assert "fixed axis" in static.engine_reason
    dynamic = gnomon.Embedder(export_onnx(model, tmp_path / "dynamic.onnx"), precision="f32")
    np.testing.assert_allclose(embed_sequences(static), embed_sequences(dynamic), atol=1e-5)


@pytest.mark.parametrize("setting", [{"hidden_act": "gelu_new"}, {"is_decoder": True}])
def test_an_unsupported_variant_falls_back_to_onnx_runtime_with_a_reason(tmp_path, setting):
    model = make_random_model(AutoModel, "bert", use_cache=False, **setting)
    path = export_onnx(model, tmp_path / "model.onnx")
    assert "onnx: model.onnx is not a recognized encoder: its " in get_cli_output(
        "info", "-m", path
    )
    with pytest.raises(ValueError, match="native engine cannot run"):
        gnomon.Embedder(path, engine="native")


OPERATOR_MUTATIONS = {
    "Add": "Sub",
    "Sub": "Add",
    "Mul": "Div",
    "Div": "Mul",
    "Erf": "Tanh",
    "Sqrt": "Abs",
    "And": "Or",
    "Less": "LessOrEqual",
    "GreaterOrEqual": "Greater",
    "Min": "Max",
    "Not": "Identity",
    "Neg": "Identity",
    "Softmax": "LogSoftmax",
    "ReduceMean": "ReduceMax",
}


def perturb(array):
    if array.dtype == bool:
        return ~array
    if array.dtype.kind == "f":
        return np.where(array < -1e30, -3, array * 0.99 + 0.02).astype(array.dtype)
    mutated = array.copy()
    mutated.flat[array.size // 2 : array.size // 2 + 1] += 1
    return mutated


def generate_mutations(node, previous_node):
    """Yields functions that each apply one small mutation to a copy of `node`."""
    if node.op_type in OPERATOR_MUTATIONS:
        yield lambda n: setattr(n, "op_type", OPERATOR_MUTATIONS[n.op_type])
    if node.op_type in ("Sub", "Div", "MatMul", "Concat", "Where"):
        yield lambda n: n.input.insert(len(n.input) - 2, n.input.pop())
    if node.op_type == "CumSum":
        yield lambda n: n.attribute.append(helper.make_attribute("reverse", 1))
    if node.op_type in ("Add", "MatMul") and previous_node:
        yield lambda n: n.input.__setitem__(1, previous_node.input[1])
        yield lambda n: n.input.__setitem__(0, previous_node.input[0])
    for i, attribute in enumerate(node.attribute):
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            value = numpy_helper.from_array(np.asarray(perturb(numpy_helper.to_array(value))))
        elif isinstance(value, list):
            value = [*value[:-2], *value[:-3:-1]] if len(value) > 1 else [value[0] - 1]
        else:
            value = value - 1 if isinstance(value, int) else value + 0.01
        mutated = helper.make_attribute(attribute.name, value)
        yield lambda n, i=i, mutated=mutated: n.attribute[i].CopyFrom(mutated)


@pytest.mark.parametrize(
    ("family", "attention", "opset"),
    [("bert", "sdpa", 14), ("roberta", "eager", 17), ("mpnet", "eager", 17)],
)
def test_a_mutated_graph_is_recognized_only_if_equivalent(tmp_path, family, attention, opset):
    model = make_random_model(AutoModel, family, attention, num_hidden_layers=1)
    path = export_onnx(model, tmp_path / "model.onnx", opset_version=opset)
    original, previous_nodes, rejected_count = onnx.load(path), {}, 0
    for node_index, node in enumerate(original.graph.node):
        for mutate in generate_mutations(node, previous_nodes.get(node.op_type)):
            mutant = onnx.ModelProto.FromString(original.SerializeToString())
            mutate(mutant.graph.node[node_index])
            path.unlink()
            onnx.save(mutant, path)
            try:
                native = gnomon.Embedder(path, engine="native", precision="f32", threads=1)
            except ValueError:
                rejected_count += 1
                continue
            try:
                expected = embed_sequences(gnomon.Embedder(path, engine="onnx", threads=1))
            except ValueError:
                continue  # The mutated graph is invalid, so there is no reference output.
            np.testing.assert_allclose(
                embed_sequences(native), expected, atol=2e-5, err_msg=str(node)
            )
        previous_nodes[node.op_type] = node
    assert rejected_count > 100
