"""Text to tokens, tokens to sentence embeddings, and embeddings to exact nearest neighbours."""

from ._core import (
    BatchEncoder,
    DeviceVectors,
    Embedder,
    EncodedBatch,
    Encoding,
    Hits,
    Index,
    NpyWriter,
    Reranker,
    StreamDecoder,
    TokenBatch,
    Tokenizer,
    __version__,
    pool,
    read_npy,
    write_npy,
)

__all__ = [
    "BatchEncoder",
    "DeviceVectors",
    "Embedder",
    "EncodedBatch",
    "Encoding",
    "Hits",
    "Index",
    "NpyWriter",
    "Reranker",
    "StreamDecoder",
    "TokenBatch",
    "Tokenizer",
    "__version__",
    "pool",
    "read_npy",
    "write_npy",
]
