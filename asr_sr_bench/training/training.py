"""train.py: standard and adversarial training of a speaker model, and fine-tuning of a recogniser."""

import shlex
import sys
from pathlib import Path

from pytorch_lightning import Callback, Trainer, seed_everything
from pytorch_lightning.callbacks import ModelCheckpoint, TQDMProgressBar
from pytorch_lightning.utilities import rank_zero_only

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.callbacks.adversarial_training import AdversarialTraining, OverfittingGuard
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.callbacks.keep_best import KeepBest
from asr_sr_bench.callbacks.progress import EpochLines
from asr_sr_bench.callbacks.weight_average import WeightAverage
from asr_sr_bench.channels.base import Chain
from asr_sr_bench.checkpoints.checkpoint import is_whole, weights_digest
from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.common.process_state import asking_the_driver
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.defenses.base import WAVEFORM, Defense
from asr_sr_bench.errors import require
from asr_sr_bench.lightning_modules.data import CorpusDataModule
from asr_sr_bench.lightning_modules.training import Recipe
from asr_sr_bench.options.merging import is_repeated_by
from asr_sr_bench.options.schema import TrainOptions
from asr_sr_bench.options.selection import Combination
from asr_sr_bench.options.training_spec import TrainingSpec
from asr_sr_bench.pipeline.scenario import refusal
from asr_sr_bench.plugins.components import builtins
from asr_sr_bench.results.csv_files import write_csv
from asr_sr_bench.session import earlier
from asr_sr_bench.session.corpus import report_checks
from asr_sr_bench.session.session import Session, is_rank_zero, open_session, own_file, say
from asr_sr_bench.system import System
from asr_sr_bench.training.trainees import RecogniserTrainee, SpeakerTrainee, Trainee

_MARKER, _MARKER_FORMAT = "recipe.txt", "2:"
_LAST = "last.ckpt"


@asking_the_driver()
def train(options: TrainOptions, advise: bool = True) -> Path:
    """Train, or resume, and return the path of the checkpoint or of the recogniser's folder."""
    spec = TrainingSpec.of(options)
    options = spec.options
    seed_everything(options.seed, verbose=False)
    trainee = RecogniserTrainee(spec) if spec.fine_tunes else SpeakerTrainee(spec)
    path, utterances = options.out / trainee.result, trainee.utterances
    assert options.batch_size
    data = CorpusDataModule(
        utterances, options.batch_size, spec.crop_seconds, options.seed, options.data.workers, options.splice or 1
    )
    attack = spec.attack.build() if spec.attack else None
    _check_recipe(spec, trainee, attack)
    augment = _augment(spec, utterances)
    counts = ", ".join(f"{len(data.split(split))} {split}" for split in ("train", "validation", "test"))
    speakers = f" on {len(data.speakers)} speakers" if data.speakers else ""
    say(f"Training {spec.model.name}{speakers}; utterances: {counts}.")
    if trainee.files:
        say(f"The checkpoint will hold a copy of the file that each of these names: {', '.join(trainee.files)}.")
    learning = any(parameter.requires_grad for layer in trainee.layers for parameter in layer.parameters())
    if learning and not trainee.descends:
        say(f"{spec.model.name} is not trained by gradient descent, so its defenses' weights are stored as they are.")
    if options.dry_run:
        return path
    marker = _recipe_key(spec, trainee, augment) + weights_digest(trainee.layers, trainee.files)
    _make_room(options, marker)
    if _intact(path):
        say(f"{path} is already trained with these options.")
        return path
    last = options.out / _LAST
    resuming = _intact(last)
    with open_session(options, [part.name for part in spec.parts if part]) as session:
        report_checks(trainee.checker, options)
        _record_start(options.out, marker, utterances, resuming)
        trainer = _descend(session, trainee, data, attack, augment, last if resuming else None)
        if trainer.is_global_zero:
            trainee.finish(session, trainer.strategy.root_device, path)
            last.unlink(missing_ok=True)
        session.stop.meet(trainer)
    if advise:
        say(f"Saved {path}. Test it with:\n  {_test_command(spec, path)}")
    return path


def _recipe_key(spec: TrainingSpec, trainee: Trainee, augment: Defense | Chain | None) -> str:
    key = digest(
        spec.terms,
        [part and (part.identity if part.instance is None else part.source_mark) for part in spec.parts],
        [(utterance.digest, utterance.speaker, utterance.split) for utterance in trainee.utterances],
    )
    if isinstance(augment, Chain):
        key = digest(key, [channel.fingerprint() for channel in augment.channels])
    return digest(key, trainee.origin, [u.text for u in trainee.utterances]) if trainee.origin else key


def _test_command(spec: TrainingSpec, path: Path) -> str:
    data = spec.options.data
    words = ["asr-sr-bench"] if Path(sys.argv[0]).stem == "asr-sr-train" else ["python", "bench.py"]
    words += [f"data.root={data.root}", f"models={path}"]
    words += [f"data.draw={data.draw}", f"data.seed={data.seed}"] if data.draw else []
    words += ["data.skip_bad=true"] if data.skip_bad else []
    words += ["attacks=none", "certify=true"] if any(part.type == "smooth" for part in spec.defenses) else []
    own = [part for part in (spec.model, *spec.defenses) if part.type not in builtins(part.kind)]
    return shlex.join(words + [f"{part.kind}.{part.name}.type={part.type}" for part in own])


