"""The Kaldi stages on their own. tests/models/test_against_kaldi.py compares them with Kaldi's programs."""

from dataclasses import replace

import pytest
import torch
from torchaudio.compliance import kaldi

from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import UserError
from asr_sr_bench.features.kaldi import Deltas, Mfcc, SlidingMean, VoiceActivity, stretched
from tests.toys import noise


def frames(*lengths, size=3):
    generator = torch.Generator().manual_seed(0)
    return Batch.of([torch.randn(length, size, generator=generator, dtype=torch.float64) for length in lengths])


def with_energy(*rows):
    batch = Batch.of([torch.arange(1.0, len(row) + 1)[:, None] for row in rows], [f"clip{n}" for n in range(len(rows))])
    return replace(batch, energy=Batch.of([torch.tensor(row, dtype=torch.float32) for row in rows]).values)


@pytest.mark.parametrize("snip_edges", [False, True])
def test_mfccs_of_a_padded_batch_match_torchaudio_on_each_clip(snip_edges):
    audio = noise(4000, 1679, 1680)
    options = {"num_ceps": 24, "num_mel_bins": 30, "high_freq": 7600, "use_energy": True, "snip_edges": snip_edges}
    ours = Mfcc(**options)(audio)
    for row, clip in zip(ours.rows(), audio.rows(), strict=True):
        torch.testing.assert_close(row, kaldi.mfcc(clip[None] * 32768, energy_floor=0, **options), atol=1e-3, rtol=0)
    assert not (ours.values * ~ours.mask).any()
    assert torch.equal(ours.energy, ours.values[:, :, 0])


@pytest.mark.parametrize(
    ("stage", "batch"),
    [
        (Mfcc(), noise(700, 500)),
        (Mfcc(snip_edges=True, high_freq=0, low_freq=0, use_energy=False, frame_length=32), noise(900, 600)),
        (Deltas(), frames(9, 2)),
        (SlidingMean(window=4), frames(9, 3)),
    ],
)
def test_gradients_match_finite_differences(stage, batch):
    stage, values = stage.double(), batch.values.double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: stage(batch.with_values(x).masked()).values, values, fast_mode=True)


def test_digital_silence_has_finite_features_and_gradients():
    audio = Batch.of([torch.zeros(1600)])
    output = Mfcc()(audio.with_values(audio.values.requires_grad_())).values
    assert output.isfinite().all()
    assert torch.autograd.grad(output.sum(), audio.values)[0].isfinite().all()


def test_dither_is_off_by_default_and_otherwise_follows_each_rows_stream():
    audio, stage = noise(3000, 2000, level=1e-4), Mfcc(dither=1.0)
    assert torch.equal(Mfcc()(audio).values, Mfcc()(audio.reseeded("again")).values)
    assert not torch.allclose(stage(audio).values, stage(audio.reseeded("again")).values, atol=0.1)
    alone = stage(audio.select([1]).trimmed())
    torch.testing.assert_close(stage(audio).rows()[1], alone.rows()[0], atol=1e-3, rtol=0)


def test_deltas_of_a_parabola_are_its_derivatives():
    time = torch.arange(20.0)[:, None]
    output = Deltas()(Batch.of([time**2])).values[0]
    torch.testing.assert_close(output[6:-6], torch.cat([time**2, 2 * time, 0 * time + 2], dim=1)[6:-6])


def test_the_sliding_window_stays_whole_at_both_ends():
    output = SlidingMean(window=4)(Batch.of([torch.arange(6.0)[:, None], torch.tensor([[1.0], [3.0]])]))
    assert output.values[:, :, 0].tolist() == [[-1.5, -0.5, 0.5, 0.5, 0.5, 1.5], [-1, 1, 0, 0, 0, 0]]


def test_loud_frames_move_to_the_front_in_order():
    # The thresholds are 5.5 + 10 / 2 and, were padding counted, far below 5.5 + 13 / 2.
    output = VoiceActivity().eval()(with_energy([0, 20, 10, 20, 0], [11, 15]))
    assert output.values[:, :, 0].tolist() == [[2, 4], [2, 0]]
    assert output.lengths.tolist() == [2, 1]


def test_context_keeps_the_neighbours_of_a_loud_frame():
    stage = VoiceActivity(frames_context=2, proportion_threshold=0.12).eval()
    assert stage(with_energy([0, 0, 0, 0, 20, 0])).values.flatten().tolist() == [3, 4, 5, 6]


def test_silence_is_refused_by_name_but_a_pause_does_not_stop_training():
    batch = with_energy([0, 20], [3, 3])
    with pytest.raises(UserError, match="no speech in clip1"):
        VoiceActivity().eval()(batch)
    assert VoiceActivity().train()(batch).lengths.tolist() == [1, 2]


def test_short_utterances_are_centred_between_their_end_frames():
    output = stretched(Batch.of([torch.tensor([[1.0], [2.0]]), torch.arange(1.0, 7.0)[:, None]]), 5)
    assert output.values[:, :, 0].tolist() == [[1, 1, 2, 2, 2, 0], [1, 2, 3, 4, 5, 6]]
