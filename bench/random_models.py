"""Models with random weights, which have the run time of pretrained ones and need no download."""

from pathlib import Path

from transformers import AutoTokenizer, BertConfig, BertModel

from .common import MINILM

# (layer_count, hidden_size, max_length)
MODEL_SHAPES = {"MiniLM-L6": (6, 384, 256), "BERT-base": (12, 768, 512)}


def save_random_bert(name: str, output_directory: Path) -> BertModel:
    layer_count, hidden_size, max_length = MODEL_SHAPES[name]
    config = BertConfig(
        hidden_size=hidden_size, num_hidden_layers=layer_count, intermediate_size=4 * hidden_size
    )
    model = BertModel(config).eval()
    model.save_pretrained(output_directory)
    tokenizer = AutoTokenizer.from_pretrained(MINILM, model_max_length=max_length)
    tokenizer.save_pretrained(output_directory)
    return model
