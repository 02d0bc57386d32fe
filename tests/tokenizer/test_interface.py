"""Tokenizer API behavior and error handling that the parity tests do not cover."""

import json
import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import tokenizers

import gnomon
from support import generate_random_texts, get_cli_error, get_cli_output, run_cli
from tokenizer_files import (
    BERT,
    GPT2,
    ROBERTA,
    T5,
    get_tokenizer_path,
    load_reference,
    load_with_reference,
    read_tokenizer_json,
)

TEXTS = generate_random_texts(300)


@cache
def load_tokenizer(name):
    return gnomon.Tokenizer(get_tokenizer_path(name))


def test_byte_level_round_trips_any_text_and_any_bytes():
    gpt2, generator = load_tokenizer(GPT2), random.Random(0)
    assert [gpt2.decode(gpt2.encode(text)) for text in TEXTS] == TEXTS
    for _ in range(500):
        data = generator.randbytes(generator.randrange(200))
        assert gpt2.decode_bytes(gpt2.encode(data)) == data
        assert gpt2.decode(gpt2.encode(data)) == data.decode(errors="replace")


@pytest.mark.parametrize("name", [BERT, T5, "mistral-v1"])
def test_non_byte_level_models_encode_invalid_utf8_as_replacement_characters(name):
    generator = random.Random(0)
    for _ in range(300):
        data = generator.randbytes(20)
        assert load_tokenizer(name).encode(data) == load_tokenizer(name).encode(
            data.decode(errors="replace")
        )


def test_byte_fallback_replaces_each_byte_of_an_invalid_run():
    mistral = load_tokenizer("mistral-v1")
    ids = [mistral.token_to_id(piece) for piece in ("<0xC3>", "<0x28>")]
    assert (mistral.decode(ids), mistral.decode_bytes(ids)) == ("\ufffd\ufffd", b"\xc3(")


def test_added_token_decodes_verbatim():
    get_tokenizer_path(GPT2, "merges.txt")  # Downloads it to the directory of vocab.json.
    tokenizer = gnomon.Tokenizer(
        get_tokenizer_path(GPT2, "vocab.json"), special_tokens={"ček": 60000}
    )
    assert tokenizer.decode(tokenizer.encode("a ček")) == "a ček"
    with pytest.raises(ValueError, match="59999"):
        tokenizer.decode([64, 59999, 64])


@pytest.mark.parametrize("invalid_id", [-1, 50257, 2**31, 2**70])
def test_invalid_id_is_rejected(invalid_id):
    for ids in ([invalid_id], [1, invalid_id, 1], np.array([1, invalid_id])):
        with pytest.raises(ValueError, match=str(invalid_id)):
            load_tokenizer(GPT2).decode(ids, skip_special_tokens=True)


@pytest.mark.parametrize("name", [GPT2, BERT, T5, "mistral-v1", "clip"])
@pytest.mark.parametrize("skip_special_tokens", [False, True])
def test_stream_decoder_output_matches_decode(name, skip_special_tokens):
    tokenizer = load_tokenizer(name)
    stream = gnomon.StreamDecoder(tokenizer, skip_special_tokens)
    for text in generate_random_texts(300, ["</s>" * 20, " " * 30]):
        ids = tokenizer.encode(text)
        assert "".join(map(stream.step, ids)) == tokenizer.decode(ids, skip_special_tokens)
        assert stream.finish() == ""


def test_stream_decoder_buffers_incomplete_character():
    stream = gnomon.StreamDecoder(load_tokenizer(GPT2))
    assert [stream.step(i) for i in load_tokenizer(GPT2).encode(b"a \xf0\x9f")] == ["a", " "]
    assert stream.finish() == "\ufffd"


@pytest.mark.parametrize("name", [BERT, ROBERTA])
@pytest.mark.parametrize(
    ("strategy", "side"),
    list(product(["longest_first", "only_first", "only_second"], ["right", "left"])),
)
def test_truncation_and_padding_match_the_reference(name, strategy, side):
    reference = tokenizers.Tokenizer.from_file(get_tokenizer_path(name))
    pad_id = reference.token_to_id("[PAD]" if name == BERT else "<pad>")
    reference.enable_padding(direction=side, pad_id=pad_id, pad_to_multiple_of=4)
    short_texts, long_texts = ["a", "b c", ""] * 30, TEXTS[:90]
    cases = {
        "longest_first": (long_texts, TEXTS[90:180]),
        "only_first": (long_texts, short_texts),
        "only_second": (short_texts, long_texts),
    }
    first_texts, second_texts = cases[strategy]
    for max_length, pairs in product([10, 11, 30], [second_texts, None]):
        reference.enable_truncation(max_length, strategy=strategy, direction=side)
        expected = reference.encode_batch(
            list(zip(first_texts, pairs, strict=True)) if pairs else first_texts
        )
        encoder = gnomon.BatchEncoder(
            load_tokenizer(name),
            max_length=max_length,
            truncation=strategy,
            truncation_side=side,
            padding_side=side,
            pad_to_multiple_of=4,
        )
        batch = encoder.encode(first_texts, pairs)
        for field in ("ids", "attention_mask", "type_ids"):
            assert getattr(batch, field).tolist() == [getattr(row, field) for row in expected]


