"""Published tokenizer files, and assertions that compare gnomon with `tokenizers`."""

import json
from functools import cache

import numpy as np
import tokenizers
from huggingface_hub import hf_hub_download

import gnomon
from support import (
    LANGUAGES,
    MINILM,
    ROOT,
    generate_random_texts,
    generate_unicode_texts,
    get_corpus_path,
    load_book_paragraphs,
    load_xquad,
)

GPT2 = "openai-community/gpt2"
ROBERTA = "FacebookAI/roberta-base"
BERT = "google-bert/bert-base-uncased"
BERTS = [BERT, "google-bert/bert-base-cased", "google-bert/bert-base-multilingual-cased"]
T5 = "google-t5/t5-small"
XLMR = "FacebookAI/xlm-roberta-base"
MPNET = "sentence-transformers/all-mpnet-base-v2"
HUB_TOKENIZERS = [GPT2, ROBERTA, *BERTS, T5, XLMR, MPNET, MINILM]
LOCAL_TOKENIZERS = ["clip", "gpt-neox", "mistral-v1", "mistral-v3", "whisper", "xlnet"]


def get_tokenizer_path(name, file="tokenizer.json"):
    return (
        hf_hub_download(name, file)
        if "/" in name
        else str(get_corpus_path(f"tokenizers/{name}/{file}"))
    )


def read_tokenizer_json(name):
    with open(get_tokenizer_path(name)) as file:
        return json.load(file)


def disable_padding_and_truncation(reference):
    reference.no_padding()
    reference.no_truncation()
    return reference


@cache
def load_reference(name):
    return disable_padding_and_truncation(tokenizers.Tokenizer.from_file(get_tokenizer_path(name)))


def load_with_reference(tokenizer_json, directory):
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer_json))
    return gnomon.Tokenizer(directory), disable_padding_and_truncation(
        tokenizers.Tokenizer.from_str(json.dumps(tokenizer_json))
    )


def read_source_files():
    return [
        path.read_text()
        for path in sorted(ROOT.glob("*/*/*"))
        if path.suffix in (".cpp", ".py") and path.parts[-3] in ("src", "tests", "apps")
    ]


def get_test_texts(corpus_kind, added_tokens, thorough=False):
    """Returns the entire corpus if `thorough` is true, and otherwise a strided sample."""
    stride = 1 if thorough else 12
    if corpus_kind == "real":
        lines = load_book_paragraphs() + [
            text for language in LANGUAGES for text in load_xquad(language)
        ]
        return [*lines[::stride], "\n\n".join(lines[:300]), *read_source_files()[::stride]]
    if corpus_kind == "scalars":
        return generate_unicode_texts()[:: stride + (not thorough)]
    return generate_random_texts(12000 // stride, added_tokens)


def assert_same_ids(tokenizer, texts, expected):
    batch = tokenizer.encode_batch(texts)
    lengths_match = np.array_equal(np.diff(batch.offsets), [len(ids) for ids in expected])
    if lengths_match and batch.ids.tolist() == [i for ids in expected for i in ids]:
        return
    for text, actual, expected_ids in sorted(
        zip(texts, batch, expected, strict=True), key=lambda row: len(row[0])
    ):
        assert actual.tolist() == expected_ids, ascii(text[:300])


def assert_same_encodings(tokenizer, reference, texts):
    """Compares ids, offsets and decoded text."""
    texts = sorted(texts, key=len)
    encodings = reference.encode_batch(texts)
    ids = [encoding.ids for encoding in encodings]
    assert_same_ids(tokenizer, texts, ids)
    for text, expected in zip(texts, encodings, strict=True):
        actual = tokenizer.encode_with_offsets(text)
        assert (actual.ids, actual.offsets) == (expected.ids, expected.offsets), ascii(text[:300])
    for skip in (False, True):
        decoded = reference.decode_batch(ids, skip_special_tokens=skip)
        assert [tokenizer.decode(row, skip) for row in ids] == decoded
