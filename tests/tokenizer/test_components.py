"""Parity of each tokenizer.json component with `tokenizers`, in small synthetic tokenizers."""

import json
import random
from itertools import product

import pytest
from tokenizers import (
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

import gnomon
from support import generate_random_texts, generate_unicode_texts, get_corpus_path
from tokenizer_files import (
    T5,
    assert_same_encodings,
    assert_same_ids,
    load_with_reference,
    read_tokenizer_json,
)

TEXTS = generate_random_texts(500, ["<x>", "ab", "``", "ーカ"])
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]


def make_byte_fallback_tokenizer():
    """Encodes each byte as one token, so that the ids expose the output of earlier stages."""
    tokens = ["?", *BYTE_PIECES]
    vocabulary = {token: i for i, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.Unigram([(token, -1.0) for token in vocabulary], 0, True))
    tokenizer.decoder = decoders.ByteFallback()
    return tokenizer


def assert_matches_reference(tokenizer, directory, texts=TEXTS):
    assert_same_encodings(*load_with_reference(json.loads(tokenizer.to_str()), directory), texts)


NORMALIZERS = [
    *(
        normalizer_class()
        for normalizer_class in (
            normalizers.NFC,
            normalizers.NFD,
            normalizers.NFKC,
            normalizers.NFKD,
        )
    ),
    *(
        normalizer_class()
        for normalizer_class in (normalizers.Lowercase, normalizers.StripAccents, normalizers.Nmt)
    ),
    normalizers.BertNormalizer(),
    normalizers.BertNormalizer(False, False, True, False),
    normalizers.ByteLevel(),
    *(normalizers.Strip(left, right) for left, right in product([False, True], repeat=2)),
    normalizers.Prepend("▁x"),
    normalizers.Replace("``", '"'),
    normalizers.Replace(Regex(" {2,}"), " "),
    normalizers.Replace(Regex(r"\s+"), ""),
    normalizers.Sequence([normalizers.NFKD(), normalizers.Lowercase(), normalizers.NFC()]),
]


@pytest.mark.parametrize("normalizer", NORMALIZERS, ids=repr)
def test_normalizers(tmp_path, normalizer):
    tokenizer = make_byte_fallback_tokenizer()
    tokenizer.normalizer = normalizer
    assert_matches_reference(tokenizer, tmp_path)


@pytest.mark.parametrize("normalizer", [*NORMALIZERS[2:8], "Precompiled"], ids=repr)
def test_normalizers_on_every_scalar(tmp_path, normalizer):
    tokenizer_json = json.loads(make_byte_fallback_tokenizer().to_str())
    tokenizer_json["normalizer"] = (
        read_tokenizer_json(T5)["normalizer"]
        if normalizer == "Precompiled"
        else json.loads(normalizer.__getstate__())
    )
    gnomon_tokenizer, reference = load_with_reference(tokenizer_json, tmp_path)
    texts = generate_unicode_texts()
    normalized = list(map(reference.normalizer.normalize_str, texts))
    assert [
        gnomon_tokenizer.decode(ids) for ids in gnomon_tokenizer.encode_batch(texts)
    ] == normalized


PRE_TOKENIZERS = [
    pre_tokenizers.BertPreTokenizer(),
    pre_tokenizers.Whitespace(),
    pre_tokenizers.WhitespaceSplit(),
    pre_tokenizers.UnicodeScripts(),
    pre_tokenizers.FixedLength(3),
    pre_tokenizers.CharDelimiterSplit("é"),
    *(pre_tokenizers.Digits(individual_digits) for individual_digits in (False, True)),
    *(
        pre_tokenizers.ByteLevel(add_prefix_space, use_regex=use_regex)
        for add_prefix_space, use_regex in product([False, True], repeat=2)
    ),
    *(pre_tokenizers.Punctuation(behavior) for behavior in BEHAVIORS),
    *(
        pre_tokenizers.Split(*options)
        for options in product([" ", Regex(r"\d*|a")], BEHAVIORS, [False, True])
    ),
    *(
        pre_tokenizers.Metaspace(*options)
        for options in product("▁é", ["always", "first", "never"], [False, True])
    ),
    *(
        pre_tokenizers.Sequence(
            [
                pre_tokenizers.Punctuation(),
                pre_tokenizers.Metaspace(prepend_scheme=scheme),
                pre_tokenizers.Digits(),
            ]
        )
        for scheme in ("always", "first")
    ),
]


