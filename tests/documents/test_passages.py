"""The splitter, through the passages that a collection stores."""

import base64
import hashlib
import random
import textwrap

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import gnomon
from collection_support import generate_texts, write_files

BLOB = base64.b64encode(random.Random(0).randbytes(3000)).decode()


@pytest.fixture
def collection(tmp_path, letter_model):
    return gnomon.Collection(tmp_path / "c.db", letter_model)


def list_passages(collection):
    """Returns all hits in line order. `letter_model` has one token per letter."""
    hits = collection.search("a", 10**6, mode="vector")
    return sorted(hits, key=lambda hit: (hit.line, hit.last_line))


@pytest.fixture
def split_file(collection, tmp_path):
    def split(name, text):
        collection.index(write_files(tmp_path / "files", {name: text}))
        return list_passages(collection)

    return split


def get_texts(hits):
    return [hit.text for hit in hits]


def generate_function(name, line_count, indent=""):
    lines = [f"def {name}():", *(f"    {name} += {index}" for index in range(line_count))]
    return textwrap.indent("\n".join(lines), indent)


def test_passages_follow_sections_and_paragraphs(split_file):
    first, second = generate_texts(2, word_count=20)
    text = f"# Guide\n\n## Setup\n\nShort.\n\n{first}\n\n{second}\n\n## Use\n\nRun it.\n"
    assert [(h.heading, h.line, h.last_line, h.text) for h in split_file("a.md", text)] == [
        ("Guide > Setup", 1, 7, f"# Guide\n\n## Setup\n\nShort.\n\n{first}"),
        ("Guide > Setup", 9, 9, second),
        ("Guide > Use", 11, 13, "## Use\n\nRun it."),
    ]


def test_a_heading_stays_with_a_long_paragraph(split_file):
    hits = split_file("a.md", "# Valves\n\n" + "Each valve is inspected weekly. " * 30)
    assert hits[0].text.startswith("# Valves\n\nEach valve")
    assert {(hit.heading, hit.text[-1]) for hit in hits} == {("Valves", ".")}


def test_a_fence_that_fits_is_not_split(split_file):
    fence = f"```python\n{generate_function('first', 8)}\n\n{generate_function('second', 10)}\n```"
    text = f"# Title\n\n{generate_texts(1, word_count=9)[0]}\n\n{fence}\n\nAfter.\n"
    assert any(fence in text for text in get_texts(split_file("a.md", text)))


def test_a_table_is_split_between_rows_and_repeats_its_header(split_file):
    rows = [f"| part{index} | Bay {index}. North side |" for index in range(60)]
    lines = ["# Stock", "", "| item | location |", "| --- | --- |", *rows]
    hits = split_file("a.md", "\n".join(lines))
    assert "\n".join(get_texts(hits)).split("\n") == lines
    assert hits[0].heading == "Stock"
    assert {hit.heading for hit in hits[1:]} == {"Stock > item | location"}


def test_a_table_that_fits_is_one_passage(split_file):
    rows = [f"| {text} |" for text in generate_texts(30, word_count=2)]
    table = "\n".join(["| name |", "| --- |", *rows])
    assert get_texts(split_file("a.md", table)) == [table]


def test_definitions_keep_their_indentation_and_symbol(split_file):
    methods = [generate_function(name, 8, "    ") for name in ("send", "close")]
    small = "def f(): pass\n\ndef g(): pass"
    hits = split_file("a.py", f"class Session:\n{methods[0]}\n\n{methods[1]}\n\n{small}\n")
    assert [(hit.heading, hit.text) for hit in hits] == [
        ("Session > send", f"class Session:\n{methods[0]}"),
        ("Session > close", methods[1]),
        ("f, g", small),
    ]


def test_a_long_function_is_split_at_lines(split_file):
    function = generate_function("total", 100)
    hits = split_file("a.py", function)
    assert "\n".join(get_texts(hits)) == function
    assert {hit.heading for hit in hits} == {"total"}
    assert min(hit.last_line - hit.line for hit in hits) >= 5


def test_a_closing_brace_stays_with_the_last_method(split_file):
    method = "  void run() {\n" + "    counter++;\n" * 8 + "  }"
    classes = [f"class {name} {{\n{method}\n}}" for name in "AB"]
    assert get_texts(split_file("a.java", "\n\n".join(classes))) == classes


@pytest.mark.parametrize("name", ["a.md", "a.py"])
def test_an_insertion_changes_few_passages(split_file, name):
    if name == "a.md":
        lines = ["| a | b |", "|---|---|", *(f"| {text} |" for text in generate_texts(300, 0, 2))]
    else:
        lines = [f"def {text}(): pass" for text in generate_texts(300, word_count=1)]
    before = set(get_texts(split_file(name, "\n".join(lines))))
    after = set(get_texts(split_file(name, "\n".join([*lines[:5], lines[-1], *lines[5:]]))))
    assert len(before) > 20
    assert len(after - before) <= 3


@pytest.mark.parametrize(
    "sentence",
    [
        "یہ کتاب میز پر رکھی ہے\u06d4 ",
        "他说：「今天很好。」",
        "यह एक वाक्य है। ",
        "Ask Dr. Lee, e.g. now. ",
    ],  # noqa: RUF001
)
def test_passages_end_at_sentence_ends(collection, sentence):
    collection.upsert("a", sentence * 300)
    texts = get_texts(list_passages(collection))
    assert len(texts) > 1
    assert {(text + " ").replace(sentence, "").strip() for text in texts} == {""}


