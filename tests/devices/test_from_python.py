"""The Python calls and a plain Trainer on another device, with users' own networks wherever they have put them."""

import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import SingleDeviceStrategy

import asr_sr_bench as asb
from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.callbacks.attack import AttackAtTest
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.models.adapter_sources import classifier
from tests.api.parts import QUIET, SPEAKERS, Mean
from tests.devices.runs import accelerator, on
from tests.lightning_modules.test_plain_trainer import all_for_testing
from tests.offsets import Offset

ATTACKED_ACCURACY = 0.4  # tests/offsets.py has the closed form


def options(device):
    return QUIET | {"trainer": QUIET["trainer"] | {"accelerator": accelerator(device)}}


def accuracies(model, corpus, device, attack="fgsm"):
    (cell,) = asb.evaluate(model, corpus, attacks=attack, modes="adaptive", **options(device)).cells.itertuples()
    return cell.errors, cell.clean_accuracy, cell.adversarial_accuracy


def evaluate_a_module(corpus, home, device):
    net, seen = Mean().to(home), []
    net.register_forward_hook(lambda module, inputs, output: seen.append(str(output.device)))
    return accuracies(asb.Classifier(net, SPEAKERS), corpus, device), seen[-1], str(net.gain.device)


@pytest.mark.parametrize("starts_there", [False, True])
def test_a_module_computes_on_the_runs_device_and_comes_back(device, offsets, starts_there):
    home, other = (device, "cpu") if starts_there else ("cpu", device)
    assert on(device, evaluate_a_module, offsets, home, other) == ((0, 1.0, ATTACKED_ACCURACY), other, home)


def evaluate_twice(corpus, device):
    net = Mean().to(device)
    model = asb.Classifier(lambda audio: net(audio.to(device)), SPEAKERS)
    return [accuracies(model, corpus, device) for _ in range(2)]


def test_a_function_may_move_its_input_to_the_device(device, offsets):
    assert on(device, evaluate_twice, offsets, device) == [(0, 1.0, ATTACKED_ACCURACY)] * 2


class Insisting(Mean):
    """Names its device itself. It fails elsewhere as PyTorch would, in words that the simulated device lets pass."""

    def __init__(self, home):
        super().__init__()
        self.home = home

    def forward(self, audio):
        if str(self.gain.device) != self.home:
            raise RuntimeError("The input and the weights are in different places")
        return super().forward(audio.to(self.home))


def evaluate_a_function(corpus, home, device):
    net = Insisting(home)
    model = asb.Classifier(lambda audio: net(audio), SPEAKERS)
    net.to(home)
    return accuracies(model, corpus, device), str(net.gain.device)


@pytest.mark.parametrize("named_there", [False, True])
def test_a_function_that_names_another_device_than_the_runs_keeps_its_weights_there(device, offsets, named_there):
    home, run = (device, "cpu") if named_there else ("cpu", device)
    assert on(device, evaluate_a_function, offsets, home, run) == ((0, 1.0, ATTACKED_ACCURACY), home)


class Windowed(Mean):
    """The tensor that it makes is exported with the name of a device."""

    def forward(self, audio):
        return super().forward(audio.to(torch.float32) * torch.ones(audio.shape[1], device=audio.device))


def evaluate_a_file(corpus, path, device):
    return accuracies(classifier(str(path), SPEAKERS), corpus, device)


def test_a_program_that_was_exported_on_the_cpu(device, offsets, tmp_path):
    free = {0: torch.export.Dim("clips"), 1: torch.export.Dim("samples")}
    torch.export.save(torch.export.export(Windowed(), (torch.zeros(2, 99),), dynamic_shapes=[free]), tmp_path / "a.pt2")
    assert on(device, evaluate_a_file, offsets, tmp_path / "a.pt2", device) == (0, 1.0, ATTACKED_ACCURACY)


def train_and_evaluate(corpus, out, device):
    settings = {name: value for name, value in options(device).items() if name != "save_report"}
    settings["trainer"]["precision"] = "bf16-mixed"
    recipe = {"epochs": 8, "batch_size": 8, "crop_seconds": 0.5, "adversarial": "pgd_fast"}
    return accuracies(asb.train("audionet", corpus, out=out, **recipe, **settings), corpus, device, "none")


def test_adversarial_training_in_mixed_precision_learns(device, hums, tmp_path):
    errors, accuracy, _ = on(device, train_and_evaluate, hums, tmp_path, device)
    assert errors == 0 and accuracy >= 0.5  # chance is one in six


def attack_under_a_plain_trainer(corpus, device):
    quiet = {"logger": False, "enable_progress_bar": False}
    placed = {"accelerator": accelerator(device), "devices": 1, "strategy": SingleDeviceStrategy(device)}
    trainer = Trainer(callbacks=[AttackAtTest(PGD())], inference_mode=False, **quiet, **placed)
    return trainer.test(SpeakerModule(Offset()), all_for_testing(corpus), verbose=False)[0]


def test_a_plain_trainer(device, offsets):
    found = on(device, attack_under_a_plain_trainer, offsets, device)
    assert (found["errors"], found["adversarial_accuracy"]) == (0, pytest.approx(ATTACKED_ACCURACY))
