"""Seed generators: each writes its fixture files to a directory and yields valid inputs."""

import base64
import gzip
import io
import json
import struct
import subprocess
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import transformers
from safetensors.numpy import save
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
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

from graphs import TOKENS, ToyGraph, export_onnx, make_random_model, write_vocabulary
from support import generate_random_texts
from text_samples import MARKDOWN, SOURCES, parse_annotations

from .document_seeds import DOCUMENT_SEEDS

ROOT = Path(__file__).parent.parent
TEXTS: list[str] = generate_random_texts(60, extra_fragments=["<s>", "[SEP]"])
TINY_CONFIG = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1}
TINY_CONFIG |= {"max_position_embeddings": 24}
Seeds = Iterator[bytes]


def train_tokenizer(model: Any, trainer: Any, **components: Any) -> str:
    tokenizer = Tokenizer(model)
    for name, component in components.items():
        setattr(tokenizer, name, component)
    tokenizer.train_from_iterator(TEXTS, trainer)
    return str(tokenizer.to_str())


@cache
def train_tokenizers() -> list[str]:
    trainer_options = {"special_tokens": ["[UNK]", "<s>", "[SEP]"], "show_progress": False}
    bpe_trainer = trainers.BpeTrainer(vocab_size=160, **trainer_options)
    byte_fallback_decoders = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    byte_tokens = ["[UNK]", *(f"<0x{byte:02X}>" for byte in range(256))]
    return [
        train_tokenizer(
            models.BPE(),
            bpe_trainer,
            pre_tokenizer=pre_tokenizers.ByteLevel(False),
            post_processor=processors.RobertaProcessing(("[SEP]", 2), ("<s>", 1)),
            decoder=decoders.ByteLevel(),
        ),
        train_tokenizer(
            models.WordPiece(unk_token="[UNK]"),
            trainers.WordPieceTrainer(vocab_size=200, **trainer_options),
            normalizer=normalizers.BertNormalizer(),
            pre_tokenizer=pre_tokenizers.BertPreTokenizer(),
            post_processor=processors.TemplateProcessing(
                "<s> $A", "$A [SEP] $B:1", [("<s>", 1), ("[SEP]", 2)]
            ),
            decoder=decoders.WordPiece(),
        ),
        train_tokenizer(
            models.Unigram(),
            trainers.UnigramTrainer(vocab_size=120, unk_token="[UNK]", **trainer_options),
            normalizer=normalizers.Sequence(
                [normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")]
            ),
            pre_tokenizer=pre_tokenizers.Metaspace(),
            decoder=decoders.Metaspace(),
        ),
        train_tokenizer(
            models.BPE(unk_token="[UNK]", byte_fallback=True, fuse_unk=True),
            trainers.BpeTrainer(vocab_size=330, limit_alphabet=40, special_tokens=byte_tokens),
            normalizer=normalizers.Sequence(
                [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
            ),
            decoder=decoders.Sequence([*byte_fallback_decoders, decoders.Strip(" ", 1)]),
        ),
        train_tokenizer(
            models.BPE(unk_token="[UNK]", end_of_word_suffix="</w>"),
            trainers.BpeTrainer(vocab_size=200, end_of_word_suffix="</w>", **trainer_options),
            normalizer=normalizers.Sequence(
                [normalizers.NFD(), normalizers.StripAccents(), normalizers.Lowercase()]
            ),
            pre_tokenizer=pre_tokenizers.Sequence(
                [pre_tokenizers.Split(Regex(r"\p{L}+"), "isolated"), pre_tokenizers.Digits()]
            ),
            decoder=decoders.BPEDecoder(),
        ),
        train_tokenizer(
            models.WordLevel(unk_token="[UNK]"),
            trainers.WordLevelTrainer(vocab_size=30, **trainer_options),
            normalizer=normalizers.Sequence(
                [normalizers.Strip(), normalizers.Nmt(), normalizers.NFC()]
            ),
            pre_tokenizer=pre_tokenizers.Sequence(
                [pre_tokenizers.Whitespace(), pre_tokenizers.Punctuation()]
            ),
            decoder=decoders.CTC(),
        ),
    ]


def write_tokenizers(directory: Path) -> range:
    for index, content in enumerate(train_tokenizers()):
        (directory / f"{index}.json").write_text(content)
    return range(len(train_tokenizers()))


def create_encode_seeds(directory: Path) -> Seeds:
    return (
        bytes([index]) + text.encode()
        for index in write_tokenizers(directory)
        for text in TEXTS[:20]
    )


def create_decode_seeds(directory: Path) -> Seeds:
    return (
        bytes([index]) + np.arange(30, dtype="<u2").tobytes()
        for index in write_tokenizers(directory)
    )


TOKENIZER_CONFIG = json.dumps(
    {
        "tokenizer_class": "RobertaTokenizer",
        "do_lower_case": True,
        "add_prefix_space": True,
        "add_bos_token": True,
        "bos_token": {"content": "<s>", "lstrip": True},
        "added_tokens_decoder": {"300": {"content": "<x>", "special": True}},
    }
)


def create_vocab_json_seeds(_: Path) -> Seeds:
    model = json.loads(train_tokenizers()[0])["model"]
    merges = "\n".join(["#version: 0.2", *map(" ".join, model["merges"])])
    for config in ("{}", TOKENIZER_CONFIG):
        yield "\0".join([json.dumps(model["vocab"]), merges, config]).encode()


def create_vocab_txt_seeds(_: Path) -> Seeds:
    return (("\n".join(TOKENS) + "\0" + config).encode() for config in ("{}", TOKENIZER_CONFIG))


def create_tiktoken_seeds(_: Path) -> Seeds:
    tokens = [*(bytes([byte]) for byte in range(256)), b"at", b"cat", b" cat", b"Th"]
    yield b"".join(
        b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens)
    )


def create_sentencepiece_seeds(directory: Path) -> Seeds:
    (directory / "rules.tsv").write_text("41\t61\nFB01\t66 69\n65 301\tE9\n")
    for model_type, byte_fallback in (("unigram", False), ("bpe", True)):
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXTS),
            model_writer=model,
            model_type=model_type,
            vocab_size=120 + 256 * byte_fallback,
            hard_vocab_limit=False,
            byte_fallback=byte_fallback,
            user_defined_symbols=["[SEP]"],
            normalization_rule_tsv=str(directory / "rules.tsv"),
            minloglevel=2,
        )
        yield model.getvalue()