@pytest.mark.parametrize(
    "noise",
    [
        BLOB,
        "\n".join(textwrap.wrap(BLOB, 76)),
        random.Random(0).randbytes(500).hex(),
        f"data:image/png;base64,{BLOB[:80]}",
        "data:image/svg+xml,%3Csvg" + "%20width%3D%221%22" * 9,
        "-" * 70,
        "* * *",
        "═" * 30,
    ],
    ids=range(8),
)
def test_blobs_and_separators_make_no_passage(split_file, noise):
    assert get_texts(split_file("a.md", f"Before.\n\n{noise}\n\nAfter.\n")) == ["Before.", "After."]


@pytest.mark.parametrize(
    "text",
    [
        f"The digest is {hashlib.sha512().hexdigest()}.",
        f"See https://example.com/download?token={BLOB[:300]} for it.",
        "\n".join(hashlib.sha1(bytes(size)).hexdigest() for size in range(9)),
        "ภาษาไทยไม่มีช่องว่าง" * 40,
        "ACGT" * 100,
        "/usr/share/some_directory/another_directory2" * 8,
    ],
    ids=range(6),
)
def test_text_without_spaces_is_not_a_blob(split_file, text):
    assert sorted("".join("".join(get_texts(split_file("a.txt", text))).split())) == sorted(
        "".join(text.split())
    )


@pytest.mark.parametrize("text", ["???", "👍", "---", "_" * 40_000, BLOB], ids=range(5))
def test_any_non_blank_upsert_has_a_passage(collection, text):
    collection.upsert("a", f"\n{text}\n")
    [hit] = list_passages(collection)
    assert hit.line == 2
    assert text.startswith(hit.text)


def test_a_long_separator_inside_a_line_makes_no_passage(split_file):
    hits = split_file("a.txt", f"Before {'_' * 40_000} after")
    assert sorted(hit.text.strip("_ ") for hit in hits) == ["Before", "after"]


def test_a_long_heading_loses_its_outer_levels(split_file):
    titles = generate_texts(3, word_count=10)
    text = "".join(f"{'#' * level} {title}\n\nText.\n\n" for level, title in enumerate(titles, 1))
    assert split_file("a.md", text)[-1].heading == " > ".join(titles[1:])


def generate_document(generator):
    words = ["cat", "Valve", "unbelievably", "x1y2z3", "日本語", "é", "end.", "yes!", "a_b", "(c)"]

    def generate_line():
        return " ".join(generator.choices(words, k=generator.choice([1, 3, 10, 80])))

    def generate_lines(prefix="", suffix=""):
        count = generator.choice([1, 2, 12])
        return "\n".join(prefix + generate_line() + suffix for _ in range(count))

    block_generators = [
        generate_lines,
        lambda: "#" * generator.randint(1, 4) + " " + generate_line(),
        lambda: f"```\n{generate_lines('  ')}\n\n{generate_lines()}\n```",
        lambda: f"| a | b |\n|---|---|\n{generate_lines('| ', ' | c |')}",
        lambda: f"function f{generator.randrange(99)}() {{\n{generate_lines('    ')}\n}}",
        lambda: f"class C {{\n  run() {{\n{generate_lines('    ')}\n  }}\n}}",
        lambda: "語" * generator.randrange(300),
    ]
    blocks = (generator.choice(block_generators)() for _ in range(generator.randint(1, 12)))
    return "".join(block + generator.choice(["\n", "\n\n", "\n \n\n"]) for block in blocks)


@pytest.fixture(scope="module")
def bpe_model(tmp_path_factory):
    """A static model whose tokens span spaces and lines, so that token counts are not additive."""
    directory = tmp_path_factory.mktemp("bpe-model")
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=330, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    generator = random.Random(0)
    tokenizer.train_from_iterator([generate_document(generator) for _ in range(4)], trainer)
    tokenizer.save(str(directory / "tokenizer.json"))
    table = np.random.default_rng(0).standard_normal((tokenizer.get_vocab_size(), 8), np.float32)
    save_file({"embeddings": table}, directory / "model.safetensors")
    (directory / "config.json").write_text('{"model_type": "model2vec", "normalize": true}')
    return directory


@pytest.mark.parametrize("max_length", [8, 40, 256])
def test_random_documents_are_covered_within_the_token_limit(tmp_path, bpe_model, max_length):
    generator = random.Random(max_length)
    count = 10 if max_length == 8 else 40
    files = {f"{i}.{('md', 'js')[i % 2]}": generate_document(generator) for i in range(count)}
    collection = gnomon.Collection(
        tmp_path / "c.db", bpe_model, max_length=max_length, document_prefix="a: "
    )
    collection.index(write_files(tmp_path / "files", files))
    passages = {name: [] for name in files}
    for hit in list_passages(collection):
        model_input = "a: " + (f"{hit.heading}\n" if hit.heading else "") + hit.text
        assert collection.embedder.tokenizer.count_tokens(model_input) <= max_length
        lines = files[hit.path.name].split("\n")[hit.line - 1 : hit.last_line]
        assert hit.text in "\n".join(lines)
        assert hit.text.count("\n") == hit.last_line - hit.line
        assert hit.text == hit.text.rstrip() != ""
        passages[hit.path.name].append(hit.text)
    for name, text in files.items():
        assert sorted("".join("".join(passages[name]).split())) == sorted("".join(text.split()))
