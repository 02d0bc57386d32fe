"""Reduced precisions against f32, with the outliers and the depth that trained models have."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

import gnomon
from graphs import l2_normalize
from model_factory import create_model, generate_text, save_model

HIDDEN_SIZE, INTERMEDIATE_SIZE, HEAD_DIM = 128, 256, 64
OUTLIER_SCALE = 10_000
OUTLIER_CHANNEL, OUTLIER_NEURON = 37, 101
# RoPE rotates this component by less than 0.01 radians in 4,096 positions.
LOWEST_FREQUENCY_INDEX = HEAD_DIM // 2 - 1
TEXTS = [generate_text(count, seed=count) for count in (1, 5, 17, 33, 64, 100, 200)]
MODEL_TYPES = ["bert", "modernbert", "qwen3"]

GROUPED_QUERY_CONFIG = {"num_key_value_heads": 1, "head_dim": HEAD_DIM, "rms_norm_eps": 1e-6}
CONFIGS = {
    "bert": {"layer_norm_eps": 1e-12},
    "modernbert": {
        "norm_eps": 1e-5,
        "attention_bias": True,
        "global_attn_every_n_layers": 1,
        "global_rope_theta": 1e6,
    },
    "qwen3": {**GROUPED_QUERY_CONFIG, "attention_bias": True, "rope_theta": 1e6},
    "gemma3_text": {
        **GROUPED_QUERY_CONFIG,
        "query_pre_attn_scalar": HEAD_DIM,
        "use_bidirectional_attention": True,
        "attention_bias": True,
    },
}


@dataclass
class LayerWeights:
    """Views of the weights of one layer."""

    query: torch.Tensor
    query_bias: torch.Tensor
    key: torch.Tensor
    value: torch.Tensor
    attention_output: torch.Tensor
    # The weight of the norm whose output is the feed-forward input.
    feed_forward_norm: torch.Tensor
    # The up projection, followed by the gate projection if there is one.
    feed_forward_inputs: list[torch.Tensor]
    down: torch.Tensor


def get_layer_weights(model, index):
    if model.config.model_type == "bert":
        layer = model.encoder.layer[index]
        attention = layer.attention.self
        return LayerWeights(
            attention.query.weight,
            attention.query.bias,
            attention.key.weight,
            attention.value.weight,
            layer.attention.output.dense.weight,
            layer.attention.output.LayerNorm.weight,
            [layer.intermediate.dense.weight],
            layer.output.dense.weight,
        )
    layer = model.layers[index]
    if model.config.model_type == "modernbert":
        query, key, value = layer.attn.Wqkv.weight.chunk(3)
        gate, up = layer.mlp.Wi.weight.chunk(2)
        return LayerWeights(
            query,
            layer.attn.Wqkv.bias[:HIDDEN_SIZE],
            key,
            value,
            layer.attn.Wo.weight,
            layer.mlp_norm.weight,
            [up, gate],
            layer.mlp.Wo.weight,
        )
    attention = layer.self_attn
    return LayerWeights(
        attention.q_proj.weight,
        attention.q_proj.bias,
        attention.k_proj.weight,
        attention.v_proj.weight,
        attention.o_proj.weight,
        layer.post_attention_layernorm.weight,
        [layer.mlp.up_proj.weight, layer.mlp.gate_proj.weight],
        layer.mlp.down_proj.weight,
    )


def get_outlier_layer_weights(model):
    # In BERT, a residual outlier in layer 0 would make the input of layer 1 almost constant.
    return get_layer_weights(model, 1 if model.config.model_type == "bert" else 0)


def create_base_model(model_type):
    """Returns a model without outliers, whose norm gains are 1 and whose biases are 0."""
    model = create_model(
        model_type,
        hidden_size=HIDDEN_SIZE,
        intermediate_size=INTERMEDIATE_SIZE,
        num_hidden_layers=2,
        num_attention_heads=HIDDEN_SIZE // HEAD_DIM,
        max_position_embeddings=4096,
        **CONFIGS[model_type],
    ).requires_grad_(False)
    for name, parameter in model.named_parameters():
        if parameter.ndim == 2:
            parameter.normal_(0, 0.05)
        else:
            parameter.fill_(name.endswith("weight") and model_type != "gemma3_text")
    if model_type == "qwen3":
        # This architecture neither normalizes nor scales its embeddings.
        model.embed_tokens.weight *= 10
    return model


def exclude_outlier(vectors):
    """Removes OUTLIER_CHANNEL and the offset that it causes in a LayerNorm, as a Dense module can.

    They would otherwise dominate the cosine, and hide errors in the other channels.
    """
    vectors = np.delete(vectors.astype(np.float64), OUTLIER_CHANNEL, axis=1)
    return vectors - vectors.mean(axis=1, keepdims=True)


def assert_default_precision_is_accurate(model, output_directory, device, texts=TEXTS):
    save_model(model, output_directory)

    def compute_unit_vectors(**options):
        embedder = gnomon.Embedder(output_directory, **options)
        return l2_normalize(exclude_outlier(embedder.embed(texts)))

    for pooling in ("mean", "lasttoken"):
        actual = compute_unit_vectors(pooling=pooling, device=device)
        expected = compute_unit_vectors(pooling=pooling, device="cpu", precision="f32")
        assert (actual * expected).sum(1).min() >= 0.9999, f"pooling={pooling}"


def add_attention_sink(model, sink_token_id):
    """Makes the attention logit of `sink_token_id` about 12 above the others, in every head."""
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            module.weight[:, OUTLIER_CHANNEL] = 0
    embeddings = model.get_input_embeddings().weight
    # After a norm, the channel is about sqrt(HIDDEN_SIZE) for this token and about 0 for others.
    embeddings[sink_token_id, OUTLIER_CHANNEL] = 200 * embeddings.std()
    component = (12 * HEAD_DIM**0.5) ** 0.5
    rows = slice(LOWEST_FREQUENCY_INDEX, None, HEAD_DIM)
    for index in range(2):
        weights = get_layer_weights(model, index)
        weights.attention_output[OUTLIER_CHANNEL] = 0
        weights.down[OUTLIER_CHANNEL] = 0
        weights.value[:, OUTLIER_CHANNEL] = 0
        weights.value *= 4
        weights.key[rows] = 0
        weights.key[rows, OUTLIER_CHANNEL] = component / HIDDEN_SIZE**0.5
        weights.query[rows] = 0
        weights.query_bias[rows] = component
        if model.config.model_type == "qwen3":
            # q_norm and k_norm each reduce the component from 9.8 to about 7.3.
            model.layers[index].self_attn.q_norm.weight[LOWEST_FREQUENCY_INDEX] = 1.8


@pytest.mark.parametrize(
    ("model_type", "sink_token_id", "prefix"),
    [("bert", 2, ""), ("modernbert", 1, ""), ("qwen3", 1, "<|im_start|>")],
    ids=MODEL_TYPES,
)
def test_attention_sink(tmp_path, device, model_type, sink_token_id, prefix):
    model = create_base_model(model_type)
    add_attention_sink(model, sink_token_id)
    assert_default_precision_is_accurate(model, tmp_path, device, [prefix + generate_text(4094)])


@pytest.mark.parametrize("down_column", ["scaled", "zero", "one_channel"])
@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_outlier_neuron(tmp_path, device, model_type, down_column):
    model = create_base_model(model_type)
    weights = get_outlier_layer_weights(model)
    weights.feed_forward_inputs[0][OUTLIER_NEURON] *= OUTLIER_SCALE
    weights.down[:, OUTLIER_NEURON] *= 1 / OUTLIER_SCALE if down_column == "scaled" else 0
    if down_column == "one_channel":
        weights.down[OUTLIER_CHANNEL, OUTLIER_NEURON] = 0.02
    assert_default_precision_is_accurate(model, tmp_path, device)


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_outlier_norm_weight(tmp_path, device, model_type):
    model = create_base_model(model_type)
    weights = get_outlier_layer_weights(model)
    weights.feed_forward_norm[OUTLIER_CHANNEL] = OUTLIER_SCALE
    if model_type == "bert":
        # This norm's output is also the residual. Where the outlier is near 0, the next norm's
        # output would be ill-conditioned.
        model.encoder.layer[1].attention.output.LayerNorm.bias[OUTLIER_CHANNEL] = 5 * OUTLIER_SCALE
    for projection in weights.feed_forward_inputs:
        projection[:, OUTLIER_CHANNEL] /= OUTLIER_SCALE
    assert_default_precision_is_accurate(model, tmp_path, device)


def test_outlier_k_norm_weight(tmp_path, device):
    model = create_base_model("qwen3")
    # RoPE mixes these two components. Scaling both leaves the attention logits unchanged.
    components = [5, 5 + HEAD_DIM // 2]
    for layer in model.layers:
        layer.self_attn.k_norm.weight[components] *= OUTLIER_SCALE
        layer.self_attn.q_norm.weight[components] /= OUTLIER_SCALE
    assert_default_precision_is_accurate(model, tmp_path, device)


def test_gemma_residuals_exceed_the_float16_range(tmp_path, device):
    model = create_base_model("gemma3_text")
    for layer in model.layers:
        layer.post_attention_layernorm.weight += 20_000
        layer.post_feedforward_layernorm.weight += 20_000
    model.layers[0].self_attn.o_proj.bias[OUTLIER_CHANNEL] = 3
    model.layers[0].post_attention_layernorm.weight[OUTLIER_CHANNEL] = 80_000
    residuals = model(torch.arange(200)[None], output_hidden_states=True).hidden_states[1]
    assert 600_000 < residuals.abs().max() < 1_000_000
    assert_default_precision_is_accurate(model, tmp_path, device)


def test_int8_has_an_accuracy_margin_in_a_deep_model(tmp_path):
    model = create_model(
        "qwen3",
        query_scale=1,
        hidden_size=HIDDEN_SIZE,
        intermediate_size=3 * HIDDEN_SIZE,
        num_hidden_layers=12,
        num_attention_heads=HIDDEN_SIZE // HEAD_DIM,
        **GROUPED_QUERY_CONFIG,
    )
    save_model(model, tmp_path)
    texts = [generate_text(count, seed=count) for count in (5, 9, 17, 25, 33, 40)]
    actual, expected = (
        gnomon.Embedder(tmp_path, precision=precision, pooling="lasttoken", device="cpu").embed(
            texts
        )
        for precision in ("int8", "f32")
    )
    # Qwen3-0.6B's shape has up to twice this model's error, and must reach 0.995.
    assert (l2_normalize(actual) * l2_normalize(expected)).sum(1).mean() >= 0.9975