def create_npy_seeds(_: Path) -> Seeds:
    for dtype, order in (("<f4", "C"), (">f8", "F"), ("<f2", "C")):
        for shape in ((3, 5), (4,), (0, 2)):
            buffer = io.BytesIO()
            np.save(buffer, np.ones(shape, dtype).copy("F" if order == "F" else "C"))
            yield from (buffer.getvalue(), buffer.getvalue() + b" ")


def create_onnx_seeds(directory: Path) -> Seeds:
    yield ToyGraph().save(directory).read_bytes()
    for model_type, attention in (("bert", "sdpa"), ("roberta", "eager"), ("mpnet", "eager")):
        model = make_random_model(transformers.AutoModel, model_type, attention, **TINY_CONFIG)
        yield export_onnx(model, directory / "model.onnx").read_bytes()


def create_safetensors_seeds(directory: Path) -> Seeds:
    make_random_model(transformers.AutoModel, "bert", **TINY_CONFIG).save_pretrained(directory)
    yield (directory / "model.safetensors").read_bytes()
    static_directory = directory / "static"
    static_directory.mkdir(exist_ok=True)
    for model_directory in (directory, static_directory):
        write_vocabulary(model_directory)
    (static_directory / "config.json").write_text('{"model_type": "model2vec"}')
    (static_directory / "model.safetensors").unlink(missing_ok=True)
    (static_directory / "model.safetensors").symlink_to("../model.safetensors")
    tensors = {"embeddings": np.ones((3, 2), "f2"), "weights": np.ones(len(TOKENS), "f4")}
    yield save(tensors | {"mapping": np.arange(len(TOKENS)) % 3}) + b" "


def create_config_seeds(directory: Path) -> Seeds:
    transformer_directory = directory.parent / "transformer"
    make_random_model(transformers.AutoModel, "bert", **TINY_CONFIG).save_pretrained(
        transformer_directory
    )
    write_vocabulary(transformer_directory)
    pipeline = [
        modules.Transformer(str(transformer_directory)),
        modules.Pooling(4, ["mean", "cls"]),
        modules.Dense(8, 3),
        modules.Normalize(),
    ]
    model = SentenceTransformer(modules=pipeline, prompts={"query": "q: "}, device="cpu")
    model.save(str(directory), create_model_card=False)
    names = ["modules", "config", "1_Pooling/config", "2_Dense/config"]
    names += ["config_sentence_transformers", "sentence_bert_config", "tokenizer_config"]
    yield b"\0".join((directory / f"{name}.json").read_bytes() for name in names)


