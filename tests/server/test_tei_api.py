"""The routes of text-embeddings-inference, with huggingface_hub's InferenceClient."""

import json

import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError

from api_support import (
    LONG_TEXT,
    MAX_INPUT_COUNT,
    MAX_LENGTH,
    PROMPTS,
    TEXTS,
    assert_close,
    normalize_rows,
)
from support import get_cli_error


@pytest.fixture
def client(api_server, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    return InferenceClient(model=api_server.url, provider="hf-inference", token="unused")


@pytest.mark.parametrize("prompt_name", [None, *PROMPTS])
@pytest.mark.parametrize("normalize", [None, False])
def test_feature_extraction_matches_the_reference(
    client, reference_embedder, prompt_name, normalize
):
    vectors = client.feature_extraction(TEXTS, prompt_name=prompt_name, normalize=normalize)
    expected = reference_embedder.encode(TEXTS, prompt_name=prompt_name)
    assert_close(vectors, expected if normalize is False else normalize_rows(expected))


@pytest.mark.parametrize(
    ("text", "options", "status", "error_type", "message"),
    [
        ([], {}, 400, "Empty", "is empty"),
        ("a", {"prompt_name": "title"}, 422, "Validation", "document, passage, query"),
        ("a", {"truncation_direction": "left"}, 422, "Validation", "truncation_direction"),
        ("a", {"encoding_format": "base64"}, 422, "Validation", "encoding_format"),
        (LONG_TEXT, {"truncate": False}, 413, "Validation", f"{MAX_LENGTH} tokens"),
    ],
)
def test_errors_have_teis_schema(client, text, options, status, error_type, message):
    with pytest.raises(HfHubHTTPError, match=message) as error:
        client.feature_extraction(text, **options)
    response = error.value.response
    assert (response.status_code, response.json()["error_type"]) == (status, error_type)


def test_info_describes_the_model_and_limits(client, prompted_model):
    info = client.get_endpoint_info()
    assert info["model_id"] == str(prompted_model)
    assert info["model_dtype"] == "float32"
    assert info["model_type"] == {"embedding": {"pooling": "mean"}}
    assert info["max_input_length"] == MAX_LENGTH
    assert info["max_client_batch_size"] == MAX_INPUT_COUNT


def test_tokenize_returns_byte_offsets_into_the_prompt_and_text(api_server, reference_embedder):
    status, [tokens] = api_server.send_request(
        "/tokenize", {"inputs": "é b", "prompt_name": "query"}
    )
    assert status == 200
    assert [token["id"] for token in tokens] == reference_embedder.tokenizer("find é b")[
        "input_ids"
    ]
    assert [(t["text"], t["special"], t["start"], t["stop"]) for t in tokens[-3:]] == [
        ("é", False, 5, 7),
        ("b", False, 8, 9),
        ("[SEP]", True, None, None),
    ]


def test_tokenize_does_not_truncate_but_has_limits(api_server):
    body = {"inputs": ["a " * 5000, "b"], "add_special_tokens": False}
    assert [len(tokens) for tokens in api_server.send_request("/tokenize", body)[1]] == [5000, 1]
    for text, unit in [("a " * 300_000, "tokens"), (" " * 2**21, "bytes")]:
        status, response = api_server.send_request("/tokenize", {"inputs": text})
        assert (status, unit in response["error"]) == (413, True)


def test_rerank_rejects_both_texts_and_documents(api_server):
    body = {"query": "a", "texts": ["b"], "documents": ["c"]}
    status, response = api_server.send_request("/rerank", body)
    assert (status, "together with texts" in response["error"]) == (422, True)


def test_a_pair_is_not_reported_as_token_ids(api_server):
    status, response = api_server.send_request("/embed", {"inputs": [["a", "b"]]})
    assert (status, "pair of texts" in response["error"]) == (422, True)
    assert "token ids" in api_server.send_request("/embed", {"inputs": [[1, 2]]})[1]["error"]


def test_a_cross_encoder_is_not_served_as_an_embedder(reranker_model):
    assert "--reranker" in get_cli_error("serve", "--port", 0, "-m", reranker_model)


@pytest.mark.parametrize(
    ("files", "is_cross_encoder"),
    [
        (
            {
                "modules.json": [],
                "config_sentence_transformers.json": {"model_type": "CrossEncoder"},
            },
            True,
        ),
        ({"adapter_config.json": {"task_type": "SEQ_CLS"}}, True),
        ({"tokenizer_config.json": {"chat_template": "{{ messages }}"}}, True),
        ({"tokenizer_config.json": {"chat_template": "{{ messages }}"}, "modules.json": []}, False),
        ({}, False),
    ],
)
def test_each_kind_of_cross_encoder_is_recognized(tmp_path, files, is_cross_encoder):
    for name, content in {"config.json": {"architectures": ["Qwen3ForCausalLM"]}, **files}.items():
        (tmp_path / name).write_text(json.dumps(content))
    # The directory has no weights, so any other model fails with another message.
    assert ("--reranker" in get_cli_error("serve", "--port", 0, "-m", tmp_path)) == is_cross_encoder
