"""How long work is expected to take."""

import pytest
import torch

import asr_sr_bench as asb
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.lightning_modules import work
from asr_sr_bench.system import System


@pytest.mark.parametrize(
    ("clock", "seconds"),
    [pytest.param([0.4, 9.0, 0.2, 0.3], 30, id="one slow moment"), pytest.param([5.0, 4.0], 400, id="a slow model")],
)
def test_the_median_timing_counts_unless_repeating_would_take_long(offsets, monkeypatch, clock, seconds):
    readings = iter(clock)
    monkeypatch.setattr(work, "_timed", lambda one_pass, audio: next(readings))
    clip = Utterance("clip", min(offsets.glob("*/*.wav")))
    job = work.Work(System(asb.Transcriber(lambda clip: "go")), [clip], decisions=100)
    assert work.Timer([job], torch.device("cpu"), timings=3).seconds(job) == pytest.approx(seconds, abs=0.01)
