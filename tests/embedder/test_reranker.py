"""Cross-encoders, against sentence-transformers."""

import json

import numpy as np
import pytest
import torch
from sentence_transformers import CrossEncoder
from sentence_transformers.sentence_transformer import modules
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import gnomon
from graphs import export_onnx, make_random_model
from support import MINILM, edit_json, get_cli_output
from tokenizer_files import BERT, MPNET, ROBERTA

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin is well known for its museums.",
    "Berlin has a population of 3,520,031 registered inhabitants.",
    "",
    "В Берлине живёт много людей.",
    "The city grew and grew. " * 200,
]


def compute_reference_scores(model, query=QUERY):
    return CrossEncoder(str(model), device="cpu").predict([(query, text) for text in TEXTS])


def test_scores_match_sentence_transformers():
    expected = compute_reference_scores(RERANKER)
    f32_reranker = gnomon.Reranker(RERANKER, precision="f32")
    np.testing.assert_allclose(f32_reranker.score(QUERY, TEXTS), expected, atol=1e-4)
    reranker = gnomon.Reranker(RERANKER)
    tolerance = 0.1 if reranker.precision == "bf16" else 0.01
    np.testing.assert_allclose(reranker.score(QUERY, TEXTS), expected, atol=tolerance)
    assert [index for index, _ in reranker.rank(QUERY, TEXTS, 2)] == [1, 0]
    assert reranker.score(QUERY, []).shape == (0,)


def save_classifier(output_directory, model_type="bert", tokenizer_name=BERT, label_count=1):
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_name, model_max_length=200)
    tokenizer.save_pretrained(output_directory)
    model = make_random_model(
        AutoModelForSequenceClassification,
        model_type,
        vocab_size=len(tokenizer),
        num_labels=label_count,
    )
    model.save_pretrained(output_directory)
    return model


@pytest.mark.parametrize(
    ("model_type", "tokenizer_name"), [("distilbert", BERT), ("roberta", ROBERTA), ("mpnet", MPNET)]
)
def test_classification_head_of_each_architecture(tmp_path, model_type, tokenizer_name):
    save_classifier(tmp_path, model_type, tokenizer_name)
    query = "long " * 300
    scores = gnomon.Reranker(tmp_path, precision="f32").score(query, TEXTS)
    np.testing.assert_allclose(scores, compute_reference_scores(tmp_path, query), atol=1e-5)


def test_saved_cross_encoder_and_its_onnx_export(tmp_path):
    model = save_classifier(tmp_path / "classifier")
    cross_encoder = CrossEncoder(str(tmp_path / "classifier"), activation_fn=torch.nn.Tanh())
    cross_encoder.save(str(tmp_path / "saved"), create_model_card=False)
    export_onnx(model, tmp_path / "saved/onnx/model.onnx", "token_type_ids", "logits")
    for engine in ("native", "onnx"):
        reranker = gnomon.Reranker(tmp_path / "saved", engine=engine, precision="f32")
        expected = compute_reference_scores(tmp_path / "saved")
        np.testing.assert_allclose(reranker.score(QUERY, TEXTS), expected, atol=1e-5)


def test_cross_encoder_with_a_module_pipeline(tiny_bert, tmp_path):
    torch.manual_seed(0)
    norm = modules.LayerNorm(36)
    norm.norm.weight.data += torch.randn(36)
    score_head = modules.Dense(
        36, 1, activation_function=torch.nn.Identity(), module_output_name="scores"
    )
    pipeline = [
        modules.Transformer(str(tiny_bert)),
        modules.Pooling(36, "cls"),
        modules.Dense(36, 36),
    ]
    CrossEncoder(modules=[*pipeline, norm, score_head]).save(str(tmp_path), create_model_card=False)
    scores = gnomon.Reranker(tmp_path, precision="f32").score(QUERY, TEXTS)
    np.testing.assert_allclose(scores, compute_reference_scores(tmp_path), atol=1e-5)


def test_ranking_uses_logits_when_the_sigmoid_saturates(tmp_path):
    model = save_classifier(tmp_path)
    model.classifier.bias.data += 50
    model.save_pretrained(tmp_path)
    ranked = gnomon.Reranker(tmp_path).rank(QUERY, TEXTS)
    assert [score for _, score in ranked] == [1] * len(TEXTS)
    edit_json(tmp_path / "config.json", sbert_ce_default_activation_function="torch.nn.Identity")
    logits = gnomon.Reranker(tmp_path).score(QUERY, TEXTS)
    assert [index for index, _ in ranked] == list(np.argsort(-logits)) != list(range(len(TEXTS)))


def test_model_without_a_scalar_score_is_rejected(tmp_path, tiny_bert):
    save_classifier(tmp_path, label_count=3)
    for model, message in ((tmp_path, "3 values"), (tiny_bert, "not a cross"), (MINILM, "384")):
        with pytest.raises(ValueError, match=message):
            gnomon.Reranker(model)


def test_search_reranks(tmp_path):
    texts = [*TEXTS[:2], "Paris is in France."]
    for i, text in enumerate(texts):
        (tmp_path / f"{i}.txt").write_text(text)
    lines = get_cli_output("search", "--rerank", QUERY, tmp_path, "-k", 2, "--json").splitlines()
    hits = [(hit["text"], hit["score"]) for hit in map(json.loads, lines)]
    ranked = gnomon.Reranker().rank(QUERY, texts, 2)
    assert hits == [(texts[index], pytest.approx(score)) for index, score in ranked]
