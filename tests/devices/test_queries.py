"""A search that ends early is charged the same queries on every device."""

import pytest

from tests.devices.runs import bench
from tests.offsets import MODEL
from tests.simulated import DEVICE


@pytest.mark.parametrize("attack", ["fakebob", "cw2"])
def test_a_finished_utterance_is_asked_about_no_more(offsets, tmp_path, attack):
    """Each of these ends within a few steps. CUDA is left out, since its own random draws would change how many."""
    options = [f"data.root={offsets}", *MODEL, f"attacks={attack}", "modes=adaptive", "limit=2"]
    options += ["attack.fakebob.epsilon=0.02"]
    options += ["attack.cw2.rounds=1", "attack.cw2.steps=30", "attack.cw2.check_every=1"]
    found, expected = (bench(where, tmp_path / where[:3], *options) for where in (DEVICE, "cpu"))
    assert [row["queries"] for row in found] == [row["queries"] for row in expected]
