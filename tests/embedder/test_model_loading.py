"""Model directory layouts and modules, against sentence-transformers."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import gnomon
from support import edit_json

TEXTS = ["", "a", "The quick brown fox", "jumps over the lazy dog " * 5, "é ü 中"]
POOLING_MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]


def save_pipeline(
    tiny_bert, directory, pooling="mean", include_prompt=True, later_modules=(), **options
):
    pipeline = [
        modules.Transformer(str(tiny_bert), max_seq_length=24),
        modules.Pooling(36, pooling, include_prompt=include_prompt),
        *later_modules,
    ]
    SentenceTransformer(modules=pipeline, device="cpu", **options).save(
        str(directory), create_model_card=False
    )
    return directory


def assert_embeddings_match(directory, **options):
    reference = SentenceTransformer(str(directory), device="cpu", **options)
    embedder = gnomon.Embedder(directory, precision="f32")
    for embed, reference_embed in (
        (embedder.embed, reference.encode),
        (embedder.embed_query, reference.encode_query),
        (embedder.embed_document, reference.encode_document),
    ):
        np.testing.assert_allclose(embed(TEXTS), reference_embed(TEXTS), atol=2e-5, rtol=1e-5)
    default_precision_vectors = gnomon.Embedder(directory).embed(TEXTS)
    np.testing.assert_allclose(
        default_precision_vectors, reference.encode(TEXTS), atol=0.05, rtol=0.05
    )


def test_transformer_without_modules_uses_mean_pooling(tiny_bert):
    assert_embeddings_match(tiny_bert)


@pytest.mark.parametrize("pooling", [*POOLING_MODES, ["lasttoken", "cls"]])
@pytest.mark.parametrize("include_prompt", [True, False])
def test_pooling_and_prompts(tiny_bert, tmp_path, pooling, include_prompt):
    prompts = {"query": "find ", "other": "about "}
    assert_embeddings_match(
        save_pipeline(
            tiny_bert,
            tmp_path,
            pooling,
            include_prompt,
            prompts=prompts,
            default_prompt_name="other",
        )
    )


def test_dense_and_normalize(tiny_bert, tmp_path):
    later_modules = [
        modules.Dense(36, 20, use_residual=True),
        modules.Dense(20, 12, bias=False, activation_function=torch.nn.Identity()),
        modules.Normalize(),
    ]
    assert_embeddings_match(save_pipeline(tiny_bert, tmp_path, later_modules=later_modules))
    expected = gnomon.Embedder(tmp_path).embed(TEXTS)[:, :5]
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(
        gnomon.Embedder(tmp_path, dimensions=5).embed(TEXTS), expected, atol=1e-6
    )


def test_legacy_layout_gives_the_same_vectors(tiny_bert, tmp_path):
    expected = gnomon.Embedder(save_pipeline(tiny_bert, tmp_path, ["cls", "mean"])).embed(TEXTS)
    legacy_modules = [
        {**module, "type": "sentence_transformers.models." + module["type"].split(".")[-1]}
        for module in json.loads((tmp_path / "modules.json").read_text())
    ]
    pooling_flags = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True}
    for name, content in {
        "modules.json": legacy_modules,
        "1_Pooling/config.json": {"word_embedding_dimension": 36, **pooling_flags},
        "sentence_bert_config.json": {"max_seq_length": 24, "do_lower_case": False},
    }.items():
        (tmp_path / name).write_text(json.dumps(content))
    edit_json(tmp_path / "tokenizer_config.json", model_max_length=10**30)
    assert np.array_equal(gnomon.Embedder(tmp_path).embed(TEXTS), expected)
    assert_embeddings_match(tmp_path)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights(editable_bert, dtype):
    weights_path = editable_bert / "model.safetensors"
    save_file(
        {f"bert.{name}": tensor.to(dtype) for name, tensor in load_file(weights_path).items()},
        weights_path,
    )
    assert_embeddings_match(editable_bert, model_kwargs={"dtype": torch.float32})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "llama"}, "llama"),
        ({"hidden_act": "xielu"}, "xielu"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"num_attention_heads": 0}, "num_attention_heads"),
        ({"hidden_size": 3 * 2**60}, "hidden_size is 3458764513820540928"),
        ({"num_hidden_layers": 2**60}, "no tensor encoder.layer.2"),
    ],
)
def test_unsupported_config_is_rejected(editable_bert, changes, message):
    edit_json(editable_bert / "config.json", **changes)
    with pytest.raises(ValueError, match=message):
        gnomon.Embedder(editable_bert)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ({"type": "sentence_transformers.models.LSTM", "path": ""}, "LSTM"),
        ({"type": "mine.Normalize", "path": ""}, "mine.Normalize"),
        ({"type": "sentence_transformers.models.Dense", "path": "a/../../b"}, "outside"),
        ({"type": "sentence_transformers.models.Dense", "path": "/b"}, "outside"),
    ],
)
def test_unknown_module_type_or_external_path_is_rejected(tiny_bert, tmp_path, module, message):
    modules_path = save_pipeline(tiny_bert, tmp_path) / "modules.json"
    modules_path.write_text(json.dumps([*json.loads(modules_path.read_text()), module]))
    with pytest.raises(ValueError, match=message):
        gnomon.Embedder(tmp_path)


def test_module_symlink_outside_the_model_directory_is_rejected(tiny_bert, tmp_path):
    pooling_directory = save_pipeline(tiny_bert, tmp_path / "model") / "1_Pooling"
    pooling_directory.symlink_to(pooling_directory.rename(tmp_path / "outside"))
    with pytest.raises(ValueError, match="link to outside its directory"):
        gnomon.Embedder(tmp_path / "model")


def test_truncated_weights_are_rejected(editable_bert):
    weights_path = editable_bert / "model.safetensors"
    content = weights_path.read_bytes()
    for size in (0, 7, 8, 100, len(content) // 2, len(content) - 1):
        weights_path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="truncated"):
            gnomon.Embedder(editable_bert)


@pytest.mark.parametrize("precision", ["auto", "f32"])
def test_nan_output_is_rejected(editable_bert, precision):
    tensors = load_file(editable_bert / "model.safetensors")
    tensors["encoder.layer.0.intermediate.dense.weight"][0, 0] = np.nan
    save_file(tensors, editable_bert / "model.safetensors")
    with pytest.raises(ValueError, match="NaN"):
        gnomon.Embedder(editable_bert, precision=precision).embed(TEXTS)


def test_token_id_outside_the_model_vocabulary_is_rejected(tiny_bert, minilm):
    with pytest.raises(ValueError, match="token id 101"):
        gnomon.Embedder(tiny_bert, tokenizer=minilm.tokenizer).embed(TEXTS)
