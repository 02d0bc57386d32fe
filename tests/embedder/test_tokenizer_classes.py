"""A model's tokenizer, against the one that AutoTokenizer builds from the same directory."""

import io
import json
from functools import cache

import pytest
import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer

import gnomon
from support import edit_json, generate_random_texts

SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
EXTRA_FRAGMENTS = [
    *SPECIAL_TOKENS,
    "<|endoftext|>",
    "<extra_id_3>",
    "<entity>",
    "Covid",
    "covid",
    "``",
]
TEXTS = generate_random_texts(300, EXTRA_FRAGMENTS)
TRAINING_TEXTS = [text.replace("\0", "") for text in generate_random_texts(300, seed=1)]


@cache
def train_sentencepiece():
    serialized_model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TRAINING_TEXTS),
        model_writer=serialized_model,
        vocab_size=120,
        hard_vocab_limit=False,
        user_defined_symbols=["<entity>"],
        minloglevel=2,
    )
    return serialized_model.getvalue()


@cache
def train_tokenizer(model_type):
    """Returns a tokenizer whose serialized pipeline differs from that of every class."""
    options = {"vocab_size": 500, "special_tokens": SPECIAL_TOKENS, "show_progress": False}
    tokenizer = Tokenizer(getattr(models, model_type.removeprefix("ByteLevel"))())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    if model_type == "ByteLevelBPE":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
        trainer = trainers.BpeTrainer(
            **options, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
        )
    elif model_type == "BPE":
        trainer = trainers.BpeTrainer(**options)
    elif model_type == "Unigram":
        trainer = trainers.UnigramTrainer(**options, unk_token="<unk>")
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        trainer = trainers.WordPieceTrainer(**options)
    tokenizer.train_from_iterator(TRAINING_TEXTS, trainer)
    proto = sentencepiece_model_pb2.ModelProto.FromString(train_sentencepiece())
    precompiled = normalizers.Precompiled(proto.normalizer_spec.precompiled_charsmap)
    tokenizer.normalizer = normalizers.Sequence([precompiled, normalizers.Replace("a", "e")])
    tokenizer.post_processor = processors.TemplateProcessing("$A <s>", "$A <s> $B:1", [("<s>", 0)])
    return tokenizer


def write_tokenizer(directory, model_type, **settings):
    train_tokenizer(model_type).save(str(directory / "tokenizer.json"))
    (directory / "tokenizer_config.json").write_text(json.dumps(settings))


def assert_ids_match(directory):
    reference = AutoTokenizer.from_pretrained(directory)
    tokenizer = gnomon.Embedder(directory).tokenizer
    for text, expected in zip(TEXTS, reference(TEXTS)["input_ids"], strict=True):
        assert tokenizer.encode(text) == expected, ascii(text)
    expected = reference("the", "Hello")
    actual = tokenizer.encode_with_offsets("the", "Hello")
    assert actual.ids == expected["input_ids"]
    assert actual.type_ids == expected.get("token_type_ids", [0] * len(actual.ids))


@pytest.mark.parametrize(
    ("class_name", "model_type", "settings"),
    [
        ("BertTokenizerFast", "WordPiece", {}),
        ("BertTokenizer", "WordPiece", {"do_lower_case": False, "strip_accents": True}),
        ("BertTokenizer", "WordPiece", {"tokenize_chinese_chars": False, "cls_token": "<new>"}),
        ("BertTokenizer", "WordPiece", {"model_input_names": ["input_ids", "attention_mask"]}),
        ("ElectraTokenizer", "WordPiece", {"never_split": ["Covid"], "do_basic_tokenize": False}),
        ("DistilBertTokenizer", "WordPiece", {}),
        ("MPNetTokenizer", "WordPiece", {"added_tokens_decoder": {}}),
        (None, "WordPiece", {}),
        ("RobertaTokenizer", "ByteLevelBPE", {}),
        ("RobertaTokenizer", "ByteLevelBPE", {"add_prefix_space": True}),
        ("GPT2Tokenizer", "ByteLevelBPE", {"add_bos_token": True}),
        ("GPTNeoXTokenizer", "ByteLevelBPE", {}),
        ("Qwen2Tokenizer", "ByteLevelBPE", {}),
        ("Qwen2Tokenizer", "ByteLevelBPE", {"add_prefix_space": True}),
        ("LlamaTokenizer", "BPE", {}),
        ("LlamaTokenizer", "BPE", {"legacy": True}),
        ("LlamaTokenizer", "BPE", {"add_prefix_space": False}),
        ("GemmaTokenizer", "BPE", {}),
        ("XLMRobertaTokenizer", "Unigram", {}),
        ("XLMRobertaTokenizer", "Unigram", {"add_prefix_space": False}),
        ("CamembertTokenizer", "Unigram", {}),
        ("T5Tokenizer", "Unigram", {"extra_ids": 5}),
        ("AlbertTokenizer", "Unigram", {}),
        ("AlbertTokenizer", "Unigram", {"keep_accents": True, "do_lower_case": False}),
        ("DebertaV2Tokenizer", "Unigram", {}),
        ("DebertaV2Tokenizer", "Unigram", {"split_by_punct": True, "do_lower_case": True}),
        ("PreTrainedTokenizerFast", "Unigram", {"do_lower_case": True}),
    ],
)
def test_class_builds_the_pipeline(editable_bert, class_name, model_type, settings):
    write_tokenizer(editable_bert, model_type, tokenizer_class=class_name, **settings)
    assert_ids_match(editable_bert)


