"""Small ONNX graphs: hand-built graphs, and exports of randomly initialized transformers."""

import warnings

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

LETTERS = "abcdefghijklmnopqrstuvwxyz"
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *LETTERS, *(f"##{c}" for c in LETTERS)]
EMBEDDING_TABLE = np.random.default_rng(0).standard_normal((len(TOKENS), 8)).astype(np.float32)


def write_vocabulary(directory):
    (directory / "vocab.txt").write_text("\n".join(TOKENS))


def l2_normalize(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def compute_toy_states(ids):
    """The reference output of ToyGraph for one sequence: [len(ids), 8]."""
    return EMBEDDING_TABLE[ids] + 0.1 * EMBEDDING_TABLE[ids].sum(0) ** 2


class ToyGraph:
    """A graph whose output changes if padding is not masked. `states` names its last value."""

    def __init__(self, shape=("batch", "sequence"), element_type=TensorProto.INT64, names=None):
        ids, mask = names or ("input_ids", "attention_mask")
        self.shape, self.nodes, self.constants, self.outputs = list(shape), [], [], []
        self.inputs = [
            helper.make_tensor_value_info(n, element_type, shape) for n in (ids, mask) if n
        ]
        masked_rows = rows = self.add_node("Gather", EMBEDDING_TABLE, ids)
        if mask:
            weights = self.add_node(
                "Unsqueeze", self.add_node("Cast", mask, to=TensorProto.FLOAT), [2]
            )
            masked_rows = self.add_node("Mul", rows, weights)
        total = self.add_node("ReduceSum", masked_rows, [1])
        square = self.add_node("Mul", self.add_node("Mul", total, total), np.float32(0.1))
        self.states = self.add_node("Add", rows, square)

    def add_constant(self, value, name=None):
        name = name or f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add_node(self, op_type, *inputs, output_count=1, **attributes):
        names = [i if isinstance(i, str) else self.add_constant(i) for i in inputs]
        outputs = [f"value{len(self.nodes)}.{i}" for i in range(output_count)]
        self.nodes.append(helper.make_node(op_type, names, outputs, **attributes))
        return outputs if output_count > 1 else outputs[0]

    def add_input(self, name, element_type, shape):
        self.inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def add_output(self, name, value, shape, element_type=TensorProto.FLOAT):
        self.nodes.append(helper.make_node("Cast", [value], [name], to=element_type))
        self.outputs.append(helper.make_tensor_value_info(name, element_type, shape))

    def save(self, directory, name="model.onnx", **options):
        if not self.outputs:
            self.add_output("states", self.states, [*self.shape, 8])
        graph = helper.make_graph(self.nodes, "toy", self.inputs, self.outputs, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, directory / name, **options)
        write_vocabulary(directory)
        return directory / name


class PositionalArgumentWrapper(torch.nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, ids, mask, extra_input=None):
        return self.model(**dict(zip(self.names, (ids, mask, extra_input), strict=False)))[0]


def export_onnx(model, path, extra_input=None, output="last_hidden_state", shape=None, **options):
    """Exports with input_ids, attention_mask and, if given, the input named `extra_input`."""
    names = ["input_ids", "attention_mask", *filter(None, [extra_input])]
    ids = torch.full(shape or (2, 7), 5)
    mask = torch.ones_like(ids)
    mask[-1, 5:] = 0
    axes = {name: {0: "batch", 1: "sequence"} for name in names}
    path.parent.mkdir(exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            PositionalArgumentWrapper(model, names).eval(),
            (ids, mask, torch.zeros_like(ids))[: len(names)],
            path,
            input_names=names,
            output_names=[output],
            dynamic_axes=None if shape else axes,
            **{"dynamo": False, "opset_version": 17, "verbose": False, **options},
        )
    return path


def make_random_model(model_class, family, attention="eager", **config):
    from transformers import AutoConfig

    config = {
        "vocab_size": len(TOKENS),
        "hidden_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": 202,
        "hidden_dim" if family == "distilbert" else "intermediate_size": 40,
        **config,
    }
    torch.manual_seed(0)
    model = model_class.from_config(
        AutoConfig.for_model(family, **config), attn_implementation=attention
    )
    for weights in model.parameters():
        weights.data += 0.3 * torch.randn_like(weights)
    return model.eval()
