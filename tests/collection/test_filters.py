"""`where` and `under`, and search after many changes, against references in Python."""

import json
import math
import operator
import random
from collections import Counter

import numpy as np
import pytest

import gnomon
from collection_support import list_ids, write_files
from support import get_cli_error, get_cli_output

VALUES = [
    *[None, True, False, "", "a", "a\0", "ab", "é", "1", 0, -0.0, 1, 1.0, -1, 0.5, -0.5, -0.55],
    *[10, 100, 1e-7, 2**53, 2**53 + 1, 2.0**53, 2**63, 2**63 + 1, -(2**64), 10**22, 1e22, 1e23],
    *[10**23, 10**400, 10**400 + 1, -(10**400)],
]
LONG_KEY = "k" * 200
KEYS = ["a", "b", "c.d", "c", f"{LONG_KEY}.d"]
COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


@pytest.fixture
def collection(tmp_path, letter_model):
    return gnomon.Collection(tmp_path / "c.db", letter_model)


def generate_metadata(generator, keys=("a", "b", "c", "c.d", LONG_KEY)):
    metadata = {}
    for key in generator.sample(keys, generator.randrange(len(keys) + 1)):
        if key in ("c", LONG_KEY):
            nested = generate_metadata(generator, ["d"])
            metadata[key] = generator.choice([nested, [nested, 1]])
        else:
            size = generator.randrange(3)
            metadata[key] = generator.choice([generator.sample(VALUES, size), *VALUES[size::3]])
    return metadata


def generate_condition(generator):
    name = generator.choice(["$eq", "$ne", "$in", "$nin", "$exists", "$not", *COMPARISONS])
    if name == "$not":
        return {name: generate_condition(generator)}
    if name in ("$in", "$nin"):
        return {name: generator.choices(VALUES, k=generator.randrange(9))}
    choices = {"$exists": [True, False], "$eq": VALUES, "$ne": VALUES}.get(name, VALUES[3:])
    return {name: generator.choice(choices)}


def generate_filter(generator, depth=2):
    name = generator.choice(["$and", "$or", "$not", *KEYS] if depth else KEYS)
    if name == "$not":
        return {name: generate_filter(generator, depth - 1)}
    if name in ("$and", "$or"):
        return {name: [generate_filter(generator, depth - 1) for _ in range(2)]}
    return {name: generator.choice([generate_condition(generator), generator.choice(VALUES)])}


def find_values(metadata, key):
    for name, value in metadata.items():
        elements = value if isinstance(value, list) and value else [value]
        if name == key:
            yield from elements
        elif key.startswith(name + "."):
            for element in elements:
                if isinstance(element, dict):
                    yield from find_values(element, key[len(name) + 1 :])


def is_comparable(a, b):
    return type(a) is type(b) or {type(a), type(b)} == {int, float}


def matches_condition(values, condition):
    [(name, operand)] = (condition if isinstance(condition, dict) else {"$eq": condition}).items()
    if name in ("$not", "$ne", "$nin"):
        negated = {"$not": operand, "$ne": {"$eq": operand}, "$nin": {"$in": operand}}[name]
        return not matches_condition(values, negated)
    if name == "$exists":
        return bool(values) == operand
    compare = COMPARISONS.get(name, operator.eq)
    operands = operand if name == "$in" else [operand]
    return any(is_comparable(a, b) and compare(a, b) for a in values for b in operands)


def matches_filter(metadata, where):
    [(name, operand)] = where.items()
    if name == "$not":
        return not matches_filter(metadata, operand)
    if name in ("$and", "$or"):
        return (all if name == "$and" else any)(
            matches_filter(metadata, child) for child in operand
        )
    return matches_condition(list(find_values(metadata, name)), operand)


def test_random_filters_agree_with_the_reference_through_changes(collection, tmp_path):
    generator, documents = random.Random(0), {}
    for change_count in (150, 3, 1, 1100, 5, 2):
        ids = [str(index) for index in generator.sample(range(1300), change_count)]
        changes = {id: generate_metadata(generator) for id in ids}
        collection.upsert(ids, generator.choices(["one", "two"], k=len(ids)), changes.values())
        documents |= changes
        removed = generator.sample(sorted(documents), 3)
        collection.delete(removed)
        documents = {id: metadata for id, metadata in documents.items() if id not in removed}
        for index in range(60):
            # The first search of a field reads the database instead of an index in memory.
            searcher = collection if index % 3 else gnomon.Collection(tmp_path / "c.db")
            where = generate_filter(generator)
            expected = [id for id in sorted(documents) if matches_filter(documents[id], where)]
            assert list_ids(searcher, where=where) == expected, where


@pytest.mark.parametrize("values_per_document", [1, 2])
@pytest.mark.parametrize("document_count", [640, 1001])
def test_wide_ranges_and_long_values_match_exactly(collection, values_per_document, document_count):
    generator = random.Random(0)
    # The values differ only after a common prefix, which is longer than an abbreviated key.
    values = [f"{'prefix' * 3}{index:04}" for index in range(2000)]
    documents = {}
    for change_count in (document_count, 70):
        ids = [f"{index:04}" for index in generator.sample(range(1100), change_count)]
        changes = {id: {"a": generator.sample(values, values_per_document)} for id in ids}
        collection.upsert(ids, ["text"] * len(ids), changes.values())
        documents |= changes
        for name in ["$lt", "$gte", "$in"] * 5:
            operand = generator.choices(values, k=50) if name == "$in" else generator.choice(values)
            where = {"a": {name: operand}}
            expected = [id for id in sorted(documents) if matches_filter(documents[id], where)]
            assert [document.id for document in collection.list(where=where)] == expected, where


