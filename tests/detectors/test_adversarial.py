"""The scores of the detectors of adversarial audio, and the purifier, against other libraries."""

import numpy as np
import pytest
import torch
import torchaudio
from scipy import spatial, special, stats

from asr_sr_bench.defenses.resynthesis import resynthesize
from asr_sr_bench.detectors.base import threshold_for
from asr_sr_bench.detectors.change import OutputChange
from asr_sr_bench.detectors.distriblock import DistriBlock
from asr_sr_bench.detectors.inspection import Alarm, with_estimated_gradient
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.adapters import Transcriber
from asr_sr_bench.models.ctc import CTC
from asr_sr_bench.system import System
from tests.tiny_recognisers import tiny_ctc
from tests.toys import Linear, noise

AUDIO = noise(3000, 2000, 2500, level=0.01)
ROUNDED = AUDIO.with_values((AUDIO.values * 64).round() / 64)  # as `qt` leaves it


@pytest.fixture(scope="module")
def ctc(tmp_path_factory):
    return CTC(tiny_ctc(tmp_path_factory.mktemp("ctc"))).eval().requires_grad_(False)


def measured(model, guard, audio=AUDIO):
    (found,) = System(model, added=((guard,),)).measured(audio)
    return found


def test_a_speaker_models_change_is_the_distance_between_unit_embeddings():
    model = Linear(torch.randn(4, 3000, generator=torch.Generator().manual_seed(1))).requires_grad_(False)
    pairs = zip(model.embed(AUDIO), model.embed(ROUNDED), strict=True)
    expected = [-np.sqrt(2 * spatial.distance.cosine(*pair)) for pair in pairs]
    assert measured(model, OutputChange("qt")).tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("clean", "changed", "score"), [("Open the door.", "open a door", -3 / 13), ("", "you", -1), ("", "", 0)]
)
def test_a_recognisers_change_is_the_edit_distance_over_the_longer_text(clean, changed, score):
    recogniser = Transcriber(lambda clip: clean if (clip * 64 % 1).any() else changed)
    assert measured(recogniser, OutputChange("qt")).tolist() == pytest.approx([score] * 3)


def test_the_change_of_text_has_its_true_value_and_a_live_gradient(ctc):
    leaf = AUDIO.values.clone().requires_grad_()
    scores = measured(ctc, OutputChange("qt"), AUDIO.with_values(leaf))
    assert scores.tolist() == measured(ctc, OutputChange("qt")).tolist()
    assert scores.max() < 0
    assert torch.autograd.grad(scores.sum(), leaf)[0].any(dim=1).all()


@pytest.mark.parametrize(("statistic", "of_steps"), [("entropy", stats.entropy), ("median", np.median)])
def test_distriblock_scores_the_log_density_of_a_mean_over_frames(ctc, statistic, of_steps):
    logits = [
        ctc.network(torch.nn.functional.layer_norm(row, row.shape, eps=1e-7)[None]).logits[0] for row in AUDIO.rows()
    ]
    means = [of_steps(special.softmax(own.numpy(), axis=1), axis=1).mean() for own in logits]
    guard = DistriBlock(statistic, false_alarms=0.25)
    found = measured(ctc, guard)
    alarm = Alarm.of(guard, found.tolist())
    expected = stats.norm(np.mean(means), np.std(means, ddof=1)).logpdf(means)
    assert guard.score(found, alarm.mean, alarm.deviation).tolist() == pytest.approx(expected, abs=1e-2)
    assert alarm.threshold == pytest.approx(expected.min(), abs=1e-2)


def test_a_detector_is_left_out_where_it_cannot_work():
    with pytest.raises(UserError, match="gives none"):
        System(Transcriber(lambda clip: ""), added=((DistriBlock(),),))
    for name in ("fc_o_k", "distriblock", "mel"):
        with pytest.raises(UserError, match="changes the waveform"):
            OutputChange(name)


def test_new_clips_are_refused_as_often_as_was_asked():
    """With 39 clips and 5%, the chance is exactly 2 in 40."""
    scores = np.random.default_rng(0).normal(size=(4000, 39))
    chances = stats.norm.cdf([threshold_for(row.tolist(), 0.05) for row in scores])
    assert chances.mean() == pytest.approx(0.05, abs=0.002)
    assert threshold_for([1.0] * 39, 0.05) < 1  # clips that tie with all the clean ones pass


def test_the_estimated_gradient_of_a_bands_level_is_nearly_the_true_one():
    def level(audio):
        return torch.fft.rfft(audio.values)[:, 3000:].abs().square().sum(dim=1).log()

    audio = noise(8000)
    leaf = audio.values.requires_grad_()
    scores = [level(audio), with_estimated_gradient(level, audio)]
    true, estimated = (torch.autograd.grad(score.sum(), leaf)[0] for score in scores)
    assert torch.equal(*scores)
    assert (estimated - true).norm() < 0.2 * true.norm()


def test_resynthesis_keeps_the_mel_spectrogram_as_well_as_torchaudio_does_and_loses_the_waveform():
    seconds = torch.arange(8000) / 16000
    voice = sum(0.05 / k * torch.sin(2 * torch.pi * k * (150 + 60 * seconds) * seconds) for k in range(1, 20))
    mel = torchaudio.transforms.MelSpectrogram(16000, 1024, hop_length=256, n_mels=80, power=1)
    magnitudes = (torch.linalg.pinv(mel.mel_scale.fb.T) @ mel(voice)).clamp_min(0)
    torch.manual_seed(0)
    peer = torchaudio.transforms.GriffinLim(1024, 32, hop_length=256, power=1, length=8000)(magnitudes)
    ours = resynthesize(voice)
    assert (mel(ours) - mel(voice)).norm() < 1.25 * (mel(peer) - mel(voice)).norm() < 0.3 * mel(voice).norm()
    assert ours.norm() == pytest.approx(voice.norm())
    assert (ours - voice).norm() > voice.norm()
