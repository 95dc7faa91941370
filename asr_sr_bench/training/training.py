"""train.py: training a speaker model, fine-tuning a recogniser, and hardening any pretrained model."""

import shlex
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from pytorch_lightning import Callback, Trainer, seed_everything
from pytorch_lightning.callbacks import ModelCheckpoint, TQDMProgressBar

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.callbacks.adversarial_training import AdversarialTraining, OverfittingGuard
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.callbacks.keep_best import KeepBest
from asr_sr_bench.callbacks.progress import EpochLines
from asr_sr_bench.callbacks.time_budget import TimeBudget
from asr_sr_bench.callbacks.weight_average import WeightAverage
from asr_sr_bench.checkpoints.checkpoint import weights_digest
from asr_sr_bench.checkpoints.fine_tuned import FineTuned
from asr_sr_bench.common.launcher import program
from asr_sr_bench.common.process_state import asking_the_driver
from asr_sr_bench.errors import NoGain, require
from asr_sr_bench.lightning_modules.data import CorpusDataModule
from asr_sr_bench.lightning_modules.training import Recipe
from asr_sr_bench.lightning_modules.work import duration
from asr_sr_bench.options.schema import TrainOptions
from asr_sr_bench.options.training_spec import TrainingSpec
from asr_sr_bench.pipeline.scenario import refusal
from asr_sr_bench.pipeline.spoiling import Spoiler
from asr_sr_bench.plugins.components import builtins
from asr_sr_bench.session.corpus import report_checks
from asr_sr_bench.session.session import Session, open_session, say
from asr_sr_bench.system import System
from asr_sr_bench.training.augmenting import spoiler_of
from asr_sr_bench.training.folder import LAST, is_intact, make_room, recipe_key, record_start, require_same_guard
from asr_sr_bench.training.pretrained import HardeningTrainee, PretrainedTrainee, RecogniserTrainee
from asr_sr_bench.training.setting_aside import GUARD
from asr_sr_bench.training.trainees import SpeakerTrainee, Trainee


@asking_the_driver()
def train(options: TrainOptions, advise: bool = True) -> Path:
    """Train, or resume, and return the path of the checkpoint or of the folder of a model that was pretrained."""
    spec = TrainingSpec.of(options)
    options = spec.options
    seed_everything(options.seed, verbose=False)
    trainee = _trainee(spec)
    path, utterances, data = options.out / trainee.result, trainee.utterances, trainee.data()
    attack = spec.attack.build() if spec.attack else None
    _check_recipe(spec, trainee, attack)
    augment = spoiler_of(trainee)
    trainee.plan_guard(augment)
    sizes = {split: len(data.split(split)) for split in ("train", "validation", GUARD, "test")}
    counts = ", ".join(f"{size} {split}" for split, size in sizes.items() if size)
    speakers = f" on {len(data.speakers)} speakers" if data.speakers else ""
    say(f"Training {spec.model.name}{speakers}; utterances: {counts}.")
    if trainee.unheard:
        say(f"{trainee.unheard} more speakers are left for a test. To use them too, give a larger speakers=.")
    if trainee.files:
        say(f"The checkpoint will hold a copy of the file that each of these names: {', '.join(trainee.files)}.")
    learning = any(parameter.requires_grad for layer in trainee.layers for parameter in layer.parameters())
    if learning and not trainee.descends:
        say(f"{spec.model.name} is not trained by gradient descent, so its defenses' weights are stored as they are.")
    if options.dry_run:
        return path
    marker = recipe_key(spec, trainee, augment) + weights_digest(trainee.layers, trainee.files)
    make_room(options, marker)
    if is_intact(path):
        require_same_guard(trainee)
        say(f"{path} is already trained with these options.")
        return path
    last = options.out / LAST
    resuming = is_intact(last)
    with open_session(options, [part.name for part in spec.parts if part]) as session:
        report_checks(trainee.checker, options)
        record_start(options.out, marker, utterances, resuming)
        trainer = _descend(session, trainee, data, attack, augment, last if resuming else None)
        try:
            if trainer.is_global_zero:
                trainee.finish(session, trainer.strategy.root_device, path)
                if not trainee.slid_back:
                    last.unlink(missing_ok=True)
        except NoGain:
            session.stop.meet(trainer)
            raise
        session.stop.meet(trainer)
    if advise:
        where = "on your own test set, DIR, " if options.teacher else ""
        if options.teacher:
            say("For a card of before and after, audit the original too, and give its folder as gate.baseline= below.")
        say(f"Saved {path}. Test it {where}with:\n  {_test_command(trainee, path)}")
    return path


def _trainee(spec: TrainingSpec) -> Trainee:
    if spec.options.teacher:
        return HardeningTrainee(spec)
    return RecogniserTrainee(spec) if spec.fine_tunes else SpeakerTrainee(spec)


def _test_command(trainee: Trainee, path: Path) -> str:
    spec, data = trainee.spec, trainee.options.data
    words = program("bench").split()
    words += [f"data.root={'DIR' if spec.options.teacher else data.root}", f"models={path}"]
    words += ["task=trials"] if isinstance(trainee, HardeningTrainee) and trainee.verifies else []
    words += ["preset=audit"] if spec.options.teacher else []
    words += [f"data.draw={data.draw}", f"data.seed={data.seed}"] if data.draw else []
    words += ["data.skip_bad=true"] if data.skip_bad else []
    words += ["attacks=none", "certify=true"] if any(part.type == "smooth" for part in spec.defenses) else []
    if isinstance(trainee, PretrainedTrainee):
        record = FineTuned.find(path)
        return shlex.join([*words, "trust_code=true"] if record and record.own_code else words)
    own = [part for part in (spec.model.component, *spec.defenses) if part and part.type not in builtins(part.kind)]
    return shlex.join(words + [f"{part.kind}.{part.name}.type={part.type}" for part in own])