def compute_bm25(texts, query):
    counts = {id: Counter(text.split()) for id, text in texts.items()}
    mean_length = np.mean([count.total() for count in counts.values()])
    scores = Counter()
    for word in set(query.split()):
        matching = {id: count for id, count in counts.items() if word in count}
        idf = math.log(1 + (len(texts) - len(matching) + 0.5) / (len(matching) + 0.5))
        for id, count in matching.items():
            length_term = 1.2 * (0.25 + 0.75 * count.total() / mean_length)
            scores[id] += idf * 2.2 * count[word] / (count[word] + length_term)
    return scores


def test_rankings_stay_exact_as_segments_are_saved_merged_and_rewritten(collection, tmp_path):
    generator, texts = random.Random(0), {}
    reader = gnomon.Collection(tmp_path / "c.db")

    def generate_text():
        # Words that end in a digit are not stemmed.
        size = generator.randint(1, 12)
        return " ".join(f"w{int(generator.paretovariate(0.5)) % 500}" for _ in range(size))

    for upsert_count, delete_count in [(900, 5), (1, 1), (300, 0), (1100, 70), (3, 900), (40, 1)]:
        changes = {str(i): generate_text() for i in generator.sample(range(9000), upsert_count)}
        collection.upsert(changes, changes.values(), [{"n": int(id) % 7} for id in changes])
        texts |= changes
        removed = set(generator.sample(sorted(texts), delete_count))
        assert collection.delete(removed) == delete_count
        texts = {id: text for id, text in texts.items() if id not in removed}
        query = "w1 " + generate_text()
        similarities = collection.embedder.embed(texts.values()) @ collection.embedder.embed(query)
        references = {
            "keyword": compute_bm25(texts, query),
            "vector": dict(zip(texts, similarities, strict=True)),
        }
        for searcher in (collection, reader, gnomon.Collection(tmp_path / "c.db")):
            assert len(searcher) == len(texts)
            for mode, reference in references.items():
                for where in (None, {"n": 3}):
                    allowed = {i: s for i, s in reference.items() if not where or int(i) % 7 == 3}
                    hits = searcher.search(query, 25, mode=mode, where=where)
                    scores = pytest.approx([hit.score for hit in hits], abs=1e-4)
                    assert [allowed[hit.id] for hit in hits] == scores
                    assert sorted(allowed.values(), reverse=True)[:25] == scores


@pytest.mark.parametrize(
    "where",
    [
        *[[], "", False, [1], {"a": {}}, {"a": [1]}, {"a": {"b": 1}}, {"a": {"$like": 1}}],
        *[{"a": {"$in": 1}}, {"a": {"$in": [[1]]}}, {"a": {"$gt": None}}, {"a": {"$exists": 1}}],
        *[{"a": {"$not": {}}}, {"$not": {}}, {"$not": {"a": {}}}, {"$and": []}, {"$and": [{}]}],
        {"$or": []},
        *[{"$or": [{}]}, {"$or": {"a": 1}}, {"$nor": [{"a": 1}]}, {"$or": [{"a": 1}] * 5000}],
    ],
    ids=lambda where: json.dumps(where)[:30],
)
def test_an_empty_or_unknown_condition_is_an_error(collection, where):
    with pytest.raises(ValueError, match="^where"):
        collection.search("a", where=where)


@pytest.mark.parametrize("mode", ["hybrid", "vector", "keyword"])
def test_an_empty_list_matches_nothing(collection, tmp_path, mode):
    collection.index(write_files(tmp_path / "notes", {"a.txt": "text"}))
    assert len(collection.search("text", mode=mode, where={})) == 1
    for options in ({"under": []}, {"where": {"a": {"$in": []}}}):
        assert collection.search("text", mode=mode, mmr=0.5, **options) == []


def test_under_matches_complete_path_components(collection, tmp_path):
    names = ["a/1.txt", "a/b/2.txt", "a.txt", "ab/3.txt"]
    notes = write_files(tmp_path / "notes", dict.fromkeys(names, "text"))
    collection.index(notes)
    collection.upsert(str(notes / "a/upserted"), "text")
    for under, expected in [
        (notes / "a", names[:2]),
        ([notes / "a.txt", notes / "a/b/"], names[1:3]),
        (tmp_path, names),
        ("/", names),
        (notes / "missing", []),
    ]:
        assert list_ids(collection, under=under) == sorted(str(notes / name) for name in expected)
    with pytest.raises(ValueError, match="under: .* is empty"):
        collection.search("text", under="")


def test_the_command_line_rejects_empty_filters(collection, tmp_path):
    notes = write_files(tmp_path / "notes", {"a.txt": "first", "b.txt": "second", "c.txt": "third"})
    collection.index(notes)
    search = ["search", "text", tmp_path / "c.db"]
    output = get_cli_output(
        *search, "--under", notes / "a.txt", "--under", notes / "c.txt", "--json"
    )
    assert sorted(json.loads(line)["text"] for line in output.splitlines()) == ["first", "third"]
    for option, value in [("--where", ""), ("--where", "null"), ("--under", "")]:
        assert option[2:] in get_cli_error(*search, option, value)


def test_numpy_scalars_are_metadata_and_filter_values(collection):
    collection.upsert(["a", "b"], ["a", "b"], [{"n": np.uint64(2**63 + i)} for i in range(2)])
    assert list_ids(collection, where={"n": np.uint64(2**63 + 1)}) == ["b"]
    with pytest.raises(TypeError, match="set is not JSON"):
        collection.upsert("c", "c", {"n": {1}})
