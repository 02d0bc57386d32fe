import builtins
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import (
    Any,
    BinaryIO,
    Final,
    Literal,
    Protocol,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    overload,
)

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Buffer, Self, Unpack

_Path: TypeAlias = str | os.PathLike[str]
_Text: TypeAlias = str | bytes
_Side: TypeAlias = Literal["right", "left"]
_Truncation: TypeAlias = Literal["longest_first", "only_first", "only_second", "off"]
_Pooling: TypeAlias = Literal[
    "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"
]
_Progress: TypeAlias = Callable[[int, int], object] | bool | None

__version__: str

class Encoding:
    @property
    def ids(self) -> list[int]: ...
    @property
    def type_ids(self) -> list[int]: ...
    @property
    def offsets(self) -> list[tuple[int, int]]: ...

class TokenBatch:
    @property
    def ids(self) -> NDArray[np.int32]: ...
    @property
    def type_ids(self) -> NDArray[np.int32]: ...
    @property
    def offsets(self) -> NDArray[np.int64]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> NDArray[np.int32]: ...

class Tokenizer:
    @overload
    def __init__(
        self,
        source: _Path,
        *,
        pattern: str | None = None,
        special_tokens: dict[str, int] | None = None,
        lowercase: bool | None = None,
        threads: int = 0,
        revision: str | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        source: dict[str, int],
        merges: Sequence[Sequence[str]],
        *,
        pattern: str | None = None,
        special_tokens: dict[str, int] | None = None,
        threads: int = 0,
        byte_level: bool | None = None,
        unk_token: str | None = None,
        continuing_subword_prefix: str = "",
        end_of_word_suffix: str = "",
        fuse_unk: bool = False,
        byte_fallback: bool = False,
        ignore_merges: bool = False,
    ) -> None: ...
    def decode(self, ids: Iterable[SupportsIndex], skip_special_tokens: bool = False) -> str: ...
    def decode_bytes(
        self, ids: Iterable[SupportsIndex], skip_special_tokens: bool = False
    ) -> bytes: ...
    def encode(
        self,
        text: _Text,
        add_special_tokens: bool = True,
        *,
        max_length: int | None = None,
    ) -> list[int]: ...
    def encode_to_numpy(
        self, text: _Text, add_special_tokens: bool = True, *, max_length: int | None = None
    ) -> NDArray[np.int32]: ...
    def encode_with_offsets(
        self,
        text: _Text,
        pair: _Text | None = None,
        *,
        add_special_tokens: bool = True,
        max_length: int | None = None,
        truncation: _Truncation = "longest_first",
        truncation_side: _Side = "right",
        template: str = "",
    ) -> Encoding: ...
    def encode_batch(
        self,
        texts: Iterable[_Text],
        pairs: Iterable[_Text] | None = None,
        *,
        add_special_tokens: bool = True,
        max_length: int | None = None,
        truncation: _Truncation = "longest_first",
        truncation_side: _Side = "right",
        template: str = "",
    ) -> TokenBatch: ...
    def count_tokens(self, text: _Text, add_special_tokens: bool = True) -> int: ...
    def token_to_id(self, token: str) -> int | None: ...
    def id_to_token(self, id: int) -> str | None: ...
    @property
    def vocabulary_size(self) -> int: ...

class StreamDecoder:
    def __init__(self, tokenizer: Tokenizer, skip_special_tokens: bool = False) -> None: ...
    def step(self, id: SupportsIndex) -> str: ...
    def finish(self) -> str: ...

class EncodedBatch:
    @property
    def ids(self) -> NDArray[np.int32]: ...
    @property
    def attention_mask(self) -> NDArray[np.int32]: ...
    @property
    def type_ids(self) -> NDArray[np.int32]: ...
    @property
    def text_indices(self) -> NDArray[np.int64]: ...

class BatchEncoder:
    def __init__(
        self,
        tokenizer: Tokenizer,
        *,
        add_special_tokens: bool = True,
        max_length: int | None = None,
        truncation: _Truncation = "longest_first",
        truncation_side: _Side = "right",
        template: str = "",
        pad_to: int | None = None,
        pad_to_multiple_of: int = 1,
        padding_side: _Side = "right",
        pad_id: int | None = None,
    ) -> None: ...
    def encode(
        self, texts: Iterable[_Text], pairs: Iterable[_Text] | None = None
    ) -> EncodedBatch: ...
    def encode_with_overflow(
        self, texts: Iterable[_Text], pairs: Iterable[_Text] | None = None, *, stride: int = 0
    ) -> EncodedBatch: ...