@pytest.mark.parametrize("pre_tokenizer", PRE_TOKENIZERS, ids=repr)
def test_pre_tokenizers(tmp_path, pre_tokenizer):
    tokenizer = make_byte_fallback_tokenizer()
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.add_tokens(["<x>"])
    assert_matches_reference(tokenizer, tmp_path)


@pytest.mark.parametrize("pre_tokenizer", [*PRE_TOKENIZERS[:4], *PRE_TOKENIZERS[7:10:2]], ids=repr)
def test_pre_tokenizers_on_every_scalar(tmp_path, pre_tokenizer):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizer
    assert_matches_reference(
        tokenizer, tmp_path, [text for text in generate_unicode_texts() if "a" in text]
    )


def test_split_patterns_from_the_hub(tmp_path):
    cases = json.loads(
        get_corpus_path("tokenizers/regex-patterns/splitRegexPatterns.json").read_text()
    )
    for case in cases["patterns"]:
        case = {**cases["defaults"], **case}
        tokenizer_json = json.loads(Tokenizer(models.WordLevel({"?": 0}, "?")).to_str())
        options = {key: case[key] for key in ("behavior", "invert")}
        tokenizer_json["pre_tokenizer"] = {
            "type": "Split",
            "pattern": {"Regex": case["pattern"]},
            **options,
        }
        assert_same_encodings(
            *load_with_reference(tokenizer_json, tmp_path), [*case["inputs"], *TEXTS[:50]]
        )


def train_tokenizer(model, trainer, pre_tokenizer):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.train_from_iterator(
        [text.replace("é", "").replace("中", "") for text in TEXTS[:200]], trainer
    )
    return tokenizer


@pytest.mark.parametrize(
    "pre_tokenizer",
    [
        None,
        pre_tokenizers.Whitespace(),
        pre_tokenizers.ByteLevel(),
        pre_tokenizers.Metaspace(split=False),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"unk_token": "<unk>"},
        {"unk_token": "<unk>", "fuse_unk": True, "ignore_merges": True},
        {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True},
        {"unk_token": "<unk>", "end_of_word_suffix": "</w>"},
        {"unk_token": "<unk>", "continuing_subword_prefix": "##"},
    ],
    ids=str,
)
def test_bpe_options(tmp_path, options, pre_tokenizer):
    affixes = {key: value for key, value in options.items() if key.endswith("fix")}
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=["<unk>", *BYTE_PIECES[:0xE0]],
        show_progress=False,
        **affixes,
    )
    tokenizer_json = json.loads(
        train_tokenizer(models.BPE(**options), trainer, pre_tokenizer).to_str()
    )
    tokenizer_json["added_tokens"] = []
    # With shuffled ranks, a merge can enable another merge of much lower rank.
    random.Random(0).shuffle(tokenizer_json["model"]["merges"])
    gnomon_tokenizer, reference = load_with_reference(tokenizer_json, tmp_path)
    texts = [*TEXTS, "".join(TEXTS).replace(" ", "")]
    assert_same_ids(
        gnomon_tokenizer, texts, [encoding.ids for encoding in reference.encode_batch(texts)]
    )


@pytest.mark.parametrize("flags", list(product([False, True], repeat=4)), ids=str)
def test_added_token_flags(tmp_path, flags):
    tokenizer = make_byte_fallback_tokenizer()
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer_json = json.loads(tokenizer.to_str())
    settings = dict(zip(["single_word", "lstrip", "rstrip", "normalized"], flags, strict=True))
    tokenizer_json["added_tokens"] = [
        {"id": 9000, "content": content, "special": content == "<x>", **settings}
        for content in ("<x>", "ab", "abab", "a 1")
    ]
    assert_same_encodings(*load_with_reference(tokenizer_json, tmp_path), TEXTS)


