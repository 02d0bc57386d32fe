import mteb
import pytest
from mteb.mocks.mock_tasks import MockRetrievalTask, MockSTSTask
from mteb.models import EncoderProtocol
from mteb.types import PromptType
from sentence_transformers import SentenceTransformer

from gnomon.mteb import GnomonEncoder
from support import MINILM


def test_scores_match_sentence_transformers():
    encoder = GnomonEncoder(MINILM, precision="f32")
    assert isinstance(encoder, EncoderProtocol)
    reference = mteb.models.SentenceTransformerEncoderWrapper(SentenceTransformer(MINILM))
    actual, expected = (
        [
            result.get_score()
            for result in mteb.evaluate(model, [MockRetrievalTask(), MockSTSTask()], cache=None)
        ]
        for model in (encoder, reference)
    )
    assert len(actual) == 2
    assert actual == pytest.approx(expected, abs=1e-5)


def test_prompt_type_selects_prefix(minilm):
    prefixes = {"prefix": "s: ", "query_prefix": "q: ", "document_prefix": "d: "}
    encoder = GnomonEncoder(MINILM, device="cpu", **prefixes)
    for prompt_type, prefix in [
        (PromptType.query, "q: "),
        (PromptType.document, "d: "),
        (None, "s: "),
    ]:
        vectors = encoder.encode([{"text": ["a"]}, {"text": ["b"]}], prompt_type=prompt_type)
        assert (vectors == minilm.embed([f"{prefix}a", f"{prefix}b"])).all()


def test_revision_depends_on_settings():
    settings = [{}, {}, {"max_length": 64}, {"pooling": "cls"}, {"query_prefix": "q: "}]
    settings.append({"prefix": "q: "})
    revisions = [GnomonEncoder(MINILM, **options).mteb_model_meta.revision for options in settings]
    assert revisions[0] == revisions[1]
    assert len(set(revisions)) == 5