@pytest.mark.parametrize("name", [BERT, ROBERTA])
def test_overflow_windows_match_the_reference(name):
    reference = tokenizers.Tokenizer.from_file(get_tokenizer_path(name))
    pad_id = reference.token_to_id("[PAD]" if name == BERT else "<pad>")
    reference.enable_padding(pad_id=pad_id, length=16)
    short_texts, long_texts = ["a", "b c", ""] * 6, [text[:80] for text in TEXTS[:36]]
    cases = [
        ("longest_first", long_texts, None),
        ("longest_first", long_texts[:18], long_texts[18:]),
        ("only_first", long_texts[:18], short_texts),
        ("only_second", short_texts, long_texts[:18]),
    ]
    for (strategy, texts, pairs), side, max_length, stride in product(
        cases, ["right", "left"], [14, 15], [0, 3]
    ):
        reference.enable_truncation(max_length, stride=stride, strategy=strategy, direction=side)
        encodings = reference.encode_batch(list(zip(texts, pairs, strict=True)) if pairs else texts)
        expected = [
            (i, row) for i, first in enumerate(encodings) for row in (first, *first.overflowing)
        ]
        assert len(expected) > len(texts)
        encoder = gnomon.BatchEncoder(
            load_tokenizer(name),
            max_length=max_length,
            truncation=strategy,
            truncation_side=side,
            pad_to=16,
        )
        batch = pickle.loads(
            pickle.dumps(encoder.encode_with_overflow(texts, pairs, stride=stride))
        )
        assert batch.text_indices.tolist() == [i for i, _ in expected]
        for field in ("ids", "attention_mask", "type_ids"):
            assert getattr(batch, field).tolist() == [getattr(row, field) for _, row in expected]
    assert encoder.encode(texts, pairs).text_indices.tolist() == list(range(len(texts)))


@pytest.mark.parametrize(
    ("options", "stride", "pairs", "message"),
    [
        ({}, 0, None, "requires max_length"),
        ({"max_length": 8, "truncation": "off"}, 0, None, "other than off"),
        ({"max_length": 8}, -1, None, "stride"),
        ({"max_length": 8}, 8, None, "less than max_length = 8"),
        ({"max_length": 8}, 6, None, "text 1 is truncated to 6 tokens"),
        ({"max_length": 8}, 0, ["a"], r"pairs.size\(\) = 1"),
        ({"max_length": 9}, 2, ["a", "a " * 30_000], "windows of text 1"),
    ],
)
def test_invalid_overflow_options_are_rejected(options, stride, pairs, message):
    encoder = gnomon.BatchEncoder(load_tokenizer(BERT), **options)
    with pytest.raises(ValueError, match=message):
        encoder.encode_with_overflow(["a", "a " * 30_000], pairs, stride=stride)


def test_batch_is_flat_and_accepts_a_template():
    batch = load_tokenizer(BERT).encode_batch(["a b", ""], ["c", "d"], template="$B [MASK]:2 $A:1")
    assert (batch.ids.tolist(), batch.offsets.tolist()) == (
        [1039, 103, 1037, 1038, 1040, 103],
        [0, 4, 6],
    )
    assert (batch[-1].tolist(), batch.type_ids.tolist()) == ([1040, 103], [0, 2, 1, 1, 0, 2])
    assert load_tokenizer(BERT).count_tokens("a b") == 4
    assert load_tokenizer(BERT).encode_to_numpy("a b", max_length=3).tolist() == [101, 1037, 102]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 4, "truncation": "off"}, "text 1 has more"),
        ({"max_length": 1}, "special tokens alone"),
        ({"pad_to": 4}, "text 1 has 5"),
        ({"pad_to": 2**62}, "limit"),
        ({"template": "[NOPE] $A"}, "NOPE"),
        ({"template": "[CLS]"}, r"\$A once"),
    ],
)
def test_unsatisfiable_batch_options_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        gnomon.BatchEncoder(load_tokenizer(BERT), **options).encode(["a b", "a b c"])


