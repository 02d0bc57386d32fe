"""Adapters for each tokenizer library's fastest API. A worker process imports only one library."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from .common import ROOT


@dataclass
class Adapter:
    encode: Callable[[str], Any]
    encode_batch: Callable[[list[str]], Any]
    decode: Callable[[list[int]], Any]
    # Converts the result of `encode_batch` to a flat sequence of ids. Not timed.
    flatten_batch: Callable[[Any], Any]
    # Replaces `encode` for texts of 4 KiB, if set.
    encode_long: Callable[[str], Any] | None = None


def flatten_rows(rows: Any) -> list[int]:
    return [token_id for row in rows for token_id in getattr(row, "ids", row)]


def load_gnomon(directory: Path) -> Adapter:
    tokenizer = import_module("gnomon").Tokenizer(directory / "tokenizer.json")
    return Adapter(
        tokenizer.encode,
        tokenizer.encode_batch,
        tokenizer.decode,
        lambda batch: batch.ids,
        tokenizer.encode_to_numpy,
    )


def load_tokenizers(directory: Path) -> Adapter:
    tokenizer = import_module("tokenizers").Tokenizer.from_file(str(directory / "tokenizer.json"))
    return Adapter(
        lambda text: tokenizer.encode(text).ids,
        tokenizer.encode_batch_fast,
        partial(tokenizer.decode, skip_special_tokens=False),
        flatten_rows,
    )


def load_tokenizers_1(directory: Path) -> Adapter:
    sys.path.insert(0, str(ROOT / ".deps/test/tokenizers-1"))
    path = str(directory / "tokenizer.json")
    tokenizer = import_module("tokenizers").Tokenizer.from_file(path).compile()
    return Adapter(
        lambda text: tokenizer.encode(text).ids,
        tokenizer.encode_batch,
        partial(tokenizer.decode, skip_special_tokens=False),
        flatten_rows,
    )


def load_gigatoken(directory: Path) -> Adapter:
    tokenizer = import_module("gigatoken").Tokenizer(directory / "tokenizer.json")
    flatten = import_module("awkward").flatten
    # Calling `_backend` directly avoids one Python call. `decode` returns bytes, not str.
    encode = getattr(tokenizer, "_backend", tokenizer).encode
    return Adapter(
        encode,
        tokenizer.encode_batch,
        lambda ids: tokenizer.decode(ids).decode(),
        lambda rows: flatten(rows).to_numpy(),
    )


def load_nanotoken(directory: Path) -> Adapter:
    tokenizer = import_module("nanotoken").Tokenizer(str(directory / "tokenizer.json"))
    return Adapter(
        tokenizer.encode, tokenizer.encode_batch, tokenizer.decode, lambda batch: batch.ids
    )


def create_flat_batch_adapter(tokenizer: Any) -> Adapter:
    def flatten_batch(result: Any) -> Any:
        return memoryview(result[0]).cast("B").cast("I")

    return Adapter(
        lambda text: tokenizer.encode(text).ids,
        tokenizer.encode_batch_flat,
        tokenizer.decode,
        flatten_batch,
    )


def load_snaptokens(directory: Path) -> Adapter:
    return create_flat_batch_adapter(
        import_module("snaptokens").Tokenizer.from_file(str(directory / "tokenizer.json"))
    )


def load_fastokens(directory: Path) -> Adapter:
    return create_flat_batch_adapter(
        import_module("fastokens").Tokenizer.from_file(str(directory / "tokenizer.json"))
    )


def load_tokie(directory: Path) -> Adapter:
    return create_flat_batch_adapter(
        import_module("tokie").Tokenizer.from_json(str(directory / "tokenizer.json"))
    )


def load_tiktoken(directory: Path) -> Adapter:
    ranks = import_module("tiktoken.load").load_tiktoken_bpe(str(directory / "ranks.tiktoken"))
    pattern = json.loads((directory / "pattern.json").read_text())
    tokenizer = import_module("tiktoken").Encoding(
        "", pat_str=pattern, mergeable_ranks=ranks, special_tokens={}
    )
    return Adapter(
        tokenizer.encode_ordinary, tokenizer.encode_ordinary_batch, tokenizer.decode, flatten_rows
    )


def load_sentencepiece(directory: Path) -> Adapter:
    path = str(directory / "tokenizer.model")
    tokenizer = import_module("sentencepiece").SentencePieceProcessor(path)
    return Adapter(tokenizer.encode, tokenizer.encode, tokenizer.decode, flatten_rows)


REFERENCE = "tokenizers"
LOADERS: dict[str, Callable[[Path], Adapter]] = {
    "gnomon": load_gnomon,
    "tokenizers": load_tokenizers,
    "tokenizers_1": load_tokenizers_1,
    "gigatoken": load_gigatoken,
    "nanotoken": load_nanotoken,
    "snaptokens": load_snaptokens,
    "fastokens": load_fastokens,
    "tokie": load_tokie,
    "tiktoken": load_tiktoken,
    "sentencepiece": load_sentencepiece,
}
