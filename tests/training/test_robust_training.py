"""The parts of a robust recipe, each against its formula."""

import copy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from pytorch_lightning import Callback, Trainer
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import DataLoader

from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.audio.io import write_wav
from asr_sr_bench.callbacks.adversarial_training import AdversarialTraining, OverfittingGuard
from asr_sr_bench.callbacks.keep_best import KeepBest
from asr_sr_bench.callbacks.weight_average import WeightAverage
from asr_sr_bench.checkpoints.checkpoint import load_checkpoint
from asr_sr_bench.commands.arguments import load_options
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.defenses.floor import NoiseFloor
from asr_sr_bench.lightning_modules.data import CorpusDataModule
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.lightning_modules.training import Recipe
from asr_sr_bench.models.harmonic import HarmonicNet
from asr_sr_bench.options.schema import TrainOptions
from asr_sr_bench.options.training_spec import TrainingSpec
from asr_sr_bench.pipeline.scenario import Examples
from tests.toys import Linear, noise
from tests.training.test_train import trained

LABELS = torch.tensor([0, 1, 0, 1])
ROBUST = ["preset=robust", "model.harmonic.width=8", "model.harmonic.members=2", "trades=2", "awp=0.01", "splice=2"]


class Steps(Callback):
    def __init__(self):
        self.gradients, self.before, self.after, self.losses = [], [], [], []

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.before.append(copy.deepcopy(module.model))
        self.gradients.append([parameter.grad.clone() for parameter in module.model.parameters()])

    def on_train_batch_end(self, trainer, module, outputs, *_):
        self.after.append(copy.deepcopy(module.model))
        self.losses.append(outputs["loss"])


def fit(model, audio, *callbacks, epochs=1, validate=False, **recipe):
    utterances = tuple(Utterance(name, Path(name), f"s{label}") for name, label in zip(audio.ids, LABELS, strict=True))
    loader, steps = DataLoader([Examples(utterances, audio)], batch_size=None), Steps()
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    trainer = Trainer(
        max_epochs=epochs, accelerator="cpu", callbacks=[*callbacks, steps], inference_mode=False, **quiet
    )
    module = SpeakerModule(model, recipe=Recipe(0.01, "constant", 0.0, **recipe))
    trainer.fit(module, loader, loader if validate else None)
    return steps


def linear():
    return Linear(torch.randn(2, 50, generator=torch.Generator().manual_seed(0)))


def test_trades_is_cross_entropy_plus_the_divergence_at_a_corner_and_moves_both_sides():
    audio, model, corners = noise(50, 50, 50, 50), linear(), []
    start, attack = copy.deepcopy(model), PGD(epsilon=2**-7, steps=8, step_size=0.5)
    embed = model.embed
    model.embed = lambda features: corners.append(features.values.detach()) or embed(features)
    steps = fit(model, audio, AdversarialTraining(attack, 1.0), trades=6.0)
    attacked, slope = corners[-1][4:], (start.weights[0] - start.weights[1]).sign()
    assert torch.equal(((attacked - audio.values) @ slope).abs(), torch.full((4,), 50 * 2**-7))
    clean, other = start.embed(audio), start.embed(audio.with_values(attacked))
    divergence = torch.distributions.kl_divergence(*(torch.distributions.Categorical(logits=z) for z in (clean, other)))
    loss = functional.cross_entropy(clean, LABELS) + 6 * divergence.mean()
    torch.testing.assert_close(steps.losses[0], loss.detach())
    torch.testing.assert_close(steps.gradients[0], list(torch.autograd.grad(loss, list(start.parameters()))))