def test_concurrent_batches_share_the_word_cache():
    tokenizer, texts = gnomon.Tokenizer(GPT2, threads=8), generate_random_texts(3000, seed=1)
    expected = [i for row in load_reference(GPT2).encode_batch_fast(texts) for i in row.ids]
    with ThreadPoolExecutor(4) as pool:
        for batch in pool.map(tokenizer.encode_batch, [texts] * 4):
            assert batch.ids.tolist() == expected


def test_bpe_built_in_memory():
    model = read_tokenizer_json(GPT2)["model"]
    tokenizer = gnomon.Tokenizer(model["vocab"], [merge.split(" ") for merge in model["merges"]])
    assert [tokenizer.encode(text) for text in TEXTS] == [
        load_tokenizer(GPT2).encode(text) for text in TEXTS
    ]
    assert tokenizer.decode(tokenizer.encode("né 中")) == "né 中"
    vocabulary = {"a": 0, "b</w>": 1, "ab</w>": 2, "?": 3}
    suffix_tokenizer = gnomon.Tokenizer(
        vocabulary, [("a", "b</w>")], end_of_word_suffix="</w>", unk_token="?"
    )
    assert (suffix_tokenizer.encode("ab xb"), suffix_tokenizer.decode([2, 0, 1])) == (
        [2, 3, 1],
        "ab ab",
    )
    with pytest.raises(TypeError, match="dropout"):
        gnomon.Tokenizer(vocabulary, [], dropout=0.1)


def test_unrecognized_rank_file_requires_a_pattern(tmp_path):
    named_path = get_tokenizer_path("tiktoken", "cl100k_base.tiktoken")
    unnamed_path = shutil.copy(named_path, tmp_path / "tokenizer.model")
    with pytest.raises(ValueError, match="requires the pattern option"):
        gnomon.Tokenizer(unnamed_path)
    assert gnomon.Tokenizer(unnamed_path, pattern="cl100k").encode("a 1234") == gnomon.Tokenizer(
        named_path
    ).encode("a 1234")
    custom_tokenizer = gnomon.Tokenizer(unnamed_path, pattern=r"\d{1,2}+")
    assert [custom_tokenizer.decode([i]) for i in custom_tokenizer.encode("a 12345")] == [
        "12",
        "34",
        "5",
    ]


TOKENIZER_FILES = [
    (BERT, ["vocab.txt"]),
    (BERT, ["tokenizer.json"]),
    (GPT2, ["vocab.json", "merges.txt"]),
    ("tiktoken", ["cl100k_base.tiktoken"]),
]


@pytest.mark.parametrize(("name", "files"), TOKENIZER_FILES)
def test_bom_and_crlf_are_ignored(tmp_path, name, files):
    for file in files:
        text = Path(get_tokenizer_path(name, file)).read_bytes()
        (tmp_path / file).write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n")
    converted, original = (
        gnomon.Tokenizer(tmp_path / files[0]),
        gnomon.Tokenizer(get_tokenizer_path(name, files[0])),
    )
    assert converted.vocabulary_size == original.vocabulary_size
    assert np.array_equal(
        converted.encode_batch(["!", *TEXTS]).ids, original.encode_batch(["!", *TEXTS]).ids
    )


@pytest.mark.parametrize(("name", "files"), [*TOKENIZER_FILES[1:], (T5, ["spiece.model"])])
def test_truncated_file_error_names_the_file(tmp_path, name, files):
    for file in files:
        shutil.copyfile(get_tokenizer_path(name, file), tmp_path / file)
    content = (tmp_path / files[-1]).read_bytes()
    for size in (0, 1, 1000, len(content) // 2, content.rfind(b"\n", 0, len(content) // 3) + 1):
        (tmp_path / files[-1]).write_bytes(content[:size])
        with pytest.raises(ValueError, match=files[-1]):
            gnomon.Tokenizer(tmp_path / files[0])


def test_added_token_with_id_int32_max_is_rejected(tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]")
    config = {"added_tokens_decoder": {2**31 - 1: {"content": ""}}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="ids must be below"):
        gnomon.Tokenizer(tmp_path)


@pytest.mark.parametrize("exponent", [2**31, 10**12])
def test_score_with_extreme_exponent_underflows_to_zero(tmp_path, exponent):
    vocabulary = f'[["a", -0.1], ["aa", -1e-{exponent}]]'
    path = tmp_path / "tokenizer.json"
    path.write_text(f'{{"model": {{"type": "Unigram", "vocab": {vocabulary}}}}}')
    assert gnomon.Tokenizer(path).encode("aa") == [1]


def make_split_config(regex):
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        *(
            ({section: {"type": "Novel"}}, f"{section}.*Novel")
            for section in ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder")
        ),
        ({"version": "2.0"}, "version"),
        ({"model": {"type": "BPE", "vocab": {}, "merges": [], "dropout": 0.1}}, "dropout"),
        ({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": ["a b"]}}, "merges"),
        ({"model": {"type": "BPE", "vocab": {"a": 2**40}, "merges": []}}, "ids must be below"),
        ({"model": {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1}}, "unk_id"),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/////w=="}}, "charsmap"),
        ({"pre_tokenizer": make_split_config("(")}, "pattern"),
        ({"pre_tokenizer": make_split_config("(a|aa)+(?=b)")}, "backtracks too much"),
    ],
)
def test_invalid_component_error_names_the_component(tmp_path, overrides, message):
    tokenizer_json = {
        "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"},
        **overrides,
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer_json))
    with pytest.raises(ValueError, match=message):
        gnomon.Tokenizer(tmp_path).encode("a" * 100)


