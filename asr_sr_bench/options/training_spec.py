"""train.py's options as a typed spec."""

from dataclasses import dataclass, replace
from typing import Any, Self

from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.checkpoints import fine_tuned
from asr_sr_bench.common.languages import language_code
from asr_sr_bench.errors import require
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.options.schema import TrainOptions
from asr_sr_bench.options.selection import NO_DEFENSE, check_unused, combinations, single
from asr_sr_bench.plugins.components import Spec, builtins

_SPEAKER_DEFAULTS = {"epochs": 30, "batch_size": 32, "learning_rate": 3e-3, "crop_seconds": 2.0, "noise": 0.002}
_RECOGNISER_DEFAULTS = {"epochs": 2, "batch_size": 4, "learning_rate": 1e-5, "noise": 0.0}
_WHOLE_UTTERANCES = 600.0  # seconds
_FEW_STEPS = 2


@dataclass(frozen=True)
class TrainingSpec:
    """The options of a training, with the parts that they name.

    Attributes:
        options: with the defaults that depend on the kind of model, so that config.yaml shows what was used.
    """

    options: TrainOptions
    model: Spec
    defenses: tuple[Spec, ...]
    attack: Spec | None
    augment: tuple[Spec, ...]
    language: str | None

    @property
    def parts(self) -> list[Spec | None]:
        return [self.model, self.attack, *(self.augment or [None]), *self.defenses]

    @property
    def fine_tunes(self) -> bool:
        return self.model.type in fine_tuned.TYPES

    @property
    def crop_seconds(self) -> float:
        return self.options.crop_seconds or _WHOLE_UTTERANCES

    @property
    def terms(self) -> list[Any]:
        """Its part of a training's key. Options that a release lacked count only where they are on."""
        options = self.options
        first = [options.seed, options.epochs, options.batch_size, options.learning_rate, options.schedule]
        first += [self.crop_seconds, options.noise, options.adversarial_share]
        later = ("overfitting_guard", "trades", "weight_average", "awp", "splice")
        return first + [[name, getattr(options, name)] for name in later if getattr(options, name)]

    @classmethod
    def of(cls, options: TrainOptions) -> Self:
        require(len(options.models) == 1, f"train.py trains one model at a time, but models has {len(options.models)}.")
        model = single("model", options.models[0], options.model)
        fine_tunes = model.type in fine_tuned.TYPES
        require(
            fine_tunes or (isinstance(model.factory, type) and issubclass(model.factory, SpeakerModel)),
            f'"{model.name}" is not a speaker model that can be trained here, nor of the type whisper or wav2vec2. '
            "bench.py tests it as it is.",
        )
        combination, *others = combinations("+".join(options.defenses) or NO_DEFENSE, options.defense)
        require(not others and len(combination.chains) == 1, "Training takes one sequence of defenses, with no sweep.")
        for part in (model, *combination.specs):
            require(
                part.instance is None,
                f'The checkpoint must build the {part.kind} "{part.name}" again, so give its class in place of an '
                f'object, and its parameters as {part.kind}={{"{part.name}": {{...}}}}.',
            )
        for kind in ("model", "attack", "defense", "channel"):
            check_unused(kind, (), getattr(options, kind))
        if fine_tunes:
            given = {name: getattr(options, name) for name in ("noise_floor", "trades", "splice", "crop_seconds")}
            for name, value in (given | {"defenses": combination.specs}).items():
                require(not value, f"{name} applies to speaker models. A recogniser takes augment= and adversarial=.")
        model, defenses = _with_floor(model, combination.chains[0], options.noise_floor)
        attack = None
        if options.adversarial and options.adversarial != "none":
            attack = single("attack", options.adversarial, options.attack)
        guard = options.data.validation_share > 0 and _can_be_overfitted(attack)
        defaults = (_RECOGNISER_DEFAULTS if fine_tunes else _SPEAKER_DEFAULTS) | {"overfitting_guard": guard}
        unset = {name: value for name, value in defaults.items() if getattr(options, name) is None}
        language = options.language and language_code(options.language)
        return cls(options.model_copy(update=unset), model, defenses, attack, _augment(options), language)


def _can_be_overfitted(attack: Spec | None) -> bool:
    """Whether the attack takes so few steps that a model can learn to beat just those, unseen by validation."""
    if attack is None:
        return False
    built = attack.build()
    return isinstance(getattr(built, "budget", None), LInf | L2) and built.looks <= _FEW_STEPS


def _with_floor(model: Spec, defenses: tuple[Spec, ...], sigma: float) -> tuple[Spec, tuple[Spec, ...]]:
    """In the model's own front end if it has a parameter for it, and else as the last defense."""
    if not sigma:
        return model, defenses
    if not model.takes("noise_floor"):
        return model, (*defenses, single("defense", "floor", {"floor": {"sigma": sigma}}))
    require(
        model.params.get("noise_floor") in (None, 0, sigma),
        f"noise_floor={sigma:g} and model.{model.name}.noise_floor disagree. Set the first alone.",
    )
    return replace(model, params=model.params | {"noise_floor": sigma}), defenses


def _augment(options: TrainOptions) -> tuple[Spec, ...]:
    """One defense, or channels in sequence."""
    if not options.augment:
        return ()
    names = [name.strip() for name in options.augment.split("+")]
    if len(names) == 1 and names[0] not in {*builtins("channel"), *options.channel}:
        return (single("defense", names[0], options.defense),)
    return tuple(single("channel", name, options.channel) for name in names)
