"""The bindings of `embed_tokens`, `score_pairs`, `query_prefix` and `document_prefix`."""

import pickle

import numpy as np
import pytest

import gnomon

TEXTS = ["a cat", "", "some dogs"]
PAIRS = [("Who barks?", "Dogs bark."), ("Où est Paris ?", "Paris is in France."), ("", "")]


@pytest.fixture(scope="module")
def embedder(tiny_bert):
    return gnomon.Embedder(tiny_bert, device="cpu", precision="f32")


@pytest.fixture(scope="module")
def reranker():
    return gnomon.Reranker(device="cpu")


def test_embed_tokens_returns_views_of_one_buffer(embedder):
    arrays = embedder.embed_tokens(iter(TEXTS))
    assert isinstance(arrays, list)
    for text, array in zip(TEXTS, arrays, strict=True):
        assert array.shape == (len(embedder.tokenizer.encode(text)), 36)
        assert array.dtype == np.float32
        np.testing.assert_array_equal(array, embedder.embed_tokens(text), strict=True)
        np.testing.assert_allclose(array.mean(axis=0), embedder.embed(text), atol=1e-5)
    assert isinstance(arrays[0].base, np.ndarray)
    assert all(array.base is arrays[0].base for array in arrays)
    assert embedder.embed_tokens([]) == []


def test_embed_tokens_applies_prefix_and_reports_progress(embedder):
    reports = []
    arrays = embedder.embed_tokens(
        TEXTS, prefix="q ", progress=lambda *counts: reports.append(counts)
    )
    np.testing.assert_array_equal(arrays[0], embedder.embed_tokens("q a cat"))
    assert reports[-1] == (3, 3)


def test_embed_tokens_rejects_invalid_texts_and_static_models(embedder, letter_model):
    with pytest.raises(TypeError, match="str or bytes, not int"):
        embedder.embed_tokens([1])
    with pytest.raises(ValueError, match="static|token"):
        gnomon.Embedder(letter_model).embed_tokens(TEXTS)


def test_score_pairs_matches_score(reranker):
    expected = np.concatenate([reranker.score(query, [text]) for query, text in PAIRS])
    for pairs in (PAIRS, map(list, PAIRS), np.array(PAIRS)):
        np.testing.assert_array_equal(reranker.score_pairs(pairs), expected, strict=True)
    assert reranker.score_pairs([]).shape == (0,)
    reports = []
    reranker.score_pairs(PAIRS, progress=lambda *counts: reports.append(counts))
    assert reports[-1] == (3, 3)


@pytest.mark.parametrize(
    ("pairs", "error_type", "message"),
    [
        ("ab", TypeError, "not a single str"),
        (("ab", "cd"), TypeError, r"pairs\[0\] has type str"),
        ([{"a", "b"}], TypeError, r"pairs\[0\] has type set"),
        ([{"query": "a", "text": "b"}], TypeError, r"pairs\[0\] has type dict"),
        ([("a", "b"), ("a",)], ValueError, r"pairs\[1\] has length 1; expected 2"),
        ([("a", "b", "c")], ValueError, r"pairs\[0\] has length 3; expected 2"),
        ([("a", ["b", "c"])], TypeError, r"pairs\[0\] has an element of type list"),
    ],
)
def test_score_pairs_rejects_other_shapes(reranker, pairs, error_type, message):
    with pytest.raises(error_type, match=message):
        reranker.score_pairs(pairs)


def test_prefixes_apply_to_their_methods_and_are_pickled(tiny_bert, embedder):
    original = gnomon.Embedder(
        tiny_bert, query_prefix="q ", document_prefix="d ", device="cpu", precision="f32"
    )
    expected = embedder.embed(["q cat", "d cat", "cat", "x cat"])
    for model in (original, pickle.loads(pickle.dumps(original))):
        actual = [
            model.embed_query("cat"),
            model.embed_document("cat"),
            model.embed("cat"),
            model.embed_query("cat", prefix="x "),
        ]
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("keyword", ["query_prefix", "document_prefix"])
def test_prefixes_are_rejected_by_reranker_and_must_be_strings(tiny_bert, keyword):
    with pytest.raises(ValueError, match="prefix"):
        gnomon.Reranker(**{keyword: "q "})
    with pytest.raises(TypeError, match=f"{keyword} cannot be 1"):
        gnomon.Embedder(tiny_bert, **{keyword: 1})
