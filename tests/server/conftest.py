import pytest

from api_support import DIMENSION, MAX_INPUT_COUNT, MAX_LENGTH, PROMPTS
from server_support import run_server


def save_bert(output_directory, model_class, **config):
    from model_factory import create_model, save_model

    model = create_model(
        "bert",
        model_class,
        hidden_size=DIMENSION,
        num_attention_heads=2,
        max_position_embeddings=MAX_LENGTH,
        **config,
    )
    return save_model(model, output_directory)


@pytest.fixture(autouse=True)
def disable_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="session")
def prompted_model(tmp_path_factory):
    """The directory of a model with PROMPTS, mean pooling and a Normalize module."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules
    from transformers import AutoModel

    directory = save_bert(tmp_path_factory.mktemp("embedder"), AutoModel)
    pipeline = [
        modules.Transformer(str(directory)),
        modules.Pooling(DIMENSION),
        modules.Normalize(),
    ]
    model = SentenceTransformer(modules=pipeline, device="cpu", prompts=PROMPTS)
    model.save(str(directory), create_model_card=False)
    return directory


@pytest.fixture(scope="session")
def reranker_model(tmp_path_factory):
    from transformers import AutoModelForSequenceClassification

    directory = tmp_path_factory.mktemp("reranker")
    return save_bert(directory, AutoModelForSequenceClassification, num_labels=1)


@pytest.fixture(scope="session")
def reference_embedder(prompted_model):
    """sentence-transformers' model, without its Normalize module."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(prompted_model), device="cpu")
    del model[2]
    return model


@pytest.fixture(scope="session")
def reference_reranker(reranker_model):
    from sentence_transformers import CrossEncoder

    return CrossEncoder(str(reranker_model), device="cpu")


@pytest.fixture(scope="module")
def api_server(prompted_model, reranker_model):
    arguments = ["-m", prompted_model, "--reranker", reranker_model, "--precision", "f32"]
    with run_server(*arguments, "--max-inputs", MAX_INPUT_COUNT) as server:
        yield server
