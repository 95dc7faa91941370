"""Finding the task and the measures that the options name, and checking those that are a user's own."""

import inspect
import pkgutil
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from asr_sr_bench.components import Given, unknown
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.measures import Measure
from asr_sr_bench.records import Record
from asr_sr_bench.sources import code_digest
from asr_sr_bench.tasks.base import Task
from asr_sr_bench.tasks.catalog import BUILT_IN_MEASURES, TASK_TYPES
from asr_sr_bench.tasks.description import TaskDescription

_NAME = re.compile(r"[a-z][a-z0-9_]*")
_OF_OUR_COLUMNS = ("_low", "_high", "_count", "_gap", "_dcf")


def task_type(name: str) -> type[Task]:
    """A built-in task by its name, or a user's by `module:Class` or as a `Given` class."""
    if name in TASK_TYPES:
        return TASK_TYPES[name]
    if ":" not in name and not isinstance(name, Given):
        raise unknown("task", name, TASK_TYPES)
    task = _imported("task", name)
    require(
        isinstance(task, type) and issubclass(task, Task),
        f"task={name} is no task. Give a class that derives from asr_sr_bench.tasks.base.Task, and not an object.",
    )
    if task in TASK_TYPES.values():
        return task
    lacking = ", ".join(sorted(task.__abstractmethods__))
    require(not lacking, f"task={name} has to define {lacking}.")
    declared: Any = getattr(task, "declared", None)
    require(isinstance(declared, TaskDescription), f"task={name} has to set declared = TaskDescription(...).")
    _require_plain("task", declared.name)
    require(
        declared.name not in TASK_TYPES,
        f'task={name} has the name of the built-in task "{declared.name}". Give it a `declared` with another name.',
    )
    for measure in declared.estimated:
        _check(measure)
    _require_distinct(declared.estimated)
    return task


def own_measures(names: Sequence[str], task: type[Task] | None) -> tuple[Measure, ...]:
    """A user's measures, by `module:name` or as `Given` objects, each with the fingerprint of its code."""
    found = [_imported("measure", name) for name in names]
    for measure in found:
        _check(measure)
        require(
            measure not in BUILT_IN_MEASURES,
            f'The measure "{measure.name}" is built in, and each task that it applies to has it. Leave it out.',
        )
    _require_distinct([*found, *(task.declared.estimated if task else ())])
    return tuple(replace(measure, fingerprint=code_digest(measure.count)) for measure in dict.fromkeys(found))


def _imported(kind: str, name: str) -> Any:
    if isinstance(name, Given):
        return name.thing
    require(":" in name, f'The {kind} "{name}" cannot be imported. Name one of your own as module:name.')
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f'Cannot import the {kind} "{name}": {error}.') from error


def _check(measure: Any) -> None:
    if not isinstance(measure, Measure):
        what = getattr(measure, "__name__", type(measure).__name__)
        raise UserError(f'{what} is no measure. Write one as Measure("a_name", function), with asr_sr_bench.measures.')
    if any(measure == built_in and measure.count is built_in.count for built_in in BUILT_IN_MEASURES):
        return
    name = measure.name
    _require_plain("measure", name)
    taken = {*Record.__annotations__, *(column for m in BUILT_IN_MEASURES for column in (*m.headings, *m.columns))}
    require(
        taken.isdisjoint(measure.headings)
        and name not in {built_in.name for built_in in BUILT_IN_MEASURES}
        and not name.startswith("list_")
        and not name.endswith(_OF_OUR_COLUMNS),
        f'The columns of the measure "{name}" could be taken for built-in ones. Give it another name.',
    )
    require(
        callable(measure.count) and _takes_one_argument(measure.count),
        f'The measure "{name}" needs a function of one argument, an Attempt, as its count.',
    )
    require(
        measure.phrase.count("{}") == 1 and not {"{", "}"} & set(measure.phrase.replace("{}", "")),
        f'The phrase of the measure "{name}" needs one {{}}, where the figure goes, and no other braces.',
    )


def _takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    return True


def _require_plain(kind: str, name: object) -> None:
    require(
        isinstance(name, str) and _NAME.fullmatch(name),
        f"The {kind} {name!r} needs a name of lower-case letters, digits and _, since tables and limits use it.",
    )


def _require_distinct(measures: Sequence[Measure]) -> None:
    counts: dict[str, object] = {}
    for measure in measures:
        require(
            counts.setdefault(measure.name, measure.count) is measure.count,
            f'Two measures have the name "{measure.name}". Give one of them another.',
        )
