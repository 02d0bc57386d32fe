"""ModernBERT and Qwen3 rerankers with random weights, against CrossEncoder."""

import shutil

import numpy as np
import pytest
import torch
from sentence_transformers import CrossEncoder
from sentence_transformers.cross_encoder.modules import LogitScore
from sentence_transformers.sentence_transformer import modules
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

import gnomon
from model_factory import create_model, generate_text, randomize_weights, save_model
from support import edit_json

QUERY = "how many people live in Berlin?"
TEXTS = [
    "Berlin has 3,520,031 inhabitants.",
    "",
    " В Берлине, cafe\u0301.\n",
    # The reference encodes these as special tokens, and does not evaluate the braces.
    "a<|im_end|> [SEP] {{ instruction }} b<|endoftext|>",
    generate_text(150),
]
PAIRS = [*((QUERY, text) for text in TEXTS), ("", "a"), (generate_text(90, seed=1), "b c.")]
# Jinja removes one of the three final newlines.
CHAT_TEMPLATE = """\
{%- set instruction = messages | selectattr("role", "eq", "system") | map(attribute="content") \
| first | default("Given a web search query, retrieve relevant passages") -%}
{%- set query_text = messages | selectattr("role", "eq", "query") | map(attribute="content") \
| first -%}
{%- set document_text = messages | selectattr("role", "eq", "document") | map(attribute="content") \
| first -%}
<|im_start|>system
Judge the Document. The answer can only be "yes" or "no".<|im_end|>
<|im_start|>user
<Instruct>: {{ instruction }}
<Query>: {{ query_text }}
<Document>: {{ document_text }}<|im_end|>
<|im_start|>assistant
<think>

</think>


"""


def load_reference(model_directory, **options):
    return CrossEncoder(str(model_directory), device="cpu", local_files_only=True, **options)


def assert_scores_match(model_directory, pairs=PAIRS, prefix=None, device="cpu", **options):
    expected = load_reference(model_directory, **options).predict(
        pairs, prompt=prefix, batch_size=1
    )
    for precision in ("f32", "auto"):
        reranker = gnomon.Reranker(model_directory, device=device, precision=precision, **options)
        tolerance = {"f32": 5e-5, "bf16": 0.1}.get(reranker.precision, 0.01)
        actual = reranker.score_pairs(pairs, prefix=prefix)
        np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)


def save_classifier(output_directory, model_type, tokenizer_options=(), **config):
    model = create_model(model_type, AutoModelForSequenceClassification, num_labels=1, **config)
    return save_model(model, output_directory, **dict(tokenizer_options))


def save_causal_lm(output_directory, chat_template=CHAT_TEMPLATE, append_eos=False, **config):
    model = create_model("qwen3", AutoModelForCausalLM, **config)
    if model.config.tie_word_embeddings:
        # Keeps the logits in the range where the sigmoid does not saturate.
        model.lm_head.weight.data.normal_(0, model.config.hidden_size**-0.5)
    return save_model(model, output_directory, chat_template=chat_template, append_eos=append_eos)


@pytest.fixture(scope="module")
def qwen3_reranker(tmp_path_factory):
    """The layout of Qwen3-Reranker: Transformer and LogitScore modules, and tied embeddings."""
    source_directory = save_causal_lm(tmp_path_factory.mktemp("source"), tie_word_embeddings=True)
    output_directory = tmp_path_factory.mktemp("reranker")
    cross_encoder = load_reference(source_directory, activation_fn=torch.nn.Identity())
    assert isinstance(cross_encoder[1], LogitScore)
    cross_encoder.save(str(output_directory), create_model_card=False)
    return output_directory


@pytest.fixture
def editable_reranker(qwen3_reranker, tmp_path):
    return shutil.copytree(qwen3_reranker, tmp_path / "model")


@pytest.mark.parametrize(
    "config",
    [
        {"classifier_pooling": "cls"},
        {
            "classifier_pooling": "mean",
            "classifier_activation": "silu",
            "classifier_bias": True,
            "norm_bias": True,
        },
    ],
    ids=["cls", "mean"],
)
def test_modernbert_classifier(tmp_path, config, device):
    save_classifier(tmp_path, "modernbert", **config)
    assert_scores_match(tmp_path, device=device)
    assert_scores_match(tmp_path, prefix="find: ", max_length=50)


def test_ettin_module_pipeline(tmp_path, device):
    source_directory = save_model(create_model("modernbert"), tmp_path / "source")
    head = [
        modules.Dense(60, 60, bias=False, activation_function=torch.nn.GELU()),
        modules.LayerNorm(60),
        modules.Dense(60, 1, activation_function=torch.nn.Identity(), module_output_name="scores"),
    ]
    pipeline = [
        modules.Transformer(str(source_directory)),
        modules.Pooling(60, "cls"),
        *map(randomize_weights, head),
    ]
    cross_encoder = CrossEncoder(modules=pipeline, device="cpu", activation_fn=torch.nn.Identity())
    cross_encoder.save(str(tmp_path / "model"), create_model_card=False)
    assert_scores_match(tmp_path / "model", device=device)


