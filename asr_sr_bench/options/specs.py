"""The models and the grid that the options name, checked and not yet loaded."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from asr_sr_bench.checkpoints.fine_tuned import FOLDER, FineTuned
from asr_sr_bench.common.languages import language_code
from asr_sr_bench.errors import require
from asr_sr_bench.measures import Measure
from asr_sr_bench.options.own_tasks import own_measures, task_type
from asr_sr_bench.options.schema import BenchOptions, CommonOptions
from asr_sr_bench.options.selection import Combination, check_unused, combinations, named
from asr_sr_bench.plugins.components import Kind, Spec, builtins
from asr_sr_bench.tasks.base import Task
from asr_sr_bench.tasks.trials import TrialsTask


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

    @property
    def trained(self) -> tuple[FineTuned, Path] | None:
        """The record and the folder of a fine-tuned or hardened model, if the path leads to one."""
        if self.component and self.path is None:
            return None
        path = Path(self.path or self.name).expanduser()
        found = ((FineTuned.find(folder), folder) for folder in (path, path / FOLDER))
        return next(((record, folder) for record, folder in found if record), None)

    @property
    def resolved(self) -> Spec | None:
        """`component`, or else the component that a fine-tuned or hardened model's folder stands for."""
        if self.component or self.trained is None:
            return self.component
        record, folder = self.trained
        return record.spec(folder, self.trusted, self.trust_code)


@dataclass(frozen=True)
class GridSpec:
    """The options of a grid, with what they name. Any other option is read from `options` where it is used.

    Attributes:
        crafted_on: each a model, or the models of an ensemble.
    """

    options: BenchOptions
    models: list[ModelSpec]
    attacks: list[Spec]
    defenses: list[Combination]
    channels: list[Combination]
    crafted_on: list[list[ModelSpec]]
    task: type[Task] | None
    language: str | None
    measures: Sequence[Measure]

    @classmethod
    def of(cls, options: BenchOptions) -> Self:
        for name in ("models", "attacks", "defenses", "channels", "modes"):
            require(getattr(options, name), f"{name} is empty. Name at least one; see --help.")
        attacks = selected("attack", options.attacks, options.attack)
        defenses = _mixes("defense", options.defenses, options.defense)
        channels = _mixes("channel", options.channels, options.channel)
        transfers = "transfer" in options.modes
        require(options.crafted_on or not transfers, "modes=transfer needs models to craft on: crafted_on=.")
        task = task_type(options.task) if options.task else None
        if options.data.trials:
            task = task or TrialsTask
        if options.data.trials or options.data.dev_trials:
            require(task and issubclass(task, TrialsTask), "A trial list needs task=trials.")
        language = options.language and language_code(options.language)
        models = model_specs(options)
        crafted_on = [_surrogates(options, entry) for entry in dict.fromkeys(options.crafted_on)]
        measures = own_measures(options.measures, task)
        return cls(options, models, attacks, defenses, channels, crafted_on, task, language, measures)

    @property
    def modes(self) -> Sequence[str]:
        """The modes to run. With models to craft on, that is transfer alone, unless `modes` names it among others."""
        if self.crafted_on and "transfer" not in self.options.modes:
            return ["transfer"]
        return list(dict.fromkeys(self.options.modes))

    @property
    def size(self) -> int:
        """About how many cells it has."""
        axes = len(self.models), len(self.attacks), len(self.defenses), len(self.channels), len(self.options.seeds)
        return math.prod(axes) * (len(self.modes) + len(self.crafted_on[1:]))

    def with_options(self, **values: Any) -> Self:
        """The same grid with other values of options that name no part, such as `limit`."""
        return replace(self, options=self.options.model_copy(update=values))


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
    entries = (*options.model.values(), *options.defense.values())
    trusted = tuple(str(entry.get(key)) for entry in entries for key in ("type", "source"))
    found = []
    for name in dict.fromkeys(names or options.models):
        source = options.model.get(name, {}).get("type")
        if isinstance(source, str) and ":" not in source and is_path(source, options):
            found.append(ModelSpec(name, None, options.trust_code, trusted, Path(source)))
            continue
        components = [None] if is_path(name, options) else named("model", name, options.model)
        found += [ModelSpec(name, component, options.trust_code, trusted) for component in components]
    return found
