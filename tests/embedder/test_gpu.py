"""Compares the GPU engine with transformers in f32."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import AutoModel, AutoModelForSequenceClassification

import gnomon
from graphs import TOKENS, ToyGraph, export_onnx, l2_normalize, make_random_model, write_vocabulary
from support import MINILM, get_cli_output, load_book_paragraphs

GENERATOR = np.random.default_rng(0)
SEQUENCE_LENGTHS = (1, 2, 15, 16, 17, 33, 49, 63, 64, 65, 130, 200)
SEQUENCES = [GENERATOR.integers(2, len(TOKENS), size).tolist() for size in SEQUENCE_LENGTHS]
REPEAT_COUNT = 130
HOPPER_MAJOR_VERSION = 9
MIN_COSINE = {"auto": 0.9999, "bf16": 0.995, "f32": 0.999999}


def pad_sequences(sequences):
    """Returns input ids and an attention mask, both [sequence_count, max_length]."""
    ids = np.zeros((len(sequences), max(map(len, sequences))), int)
    for row, sequence in zip(ids, sequences, strict=True):
        row[: len(sequence)] = sequence
    return ids, ids > 0


def compute_reference_embeddings(model):
    return l2_normalize(
        np.array([model(torch.tensor([ids]))[0][0].mean(0).detach() for ids in SEQUENCES])
    )


def save_random_model(
    directory, family="bert", hidden_size=64, model_class=AutoModel, weight_scale=0.5, **config
):
    model = make_random_model(model_class, family, hidden_size=hidden_size, **config)
    for weights in model.parameters():
        weights.data *= weight_scale if weights.ndim == 2 else 1
    model.save_pretrained(directory)
    write_vocabulary(directory)
    return model


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "xlm-roberta", "mpnet"])
@pytest.mark.parametrize("hidden_size", [26, 64, 128])
def test_each_family_and_head_dim_matches_transformers(gpu, tmp_path, family, hidden_size):
    expected = compute_reference_embeddings(save_random_model(tmp_path, family, hidden_size))
    for precision, min_cosine in MIN_COSINE.items():
        embedder = gnomon.Embedder(tmp_path, device=gpu, precision=precision, normalize=True)
        vectors = embedder.embed_ids(*pad_sequences(SEQUENCES))
        assert (vectors * expected).sum(1).min() >= min_cosine, precision
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    assert not embedder.embed_ids([]).any()


@pytest.mark.parametrize(("family", "head_count"), [("bert", 12), ("mpnet", 12), ("mpnet", 6)])
def test_large_micro_batches_are_accurate_and_deterministic(gpu, tmp_path, family, head_count):
    """On Hopper these use the wgmma attention kernel and the fused layer kernel."""
    config = {"num_attention_heads": head_count, "intermediate_size": 192}
    expected = compute_reference_embeddings(
        save_random_model(tmp_path, family, 384, weight_scale=0.1, **config)
    )
    for precision in ("auto", "bf16"):
        embedder = gnomon.Embedder(tmp_path, device=gpu, precision=precision, normalize=True)
        first, *repeats = (
            embedder.embed_ids(*pad_sequences([*SEQUENCES * REPEAT_COUNT, []])) for _ in range(3)
        )
        cosines = (first[:-1].reshape(REPEAT_COUNT, *expected.shape) * expected).sum(2)
        assert cosines.min() >= MIN_COSINE[precision]
        assert all((vectors == first).all() for vectors in repeats)


@pytest.mark.parametrize("name", [MINILM, "ibm-granite/granite-embedding-small-english-r2"])
def test_real_weights_match_and_do_not_depend_on_the_batch(gpu, name):
    directory = snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])
    paragraphs = load_book_paragraphs()
    texts = ["", " ".join(paragraphs[:300]), *paragraphs[::4][:1500]]
    reference = SentenceTransformer(directory, device=gpu, model_kwargs={"dtype": torch.float32})
    expected = np.concatenate(
        [reference.encode(part, normalize_embeddings=True) for part in (texts[:2], texts[2:])]
    )
    embedder = gnomon.Embedder(directory, normalize=True)
    assert (embedder.device, embedder.precision) == (gpu, "f16")
    vectors = embedder.embed(texts)
    assert (vectors * expected).sum(1).min() >= 0.9999
    with ThreadPoolExecutor(4) as pool:
        unbatched = np.array(list(pool.map(embedder.embed, texts[:200])))
    assert (unbatched * vectors[:200]).sum(1).min() >= 0.99999
    f32_vectors = gnomon.Embedder(directory, precision="f32", normalize=True).embed(texts[:200])
    np.testing.assert_allclose(f32_vectors, expected[:200], atol=1e-5)


def test_fp8_is_accurate_and_does_not_depend_on_the_batch(gpu, tmp_path):
    if torch.cuda.get_device_capability()[0] != HOPPER_MAJOR_VERSION:
        pytest.skip("fp8 requires a Hopper GPU")
    config = {"num_attention_heads": 12, "intermediate_size": 192}
    expected = compute_reference_embeddings(
        save_random_model(tmp_path, "bert", 768, weight_scale=0.1, **config)
    )
    embedder = gnomon.Embedder(tmp_path, precision="fp8", normalize=True)
    assert (embedder.device, embedder.precision) == (gpu, "fp8")
    unbatched = np.concatenate([embedder.embed_ids([ids]) for ids in SEQUENCES])
    assert 0.995 <= (unbatched * expected).sum(1).mean() < 0.99999
    vectors = embedder.embed_ids(*pad_sequences(SEQUENCES * REPEAT_COUNT))
    assert (vectors.reshape(REPEAT_COUNT, *expected.shape) == unbatched).all()


def test_fp8_rejects_a_small_model(gpu, tiny_bert):
    with pytest.raises(ValueError, match="hidden_size = 36 is below fp8's minimum of 768"):
        gnomon.Embedder(tiny_bert, precision="fp8")


def test_a_sequence_that_overflows_f16_is_rerun_in_f32(gpu, tmp_path):
    model = save_random_model(tmp_path)
    model.embeddings.word_embeddings.weight.data[9, 0] = 1e3
    model.embeddings.LayerNorm.weight.data[0] = 1
    model.encoder.layer[0].attention.self.value.weight.data[:, 0] *= 1e5
    model.encoder.layer[0].attention.output.dense.weight.data /= 1e5
    model.save_pretrained(tmp_path)
    embedder = gnomon.Embedder(tmp_path, device=gpu, normalize=True)
    vectors = embedder.embed_ids(*pad_sequences(SEQUENCES))
    assert not torch.isfinite(model.half()(torch.tensor([SEQUENCES[-1]]))[0]).all()
    expected = compute_reference_embeddings(AutoModel.from_pretrained(tmp_path))
    assert (vectors * expected).sum(1).min() >= 0.999
    model.embeddings.word_embeddings.weight.data[9] = np.nan
    model.save_pretrained(tmp_path / "corrupt")
    with pytest.raises(ValueError, match="NaN or infinity for text 1"):
        gnomon.Embedder(tmp_path / "corrupt", device=gpu).embed_ids([[5, 6], [5, 9]])


@pytest.mark.parametrize("extra_modules", [[], ["Normalize"], ["Dense", "Normalize"]])
def test_pipeline_matches_the_cpu_for_host_and_device_outputs(
    gpu, tiny_bert, tmp_path, extra_modules
):
    modes = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
    pipeline = [
        modules.Transformer(str(tiny_bert)),
        modules.Pooling(36, modes, include_prompt=False),
    ]
    pipeline += [
        modules.Dense(216, 216) if kind == "Dense" else modules.Normalize()
        for kind in extra_modules
    ]
    SentenceTransformer(modules=pipeline, device="cpu").save(str(tmp_path), create_model_card=False)
    texts = ["", "a few words", "more " * 30] * 3000
    gpu_embedder, cpu_embedder = (
        gnomon.Embedder(tmp_path, device=device, precision="f32", dimensions=200)
        for device in (gpu, "cpu")
    )
    expected = cpu_embedder.embed(texts, prefix="ab ")
    np.testing.assert_allclose(gpu_embedder.embed(texts, prefix="ab "), expected, atol=3e-5)
    device_vectors = gpu_embedder.embed_document(texts, prefix="ab ", on_device=True)
    np.testing.assert_allclose(torch.from_dlpack(device_vectors).cpu(), expected, atol=3e-5)
    query = gpu_embedder.embed(texts[1], prefix="ab ", on_device=True)
    assert gnomon.Index(device_vectors).search(query, k=1).ids[0] % 3 == 1


def test_reranker_and_recognized_onnx_graph_run_on_the_gpu(gpu, tmp_path):
    save_random_model(
        tmp_path / "cross", model_class=AutoModelForSequenceClassification, num_labels=1
    )
    gpu_reranker, cpu_reranker = (
        gnomon.Reranker(tmp_path / "cross", device=device) for device in (gpu, "cpu")
    )
    texts = ["one text", "another, longer text"]
    np.testing.assert_allclose(
        gpu_reranker.score("query", texts), cpu_reranker.score("query", texts), atol=0.01
    )
    model = save_random_model(tmp_path / "encoder")
    embedder = gnomon.Embedder(export_onnx(model, tmp_path / "model.onnx"), device=gpu)
    vectors = embedder.embed_ids(*pad_sequences(SEQUENCES))
    assert (vectors * compute_reference_embeddings(model)).sum(1).min() >= 0.9999


def test_a_thread_without_a_cuda_context_has_none_afterwards(gpu, tiny_bert):
    """A call outside a device guard would create a context on a GPU that was not requested."""

    def get_context_after_gpu_calls():
        embedder = gnomon.Embedder(tiny_bert, device=gpu)
        index = gnomon.Index(embedder.embed(["a few words", "more"], on_device=True))
        assert index.search(embedder.embed("more"), k=1).ids[0] == 1
        index.remove([0])
        del embedder, index
        context = ctypes.c_void_p()
        assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
        return context.value

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_context_after_gpu_calls).result() is None


def test_unsupported_models_are_rejected_or_fall_back_to_the_cpu(gpu, tiny_bert, tmp_path):
    for model, options, reason in (
        (tiny_bert, {"precision": "int8"}, "int8 is for the CPU"),
        (ToyGraph().save(tmp_path), {}, "no CUDA provider"),
    ):
        with pytest.raises(ValueError, match=f"cannot use cuda:0: .*{reason}"):
            gnomon.Embedder(model, device=gpu, **options)
        assert gnomon.Embedder(model, **options).device == "cpu"


def test_auto_uses_the_cpu_when_the_gpu_is_full(gpu, tiny_bert):
    free_bytes, _ = torch.cuda.mem_get_info()
    allocation = torch.empty(free_bytes - (32 << 20), dtype=torch.uint8, device=gpu)
    try:
        embedder = gnomon.Embedder(tiny_bert)
        assert embedder.device == "cpu"
        assert "out of memory" in embedder.engine_reason
        with pytest.raises(MemoryError, match="GPU memory"):
            gnomon.Embedder(tiny_bert, device=gpu)
        with pytest.raises(MemoryError, match="GPU memory"):
            gnomon.Embedder(tiny_bert, precision="f16")
    finally:
        del allocation
        torch.cuda.empty_cache()
    assert gnomon.Embedder(tiny_bert).device == gpu


def test_the_command_line_selects_a_gpu_only_for_a_large_input(gpu, tiny_bert, tmp_path):
    for line_count, device in ((10, "cpu"), (10_000, gpu)):
        text = b"some words to embed\n" * line_count
        get_cli_output("embed", "-", "-m", tiny_bert, "-o", tmp_path / "auto.npy", stdin=text)
        arguments = ["-o", tmp_path / "explicit.npy", "--device", device]
        get_cli_output("embed", "-", "-m", tiny_bert, *arguments, stdin=text)
        assert (tmp_path / "auto.npy").read_bytes() == (tmp_path / "explicit.npy").read_bytes()


def test_the_command_line_selects_a_gpu_for_a_precision_that_needs_one(gpu, tiny_bert, tmp_path):
    arguments = ["-m", tiny_bert, "-o", tmp_path / "a.npy", "--precision", "f16"]
    get_cli_output("embed", "-", *arguments, stdin=b"some words\n")
    expected = gnomon.Embedder(tiny_bert, device=gpu).embed(["some words"])
    assert (np.load(tmp_path / "a.npy") == expected).all()
