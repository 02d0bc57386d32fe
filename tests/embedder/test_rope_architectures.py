"""ModernBERT, Qwen3, Gemma3, EmbeddingGemma 2, Nomic BERT and GTE, with random weights."""

import json
import shutil
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForMaskedLM

import gnomon
from graphs import export_onnx, l2_normalize
from model_factory import (
    BASE_CONFIGS,
    MAX_LENGTH,
    VOCAB_SIZE,
    create_model,
    generate_text,
    randomize_weights,
    replace_config,
    save_model,
    save_modules,
)
from support import edit_json

# Every sliding window is shorter than 40 tokens, except one that is shorter than 650.
TEXTS = ["", "Hello, мир!", *(generate_text(count, seed=count) for count in (1, 11, 40, 131, 650))]
PRECISIONS = ["f32", "auto", "int8"]
FULL, SLIDING = "full_attention", "sliding_attention"
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": MAX_LENGTH // 4}
PROPORTIONAL = {"rope_type": "proportional", "partial_rotary_factor": 0.25}


@dataclass
class Case:
    model_type: str
    # None saves no modules.json.
    pooling: str | None
    config: dict = field(default_factory=dict)
    # Writes `config` to config.json unchanged, instead of in the layout of transformers 5.
    raw_config: bool = False
    model_class: type = AutoModel
    dtype: torch.dtype = torch.float32
    tokenizer_options: dict = field(default_factory=dict)
    dense_modules: bool = False
    query_scale: float = 2


def build_layer_rope(full_parameters, sliding_parameters=()):
    return {
        FULL: {"rope_type": "default", "rope_theta": 5000.0, **dict(full_parameters)},
        SLIDING: {"rope_type": "default", "rope_theta": 300.0, **dict(sliding_parameters)},
    }


NOMIC_AUTO_MAP = {
    "AutoConfig": "configuration_hf_nomic_bert.NomicBertConfig",
    "AutoModel": "modeling_hf_nomic_bert.NomicBertModel",
}
GTE_AUTO_MAP = {"AutoConfig": "configuration.NewConfig", "AutoModel": "modeling.NewModel"}
# The keys that the remote code of nomic-embed-text reads, for BASE_CONFIGS["nomic_bert"].
NOMIC_REMOTE_CONFIG = {
    "auto_map": NOMIC_AUTO_MAP,
    "vocab_size": VOCAB_SIZE,
    "type_vocab_size": 2,
    "n_embd": 60,
    "n_head": 3,
    "n_inner": 70,
    "n_layer": 3,
    "n_positions": MAX_LENGTH,
    "layer_norm_epsilon": 0.01,
    "activation_function": "swiglu",
    "rotary_emb_base": 700,
    "rotary_emb_fraction": 1.0,
    "rotary_emb_interleaved": False,
    "rotary_emb_scale_base": None,
    "rotary_scaling_factor": None,
    "causal": False,
    "prenorm": False,
    "parallel_block": False,
    "qkv_proj_bias": False,
    "mlp_fc1_bias": False,
    "mlp_fc2_bias": False,
    "use_rms_norm": False,
    "use_flash_attn": True,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
}