class _ModelOptions(TypedDict, total=False):
    revision: str | None
    tokenizer: Tokenizer | _Path | None
    device: str
    precision: Literal["auto", "f32", "bf16", "f16", "int16", "int8", "fp8"]
    engine: Literal["auto", "native", "onnx"]
    max_length: int | None
    truncate: bool
    threads: int
    graph: _Path | None
    ids_input: str | None
    mask_input: str | None
    type_ids_input: str | None
    output: str | None
    batch_size: int | None
    sort_by_length: bool

class _EmbedderOptions(_ModelOptions, total=False):
    pooling: _Pooling | None
    normalize: bool | None
    dimensions: int | None
    query_prefix: str | None
    document_prefix: str | None

class _Model:
    @property
    def max_length(self) -> int | None: ...
    @property
    def device(self) -> str: ...
    @property
    def precision(self) -> str: ...
    @property
    def engine(self) -> str: ...
    @property
    def engine_reason(self) -> str: ...

class DeviceVectors:
    @property
    def shape(self) -> tuple[int, ...]: ...
    def __dlpack__(self, **options: object) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

class _SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...

_Vectors: TypeAlias = ArrayLike | _SupportsDLPack

class _EmbedMethod(Protocol):
    @overload
    def __call__(
        self,
        texts: str | Iterable[str],
        *,
        prefix: str | None = None,
        on_device: Literal[False] = False,
        progress: _Progress = None,
    ) -> NDArray[np.float32]: ...
    @overload
    def __call__(
        self,
        texts: str | Iterable[str],
        *,
        prefix: str | None = None,
        on_device: Literal[True],
        progress: _Progress = None,
    ) -> DeviceVectors: ...

class Embedder(_Model):
    embed_query: _EmbedMethod
    embed_document: _EmbedMethod
    def __init__(self, model: _Path = ..., **options: Unpack[_EmbedderOptions]) -> None: ...
    @overload
    def embed(
        self,
        texts: str | Iterable[str],
        *,
        prefix: str | None = None,
        on_device: Literal[True],
        progress: _Progress = None,
    ) -> DeviceVectors: ...
    @overload
    def embed(
        self,
        texts: str | Iterable[str] | EncodedBatch | TokenBatch,
        *,
        prefix: str | None = None,
        encoder: BatchEncoder | None = None,
        on_device: Literal[False] = False,
        progress: _Progress = None,
    ) -> NDArray[np.float32]: ...
    @overload
    def embed_tokens(  # type: ignore[overload-overlap]
        self, texts: str, *, prefix: str | None = None, progress: _Progress = None
    ) -> NDArray[np.float32]: ...
    @overload
    def embed_tokens(
        self, texts: Iterable[str], *, prefix: str | None = None, progress: _Progress = None
    ) -> list[NDArray[np.float32]]: ...
    def embed_ids(
        self,
        ids: ArrayLike,
        attention_mask: ArrayLike | None = None,
        type_ids: ArrayLike | None = None,
        *,
        progress: _Progress = None,
    ) -> NDArray[np.float32]: ...
    def fingerprint(self) -> str: ...
    def tokenizer_fingerprint(self) -> str: ...
    @property
    def commit(self) -> str | None: ...
    @property
    def dimension(self) -> int: ...
    @property
    def similarity(self) -> str: ...
    @property
    def tokenizer(self) -> Tokenizer | None: ...

class Reranker(_Model):
    def __init__(self, model: _Path = ..., **options: Unpack[_ModelOptions]) -> None: ...
    def score(
        self,
        query: str,
        texts: Iterable[str],
        *,
        prefix: str | None = None,
        progress: _Progress = None,
    ) -> NDArray[np.float32]: ...
    def score_pairs(
        self,
        pairs: Iterable[Sequence[str]],
        *,
        prefix: str | None = None,
        progress: _Progress = None,
    ) -> NDArray[np.float32]: ...
    def rank(
        self,
        query: str,
        texts: Iterable[str],
        k: int | None = None,
        *,
        prefix: str | None = None,
        progress: _Progress = None,
    ) -> list[tuple[int, float]]: ...

def _to_text_list(texts: Iterable[str], name: str) -> list[str]: ...
def pool(
    states: ArrayLike,
    attention_mask: ArrayLike | None = None,
    *,
    mode: _Pooling = "mean",
    normalize: bool = True,
) -> NDArray[np.float32]: ...

class Hits:
    def __init__(
        self, ids: NDArray[np.int64], scores: NDArray[np.float32], counts: NDArray[np.int64] | int
    ) -> None: ...
    @property
    def ids(self) -> NDArray[np.int64]: ...
    @property
    def scores(self) -> NDArray[np.float32]: ...
    @property
    def counts(self) -> NDArray[np.int64] | int: ...

