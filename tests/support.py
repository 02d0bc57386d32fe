"""Corpora and helper functions shared by the tests."""

import json
import os
import random
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CLI_PATH = ROOT / "build/release/gnomon"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
EXPORTED_MINILM = "Xenova/all-MiniLM-L6-v2"
# A command prefix that drops CAP_DAC_OVERRIDE, so that file permissions also apply to root.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
LANGUAGES = ["en", "de", "hi", "ru", "zh"]


def get_corpus_path(name):
    path = Path(os.environ.get("GNOMON_CORPORA", ROOT.parent / "shared")) / name
    if not path.exists():
        message = f"{path} does not exist; see GNOMON_CORPORA in docs/development.md"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    return path


@cache
def load_book_paragraphs():
    books = sorted(get_corpus_path("data/books").glob("*.md"))
    return [paragraph for book in books for paragraph in book.read_text().split("\n\n")]


@cache
def load_xquad(language):
    """Returns the paragraphs, followed by the questions."""
    articles = json.loads(get_corpus_path(f"data/xquad/xquad.{language}.json").read_text())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    questions = [entry["question"] for paragraph in paragraphs for entry in paragraph["qas"]]
    return [paragraph["context"] for paragraph in paragraphs] + questions


@cache
def generate_unicode_texts():
    """Returns texts that cover every Unicode scalar value, 64 per text, with various separators."""
    scalars = [chr(code_point) for code_point in (*range(0xD800), *range(0xE000, 0x110000))]
    separators = ["", "a", " ", "1", "\u0301"]
    texts = []
    for offset in range(0, len(scalars), 64):
        # The other ranges are ideographs, unassigned or private use, so one separator is enough.
        needs_all_separators = offset < 0x20000 or 0xDF800 <= offset < 0xDFA00
        texts += [
            separator.join(scalars[offset : offset + 64])
            for separator in separators[: 5 if needs_all_separators else 1]
        ]
    return texts


def generate_random_texts(count, extra_fragments=(), seed=0):
    """Returns random concatenations of tokenizer edge cases and `extra_fragments`."""
    fragments = [
        *"  \n\n\r\t\u00a0\u3000\u2028\x0b\x85\x00\x7f\u200d\ufeff\ufffd▁",
        *"aeAEzZ019'’.,-/!<>[]#éÅßİſǅⅧ²٣中文かカ한\u1112\u1161\u11ab",
        *"\u0301\u0323\u0334\u0345कि\u094d\u093c\u0600ﬁ…™👍🏽🇩🇪\ufe0f\U0001d165",
        *[
            "the",
            " the",
            " Hello",
            "WORLD",
            "'s",
            "'LL",
            "'re",
            "n't",
            "12345",
            "\r\n",
            "    ",
            "мир",
        ],
        *extra_fragments,
        *extra_fragments,
    ]
    generator = random.Random(seed)
    fragment_counts = [1, 2, 3, 5, 8, 20, 60, 150]
    return [
        "".join(generator.choices(fragments, k=generator.choice(fragment_counts)))
        for _ in range(count)
    ]


def run_cli(*arguments, stdin=b"", command_prefix=(), **variables):
    """Runs gnomon, with `variables` added to its environment."""
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    return subprocess.run(
        [*command_prefix, CLI_PATH, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        env=environment,
    )


def get_cli_output(*arguments, **options):
    result = run_cli(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()


def get_cli_error(*arguments, **options):
    """Asserts that the command fails with a one-line error, and returns that line."""
    result = run_cli(*arguments, **options)
    assert result.returncode in (1, 2)
    assert result.stdout == b""
    [line] = result.stderr.decode().splitlines()
    return line


def measure_peak_memory(*arguments, stdin=b""):
    """Returns the command's peak RSS in bytes."""
    # A child inherits its parent's ru_maxrss, so a small intermediate process spawns the command.
    script = (
        "import os, sys; _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], "
        "os.environ), 0); print(usage.ru_maxrss * 1024); sys.exit(status != 0)"
    )
    command = [sys.executable, "-c", script, CLI_PATH, *map(str, arguments)]
    return int(subprocess.check_output(command, input=stdin).splitlines()[-1])


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))
