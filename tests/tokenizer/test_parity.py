"""Parity of published tokenizers with their references. GNOMON_THOROUGH=1 disables sampling."""

import json
import os
import random

import pytest
import sentencepiece
import tiktoken
import tokenizers
from tiktoken.load import load_tiktoken_bpe
from tiktoken_ext import openai_public
from transformers import AutoTokenizer

import gnomon
from support import get_corpus_path
from tokenizer_files import (
    BERTS,
    GPT2,
    HUB_TOKENIZERS,
    LOCAL_TOKENIZERS,
    MPNET,
    ROBERTA,
    T5,
    XLMR,
    assert_same_encodings,
    assert_same_ids,
    get_test_texts,
    get_tokenizer_path,
    load_reference,
    load_with_reference,
    read_tokenizer_json,
)

THOROUGH = bool(os.environ.get("GNOMON_THOROUGH"))
parametrize_corpus_kind = pytest.mark.parametrize("corpus_kind", ["real", "scalars", "random"])


def sample_added_tokens(reference):
    contents = [token.content for token in reference.get_added_tokens_decoder().values()]
    return contents[:4] + contents[-4:]


def get_texts_with_added_tokens(reference, corpus_kind):
    return get_test_texts(
        corpus_kind, [*sample_added_tokens(reference), "x" * 50, "-------"], THOROUGH
    )


@parametrize_corpus_kind
@pytest.mark.parametrize("name", HUB_TOKENIZERS + LOCAL_TOKENIZERS)
def test_tokenizer_json(name, corpus_kind):
    reference = load_reference(name)
    assert_same_encodings(
        gnomon.Tokenizer(get_tokenizer_path(name)),
        reference,
        get_texts_with_added_tokens(reference, corpus_kind),
    )


@pytest.mark.parametrize("name", HUB_TOKENIZERS + LOCAL_TOKENIZERS)
def test_random_ids_decode_as_in_the_reference(name):
    reference, tokenizer = load_reference(name), gnomon.Tokenizer(get_tokenizer_path(name))
    generator = random.Random(0)
    vocabulary_size = reference.get_vocab_size()
    assert tokenizer.vocabulary_size == vocabulary_size
    for _ in range(2000):
        ids = generator.choices(
            range(generator.choice([300, vocabulary_size])), k=generator.randrange(1, 6)
        )
        assert tokenizer.decode(ids) == reference.decode(ids, skip_special_tokens=False)
        assert tokenizer.id_to_token(ids[0]) == reference.id_to_token(ids[0])
        assert tokenizer.token_to_id(tokenizer.id_to_token(ids[0])) == ids[0]


