"""Options as typed specs. This is where every option is read, and planners see nothing else."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from asr_sr_bench.components import Kind, Spec, builtins, specs
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.experiment.options import (
    AsdfOptions,
    BenchOptions,
    CommonOptions,
    DataOptions,
    EnrollmentOptions,
    GenerationOptions,
    Mode,
    WandbOptions,
)
from asr_sr_bench.experiment.selection import NO_DEFENSE, Combination, check_unused, combinations, named, single
from asr_sr_bench.metrics.text import ENGLISH, language_code
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.results.gate import GateSpec, Limit
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.voting import Certifying

TRANSFORMATIONS = ("homophone", "augmenter", "deletion", "plurality", "tense")


@dataclass(frozen=True)
class Setup:
    """How a command is carried out. None of it can change a result.

    Attributes:
        recorded: all options as plain data, for config.yaml and W&B.
    """

    command: str
    out: Path
    dry_run: bool
    trainer: Mapping[str, Any]
    wandb: WandbOptions
    workers: int
    save_report: bool
    recorded: dict[str, Any]
    group_by: Sequence[str] = ()
    gate: GateSpec | None = None

    @classmethod
    def of(cls, options: CommonOptions) -> Self:
        corpus = options.data.root.resolve().name if options.data.root else None
        names = {"name": options.wandb.name or options.out.resolve().name, "group": options.wandb.group or corpus}
        return cls(
            options.command,
            options.out,
            options.dry_run,
            options.trainer,
            options.wandb.model_copy(update=names),
            options.data.workers,
            isinstance(options, BenchOptions) and options.save_report,
            options.as_data(),
            options.group_by if isinstance(options, BenchOptions) else (),
            _gate(options) if isinstance(options, BenchOptions) else None,
        )


@dataclass(frozen=True)
class ModelSpec:
    """Attributes:
    component: None if `name` is the path of a checkpoint or of a model's folder.
    trusted: the classes that a checkpoint may name.
    path: of such a model, if it has a name of its own.
    """

    name: str
    component: Spec | None
    trust_code: bool
    trusted: tuple[str, ...] = ()
    path: Path | None = None


@dataclass(frozen=True)
class TestSetSpec:
    data: DataOptions
    task: str | None
    limit: int | None
    max_seconds: float | None
    test_on: Literal["unseen", "test_split"]
    enrollment: EnrollmentOptions
    language: str | None = None
    cut_seconds: float | None = None


@dataclass(frozen=True)
class GridSpec:
    """Attributes:
    aims: one for each seed.
    crafted_on: each a model, or the models of an ensemble.
    """

    models: list[ModelSpec]
    attacks: list[Spec]
    defenses: list[Combination]
    channels: list[Combination]
    modes: list[Mode]
    crafted_on: list[list[ModelSpec]]
    test_set: TestSetSpec
    aims: list[Aim]
    max_queries: int | None
    judge_draws: int
    channel_draws: int | None
    masking: bool
    batch_size: int
    save_audio: bool
    certifying: Certifying | None

    @classmethod
    def of(cls, options: BenchOptions) -> Self:
        for name in ("models", "attacks", "defenses", "channels", "modes"):
            require(getattr(options, name), f"{name} is empty. Name at least one; see --help.")
        attacks, modes = _selected("attack", options.attacks, options.attack), list(dict.fromkeys(options.modes))
        defenses, channels = (
            _mixes("defense", options.defenses, options.defense),
            _mixes("channel", options.channels, options.channel),
        )
        require(options.crafted_on or "transfer" not in modes, "modes=transfer needs models to craft on: crafted_on=.")
        task = options.task or ("trials" if options.data.trials else None)
        require(
            task == "trials" or not (options.data.trials or options.data.dev_trials), "A trial list needs task=trials."
        )
        require(task == "trials" or options.enrollment.far is None, "enrollment.far applies to task=trials alone.")
        language = options.language and language_code(options.language)
        return cls(
            _models(options),
            attacks,
            defenses,
            channels,
            ["transfer"] if options.crafted_on and "transfer" not in modes else modes,
            [_surrogates(options, entry) for entry in dict.fromkeys(options.crafted_on)],
            TestSetSpec(
                options.data,
                task,
                options.limit,
                options.max_seconds,
                options.test_on,
                options.enrollment,
                language,
                options.cut_seconds,
            ),
            [Aim(options.targeted, options.target, options.wer_threshold, seed) for seed in options.seeds],
            options.max_queries,
            options.judge_draws,
            options.channel_draws,
            options.masking,
            options.batch_size,
            options.save_audio,
            Certifying(**options.certificate.model_dump()) if options.certify else None,
        )


@dataclass(frozen=True)
class AuditSpec:
    """Attributes:
    grid: the attacks and channels to choose from. Its limit caps each part's.
    """

    grid: GridSpec
    minutes: float
    certifying: Certifying

    @classmethod
    def of(cls, options: BenchOptions) -> Self:
        require(options.data.root and options.models, "An audit needs a model and recordings: models= and data.root=.")
        grid = GridSpec.of(options)
        require(
            len(grid.models) == len(grid.defenses) == len(grid.aims) == 1
            and not (options.crafted_on or options.targeted),
            "An audit is of one model, with at most one defense and one seed, and with no target or crafted_on.",
        )
        assert options.audit.minutes
        return cls(grid, options.audit.minutes, Certifying(**options.certificate.model_dump()))


_USUAL_GUIDES: dict[str | None, str] = {"openai/whisper-small": "openai/whisper-base"}
"""By the second opinion. Whoever names another may be offline, or want no other Whisper."""


@dataclass(frozen=True)
class GenerationSpec:
    """Attributes:
    guide_is_default: whether nobody asked for the guide, so that a run that cannot have it goes on without.
    """

    models: list[ModelSpec]
    searchers: list[Spec]
    voice: Spec
    second_opinion: ModelSpec | None
    guide: ModelSpec | None
    guide_is_default: bool
    texts: Path
    limit: int | None
    aim: Aim
    max_queries: int | None
    generation: GenerationOptions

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
            _models(options),
            _selected("attack", options.attacks, options.attack),
            _voice(options),
            _helping_model(options, "second_opinion", own.second_opinion),
            _helping_model(options, "guide", own.guide or _USUAL_GUIDES.get(own.second_opinion)),
            own.guide is None,
            _texts(options),
            options.limit,
            Aim(wer_threshold=options.wer_threshold, seed=options.seeds[0]),
            options.max_queries,
            options.generation,
        )


@dataclass(frozen=True)
class AsdfSpec:
    models: list[ModelSpec]
    voice: Spec
    texts: Path
    limit: int | None
    transformations: tuple[str, ...]
    seed: int
    save_audio: bool
    asdf: AsdfOptions

    @classmethod
    def of(cls, options: BenchOptions) -> Self:
        choices = {**{name: (name,) for name in TRANSFORMATIONS}, "all": TRANSFORMATIONS, "none": ()}
        require(options.mutator in choices, f'Unknown mutator "{options.mutator}". Choose from: {", ".join(choices)}.')
        require(set(options.defenses) <= {NO_DEFENSE}, "ASDF tests recognisers as they are. Remove defenses=.")
        _refuse_grid_options(options)
        _check_engines(options)
        return cls(
            _models(options),
            _voice(options),
            _texts(options),
            options.limit,
            choices[str(options.mutator)],
            options.seeds[0],
            options.save_audio,
            options.asdf,
        )


def _mixes(kind: Kind, entries: list[str], given: Mapping[str, Mapping[str, Any]]) -> list[Combination]:
    mixes = [mix for entry in dict.fromkeys(entries) for mix in combinations(entry, given, kind)]
    check_unused(kind, entries, given)
    return mixes


def _surrogates(options: BenchOptions, entry: str) -> list[ModelSpec]:
    names = [entry] if Path(entry).expanduser().exists() else [name.strip() for name in entry.split("+")]
    found = _models(options, names)
    require(len(found) == len(set(names)), f"crafted_on={entry} takes no sweep. Give its parameters single values.")
    return found


def _gate(options: BenchOptions) -> GateSpec | None:
    gate = options.gate
    if gate.baseline is None and not gate.require:
        return None
    require(not options.compare, "A gate judges one run. Remove compare=, and give the other run as gate.baseline=.")
    return GateSpec(
        gate.baseline and gate.baseline.expanduser(), gate.tolerance, [Limit.of(text) for text in gate.require]
    )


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


def _selected(kind: Kind, names: list[str], given: Mapping[str, Mapping[str, Any]]) -> list[Spec]:
    check_unused(kind, names, given)
    return [spec for name in dict.fromkeys(names) for spec in named(kind, name, given)]


def _voice(options: BenchOptions) -> Spec:
    check_unused("voice", [options.tts], options.voice)
    return single("voice", options.tts, options.voice)


def _texts(options: BenchOptions) -> Path:
    if options.texts is None:
        raise UserError("Set texts= to a file of sentences, one a line.")
    return options.texts.expanduser()


def _is_path(name: str, options: CommonOptions) -> bool:
    path = Path(name).expanduser()
    return name not in {*builtins("model"), *options.model} and bool(path.exists() or path.suffix or "/" in name)


def _models(options: CommonOptions, names: Sequence[str] = ()) -> list[ModelSpec]:
    check_unused("model", options.models, options.model)
    trusted = tuple(str(entry.get("type")) for entry in (*options.model.values(), *options.defense.values()))
    found = []
    for name in dict.fromkeys(names or options.models):
        source = options.model.get(name, {}).get("type")
        if isinstance(source, str) and ":" not in source and _is_path(source, options):
            found.append(ModelSpec(name, None, options.trust_code, trusted, Path(source)))
            continue
        components = [None] if _is_path(name, options) else named("model", name, options.model)
        found += [ModelSpec(name, component, options.trust_code, trusted) for component in components]
    return found


def _helping_model(options: BenchOptions, option: str, name: str | None) -> ModelSpec | None:
    """A name with a slash is a Whisper model's source."""
    if not name or name == "none":
        return None
    try:
        is_source = "/" in name and name not in options.model
        component = (
            specs("model", "whisper", {"source": name})[0] if is_source else single("model", name, options.model)
        )
    except UserError as error:
        raise UserError(f"generation.{option}={name}: {error}") from None
    return ModelSpec(name, component, options.trust_code)


def _check_engines(options: BenchOptions) -> None:
    """All that we lack at once, since a config of ASDF's usually names several."""
    problems = []
    if options.tts not in builtins("voice") and "type" not in options.voice.get(options.tts, {}):
        problems.append(f'There is no voice "{options.tts}". Set tts= to one of: {", ".join(builtins("voice"))}.')
    known = {*builtins("model"), *options.model}
    lacking = [name for name in options.models if name not in known and not _is_path(name, options)]
    if lacking:
        classes = {name: Spec("model", name, name).factory for name in builtins("model")}
        ours = [name for name, found in classes.items() if inspect.isclass(found) and issubclass(found, Recogniser)]
        problems.append(
            f"There is no recogniser {', '.join(lacking)}. Set models= to two or more of: {', '.join(ours)}. Or run "
            f"your own program: model.{lacking[0]}.type=command model.{lacking[0]}.command=PROGRAM."
        )
    require(not problems, "\n".join(problems))