CASES = {
    "bert": Case("bert", "mean"),
    "modernbert": Case("modernbert", "cls"),
    "modernbert-biases": Case(
        "modernbert",
        "mean",
        {
            **dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias"], True),
            "hidden_activation": "silu",
            "layer_types": [SLIDING, FULL, SLIDING],
            "local_attention": 151,
            "rope_parameters": build_layer_rope(YARN, {"rope_type": "linear", "factor": 2.0}),
        },
    ),
    "modernbert-legacy-bf16": Case(
        "modernbert",
        "cls",
        {
            "global_attn_every_n_layers": 2,
            "global_rope_theta": 8000,
            "local_rope_theta": 500.0,
            "torch_dtype": "bfloat16",
            # Granite's configs have these keys, which the reference ignores.
            "hidden_act": "relu",
            "layer_norm_eps": 0.5,
            "position_embedding_type": "relative_key_query",
        },
        raw_config=True,
        dtype=torch.bfloat16,
    ),
    # rope_scaling applies to both layer types.
    "modernbert-legacy-linear-mlm": Case(
        "modernbert",
        None,
        {"rope_scaling": {"rope_type": "linear", "factor": 3.0}},
        raw_config=True,
        model_class=AutoModelForMaskedLM,
    ),
    "qwen3": Case("qwen3", "lasttoken", {"attention_bias": True}),
    "qwen3-bidirectional": Case("qwen3", "mean", {"is_causal": False}),
    "qwen3-sliding": Case(
        "qwen3",
        "lasttoken",
        {
            "use_sliding_window": True,
            "sliding_window": 11,
            "layer_types": [SLIDING, FULL, SLIDING],
            "rope_parameters": {"rope_type": "linear", "factor": 2.5, "rope_theta": 900.0},
        },
    ),
    # The window includes a distance of sliding_window, unlike the causal one.
    "qwen3-bidirectional-sliding": Case(
        "qwen3",
        "cls",
        {
            "is_causal": False,
            "use_sliding_window": True,
            "sliding_window": 11,
            "max_window_layers": 1,
        },
        raw_config=True,
    ),
    # The layout of Qwen3-Embedding. The reference ignores sliding_window and chat_template.
    "qwen3-legacy-left-padding-bf16": Case(
        "qwen3",
        "lasttoken",
        {
            "architectures": ["Qwen3ForCausalLM"],
            "rope_theta": 1000000,
            "rope_scaling": None,
            "use_sliding_window": False,
            "sliding_window": 11,
            "max_window_layers": 1,
            "torch_dtype": "bfloat16",
        },
        raw_config=True,
        dtype=torch.bfloat16,
        tokenizer_options={"padding_side": "left", "chat_template": "{{ messages }}"},
    ),
    # Without modules.json, the reference uses lasttoken pooling unless is_causal is false.
    "qwen3-causal-lm": Case("qwen3", None, model_class=AutoModelForCausalLM),
    "qwen3-causal-lm-bidirectional": Case(
        "qwen3", None, {"is_causal": False}, model_class=AutoModelForCausalLM
    ),
    "qwen3-legacy-yarn": Case(
        "qwen3",
        "mean",
        {"rope_theta": 2000.0, "rope_scaling": {"type": "yarn", "factor": 4.0}},
        raw_config=True,
    ),
    "qwen3-yarn-parameters": Case(
        "qwen3",
        "lasttoken",
        {
            "rope_parameters": {
                **YARN,
                "rope_theta": 500.0,
                "beta_fast": 8,
                "beta_slow": 2,
                "attention_factor": 0.9,
                "truncate": False,
            }
        },
    ),
    "qwen3-yarn-mscale": Case(
        "qwen3", "lasttoken", {"rope_parameters": {**YARN, "mscale": 0.7, "mscale_all_dim": 1.3}}
    ),
    # Equal to the default type up to max_position_embeddings.
    "qwen3-dynamic": Case(
        "qwen3",
        "lasttoken",
        {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 900.0}},
    ),
    "qwen3-proportional": Case(
        "qwen3",
        "lasttoken",
        {"rope_parameters": {**PROPORTIONAL, "partial_rotary_factor": 0.5, "factor": 2.0}},
    ),
    "gemma3-bidirectional": Case(
        "gemma3_text",
        "mean",
        {
            "use_bidirectional_attention": True,
            "attention_bias": True,
            "layer_types": [FULL, SLIDING, SLIDING],
            "rope_parameters": build_layer_rope({"rope_type": "linear", "factor": 8.0}),
        },
    ),
    # The layout of EmbeddingGemma.
    "gemma3-legacy-dense-bf16": Case(
        "gemma3_text",
        "mean",
        {
            "use_bidirectional_attention": True,
            "num_key_value_heads": 1,
            "sliding_window": 23,
            "_sliding_window_pattern": 6,
            "layer_types": [SLIDING, SLIDING, FULL],
            "rope_theta": 20000.0,
            "rope_local_base_freq": 400.0,
            "rope_scaling": None,
            "attn_logit_softcapping": None,
            "final_logit_softcapping": None,
        },
        raw_config=True,
        dtype=torch.bfloat16,
        dense_modules=True,
    ),
    "gemma3-causal": Case("gemma3_text", "lasttoken"),
    # rope_scaling applies only to the full_attention layers.
    "gemma3-legacy-linear-causal-lm": Case(
        "gemma3_text",
        None,
        {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
        raw_config=True,
        model_class=AutoModelForCausalLM,
    ),
    "embedding-gemma2": Case("embedding_gemma2_text", "mean", {"attention_bias": True}),
    "embedding-gemma2-head-dim-512": Case(
        "embedding_gemma2_text",
        "cls",
        {
            "num_hidden_layers": 2,
            "sliding_window_pattern": 2,
            "num_attention_heads": 2,
            "global_head_dim": 512,
            "rope_parameters": build_layer_rope(PROPORTIONAL),
        },
    ),
    # Without layer_types and per_layer_config. The last layer always has full attention.
    "embedding-gemma2-derived-layer-config": Case(
        "embedding_gemma2_text",
        "lasttoken",
        {"sliding_window_pattern": 2, "num_global_key_value_heads": 3},
        raw_config=True,
    ),
    # With more than 10 layers, the keys of per_layer_config are padded with zeros.
    "embedding-gemma2-multimodal-bf16": Case(
        "embedding_gemma2",
        "mean",
        {
            "text_config": {
                **BASE_CONFIGS["embedding_gemma2_text"],
                "num_hidden_layers": 12,
                "sliding_window_pattern": 6,
                "num_attention_heads": 2,
            },
            "vision_config": {
                "model_type": "gemma4_vision",
                "hidden_size": 8,
                "intermediate_size": 8,
                "num_hidden_layers": 1,
                "num_attention_heads": 1,
                "num_key_value_heads": 1,
                "head_dim": 8,
                "position_embedding_size": 4,
            },
            "image_token_id": 5,
        },
        # Larger logits make 12 random layers too ill-conditioned for the tolerances.
        query_scale=1,
        dtype=torch.bfloat16,
    ),
    "nomic": Case("nomic_bert", "mean"),
    "nomic-auto-map-dynamic": Case(
        "nomic_bert",
        "cls",
        {
            **NOMIC_REMOTE_CONFIG,
            "rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 700.0},
        },
    ),
    "nomic-head-dim-mlm-bf16": Case(
        "nomic_bert",
        None,
        {"head_dim": 14, "hidden_act": "gelu"},
        model_class=AutoModelForMaskedLM,
        dtype=torch.bfloat16,
    ),
    "gte": Case("gte", "cls"),
    "gte-auto-map-legacy-linear": Case(
        "gte",
        "mean",
        {
            "auto_map": GTE_AUTO_MAP,
            "type_vocab_size": 0,
            "rope_theta": 900,
            "rope_scaling": {"type": "linear", "factor": 2.0},
        },
        raw_config=True,
    ),
    "gte-yarn-mlm-bf16": Case(
        "gte",
        None,
        {"rope_parameters": YARN},
        model_class=AutoModelForMaskedLM,
        dtype=torch.bfloat16,
    ),
}
# One case for each combination of architecture and attention mask.
ATTENTION_CASES = [
    "bert",
    "modernbert",
    "modernbert-biases",
    "qwen3",
    "qwen3-sliding",
    "qwen3-bidirectional",
    "qwen3-bidirectional-sliding",
    "gemma3-bidirectional",
    "gemma3-causal",
    "embedding-gemma2",
    "embedding-gemma2-head-dim-512",
    "nomic",
    "gte",
]