class RangeHits:
    def __init__(
        self, offsets: NDArray[np.int64], ids: NDArray[np.int64], scores: NDArray[np.float32]
    ) -> None: ...
    @property
    def offsets(self) -> NDArray[np.int64]: ...
    @property
    def ids(self) -> NDArray[np.int64]: ...
    @property
    def scores(self) -> NDArray[np.float32]: ...

class Index:
    def __init__(
        self,
        vectors: _Vectors | _Path,
        ids: ArrayLike | None = None,
        metric: Literal["cosine", "dot", "l2"] = "cosine",
        device: str = "auto",
        *,
        threads: int = 0,
        recall: float = 1.0,
    ) -> None: ...
    def add(self, vectors: _Vectors | _Path, ids: ArrayLike | None = None) -> None: ...
    def remove(self, ids: ArrayLike) -> int: ...
    def search(
        self,
        queries: _Vectors,
        k: int = 10,
        *,
        filter: ArrayLike | set[int] | frozenset[int] | None = None,
        min_score: float | None = None,
        max_distance: float | None = None,
        mmr: float | None = None,
        mmr_candidates: int | None = None,
        progress: _Progress = None,
        recall: float | None = None,
    ) -> Hits: ...
    def range_search(
        self,
        queries: _Vectors,
        *,
        min_score: float | None = None,
        max_distance: float | None = None,
        filter: ArrayLike | set[int] | frozenset[int] | None = None,
        progress: _Progress = None,
    ) -> RangeHits: ...
    def find_duplicates(
        self,
        *,
        min_score: float | None = None,
        max_distance: float | None = None,
        filter: ArrayLike | set[int] | frozenset[int] | None = None,
        progress: _Progress = None,
    ) -> list[NDArray[np.int64]]: ...
    def get(self, ids: ArrayLike) -> NDArray[np.float32]: ...
    def ids(self) -> NDArray[np.int64]: ...
    def save(self, path: _Path) -> None: ...
    @staticmethod
    def load(
        path: _Path, device: str = "auto", *, threads: int = 0, recall: float | None = None
    ) -> Index: ...
    def __contains__(self, id: int) -> bool: ...
    def __len__(self) -> int: ...
    @property
    def dimension(self) -> int: ...
    @property
    def metric(self) -> str: ...
    @property
    def recall(self) -> float: ...
    @property
    def device(self) -> str: ...
    @property
    def device_reason(self) -> str: ...

def kmeans(
    vectors: ArrayLike, cluster_count: int, *, iterations: int = 15, seed: int = 0, threads: int = 0
) -> tuple[NDArray[np.float32], NDArray[np.int64]]: ...