@parametrize_corpus_kind
@pytest.mark.parametrize("normalized", [False, True])
def test_llama_2_pipeline_without_pre_tokenizer(tmp_path, corpus_kind, normalized):
    tokenizer_json = read_tokenizer_json("mistral-v1")
    tokenizer_json["pre_tokenizer"] = None
    normalizers = [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    tokenizer_json["normalizer"] = {"type": "Sequence", "normalizers": normalizers}
    for token in tokenizer_json["added_tokens"]:
        token["normalized"] = normalized
    tokenizer, reference = load_with_reference(tokenizer_json, tmp_path)
    assert_same_encodings(tokenizer, reference, get_texts_with_added_tokens(reference, corpus_kind))


@pytest.mark.parametrize(
    ("name", "file"),
    [
        *((name, "vocab.txt") for name in BERTS),
        (MPNET, "vocab.txt"),
        (GPT2, "vocab.json"),
        (ROBERTA, "vocab.json"),
    ],
)
def test_vocabulary_files_match_tokenizer_json(name, file):
    for companion_file in ["tokenizer_config.json", "config.json"] + ["merges.txt"] * (
        file == "vocab.json"
    ):
        get_tokenizer_path(name, companion_file)
    reference = load_reference(name)
    # Among MPNet's files, only tokenizer.json marks <unk> as special.
    added_tokens = [
        token for token in sample_added_tokens(reference) if (name, token) != (MPNET, "<unk>")
    ]
    assert_same_encodings(
        gnomon.Tokenizer(get_tokenizer_path(name, file)),
        reference,
        get_test_texts("random", added_tokens),
    )


@parametrize_corpus_kind
def test_qwen_from_vocabulary_and_merges(corpus_kind):
    directory = get_corpus_path("tokenizers/qwen")
    reference = AutoTokenizer.from_pretrained(directory).backend_tokenizer
    assert_same_encodings(
        gnomon.Tokenizer(directory), reference, get_texts_with_added_tokens(reference, corpus_kind)
    )


@parametrize_corpus_kind
@pytest.mark.parametrize("name", ["cl100k_base", "o200k_base", "qwen"])
def test_rank_files(name, corpus_kind, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    path = get_tokenizer_path("qwen" if name == "qwen" else "tiktoken", f"{name}.tiktoken")
    monkeypatch.setattr(
        openai_public, "load_tiktoken_bpe", lambda *_, **__: load_tiktoken_bpe(path)
    )
    texts = get_test_texts(
        corpus_kind, ["<|endoftext|>", "<|im_end|>", "<|endofprompt|>"], THOROUGH
    )
    if name == "qwen":
        backend = AutoTokenizer.from_pretrained(
            get_corpus_path("tokenizers/qwen")
        ).backend_tokenizer
        split = json.loads(backend.pre_tokenizer.__getstate__())["pretokenizers"][0]
        # gnomon reads these from the tokenizer_config.json beside the rank file.
        added_tokens = backend.get_added_tokens_decoder()
        special_tokens = {token.content: token_id for token_id, token in added_tokens.items()}
        reference = tiktoken.Encoding(
            name,
            pat_str=split["pattern"]["Regex"],
            mergeable_ranks=load_tiktoken_bpe(path),
            special_tokens=special_tokens,
        )
        texts = list(map(tokenizers.normalizers.NFC().normalize_str, texts))
    else:
        reference = tiktoken.Encoding(**getattr(openai_public, name)())
    tokenizer = gnomon.Tokenizer(path)
    ids = [reference.encode(text, allowed_special="all") for text in texts]
    assert_same_ids(tokenizer, texts, ids)
    assert list(map(tokenizer.decode, ids)) == texts


def assert_same_as_sentencepiece(path, texts):
    reference = sentencepiece.SentencePieceProcessor(model_file=str(path))
    tokenizer = gnomon.Tokenizer(path)
    ids = reference.encode(texts)
    assert_same_ids(tokenizer, texts, ids)
    for text in sorted(texts, key=len):
        expected_offsets = reference.encode(text, return_type="offset_mapping")["offsets"]
        assert tokenizer.encode_with_offsets(text).offsets == list(map(tuple, expected_offsets)), (
            ascii(text[:99])
        )
    rows_without_unk = [row for row in ids if reference.unk_id() not in row]
    assert list(map(tokenizer.decode, rows_without_unk)) == [
        reference.decode(row) for row in rows_without_unk
    ]


@parametrize_corpus_kind
@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("mistral-v1", "tokenizer.model"),
        ("mistral-v3", "tokenizer.model"),
        ("xlnet", "spiece.model"),
        (T5, "spiece.model"),
        (XLMR, "sentencepiece.bpe.model"),
    ],
)
def test_sentencepiece_models(tmp_path, name, file, corpus_kind):
    (tmp_path / file).symlink_to(get_tokenizer_path(name, file))
    added_tokens = [
        "<s>",
        "<unk>",
        "<eop>",
        "[INST]",
        "[REFERENCE_DOC_1]",
        "<0x41>",
        "test.........",
    ]
    texts = get_test_texts(corpus_kind, added_tokens, THOROUGH)
    assert_same_as_sentencepiece(tmp_path / file, [*texts, " ".join(texts[:300])])


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
@pytest.mark.parametrize(
    "options",
    [
        {"byte_fallback": True, "user_defined_symbols": ["<x>", "ﬁ", "▁the"]},
        {
            "add_dummy_prefix": False,
            "remove_extra_whitespaces": False,
            "split_by_whitespace": False,
        },
        {"treat_whitespace_as_suffix": True, "normalization_rule_name": "nmt_nfkc_cf"},
    ],
    ids=["symbols", "spaces", "suffix"],
)
def test_sentencepiece_options(tmp_path, model_type, options):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(
            " ".join(path.read_text().split()[:200])
            for path in sorted(get_corpus_path("data/books").iterdir())
        ),
        model_prefix=tmp_path / "m",
        model_type=model_type,
        vocab_size=600,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    texts = get_test_texts("random", ["<x>", " of the ", "and"])
    reference = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "m.model"))
    assert_same_ids(gnomon.Tokenizer(tmp_path / "m.model"), texts, reference.encode(texts))
