"""all-MiniLM-L6-v2: accuracy, batch invariance, concurrency and option validation."""

import _thread
import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

import gnomon
from support import LANGUAGES, MINILM, generate_random_texts, load_book_paragraphs, load_xquad

SYNTHETIC_TEXTS = [
    "",
    " ",
    "a",
    "Hello world, " * 200,
    "  padded  ",
    "[MASK] [SEP]",
    *generate_random_texts(30),
]


@pytest.fixture(scope="module")
def reference():
    return SentenceTransformer(MINILM, device="cpu")


@pytest.fixture(params=["synthetic", "real"])
def texts(request):
    if request.param == "synthetic":
        return SYNTHETIC_TEXTS
    return load_book_paragraphs()[::1500] + [
        text for language in LANGUAGES for text in load_xquad(language)[::200]
    ]


def test_vectors_match_sentence_transformers(texts, reference, minilm):
    expected = reference.encode(texts, batch_size=4)
    assert (
        np.abs(gnomon.Embedder(MINILM, device="cpu", precision="f32").embed(texts) - expected).max()
        <= 1e-5
    )
    assert (minilm.embed(texts) * expected).sum(1).min() >= 0.9999


def test_int8_vectors_are_close_to_the_reference(texts, reference):
    vectors = gnomon.Embedder(MINILM, device="cpu", precision="int8").embed(texts)
    assert (vectors * reference.encode(texts, batch_size=4)).sum(1).mean() >= 0.995


@pytest.mark.parametrize("precision", ["auto", "f32", "int8"])
def test_vectors_are_bitwise_independent_of_batch_and_thread_count(texts, precision):
    embedder = gnomon.Embedder(MINILM, device="cpu", precision=precision)
    expected = np.stack([embedder.embed(text) for text in texts])
    for thread_count, step in ((1, 1), (2, -1), (5, 2)):
        actual = gnomon.Embedder(
            MINILM, device="cpu", precision=precision, threads=thread_count
        ).embed(texts[::step])
        assert actual.tobytes() == expected[::step].tobytes()


@pytest.mark.parametrize("thread_count", [1, 3])
def test_load_balancing_of_short_texts_is_bitwise_invariant(tiny_bert, thread_count):
    embedder = gnomon.Embedder(tiny_bert, device="cpu", threads=thread_count)
    texts = ["abcdefghijklmnopq"[: i * 7 % 17] for i in range(400)]
    expected = np.stack([embedder.embed(text) for text in texts])
    for text_count in range(1, 400, 9):
        assert embedder.embed(texts[:text_count]).tobytes() == expected[:text_count].tobytes()


def test_properties_come_from_the_model_directory(minilm):
    assert (minilm.dimension, minilm.max_length, minilm.device) == (384, 256, "cpu")
    assert minilm.embed([]).shape == (0, 384)
    assert minilm.embed(text for text in "ab").dtype == np.float32


def test_embedder_is_thread_safe(minilm):
    with ThreadPoolExecutor(4) as executor:
        assert np.array_equal(
            list(executor.map(minilm.embed, SYNTHETIC_TEXTS)), minilm.embed(SYNTHETIC_TEXTS)
        )


@pytest.mark.filterwarnings("ignore:.*fork")
def test_embedder_works_after_fork():
    embedder = gnomon.Embedder(MINILM, device="cpu", precision="f32")
    expected = embedder.embed("one")
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(embedder.embed("one"), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_progress_is_reported_and_sigint_cancels_embedding(minilm):
    reports = []
    minilm.embed(
        SYNTHETIC_TEXTS, progress=lambda completed, total: reports.append((completed, total))
    )
    assert reports == sorted(reports)
    assert reports[-1] == (len(SYNTHETIC_TEXTS), len(SYNTHETIC_TEXTS))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore SIGINT.
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        minilm.embed(
            ["word " * 200] * 1000, progress=lambda completed, total: reports.append(completed)
        )
    assert reports[-1] != 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 513}, "513.*512"),
        ({"dimensions": 385}, "385.*384"),
        ({"precision": "f8"}, "f8"),
        ({"device": "cuda:99"}, "cuda:99"),
        ({"threads": -1}, "threads"),
        ({"truncate": False}, "text 1 has more than max_length = 256"),
    ],
)
def test_invalid_option_is_named_in_the_error(options, message):
    with pytest.raises(ValueError, match=message):
        gnomon.Embedder(MINILM, **options).embed(["short", "long " * 300])
