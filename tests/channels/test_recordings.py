"""A recording that crosses a channel window by window, against the same audio as one clip."""

import numpy as np
import pytest
import torch

from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.audio.tape import Tape
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels import base, noise
from asr_sr_bench.channels.base import Chain, Channel, Draw, with_rows
from asr_sr_bench.plugins.components import builtins, specs

SECOND = 16_000
ROW = Batch.of([torch.zeros(1)], ["call"])
QUIET_ROOM = {"rt60": "short", "min_snr_db": None}
PARAMETERS = {"room": QUIET_ROOM, "varied_room": QUIET_ROOM, "pause": {"place": "before"}}
DRAWN_IN_EACH_WINDOW = {"noise", "varied_noise", "babble", "packet_loss"}
OF_ANOTHER_PHASE = {"tempo", "pitch", "chorus"}


@pytest.fixture(autouse=True)
def short_windows(monkeypatch):
    monkeypatch.setattr(base, "_BEFORE", SECOND)
    for module in (base, noise):
        monkeypatch.setattr(module, "WINDOW", 2 * SECOND)


@pytest.fixture(scope="module")
def call():
    """Loud, silent and quiet in turn, for 2 s each, and a little more."""
    times = torch.arange(6 * SECOND + 123, dtype=torch.float64) / SECOND
    levels = torch.tensor([0.4, 0.0, 0.04, 0.04])[(times / 2).long()]
    return quantize((levels * (torch.sin(2765 * times) + 0.5 * torch.sin(7001 * times))).float())


def chain_of(name, **params):
    return Chain([specs("channel", name, params)[0].build()])


def along(chain, samples):
    return chain.along(Tape([samples]), ROW, Draw())[:]


def levels_of(samples):
    return samples.unfold(0, SECOND // 2, SECOND // 2).std(dim=1)


@pytest.mark.parametrize("name", sorted(set(builtins("channel")) - DRAWN_IN_EACH_WINDOW - {"none"}))
def test_windows_leave_no_seam(name, call):
    chain = chain_of(name, **PARAMETERS.get(name, {}))
    (whole,), by_window = chain(with_rows(ROW, [call]), Draw()).rows(), along(chain, call)
    assert len(by_window) == len(whole)
    if name in OF_ANOTHER_PHASE:
        assert torch.allclose(levels_of(by_window), levels_of(whole), atol=0.06)
    else:
        assert torch.allclose(by_window, whole, atol=2e-4)


@pytest.mark.parametrize(("name", "snr_db"), [("noise", 10), ("babble", 10), ("noise", -8)])
def test_added_sound_has_the_snr_of_the_whole_and_goes_on_in_the_pauses(name, snr_db, call):
    added = along(chain_of(name, snr_db=snr_db), call) - call
    assert 20 * (call.norm() / added.norm()).log10() == pytest.approx(snr_db, abs=0.02)
    loud, silent, quiet = added[: 6 * SECOND].view(3, -1).numpy()
    assert silent.std() == pytest.approx(loud.std(), rel=0.05)
    assert abs(np.corrcoef(silent, quiet)[0, 1]) < 0.5


def test_a_room_adds_its_noise_at_the_snr_of_the_whole(call):
    dry = along(chain_of("room", rt60="short", min_snr_db=None), call)
    added = along(chain_of("room", rt60="short", min_snr_db=25, max_snr_db=25), call) - dry
    assert 20 * (dry.norm() / added.norm()).log10() == pytest.approx(25, abs=0.05)


def test_each_window_loses_other_packets():
    lost = along(chain_of("packet_loss", share=0.2), torch.full((20 * SECOND,), 0.5)).view(10, -1) == 0
    assert lost.float().mean() == pytest.approx(0.2, abs=0.05)
    assert len(lost.unique(dim=0)) == 10


def test_a_users_channel_may_change_the_speed_and_add_a_tail(call):
    class Hasty(Channel):
        def forward(self, batch, draw):
            return with_rows(batch, [torch.cat([row[::2], torch.full((50,), 0.25)]) for row in batch.rows()])

    assert torch.equal(along(Chain([Hasty()]), call), torch.cat([call[::2], torch.full((50,), 0.25)]))