def save_case(case, output_directory):
    model = create_model(case.model_type, case.model_class, case.query_scale, **case.config)
    model.to(case.dtype)
    save_model(model, output_directory, **case.tokenizer_options)
    if case.raw_config:
        replace_config(output_directory, {**BASE_CONFIGS[case.model_type], **case.config})
    if case.model_type == "embedding_gemma2":
        # The default, EmbeddingGemma2Processor, requires torchvision.
        edit_json(output_directory / "tokenizer_config.json", processor_class="GemmaTokenizer")
    if case.pooling:
        text_config = model.config.get_text_config()
        dimension = getattr(text_config, "embedding_dim", text_config.hidden_size)
        pipeline = [modules.Pooling(dimension, case.pooling)]
        if case.dense_modules:
            for sizes in ((dimension, 100), (100, 44)):
                dense = modules.Dense(*sizes, bias=False, activation_function=torch.nn.Identity())
                pipeline.append(randomize_weights(dense))
            pipeline.append(modules.Normalize())
        save_modules(output_directory, pipeline)
    return output_directory


@pytest.fixture(scope="module")
def get_model_directory(tmp_path_factory):
    """Returns a function that saves CASES[name] on its first call."""
    return cache(lambda name: save_case(CASES[name], tmp_path_factory.mktemp("model")))


