import json
import os
import pty
import resource
import signal
import subprocess

import numpy as np
import pytest

import gnomon
from support import (
    CLI_PATH,
    MINILM,
    ROOT,
    edit_json,
    get_cli_error,
    get_cli_output,
    load_book_paragraphs,
    load_xquad,
    run_cli,
)

LINES = ["First line", "", "  Grüße, 世界  ", "last"]
TEXT = "\n".join(LINES) + "\n"
ENCODED_INPUTS = {
    "clean": TEXT.encode(),
    "no last newline": TEXT[:-1].encode(),
    "BOM and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": TEXT.replace("\n", "\r").encode(),
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": ("\ufeff" + TEXT).encode("utf-16-be"),
    "JSON Lines": "\n\n".join(json.dumps({"id": 1, "text": line}) for line in LINES).encode(),
}


def run_json_search(*arguments):
    return [
        json.loads(line) for line in get_cli_output("search", "--json", *arguments).splitlines()
    ]


@pytest.mark.parametrize("encoding", ENCODED_INPUTS)
def test_embed_writes_one_row_per_line(tmp_path, minilm, encoding):
    (tmp_path / "in").write_bytes(ENCODED_INPUTS[encoding])
    for source in (tmp_path / "in", "-"):
        get_cli_output("embed", source, "-o", tmp_path / "out.npy", stdin=ENCODED_INPUTS[encoding])
        assert np.array_equal(np.load(tmp_path / "out.npy"), minilm.embed(LINES))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\x89PNG\0\0", "binary"),
        (b"a\n" * 9000 + b"caf\xe9\n", "in:9001: not valid UTF-8"),
        (b'{"text": "a"}\n{"text": \n', "in:2: not valid JSON"),
        (b'{"text": "a"}\n{"body": "b"}\n', "in:2: text is missing"),
    ],
    ids=range(5),
)
def test_invalid_input_preserves_existing_output(tmp_path, tiny_bert, content, message):
    (tmp_path / "in").write_bytes(content)
    (tmp_path / "out").write_text("old")
    assert message in get_cli_error(
        "embed", tmp_path / "in", "-o", tmp_path / "out", "-m", tiny_bert
    )
    assert (tmp_path / "out").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_write_failure_creates_no_output(tmp_path, tiny_bert):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    command = [CLI_PATH, "embed", "-", "-o", tmp_path / "out", "-m", tiny_bert]
    result = subprocess.run(
        command, input=b"a\n" * 99, capture_output=True, preexec_fn=limit_file_size
    )
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [])
    assert b"cannot write" in result.stderr


def test_invalid_model_prints_one_error_line(tmp_path, editable_bert):
    command = ["embed", "-", "-o", tmp_path / "out", "-m", editable_bert]
    os.truncate(editable_bert / "model.safetensors", 9000)
    assert "truncated" in get_cli_error(*command, stdin=b"a")
    edit_json(editable_bert / "config.json", model_type="gpt2")
    assert "gpt2" in get_cli_error(*command, stdin=b"a")
    assert not (tmp_path / "out").exists()


@pytest.fixture
def prompted_model(editable_bert):
    """A model whose default, query and document prompts are "a ", "q " and "d "."""
    from sentence_transformers import SentenceTransformer

    prompts = {"any": "a ", "query": "q ", "document": "d "}
    SentenceTransformer(
        str(editable_bert), device="cpu", prompts=prompts, default_prompt_name="any"
    ).save(str(editable_bert))
    return editable_bert


def test_embed_options_select_the_prompt(tmp_path, tiny_bert, prompted_model):
    command = ["embed", "-", "-o", tmp_path / "out.npy", "-m", prompted_model, "--device", "cpu"]
    reference = gnomon.Embedder(tiny_bert, device="cpu")
    for options, expected_prefix in [
        ([], "a "),
        (["--prompt-name", "query"], "q "),
        (["--prompt-name", "document"], "d "),
        (["--query-prefix", "x "], "x "),
        (["--document-prefix", "y "], "y "),
        (["--prompt-name", "query", "--query-prefix", "x "], "x "),
        (["--query-prefix", ""], ""),
    ]:
        get_cli_output(*command, *options, stdin=b"cat")
        expected = reference.embed([f"{expected_prefix}cat"])
        assert np.array_equal(np.load(tmp_path / "out.npy"), expected), options


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--query-prefix", "q", "--document-prefix", "d"], "excludes"),
        (["--query-prefix", "q", "--prompt-name", "document"], "--query-prefix does not apply"),
        (["--document-prefix", "d", "--prompt-name", "query"], "--document-prefix does not apply"),
        (["--prompt-name", "passage"], "--prompt-name"),
    ],
)
def test_embed_rejects_conflicting_prompt_options(tmp_path, options, message):
    assert message in get_cli_error("embed", "-", "-o", tmp_path / "out", *options, stdin=b"a")


