"""Specs: checked options, with what is worked out from them. An option that is only passed on has no field here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from asr_sr_bench.common.languages import language_code
from asr_sr_bench.errors import require
from asr_sr_bench.measures import Measure
from asr_sr_bench.options.gate_spec import gate_spec
from asr_sr_bench.options.own_tasks import own_measures, task_type
from asr_sr_bench.options.schema import (
    BenchOptions,
    CommonOptions,
    DataOptions,
    EnrollmentOptions,
    WandbOptions,
)
from asr_sr_bench.options.selection import Combination, check_unused, combinations, named
from asr_sr_bench.pipeline.voting import Certifying
from asr_sr_bench.plugins.components import Kind, Spec, builtins
from asr_sr_bench.results.gate import GateSpec
from asr_sr_bench.tasks.base import Aim, Task
from asr_sr_bench.tasks.trials import TrialsTask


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
    option_help: str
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
            "\n".join(options.help_lines()),
            options.group_by if isinstance(options, BenchOptions) else (),
            gate_spec(options) if isinstance(options, BenchOptions) else None,
        )


@dataclass(frozen=True)
class ModelSpec:
    """A model that is named, and not yet loaded.

    Attributes:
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
    """Which utterances are tested, and for which task. An audit changes `limit` from one stage to the next."""

    options: BenchOptions
    task: type[Task] | None
    limit: int | None
    language: str | None

    @property
    def data(self) -> DataOptions:
        return self.options.data

    @property
    def enrollment(self) -> EnrollmentOptions:
        return self.options.enrollment


@dataclass(frozen=True)
class GridSpec:
    """The options of a grid, with the components that they name.

    Attributes:
        aims: one for each seed.
        crafted_on: each a model, or the models of an ensemble.
    """

    options: BenchOptions
    models: list[ModelSpec]
    attacks: list[Spec]
    defenses: list[Combination]
    channels: list[Combination]
    modes: Sequence[str]
    crafted_on: list[list[ModelSpec]]
    test_set: TestSetSpec
    aims: list[Aim]
    certifying: Certifying | None
    measures: Sequence[Measure]

    @classmethod
    def of(cls, options: BenchOptions) -> Self:
        for name in ("models", "attacks", "defenses", "channels", "modes"):
            require(getattr(options, name), f"{name} is empty. Name at least one; see --help.")
        attacks, modes = selected("attack", options.attacks, options.attack), list(dict.fromkeys(options.modes))
        defenses, channels = (
            _mixes("defense", options.defenses, options.defense),
            _mixes("channel", options.channels, options.channel),
        )
        require(options.crafted_on or "transfer" not in modes, "modes=transfer needs models to craft on: crafted_on=.")
        task = task_type(options.task) if options.task else None
        if options.data.trials:
            task = task or TrialsTask
        if options.data.trials or options.data.dev_trials:
            require(task and issubclass(task, TrialsTask), "A trial list needs task=trials.")
        require(
            options.enrollment.far is None or options.enrollment.threshold is None,
            "enrollment.far and enrollment.threshold both set the threshold. Give one of them.",
        )
        language = options.language and language_code(options.language)
        return cls(
            options,
            model_specs(options),
            attacks,
            defenses,
            channels,
            ["transfer"] if options.crafted_on and "transfer" not in modes else modes,
            [_surrogates(options, entry) for entry in dict.fromkeys(options.crafted_on)],
            TestSetSpec(options, task, options.limit, language),
            [Aim(options.targeted, options.target, options.wer_threshold, seed) for seed in options.seeds],
            Certifying(**options.certificate.model_dump()) if options.certify else None,
            own_measures(options.measures, task),
        )


@dataclass(frozen=True)
class AuditSpec:
    """The options of an audit.

    Attributes:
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


def _mixes(kind: Kind, entries: list[str], given: Mapping[str, Mapping[str, Any]]) -> list[Combination]:
    mixes = [mix for entry in dict.fromkeys(entries) for mix in combinations(entry, given, kind)]
    check_unused(kind, entries, given)
    return mixes


def _surrogates(options: BenchOptions, entry: str) -> list[ModelSpec]:
    names = [entry] if Path(entry).expanduser().exists() else [name.strip() for name in entry.split("+")]
    found = model_specs(options, names)
    require(len(found) == len(set(names)), f"crafted_on={entry} takes no sweep. Give its parameters single values.")
    return found


def selected(kind: Kind, names: list[str], given: Mapping[str, Mapping[str, Any]]) -> list[Spec]:
    check_unused(kind, names, given)
    return [spec for name in dict.fromkeys(names) for spec in named(kind, name, given)]


def is_path(name: str, options: CommonOptions) -> bool:
    path = Path(name).expanduser()
    return name not in {*builtins("model"), *options.model} and bool(path.exists() or path.suffix or "/" in name)


def model_specs(options: CommonOptions, names: Sequence[str] = ()) -> list[ModelSpec]:
    check_unused("model", options.models, options.model)
    trusted = tuple(str(entry.get("type")) for entry in (*options.model.values(), *options.defense.values()))
    found = []
    for name in dict.fromkeys(names or options.models):
        source = options.model.get(name, {}).get("type")
        if isinstance(source, str) and ":" not in source and is_path(source, options):
            found.append(ModelSpec(name, None, options.trust_code, trusted, Path(source)))
            continue
        components = [None] if is_path(name, options) else named("model", name, options.model)
        found += [ModelSpec(name, component, options.trust_code, trusted) for component in components]
    return found
