"""Small random transformers with generated tokenizers, saved as model directories."""

import copy
import json
import random
import string

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import (
    AutoConfig,
    AutoModel,
    BertTokenizer,
    GemmaTokenizer,
    Qwen2Tokenizer,
    TokenizersBackend,
)

LETTERS = string.ascii_lowercase
# Exceeds the size of every tokenizer below.
VOCAB_SIZE = 310
MAX_LENGTH = 700

# No size is a multiple of 16. Each epsilon is large enough to change the output.
_SIZES = {
    "vocab_size": VOCAB_SIZE,
    "hidden_size": 60,
    "intermediate_size": 70,
    "num_hidden_layers": 3,
    "num_attention_heads": 3,
    "max_position_embeddings": MAX_LENGTH,
    "pad_token_id": 0,
}
_GROUPED_QUERY_SIZES = {
    **_SIZES,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 14,
    "rms_norm_eps": 0.01,
}
BASE_CONFIGS = {
    "bert": {**_SIZES, "layer_norm_eps": 0.01},
    "nomic_bert": {**_SIZES, "layer_norm_eps": 0.01},
    "gte": {**_SIZES, "layer_norm_eps": 0.01},
    "modernbert": {
        **_SIZES,
        "norm_eps": 0.01,
        "local_attention": 22,
        **dict.fromkeys(["cls_token_id", "bos_token_id"], 1),
        **dict.fromkeys(["sep_token_id", "eos_token_id"], 2),
    },
    "qwen3": _GROUPED_QUERY_SIZES,
    "gemma3_text": {
        **_GROUPED_QUERY_SIZES,
        "query_pre_attn_scalar": 11,
        "sliding_window": 22,
        "sliding_window_pattern": 2,
    },
    "embedding_gemma2_text": {
        **_GROUPED_QUERY_SIZES,
        "sliding_window": 11,
        "sliding_window_pattern": 3,
        "global_head_dim": 28,
        "hidden_size_per_layer_input": 18,
        "embedding_dim": 76,
    },
    # The sizes are in text_config.
    "embedding_gemma2": {},
}


def generate_text(token_count, seed=0):
    """Returns a text of `token_count` tokens, excluding special tokens, in each tokenizer below."""
    return " ".join(random.Random(seed).choices(LETTERS, k=token_count))


def _assign_ids(tokens):
    return {token: token_id for token_id, token in enumerate(tokens)}


def _build_byte_level_vocabulary(special_tokens):
    merges = [("Ġ", letter) for letter in LETTERS]
    merges += [("y", "e"), ("ye", "s"), ("n", "o"), ("Ċ", "Ċ"), (".", "Ċ"), (">", ":")]
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    return _assign_ids([*special_tokens, *alphabet, *map("".join, merges)]), merges


def create_bert_tokenizer(**options):
    special_tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens = [*special_tokens, *LETTERS, *(f"##{letter}" for letter in LETTERS)]
    return BertTokenizer(_assign_ids(tokens), **options)


def create_modernbert_tokenizer(**options):
    backend = Tokenizer(models.BPE(*_build_byte_level_vocabulary(["[PAD]", "[CLS]", "[SEP]"])))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B [SEP]",
        special_tokens=[("[CLS]", 1), ("[SEP]", 2)],
    )
    return TokenizersBackend(
        tokenizer_object=backend,
        pad_token="[PAD]",
        cls_token="[CLS]",
        sep_token="[SEP]",
        model_input_names=["input_ids", "attention_mask"],
        **options,
    )


def create_qwen_tokenizer(append_eos=True, **options):
    """Qwen3-Embedding appends <|endoftext|>, which is also the pad token; its rerankers do not."""
    chat_tokens = ["<|im_start|>", "<|im_end|>"]
    vocabulary, merges = _build_byte_level_vocabulary(["<|endoftext|>", *chat_tokens])
    tokenizer = Qwen2Tokenizer(vocabulary, merges, extra_special_tokens=chat_tokens, **options)
    tokenizer.add_tokens(["<think>", "</think>"])
    if append_eos:
        tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
            single="$A <|endoftext|>",
            pair="$A $B <|endoftext|>",
            special_tokens=[("<|endoftext|>", 0)],
        )
    return tokenizer


