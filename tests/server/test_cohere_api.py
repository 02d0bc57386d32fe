"""The Cohere and Jina rerank routes, with `cohere` and LlamaIndex's Jina client."""

import cohere
import pytest
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.postprocessor.jinaai_rerank import JinaRerank

from api_support import LONG_TEXT, QUERY, TEXTS, assert_close, compute_expected_ranking


def get_ranking(response):
    return [(result.index, result.relevance_score) for result in response.results]


@pytest.fixture(scope="module")
def v1_client(api_server):
    return cohere.Client(api_key="unused", base_url=api_server.url)


@pytest.fixture(scope="module")
def v2_client(api_server):
    return cohere.ClientV2(api_key="unused", base_url=api_server.url)


@pytest.mark.parametrize("client_name", ["v1_client", "v2_client"])
def test_scores_match_the_reference(request, reference_reranker, client_name):
    client = request.getfixturevalue(client_name)
    response = client.rerank(model="rerank-v3.5", query=QUERY, documents=TEXTS, top_n=2)
    assert_close(get_ranking(response), compute_expected_ranking(reference_reranker, TEXTS)[:2])
    assert response.meta.api_version.version == client_name[1]
    with pytest.raises(cohere.BadRequestError) as error:
        client.rerank(model="m", query=QUERY, documents=[])
    assert "documents is empty" in error.value.body["message"]


def test_v1_scores_rank_fields_and_returns_whole_documents(v1_client, reference_reranker):
    documents = [
        {"text": text, "title": title, "url": "x"} for text, title in zip(TEXTS, "abc", strict=True)
    ]
    response = v1_client.rerank(
        query=QUERY, documents=documents, rank_fields=["title", "text"], return_documents=True
    )
    texts = [f"{document['title']}\n{document['text']}" for document in documents]
    assert_close(get_ranking(response), compute_expected_ranking(reference_reranker, texts))
    assert all(result.document.dict() == documents[result.index] for result in response.results)
    response = v1_client.rerank(query=QUERY, documents=TEXTS, return_documents=False)
    assert response.results[0].document is None
    with pytest.raises(cohere.BadRequestError, match="max_chunks_per_doc"):
        v1_client.rerank(query=QUERY, documents=TEXTS, max_chunks_per_doc=10)


def test_v2_truncates_to_max_tokens_per_doc(v2_client, reference_reranker):
    response = v2_client.rerank(model="m", query=QUERY, documents=TEXTS, max_tokens_per_doc=4)
    expected = compute_expected_ranking(reference_reranker, ["cats", "dogs", "owls"])
    assert_close(get_ranking(response), expected)


def test_jina_client_reranks_and_reports_errors(api_server, reference_reranker):
    client = JinaRerank(top_n=2, base_url=f"{api_server.url}/v1", api_key="unused")
    nodes = [NodeWithScore(node=TextNode(text=text)) for text in TEXTS]
    ranked_nodes = client.postprocess_nodes(nodes, query_str=QUERY)
    assert_close(
        [(TEXTS.index(node.text), node.score) for node in ranked_nodes],
        compute_expected_ranking(reference_reranker, TEXTS)[:2],
    )
    client.top_n = 0
    with pytest.raises(RuntimeError, match="top_n is 0"):
        client.postprocess_nodes(nodes, query_str=QUERY)


def test_jina_response_has_documents_and_usage(api_server, reranker_model):
    _, response = api_server.send_request("/v1/rerank", {"query": "ab", "documents": ["cde"]})
    assert response["results"][0]["document"] == {"text": "cde"}
    assert (response["model"], response["usage"]) == (str(reranker_model), {"total_tokens": 5})
    body = {"query": "a", "documents": [LONG_TEXT], "truncation": False}
    assert api_server.send_request("/v1/rerank", body)[0] == 400


def test_v1_rejects_rank_fields_that_strings_lack(v1_client):
    for fields in (["title"], ["text", "title"]):
        with pytest.raises(cohere.BadRequestError, match="rank_fields"):
            v1_client.rerank(query=QUERY, documents=TEXTS, rank_fields=fields)
    documents = [{"title": "a", "text": "b"}, {"text": "a"}]
    with pytest.raises(cohere.BadRequestError, match=r"documents\[1\]\.title is missing"):
        v1_client.rerank(query=QUERY, documents=documents, rank_fields=["title", "text"])
    response = v1_client.rerank(query=QUERY, documents=TEXTS, rank_fields=["text"])
    assert get_ranking(response) == get_ranking(v1_client.rerank(query=QUERY, documents=TEXTS))