def test_search_applies_prefixes_to_files_and_rejects_them_for_vectors(tmp_path, minilm):
    (tmp_path / "a.txt").write_text("Dogs bark.")
    prefixes = ["--query-prefix", "query: ", "--document-prefix", "passage: "]
    [hit] = run_json_search("puppy", tmp_path, "-m", MINILM, *prefixes)
    expected_score = minilm.embed("query: puppy") @ minilm.embed("passage: Dogs bark.")
    assert (hit["text"], hit["score"]) == ("Dogs bark.", pytest.approx(expected_score, abs=1e-3))
    for option in ("--query-prefix", "--document-prefix"):
        error = get_cli_error("search", "--vectors", "a.npy", "--queries", "a.npy", option, "x")
        assert "excludes" in error
        assert option in error


def test_readme_search_example_returns_relevant_passage():
    [hit] = run_json_search("how do I use the GPU?", ROOT / "docs", "-k", 1)
    assert "GPU" in hit["text"]


def test_search_reports_path_line_and_score(tmp_path, minilm):
    (tmp_path / "pets.md").write_text(
        "# Birds\n\nParrots talk.\n\n# Dogs\n\nPuppies bark loudly.\n"
    )
    (tmp_path / ".hidden").write_text("barking dogs")
    (tmp_path / "image.png").write_bytes(b"\0barking dogs")
    (tmp_path / "latin.txt").write_bytes(b"caf\xe9")
    (tmp_path / "loop").symlink_to(tmp_path)
    first, second = run_json_search("barking dogs", tmp_path, tmp_path / "pets.md", "-m", MINILM)
    assert (first["path"], first["line"], second["line"]) == (str(tmp_path / "pets.md"), 5, 1)
    expected_score = minilm.embed(f"Dogs\n{first['text']}") @ minilm.embed("barking dogs")
    assert first["score"] == pytest.approx(expected_score)
    diagnostics = run_cli("search", "dogs", tmp_path, "-m", MINILM).stderr.decode()
    assert "latin.txt:1" in diagnostics
    assert "1 binary file" in diagnostics


@pytest.mark.parametrize("kind", ["prose", "chinese", "unbroken"])
def test_passages_fit_max_length_and_cover_all_text(tmp_path, minilm, kind):
    text = {
        "prose": lambda: "\n\n".join(load_book_paragraphs()[100:130]),
        "chinese": lambda: "".join(load_xquad("zh")[:8]),
        "unbroken": lambda: "a.é" * 700,
    }[kind]()
    (tmp_path / "a").write_text(text)
    hits = run_json_search("anything", tmp_path / "a", "-k", 1000, "-m", MINILM)
    assert max(minilm.tokenizer.count_tokens(hit["text"]) for hit in hits) <= 256
    passage_text = "".join(hit["text"] for hit in hits)
    assert sorted("".join(passage_text.split())) == sorted("".join(text.split()))
    for hit in hits:
        assert hit["text"].split("\n")[0] in text.split("\n")[hit["line"] - 1]


def test_control_characters_are_escaped(tmp_path):
    text = 'say "\x1b[2J" \\ \x9b\x07'
    (tmp_path / "\x1b]0;name").write_text(text)
    assert not set(get_cli_output("search", "say", tmp_path, "-m", MINILM)) & set("\x1b\x9b\x07")
    assert run_json_search("say", tmp_path, "-m", MINILM)[0]["text"] == text
    assert "\x1b" not in get_cli_error("search", "say", tmp_path / "\x1b")


def test_search_rejects_invalid_arguments(tmp_path):
    assert "no text" in get_cli_error("search", "a", tmp_path, "-m", MINILM)
    assert "No such file" in get_cli_error("search", "a", tmp_path / "absent")
    assert "binary" in get_cli_error("search", "a", CLI_PATH, "-m", MINILM)
    assert "query is empty" in get_cli_error("search", " ", ROOT / "docs", "-m", MINILM)
    assert "-k" in get_cli_error("search", "a", ROOT / "docs", "-k", 0)


def test_progress_is_drawn_only_on_a_terminal(tmp_path):
    command = ["embed", "-", "-o", tmp_path / "out", "--threads", "1"]
    lines = (b"word " * 250 + b"\n") * 12
    assert run_cli(*command, stdin=lines).stderr == b""
    master_fd, slave_fd = pty.openpty()
    subprocess.run([CLI_PATH, *command], input=lines, stderr=slave_fd, check=True)
    os.close(slave_fd)
    assert b"texts/s" in os.read(master_fd, 9999)
    os.close(master_fd)


def test_tokenize_prints_one_array_per_line(minilm):
    output_lines = get_cli_output("tokenize", stdin=ENCODED_INPUTS["BOM and CRLF"]).splitlines()
    assert list(map(json.loads, output_lines)) == [minilm.tokenizer.encode(line) for line in LINES]


def test_info_prints_model_properties():
    assert {"384", "256", MINILM} <= set(get_cli_output("info", "-m", MINILM).split())
