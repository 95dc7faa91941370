import pytest

from tests.training.hums import write_hums


@pytest.fixture(scope="session")
def hummed(tmp_path_factory):
    return write_hums(tmp_path_factory.mktemp("hummed"))