class Document:
    @property
    def id(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def metadata(self) -> dict[str, Any]: ...

class Block:
    @property
    def text(self) -> str: ...
    @property
    def kind(self) -> Literal["prose", "heading", "code", "table_row"]: ...
    @property
    def heading(self) -> str: ...
    @property
    def page(self) -> int | None: ...
    @property
    def line(self) -> int: ...
    @property
    def last_line(self) -> int: ...

def extract(
    path: _Path, *, text_field: str | Iterable[str] | None = None, encoding: str | None = None
) -> list[Block]: ...

class PassageHit:
    @property
    def id(self) -> str: ...
    @property
    def path(self) -> Path | None: ...
    @property
    def line(self) -> int: ...
    @property
    def last_line(self) -> int: ...
    @property
    def text(self) -> str: ...
    @property
    def score(self) -> float: ...
    @property
    def metadata(self) -> dict[str, Any]: ...
    @property
    def page(self) -> int | None: ...
    @property
    def heading(self) -> str: ...
    @property
    def highlights(self) -> list[tuple[int, int]]: ...
    @property
    def vector_score(self) -> float | None: ...
    @property
    def is_stale(self) -> bool: ...

class UpdateReport:
    added: Final[int]
    changed: Final[int]
    unchanged: Final[int]
    removed: Final[int]
    embedded_passages: Final[int]
    hidden: Final[int]
    ignored: Final[int]
    binary: Final[int]
    unreadable: Final[int]
    symlinks: Final[int]
    private_keys: Final[int]

def _select_metadata(where: str, metadata: Iterable[str]) -> list[int]: ...

_Paths: TypeAlias = _Path | Iterable[_Path]
_Globs: TypeAlias = str | Iterable[str]
_Metadata: TypeAlias = dict[str, Any] | Iterable[dict[str, Any] | None]

class _RefreshReport(Protocol):
    update: UpdateReport
    backlog_file_count: int
    pending_passage_count: int

class _CollectionStatus(Protocol):
    sources: list[Path]
    model: str | None
    file_count: int
    document_count: int
    passage_count: int
    pending_passage_count: int
    skipped_files: dict[Path, str]

class _DocumentFilter(TypedDict, total=False):
    where: dict[str, Any] | None
    under: _Paths | None
    include: _Globs | None
    exclude: _Globs | None

class _QueryOptions(_DocumentFilter, total=False):
    mode: Literal["hybrid", "vector", "keyword"]
    reranker: Reranker | None
    mmr: float | None
    mmr_candidates: int | None
    max_per_document: int | None
    min_score: float | None

class Collection:
    def __init__(
        self,
        path: _Path,
        model: _Path | None = None,
        *,
        graph: str | None = None,
        max_length: int | None = None,
        dimensions: int | None = None,
        query_prefix: str | None = None,
        document_prefix: str | None = None,
        create: bool = True,
        device: str = "auto",
        precision: str = "auto",
        threads: int = 0,
        wait: float = 5,
        revision: str | None = None,
        metric: Literal["cosine", "dot", "l2"] | None = None,
        recall: float = 1.0,
    ) -> None: ...
    def index(
        self,
        paths: _Paths,
        *,
        id_field: str | None = None,
        text_field: str | Iterable[str] | None = None,
        encoding: str | None = None,
        allow_empty: bool = False,
        include: _Globs | None = None,
        exclude: _Globs | None = None,
        defer_embedding: bool = False,
        progress: _Progress = None,
    ) -> UpdateReport: ...
    def embed_pending(self, *, progress: _Progress = None) -> int: ...
    def refresh(
        self, *, max_bytes: int = ..., max_embedded_passages: int = ...
    ) -> _RefreshReport: ...
    def remove_paths(self, paths: _Paths) -> int: ...
    def get_status(self) -> _CollectionStatus: ...
    def upsert(
        self,
        ids: str | Iterable[str],
        texts: str | Iterable[str],
        metadata: _Metadata | None = None,
        vectors: ArrayLike | None = None,
        *,
        progress: _Progress = None,
    ) -> UpdateReport: ...
    def update_metadata(self, ids: str | Iterable[str], metadata: _Metadata) -> None: ...
    def delete(
        self, ids: str | Iterable[str] | None = None, **filter: Unpack[_DocumentFilter]
    ) -> int: ...
    def get(self, id: str) -> Document | None: ...
    def list(
        self,
        *,
        limit: int | None = None,
        after: str | None = None,
        **filter: Unpack[_DocumentFilter],
    ) -> builtins.list[Document]: ...
    def count(self, **filter: Unpack[_DocumentFilter]) -> int: ...
    @overload
    def search(  # type: ignore[overload-overlap]
        self,
        query: _Text,
        k: int = 10,
        *,
        vector: ArrayLike | None = None,
        **options: Unpack[_QueryOptions],
    ) -> builtins.list[PassageHit]: ...
    @overload
    def search(
        self,
        query: Iterable[_Text],
        k: int = 10,
        *,
        vector: ArrayLike | None = None,
        **options: Unpack[_QueryOptions],
    ) -> builtins.list[builtins.list[PassageHit]]: ...
    # The elements are hits for a 1-D `vector`, and lists of hits for a 2-D one.
    @overload
    def search(
        self,
        query: None = None,
        k: int = 10,
        *,
        vector: ArrayLike,
        **options: Unpack[_QueryOptions],
    ) -> builtins.list[Any]: ...
    def export(self, path: _Path) -> int: ...
    def copy(
        self,
        path: _Path,
        model: _Path | None = None,
        *,
        graph: str | None = None,
        max_length: int | None = None,
        dimensions: int | None = None,
        query_prefix: str | None = None,
        document_prefix: str | None = None,
        revision: str | None = None,
        progress: _Progress = None,
    ) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception_info: object) -> None: ...
    def __len__(self) -> int: ...
    @property
    def metric(self) -> Literal["cosine", "dot", "l2"]: ...
    @property
    def embedder(self) -> Embedder: ...

class NpyWriter:
    def __init__(self, path: _Path, columns: int) -> None: ...
    def append(self, rows: ArrayLike) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception_info: object) -> None: ...

def read_npy(source: _Path | BinaryIO | Buffer, *, mmap: bool = False) -> NDArray[np.float32]: ...
def write_npy(target: _Path | BinaryIO, vectors: ArrayLike) -> None: ...
