"""Pretrained models against sentence-transformers. GNOMON_THOROUGH=1 runs all of them (3 GB)."""

import inspect
import os
import textwrap

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer

import gnomon
from support import LANGUAGES, load_xquad

THOROUGH = bool(os.environ.get("GNOMON_THOROUGH"))
# test_minilm.py covers BERT with WordPiece.
SAMPLE_MODELS = [
    "sentence-transformers/all-mpnet-base-v2",  # MPNet, WordPiece
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",  # BERT, Unigram
    "FacebookAI/roberta-base",  # RoBERTa, byte-level BPE
]
ALL_MODELS = [
    *SAMPLE_MODELS,
    "sentence-transformers/all-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
    "FacebookAI/xlm-roberta-base",
]
GRANITE_MODELS = [
    "ibm-granite/granite-embedding-small-english-r2",
    "ibm-granite/granite-embedding-97m-multilingual-r2",
]
# Nine paragraphs exceed every model's max_length. One exceeds MPNet's max_distance of 128 tokens.
PARAGRAPH_COUNT = 9 if THOROUGH else 1


def assert_each_precision_is_accurate(name, reference, texts):
    expected = reference.encode(texts, batch_size=1, normalize_embeddings=True)

    def embed_texts(precision):
        return gnomon.Embedder(name, precision=precision, normalize=True).embed(texts)

    np.testing.assert_allclose(embed_texts("f32"), expected, atol=1e-5)
    assert (embed_texts("auto") * expected).sum(1).min() >= 0.9999
    assert (embed_texts("int8") * expected).sum(1).mean() >= 0.995


@pytest.mark.parametrize("name", ALL_MODELS if THOROUGH else SAMPLE_MODELS)
def test_vectors_match_in_each_precision(name):
    long_text = " ".join(load_xquad("en")[:PARAGRAPH_COUNT])
    texts = ["", long_text, *(load_xquad(language)[-1] for language in LANGUAGES)]
    assert_each_precision_is_accurate(name, SentenceTransformer(name, device="cpu"), texts)


@pytest.fixture(scope="module", params=GRANITE_MODELS)
def granite(request):
    """The model's name and its reference, whose default dtype would be the file's bfloat16."""
    model_kwargs = {"dtype": torch.float32}
    return request.param, SentenceTransformer(
        request.param, device="cpu", model_kwargs=model_kwargs
    )


def create_english_text(tokenizer, token_count):
    """Returns a text of `token_count` tokens, including the two special tokens."""
    text = " ".join(load_xquad("en")[:100])
    encoding = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    return text[: encoding["offset_mapping"][token_count - 3][1]]


def test_granite_vectors_match_in_each_precision(granite):
    name, reference = granite
    texts = [
        "",
        *(load_xquad(language)[-1] for language in LANGUAGES),
        *(load_xquad(language)[0][:100] for language in LANGUAGES),
        inspect.getsource(textwrap.indent),
        create_english_text(reference.tokenizer, 1000),
    ]
    assert_each_precision_is_accurate(name, reference, texts)


@pytest.mark.skipif(not THOROUGH, reason="GNOMON_THOROUGH is not set")
def test_granite_vectors_match_at_8192_tokens(granite):
    name, reference = granite
    text = create_english_text(reference.tokenizer, 8192)
    assert_each_precision_is_accurate(name, reference, [text])