def load_reference(model_directory):
    return SentenceTransformer(
        str(model_directory),
        device="cpu",
        local_files_only=True,
        model_kwargs={"dtype": torch.float32},
    )


def compute_reference(model_directory, texts=TEXTS):
    """Returns the vectors and the token embeddings."""
    # In a larger batch, left padding adds token embeddings and changes how RoPE angles round.
    outputs = load_reference(model_directory).encode(texts, batch_size=1, output_value=None)
    return (
        np.array([output["sentence_embedding"].numpy() for output in outputs]),
        [output["token_embeddings"].numpy() for output in outputs],
    )


def assert_token_embeddings_match(actual, expected):
    assert [rows.shape for rows in actual] == [rows.shape for rows in expected]
    actual, expected = np.concatenate(actual), np.concatenate(expected)
    norms = np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(actual / norms, expected / norms, atol=5e-5, rtol=0)


def assert_outputs_match(model_directory, reference_outputs, texts=TEXTS, device="cpu"):
    expected, expected_token_embeddings = reference_outputs
    embedder = gnomon.Embedder(model_directory, device=device, precision="f32")
    assert embedder.engine == "native"
    assert_token_embeddings_match(embedder.embed_tokens(texts), expected_token_embeddings)
    actual = embedder.embed(texts)
    np.testing.assert_allclose(l2_normalize(actual), l2_normalize(expected), atol=1e-5, rtol=0)
    np.testing.assert_allclose(
        np.linalg.norm(actual, axis=1), np.linalg.norm(expected, axis=1), rtol=1e-4
    )
    actual = gnomon.Embedder(model_directory, device=device).embed(texts)
    assert (l2_normalize(actual) * l2_normalize(expected)).sum(1).min() >= 0.9999


@pytest.mark.parametrize("name", CASES)
def test_outputs_match_sentence_transformers(get_model_directory, name, device):
    model_directory = get_model_directory(name)
    assert_outputs_match(model_directory, compute_reference(model_directory), device=device)


@pytest.mark.parametrize(
    "name", ["modernbert", "qwen3", "gemma3-causal", "embedding-gemma2", "nomic", "gte"]
)
def test_text_is_truncated_to_max_position_embeddings(get_model_directory, name):
    model_directory, texts = get_model_directory(name), [generate_text(MAX_LENGTH + 10)]
    assert gnomon.Embedder(model_directory).max_length == MAX_LENGTH
    assert_outputs_match(model_directory, compute_reference(model_directory, texts), texts)


def test_default_precision_is_accurate_with_many_layers(tmp_path):
    """In bf16, which is the default on AMX for smaller models, the cosine is below 0.9999."""
    save_case(Case("qwen3", "lasttoken", {"num_hidden_layers": 24}), tmp_path)
    actual, expected = (
        gnomon.Embedder(tmp_path, device="cpu", precision=precision, normalize=True).embed(TEXTS)
        for precision in ("auto", "f32")
    )
    assert (actual * expected).sum(1).min() >= 0.9999


def test_left_padded_reference_batch_gives_the_same_vectors(get_model_directory):
    model_directory, texts = get_model_directory("qwen3-legacy-left-padding-bf16"), TEXTS[:5]
    expected = load_reference(model_directory).encode(texts, normalize_embeddings=True)
    actual = gnomon.Embedder(model_directory, precision="f32", normalize=True).embed(texts)
    np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=0)


def test_multimodal_placeholder_is_embedded_as_the_pad_token(get_model_directory):
    model_directory, texts = (
        get_model_directory("embedding-gemma2-multimodal-bf16"),
        ["a<|image|> b"],
    )
    assert_outputs_match(model_directory, compute_reference(model_directory, texts), texts)


def download_embedding_gemma2_template():
    from huggingface_hub import hf_hub_download

    with open(hf_hub_download("google/embeddinggemma-2", "chat_template.jinja")) as file:
        return file.read()


def write_embedding_gemma2_processor(model_directory, chat_template):
    """Writes the processor settings of google/embeddinggemma-2."""
    method = {"method": "forward", "method_output_name": "last_hidden_state"}
    settings = {
        "transformer_task": "feature-extraction",
        "modality_config": {
            **dict.fromkeys(["text", "image", "audio", "video"], method),
            "message": {**method, "format": "structured"},
        },
        "module_output_name": "token_embeddings",
    }
    (model_directory / "sentence_bert_config.json").write_text(json.dumps(settings))
    (model_directory / "chat_template.jinja").write_text(chat_template)
    edit_json(model_directory / "tokenizer_config.json", processor_class="EmbeddingGemma2Processor")


