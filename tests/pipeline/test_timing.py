"""A recogniser's speed, on a clock that moves only as the test says."""

from types import SimpleNamespace

import pytest
import torch

import asr_sr_bench as asb
from asr_sr_bench.batch import Batch
from asr_sr_bench.models.whisper import Whisper
from asr_sr_bench.pipeline import timing
from asr_sr_bench.pipeline.evaluation import judge
from asr_sr_bench.pipeline.scenario import Scenario
from asr_sr_bench.system import System
from asr_sr_bench.tasks.transcription import TranscriptionTask
from tests.tiny_recognisers import tiny_whisper

QUIET = {"attacks": "none", "modes": "adaptive", "save_report": False, "wandb": {"mode": "disabled"}}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, calls=0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return clock


def test_a_run_times_each_clean_clip_once_and_keeps_those_times(clock, tmp_path, monkeypatch):
    """The model takes a quarter of each clip's length, and a minute more for its first call."""
    monkeypatch.setattr(timing, "TIMED_CLIPS", 3)

    def hear(clip):
        clock.now += len(clip) / 16000 / 4 + 60 * (clock.calls == 0)
        clock.calls += 1
        return "go on"

    generator = torch.Generator().manual_seed(0)
    clips = [{"audio": torch.randn(1600 * n, generator=generator) / 10, "text": "go on"} for n in range(2, 11)]
    options = {"channels": ["none", "telephone"], "defenses": ["none", "qt"], "out": tmp_path, **QUIET}
    run = asb.evaluate(asb.Transcriber(hear), clips, gate={"require": ["rtfx>=5", "latency_p95<=1"]}, **options)
    for found in (run, asb.load_run(tmp_path)):
        bare = found.cells.query("defense == 'none'")[["rtfx", "latency_p50", "latency_p95", "timed_n"]]
        assert bare.to_numpy().tolist() == [pytest.approx([4, 0.6 / 4, 0.87 / 4, 3])] * 2  # of 0.3, 0.6 and 0.9 s
        assert found.cells.query("defense == 'qt'")["rtfx"].isna().all()
        assert "latency" not in found.utterances
    assert {(check.name, check.outcome) for check in run.gate.checks} == {
        ("rtfx >= 5", "failed"),
        ("latency_p95 <= 1", "passed"),
    }


def test_whisper_is_warmed_up_and_a_clip_that_it_has_heard_takes_as_long_again(clock, tmp_path):
    """Here a pass of the decoder takes a second, and the very first a minute. A draft would save passes."""
    model = Whisper(str(tiny_whisper(tmp_path, max_tokens=16)), timestamps=False, no_speech_threshold=None)

    def tick(*_):
        clock.now += 1 + 60 * (clock.calls == 0)
        clock.calls += 1

    next(layer for name, layer in model.named_modules() if name.endswith("decoder.embed_tokens")).register_forward_hook(
        tick
    )
    clip = Batch.of([torch.randn(8000, generator=torch.Generator().manual_seed(0)) / 10], ["clip"])
    parts = System(model), TranscriptionTask(model), clip, Scenario()
    first, second = (judge(*parts, timed={"clip"})["clip"][0].seconds for _ in range(2))
    before = clock.now
    judge(*parts)
    assert clock.now - before < first == second < 60
