import ast
import inspect
import multiprocessing
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gnomon
from support import EXPORTED_MINILM, ROOT

TEXTS = ["a cat", "some dogs", ""]


def round_trip(value):
    """Pickles and unpickles `value`."""
    return pickle.loads(pickle.dumps(value))


def test_stubs_match_module_and_public_names_have_docstrings():
    stubs = ast.parse((ROOT / "python/gnomon/_core.pyi").read_text())

    def get_declarations(body):
        node_types = ast.ClassDef | ast.FunctionDef | ast.AnnAssign
        return {
            node.target.id if isinstance(node, ast.AnnAssign) else node.name: node
            for node in body
            if isinstance(node, node_types)
        }

    def get_public_names(names):
        return {name for name in names if not name.startswith("_")}

    declarations = get_declarations(stubs.body)
    assert (
        get_public_names(declarations)
        == get_public_names(dir(gnomon._core))
        == get_public_names(gnomon.__all__)
    )
    for name in get_public_names(declarations):
        value = getattr(gnomon, name)
        members = []
        if inspect.isclass(value):
            stub = declarations[name]
            bodies = [stub.body, *(declarations[base.id].body for base in stub.bases)]
            member_names = get_public_names(dir(value))
            assert get_public_names(get_declarations(sum(bodies, []))) == member_names, name
            members = [member for member in map(vars(value).get, member_names) if callable(member)]
        assert value.__doc__
        # nanobind puts the signature first, then a blank line and the docstring.
        assert [member.__name__ for member in members if "\n\n" not in member.__doc__] == []


def test_import_loads_no_third_party_packages():
    script = "import sys, gnomon; print(*{'numpy', 'ray', 'mteb', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"\n"


def test_pickle_preserves_model_options_across_working_directories(tiny_bert, monkeypatch):
    monkeypatch.chdir(tiny_bert.parent)
    tokenizer = gnomon.Tokenizer(tiny_bert.name)
    embedder = gnomon.Embedder(tiny_bert.name, tokenizer=tokenizer, pooling="max", max_length=5)
    encoder = gnomon.BatchEncoder(embedder.tokenizer, pad_to=12)
    monkeypatch.chdir("/")
    assert (round_trip(embedder).embed(TEXTS) == embedder.embed(TEXTS)).all()
    assert round_trip(tokenizer).encode("a cat") == tokenizer.encode("a cat")
    assert (round_trip(round_trip(encoder).encode(TEXTS)).ids == encoder.encode(TEXTS).ids).all()
    assert round_trip(tokenizer.encode_batch(TEXTS))[1].tolist() == tokenizer.encode(TEXTS[1])
    assert round_trip(tokenizer.encode_with_offsets("a b")).offsets[2] == (2, 3)
    in_memory_tokenizer = gnomon.Tokenizer({"a": 0, "b": 1, "ab": 2}, [("a", "b")], fuse_unk=True)
    assert round_trip(in_memory_tokenizer).encode("aba") == [2, 0]


def test_index_and_hits_are_picklable():
    vectors = np.random.default_rng(0).normal(size=(300, 9))
    index = gnomon.Index(vectors, metric="dot")
    index.remove([299, 5])
    restored_index = round_trip(index)
    assert (
        round_trip(restored_index.search(vectors)).scores.tobytes()
        == index.search(vectors).scores.tobytes()
    )
    restored_index.add(vectors[:1])
    assert restored_index.ids()[-1] == 300


def test_collection_pickles_as_its_path(tiny_bert, tmp_path):
    collection = gnomon.Collection(tmp_path / "c.db", tiny_bert)
    report = round_trip(collection).upsert("cat", "a cat", {"legs": 4})
    assert round_trip(report).added == 1
    assert round_trip(collection.search("cat")[0]).metadata == {"legs": 4}
    assert round_trip(collection.get("cat")).text == "a cat"


def test_objects_are_usable_from_threads_and_after_fork(tiny_bert, tmp_path):
    embedder = gnomon.Embedder(tiny_bert, device="cpu")
    texts = [f"text {'x' * (i % 30)}" for i in range(2000)]
    index = gnomon.Index(embedder.embed(texts), device="cpu")
    collection = gnomon.Collection(tmp_path / "c.db", tiny_bert, device="cpu")

    def run_workload(name):
        collection.upsert(name, name)
        assert collection.search(name, mode="keyword")[0].id == name
        return index.search(embedder.embed(texts)).scores.tobytes()

    expected = run_workload("parent")
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(run_workload, "abcdefgh")) == {expected}
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(run_workload("child") != expected), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0
    assert collection.get("child").text == "child"


@pytest.mark.parametrize(
    ("setup_code", "statement"),
    [
        ("model = gnomon.Embedder(device='cpu')", "model.embed(['word ' * 250] * 10**6)"),
        ("model = gnomon.Reranker(device='cpu')", "model.score('q', ['word ' * 250] * 10**6)"),
        (
            "rows = numpy.random.default_rng(0).random((10**6, 64), 'float32')\n"
            "index = gnomon.Index(rows, device='cpu', threads=1)",
            "index.search(rows, 1)",
        ),
    ],
)
def test_sigint_interrupts_long_running_calls(setup_code, statement):
    # The signal comes from a Python thread, which can run only if the GIL is released.
    script = f"""
import gnomon, numpy, os, threading
{setup_code}
threading.Timer(1, os.kill, (os.getpid(), {signal.SIGINT.value})).start()
{statement}
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=90)
    assert result.stderr.endswith(b"KeyboardInterrupt\n")


def test_library_writes_nothing_to_stdout_or_stderr(tmp_path, tiny_bert, capfd):
    (tmp_path / "text.db").write_text("Not a database. " * 100)
    capfd.readouterr()
    with pytest.raises(ValueError, match="not a collection"):
        gnomon.Collection(tmp_path / "text.db", tiny_bert)
    onnx_embedder = gnomon.Embedder(EXPORTED_MINILM, engine="onnx", device="cpu")
    with pytest.raises(ValueError, match="ONNX Runtime"):
        onnx_embedder.embed_ids([10**6])
    for embedder in (onnx_embedder, gnomon.Embedder(tiny_bert, precision="f32")):
        gnomon.Index(embedder.embed(["a", "b"])).save(tmp_path / "index")
    assert capfd.readouterr() == ("", "")


def test_progress_bar_is_drawn_only_on_request(minilm, capsys):
    texts = ["word " * 250] * 100
    minilm.embed(texts)
    assert capsys.readouterr().err == ""
    minilm.embed(texts, progress=True)
    assert "texts" in capsys.readouterr().err


@pytest.mark.parametrize("dtype", ["f2", "f8", ">f4", "g"])
def test_arrays_accept_any_float_dtype_and_layout(dtype):
    values = np.random.default_rng(0).integers(-9, 9, (40, 12)).astype("float32")
    expected = gnomon.Index(values).search(values)
    strided_source = np.repeat(values, 2, axis=1).astype(dtype)
    for array in (values.astype(dtype), np.asfortranarray(values, dtype), strided_source[:, ::2]):
        assert (gnomon.Index(array).search(array).scores == expected.scores).all()
