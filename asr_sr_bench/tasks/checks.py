"""Refusing a user's task or measures before any work, where they could not run or would spoil other figures."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

from asr_sr_bench.common.records import Record
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.measures import Measure
from asr_sr_bench.tasks.base import Task
from asr_sr_bench.tasks.catalog import BUILT_IN_MEASURES, TASK_TYPES
from asr_sr_bench.tasks.description import TaskDescription

_NAME = re.compile(r"[a-z][a-z0-9_]*")
_OF_OUR_COLUMNS = ("_low", "_high", "_count", "_gap", "_dcf")


def check_task(task: type[Task]) -> None:
    """Raise `UserError` for a task that is incomplete, or whose names are taken."""
    if task in TASK_TYPES.values():
        return
    lacking = ", ".join(sorted(task.__abstractmethods__))
    require(not lacking, f"The task {task.__name__} has to define {lacking}.")
    declared: Any = getattr(task, "declared", None)
    require(isinstance(declared, TaskDescription), f"The task {task.__name__} needs declared = TaskDescription(...).")
    _require_plain("task", declared.name)
    require(
        declared.name not in TASK_TYPES,
        f'The task {task.__name__} has the name of the built-in "{declared.name}". Declare it with another name.',
    )
    require(isinstance(declared.shown, tuple | list), f"The task {task.__name__} needs a tuple of measures as shown.")
    for measure in (declared.ranks_by, *declared.shown, *declared.further):
        _check(measure)
    _require_distinct([declared.ranks_by, *declared.shown, *declared.further])


def check_measures(measures: Sequence[Any], task: type[Task] | None) -> None:
    """Raise `UserError` for measures that cannot stand beside those of the task."""
    for measure in measures:
        _check(measure)
        require(
            measure not in BUILT_IN_MEASURES,
            f'The measure "{measure.name}" is built in, and each task that it applies to has it. Leave it out.',
        )
    _require_distinct([*measures, *(task.declared.estimated if task else ())])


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
