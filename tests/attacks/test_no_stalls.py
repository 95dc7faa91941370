"""A white-box attack never reads a value back from its device. On "meta", which holds none, any read is an error."""

from contextlib import contextmanager, nullcontext
from functools import partial

import pytest
import torch

from asr_sr_bench.attacks.pgd import FGSM, PGD
from asr_sr_bench.batch import Batch
from asr_sr_bench.models.audionet import AudioNet
from asr_sr_bench.models.ecapa import Ecapa
from asr_sr_bench.models.ivector import IVectorPlda
from asr_sr_bench.models.xvector import XVectorPlda
from asr_sr_bench.system import System
from asr_sr_bench.tasks.speaker import SpeakerGoal, SpeakerTask
from tests.defenses.catalog import SIGNAL, build
from tests.toys import noise

MODELS = {
    "audionet": AudioNet,
    "ivector": partial(IVectorPlda, components=4, embedding_size=6, dither=1.0),
    "xvector": partial(XVectorPlda, width=8, pooled_width=8, embedding_size=6),
    "ecapa": partial(Ecapa, width=16, bottleneck=4, embedding_size=6, bands=12),
}
CASES = [(model, None) for model in MODELS] + [("audionet", name) for name in [*SIGNAL, "qt", "fc_o_k"]]


@contextmanager
def no_reads(device, monkeypatch):
    if device == "meta":
        monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
        monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
        monkeypatch.setattr(torch, "get_autocast_dtype", lambda *_: torch.float32)
        monkeypatch.setattr(Batch, "generators", lambda self, *_: [None] * len(self))
        yield
    else:
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(("kind", "defense"), CASES)
def test_attack_steps_read_nothing_back(device, kind, defense, monkeypatch):
    model, audio = MODELS[kind](["a", "b"]).eval().to(device), noise(4000, 3000).to(device)
    system = System(model, added=((build(defense).to(device),) if defense else (),))
    width = model.enroll(torch.ones(1, 32 if kind == "audionet" else 6, device=device)).shape
    goal = SpeakerGoal(
        SpeakerTask(model, model.speakers, torch.ones(2, *width, device=device)), {"0": 0, "1": 1}, False
    )
    with no_reads(device, monkeypatch):
        for attack in (PGD(steps=1, keep="last", eot_draws=2), FGSM(snr_db=30, eot_draws=2)):
            assert len(attack(system, goal, audio).ledger.steps) == 1


def test_lengths_stay_known_on_the_host_and_one_made_on_the_device_is_read():
    audio = noise(5, 3, 4).to("meta")
    assert Batch.joined([audio.select([2, 0]).copies(range(2)), audio.select(slice(1, 2))]).sizes == [4, 4, 5, 5, 3]
    with pytest.raises(NotImplementedError, match="meta"):
        _ = audio.with_values(audio.values, audio.lengths - 1).sizes