def _check_recipe(spec: TrainingSpec, trainee: Trainee, attack: Attack | None) -> None:
    options = spec.options
    system = System(trainee.model, added=(trainee.layers,))
    require(not system.guards, "A detector cannot be trained with a model. Give it to bench.py, among the defenses.")
    require(
        trainee.descends
        or not (attack or spec.augment or options.trades or options.weight_average or options.awp or options.splice),
        f"{spec.model.name} is not trained by gradient descent, so adversarial=, augment=, trades=, weight_average=, "
        "awp= and splice= do not apply to it. To harden a pretrained model, add preset=harden.",
    )
    long_enough = spec.crop_seconds * SAMPLE_RATE >= trainee.model.min_samples
    require(long_enough, f"crop_seconds is too short for {spec.model.name}.")
    reason = attack and refusal(attack, system, has_margin=isinstance(trainee, SpeakerTrainee), targeted=False)
    require(not reason, f"adversarial={spec.attack and spec.attack.name} cannot be used: {reason}.")
    require(
        not options.overfitting_guard or (attack and isinstance(attack.budget, LInf | L2)),
        "overfitting_guard watches adversarial training with a budget. Set adversarial=pgd_fast, or turn it off.",
    )
    require(
        not options.teacher or attack or spec.augment,
        "Hardening needs something to harden against. Set augment= or adversarial=.",
    )
    require(
        not options.teacher or attack is None or getattr(attack, "random_start", False),
        "Hardening needs an attack with a random start, such as adversarial=pgd, since the model begins as its "
        "teacher's equal, where the gradient is 0.",
    )
    require(
        not options.trades or (getattr(attack, "random_start", False) if attack else system.randomized),
        "trades needs an attack with a random start, such as adversarial=pgd, since its gradient is 0 on clean audio. "
        "With no attack, it needs a random defense.",
    )


def _training_seconds(budget: float, reserved: float) -> float:
    if reserved > budget / 2:
        say(f"The guard may need {duration(reserved)}, so the run may be late. A lower guard.seconds shortens that.")
    return max(budget - reserved, budget / 2)


def _descend(
    session: Session,
    trainee: Trainee,
    data: CorpusDataModule,
    attack: Attack | None,
    augment: Spoiler | None,
    resume_from: Path | None,
) -> Trainer:
    """Run the epochs, if the model has any use for them."""
    if not trainee.descends:
        return session.trainer([])
    options, best = trainee.options, KeepBest()
    assert options.epochs and options.learning_rate and options.noise is not None
    saver = ModelCheckpoint(options.out, "last", save_on_train_epoch_end=True, enable_version_counter=False)
    budget = TimeBudget(60 * options.minutes) if options.minutes else None
    bar = TQDMProgressBar() if sys.stdout.isatty() else EpochLines(budget)
    callbacks: list[Callback] = [InstallDefenses(trainee.layers), best, saver, bar]
    callbacks += [WeightAverage(options.weight_average)] if options.weight_average else []
    callbacks += [AdversarialTraining(attack, options.adversarial_share)] if attack else []
    callbacks += [OverfittingGuard(attack)] if attack and options.overfitting_guard else []
    callbacks += [budget] if budget else []
    # Counted so that the last epoch is always validated.
    every = max(n for n in range(1, options.validate_every + 1) if options.epochs % n == 0)
    settings = {
        "max_epochs": options.epochs,
        "check_val_every_n_epoch": 1 if budget else every,
        "enable_checkpointing": True,
    }
    trainer = session.trainer(callbacks, **settings, **trainee.trainer_settings)
    if len(data.split("validation")) < trainer.world_size:
        require(not options.overfitting_guard, "overfitting_guard needs validation audio. Raise data.validation_share.")
        trainer.limit_val_batches = 0
    recipe = Recipe(
        options.learning_rate, options.schedule, options.noise, augment, options.seed, options.trades, options.awp
    )
    if trainer.is_global_zero:
        started = time.monotonic()
        reserved = trainee.begin(trainer.strategy.root_device) + time.monotonic() - started
        if budget:
            budget.seconds = _training_seconds(budget.seconds, reserved)
    trainer.fit(trainee.module(recipe), data, ckpt_path=resume_from, weights_only=True)
    if budget and budget.skipped:
        steps = f"{trainer.global_step:,} of the recipe's {int(trainer.estimated_stepping_batches):,} steps"
        say(f"minutes={options.minutes:g} allowed only {steps}, so the model may be weaker than it could be.")
    if best.figures:
        say(f"Kept the weights of epoch {best.epoch + 1}, with {_validated(trainee, best.figures)}.")
    return trainer


def _validated(trainee: Trainee, figures: Mapping[str, float]) -> str:
    clean = f"a validation {trainee.measure} of {figures['validation/clean_accuracy']:.1%} on clean audio"
    hard = figures.get("validation/adversarial_accuracy")
    if hard is None or not (trainee.spec.attack or trainee.spec.augment):
        return clean
    return f"{clean}, and {hard:.1%} on {'attacked' if trainee.spec.attack else 'augmented'} audio"
