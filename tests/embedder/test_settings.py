"""Settings in a model directory, against sentence-transformers."""

import json
import shutil

import numpy as np
import pytest
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tokenizers import Tokenizer
from transformers import AutoModel, AutoModelForSequenceClassification

import gnomon
from graphs import export_onnx, make_random_model
from support import edit_json

TEXTS = ["a", "The Quick fox", "first " + "jumps over the lazy dog " * 3 + "last"]
SETTINGS_FILE = "sentence_bert_config.json"


def save_pipeline(transformer_directory, output_directory, *later_modules):
    pipeline = [
        modules.Transformer(str(transformer_directory), max_seq_length=24),
        modules.Pooling(36, include_prompt=False),
        *later_modules,
    ]
    model = SentenceTransformer(modules=pipeline, device="cpu", prompts={"query": "find "})
    model.save(str(output_directory), create_model_card=False)
    return output_directory


@pytest.fixture(scope="module")
def saved_pipeline(tiny_bert, tmp_path_factory):
    return save_pipeline(tiny_bert, tmp_path_factory.mktemp("pipeline"))


@pytest.fixture
def pipeline(saved_pipeline, tmp_path):
    return shutil.copytree(saved_pipeline, tmp_path / "pipeline")


def assert_embeddings_match(directory, texts=TEXTS):
    reference = SentenceTransformer(str(directory), device="cpu")
    embedder = gnomon.Embedder(directory, precision="f32")
    np.testing.assert_allclose(embedder.embed(texts), reference.encode(texts), atol=1e-4)
    np.testing.assert_allclose(
        embedder.embed_query(texts), reference.encode_query(texts), atol=1e-4
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"processing_kwargs": {"text": {"add_special_tokens": False}}},
        {"processing_kwargs": {"text": {"max_length": 12}, "common": {"max_length": 9}}},
        {"processing_kwargs": {"text": {"max_length": None}}, "query_length": 9},
        {"processing_kwargs": {"text": {"padding": "longest"}, "audio": {"padding": False}}},
        {"processor_kwargs": {"truncation_side": "left", "model_max_length": 12}},
        {"processor_kwargs": {"model_max_length": 12}, "tokenizer_args": {"do_lower_case": False}},
        {"tokenizer_args": {"do_lower_case": False}, "do_lower_case": True},
        {"config_kwargs": {"num_hidden_layers": 1, "layer_norm_eps": 0.1}},
        {"model_args": {"attn_implementation": "eager"}, "unpad_inputs": False},
    ],
)
def test_transformer_module_settings_are_applied(pipeline, settings):
    edit_json(pipeline / SETTINGS_FILE, **settings)
    assert_embeddings_match(pipeline)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"processing_kwargs": {"text": {"is_split_into_words": True}}}, "is_split_into_words"),
        ({"processing_kwargs": {"text": {"padding": "max_length"}}}, "padding.*include_prompt"),
        ({"model_kwargs": {"variant": "fp16"}}, "variant"),
        ({"config_args": {"is_decoder": True}}, "is_decoder"),
        ({"config_args": {"hidden_act": "xielu"}}, "xielu"),
        ({"tokenizer_args": {"tokenizer_file": "other.json"}}, "tokenizer_file"),
        ({"tokenizer_name_or_path": "other"}, "tokenizer_name_or_path"),
        ({"transformer_task": "fill-mask"}, "transformer_task"),
        ({"query_expansion": {"length": 8}}, "query_expansion"),
    ],
)
def test_unsupported_module_settings_are_rejected(pipeline, settings, message):
    edit_json(pipeline / SETTINGS_FILE, **settings)
    with pytest.raises(ValueError, match=message):
        gnomon.Embedder(pipeline)


def test_disabled_truncation_encodes_up_to_the_position_count(pipeline):
    edit_json(pipeline / SETTINGS_FILE, processing_kwargs={"text": {"truncation": False}})
    assert_embeddings_match(pipeline, ["a b " * 15])
    with pytest.raises(ValueError, match="truncation is off"):
        gnomon.Embedder(pipeline).embed("a " * 40)
    assert gnomon.Embedder(pipeline, max_length=8).embed("a " * 40).shape == (36,)


def test_legacy_names_are_read(pipeline):
    (pipeline / SETTINGS_FILE).write_text("{}")
    (pipeline / "sentence_xlnet_config.json").write_text('{"query_length": 9}')
    (pipeline / "tokenizer_config.json").write_text('{"max_len": 12}')
    assert_embeddings_match(pipeline)


@pytest.mark.parametrize("settings", [{}, {"truncation_side": "right"}])
def test_tokenizer_json_gives_the_default_truncation_side(pipeline, settings):
    truncation = {"direction": "Left", "max_length": 5, "strategy": "OnlySecond", "stride": 0}
    edit_json(pipeline / "tokenizer.json", truncation=truncation)
    edit_json(pipeline / "tokenizer_config.json", **settings)
    assert_embeddings_match(pipeline)


