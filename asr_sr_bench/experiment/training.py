"""train.py: standard and adversarial training of a speaker model."""

import shlex
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from pytorch_lightning.callbacks import ModelCheckpoint, TQDMProgressBar
from pytorch_lightning.utilities import rank_zero_only
from torch import Tensor

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.callbacks.adversarial_training import AdversarialTraining
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.callbacks.keep_best import KeepBest
from asr_sr_bench.channels.base import Chain
from asr_sr_bench.checkpoint import Checkpoint, is_whole, named_files, weights_digest
from asr_sr_bench.components import builtins
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.roles import order_speakers
from asr_sr_bench.data.splits import assign_splits, by_length
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.defenses.base import WAVEFORM, Defense
from asr_sr_bench.errors import require
from asr_sr_bench.experiment.corpus import read_utterances, report_checks, require_speakers
from asr_sr_bench.experiment.selection import Combination
from asr_sr_bench.experiment.session import Session, open_session, say
from asr_sr_bench.experiment.specs import Setup, TrainingSpec
from asr_sr_bench.files import write_text
from asr_sr_bench.hashing import digest
from asr_sr_bench.lightning_modules.data import CorpusDataModule
from asr_sr_bench.lightning_modules.speaker import Recipe, SpeakerModule
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.modes import frozen
from asr_sr_bench.results.csv_files import write_csv
from asr_sr_bench.scenario import refusal
from asr_sr_bench.system import System

_RECIPE = ("seed", "epochs", "batch_size", "learning_rate", "schedule", "crop_seconds", "noise", "adversarial_share")


def train(spec: TrainingSpec, setup: Setup) -> Path:
    """Train, or resume, and return the checkpoint's path."""
    path = setup.out / "model.ckpt"
    checker = Checker(getattr(spec.model.factory, "min_samples", 1), spec.data.skip_bad)
    utterances = _corpus(spec, checker)
    data = CorpusDataModule(utterances, spec.batch_size, spec.crop_seconds, spec.seed, spec.data.workers)
    require(len(data.speakers) >= 2, f"Training needs at least two speakers, but found {len(data.speakers)}.")
    seed_everything(spec.seed, verbose=False)
    model = spec.model.build(speakers=data.speakers)
    (layers,) = Combination("", (spec.defenses,)).build()
    defenses, files = InstallDefenses(layers), named_files([spec.model, *spec.defenses])
    system, attack = System(model, added=defenses.chains), spec.attack.build() if spec.attack else None
    _check_recipe(spec, system, attack)
    augment = _augment(spec, utterances)
    counts = ", ".join(f"{len(data.split(split))} {split}" for split in ("train", "validation", "test"))
    say(f"Training {spec.model.name} on {len(data.speakers)} speakers; utterances: {counts}.")
    if files:
        say(f"The checkpoint will hold a copy of the file that each of these names: {', '.join(files)}.")
    learning = any(parameter.requires_grad for layer in layers for parameter in layer.parameters())
    if learning and model.classifier is None:
        say(f"{spec.model.name} is not trained by gradient descent, so its defenses' weights are stored as they are.")
    if setup.dry_run:
        return path
    heard = [utterance for utterance in utterances if utterance.split != "test"]
    seen, sketches = {u.digest: u.id for u in heard}, {u.digest: u.sketch for u in heard}
    recipe = digest(
        [getattr(spec, name) for name in _RECIPE],
        [part and (part.identity if part.instance is None else part.source_mark) for part in spec.parts],
        [(utterance.digest, utterance.speaker, utterance.split) for utterance in utterances],
    )
    if isinstance(augment, Chain):
        recipe = digest(recipe, [channel.fingerprint() for channel in augment.channels])
    marker = recipe + weights_digest(layers, files)
    earlier = _earlier_marker(setup.out, (recipe, marker))
    if _intact(path):
        say(f"{path} is already trained with these options.")
        return path
    last = setup.out / "last.ckpt"
    resuming = _intact(last)
    if resuming and learning and earlier != marker:
        say(f"{last} is of a training that left its defenses' weights untrained, so it starts from the first epoch.")
        resuming = False
    with open_session(setup, [part.name for part in spec.parts if part]) as session:
        report_checks(checker, setup)
        _record_start(setup.out, marker, utterances, resuming)
        trainer = _descend(session, spec, model, data, [defenses], attack, augment, last if resuming else None)
        if trainer.is_global_zero:
            _estimate(session, model, data, trainer.strategy.root_device)
            Checkpoint(model, spec.model, spec.defenses, seen, sketches, layers, files).save(path)
            last.unlink(missing_ok=True)
        trainer.strategy.barrier()
    say(f"Saved {path}. Test it with:\n  {_test_command(spec, path)}")
    return path


