"""train.py's options as a typed spec."""

from collections.abc import Mapping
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
_RECOGNISER_DEFAULTS = {"epochs": 2, "batch_size": 4, "learning_rate": 1e-5, "crop_seconds": 600.0, "noise": 0.0}
_FEW_STEPS = 2


@dataclass(frozen=True)
class TrainingSpec:
    """The options of a training, with the parts that they name and the defaults that depend on the kind of model."""

    options: TrainOptions
    model: Spec
    defenses: tuple[Spec, ...]
    attack: Spec | None
    augment: tuple[Spec, ...]
    language: str | None
    overfitting_guard: bool
    epochs: int
    batch_size: int
    learning_rate: float
    crop_seconds: float
    noise: float

    @property
    def parts(self) -> list[Spec | None]:
        return [self.model, self.attack, *(self.augment or [None]), *self.defenses]

    @property
    def fine_tunes(self) -> bool:
        return self.model.type in fine_tuned.TYPES

    @property
    def terms(self) -> list[Any]:
        """Its part of a training's key. Options that a release lacked count only where they are on."""
        options = self.options
        first = [options.seed, self.epochs, self.batch_size, self.learning_rate, options.schedule, self.crop_seconds]
        first += [self.noise, options.adversarial_share]
        later = {"overfitting_guard": self.overfitting_guard}
        later |= {name: getattr(options, name) for name in ("trades", "weight_average", "awp", "splice")}
        return first + [[name, value] for name, value in later.items() if value]

    def filled_in(self) -> TrainOptions:
        """With the defaults that depend on the kind of model, so that config.yaml shows what was used."""
        names = [name for name in _SPEAKER_DEFAULTS if not (self.fine_tunes and name == "crop_seconds")]
        return self.options.model_copy(update={name: getattr(self, name) for name in (*names, "overfitting_guard")})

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
            _refuse_for_recognisers(given | {"defenses": combination.specs})
        model, defenses = _with_floor(model, combination.chains[0], options.noise_floor)
        attack = None
        if options.adversarial and options.adversarial != "none":
            attack = single("attack", options.adversarial, options.attack)
        guard = options.overfitting_guard
        if guard is None:
            guard = options.data.validation_share > 0 and _can_be_overfitted(attack)
        defaults: dict[str, Any] = _RECOGNISER_DEFAULTS if fine_tunes else _SPEAKER_DEFAULTS
        settled = defaults | options.model_dump(include=set(defaults), exclude_none=True)
        language = options.language and language_code(options.language)
        return cls(options, model, defenses, attack, _augment(options), language, guard, **settled)


def _can_be_overfitted(attack: Spec | None) -> bool:
    """Whether the attack takes so few steps that a model can learn to beat just those, unseen by validation."""
    if attack is None:
        return False
    built = attack.build()
    return isinstance(getattr(built, "budget", None), LInf | L2) and built.looks <= _FEW_STEPS


def _refuse_for_recognisers(given: Mapping[str, object]) -> None:
    for option, value in given.items():
        require(not value, f"{option} applies to speaker models. A recogniser takes augment= and adversarial=.")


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
