"""tantivy and bm25s, with English stemming and no stop words, as in gnomon."""

import re
import shutil
from pathlib import Path
from typing import Any

import bm25s
import Stemmer
import tantivy

from .common import THREAD_COUNT

WORD_PATTERN = r"[^\W_]+"


def split_words(query: str) -> list[str]:
    return re.findall(WORD_PATTERN, query.lower())


class TantivyBaseline:
    @staticmethod
    def build_index(directory: Path, texts: list[str], *, stores_text: bool) -> None:
        """Indexes frequencies without positions. The heap is large enough to avoid merges."""
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        schema = tantivy.SchemaBuilder()
        schema.add_text_field(
            "text", stored=stores_text, tokenizer_name="en_stem", index_option="freq"
        )
        writer = tantivy.Index(schema.build(), str(directory)).writer(10**9, THREAD_COUNT)
        for text in texts:
            document = tantivy.Document()
            document.add_text("text", text)
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()

    def __init__(self, directory: Path) -> None:
        self.index = tantivy.Index.open(str(directory))
        self.searcher = self.index.searcher()

    def search_addresses(self, query: str, k: int) -> Any:
        """Without a count of the matches, tantivy uses block-max WAND."""
        parsed_query = self.index.parse_query(" ".join(split_words(query)), ["text"])
        return self.searcher.search(parsed_query, k, count=False).hits

    def search_texts(self, query: str, k: int) -> list[str]:
        hits = self.search_addresses(query, k)
        return [self.searcher.doc(address)["text"][0] for _, address in hits]


class Bm25sBaseline:
    @staticmethod
    def build_index(directory: Path, texts: list[str]) -> None:
        tokens = bm25s.tokenize(
            texts,
            token_pattern=WORD_PATTERN,
            stopwords=None,
            stemmer=Stemmer.Stemmer("porter"),
            show_progress=False,
        )
        index = bm25s.BM25(k1=1.2, b=0.75, method="lucene")
        index.index(tokens, show_progress=False)
        index.save(directory)

    def __init__(self, directory: Path, texts: list[str]) -> None:
        self.index = bm25s.BM25.load(directory)
        self.index.backend = "numba"
        self.stemmer = Stemmer.Stemmer("porter")
        self.texts = texts

    def extract_terms(self, query: str) -> list[str]:
        return list(dict.fromkeys(self.stemmer.stemWords(split_words(query))))

    def search_texts(self, query: str, k: int) -> list[str]:
        terms = self.extract_terms(query)
        rows, _ = self.index.retrieve([terms], k=k, n_threads=1, show_progress=False)
        return [self.texts[row] for row in rows[0]]

    def score_passages(self, query: str) -> Any:
        return self.index.get_scores(self.extract_terms(query))
