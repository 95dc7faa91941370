"""A training's folder: which training it holds, and whether that is finished or can be resumed."""

from pathlib import Path

from pytorch_lightning.utilities import rank_zero_only

from asr_sr_bench.channels.base import Chain
from asr_sr_bench.checkpoints.checkpoint import is_whole
from asr_sr_bench.checkpoints.fine_tuned import GUARD_REPORT
from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.hashing import digest
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.options.merging import is_repeated_by
from asr_sr_bench.options.schema import TrainOptions
from asr_sr_bench.options.training_spec import TrainingSpec
from asr_sr_bench.pipeline.spoiling import Spoiler
from asr_sr_bench.results.csv_files import write_csv
from asr_sr_bench.session import earlier
from asr_sr_bench.session.session import is_rank_zero, own_file, say
from asr_sr_bench.training.guard_report import GuardReport
from asr_sr_bench.training.pretrained import PretrainedTrainee, RecogniserTrainee
from asr_sr_bench.training.trainees import SpeakerTrainee, Trainee

_MARKER, _MARKER_FORMAT = "recipe.txt", "2:"
LAST = "last.ckpt"


def recipe_key(spec: TrainingSpec, trainee: Trainee, augment: Spoiler | None) -> str:
    key = digest(
        spec.terms,
        [part and (part.identity if part.instance is None else part.source_mark) for part in spec.parts],
        [(utterance.digest, utterance.speaker, utterance.split) for utterance in trainee.utterances],
    )
    chains = [layer for layer in augment.layers if isinstance(layer, Chain)] if augment else []
    if chains:
        key = digest(key, [channel.fingerprint() for chain in chains for channel in chain.channels])
    if len(spec.augment) > 1:
        key = digest(key, spec.options.augment)
    return digest(key, trainee.origin, [u.text for u in trainee.utterances]) if trainee.origin else key


def make_room(options: TrainOptions, marker: str) -> None:
    """Another training's weights are never overwritten or resumed. `marker` is the digest of all that this one uses.

    An earlier release digested other things, so its marker may differ for one and the same training. If its options
    are the same, its files move to a folder of their own, and the training is done again.
    """
    path, out = options.out / _MARKER, options.out
    stored = path.read_text() if path.exists() else ""
    trained = [name for name in (SpeakerTrainee.result, RecogniserTrainee.result, LAST) if (out / name).exists()]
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


def is_intact(result: Path) -> bool:
    """Whether it is there, and whole. A fine-tuned recogniser's folder only ever appears whole."""
    if result.is_file() and not is_whole(result):
        say(f"{result} is truncated or damaged, so the training that it held is done again.")
        return False
    return result.exists()


@rank_zero_only
def record_start(out: Path, marker: str, utterances: list[Utterance], resuming: bool) -> None:
    if not resuming:
        (out / LAST).unlink(missing_ok=True)
    write_text(out / _MARKER, _MARKER_FORMAT + marker)
    rows = [{"id": u.id, "path": u.source, "speaker": u.speaker, "split": u.split} for u in utterances]
    write_csv(out / "split.csv", rows)


def require_same_guard(trainee: Trainee) -> None:
    """A finished model must not pass for having met a guard, or a tolerance, that it never met."""
    if not isinstance(trainee, PretrainedTrainee) or trainee.guard is None:
        return
    out = trainee.options.out
    try:
        stored = GuardReport.model_validate_json((out / GUARD_REPORT).read_bytes()).tolerance
    except (FileNotFoundError, ValueError):
        raise UserError(
            f"{out} holds a model with no whole {GUARD_REPORT} to vouch for it. Choose another out=."
        ) from None
    require(
        stored == trainee.guard.tolerance,
        f"{out} holds a model that passed at guard.tolerance={stored:g}. To judge its training at another, move "
        f"{out / trainee.result} away, and run this command again.",
    )
