"""Finding the task and the measures that the options name, which may be a user's own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from asr_sr_bench.errors import require
from asr_sr_bench.measures import Measure
from asr_sr_bench.plugins.components import Given, imported, unknown
from asr_sr_bench.plugins.fingerprints import code_digest
from asr_sr_bench.tasks.base import Task
from asr_sr_bench.tasks.catalog import TASK_TYPES
from asr_sr_bench.tasks.checks import check_measures, check_task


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
    check_task(task)
    return task


def own_measures(names: Sequence[str], task: type[Task] | None) -> tuple[Measure, ...]:
    """A user's measures, by `module:name` or as `Given` objects, each with the fingerprint of its code."""
    found = [_imported("measure", name) for name in names]
    check_measures(found, task)
    return tuple(replace(measure, fingerprint=code_digest(measure.count)) for measure in dict.fromkeys(found))


def _imported(kind: str, name: str) -> Any:
    if isinstance(name, Given):
        return name.thing
    require(":" in name, f'The {kind} "{name}" cannot be imported. Name one of your own as module:name.')
    return imported(kind, name)
