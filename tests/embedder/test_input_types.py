"""Input types: texts, a custom BatchEncoder, encoded batches, token ids and hidden states."""

import numpy as np
import pytest
import torch
from sentence_transformers.sentence_transformer.modules import Pooling

import gnomon
from support import EXPORTED_MINILM

TEXTS = ["A cat sat.", "", "A rather longer text about a dog that ran."]


@pytest.fixture(scope="module", params=["native", "onnx"])
def embedder(request):
    return gnomon.Embedder(EXPORTED_MINILM, engine=request.param)


@pytest.mark.parametrize("padding", [{}, {"padding_side": "left", "pad_to": 600}])
def test_all_input_types_give_the_same_vectors(embedder, padding):
    encoder = gnomon.BatchEncoder(embedder.tokenizer, **padding)
    batch = encoder.encode(TEXTS)
    for actual in (
        embedder.embed(TEXTS, encoder=encoder),
        embedder.embed(batch),
        embedder.embed(embedder.tokenizer.encode_batch(TEXTS)),
        embedder.embed_ids(batch.ids, batch.attention_mask, batch.type_ids),
        [embedder.embed_ids(embedder.tokenizer.encode(text)) for text in TEXTS],
    ):
        np.testing.assert_allclose(actual, embedder.embed(TEXTS), atol=1e-6)


def test_custom_encoder_controls_tokenization(embedder):
    encoder = gnomon.BatchEncoder(embedder.tokenizer, max_length=4)
    np.testing.assert_allclose(
        embedder.embed(TEXTS[0], encoder=encoder), embedder.embed("A cat"), atol=1e-6
    )


def test_empty_batches_and_sequences(embedder):
    assert embedder.embed([]).shape == (0, 384)
    assert embedder.embed_ids(np.zeros((0, 5), int)).shape == (0, 384)
    assert not embedder.embed_ids([]).any()


def test_invalid_ids_are_rejected(embedder):
    with pytest.raises(ValueError, match="one value for each token"):
        embedder.embed_ids([[1, 2]], [1, 1])
    with pytest.raises(ValueError, match="must fit int32"):
        embedder.embed_ids([2**32 + 5])
    with pytest.raises(ValueError, match="513 tokens.*512"):
        embedder.embed_ids([5] * 513)


def test_exception_in_progress_callback_cancels_embedding(embedder):
    completed_counts = []

    def raise_interrupted(completed, total):
        completed_counts.append(completed)
        raise InterruptedError

    with pytest.raises(InterruptedError):
        embedder.embed(["word " * 200] * 1000, progress=raise_interrupted)
    assert completed_counts[0] < 1000


def test_unknown_or_mistyped_option_is_named_in_the_error():
    with pytest.raises(TypeError, match="no option 'max_len'"):
        gnomon.Embedder(max_len=3)
    with pytest.raises(TypeError, match="max_length cannot be 'long'"):
        gnomon.Embedder(max_length="long")


@pytest.mark.parametrize(
    "mode", ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
)
def test_pool_matches_sentence_transformers(mode):
    hidden_states = np.random.default_rng(0).standard_normal((2, 5, 7), np.float32)
    mask = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])
    features = {
        "token_embeddings": torch.tensor(hidden_states),
        "attention_mask": torch.tensor(mask),
    }
    expected = Pooling(7, mode)(features)["sentence_embedding"].numpy()
    hidden_states[1, 2:] = np.nan
    np.testing.assert_allclose(
        gnomon.pool(hidden_states, mask, mode=mode, normalize=False), expected, 1e-5
    )
    left_padded = gnomon.pool(np.roll(hidden_states[1], 3, 0), np.roll(mask[1], 3), mode=mode)
    np.testing.assert_allclose(left_padded, expected[1] / np.linalg.norm(expected[1]), 1e-5)
    with pytest.raises(ValueError, match="text 1.*NaN"):
        gnomon.pool(hidden_states, mode=mode)