def test_awp_steps_from_the_weights_by_the_gradient_at_the_perturbed_ones():
    audio = noise(50, 50, 50, 50)
    steps = fit(linear(), audio, epochs=2, awp=0.05)
    torch.testing.assert_close(steps.before[1].state_dict(), steps.after[0].state_dict(), atol=0, rtol=0)

    def gradients(model):
        return torch.autograd.grad(functional.cross_entropy(model.embed(audio), LABELS), list(model.parameters()))

    torch.testing.assert_close(steps.gradients[0], list(gradients(linear())))  # the warm-up
    model = steps.after[0]
    slope = gradients(model)[0]
    model.weights.data += 0.05 * model.weights.data.norm() * slope / slope.norm()
    torch.testing.assert_close(steps.gradients[1], list(gradients(model)))


def member_of(ensemble, number):
    """A network of its own, with one member's share of every weight."""
    alone, count = HarmonicNet(ensemble.speakers, width=ensemble.width, noise_floor=0.1), ensemble.members

    def share(name, value):
        if name == "classifier.bias" or not value.dim():
            return value
        if name.startswith(("classifier", "norm")):  # all members' means, then all members' deviations
            return value.unflatten(-1, (2, count, -1))[..., number, :].flatten(-2)
        return value.chunk(count)[number]

    alone.load_state_dict({name: share(name, value) for name, value in ensemble.state_dict().items()})
    return alone


def test_an_ensembles_members_each_learn_as_if_alone_and_their_scores_are_averaged():
    audio, ensemble = noise(4000, 3000, 4000, 2000), HarmonicNet(["s0", "s1"], width=4, noise_floor=0.1, members=3)
    together = fit(copy.deepcopy(ensemble), audio)
    apart = [fit(member_of(ensemble, number), audio) for number in range(3)]
    torch.testing.assert_close(together.losses[0], sum(steps.losses[0] for steps in apart) / 3)
    first_layers = torch.cat([steps.gradients[0][0] for steps in apart])
    torch.testing.assert_close(together.gradients[0][0] * 3, first_layers, atol=1e-4, rtol=1e-3)
    trained = together.after[0]
    scores = [SpeakerModule(member_of(trained, number)).eval()(audio) for number in range(3)]
    torch.testing.assert_close(SpeakerModule(trained).eval()(audio), sum(scores) / 3)


