"""The batches and losses of hardening, against closed forms."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch

import asr_sr_bench as asb
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.lightning_modules.hardening import HardeningModule
from asr_sr_bench.lightning_modules.lessons import Lesson, loss_of_partners, losses_of_voices
from asr_sr_bench.lightning_modules.loaders import VariedCrops
from asr_sr_bench.lightning_modules.training import Recipe
from tests.training.hums import Bands

ENCODER = asb.Embedder(Bands())
EAST, NORTH, UP = torch.eye(3)


def embedded(names, *embeddings):
    return Batch.of([embedding[None] for embedding in embeddings], list(names))


def test_both_crops_of_a_voice_are_held_to_the_mean_of_the_teachers():
    lesson = Lesson.of(ENCODER, embedded("aba", EAST, UP, NORTH))
    assert lesson.drifts(embedded("aab", (EAST + NORTH) / 2, EAST, UP)).tolist() == [0, 1, 0]


def test_a_drift_towards_another_voice_costs_more_than_one_as_far_that_changes_no_score():
    """Both turn a voice by 45°. Towards the other voice, that leaves it even odds of being taken for itself."""
    lesson = Lesson.of(ENCODER, embedded("ab", EAST, NORTH))
    towards, aside = losses_of_voices(lesson, embedded("aa", (EAST + NORTH) / 2**0.5, (EAST + UP) / 2**0.5))
    assert aside == pytest.approx(2 - 2**0.5, abs=1e-4) and towards - aside == pytest.approx(
        0.2 * math.log(2), abs=1e-4
    )


def test_partners_cost_nothing_once_they_are_nearer_than_any_other_voice():
    assert loss_of_partners(embedded("abba", EAST, NORTH, NORTH, EAST)) == pytest.approx(0, abs=1e-6)
    assert loss_of_partners(embedded("abcabc", *[EAST] * 6)) == pytest.approx(0.75 * math.log(3))


@pytest.mark.parametrize(("places", "closing"), [([79], False), ([80], True), ([], False)])
def test_the_last_fifth_of_a_schedule_closes_the_training(places, closing):
    module = HardeningModule(ENCODER, ENCODER, Recipe())
    schedules = [SimpleNamespace(scheduler=SimpleNamespace(last_epoch=place)) for place in places]
    module.trainer = SimpleNamespace(estimated_stepping_batches=100, lr_scheduler_configs=schedules)
    assert module._is_closing() == closing


def test_two_crops_follow_each_other_in_one_voice_and_a_short_recording_gives_both_whole(tmp_path):
    """The long recording is a tone that swells steadily, so its level tells the time."""
    (tmp_path / "speaker").mkdir()
    for name, samples in (("long", 16000), ("short", 1600)):
        swelling = np.linspace(0.01, 0.1, samples) * np.sin(2 * np.pi * np.arange(samples) / 16)
        soundfile.write(tmp_path / "speaker" / f"{name}.wav", swelling, 16000)
    clips = Checker(1, False).check(read_corpus(tmp_path))
    audio = VariedCrops(clips, 4000, crops=2, seed=0, workers=0)[0, clips].audio
    first, short, second, again = audio.rows()
    assert audio.ids[:2] == audio.ids[2:] and len(set(audio.seeds)) == 4
    assert torch.equal(short, again) and 1600 <= len(short) < 1900
    assert torch.fft.rfft(first).abs().argmax() == torch.fft.rfft(second).abs().argmax() != 250
    assert second[:160].std() / first[-160:].std() == pytest.approx(1, rel=0.05) and second.std() > 1.1 * first.std()
