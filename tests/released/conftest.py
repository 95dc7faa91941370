import sys

import pytest

from tests.released import commands, folders


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working folder, with the inputs and the first release's trainings."""
    folders.lay_out(tmp_path, runs=commands.TRAININGS[commands.FIRST])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for path in tmp_path.glob("my_*.py"):
        sys.modules.pop(path.stem, None)