def test_awps_extra_pass_leaves_running_statistics_alone():
    audio, model = noise(4000, 4000, 4000, 4000), HarmonicNet(["s0", "s1"], width=4, noise_floor=0.1)
    plain, nudged = (fit(copy.deepcopy(model), audio, epochs=2, awp=awp).after[-1] for awp in (0.0, 1e-7))
    torch.testing.assert_close(dict(nudged.named_buffers()), dict(plain.named_buffers()), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("validate", [False, True])
def test_the_weights_end_as_pytorchs_average_and_training_never_sees_it(validate):
    audio, model = noise(4000, 4000, 4000, 4000), HarmonicNet(["s0", "s1"], width=4, noise_floor=0.1)

    def blend(average, new, count):
        return torch.lerp(new, average, min(0.3, count / (9 + count))) if new.is_floating_point() else new

    expected, best = AveragedModel(model, avg_fn=lambda a, n, c: blend(a, n, int(c)), use_buffers=True), KeepBest()
    expected.update_parameters(model)
    averages = []
    for step in fit(copy.deepcopy(model), audio, epochs=6).after:
        expected.update_parameters(step)
        averages.append(copy.deepcopy(expected.module.state_dict()))
    fit(model, audio, best, WeightAverage(0.3), epochs=6, validate=validate)
    torch.testing.assert_close(model.state_dict(), averages[best.epoch])


@pytest.mark.parametrize(
    ("more", "guarded"),
    [
        (["adversarial=fgsm"], True),
        (["adversarial=pgd_fast"], True),
        (["adversarial=pgd", "attack.pgd.steps=2"], True),
        (["adversarial=pgd"], False),
        (["adversarial=fgsm", "overfitting_guard=false"], False),
        (["adversarial=fgsm", "data.validation_share=0"], False),
        ([], False),
    ],
)
def test_the_guard_watches_attacks_of_few_steps_by_default(more, guarded):
    assert TrainingSpec.of(load_options(TrainOptions, more)).options.overfitting_guard is guarded


def test_the_guard_stops_at_a_fall_of_20_points_even_across_a_resume():
    guard, trainer = OverfittingGuard(PGD(snr_db=30, steps=1)), SimpleNamespace(should_stop=False)
    assert guard.examiner == PGD(snr_db=30, steps=10)

    def validated(accuracy):
        trainer.callback_metrics = {"validation/adversarial_accuracy": accuracy}
        guard.on_validation_end(trainer, None)
        return trainer.should_stop

    assert not any(map(validated, (0.1, 0.6, 0.45, 0.41)))
    state, guard = guard.state_dict(), OverfittingGuard(PGD())
    guard.load_state_dict(state)
    with pytest.warns(UserWarning, match="fell from 60.0% to 40.0%"):
        assert validated(0.4)


def test_the_preset_with_every_part_resumes_to_the_same_weights(voices, tmp_path, monkeypatch):
    expected, step = load_checkpoint(trained(voices, tmp_path / "a", *ROBUST)), SpeakerModule.training_step

    def failing(module, examples, batch_idx):
        if module.global_step == 4:
            raise OSError("on purpose")
        return step(module, examples, batch_idx)

    with monkeypatch.context() as patched:
        patched.setattr(SpeakerModule, "training_step", failing)
        trained(voices, tmp_path / "b", *ROBUST, status=2)
    resumed = load_checkpoint(trained(voices, tmp_path / "b", *ROBUST))
    torch.testing.assert_close(resumed.model.state_dict(), expected.model.state_dict())
    trained(voices, tmp_path / "b", *ROBUST, "awp=0.02", status=2)


def test_a_spliced_crop_joins_training_audio_of_its_own_speaker(tmp_path):
    utterances = []
    for number in range(12):  # each sample tells which utterance it is from
        write_wav(path := tmp_path / f"{number}.wav", torch.full((4000,), number / 64))
        split = "train" if number < 8 else "validation" if number < 10 else "test"
        utterances.append(Utterance(str(number), path, speaker=str(number % 2), split=split, samples=4000))
    (examples,) = CorpusDataModule(utterances, crop_seconds=1001 / 16000, splice=4).train_dataloader()
    sources = (examples.audio.values * 64).long()
    assert sources.shape == (8, 1001) and sources.max() < 8
    for utterance, row in zip(examples.utterances, sources, strict=True):
        assert (row[:251] == int(utterance.id)).all() and (row % 2 == int(utterance.speaker)).all()
        assert (row[251:].view(3, 250).diff() == 0).all()
    assert sum(len(row.unique()) for row in sources) > 2 * 8


def test_a_floor_goes_into_the_front_end_or_else_before_it(voices, tmp_path):
    own = load_checkpoint(trained(voices, tmp_path / "a", "epochs=1", "noise_floor=0.03"))
    assert own.model.stages["original"].floor is not None and not own.layers
    other = load_checkpoint(trained(voices, tmp_path / "b", "epochs=1", "noise_floor=0.03", "models=xvector_plda"))
    (layer,) = other.layers
    assert isinstance(layer, NoiseFloor) and layer.noise.std() == pytest.approx(0.03, rel=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["trades=6", "adversarial=fgsm"], "random start"),
        (["trades=6"], "random defense"),
        (["overfitting_guard=true"], "adversarial=pgd_fast"),
        (["models=ivector_plda", "awp=0.01"], "not trained by gradient descent"),
        (["models=ivector_plda", "splice=2"], "not trained by gradient descent"),
        (["models=whisper", "splice=2"], "splice applies to speaker models"),
        (["noise_floor=0.1", "model.audionet.noise_floor=0.2"], "disagree"),
        (["models=whisper", "trades=6"], "trades applies to speaker models"),
    ],
)
def test_a_part_that_could_do_nothing_is_refused(voices, tmp_path, capsys, options, message):
    trained(voices, tmp_path / "out", *options, status=2)
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()