def test_embedding_gemma2_template_prepends_the_prompt(get_model_directory, tmp_path):
    """EmbeddingGemma2Processor requires torchvision, so the reference runs without it."""
    source_directory = get_model_directory("embedding-gemma2-multimodal-bf16")
    model_directory, texts = shutil.copytree(source_directory, tmp_path / "model"), TEXTS[:5]
    prompt_config = {"prompts": {"default": "x y "}, "default_prompt_name": "default"}
    (model_directory / "config_sentence_transformers.json").write_text(json.dumps(prompt_config))
    reference_outputs = compute_reference(model_directory, texts)
    write_embedding_gemma2_processor(model_directory, download_embedding_gemma2_template())
    assert_outputs_match(model_directory, reference_outputs, texts)
    write_embedding_gemma2_processor(model_directory, "{{ messages | tojson }}")
    with pytest.raises(ValueError, match="chat[_ ]template"):
        gnomon.Embedder(model_directory)


def test_text_without_tokens_gives_a_finite_vector(tmp_path):
    save_case(Case("qwen3", "lasttoken", tokenizer_options={"append_eos": False}), tmp_path)
    embedder = gnomon.Embedder(tmp_path, device="cpu")
    vectors = embedder.embed(["", "a b", ""])
    assert np.isfinite(vectors).all()
    assert np.array_equal(vectors[1], embedder.embed("a b"))


def test_nomic_remote_code_layout(tmp_path):
    save_case(Case("nomic_bert", "mean", {"rope_theta": 700.0}), tmp_path)
    reference_outputs = compute_reference(tmp_path)
    replace_config(tmp_path, NOMIC_REMOTE_CONFIG)
    assert_outputs_match(tmp_path, reference_outputs)


@pytest.mark.parametrize(("factor", "tensor_prefix"), [(None, ""), (2.0, ""), (8.0, "new.")])
def test_gte_remote_code_layout(tmp_path, factor, tensor_prefix):
    theta, head_dim = 2000, 20
    rope_parameters = {"rope_type": "default", "rope_theta": theta}
    if factor:
        rope_parameters = {
            "rope_type": "linear",
            "rope_theta": theta * factor,
            "factor": factor ** (2 / head_dim),
        }
    save_case(Case("gte", "cls", {"rope_parameters": rope_parameters}), tmp_path)
    reference_outputs = compute_reference(tmp_path)
    remote_config = {
        **BASE_CONFIGS["gte"],
        "model_type": "new",
        "architectures": ["NewModel"],
        "auto_map": GTE_AUTO_MAP,
        "hidden_act": "gelu",
        "layer_norm_type": "layer_norm",
        "logn_attention_clip1": False,
        "logn_attention_scale": False,
        "pack_qkv": True,
        "position_embedding_type": "rope",
        "rope_theta": theta,
        "rope_scaling": {"type": "ntk", "factor": factor} if factor else None,
        "type_vocab_size": 1,
        "unpad_inputs": False,
        "use_memory_efficient_attention": False,
    }
    replace_config(tmp_path, remote_config)
    weights_path = tmp_path / "model.safetensors"
    tensors = {
        tensor_prefix + name: tensor.clone() for name, tensor in load_file(weights_path).items()
    }
    save_file(tensors, weights_path, metadata={"format": "pt"})
    assert_outputs_match(tmp_path, reference_outputs)


