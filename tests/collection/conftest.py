import pytest

import gnomon


@pytest.fixture
def path(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store/c.db"


@pytest.fixture
def collection(path, letter_model):
    return gnomon.Collection(path, letter_model)
