"""Model identity: the tokenizer fingerprint and the hub commit."""

import json
import pickle
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

import gnomon
from support import MINILM, edit_json


def get_fingerprint(model_directory, tokenizer_source):
    return gnomon.Embedder(model_directory, tokenizer=tokenizer_source).tokenizer_fingerprint()


def test_tokenizer_fingerprint_is_independent_of_the_file_format(editable_bert):
    path = editable_bert / "tokenizer.json"
    expected = gnomon.Embedder(editable_bert).tokenizer_fingerprint()
    tokenizer_json = json.loads(path.read_text())
    path.write_text(json.dumps(tokenizer_json, sort_keys=True))
    (editable_bert / "vocab.txt").write_text("\n".join(tokenizer_json["model"]["vocab"]))
    assert get_fingerprint(editable_bert, path) == expected
    assert get_fingerprint(editable_bert, editable_bert / "vocab.txt") == expected


def test_tokenizer_fingerprint_depends_on_the_vocabulary_and_the_pipeline(editable_bert):
    path = editable_bert / "tokenizer.json"
    model = json.loads(path.read_text())["model"]
    model["vocab"]["unused"] = len(model["vocab"])
    fingerprints = {get_fingerprint(editable_bert, path)}
    for change in ({"model": model}, {"normalizer": None}, {"post_processor": None}):
        edit_json(path, **change)
        fingerprints.add(get_fingerprint(editable_bert, path))
    assert len(fingerprints) == 4


def test_tokenizer_fingerprint_is_stable_across_releases(minilm):
    assert minilm.tokenizer_fingerprint() == "ecfe9fff280029cb"


def test_tokenizer_fingerprint_is_empty_without_a_tokenizer(editable_bert):
    (editable_bert / "tokenizer.json").unlink()
    assert gnomon.Embedder(editable_bert).tokenizer_fingerprint() == ""


def test_revision_selects_the_commit_and_survives_pickling(minilm):
    commit = Path(hf_hub_download(MINILM, "config.json")).parent.name
    assert minilm.commit == commit
    for model_class in (gnomon.Tokenizer, gnomon.Embedder):
        serialized = pickle.dumps(model_class(MINILM, revision=commit))
        assert commit.encode() in serialized
    assert pickle.loads(serialized).commit == commit


def test_local_model_has_no_commit_and_rejects_a_revision(tiny_bert):
    assert gnomon.Embedder(tiny_bert, revision=None).commit is None
    for model_class, *arguments in [
        (gnomon.Embedder, tiny_bert),
        (gnomon.Reranker, tiny_bert),
        (gnomon.Tokenizer, tiny_bert),
        (gnomon.Tokenizer, tiny_bert / "tokenizer.json"),
        (gnomon.Tokenizer, {"a": 0}, []),
    ]:
        with pytest.raises(ValueError, match='revision "v1" requires a hub model'):
            model_class(*arguments, revision="v1")
