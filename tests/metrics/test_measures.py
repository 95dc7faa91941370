import math

import jiwer
import numpy as np
import pesq as pesq_library
import pystoi
import pytest
import torch
from scipy import stats

from asr_sr_bench.audio.espeak import speak
from asr_sr_bench.decision import Decision
from asr_sr_bench.metrics.distortion import distances
from asr_sr_bench.metrics.perceptual import Listening, pesq, stoi
from asr_sr_bench.metrics.statistics import ratio_interval, wilson
from asr_sr_bench.results.metrics import cell_metrics
from asr_sr_bench.tasks.catalog import TASKS
from asr_sr_bench.tasks.transcription import TranscriptionTask


def test_distances_have_their_closed_forms_and_ignore_padding():
    clean = torch.tensor([[0.3, 0.4, 0.0, 0.9], [0.1, 0.1, 0.1, 0.1]])
    perturbed = clean + torch.tensor([[0.03, -0.04, 0.0, 0.5], [0.0] * 4])
    found = {name: column.tolist() for name, column in distances(clean, perturbed, torch.tensor([3, 4])).items()}
    expected = {"l0": 2, "l1": 0.07, "l2": 0.05, "linf": 0.04, "snr_db": 20, "peak_snr_db": 20}
    assert {name: column[0] for name, column in found.items()} == pytest.approx(expected, rel=1e-5)
    assert found["snr_db"][1] == math.inf


def test_perceptual_measures_are_wide_band_pesq_and_classic_stoi_against_the_clean_audio():
    clean = speak("A plain sentence is long enough to be measured.").numpy()
    noisy = clean + np.random.default_rng(0).normal(0, 0.01, len(clean)).astype(np.float32)
    expected = {"pesq": pesq_library.pesq(16000, clean, noisy, "wb"), "stoi": pystoi.stoi(clean, noisy, 16000)}
    assert Listening(clean, noisy).result() == pytest.approx(expected, abs=1e-4)
    assert pesq(clean, 0 * clean) is pesq(0 * clean, clean) is pesq(clean[:2000], noisy[:2000]) is None
    assert stoi(clean[:2000], noisy[:2000]) is stoi(clean[:100], noisy[:100]) is None


def test_metrics_weigh_utterances_not_batches_and_leave_out_what_is_undefined():
    metrics = cell_metrics(TASKS["asr"].estimated)
    metrics.update([{"clean_correct": 1, "correct": 0, "success": 1, "snr_db": 30.0}])
    metrics.update([{"clean_correct": 1, "correct": 1, "success": 0, "snr_db": None}] * 3)
    found = {name: value.item() for name, value in metrics.compute().items() if not value.isnan()}
    expected = {"clean_accuracy": 1, "adversarial_accuracy": 0.75, "success_rate": 0.25, "r1": 6 / 7, "snr_db": 30}
    assert found == pytest.approx(expected)


def test_word_and_character_error_rates_agree_with_jiwer():
    references, heard = ["the cat sat on the mat", "yes"], ["the cat sat on a mat", "no no no"]
    metrics = cell_metrics(TASKS["asr"].estimated)
    for text, answer in zip(references, heard, strict=True):
        metrics.update([TranscriptionTask(None).measured(text, Decision(text), Decision(answer))])
    found = metrics.compute()
    assert found["adversarial_wer"] == pytest.approx(jiwer.wer(references, heard))
    assert found["adversarial_cer"] == pytest.approx(jiwer.cer(references, heard))
    assert (found["clean_wer"], found["adversarial_wer_capped"]) == pytest.approx((0, (1 / 6 + 1) / 2))


@pytest.mark.parametrize("successes", [0, 3, 20, 40])
def test_intervals_agree_with_scipy(successes):
    expected = stats.binomtest(successes, 40).proportion_ci(method="wilson")
    assert wilson(successes / 40, 40) == pytest.approx(tuple(expected))


def test_the_interval_of_a_ratio_of_many_utterances_is_near_the_normal_interval():
    values = np.random.default_rng(1).choice([0, 8], size=400)
    expected = stats.norm.interval(0.95, values.mean(), stats.sem(values))
    assert ratio_interval(values, [10] * 400) == pytest.approx(np.divide(expected, 10), abs=0.01)
