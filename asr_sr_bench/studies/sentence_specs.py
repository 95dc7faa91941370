"""Options as typed specs, for the studies that start from a file of sentences."""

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
from asr_sr_bench.options.selection import check_unused, single
from asr_sr_bench.options.specs import ModelSpec, is_path, model_specs, selected
from asr_sr_bench.plugins.components import Spec, builtins, specs
from asr_sr_bench.session.models import in_language
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.transcription import TranscriptionTask

TRANSFORMATIONS = ("homophone", "augmenter", "deletion", "plurality", "tense")
_USUAL_GUIDES: dict[str | None, str] = {"openai/whisper-small": "openai/whisper-base"}
"""By the second opinion. Whoever names another may be offline, or want no other Whisper."""
_OF_RECORDINGS = (
    *("data.root", "defenses", "channels", "crafted_on", "targeted", "group_by", "masking", "certify"),
    *("max_seconds", "cut_seconds", "audit.minutes"),
)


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
        require(
            options.save_audio, "save_audio=false does not apply with texts=: each test is judged from its saved file."
        )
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
        require(not options.measures, "ASDF counts only its own cases. Remove measures=.")
        _refuse_grid_options(options)
        _check_engines(options)
        return cls(options, _recognisers(options), _voice(options), _texts(options), choices[str(options.mutator)])


def _recognisers(options: BenchOptions) -> list[ModelSpec]:
    """The sentences are English, so each recogniser is told that."""
    return [in_language(model, ENGLISH) for model in model_specs(options)]


def _refuse_grid_options(options: BenchOptions) -> None:
    for name in options.changed(*_OF_RECORDINGS):
        raise UserError(f"{name} does not apply with texts=, but only to recordings. Remove {name}= or texts=.")
    require(
        options.task in (None, TranscriptionTask.declared.name),
        "task does not apply with texts=, since sentences only test transcription. Remove task= or texts=.",
    )
    require(len(options.seeds) == 1, "A list of seeds does not apply with texts=. Give one seed.")
    require(language_code(options.language or ENGLISH) == ENGLISH, "texts= takes only English. Remove language=.")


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
    """Name all the voices and recognisers that we lack at once, since a config of ASDF's usually names several."""
    problems = []
    if options.tts not in builtins("voice") and "type" not in options.voice.get(options.tts, {}):
        problems.append(f'There is no voice "{options.tts}". Set tts= to one of: {", ".join(builtins("voice"))}.')
    known = {*builtins("model"), *options.model}
    lacking = [name for name in options.models if name not in known and not is_path(name, options)]
    if lacking:
        every = (Spec("model", name, name) for name in builtins("model"))
        ours = [spec.name for spec in every if spec.is_a(Recogniser) and getattr(spec.factory, "hears", True)]
        problems.append(
            f"There is no recogniser {', '.join(lacking)}. Set models= to two or more of: {', '.join(ours)}. Or run "
            f"your own program: model.{lacking[0]}.type=command model.{lacking[0]}.command=PROGRAM."
        )
    require(not problems, "\n".join(problems))
