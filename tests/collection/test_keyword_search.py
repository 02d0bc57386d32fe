"""The fields that keyword search covers, and its independence of segments and threads."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

import gnomon
from collection_support import format_records, generate_texts, write_files

FILES = {"alpha/beta/gamma/holidayBudget.txt": "Flights 400.", "notes.txt": "Cats purr."}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "c.db"


def search_names(collection, query):
    return [hit.path.name for hit in collection.search(query, mode="keyword")]


def save_segment(collection):
    """Adds enough passages to save the preceding ones in a segment."""
    collection.upsert(map(str, range(1100)), generate_texts(1100))


def run_sql(path, sql):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql).fetchall()


def count_saved_postings(path):
    """Returns the number of postings that are not erased."""
    count = 0
    for (data,) in run_sql(path, "SELECT data FROM postings WHERE key % 4096 != 0"):
        frequencies = memoryview(data)[8 + 16 * int.from_bytes(data[:8], "little") :].cast("H")
        count += sum(map(bool, frequencies[1::2]))
    return count


def test_the_file_name_and_two_directories_below_the_source_match(path, tmp_path, letter_model):
    collection = gnomon.Collection(path, letter_model)
    collection.index(write_files(tmp_path / "source", FILES))
    for query in ("budget", "holiday_budget", "gamma", "beta"):
        assert search_names(collection, query) == ["holidayBudget.txt"]
    assert search_names(collection, f"alpha {tmp_path / 'source'}") == []


def test_records_do_not_match_by_file_name(path, tmp_path, letter_model):
    collection = gnomon.Collection(path, letter_model)
    files = {"kettles.jsonl": format_records({"text": "One"}, {"text": "Two"})}
    collection.index(write_files(tmp_path / "source", files))
    assert search_names(collection, "kettles") == []


def test_scores_do_not_depend_on_the_location_of_the_tree(tmp_path, letter_model):
    def search(directory):
        collection = gnomon.Collection(directory / "c.db", letter_model)
        collection.index(directory)
        hits = collection.search("budget cats first second", mode="keyword")
        return [(hit.path.name, hit.score) for hit in hits]

    expected = search(write_files(tmp_path / "first", FILES))
    assert len(expected) == 2
    assert search(shutil.move(tmp_path / "first", tmp_path / "second")) == expected
    assert search(write_files(tmp_path / "third/budget", FILES)) == expected


@pytest.mark.parametrize("is_saved", [False, True])
def test_path_terms_follow_a_new_source_and_an_upsert(path, tmp_path, letter_model, is_saved):
    collection, reader = (gnomon.Collection(path, letter_model) for _ in range(2))
    source = write_files(tmp_path / "source", FILES)
    collection.index(source / "alpha/beta/gamma")
    if is_saved:
        save_segment(collection)
    assert search_names(reader, "gamma") == []
    collection.index(source)
    [hit] = reader.search("gamma", mode="keyword", under=source)
    collection.upsert(hit.id, hit.text)
    assert reader.search("gamma budget", mode="keyword") == []
    assert [found.id for found in reader.search("flights", mode="keyword")] == [hit.id]


def test_removal_erases_the_postings_of_the_path(path, tmp_path, letter_model):
    collection = gnomon.Collection(path, letter_model)
    source = write_files(tmp_path / "source", FILES)
    collection.index(source)
    save_segment(collection)
    shutil.rmtree(source)
    source.mkdir()
    collection.index(source, allow_empty=True)
    expected_path = tmp_path / "expected.db"
    save_segment(gnomon.Collection(expected_path, letter_model))
    assert count_saved_postings(path) == count_saved_postings(expected_path)


def test_postings_of_another_analyzer_version_are_rebuilt(path, letter_model):
    save_segment(gnomon.Collection(path, letter_model))
    query = generate_texts(1)[0]
    expected = [hit.id for hit in gnomon.Collection(path).search(query, mode="keyword")]
    posting_count = count_saved_postings(path)
    run_sql(path, "UPDATE segments SET analyzer_version = 1")
    run_sql(path, "UPDATE postings SET data = x''")
    collection = gnomon.Collection(path)
    assert [hit.id for hit in collection.search(query, mode="keyword")] == expected
    collection.upsert("new", "text")
    assert count_saved_postings(path) == posting_count


def test_hits_are_bit_identical_for_any_segmentation_and_thread_count(tmp_path, letter_model):
    generator = random.Random(0)

    def generate_text(word_count):
        return " ".join(f"w{int(generator.paretovariate(0.3)) % 900}" for _ in range(word_count))

    texts = [generate_text(generator.randint(1, 60)) for _ in range(7000)]
    queries = [generate_text(word_count) for word_count in (1, 2, 5, 20, 5000)]
    results = []
    for threads, offsets in [(1, [0, 7000]), (2, [0, 4500, 6000, 6900, 7000])]:
        collection = gnomon.Collection(tmp_path / f"{threads}.db", letter_model, threads=threads)
        for start, end in zip(offsets, offsets[1:], strict=False):
            collection.upsert(map(str, range(start, end)), texts[start:end])
            collection.search(queries[-1], mode="keyword")
        collection.delete(map(str, range(0, 7000, 9)))
        results.append(
            [
                (hit.id, hit.score)
                for query in queries
                for hit in collection.search(query, mode="keyword")
            ]
        )
    assert results[0] == results[1]
