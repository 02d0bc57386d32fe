import os
import shutil
import string
import tempfile

import pytest

import gnomon
from support import MINILM

# Ray reads these at import. They bind it to loopback and disable its telemetry.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")


@pytest.fixture
def gpu():
    try:
        return gnomon.Index([[1]], device="cuda").device
    except ValueError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture(scope="session")
def minilm():
    return gnomon.Embedder(MINILM, device="cpu")


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """A random transformer, whose sizes are not multiples of any SIMD width."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    directory = tmp_path_factory.mktemp("tiny-bert")
    letters = string.ascii_lowercase
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    BertTokenizer({token: i for i, token in enumerate(tokens)}).save_pretrained(directory)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(tokens),
        hidden_size=36,
        num_hidden_layers=2,
        num_attention_heads=3,
        intermediate_size=50,
        max_position_embeddings=40,
    )
    model = BertModel(config)
    for weights in model.parameters():
        weights.data += 0.2 * torch.randn_like(weights)
    model.save_pretrained(directory)
    return directory


@pytest.fixture
def editable_bert(tiny_bert, tmp_path):
    return shutil.copytree(tiny_bert, tmp_path / "model")


@pytest.fixture(scope="module")
def ray_cluster():
    import ray

    # Socket paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        ray.init("local", num_cpus=4, num_gpus=0, include_dashboard=False, _temp_dir=directory)
        assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
        yield
        ray.shutdown()


@pytest.fixture(scope="session")
def letter_model(tmp_path_factory):
    """A static model with a random vector for each ASCII letter and digit."""
    import numpy as np
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    directory = tmp_path_factory.mktemp("letter-model")
    characters = string.ascii_lowercase + string.digits
    tokens = ["[UNK]", *characters, *(f"##{character}" for character in characters)]
    tokenizer = Tokenizer(models.WordPiece({token: i for i, token in enumerate(tokens)}))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.save(str(directory / "tokenizer.json"))
    table = np.random.default_rng(0).standard_normal((len(tokens), 24), np.float32)
    save_file({"embeddings": table}, directory / "model.safetensors")
    (directory / "config.json").write_text('{"model_type": "model2vec", "normalize": true}')
    return directory