def _check_recipe(spec: TrainingSpec, trainee: Trainee, attack: Attack | None) -> None:
    options = spec.options
    system = System(trainee.model, added=(trainee.layers,))
    require(
        trainee.descends
        or not (attack or spec.augment or options.trades or options.weight_average or options.awp or options.splice),
        f"{spec.model.name} is not trained by gradient descent, so adversarial=, augment=, trades=, weight_average=, "
        "awp= and splice= do not apply to it.",
    )
    long_enough = spec.crop_seconds * SAMPLE_RATE >= trainee.model.min_samples
    require(long_enough, f"crop_seconds is too short for {spec.model.name}.")
    reason = attack and refusal(attack, system, has_margin=not spec.fine_tunes, targeted=False)
    require(not reason, f"adversarial={spec.attack and spec.attack.name} cannot be used: {reason}.")
    require(
        not options.overfitting_guard or (attack and isinstance(attack.budget, LInf | L2)),
        "overfitting_guard watches adversarial training with a budget. Set adversarial=pgd_fast, or turn it off.",
    )
    require(
        not options.trades or (getattr(attack, "random_start", False) if attack else system.randomized),
        "trades needs an attack with a random start, such as adversarial=pgd, since its gradient is 0 on clean audio. "
        "With no attack, it needs a random defense.",
    )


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


def _make_room(options: TrainOptions, marker: str) -> None:
    """Another training's weights are never overwritten or resumed. `marker` is the digest of all that this one uses.

    An earlier release digested other things, so its marker may differ for one and the same training. If its options
    are the same, its files move to a folder of their own, and the training is done again.
    """
    path, out = options.out / _MARKER, options.out
    stored = path.read_text() if path.exists() else ""
    trained = [name for name in (SpeakerTrainee.result, RecogniserTrainee.result, _LAST) if (out / name).exists()]
    if not trained or stored.removeprefix(_MARKER_FORMAT) == marker:
        return
    config = own_file(options, "config.yaml")
    require(
        not stored.startswith(_MARKER_FORMAT) and config.exists() and is_repeated_by(config, options.as_data()),
        f"{out} holds a training with other options, data or starting weights (see its config.yaml). Choose another "
        "out=.",
    )
    if is_rank_zero():
        folder = earlier.keep_files(out, [*trained, config.name, "split.csv", _MARKER])
        say(f"{out} holds a training by an earlier release. That is kept in {folder}, and the model is trained again.")


def _intact(result: Path) -> bool:
    """Whether it is there, and whole. A fine-tuned recogniser's folder only ever appears whole."""
    if result.is_file() and not is_whole(result):
        say(f"{result} is truncated or damaged, so the training that it held is done again.")
        return False
    return result.exists()


@rank_zero_only
def _record_start(out: Path, marker: str, utterances: list[Utterance], resuming: bool) -> None:
    if not resuming:
        (out / _LAST).unlink(missing_ok=True)
    write_text(out / _MARKER, _MARKER_FORMAT + marker)
    rows = [{"id": u.id, "path": u.source, "speaker": u.speaker, "split": u.split} for u in utterances]
    write_csv(out / "split.csv", rows)


def _descend(
    session: Session,
    trainee: Trainee,
    data: CorpusDataModule,
    attack: Attack | None,
    augment: Defense | Chain | None,
    resume_from: Path | None,
) -> Trainer:
    """Run the epochs, if the model has any use for them."""
    if not trainee.descends:
        return session.trainer([])
    options, best = trainee.options, KeepBest()
    assert options.epochs and options.learning_rate and options.noise is not None
    saver = ModelCheckpoint(options.out, "last", save_on_train_epoch_end=True, enable_version_counter=False)
    bar = TQDMProgressBar() if sys.stdout.isatty() else EpochLines()
    callbacks: list[Callback] = [InstallDefenses(trainee.layers), best, saver, bar]
    callbacks += [WeightAverage(options.weight_average)] if options.weight_average else []
    callbacks += [AdversarialTraining(attack, options.adversarial_share)] if attack else []
    callbacks += [OverfittingGuard(attack)] if attack and options.overfitting_guard else []
    # Counted so that the last epoch is always validated.
    every = max(n for n in range(1, options.validate_every + 1) if options.epochs % n == 0)
    settings = {"max_epochs": options.epochs, "check_val_every_n_epoch": every, "enable_checkpointing": True}
    trainer = session.trainer(callbacks, **settings, **trainee.trainer_settings)
    if len(data.split("validation")) < trainer.world_size:
        require(not options.overfitting_guard, "overfitting_guard needs validation audio. Raise data.validation_share.")
        trainer.limit_val_batches = 0
    recipe = Recipe(
        options.learning_rate, options.schedule, options.noise, augment, options.seed, options.trades, options.awp
    )
    trainer.fit(trainee.module(recipe), data, ckpt_path=resume_from, weights_only=True)
    if best.weights:
        say(f"Kept the weights of epoch {best.epoch + 1}, with a validation {trainee.measure} of {best.score:.1%}.")
    return trainer
