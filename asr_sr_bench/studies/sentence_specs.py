"""Options as typed specs, for the studies that start from a file of sentences."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from asr_sr_bench.common.languages import ENGLISH, language_code
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.measures import Measure
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.options.own_tasks import own_measures
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.options.selection import NO_DEFENSE, check_unused, single
from asr_sr_bench.options.specs import ModelSpec, is_path, model_specs, selected
from asr_sr_bench.plugins.components import Spec, builtins, specs
from asr_sr_bench.session.models import in_language
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.transcription import TranscriptionTask

TRANSFORMATIONS = ("homophone", "augmenter", "deletion", "plurality", "tense")
_USUAL_GUIDES: dict[str | None, str] = {"openai/whisper-small": "openai/whisper-base"}
"""By the second opinion. Whoever names another may be offline, or want no other Whisper."""


@dataclass(frozen=True)
class GenerationSpec:
    """The options of generated tests, with the models, methods and voice that they name."""

    options: BenchOptions
    models: list[ModelSpec]
    searchers: list[Spec]
    voice: Spec
    second_opinion: ModelSpec | None
    guide: ModelSpec | None
    texts: Path
    aim: Aim
    measures: Sequence[Measure]

    @classmethod
    def of(cls, options: BenchOptions) -> Self:
        require(options.models, "models is empty. Name the recogniser to test, as in models=[whisper].")
        require(options.attacks, "attacks is empty. Name at least one generator, as in attacks=[gatas_fast].")
        problems = {
            "data.root": (options.data.root, "the audio is spoken from the sentences"),
            "defenses": (set(options.defenses) - {NO_DEFENSE}, "generated tests are for the bare recogniser"),
            "task": (options.task not in (None, "asr"), "the task is always asr"),
            "targeted": (options.targeted, "any change of meaning will do, so there is no target"),
            "max_seconds": (options.max_seconds, "every sentence is spoken whole"),
            "save_audio=false": (not options.save_audio, "each test case is judged from its saved file"),
        }
        for option, (given, reason) in problems.items():
            require(not given, f"{option} does not apply with texts=: {reason}. Remove one of the two options.")
        _refuse_grid_options(options)
        own = options.generation
        return cls(
            options,
            _recognisers(options),
            selected("attack", options.attacks, options.attack),
            _voice(options),
            _helping_model(options, "second_opinion", own.second_opinion),
            _helping_model(options, "guide", own.guide or _USUAL_GUIDES.get(own.second_opinion)),
            _texts(options),
            Aim(wer_threshold=options.wer_threshold, seed=options.seeds[0]),
            own_measures(options.measures, TranscriptionTask),
        )


@dataclass(frozen=True)
class AsdfSpec:
    """The options of an ASDF run, with the recognisers, voice and transformations that they name."""

    options: BenchOptions
    models: list[ModelSpec]
    voice: Spec
    texts: Path
    transformations: tuple[str, ...]

    @classmethod
    def of(cls, options: BenchOptions) -> Self:
        choices = {**{name: (name,) for name in TRANSFORMATIONS}, "all": TRANSFORMATIONS, "none": ()}
        require(options.mutator in choices, f'Unknown mutator "{options.mutator}". Choose from: {", ".join(choices)}.')
        require(set(options.defenses) <= {NO_DEFENSE}, "ASDF tests recognisers as they are. Remove defenses=.")
        require(not options.measures, "ASDF counts only its own cases. Remove measures=.")
        _refuse_grid_options(options)
        _check_engines(options)
        return cls(options, _recognisers(options), _voice(options), _texts(options), choices[str(options.mutator)])


def _recognisers(options: BenchOptions) -> list[ModelSpec]:
    """The sentences are English, so each recogniser is told that."""
    return [in_language(model, ENGLISH) for model in model_specs(options)]


def _refuse_grid_options(options: BenchOptions) -> None:
    given = {
        "channels": set(options.channels) - {NO_DEFENSE},
        "crafted_on": options.crafted_on,
        "group_by": options.group_by,
        "masking": options.masking,
        "certify": options.certify,
        "An audit": options.audit.minutes,
        "cut_seconds": options.cut_seconds,
        "A list of seeds": len(options.seeds) > 1,
        "A language other than English": language_code(options.language or ENGLISH) != ENGLISH,
    }
    for option, is_given in given.items():
        require(not is_given, f"{option} applies to recordings (data.root=), not to sentences (texts=).")


def _voice(options: BenchOptions) -> Spec:
    check_unused("voice", [options.tts], options.voice)
    return single("voice", options.tts, options.voice)


def _texts(options: BenchOptions) -> Path:
    if options.texts is None:
        raise UserError("Set texts= to a file of sentences, one a line.")
    return options.texts.expanduser()


def _helping_model(options: BenchOptions, option: str, name: str | None) -> ModelSpec | None:
    """A name with a slash is a Whisper model's source."""
    if not name or name == "none":
        return None
    try:
        if "/" in name and name not in options.model:
            component = specs("model", "whisper", {"source": name})[0]
        else:
            component = single("model", name, options.model)
    except UserError as error:
        raise UserError(f"generation.{option}={name}: {error}") from None
    return in_language(ModelSpec(name, component, options.trust_code), ENGLISH)


def _check_engines(options: BenchOptions) -> None:
    """All that we lack at once, since a config of ASDF's usually names several."""
    problems = []
    if options.tts not in builtins("voice") and "type" not in options.voice.get(options.tts, {}):
        problems.append(f'There is no voice "{options.tts}". Set tts= to one of: {", ".join(builtins("voice"))}.')
    known = {*builtins("model"), *options.model}
    lacking = [name for name in options.models if name not in known and not is_path(name, options)]
    if lacking:
        classes = {name: Spec("model", name, name).factory for name in builtins("model")}
        ours = [name for name, found in classes.items() if _is_a_listening_recogniser(found)]
        problems.append(
            f"There is no recogniser {', '.join(lacking)}. Set models= to two or more of: {', '.join(ours)}. Or run "
            f"your own program: model.{lacking[0]}.type=command model.{lacking[0]}.command=PROGRAM."
        )
    require(not problems, "\n".join(problems))


def _is_a_listening_recogniser(factory: object) -> bool:
    return inspect.isclass(factory) and issubclass(factory, Recogniser) and factory.hears