def _test_command(spec: TrainingSpec, path: Path) -> str:
    words = ["asr-sr-bench"] if Path(sys.argv[0]).stem == "asr-sr-train" else ["python", "bench.py"]
    words += [f"data.root={spec.data.root}", f"models={path}"]
    words += [f"data.draw={spec.data.draw}", f"data.seed={spec.data.seed}"] if spec.data.draw else []
    words += ["data.skip_bad=true"] if spec.data.skip_bad else []
    own = [part for part in (spec.model, *spec.defenses) if part.type not in builtins(part.kind)]
    return shlex.join(words + [f"{part.kind}.{part.name}.type={part.type}" for part in own])


def _corpus(spec: TrainingSpec, checker: Checker) -> list[Utterance]:
    """The utterances of the speakers to train on, checked and with their splits."""
    data, utterances = spec.data, read_utterances(spec.data)
    require_speakers(utterances)
    free = [utterance for utterance in utterances if utterance.role in (None, "background")]
    require(
        free, f"Every utterance of {data.root} is set aside for enrollment or testing, so none is left to train on."
    )
    speakers, enrolls = order_speakers(free, data.seed), getattr(spec.model.factory, "needs_enrollment", False)
    count = spec.speakers or (max(2, len(speakers) // 2) if enrolls and free == utterances else len(speakers))
    require(count <= len(speakers), f"speakers={count}, but {data.root} has only {len(speakers)} to train on.")
    chosen = set(speakers[:count])
    # A model that enrolls is tested on other speakers, so none of its own speakers' utterances is kept for a test.
    shares = (0.0 if enrolls else data.test_share, data.validation_share)
    checked = checker.check(assign_splits([u for u in free if u.speaker in chosen], data.seed, *shares))
    checker.finish()
    trained = {utterance.speaker for utterance in checked if utterance.split == "train"}
    return [utterance for utterance in checked if utterance.speaker in trained]


def _check_recipe(spec: TrainingSpec, system: System, attack: Attack | None) -> None:
    model = system.model
    require(
        getattr(model, "classifier", None) is not None or not (attack or spec.augment),
        f"{spec.model.name} is not trained by gradient descent, so adversarial= and augment= do not apply to it.",
    )
    require(spec.crop_seconds * SAMPLE_RATE >= model.min_samples, f"crop_seconds is too short for {spec.model.name}.")
    reason = attack and refusal(attack, system, has_margin=True, targeted=False)
    require(not reason, f"adversarial={spec.attack and spec.attack.name} cannot be used: {reason}.")


def _augment(spec: TrainingSpec, utterances: list[Utterance]) -> Defense | Chain | None:
    if spec.augment and spec.augment[0].kind == "defense":
        defense = spec.augment[0].build()
        require(defense.stage == WAVEFORM, "augment must be a waveform defense.")
        return defense
    chain = Combination("", (spec.augment,)).build_channel()
    for part, channel in zip(spec.augment, chain.channels if chain else (), strict=True):
        channel.meet({utterance.id: utterance.speaker for utterance in utterances}, ())
        reason = "it leaves no speech" if channel.removes_speech else channel.lacks("craft")
        require(reason is None, f"augment={part.name} cannot be used: {reason}.")
    return chain


def _earlier_marker(out: Path, ours: Collection[str]) -> str | None:
    """The recipe.txt in `out`. Another training's weights are never overwritten or resumed.

    A marker is the recipe's digest, then that of any weights that the parts start from. Older ones lack the second.
    """
    path = out / "recipe.txt"
    marker = path.read_text() if path.exists() else None
    require(
        marker in ours or not any((out / name).exists() for name in ("model.ckpt", "last.ckpt")),
        f"{out} holds a training with other options, data or starting weights (see its config.yaml). Choose another "
        "out=.",
    )
    return marker


def _intact(checkpoint: Path) -> bool:
    if not checkpoint.exists():
        return False
    whole = is_whole(checkpoint)
    if not whole:
        say(f"{checkpoint} is truncated or damaged, so the training that it held is done again.")
    return whole


@rank_zero_only
def _record_start(out: Path, marker: str, utterances: list[Utterance], resuming: bool) -> None:
    if not resuming:
        (out / "last.ckpt").unlink(missing_ok=True)
    write_text(out / "recipe.txt", marker)
    rows = [{"id": u.id, "path": u.source, "speaker": u.speaker, "split": u.split} for u in utterances]
    write_csv(out / "split.csv", rows)


def _descend(
    session: Session,
    spec: TrainingSpec,
    model: SpeakerModel,
    data: CorpusDataModule,
    callbacks: list[Callback],
    attack: Attack | None,
    augment: Defense | Chain | None,
    resume_from: Path | None,
) -> Trainer:
    """Run the epochs, if the model has any use for them."""
    if model.classifier is None:
        return session.trainer([])
    best = KeepBest()
    saver = ModelCheckpoint(session.setup.out, "last", save_on_train_epoch_end=True, enable_version_counter=False)
    bar = TQDMProgressBar(refresh_rate=1 if sys.stdout.isatty() else 200)  # a log file keeps every redrawn bar
    callbacks = [*callbacks, best, saver, bar]
    if attack is not None:
        callbacks.append(AdversarialTraining(attack, spec.adversarial_share))
    # Counted so that the last epoch is always validated.
    every = max(n for n in range(1, spec.validate_every + 1) if spec.epochs % n == 0)
    settings = {"max_epochs": spec.epochs, "check_val_every_n_epoch": every, "enable_checkpointing": True}
    trainer = session.trainer(callbacks, **settings)
    if len(data.split("validation")) < trainer.world_size:
        trainer.limit_val_batches = 0
    recipe = Recipe(spec.learning_rate, spec.schedule, spec.noise, augment, spec.seed)
    trainer.fit(SpeakerModule(model, recipe=recipe), data, ckpt_path=resume_from, weights_only=True)
    if best.weights:
        measure = "R1 of clean and adversarial accuracy" if attack else "accuracy"
        say(f"Kept the weights of epoch {best.epoch + 1}, with a validation {measure} of {best.score:.1%}.")
    return trainer


def _estimate(session: Session, model: SpeakerModel, data: CorpusDataModule, device: torch.device) -> None:
    """Fit what gradient descent does not, on all the utterances that are not kept for a test."""
    utterances = [utterance for utterance in data.utterances if utterance.split != "test"]
    labels = {speaker: index for index, speaker in enumerate(model.speakers)}

    def batches() -> Iterator[tuple[Batch, Tensor]]:
        for group in by_length(utterances, 8):
            yield load_batch(group).to(device), torch.tensor([labels[str(u.speaker)] for u in group], device=device)

    def progress(name: str, value: float) -> None:
        say(f"{name}: {value:.4g}")
        if session.logger is not None:
            session.logger.log_metrics({f"fit/{name}": value})

    with frozen(model), torch.no_grad():
        model.to(device).fit(batches, progress)