@pytest.mark.parametrize(
    ("class_name", "model_type", "settings"),
    [
        ("BertTokenizer", "WordPiece", {}),
        ("MPNetTokenizer", "WordPiece", {}),
        ("RobertaTokenizer", "ByteLevelBPE", {}),
        ("GPT2Tokenizer", "ByteLevelBPE", {"add_eos_token": True}),
        ("XLMRobertaTokenizer", None, {}),
        ("CamembertTokenizer", None, {}),
    ],
)
def test_class_reads_its_vocabulary_files(editable_bert, class_name, model_type, settings):
    (editable_bert / "tokenizer.json").unlink()
    if model_type is None:
        (editable_bert / "sentencepiece.bpe.model").write_bytes(train_sentencepiece())
    else:
        train_tokenizer(model_type).model.save(str(editable_bert))
    settings = {"tokenizer_class": class_name, **settings}
    (editable_bert / "tokenizer_config.json").write_text(json.dumps(settings))
    assert_ids_match(editable_bert)


STRIPPING_TOKEN = {"content": "<entity>", "lstrip": True, "rstrip": True, "normalized": False}


@pytest.mark.parametrize("class_name", ["RobertaTokenizer", "Qwen2Tokenizer", "TokenizersBackend"])
@pytest.mark.parametrize(
    ("settings", "special_tokens_map", "added_tokens"),
    [
        ({}, {"additional_special_tokens": ["<entity>"]}, {"covid": 901, "Covid": 900}),
        ({"additional_special_tokens": ["covid"]}, {"additional_special_tokens": ["``"]}, {}),
        ({"extra_special_tokens": ["covid"]}, {"extra_special_tokens": ["``"]}, {}),
        ({"extra_special_tokens": {"a_token": "covid"}, "b_token": "``"}, {}, {}),
        ({"mask_token": "covid"}, {"mask_token": STRIPPING_TOKEN}, {}),
        ({"added_tokens_decoder": {"7": STRIPPING_TOKEN}}, {"mask_token": "``"}, {"covid": 900}),
        ({"added_tokens_decoder": {"4": {"content": "<mask>", "lstrip": True}}}, {}, {}),
        ({"split_special_tokens": True}, {}, {"covid": 900, "SEP": 901}),
    ],
)
def test_added_tokens_from_each_file(
    editable_bert, class_name, settings, special_tokens_map, added_tokens
):
    write_tokenizer(editable_bert, "ByteLevelBPE", tokenizer_class=class_name, **settings)
    edit_json(editable_bert / "tokenizer.json", normalizer=None)
    (editable_bert / "special_tokens_map.json").write_text(json.dumps(special_tokens_map))
    (editable_bert / "added_tokens.json").write_text(json.dumps(added_tokens))
    assert_ids_match(editable_bert)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tokenizer_class": "BertJapaneseTokenizer"}, "tokenizer_class.*BertJapanese"),
        ({"tokenizer_class": "XLMRobertaTokenizer"}, "WordPiece.*requires Unigram"),
        ({"fast_tokenizer_files": ["tokenizer.4.0.json"]}, "fast_tokenizer_files"),
        ({"model_input_names": ["input_ids"]}, "attention_mask"),
        ({"chat_template": "{{ messages }}"}, "chat_template"),
        ({"padding_side": "left"}, "padding_side"),
        ({"cls_token": None}, "cls_token"),
    ],
)
def test_unsupported_setting_is_rejected_unless_a_tokenizer_is_given(
    editable_bert, settings, message
):
    edit_json(editable_bert / "tokenizer_config.json", **settings)
    with pytest.raises(ValueError, match=message):
        gnomon.Embedder(editable_bert)
    embedder = gnomon.Embedder(editable_bert, tokenizer=editable_bert)
    assert embedder.tokenizer.encode("a") == [2, 5, 3]


def test_vocabulary_file_of_another_class_is_rejected(editable_bert):
    (editable_bert / "tokenizer.json").unlink()
    (editable_bert / "spiece.model").write_bytes(train_sentencepiece())
    edit_json(editable_bert / "tokenizer_config.json", tokenizer_class="AlbertTokenizer")
    with pytest.raises(ValueError, match=r"spiece\.model is not supported for tokenizer_class"):
        gnomon.Embedder(editable_bert)


def test_bare_tokenizer_reads_only_tokenizer_json(editable_bert):
    edit_json(editable_bert / "tokenizer_config.json", do_lower_case=False)
    assert gnomon.Tokenizer(editable_bert).encode("A") == [2, 5, 3]
    assert gnomon.Embedder(editable_bert).tokenizer.encode("A") == [2, 1, 3]
