"""Ollama's /api/embed, with the `ollama` client."""

import ollama
import pytest

from api_support import LONG_TEXT, MAX_LENGTH, TEXTS, assert_close, normalize_rows


@pytest.fixture(scope="module")
def client(api_server):
    return ollama.Client(api_server.url, trust_env=False)


@pytest.mark.parametrize("dimensions", [None, 8])
def test_embeddings_are_unit_vectors(client, prompted_model, reference_embedder, dimensions):
    options = {"temperature": 0.5, "num_ctx": MAX_LENGTH, "mirostat": None}
    response = client.embed("any", TEXTS, options=options, keep_alive="5m", dimensions=dimensions)
    expected = reference_embedder.encode(TEXTS)[:, :dimensions]
    assert_close(response.embeddings, normalize_rows(expected))
    assert response.model == str(prompted_model)
    token_ids = reference_embedder.tokenizer(TEXTS)["input_ids"]
    assert response.prompt_eval_count == sum(map(len, token_ids))


@pytest.mark.parametrize("empty_input", ["", []])
def test_empty_input_gives_no_embeddings(client, empty_input):
    assert client.embed("any", empty_input).embeddings == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"truncate": False}, f"{MAX_LENGTH} tokens"),
        ({"options": {"num_ctx": MAX_LENGTH - 1}}, "num_ctx"),
        ({"options": {"pooling": "cls"}}, "pooling"),
    ],
)
def test_errors_have_status_400(client, arguments, message):
    with pytest.raises(ollama.ResponseError, match=message) as error:
        client.embed("any", LONG_TEXT, **arguments)
    assert error.value.status_code == 400
