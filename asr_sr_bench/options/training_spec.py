"""train.py's options as a typed spec."""

from dataclasses import dataclass, replace
from typing import Any, Self

from asr_sr_bench.attacks.budget import L2, LInf
from asr_sr_bench.common.languages import language_code
from asr_sr_bench.errors import require
from asr_sr_bench.models.base import Recogniser, SpeakerModel
from asr_sr_bench.options.schema import TrainOptions
from asr_sr_bench.options.selection import NO_DEFENSE, Combination, check_unused, combinations, single
from asr_sr_bench.options.specs import ModelSpec, model_specs
from asr_sr_bench.plugins.components import Spec, builtins

_SPEAKER_DEFAULTS = {"epochs": 30, "batch_size": 32, "learning_rate": 3e-3, "crop_seconds": 2.0, "noise": 0.002}
_RECOGNISER_DEFAULTS = {"epochs": 2, "batch_size": 4, "learning_rate": 1e-5, "noise": 0.0}
_HARDENING = {"noise": 0.0, "learning_rate": 1e-4}
_SPEAKER_HARDENING = _HARDENING | {"epochs": 40, "batch_size": 24, "crop_seconds": 2.0, "adversarial": "pgd"}
_RECOGNISER_HARDENING = _HARDENING | {"epochs": 16, "batch_size": 4, "crop_seconds": 3.0}
_NONE = "none"
_WHOLE_UTTERANCES = 600.0  # seconds
_FEW_STEPS = 2


@dataclass(frozen=True)
class TrainingSpec:
    """The options of a training, with the parts that they name.

    Attributes:
        options: with the defaults that depend on the kind of model, so that config.yaml shows what was used.
        augment: each entry of that option, once for each of its severities.
    """

    options: TrainOptions
    model: ModelSpec
    defenses: tuple[Spec, ...]
    attack: Spec | None
    augment: tuple[list[Combination], ...]
    language: str | None

    @property
    def parts(self) -> list[Spec | None]:
        spoiling: list[Spec | None] = [part for entry in self.augment for severity in entry for part in severity.specs]
        return [self.model.component, self.attack, *(spoiling or [None]), *self.defenses]

    @property
    def fine_tunes(self) -> bool:
        """Whether it is a recogniser that learns from texts."""
        return not self.options.teacher and _learns_texts(self.model.resolved)

    @property
    def crop_seconds(self) -> float:
        return self.options.crop_seconds or _WHOLE_UTTERANCES

    @property
    def terms(self) -> list[Any]:
        """What the options add to a training's key. Those that a release lacked count only where they are on."""
        options = self.options
        first = [options.seed, options.epochs, options.batch_size, options.learning_rate, options.schedule]
        first += [self.crop_seconds, options.noise, options.adversarial_share]
        later = ("overfitting_guard", "trades", "weight_average", "awp", "splice", "teacher", "minutes")
        return first + [[name, getattr(options, name)] for name in later if getattr(options, name)]

    @classmethod
    def of(cls, options: TrainOptions) -> Self:
        require(
            len(options.models) == 1,
            f"train.py trains one model at a time, but models has {len(options.models)}. Name one: models=NAME.",
        )
        model, *sweep = model_specs(options)
        require(
            not sweep, f"A list in model.{model.name} is a sweep, which this command does not run. Give single values."
        )
        is_pretrained = options.teacher or _learns_texts(model.resolved)
        require(
            is_pretrained or (model.component and model.component.is_a(SpeakerModel)),
            f'"{model.name}" is not a speaker model that can be trained here, nor of the type whisper or wav2vec2. '
            "To harden a pretrained model, add preset=harden.",
        )
        combination, *others = combinations("+".join(options.defenses) or NO_DEFENSE, options.defense)
        require(not others and len(combination.chains) == 1, "Training takes one sequence of defenses, with no sweep.")
        for part in filter(None, () if options.teacher else (model.component, *combination.specs)):
            require(
                part.instance is None,
                f'The checkpoint must build the {part.kind} "{part.name}" again, so give its class in place of an '
                f'object, and its parameters as {part.kind}={{"{part.name}": {{...}}}}.',
            )
        for kind in ("model", "attack", "defense", "channel"):
            check_unused(kind, (), getattr(options, kind))
        defenses = combination.chains[0]
        if is_pretrained:
            _refuse_options_of_speaker_training(options, defenses)
        elif model.component:
            component, defenses = _with_floor(model.component, defenses, options.noise_floor)
            model = replace(model, component=component)
        options = _filled(options, _defaults(model.resolved, options.teacher))
        attack = None
        if options.adversarial and options.adversarial != _NONE:
            attack = single("attack", options.adversarial, options.attack)
        watches = not options.teacher and options.data.validation_share > 0 and _can_be_overfitted(attack)
        options = _filled(options, {"overfitting_guard": watches})
        language = options.language and language_code(options.language)
        return cls(options, model, defenses, attack, _augment(options), language)