@pytest.mark.parametrize(
    "processor",
    [
        processors.BertProcessing(("?", 0), ("?", 1)),
        *(
            processors.RobertaProcessing(("?", 0), ("?", 1), True, add_prefix_space)
            for add_prefix_space in (False, True)
        ),
        processors.Sequence(
            [
                processors.ByteLevel(trim_offsets=True),
                processors.TemplateProcessing("$A:1 ?", "$B ?:2 $A:1", [("?", 0)]),
            ]
        ),
    ],
    ids=lambda processor: type(processor).__name__,
)
def test_post_processors(tmp_path, processor):
    trainer = trainers.BpeTrainer(
        vocab_size=600, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer = train_tokenizer(models.BPE(), trainer, pre_tokenizers.ByteLevel())
    tokenizer.post_processor = processor
    gnomon_tokenizer, reference = load_with_reference(json.loads(tokenizer.to_str()), tmp_path)
    for text, pair, add_special_tokens in zip(
        TEXTS, [None, *TEXTS[:3]] * 50, [True, True, False] * 99, strict=False
    ):
        actual = gnomon_tokenizer.encode_with_offsets(
            text, pair, add_special_tokens=add_special_tokens
        )
        expected = reference.encode(text, pair, add_special_tokens=add_special_tokens)
        assert (actual.ids, actual.type_ids, actual.offsets) == (
            expected.ids,
            expected.type_ids,
            expected.offsets,
        )


DECODERS = [
    None,
    decoders.ByteLevel(),
    decoders.ByteFallback(),
    decoders.BPEDecoder("</w>"),
    decoders.Fuse(),
    decoders.Replace(Regex("a+"), "-"),
    decoders.Strip("▁", 2, 0),
    *(decoders.WordPiece(cleanup=cleanup) for cleanup in (False, True)),
    *(decoders.CTC(cleanup=cleanup) for cleanup in (False, True)),
    *(decoders.Metaspace(prepend_scheme=scheme) for scheme in ("always", "never")),
    decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace(), decoders.WordPiece()]),
    decoders.Sequence([decoders.ByteLevel(), decoders.Replace("\ufffd", "?")]),
]


@pytest.mark.parametrize("decoder", DECODERS, ids=repr)
def test_decoders(tmp_path, decoder):
    tokens = ["a", "▁▁a▁", "##a", "a</w>", "Ġ", "Ã", "©", ".", "n't", "|", "<pad>", "中", "a" * 40]
    tokens += ["<0xC3>", "<0xA9>", "<0x28>"]
    tokenizer = Tokenizer(models.WordLevel({token: i for i, token in enumerate(tokens)}, "a"))
    tokenizer.decoder = decoder
    gnomon_tokenizer, reference = load_with_reference(json.loads(tokenizer.to_str()), tmp_path)
    generator = random.Random(0)
    for _ in range(1000):
        ids = generator.choices(range(len(tokens)), k=generator.choice([1, 2, 3, 6, 300]))
        assert gnomon_tokenizer.decode(ids) == reference.decode(ids)


@pytest.mark.parametrize(
    "pre_tokenizer",
    [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.ByteLevel()],
    ids=["plain", "byte-level"],
)
def test_ignore_merges_selects_tokens_that_merging_does_not_produce(tmp_path, pre_tokenizer):
    vocabulary = {
        token: i for i, token in enumerate([*"Ġabc", "ab", "bc", "abc", "cab", "Ġcab", "日"])
    }
    reference = Tokenizer(models.BPE(vocabulary, [("b", "c"), ("a", "b")], ignore_merges=True))
    reference.pre_tokenizer = pre_tokenizer
    reference.save(str(tmp_path / "tokenizer.json"))
    tokenizer = gnomon.Tokenizer(tmp_path / "tokenizer.json")
    for text in ("abc", "cab abcab", "日"):
        assert list(tokenizer.encode(text)) == reference.encode(text).ids
        assert tokenizer.encode_with_offsets(text).ids == reference.encode(text).ids