@pytest.mark.parametrize("name", [GPT2, T5, BERT, "mistral-v1"])
def test_long_word_and_long_whitespace_run(name):
    letters = "".join(random.Random(0).choices("etaoinsh", k=50_000))
    for text in (letters, "a" * 50_000, " " * 50_000):
        assert load_tokenizer(name).encode(text) == load_reference(name).encode(text).ids


@pytest.mark.parametrize("name", [GPT2, T5, BERT])
def test_truncation_of_text_without_window_boundary(name):
    """Only a prefix is encoded, which may end inside a word, a character or an added token."""
    tokenizer, reference = load_tokenizer(name), load_reference(name)
    prefix_size = 8 * (8192 + 4)
    texts = ["中文，" * 30_000, "1, 22 " * 30_000, "x" * 200_000, "\x00" * 100_000 + "ab"]
    for suffix in ("unbelievable", "[SEP]<|endoftext|></s>", "é中文"):
        texts += [" " * (prefix_size - shift) + suffix + ", 1" * 9999 for shift in range(12)]
    for text in texts:
        expected = reference.encode(text, add_special_tokens=False).ids
        for length in (1, 4):
            assert tokenizer.encode(text, False, max_length=length) == expected[:length]


def test_stored_truncation_and_padding_are_ignored(tmp_path):
    reference = tokenizers.Tokenizer.from_file(get_tokenizer_path(BERT))
    reference.enable_truncation(4)
    reference.enable_padding(length=9)
    assert (
        len(load_with_reference(json.loads(reference.to_str()), tmp_path)[0].encode("a b c")) == 5
    )


def test_cli_tokenize_and_decode_round_trip():
    text = 'Grüße, "世界"\n\n  \x1b[0m\n'
    ids = get_cli_output("tokenize", "-m", GPT2, stdin=text.encode())
    assert get_cli_output("decode", "-m", GPT2, stdin=ids.encode()) == text
    decoded_text = get_cli_output(
        "decode", "-m", BERT, "--skip-special-tokens", stdin=b"[101, 7632, 102]\r\n"
    )
    assert decoded_text == "hi\n"
    for invalid_input in (b"[1]\n[50257]", b"[1]\n[1.5]", b"[1]\nhello", b'[1]\n{"a": 1}'):
        assert "standard input:2" in get_cli_error("decode", "-m", GPT2, stdin=invalid_input)


def test_cli_preserves_line_order_and_reports_first_invalid_line():
    text = "".join(f"line {i}\n" for i in range(20_000))
    ids = get_cli_output("tokenize", "-m", GPT2, stdin=text.encode())
    assert get_cli_output("decode", "-m", GPT2, stdin=ids.encode()) == text
    result = run_cli("decode", "-m", GPT2, stdin=(ids + "[50257]\n" * 1000).encode())
    assert b"standard input:20001: " in result.stderr


def test_vocab_txt_requires_cls_and_sep_only_to_add_special_tokens(tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\n[CLS]\ncat\n##s")
    tokenizer = gnomon.Tokenizer(tmp_path)
    assert tokenizer.encode("cats dog", add_special_tokens=False) == [2, 3, 0]
    assert tokenizer.encode_with_offsets("cat", template="[CLS] $A").ids == [1, 2]
    with pytest.raises(ValueError, match=r'"\[SEP\]" is not in the vocabulary'):
        tokenizer.encode("cat")