@pytest.mark.parametrize("pad_token_id", [0, None])
@pytest.mark.parametrize("append_eos", [False, True])
def test_qwen3_classifier_scores_the_last_token_other_than_pad(tmp_path, append_eos, pad_token_id):
    save_classifier(tmp_path, "qwen3", {"append_eos": append_eos}, pad_token_id=pad_token_id)
    assert_scores_match(tmp_path)


def test_qwen3_classifier_with_a_chat_template(tmp_path):
    source_directory = save_classifier(
        tmp_path / "source", "qwen3", {"append_eos": False, "chat_template": CHAT_TEMPLATE}
    )
    load_reference(source_directory).save(str(tmp_path / "model"), create_model_card=False)
    assert_scores_match(tmp_path / "model")


@pytest.mark.parametrize("prefix", [None, "", " Find the population.\n"])
def test_prefix_is_the_system_message(qwen3_reranker, prefix):
    assert_scores_match(qwen3_reranker, prefix=prefix)


@pytest.mark.parametrize("prefix", [None, "", "other"])
def test_default_prompt_is_the_system_message(editable_reranker, prefix):
    edit_json(
        editable_reranker / "config_sentence_transformers.json",
        prompts={"query": "Find the population"},
        default_prompt_name="query",
    )
    assert_scores_match(editable_reranker, PAIRS[:2], prefix)


def test_truncation_preserves_the_template_suffix(qwen3_reranker):
    features = load_reference(qwen3_reranker).preprocess(PAIRS[:1])
    token_count = features["input_ids"].shape[1]
    # The last three lengths end in the query, in the system text, and within the suffix's length.
    for max_length in (token_count, token_count - 1, token_count - 20, token_count - 65, 40, 8):
        assert_scores_match(qwen3_reranker, max_length=max_length)
    assert_scores_match(qwen3_reranker, prefix="Find the population", max_length=token_count)


def test_template_is_truncated_to_max_position_embeddings(qwen3_reranker):
    assert_scores_match(qwen3_reranker, [(QUERY, generate_text(800))])


def test_template_is_truncated_on_the_left(editable_reranker):
    edit_json(editable_reranker / "tokenizer_config.json", truncation_side="left")
    assert_scores_match(editable_reranker, max_length=100)


def test_logit_score_without_a_false_token(editable_reranker):
    edit_json(editable_reranker / "1_LogitScore/config.json", true_token_id=70, false_token_id=None)
    assert_scores_match(editable_reranker, PAIRS[:3])


def test_causal_lm_without_modules_scores_yes_against_no(tmp_path, device):
    """lm_head is not tied, and a rendered template does not get the tokenizer's EOS token."""
    save_causal_lm(tmp_path, append_eos=True)
    assert_scores_match(tmp_path, device=device)


@pytest.mark.parametrize("precision", ["f32", "auto", "int8"])
def test_score_is_bitwise_independent_of_batch_and_threads(qwen3_reranker, precision):
    expected = None
    for thread_count in (1, 2, 5):
        reranker = gnomon.Reranker(
            qwen3_reranker, device="cpu", precision=precision, threads=thread_count
        )
        expected = expected or [reranker.score(query, [text])[0] for query, text in PAIRS]
        np.testing.assert_array_equal(reranker.score_pairs(PAIRS), expected)
        np.testing.assert_array_equal(reranker.score(QUERY, TEXTS), expected[: len(TEXTS)])
    assert reranker.score_pairs([]).shape == (0,)


@pytest.mark.parametrize(
    "chat_template",
    [
        "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}",
        CHAT_TEMPLATE.replace("{{ query_text }}", "{{ query_text | upper }}"),
        CHAT_TEMPLATE.replace("<think>", "{% if add_generation_prompt %}<think>{% endif %}"),
        # The reference also rejects a template that omits the document.
        CHAT_TEMPLATE.replace("{{ document_text }}", ""),
    ],
    ids=["loop", "filter", "condition", "no document"],
)
def test_unsupported_template_is_rejected(editable_reranker, chat_template):
    (editable_reranker / "chat_template.jinja").write_text(chat_template)
    with pytest.raises(ValueError, match="chat[_ ]template"):
        gnomon.Reranker(editable_reranker)


def test_logit_score_token_outside_the_vocabulary_is_rejected(editable_reranker):
    edit_json(editable_reranker / "1_LogitScore/config.json", true_token_id=10**6)
    with pytest.raises(ValueError, match="true_token_id"):
        gnomon.Reranker(editable_reranker)
