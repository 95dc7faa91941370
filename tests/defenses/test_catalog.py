"""What holds for every defense."""

import copy
import subprocess
import sys

import pytest
import torch

from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.base import Gradient
from asr_sr_bench.errors import UserError
from tests.defenses.catalog import CODECS, COMPRESSIONS, SIGNAL, build
from tests.toys import noise

EVERY = ["qt", *SIGNAL, *CODECS, *COMPRESSIONS, "any_codec", "floor", "smooth", "resynthesis"]


def input_for(name):
    if name not in COMPRESSIONS:
        return noise(1501, 4000, 1, 2777)
    generator = torch.Generator().manual_seed(0)
    return Batch.of([torch.randn(frames, 6, generator=generator) for frames in (57, 120, 1, 83)])


def output_and_gradient(defense, batch):
    values = batch.values.clone().requires_grad_(defense.gradient is Gradient.EXACT)
    output = defense(batch.with_values(values))
    if not values.requires_grad:
        return output, torch.zeros_like(values)
    return output, torch.autograd.grad((output.values + 1).square().sum(), values)[0]


@pytest.mark.parametrize("name", EVERY)
def test_an_utterance_is_the_same_alone_and_in_a_padded_batch(name):
    defense, batch = build(name), input_for(name)
    before = batch.values.clone()
    together, gradients = output_and_gradient(defense, batch)
    assert not (together.values * ~together.mask).any()
    assert not (gradients * ~batch.mask).any()
    assert name in COMPRESSIONS or torch.equal(together.lengths, batch.lengths)
    for row, length in enumerate(batch.lengths):
        alone, gradient = output_and_gradient(defense, batch.select([row]).trimmed())
        torch.testing.assert_close(alone.values[0], together.rows()[row], atol=1e-6, rtol=1e-5)
        torch.testing.assert_close(gradient[0], gradients[row, :length])
    defense(batch)
    assert torch.equal(batch.values, before)


@pytest.mark.parametrize("name", EVERY)
def test_the_output_follows_the_seed_exactly_when_declared_randomized(name):
    defense, batch = build(name), input_for(name)
    first = defense(batch).values
    assert torch.equal(first, copy.deepcopy(defense)(batch).values)
    assert torch.equal(first, defense(batch.reseeded("other")).values) != defense.randomized


@pytest.mark.parametrize("name", EVERY)
def test_digital_silence_gives_finite_values_and_gradients(name):
    batch, faint = input_for(name), {"sigma": 0.001} if name in ("floor", "smooth") else {}
    output, gradient = output_and_gradient(build(name, **faint), batch.with_values(torch.zeros_like(batch.values)))
    assert output.values.abs().max() < 0.01
    assert gradient.isfinite().all()


@pytest.mark.parametrize("name", ["qt", *SIGNAL, *CODECS])
def test_full_scale_audio_stays_in_the_16_bit_range(name):
    square = torch.where(torch.arange(2000) % 40 < 20, 32767 / 32768, -1.0)
    output = build(name)(Batch.of([square])).values
    assert -1 <= output.min() < -0.3
    assert 0.3 < output.max() <= 32767 / 32768


@pytest.mark.parametrize("name", [*SIGNAL, "fc_o_k", "fc_o_wk"])
def test_gradients_match_finite_differences(name):
    generator = torch.Generator().manual_seed(1)
    shape = (3,) if name in COMPRESSIONS else ()
    batch = Batch.of([0.1 * torch.randn(size, *shape, generator=generator, dtype=torch.float64) for size in (41, 26)])
    defense = build(name)
    values = batch.values.requires_grad_()
    assert torch.autograd.gradcheck(lambda x: defense(batch.with_values(x)).values, values)


def test_declarations():
    gradients = {"qt": Gradient.IDENTITY} | dict.fromkeys([*CODECS, "any_codec"], Gradient.FEATURES)
    stages = {"o": "original", "d": "delta", "c": "cmvn", "f": "final"}
    for name in EVERY:
        defense = build(name)
        assert defense.gradient is gradients.get(name, Gradient.EXACT)
        assert defense.stage == (stages[name[3]] if name in COMPRESSIONS else "waveform")
        assert ("FFmpeg's aac" in defense.note) == (name in ("aac_v", "aac_c", "any_codec"))


@pytest.mark.parametrize(
    ("name", "parameters", "reason"),
    [
        ("qt", {"step": 0}, "from 1 to 32768"),
        ("at", {"snr_db": float("nan")}, "finite"),
        ("as", {"width": 4}, "odd"),
        ("ms", {"width": -1}, "odd"),
        ("ds", {"ratio": 1.0}, "below 1"),
        ("lpf", {"stop_high": 8000}, "Nyquist"),
        ("lpf", {"stop_high": 3000}, "pass_high < stop_high"),
        ("lpf", {"stop_high": 4001}, "further apart"),
        ("bpf", {"stop_low": 400}, "stop_low < pass_low"),
        ("bpf", {"stop_low": 0.01, "pass_low": 0.1}, "rings"),
        ("opus", {"bitrate": 8000}, "from 6 to 256"),
        ("speex", {"bitrate": 2}, "from 4 to 44"),
        ("amr", {"bitrate": 7}, "6.6, 8.85"),
        ("aac_v", {"quality": 0}, "1, 2, 3, 4, 5"),
        ("aac_c", {"bitrate": 128}, "from 8 to 96"),
        ("mp3_v", {"quality": 10}, "from 0 to 9"),
        ("mp3_c", {"bitrate": 20}, "8, 16, 24"),
        ("fc_o_k", {"ratio": 0}, "above 0"),
        ("fc_o_wk", {"ratio": 1.5}, "at most 1"),
    ],
)
def test_a_bad_parameter_is_refused_with_the_reason(name, parameters, reason):
    with pytest.raises(UserError, match=reason):
        build(name, **parameters)


def test_building_a_compression_does_not_import_numba():
    code = "import sys, asr_sr_bench.defenses.compression as c; c.KMeansCompression(); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.cuda
@pytest.mark.parametrize("name", [name for name in EVERY if name not in ("at", "smooth")])
def test_cuda_agrees_with_the_cpu(name):
    defense, batch = build(name), input_for(name)
    expected, expected_gradient = output_and_gradient(defense, batch)
    found, gradient = output_and_gradient(defense.to("cuda"), batch.to("cuda"))
    torch.testing.assert_close(found.to("cpu").trimmed().values, expected.values)
    torch.testing.assert_close(gradient.cpu(), expected_gradient)