def create_gemma_tokenizer(**options):
    """<|image|> has id 5. The class pads on the left by default."""
    special_tokens = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "<|image|>"]
    merges = [("▁", letter) for letter in LETTERS]
    return GemmaTokenizer(
        _assign_ids([*special_tokens, "▁", *LETTERS, *map("".join, merges)]),
        merges,
        add_bos_token=True,
        add_eos_token=True,
        extra_special_tokens=["<|image|>"],
        **options,
    )


def create_tokenizer(model_type, **options):
    if "gemma" in model_type:
        return create_gemma_tokenizer(**options)
    factories = {"modernbert": create_modernbert_tokenizer, "qwen3": create_qwen_tokenizer}
    return factories.get(model_type, create_bert_tokenizer)(**options)


@torch.no_grad()
def randomize_weights(model, query_scale=2):
    """Gives activations a standard deviation near 1, and attention logits one near query_scale."""
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Embedding):
            # Gemma multiplies embeddings by sqrt(hidden_size).
            module.weight.normal_(0, 1 / getattr(module, "scalar_embed_scale", 1))
        elif isinstance(module, torch.nn.Linear):
            module.weight.normal_(0, module.in_features**-0.5)
            if name.endswith(("query", "q_proj", "Wqkv")):
                query_row_count = module.out_features // (3 if name.endswith("Wqkv") else 1)
                module.weight[:query_row_count] *= query_scale
        elif "Norm" in type(module).__name__ and hasattr(module, "weight"):
            # Gemma3 initializes the weight to 0 and multiplies by 1 + weight.
            offset = 1 - module.weight.mean().item()
            gain = torch.empty_like(module.weight).uniform_(0.3, 1.7)
            if name.endswith("q_norm") and "EmbeddingGemma2" in type(module).__name__:
                # This architecture does not divide attention logits by sqrt(head_dim).
                gain *= len(gain) ** -0.5
            if ".post_" in name and "Gemma" in type(module).__name__:
                # This norm scales a branch's output. A gain near 1 amplifies rounding errors.
                gain *= 0.3
            module.weight.copy_(gain * (query_scale if name.endswith("q_norm") else 1) - offset)
        if isinstance(getattr(module, "bias", None), torch.Tensor):
            module.bias.normal_(0, 0.2)
        if hasattr(module, "layer_scalar"):
            module.layer_scalar.uniform_(0.8, 1.2)
    return model


def create_model(model_type, model_class=AutoModel, query_scale=2, **config):
    """Returns a random model. `config` overrides BASE_CONFIGS[model_type]."""
    # The config classes modify nested dictionaries in place.
    config = copy.deepcopy({**BASE_CONFIGS[model_type], **config})
    torch.manual_seed(0)
    model = model_class.from_config(AutoConfig.for_model(model_type, **config))
    return randomize_weights(model, query_scale).eval()


def save_model(model, output_directory, **tokenizer_options):
    model.save_pretrained(output_directory)
    tokenizer = create_tokenizer(model.config.model_type, **tokenizer_options)
    tokenizer.save_pretrained(output_directory)
    return output_directory


def save_modules(model_directory, modules):
    """Adds sentence-transformers `modules` after the transformer, without rewriting its files."""
    entries = [("", "Transformer")]
    for index, module in enumerate(modules, 1):
        class_name = type(module).__name__
        module_directory = model_directory / f"{index}_{class_name}"
        module_directory.mkdir()
        module.save(str(module_directory))
        entries.append((module_directory.name, class_name))
    content = [
        {
            "idx": index,
            "name": str(index),
            "path": path,
            "type": f"sentence_transformers.models.{class_name}",
        }
        for index, (path, class_name) in enumerate(entries)
    ]
    (model_directory / "modules.json").write_text(json.dumps(content))


def replace_config(model_directory, config):
    """Replaces config.json with `config`, keeping model_type and architectures as defaults."""
    path = model_directory / "config.json"
    saved_config = json.loads(path.read_text())
    defaults = {key: saved_config[key] for key in ("model_type", "architectures")}
    path.write_text(json.dumps({**defaults, **config}))
