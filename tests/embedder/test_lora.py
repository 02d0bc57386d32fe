"""LoRA adapters, against sentence-transformers on weights that PyTorch has merged."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoModel, AutoModelForSequenceClassification

import gnomon
from graphs import export_onnx
from support import edit_json

TEXTS = ["a", "The quick brown fox", "jumps over the lazy dog"]
RANK, ALPHA = 4, 6


def write_adapter(model, output_directory, target_modules, **settings):
    """Saves a random adapter in PEFT's format, and merges it into `model`."""
    torch.manual_seed(1)
    scale = ALPHA / (RANK**0.5 if settings.get("use_rslora") else RANK)
    tensors = {}
    for name, module in model.named_modules():
        scope = f"base_model.model.{name}"
        if name in settings.get("modules_to_save", []):
            tensors |= {f"{scope}.{key}": value for key, value in module.state_dict().items()}
        if name.split(".")[-1] not in target_modules:
            continue
        weight = module.weight.data
        is_embedding = isinstance(module, torch.nn.Embedding)
        output_size, input_size = weight.T.shape if is_embedding else weight.shape
        a, b = 0.2 * torch.randn(RANK, input_size), 0.2 * torch.randn(output_size, RANK)
        if is_embedding:
            tensors |= {f"{scope}.lora_embedding_A": a, f"{scope}.lora_embedding_B": b}
            weight += scale * (b @ a).T
            continue
        tensors |= {f"{scope}.lora_A.weight": a, f"{scope}.lora_B.weight": b}
        weight += scale * b @ a
        if settings.get("use_dora"):
            magnitudes = tensors[f"{scope}.lora_magnitude_vector"] = torch.rand(output_size) + 0.5
            weight *= (magnitudes / weight.norm(dim=1))[:, None]
        if settings.get("bias") == "lora_only":
            module.bias.data = tensors[f"{scope}.base_layer.bias"] = torch.randn(output_size)
    save_file(tensors, output_directory / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA, "rank_pattern": {}}
    config |= {"target_modules": target_modules, **settings}
    (output_directory / "adapter_config.json").write_text(json.dumps(config))


def save_merged_model(model, tokenizer_directory, output_directory):
    shutil.copytree(tokenizer_directory, output_directory)
    model.save_pretrained(output_directory)
    return str(output_directory)


def remove_base_model(directory):
    (directory / "config.json").unlink()
    (directory / "model.safetensors").unlink()


@pytest.mark.parametrize(
    ("target_modules", "settings"),
    [
        (["query", "dense"], {}),
        (["value", "word_embeddings"], {"use_rslora": True}),
        (["key", "dense"], {"use_dora": True, "bias": "lora_only"}),
    ],
)
def test_adapter_is_merged(tiny_bert, editable_bert, tmp_path, target_modules, settings):
    model = AutoModel.from_pretrained(tiny_bert)
    write_adapter(model, editable_bert, target_modules, **settings)
    merged_directory = save_merged_model(model, tiny_bert, tmp_path / "merged")
    expected = SentenceTransformer(merged_directory, device="cpu").encode(TEXTS)
    actual = gnomon.Embedder(editable_bert, precision="f32").embed(TEXTS)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_adapter_supplies_the_classifier_for_a_separate_base(tiny_bert, editable_bert, tmp_path):
    model = AutoModelForSequenceClassification.from_pretrained(tiny_bert, num_labels=1)
    model.classifier.weight.data.normal_()
    settings = {"task_type": "SEQ_CLS", "modules_to_save": ["classifier"]}
    write_adapter(
        model, editable_bert, ["dense"], base_model_name_or_path=str(tiny_bert), **settings
    )
    remove_base_model(editable_bert)
    reference = CrossEncoder(save_merged_model(model, tiny_bert, tmp_path / "merged"))
    expected = reference.predict([("fox", text) for text in TEXTS])
    actual = gnomon.Reranker(editable_bert, precision="f32").score("fox", TEXTS)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_fingerprint_covers_the_adapter_its_scale_and_the_base(tiny_bert, editable_bert, tmp_path):
    base_directory = shutil.copytree(tiny_bert, tmp_path / "base")
    fingerprints = [gnomon.Embedder(base_directory).fingerprint()]
    model = AutoModel.from_pretrained(tiny_bert)
    write_adapter(model, editable_bert, ["value"], base_model_name_or_path=str(base_directory))
    remove_base_model(editable_bert)
    fingerprints.append(gnomon.Embedder(editable_bert).fingerprint())
    edit_json(editable_bert / "adapter_config.json", lora_alpha=1)
    fingerprints.append(gnomon.Embedder(editable_bert).fingerprint())
    for path in (editable_bert / "adapter_model.safetensors", base_directory / "model.safetensors"):
        save_file({name: 2 * tensor for name, tensor in load_file(path).items()}, path)
        fingerprints.append(gnomon.Embedder(editable_bert).fingerprint())
    assert len(set(fingerprints)) == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"peft_type": "IA3"}, "peft_type.*IA3"),
        ({"alpha_pattern": {"value": 1}}, "alpha_pattern"),
        ({"init_lora_weights": "pissa"}, "init_lora_weights"),
        ({"target_modules": ["query"]}, "target_modules does not select"),
        ({"r": 3}, "has shape"),
    ],
)
def test_unsupported_adapter_is_rejected(editable_bert, settings, message):
    write_adapter(AutoModel.from_pretrained(editable_bert), editable_bert, ["value"])
    edit_json(editable_bert / "adapter_config.json", **settings)
    with pytest.raises(ValueError, match=message):
        gnomon.Embedder(editable_bert)


def test_adapter_that_cannot_be_applied_is_rejected(editable_bert):
    model = AutoModel.from_pretrained(editable_bert)
    write_adapter(model, editable_bert, ["absent"])
    with pytest.raises(ValueError, match="no LoRA tensor"):
        gnomon.Embedder(editable_bert)
    export_onnx(model, editable_bert / "onnx/model.onnx", "token_type_ids")
    with pytest.raises(ValueError, match="adapter cannot be applied to the ONNX graph"):
        gnomon.Embedder(editable_bert, engine="onnx")