def test_config_override_is_rejected_for_an_onnx_graph(pipeline):
    export_onnx(AutoModel.from_pretrained(pipeline), pipeline / "onnx/model.onnx", "token_type_ids")
    edit_json(pipeline / SETTINGS_FILE, config_kwargs={"num_hidden_layers": 1})
    with pytest.raises(ValueError, match="num_hidden_layers in config_kwargs"):
        gnomon.Embedder(pipeline, engine="onnx")


def test_transformers_weights_selects_the_file_and_the_fingerprint(pipeline):
    original_fingerprint = gnomon.Embedder(pipeline).fingerprint()
    tensors = {
        name: 0.9 * tensor for name, tensor in load_file(pipeline / "model.safetensors").items()
    }
    save_file(tensors, pipeline / "tuned.safetensors", metadata={"format": "pt"})
    edit_json(pipeline / "config.json", transformers_weights="tuned.safetensors")
    assert_embeddings_match(pipeline)
    assert gnomon.Embedder(pipeline).fingerprint() != original_fingerprint


@pytest.mark.parametrize("key", ["is_causal", "quantization_config", "configuration_files"])
def test_unsupported_config_keys_are_rejected(editable_bert, key):
    edit_json(editable_bert / "config.json", **{key: True})
    with pytest.raises(ValueError, match=key):
        gnomon.Embedder(editable_bert)


def test_distilbert_reads_size_aliases_but_not_layer_norm_eps(editable_bert):
    make_random_model(AutoModel, "distilbert", vocab_size=60).save_pretrained(editable_bert)
    edit_json(editable_bert / "config.json", layer_norm_eps=0.1, num_hidden_layers=1)
    assert_embeddings_match(editable_bert)


def test_modules_follow_their_input_and_output_names(tiny_bert, tmp_path):
    save_pipeline(
        tiny_bert,
        tmp_path,
        modules.Dense(36, 8, module_output_name="projected"),
        modules.Dense(36, 1, module_output_name="scores"),
        modules.Dense(8, 5, module_input_name="projected", module_output_name="sentence_embedding"),
        modules.Normalize(module_input_name="token_embeddings"),
    )
    assert_embeddings_match(tmp_path)
    edit_json(tmp_path / "2_Dense/config.json", module_input_name="token_embeddings")
    with pytest.raises(ValueError, match='module_input_name "token_embeddings"'):
        gnomon.Embedder(tmp_path)


def test_activation_outside_torch_is_rejected(tiny_bert, tmp_path):
    save_pipeline(tiny_bert, tmp_path, modules.Dense(36, 8))
    edit_json(tmp_path / "2_Dense/config.json", activation_function="custom.Tanh")
    with pytest.raises(ValueError, match=r"activation_function is \"custom\.Tanh"):
        gnomon.Embedder(tmp_path)


@pytest.mark.parametrize(
    "settings",
    [
        {"processing_kwargs": {"text": {"truncation": "only_second"}}},
        {"processing_kwargs": {"text": {"return_token_type_ids": False}}},
        {"processor_kwargs": {"truncation_side": "left"}},
    ],
)
def test_reranker_settings_are_applied(editable_bert, settings):
    model = make_random_model(
        AutoModelForSequenceClassification, "bert", vocab_size=60, num_labels=1
    )
    model.save_pretrained(editable_bert)
    CrossEncoder(str(editable_bert), max_length=24).save(
        str(editable_bert), create_model_card=False
    )
    edit_json(editable_bert / SETTINGS_FILE, **settings)
    query = "where is the brown fox"
    expected = CrossEncoder(str(editable_bert)).predict([(query, text) for text in TEXTS])
    actual = gnomon.Reranker(editable_bert, precision="f32").score(query, TEXTS)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_static_embedding_reads_only_tokenizer_json(pipeline, tmp_path):
    tokenizer = Tokenizer.from_file(str(pipeline / "tokenizer.json"))
    tokenizer.enable_truncation(6, direction="left")
    static = modules.StaticEmbedding(tokenizer, embedding_dim=8)
    SentenceTransformer(modules=[static]).save(str(tmp_path), create_model_card=False)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False}))
    assert_embeddings_match(tmp_path)


def test_tokenizer_json_is_used_as_is_if_the_default_class_is_incompatible(editable_bert):
    """BertTokenizer would append [CLS] and [SEP] beyond the embedding table."""
    (editable_bert / "tokenizer_config.json").unlink()
    path = editable_bert / "tokenizer.json"
    path.write_text(path.read_text().replace("[CLS]", "<s>").replace("[SEP]", "</s>"))
    expected = gnomon.Embedder(editable_bert, tokenizer=gnomon.Tokenizer(path)).embed("cats")
    np.testing.assert_array_equal(gnomon.Embedder(editable_bert).embed("cats"), expected)
