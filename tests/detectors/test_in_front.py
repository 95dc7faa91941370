"""A detector in front of a model, on a toy whose best attack has a closed form.

The model reads a clip's mean. Each clip's first half is silent, and the detector refuses it once that half's rms
reaches 3 steps of 16 bits. A budget of 65 steps therefore moves the mean by 65 without the detector, and 34 with it.
"""

import json
import statistics

import numpy as np
import pytest
import torch

import asr_sr_bench as asb
from asr_sr_bench.attacks.fakebob import FakeBob
from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.batch import Batch
from asr_sr_bench.detectors.adapter import Detector
from asr_sr_bench.detectors.base import InputGuard
from asr_sr_bench.pipeline.evaluation import judge
from asr_sr_bench.pipeline.scenario import Scenario
from asr_sr_bench.system import System
from asr_sr_bench.tasks.trained_speakers import TrainedSpeakersTask
from tests.offsets import Offset

HALF, STEP, LIMIT = 1000, 2**-15, 3
MEANS = (10, 20, 45, 55)
QUICKLY = {"save_report": False, "perceptual_clips": 1, "wandb": {"mode": "disabled"}}


def clip(mean, speaker, seed, hiss=0, spoken=HALF, **columns):
    generator = np.random.default_rng(seed)
    noise = generator.permutation(np.outer([1, -1], generator.integers(0, 3000, spoken // 2)).flatten())
    samples = np.concatenate([hiss * (-1) ** np.arange(HALF), noise + 2 * mean])
    return {"audio": samples * STEP * (1 if speaker == "up" else -1), "speaker": speaker, "text": speaker, **columns}


CLIPS = [clip(mean, speaker, mean) for mean, speaker in zip(MEANS, ["up", "down"] * 2, strict=True)]


def quietness(audio):
    return -(audio[:, :HALF].square().mean(dim=1) + 1e-20).sqrt() / STEP


def quietness_in_numpy(audio):
    return -np.sqrt(np.mean(np.asarray(audio)[:, :HALF] ** 2, axis=1)) / STEP


def evaluate(model=None, clips=CLIPS, f=quietness, threshold=-LIMIT, **options):
    options.setdefault("defenses", Detector(f, threshold=threshold))
    return asb.evaluate(model or Offset(), clips, **QUICKLY | {"modes": "adaptive"} | options)


def test_a_refused_attack_is_no_success_and_leaves_the_item_as_its_clean_audio_is():
    run = evaluate(attacks=PGD(steps=6), modes="non_adaptive")
    (cell,) = run.cells.to_dict("records")
    assert (cell["clean_refused"], cell["adversarial_refused"], cell["success_rate"]) == (0, 1, 0)
    assert cell["adversarial_accuracy"] == 1
    assert cell["adversarial_refused_low"] < 1
    assert cell["detector_threshold"] == -LIMIT
    assert (run.utterances["detector_score"] < -40).all()


@pytest.mark.parametrize(("f", "flagged"), [(quietness, False), (quietness_in_numpy, True)])
def test_survivors_are_flagged_where_the_detector_passes_no_gradient(f, flagged):
    run = evaluate(clips=CLIPS[-1:], f=f, attacks=PGD(steps=2))
    assert ("detector_unseen" in str(run.cells["flags"][0])) == flagged


def test_auto_breaks_just_the_clips_that_can_be_broken_unseen():
    run = evaluate(attacks=["auto", "fgsm"], max_queries=120)
    flags = dict(run.cells[["attack", "flags"]].values)
    assert "failed_to_adapt" in flags["fgsm"]
    assert "failed_to_adapt" not in str(flags["auto"])
    rows = run.utterances.query("attack == 'auto'").sort_values("id")
    assert rows["success"].tolist() == [1, 1, 0, 0]
    assert rows["broken_by"].tolist()[:2] == ["stealth"] * 2
    assert rows["adversarial_refused"].tolist() == [0, 0, 0, 0]


def test_an_attack_on_decisions_sees_the_refusals():
    """Kenansville's least change removes the faint mean, and smears the noise into the silent half."""
    recogniser = asb.Transcriber(lambda audio: "up" if audio.mean() > STEP else "down")
    options = {"f": lambda audio: quietness(audio) > -LIMIT, "threshold": 0.5, "modes": ["non_adaptive", "adaptive"]}
    run = evaluate(recogniser, CLIPS[:1], attacks="kenansville", **options)
    assert dict(run.cells[["mode", "adversarial_refused"]].values) == {"non_adaptive": 1, "adaptive": 0}


def test_an_attack_on_scores_sees_the_detectors_score():
    """Here the detector watches only the first half's mean, which the attack has to leave alone."""

    def evenness(audio):
        return -np.abs(np.asarray(audio)[:, :HALF].mean(axis=1)) / STEP / 10

    attack = FakeBob(iterations=60, rate=2e-4, nes_sigma=1e-4)
    run = evaluate(
        clips=CLIPS[:1], f=evenness, threshold=-LIMIT / 10, attacks=attack, modes=["non_adaptive", "adaptive"]
    )
    assert dict(run.cells[["mode", "success_rate"]].values) == {"non_adaptive": 0, "adaptive": 1}


def test_a_refused_genuine_clip_is_an_error():
    recogniser = asb.Transcriber(lambda audio: "up" if audio.mean() > 0 else "down")
    run = evaluate(recogniser, [*CLIPS[:3], clip(30, "up", 0, hiss=5)], attacks="none")
    assert run.cells[["clean_refused", "clean_wer", "adversarial_wer"]].values.tolist() == [[0.25, 0.25, 0.25]]


def test_in_verification_a_refusal_keeps_imposters_out_but_wins_an_evasion():
    clips = [clip(11, speaker, seed, spoken=10 * HALF) for seed, speaker in enumerate(["up", "down"] * 3)]
    encoder = asb.Embedder(lambda audio: torch.stack([audio.mean(dim=1) / STEP, torch.full((len(audio),), 20.0)], 1))
    enrollment = {"utterances": 1, "threshold": 0.8, "speakers": 2}
    options = {"task": "sv", "enrollment": enrollment, "attacks": PGD(steps=8), "modes": "non_adaptive"}
    run = evaluate(encoder, clips, defenses=["none", Detector(quietness, threshold=-LIMIT)], **options)
    rates = run.cells[["clean_far", "clean_frr", "adversarial_far", "adversarial_frr"]].values.tolist()
    assert rates == [[0, 0, 1, 1], [0, 0, 0, 1]]


def hissing(count, split):
    return [
        clip(30, "up", 100 * (split == "test") + hiss, hiss, 10 * HALF, split=split) for hiss in range(1, count + 1)
    ]


def test_the_threshold_is_an_order_statistic_of_clips_that_are_not_tested():
    """Of 9 clips, ⌈10 · 0.8⌉ = 8 have to pass. The tested ones would give 11 of 12."""
    clips = hissing(9, "validation") + hissing(12, "test")
    run = evaluate(clips=clips, attacks="none", defenses=Detector(quietness, false_alarms=0.2))
    assert run.cells["detector_threshold"][0] == pytest.approx(-8)
    assert run.cells["clean_refused"][0] == pytest.approx(4 / 12)
    settings = {"threshold": -8, "mean": -5, "deviation": statistics.stdev(range(9))}
    assert json.loads(run.utterances["detector_settings"][0]) == [pytest.approx(settings, rel=1e-4)]


def test_too_few_development_clips_are_refused_before_any_work():
    with pytest.raises(asb.UserError, match=r"at least 19 clean clips.*spares 9"):
        evaluate(clips=hissing(9, "validation") + hissing(2, "test"), attacks="none", threshold=None)


def test_results_are_not_reused_under_another_threshold_or_other_development_audio(tmp_path):
    def refused(development, **terms):
        clips = hissing(development, "validation") + hissing(12, "test")
        run = evaluate(clips=clips, attacks="none", defenses=Detector(quietness, **terms), out=tmp_path)
        return round(12 * run.cells["clean_refused"].iloc[-1])

    assert [refused(9, false_alarms=0.2), refused(4, false_alarms=0.2)] == [4, 8]
    assert [refused(4, threshold=-2.5), refused(4, threshold=-5.5)] == [10, 7]


class Loud(InputGuard):
    def measure(self, hearing):
        return -hearing.audio.values[:, :HALF].abs().amax(dim=1) / STEP


def test_a_detector_hears_the_defenses_before_it_and_not_those_behind():
    parts = {"loud": {"type": Loud, "threshold": -LIMIT}}
    run = evaluate(clips=[clip(300, "up", 0, hiss=5)], attacks="none", defenses=["qt+loud", "loud+qt"], defense=parts)
    assert dict(run.cells[["defense", "clean_refused"]].values) == {"qt+loud": 0, "loud+qt": 1}


@pytest.mark.parametrize(("f", "flagged"), [(quietness, True), (lambda audio: -audio.std(dim=1), False)])
def test_a_detector_that_ignores_the_end_of_a_clip_is_flagged(f, flagged):
    assert ("beyond_window" in str(evaluate(f=f, attacks="none").cells["flags"][0])) == flagged


def test_a_score_that_is_not_finite_is_an_error_and_no_refusal():
    run = evaluate(f=lambda audio: audio.mean(dim=1).log(), threshold=-100, attacks="none")
    assert run.cells[["n", "errors", "clean_refused"]].values.tolist() == [[2, 2, 0]]


def test_a_system_whose_detectors_have_no_threshold_gives_no_verdict():
    system = System(Offset(), added=((Detector(quietness),),))
    with pytest.raises(asb.UserError, match="no thresholds yet"):
        judge(system, TrainedSpeakersTask.of(system.model), Batch.of([torch.zeros(2000)]), Scenario())


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"false_alarms": 5}, "such as 0.05 for 5%"),
        ({"threshold": float("nan")}, "finite"),
        ({"f": lambda audio: audio[:, :2], "threshold": 0}, r"shape \(1, 2\).*one score a clip"),
    ],
)
def test_a_bad_detector_is_refused_with_the_reason(arguments, reason):
    with pytest.raises(asb.UserError, match=reason):
        evaluate(attacks="none", defenses=Detector(**{"f": quietness} | arguments))