@pytest.mark.parametrize(
    ("model_type", "config", "message"),
    [
        # For these two architectures, the reference ignores the legacy spelling of rope_type.
        ("modernbert", {"rope_scaling": {"type": "linear", "factor": 2.0}}, "rope_scaling"),
        ("gemma3_text", {"rope_scaling": {"type": "linear", "factor": 2.0}}, "rope_scaling"),
        # It ignores truncate in the parameters of a layer type.
        (
            "gemma3_text",
            {"rope_parameters": build_layer_rope({**YARN, "truncate": False})},
            "truncate",
        ),
        # This overrides local_attention with 2 * sliding_window.
        ("modernbert", {"sliding_window": 5}, "sliding_window"),
        # Unlike use_bidirectional_attention, this does not halve sliding_window.
        ("gemma3_text", {"is_causal": False}, "is_causal"),
        # rope_scaling replaces rope_parameters, including its rope_theta.
        (
            "qwen3",
            {
                "rope_parameters": {"rope_type": "default", "rope_theta": 300.0},
                "rope_scaling": {"rope_type": "linear", "factor": 2.0},
            },
            "rope_scaling",
        ),
        # This overrides the value in rope_parameters.
        (
            "qwen3",
            {"rope_parameters": YARN, "original_max_position_embeddings": 20},
            "original_max_position_embeddings",
        ),
    ],
)
def test_unusual_config_is_reproduced_or_rejected(tmp_path, model_type, config, message):
    save_case(Case(model_type, "mean", config, raw_config=True), tmp_path)
    texts = [generate_text(60)]
    reference_outputs = compute_reference(tmp_path, texts)
    try:
        gnomon.Embedder(tmp_path)
    except ValueError as error:
        assert message in str(error)  # noqa: PT017
    else:
        assert_outputs_match(tmp_path, reference_outputs, texts)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", [*ATTENTION_CASES, "gemma3-legacy-dense-bf16"])
def test_vector_is_bitwise_independent_of_batch_and_threads(get_model_directory, name, precision):
    prefix = generate_text(100)
    # The texts include a duplicate, the prefix itself, and one that is a prefix of another.
    prefixed_texts = [
        f"{prefix} {generate_text(token_count, seed)}".rstrip()
        for token_count, seed in [(30, 1), (0, 0), (1, 2), (75, 3), (30, 1), (12, 3)]
    ]
    texts = [*prefixed_texts[:3], *TEXTS, *prefixed_texts[3:]]
    expected = None
    for thread_count in (1, 2, 5):
        embedder = gnomon.Embedder(
            get_model_directory(name), device="cpu", precision=precision, threads=thread_count
        )
        expected = expected or {text: embedder.embed(text) for text in texts}
        for batch in (texts, prefixed_texts, TEXTS[-1:]):
            np.testing.assert_array_equal(embedder.embed(batch), [expected[text] for text in batch])


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", ATTENTION_CASES)
def test_single_row_pooling_is_bitwise_equal_to_embed_tokens(get_model_directory, name, precision):
    for pooling, row_index in (("cls", 0), ("lasttoken", -1)):
        embedder = gnomon.Embedder(
            get_model_directory(name),
            device="cpu",
            precision=precision,
            pooling=pooling,
            normalize=False,
        )
        expected = [rows[row_index] for rows in embedder.embed_tokens(TEXTS)]
        np.testing.assert_array_equal(embedder.embed(TEXTS), expected, err_msg=pooling)


@pytest.mark.parametrize("name", ["bert", "modernbert"])
def test_token_embeddings_match_on_each_engine(get_model_directory, tmp_path, name):
    model_directory = shutil.copytree(get_model_directory(name), tmp_path / "model")
    model = AutoModel.from_pretrained(model_directory, attn_implementation="eager")
    export_onnx(model, model_directory / "onnx/model.onnx")
    prompt_config = {"prompts": {"default": "x y "}, "default_prompt_name": "default"}
    (model_directory / "config_sentence_transformers.json").write_text(json.dumps(prompt_config))
    expected = load_reference(model_directory).encode(TEXTS[:6], output_value="token_embeddings")
    for engine in ("native", "onnx"):
        embedder = gnomon.Embedder(model_directory, device="cpu", engine=engine, precision="f32")
        assert embedder.engine == engine
        actual = embedder.embed_tokens(TEXTS[:6])
        assert_token_embeddings_match(actual, [rows.numpy() for rows in expected])
        assert embedder.embed_tokens([]) == []


def test_collection_that_was_embedded_with_the_onnx_export_opens(get_model_directory, tmp_path):
    model_directory = shutil.copytree(get_model_directory("modernbert"), tmp_path / "model")
    model = AutoModel.from_pretrained(model_directory, attn_implementation="eager")
    export_onnx(model, model_directory / "onnx/model.onnx")
    (model_directory / "model.safetensors").rename(tmp_path / "weights")
    collection = gnomon.Collection(tmp_path / "collection", model=model_directory)
    collection.upsert(["a", "b"], [generate_text(9), generate_text(9, seed=1)])
    (tmp_path / "weights").rename(model_directory / "model.safetensors")
    hits = gnomon.Collection(tmp_path / "collection").search(generate_text(9), mode="vector")
    assert [hit.id for hit in hits] == ["a", "b"]