def _learns_texts(component: Spec | None) -> bool:
    """Whether it is a recogniser of ours that can be written out again."""
    if component is None or component.type not in builtins("model"):
        return False
    return component.is_a(Recogniser) and hasattr(component.factory, "save")


def _defaults(component: Spec | None, teacher: bool) -> dict[str, Any]:
    if not teacher:
        return _RECOGNISER_DEFAULTS if _learns_texts(component) else _SPEAKER_DEFAULTS
    if component is None:
        return _SPEAKER_HARDENING
    usual = _RECOGNISER_HARDENING if component.is_a(Recogniser) else _SPEAKER_HARDENING
    return usual | dict(getattr(component.factory, "hardening", {}))


def _filled(options: TrainOptions, defaults: dict[str, Any]) -> TrainOptions:
    return options.model_copy(update={name: own for name, own in defaults.items() if getattr(options, name) is None})


def _refuse_options_of_speaker_training(options: TrainOptions, defenses: tuple[Spec, ...]) -> None:
    names = ["noise_floor", "trades", "splice"]
    names += ["noise", "overfitting_guard"] if options.teacher else ["crop_seconds"]
    given = {name: getattr(options, name) for name in names} | {"defenses": defenses}
    for name, value in given.items():
        require(
            not value,
            f"{name} applies to speaker models that are trained from the start. This training takes augment= and "
            "adversarial=.",
        )


def _can_be_overfitted(attack: Spec | None) -> bool:
    """Whether the attack takes so few steps that a model can learn to beat just those, unseen by validation."""
    if attack is None:
        return False
    built = attack.build()
    return isinstance(getattr(built, "budget", None), LInf | L2) and built.looks <= _FEW_STEPS


def _with_floor(model: Spec, defenses: tuple[Spec, ...], sigma: float) -> tuple[Spec, tuple[Spec, ...]]:
    """The model and defenses with a noise floor: in the model if it has that parameter, else as the last defense."""
    if not sigma:
        return model, defenses
    if not model.takes("noise_floor"):
        return model, (*defenses, single("defense", "floor", {"floor": {"sigma": sigma}}))
    require(
        model.params.get("noise_floor") in (None, 0, sigma),
        f"noise_floor={sigma:g} and model.{model.name}.noise_floor disagree. Set the first alone.",
    )
    return replace(model, params=model.params | {"noise_floor": sigma}), defenses


def _augment(options: TrainOptions) -> tuple[list[Combination], ...]:
    """The entries of `augment`, each one defense or channels in sequence. A list in a parameter gives severities."""
    given = options.augment or []
    entries = []
    for entry in [given] if isinstance(given, str) else given:
        names = [name.strip() for name in entry.split("+")]
        if names == [_NONE]:
            continue
        require("/" not in entry, f'augment="{entry}": nothing is averaged here. For a choice, write [a,b].')
        if len(names) == 1 and names[0] not in {*builtins("channel"), *options.channel}:
            entries.append(combinations(entry, options.defense))
        else:
            entries.append(combinations(entry, options.channel, "channel"))
    return tuple(entries)
