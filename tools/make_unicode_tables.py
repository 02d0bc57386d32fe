"""Writes src/tokenizer/unicode_tables.inc: `./dev python tools/make_unicode_tables.py`.

`tokenizers` draws on five Unicode versions at once, so no published table matches it. This script
asks it about every scalar value instead, and stores the answers as runs.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

from tokenizers import Regex, __version__, normalizers, pre_tokenizers

OUTPUT = Path(__file__).parent.parent / "src/tokenizer/unicode_tables.inc"
SCALARS = [*range(0xD800), *range(0xE000, 0x110000)]
Probe = Callable[[str], bool]


def removes(normalizer: normalizers.Normalizer) -> Probe:
    return lambda c: not normalizer.normalize_str(c)


def matches(pattern: str) -> Probe:
    return removes(normalizers.Replace(Regex(pattern), ""))


def cuts(splitter: pre_tokenizers.PreTokenizer, pieces: int) -> Probe:
    return lambda c: len(splitter.pre_tokenize_str(f"a{c}a")) == pieces


def is_bert_accent() -> Probe:
    nfd = normalizers.NFD()
    stripped = removes(normalizers.BertNormalizer(False, False, True, False))
    return lambda c: stripped(c) and nfd.normalize_str(c) == c


def is_normalizable() -> Probe:
    """Decomposes, or is reordered among marks of the highest and the lowest combining class."""
    nfkd = normalizers.NFKD()
    return lambda c: any(nfkd.normalize_str(text) != text for text in ("\u0345" + c, c + "\u0334"))


# In the order of the bits of unicode::Property.
PROBES = [
    matches(r"\s"),
    matches(r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}]"),
    matches(r"[\p{Ll}\p{Lm}\p{Lo}]"),
    matches(r"\p{N}"),
    matches(r"\p{M}"),
    cuts(pre_tokenizers.Punctuation(), 3),
    removes(normalizers.BertNormalizer(True, False, False, False)),
    is_bert_accent(),
    removes(normalizers.StripAccents()),
    cuts(pre_tokenizers.Whitespace(), 1),
    cuts(pre_tokenizers.Digits(), 3),
    is_normalizable(),
]


def properties(c: str) -> int:
    return sum(probe(c) << bit for bit, probe in enumerate(PROBES))


def script_numbers() -> Callable[[str], int]:
    """Numbers the scripts in the order met. 0 joins any script, and is dropped when alone."""
    split = pre_tokenizers.UnicodeScripts().pre_tokenize_str
    samples: list[str] = []
    recent: list[int] = [0]

    def number(c: str) -> int:
        if not split(c):
            return 0
        for known in recent + list(range(len(samples))):
            if samples and len(split(samples[known] + c)) == 1:
                recent[0] = known
                return known + 1
        samples.append(c)
        return len(samples)

    return number


def runs(value_of: Callable[[str], int]) -> Iterator[tuple[int, int]]:
    previous = None
    for scalar in SCALARS:
        value = value_of(chr(scalar))
        if value != previous:
            yield scalar, value
        previous = value


def array(kind: str, name: str, values: list[int]) -> str:
    rows = (",".join(map(hex, values[i : i + 9])) for i in range(0, len(values), 9))
    return f"constexpr {kind} {name}[] = {{\n" + ",\n".join(rows) + "};\n"


def main() -> None:
    property_runs = list(runs(properties))
    sets = sorted({value for _, value in property_runs})
    OUTPUT.write_text(
        f"// Made by tools/make_unicode_tables.py from tokenizers {__version__}. Do not edit.\n"
        "// A run is its first scalar value, shifted left by 8, plus its value.\n"
        + array("uint16_t", "kPropertySets", sets)
        + array("uint32_t", "kPropertyRuns", [c << 8 | sets.index(v) for c, v in property_runs])
        + array("uint32_t", "kScriptRuns", [c << 8 | v for c, v in runs(script_numbers())])
    )


if __name__ == "__main__":
    main()
