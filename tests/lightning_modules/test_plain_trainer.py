"""What a Trainer of the user's own must count, leave out and train, as the commands do."""

from dataclasses import replace

import pytest
import torch
from pytorch_lightning import Callback, Trainer

from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.attacks.pgd import FGSM, PGD
from asr_sr_bench.callbacks.attack import AttackAtTest
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.callbacks.keep_best import KeepBest
from asr_sr_bench.errors import UserError
from asr_sr_bench.lightning_modules.data import CorpusDataModule
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.models.audionet import AudioNet
from asr_sr_bench.tasks.base import Aim
from tests.offsets import Offset, table
from tests.trainable import TAPS, Filter, Unanswering


def trainer(*callbacks, **settings):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    ours = {"inference_mode": False, "use_distributed_sampler": False, "enable_checkpointing": False}
    return Trainer(callbacks=list(callbacks), num_sanity_val_steps=0, **quiet, **ours, **settings)


def all_for_testing(root, keep=lambda utterance: True):
    utterances = CorpusDataModule.from_root(root).utterances
    return CorpusDataModule([replace(u, split="test") for u in utterances if keep(u)], batch_size=4)


def figures(module, data, *callbacks):
    return trainer(*callbacks).test(module, data, verbose=False)[0]


def test_errors_are_counted_beside_the_figures(offsets):
    callbacks = InstallDefenses([Unanswering(first=2)]), AttackAtTest(FGSM(epsilon=0.002))
    with pytest.warns(UserWarning, match="4 of 20 utterances ended in an error.*on purpose"):
        found = figures(SpeakerModule(Offset()), all_for_testing(offsets), *callbacks)
    # Clips 2 to 9 of each speaker are judged, and the budget reaches those up to 5.
    assert (found["n"], found["errors"], found["adversarial_accuracy"]) == (16, 4, 0.5)


def test_a_result_made_mostly_of_errors_has_no_figure(offsets):
    callbacks = InstallDefenses([Unanswering(first=6)]), AttackAtTest(FGSM(epsilon=0.002))
    with pytest.warns(UserWarning, match="there are no figures"):
        assert figures(SpeakerModule(Offset()), all_for_testing(offsets), *callbacks) == {"n": 8, "errors": 12}


def test_a_cap_on_queries_that_allows_no_step_is_refused(offsets):
    attack = AttackAtTest(PGD(gradient="nes"), max_queries=5)
    with pytest.raises(UserError, match="max_queries is 5"):
        figures(SpeakerModule(Offset()), all_for_testing(offsets), attack)


def test_a_target_that_the_task_does_not_know_is_refused(offsets):
    attack = AttackAtTest(PGD(), aim=Aim(targeted=True, target="up"))
    with pytest.raises(UserError, match="target must be random, simplest or hardest"):
        figures(SpeakerModule(Offset()), all_for_testing(offsets), attack)


@pytest.mark.parametrize("make", [lambda: AttackAtTest(NoAttack()), InstallDefenses], ids=["attacks", "defenses"])
def test_two_callbacks_that_would_replace_each_other_are_refused(offsets, make):
    with pytest.raises(UserError, match="takes only one"):
        figures(SpeakerModule(Offset()), all_for_testing(offsets), make(), make())


def test_the_audio_that_trained_a_loaded_model_is_left_out(voices, audionet):
    attack, module = AttackAtTest(NoAttack()), SpeakerModule.load(audionet)
    held_out = {row["id"] for row in table(audionet.with_name("split.csv")) if row["split"] == "test"}
    with pytest.warns(UserWarning, match="Left out 54 utterances"):
        found = figures(module, all_for_testing(voices), attack)
    assert {record["id"] for record in attack.records} == held_out and (found["n"], found["left_out"]) == (6, 54)
    with pytest.raises(UserError, match="All 54 test utterances trained the model"), pytest.warns(UserWarning):
        figures(module, all_for_testing(voices, lambda utterance: utterance.id not in held_out), attack)


class FirstIsBest(KeepBest):
    """Notes the defense's taps in each epoch."""

    def __init__(self, defense):
        super().__init__()
        self.defense, self.taps = defense, []

    def on_validation_end(self, trainer, module):
        super().on_validation_end(trainer, module)
        self.score = 2.0
        self.taps.append(self.defense.taps.detach().clone())


@pytest.fixture
def new_filter(tmp_path):
    torch.save(TAPS, tmp_path / "w.pt")
    return lambda: Filter(tmp_path / "w.pt")


def test_an_installed_defense_is_trained_and_ends_with_its_best_weights(voices, new_filter):
    data, defense = CorpusDataModule.from_root(voices, crop_seconds=0.3), new_filter()
    validated = FirstIsBest(defense)
    fitting = trainer(InstallDefenses([defense]), validated, max_epochs=2)
    fitting.fit(SpeakerModule(AudioNet(data.speakers)), data)
    first, second = validated.taps
    assert torch.equal(defense.taps, first) and not torch.equal(first, second) and not torch.equal(first, TAPS)


def test_a_lightning_checkpoint_restores_the_defense_and_what_trained_the_model(voices, new_filter, tmp_path):
    data, defense, restored = CorpusDataModule.from_root(voices, crop_seconds=0.3), new_filter(), new_filter()

    class Saving(Callback):
        def on_train_end(self, trainer, module):
            trainer.save_checkpoint(tmp_path / "last.ckpt")

    trainer(InstallDefenses([defense]), Saving(), max_epochs=1).fit(SpeakerModule(AudioNet(data.speakers)), data)
    for installed in ([restored], []):
        testing, module = (
            trainer(InstallDefenses(installed), AttackAtTest(NoAttack())),
            SpeakerModule(AudioNet(data.speakers)),
        )
        with pytest.warns(UserWarning, match="Left out 54"):
            (found,) = testing.test(module, all_for_testing(voices), ckpt_path=tmp_path / "last.ckpt", verbose=False)
        assert found["n"] == 6
    assert torch.equal(restored.taps, defense.taps) and not torch.equal(restored.taps, TAPS)