def test_embed_tokens_rejects_a_static_model(letter_model):
    with pytest.raises(ValueError, match="static"):
        gnomon.Embedder(letter_model).embed_tokens(["a"])


LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 7, "long_factor": [2.0] * 7}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
PARTIAL_ROTARY = {"rope_type": "default", "rope_theta": 500.0, "partial_rotary_factor": 0.5}


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("qwen3", {"model_type": "qwen3_moe", "num_experts": 4}, "qwen3_moe"),
        ("qwen3", {"hidden_act": "xielu"}, "hidden_act.*xielu"),
        ("qwen3", {"rope_parameters": LONGROPE}, "rope_type.*longrope"),
        ("qwen3", {"rope_parameters": LLAMA3}, "rope_type.*llama3"),
        ("qwen3-legacy-yarn", {"rope_scaling": LLAMA3}, "rope_type.*llama3"),
        ("qwen3", {"rope_parameters": PARTIAL_ROTARY}, "partial_rotary_factor"),
        ("qwen3", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("qwen3", {"layer_types": [FULL, "linear_attention", FULL]}, "layer_types"),
        ("qwen3", {"layer_types": [FULL]}, "layer_types"),
        ("qwen3", {"num_key_value_heads": 0}, "num_key_value_heads"),
        ("qwen3", {"auto_map": {"AutoModel": "modeling.CustomModel"}}, "auto_map"),
        ("gemma3-causal", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
        ("gemma3-causal", {"hidden_activation": "xielu"}, "hidden_activation.*xielu"),
        ("gemma3-causal", {"rope_parameters": build_layer_rope({}, LLAMA3)}, "rope_type.*llama3"),
        (
            "embedding-gemma2",
            {"rope_parameters": build_layer_rope(PARTIAL_ROTARY)},
            "partial_rotary_factor",
        ),
        ("modernbert", {"hidden_activation": "xielu"}, "hidden_activation.*xielu"),
        ("modernbert", {"auto_map": {"AutoModel": "modeling.CustomModel"}}, "auto_map"),
        ("modernbert-legacy-bf16", {"global_attn_every_n_layers": 0}, "global_attn_every_n_layers"),
        ("nomic", {"num_experts": 8}, "num_experts"),
        ("nomic", {"prenorm": True}, "prenorm"),
        ("nomic", {"rotary_emb_interleaved": True}, "rotary_emb_interleaved"),
        ("gte", {"hidden_act": "xielu"}, "hidden_act.*xielu"),
        ("modernbert", {"norm_eps": -1}, "norm_eps"),
        ("qwen3", {"rms_norm_eps": -1}, "rms_norm_eps"),
        ("qwen3", {"rope_parameters": {"rope_type": "yarn", "rope_theta": 1}}, "rope_theta"),
        ("qwen3", {"rope_parameters": build_layer_rope({})}, "rope_parameters"),
        ("modernbert", {"rope_parameters": {"rope_theta": 500.0}}, "rope_parameters"),
        ("modernbert-legacy-bf16", {"local_rope_theta": -1}, "local_rope_theta"),
    ],
)
def test_unsupported_config_is_rejected(get_model_directory, tmp_path, name, changes, message):
    model_directory = shutil.copytree(get_model_directory(name), tmp_path / "model")
    edit_json(model_directory / "config.json", **changes)
    with pytest.raises(ValueError, match=message):
        gnomon.Embedder(model_directory)


@pytest.mark.parametrize(
    "changes",
    [
        {"num_experts": 8},
        {"prenorm": True},
        {"rotary_emb_interleaved": True},
        {"rotary_emb_fraction": 0.5},
        {"rotary_emb_scale_base": 512},
        {"parallel_block": True},
        {"use_rms_norm": True},
        {"causal": True},
        {"activation_function": "xielu"},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_unsupported_nomic_remote_code_config_is_rejected(get_model_directory, tmp_path, changes):
    model_directory = shutil.copytree(get_model_directory("nomic"), tmp_path / "model")
    replace_config(model_directory, {**NOMIC_REMOTE_CONFIG, **changes})
    [key] = changes
    with pytest.raises(ValueError, match=key):
        gnomon.Embedder(model_directory)
