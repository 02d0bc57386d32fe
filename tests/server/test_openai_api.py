"""The OpenAI routes, with the `openai` client."""

import openai
import pytest

import gnomon
from api_support import DIMENSION, LONG_TEXT, QUERY, TEXTS, assert_close, normalize_rows
from server_support import run_server


@pytest.fixture
def client(api_server):
    return api_server.create_openai_client()


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}, {"dimensions": 8}])
def test_embeddings_are_unit_vectors_of_the_served_model(
    client, prompted_model, reference_embedder, options
):
    response = client.embeddings.create(model="text-embedding-3-large", input=TEXTS, **options)
    expected = reference_embedder.encode(TEXTS)[:, : options.get("dimensions")]
    assert_close([row.embedding for row in response.data], normalize_rows(expected))
    assert response.model == str(prompted_model)
    token_ids = reference_embedder.tokenizer(TEXTS)["input_ids"]
    assert response.usage.prompt_tokens == sum(map(len, token_ids))


def test_a_model_without_a_normalize_module_gives_unit_vectors(tiny_bert):
    with run_server("-m", tiny_bert) as server:
        [row] = server.create_openai_client().embeddings.create(model="m", input=QUERY).data
    assert_close(row.embedding, normalize_rows(gnomon.Embedder(str(tiny_bert)).embed(QUERY)))


def test_input_type_selects_the_prefix_of_the_collection(
    tmp_path, prompted_model, reference_embedder
):
    gnomon.Collection(tmp_path / "c.db", str(prompted_model), query_prefix="search for ")
    with run_server("--collection", tmp_path / "c.db", "--precision", "f32") as server:
        response = server.create_openai_client().embeddings.create(
            model="m", input=QUERY, extra_body={"input_type": "query"}
        )
    expected = normalize_rows(reference_embedder.encode("search for " + QUERY))
    assert_close(response.data[0].embedding, expected)
    assert response.model == str(prompted_model)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ({"input": []}, 400, "input is empty"),
        ({"input": [[1, 2]]}, 400, "token ids"),
        ({"input": "a", "dimensions": DIMENSION + 1}, 400, f"1 to {DIMENSION}"),
        ({"input": "a", "extra_body": {"task": "x"}}, 400, 'unknown key "task"'),
        ({"input": LONG_TEXT, "extra_body": {"truncate": False}}, 413, "tokens"),
    ],
)
def test_errors_have_openais_schema(client, options, status, message):
    with pytest.raises(openai.APIStatusError, match=message) as error:
        client.embeddings.create(model="m", **options)
    assert error.value.status_code == status
    error_object = openai.types.ErrorObject.model_validate(error.value.body, strict=True)
    assert error_object.type == "invalid_request_error"


def test_models_are_listed_and_retrieved(client, prompted_model, reranker_model):
    models = client.models.list().data
    assert [model.id for model in models] == [str(prompted_model), str(reranker_model)]
    assert client.models.retrieve(models[0].id) == models[0]
    with pytest.raises(openai.NotFoundError, match="not served"):
        client.models.retrieve("text-embedding-3-large")
