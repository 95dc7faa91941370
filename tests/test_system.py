import pytest
import torch

from asr_sr_bench.defenses.base import Defense, Gradient
from asr_sr_bench.defenses.compression import KMeansCompression
from asr_sr_bench.defenses.noise import Turbulence
from asr_sr_bench.defenses.quantize import Quantize
from asr_sr_bench.errors import UserError
from asr_sr_bench.system import System
from asr_sr_bench.tasks.speaker import SpeakerTask
from tests.toys import Linear, noise


class Affine(Defense):
    def __init__(self, gain, shift=0.0, stage="waveform", gradient=Gradient.EXACT):
        super().__init__()
        self.gain, self.shift, self.stage, self.gradient = gain, shift, stage, gradient

    def forward(self, batch):
        return batch.with_values(self.gain * batch.values + self.shift)


class Square(torch.nn.Module):
    def forward(self, batch):
        return batch.with_values(batch.values**2)


def summing(*stages):
    model = Linear(torch.ones(1, 8))
    model.stages.update([(name, Square()) for name in stages])
    return model


def score_and_gradient(system, audio):
    waveforms = audio.values.clone().requires_grad_()
    score = SpeakerTask(system.model, system.model.speakers).scores(system(audio.with_values(waveforms))).sum()
    return score.detach(), torch.autograd.grad(score, waveforms)[0]


def test_defenses_run_by_stage_then_in_order_and_the_models_own_last():
    audio = noise(8)
    added = (Affine(5, stage="original"), Affine(2), Affine(1, shift=1))
    score, _ = score_and_gradient(System(summing("original"), (Affine(3),), (added,)), audio)
    torch.testing.assert_close(score, (5 * (3 * (2 * audio.values + 1)) ** 2).sum())


def test_bpda_gives_the_true_output_and_the_identitys_gradient():
    audio = noise(8)
    score, gradient = score_and_gradient(System(summing(), added=((Quantize(512),),)), audio)
    torch.testing.assert_close(score, ((audio.values * 64).round() / 64).sum())
    assert gradient.eq(1).all()


@pytest.mark.parametrize(("surrogate", "factor"), [("identity", -2), ("features", 2), ("declared", 2)])
def test_the_feature_surrogate_takes_the_front_ends_gradient_at_the_undefended_audio(surrogate, factor):
    audio, codec = noise(8), Affine(-1, gradient=Gradient.FEATURES)  # keeps the spectrum, not the waveform
    score, gradient = score_and_gradient(System(summing("original"), added=((codec,),), surrogate=surrogate), audio)
    torch.testing.assert_close(score, audio.values.square().sum())
    torch.testing.assert_close(gradient, factor * audio.values)


def test_averaged_defenses_pass_gradient_through_every_branch():
    audio = noise(8)
    score, gradient = score_and_gradient(System(summing(), added=((Affine(2),), (Affine(6),))), audio)
    torch.testing.assert_close(score, 4 * audio.values.sum())
    assert gradient.eq(4).all()


def test_a_defense_at_a_stage_that_the_model_lacks_is_an_error():
    with pytest.raises(UserError, match='stage "delta", but Linear has only: waveform, original'):
        System(summing("original"), added=((KMeansCompression(stage="delta"),),))


def test_a_defense_used_twice_draws_independent_noise():
    audio, layer = noise(50_000), Turbulence(40.0)
    once, twice = (System(summing(), added=((layer,) * count,)).defend(audio) - audio.values for count in (1, 2))
    assert twice.var() / once.var() == pytest.approx(2, rel=0.05)


def passes(system, audio, most):
    """The rows of each pass that is tried, when no more than `most` fit."""
    sizes = []

    def limited(chunk, copies):
        sizes.append(len(chunk) * (copies if system.randomized else 1))
        if sizes[-1] > most:
            raise torch.OutOfMemoryError
        return [chunk.values]

    assert torch.equal(system.in_passes(limited, audio)[0], audio.values)
    return sizes


def test_running_out_of_gpu_memory_halves_the_pass_once_for_all_later_queries():
    system, audio = System(summing()), noise(*[400] * 7)
    assert passes(system, audio, most=3) == [7, 3, 3, 1]
    assert passes(system.bare, audio, most=3) == passes(system, noise(*[500] * 7), most=3) == [3, 3, 1]
    with pytest.raises(torch.OutOfMemoryError):
        passes(system, audio, most=0)


def test_a_shortage_of_memory_does_not_shrink_cheaper_passes():
    system, audio = System(summing()), noise(*[400] * 7)
    passes(system, audio, most=3)
    assert passes(system, noise(*[300] * 7), most=7) == [7]
    with torch.no_grad():
        assert passes(system, audio, most=7) == [7]


def test_the_draws_of_one_clip_are_halved_only_as_far_as_needed():
    system = System(summing(), added=((Turbulence(40.0),),))
    assert passes(system, noise(16000), most=20) == [64, 32, 16]
