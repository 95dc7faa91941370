import pytest
import torch

from asr_sr_bench._kernels.mel import MelPower, plain_mel_power
from asr_sr_bench._kernels.mel_loops import LANES
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.process_state import isolated
from asr_sr_bench.features.log_mel import LogMel
from asr_sr_bench.models.audionet import AudioNet
from scripts.timing.plain_audionet import PlainAudioNet
from tests.toys import noise


@pytest.fixture
def model():
    torch.manual_seed(0)
    model = AudioNet(list("abcde"))
    for _ in range(30):  # move BatchNorm's statistics off their defaults
        logits(model, noise(4000, 4000))
    return model.eval()


def logits(model, audio):
    return model.classifier(model.embed(model.features(audio)))


def test_parameter_count_is_the_published_one():
    assert sum(p.numel() for p in AudioNet([str(n) for n in range(251)]).parameters()) == 219_223


def test_scores_and_gradients_in_a_padded_batch_equal_the_plain_network_on_each_clip_alone(model):
    model = model.double()
    audio, plain = noise(1600, 2881, 4000, 30_001, 16_000), PlainAudioNet(model).double()
    waveforms = audio.values.double().requires_grad_()
    scores = logits(model, audio.with_values(waveforms))
    (gradient,) = torch.autograd.grad(scores[:, 0].sum(), waveforms)
    for row, clip in enumerate(audio.rows()):
        clip = clip.double().requires_grad_()
        expected = plain(clip[None])[0]
        (expected_gradient,) = torch.autograd.grad(expected[0], clip)
        torch.testing.assert_close(scores[row], expected, atol=1e-5, rtol=0)
        torch.testing.assert_close(gradient[row, : len(clip)], expected_gradient, atol=1e-5, rtol=1e-3)
        assert not gradient[row, len(clip) :].any()


def test_single_precision_scores_agree_alone_and_in_a_batch(model):
    audio = noise(1600, 9000, 20_000)
    alone = torch.cat([logits(model, Batch.of([clip])) for clip in audio.rows()])
    torch.testing.assert_close(logits(model, audio), alone, atol=1e-4, rtol=0)


def test_single_precision_takes_the_compiled_front_end_to_the_plain_scores_and_gradients(model):
    audio, plain = noise(1600, 2881, 4000, 30_001, 16_000), PlainAudioNet(model).double()
    waveforms = audio.values.clone().requires_grad_()
    scores = logits(model.requires_grad_(False), audio.with_values(waveforms))
    (gradient,) = torch.autograd.grad(scores[:, 0].sum(), waveforms)
    for row, clip in enumerate(audio.rows()):
        clip = clip.double().requires_grad_()
        expected = plain(clip[None])[0]
        (expected_gradient,) = torch.autograd.grad(expected[0], clip)
        torch.testing.assert_close(scores[row].double(), expected, atol=1e-4, rtol=0)
        assert (gradient[row, : len(clip)] - expected_gradient).norm() < 1e-3 * expected_gradient.norm()
    assert logits(model, audio.with_values(audio.values * torch.nan)).isnan().all()


def test_training_mode_equals_the_plain_network_and_ignores_padding(model):
    audio, plain = noise(8000, 8000, 8000), PlainAudioNet(model.train())
    padded = audio.with_values(torch.nn.functional.pad(audio.values, (0, 3000)))
    torch.testing.assert_close(logits(model, padded), plain(audio.values), atol=1e-3, rtol=0)
    for name, value in model.state_dict().items():
        torch.testing.assert_close(value, plain.state_dict()[name], atol=1e-4, rtol=1e-4)


def test_the_compiled_front_end_equals_the_formula_that_gpus_run():
    audio, front = noise(1600, 25_000, 7777), LogMel()
    features = front(audio)
    power = plain_mel_power(audio.values, audio.lengths, front.window, front.filters, 160, 0.97)
    torch.testing.assert_close(features.values, 10 * power.log10().nan_to_num() * features.mask)


@pytest.mark.parametrize("samples", [514, 160 * LANES, 160 * LANES + 1, 160 * LANES + 2, 160 * 3 * LANES, 25_000])
def test_the_compiled_adjoint_equals_autograd_in_double_precision(samples):
    """The filters are flat and overlap, so that the first and the last bin count too."""
    audio, window = noise(samples), torch.hann_window(1024) + 0.1
    filters = torch.stack([torch.arange(513) < 1, torch.ones(513), torch.arange(513) > 511]).float()
    single, double = audio.values.clone().requires_grad_(), audio.values.double().requires_grad_()
    found = MelPower.apply(single, audio.lengths, window, filters, 160, 0.5)
    expected = plain_mel_power(double, audio.lengths, window.double(), filters.double(), 160, 0.5)[:, : found.shape[1]]
    torch.testing.assert_close(found.double(), expected, atol=1e-4, rtol=1e-4)
    upstream = torch.rand(found.shape, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 100, 100])
    found.backward(upstream)
    expected.backward(upstream.double())
    assert (single.grad - double.grad).norm() < 1e-5 * double.grad.norm()


def test_digital_silence_takes_no_rounding_error_from_loud_frames_beside_it():
    audio = noise(8000, level=0.3)
    audio.values[0, 3000:5000] = 0
    torch.testing.assert_close(LogMel()(audio).values[0, 22:29], torch.full((7, 32), -160.0))


def test_the_front_end_passes_gradcheck():
    audio, front = noise(700, 900), LogMel().double()
    waveforms = audio.values.double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: front(audio.with_values(x)).values, waveforms, fast_mode=True)


@pytest.mark.parametrize(("training", "learning"), [(True, True), (False, True), (False, False)])
def test_a_penalty_on_the_features_gradient_has_the_gradient_of_double_precision(model, training, learning):
    features, found = Batch.of([torch.randn(61, 32), torch.randn(45, 32)]), []
    for dtype in (torch.float32, torch.float64):
        network = model.to(dtype).train(training).requires_grad_(learning)
        frames = features.values.to(dtype, copy=True).requires_grad_()
        loss = network.embed(features.with_values(frames)).square().sum()
        (slope,) = torch.autograd.grad(loss, frames, create_graph=True)
        found.append(torch.autograd.grad(slope.square().sum(), frames)[0])
    assert (found[0] - found[1]).norm() < 1e-3 * found[1].norm()


def test_a_sequence_of_one_frame_still_has_an_embedding(model):
    features = Batch.of([torch.randn(1, 32), torch.randn(40, 32)])
    torch.testing.assert_close(model.embed(features)[:1], model.embed(Batch.of(features.rows()[:1])))


def test_scores_and_gradients_are_the_same_on_any_number_of_threads(model):
    audio, found = noise(1600, 2881, 4000, 30_001, 16_000), []
    for threads in (1, 3, 8):
        with isolated():
            torch.set_num_threads(threads)
            waveforms = audio.values.clone().requires_grad_()
            scores = logits(model.requires_grad_(False), audio.with_values(waveforms))
            found.append((scores, *torch.autograd.grad(scores[:, 0].sum(), waveforms)))
            with torch.inference_mode():
                torch.testing.assert_close(logits(model, audio), scores)
    for other in found[1:]:
        torch.testing.assert_close(other, found[0])
