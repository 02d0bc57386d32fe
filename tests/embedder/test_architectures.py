"""Each native architecture, with random weights and a real tokenizer, against the reference."""

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer

import gnomon
from graphs import l2_normalize, make_random_model, write_vocabulary
from support import edit_json, measure_peak_memory
from tokenizer_files import BERT, MPNET, ROBERTA, XLMR

TEXTS = ["", "A short one.", "Привет, мир. 你好", "a <pad> b [PAD] c", "One more word, " * 100]
TOKENIZER_BY_MODEL_TYPE = {
    "bert": BERT,
    "distilbert": BERT,
    "roberta": ROBERTA,
    "xlm-roberta": XLMR,
    "mpnet": MPNET,
}


def save_model(model_type, output_directory, model_class=AutoModel, **save_options):
    tokenizer = AutoTokenizer.from_pretrained(
        TOKENIZER_BY_MODEL_TYPE[model_type], model_max_length=200
    )
    tokenizer.save_pretrained(output_directory)
    make_random_model(model_class, model_type, vocab_size=len(tokenizer)).save_pretrained(
        output_directory, **save_options
    )


@pytest.mark.parametrize("model_type", TOKENIZER_BY_MODEL_TYPE)
@pytest.mark.parametrize(
    "options",
    [{}, {"model_class": AutoModelForMaskedLM, "max_shard_size": "1MB"}],
    ids=["single file", "sharded, with an MLM head"],
)
def test_vectors_match_sentence_transformers(tmp_path, model_type, options):
    save_model(model_type, tmp_path, **options)
    assert (tmp_path / "model.safetensors").exists() != bool(options)
    embedder = gnomon.Embedder(tmp_path, precision="f32")
    actual = embedder.embed(TEXTS)
    np.testing.assert_allclose(
        actual, SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS), atol=1e-5
    )
    assert np.array_equal(actual, [embedder.embed(text) for text in TEXTS])


def test_max_length_excludes_the_position_offset(tmp_path):
    save_model("roberta", tmp_path)
    edit_json(tmp_path / "tokenizer_config.json", model_max_length=10**30)
    assert gnomon.Embedder(tmp_path).max_length == 200
    with pytest.raises(ValueError, match="201.*200"):
        gnomon.Embedder(tmp_path, max_length=201)


def test_memory_is_linear_in_sequence_length(tmp_path):
    length = 8192
    make_random_model(AutoModel, "bert", max_position_embeddings=length).save_pretrained(tmp_path)
    write_vocabulary(tmp_path)
    short_text_bytes, long_text_bytes = (
        measure_peak_memory(
            "embed", "-", "-m", tmp_path, "-o", tmp_path / "out.npy", stdin=b"a " * word_count
        )
        for word_count in (1, length)
    )
    assert long_text_bytes - short_text_bytes < length * length


def test_stored_padding_and_truncation_are_ignored(editable_bert):
    expected = gnomon.Embedder(editable_bert).embed(TEXTS)
    tokenizer = Tokenizer.from_file(str(editable_bert / "tokenizer.json"))
    tokenizer.enable_padding(length=16)
    tokenizer.enable_truncation(20)
    tokenizer.save(str(editable_bert / "tokenizer.json"))
    assert np.array_equal(gnomon.Embedder(editable_bert).embed(TEXTS), expected)


@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_vectors_are_accurate_when_activations_overflow_float16(tmp_path, precision):
    model = make_random_model(AutoModel, "bert")
    model.encoder.layer[0].intermediate.dense.weight.data *= 1e6
    model.encoder.layer[0].output.dense.weight.data /= 1e6
    model.save_pretrained(tmp_path)
    ids = [2, 7, 9, 30, 3]
    vector = gnomon.Embedder(tmp_path, precision=precision, normalize=True).embed_ids(ids)
    assert vector @ l2_normalize(model(torch.tensor([ids]))[0][0].mean(0).detach().numpy()) > 0.995


def test_shard_outside_the_model_directory_is_rejected(editable_bert):
    (editable_bert / "model.safetensors").rename(editable_bert.parent / "outside")
    (editable_bert / "model.safetensors.index.json").write_text(
        '{"weight_map": {"a": "../outside"}}'
    )
    with pytest.raises(ValueError, match="outside its directory"):
        gnomon.Embedder(editable_bert)
    (editable_bert / "model.safetensors.index.json").write_text('{"weight_map": {"a": "link"}}')
    (editable_bert / "link").symlink_to("../outside")
    with pytest.raises(ValueError, match="link to outside its directory"):
        gnomon.Embedder(editable_bert)