def create_text_seeds(_: Path) -> Seeds:
    for content in ('{"text": "a\\u00e9", "n": [1.5, null]}\n', "*.txt\r\n!/docs/**/[a-c]?\n"):
        yield from (content.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16"))


def create_record_seeds(_: Path) -> Seeds:
    table = 'Title\r\n\r\nid,Text,n,n\r\n007,"a ""b"",\r\n日本",-1.5e-05,TRUE\r\n,,\r\n8,"c\r\n'
    records = [{"id": 1, "text": 'a\\"]\ud83d', "n": [float("nan"), {}]}, {"text": "b"}]
    contents = [
        table,
        "sep=\t\n" + table.replace(",", "\t"),
        json.dumps(records),
        "\n".join(map(json.dumps, records)),
    ]
    for index, content in enumerate(contents):
        yield bytes([index]) + content.encode("utf-16")
        yield bytes([index + 4]) + content.encode()
        yield bytes([index + 4]) + gzip.compress(content.encode(), mtime=0) * 2
        yield bytes([index + 12]) + content.encode("shift_jis")


def create_passage_seeds(directory: Path) -> Seeds:
    (directory / "tokenizer.json").write_text(train_tokenizers()[3])
    (directory / "config.json").write_text('{"model_type": "model2vec"}')
    vocabulary_size = Tokenizer.from_str(train_tokenizers()[3]).get_vocab_size()
    weights = save({"embeddings": np.ones((vocabulary_size, 2), "f4")})
    (directory / "model.safetensors").write_bytes(weights)
    for name, source in SOURCES.items():
        yield f"{name}\n{parse_annotations(source)[0]}".encode()
    blob = base64.encodebytes(bytes(range(256))).decode()
    # The length of the name selects the markup.
    for length in range(5):
        yield f"{'a' * length}\n{MARKDOWN}\n= A\n* B\n文。 (data:a/b;base64,{blob})".encode()


def create_front_matter_seeds(_: Path) -> Seeds:
    yield b"---\ntitle: 'A'\na: &a [1, -2.5e3, 0x1f, ~]\nb: {c: *a}\nd: |\n  e\n---\nText\n"


def create_git_seeds(directory: Path) -> Seeds:
    (directory / "docs").mkdir(exist_ok=True)
    (directory / "docs/a.txt").write_text("text")
    config = b'[core]\n\tignoreCase = true ; note\n[includeIf "gitdir:**/a"]\n\tpath = "b\\\n"\n'
    for version in ("2", "4"):
        for name in ("config", "index"):
            (directory / ".git" / name).unlink(missing_ok=True)
        for arguments in (["init", "-q"], ["add", "-f", "docs"]):
            subprocess.run(
                ["git", "-c", f"index.version={version}", *arguments], cwd=directory, check=True
            )
        index = (directory / ".git/index").read_bytes()
        yield b"\0".join([b"*.txt\r\n!/docs/**/[[:alpha:]a-c]?\n", config, index])


def create_filter_seeds(_: Path) -> Seeds:
    where = {"$or": [{"a.b": {"$gte": -1.5, "$nin": [2**70, None]}}, {"$not": {"c": "d"}}]}
    yield f"{json.dumps(where)}\n{json.dumps({'a': [{'b': 1e-9}], 'c': True})}".encode()


def encode_seeds(texts: list[str]) -> Callable[[Path], Seeds]:
    return lambda _: (text.encode() for text in texts)


SEED_GENERATORS: dict[str, Callable[[Path], Seeds]] = {
    **{name: encode_seeds(texts) for name, texts in DOCUMENT_SEEDS.items()},
    "tokenizer-json": lambda _: (content.encode() for content in train_tokenizers()),
    "onnx": create_onnx_seeds,
    "sentencepiece": create_sentencepiece_seeds,
    "configs": create_config_seeds,
    "encode": create_encode_seeds,
    "safetensors": create_safetensors_seeds,
    "vocab-json": create_vocab_json_seeds,
    "vocab-txt": create_vocab_txt_seeds,
    "tiktoken": create_tiktoken_seeds,
    "index": lambda _: iter([(ROOT / "tests/search/version-1.safetensors").read_bytes()]),
    "decode": create_decode_seeds,
    "npy": create_npy_seeds,
    "text": create_text_seeds,
    "records": create_record_seeds,
    "passages": create_passage_seeds,
    "front-matter": create_front_matter_seeds,
    "git": create_git_seeds,
    "filter": create_filter_seeds,
    "postings": lambda _: iter([struct.pack("<3Q4H", 1, 77, 2, 0, 1, 3, 2)]),
    "analyzer": lambda _: iter(
        ["HTTPServer.max_2 v1.2 C++ éﬁ™ книгами किताबें 会議が 책을 น้ำ".encode()]
    ),
}
