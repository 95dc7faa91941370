"""Options and results with nothing left of their corpus or their machine, for a service outside it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

from asr_sr_bench.common.records import Row
from asr_sr_bench.decision import REJECT
from asr_sr_bench.measures.labels import kind_of, spoof_label
from asr_sr_bench.metrics.lapses import without_words
from asr_sr_bench.plugins.components import Kind, builtins, config_texts
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.checks import Check, Gate
from asr_sr_bench.results.groups import UNKNOWN
from asr_sr_bench.results.pairing import CLAIMS
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.tasks.catalog import TASKS

WITHHELD = "(withheld)"

_KINDS = get_args(Kind)
_UNTYPED_GROUPS = (*_KINDS, "trainer")  # the command line leaves their numbers as text
_NAMES_PARTS = ("models", "attacks", "defenses", "channels", "crafted_on", "tts", "adversarial", "augment", "type")
_NAMES_PEOPLE = ("speaker", "speakers")  # often by number
_NUMBER = re.compile(r"[-+]?\d{0,7}\.?\d+(e[-+]?\d+)?|true|false|null", re.IGNORECASE)
_WORD = re.compile(r"[\w/-]+(?:\.[\w/-]+)*")
_PLAIN_NAME = re.compile(r"[\w-]+")
_KEEPS_ITS_MEANING = ("", REJECT, UNKNOWN)


class Anonymiser:
    """Lets through numbers, the names of parts and the words of our own configs. Any other text gets a stand-in.

    Args:
        options: a command's, as plain data. The names under which they define parts count as public.
        option_help: the command's options as --help lists them. Their defaults and choices count as public.

    >>> Anonymiser({}).options({"models": ["whisper", "runs/ann.ckpt"], "target": "call ann", "limit": 4})
    {'models': ['whisper', 'model 1'], 'target': '(withheld)', 'limit': 4}
    """

    def __init__(self, options: Mapping[str, Any], option_help: str = "") -> None:
        parts = [name for kind in _KINDS for name in (*builtins(kind), *options.get(kind, ()))]
        self._public = {"none", *TASKS, *filter(_PLAIN_NAME.fullmatch, parts)}
        self._words = _shipped_words(option_help)
        self._stand_ins: dict[str, dict[str, str]] = defaultdict(dict)

    def is_public(self, name: str) -> bool:
        """Whether `name` is a task's, a part's, or a combination of parts such as "qt+lpf"."""
        return all(part.strip() in self._public for part in re.split("[+/]", name))

    def options(self, options: Mapping[str, Any], path: tuple[str, ...] = ()) -> dict[str, Any]:
        """Nested options, each with its value if that is public."""
        return {name: self._option(value, (*path, name)) for name, value in options.items()}

    def run(self, run: Run, out: Path) -> Run:
        """The same figures, as a run in the folder `out` that has no audio."""
        texts = _numbered(run.results)
        left_out = [f"{len(run.left_out)} left out, for reasons that the run's folder gives"] if run.left_out else []
        results = [self._result(result, texts) for result in run.results]
        cells = {result.cell.key: result.cell for result in results}
        return Run(out, results, left_out, run.gate and _gate(run.gate, cells, texts))

    def result(self, result: CellResult) -> CellResult:
        """One cell's figures. Its utterances and speakers are numbered by themselves, and not as in `run`."""
        return self._result(result, _numbered([result]))

    def _option(self, value: Any, path: tuple[str, ...]) -> Any:
        if isinstance(value, Mapping):
            return self.options(value, path)
        if isinstance(value, list | tuple):
            return [self._option(item, path) for item in value]
        if value is None:
            return None
        if path[-1] in _NAMES_PEOPLE and path[0] in _KINDS:
            return WITHHELD
        if not isinstance(value, str) or (path[0] in _UNTYPED_GROUPS and _NUMBER.fullmatch(value)):
            return value
        if path in (("models",), ("crafted_on",)):
            return self._model(value)
        if path[-1] in _NAMES_PARTS and self.is_public(value):
            return value
        return value if value in self._words[path[-1]] else WITHHELD

    def _model(self, name: str) -> str:
        return name if not name or self.is_public(name) else self._stand_in("model", name)

    def _stand_in(self, kind: str, text: str) -> str:
        known = self._stand_ins[kind]
        return known.setdefault(text, f"{kind} {len(known) + 1}")

    def _parameter(self, name: str, value: Any) -> Any:
        """Values that are withheld stay different from each other, or a sweep's cells would merge."""
        path = tuple(name.split("."))
        public = self._option(value, path)
        return self._stand_in(path[-1], str(value)) if WITHHELD in str(public) else public

    def _cell(self, cell: Cell, texts: Mapping[str, str]) -> Cell:
        about = {
            item: {column: _group(column, facts[column], texts) for column in _shown(cell) if column in facts}
            for item, facts in cell.about.items()
        }
        return replace(
            cell,
            model=self._model(cell.model),
            crafted_on=self._model(cell.crafted_on),
            params={name: self._parameter(name, value) for name, value in cell.params.items()},
            items=dict.fromkeys(cell.items, ""),
            traits=replace(cell.traits, note=""),
            about=about,
            key_terms=(),
        )

    def _result(self, result: CellResult, texts: Mapping[str, str]) -> CellResult:
        cell = self._cell(result.cell, texts)
        records: list[Any] = [_record(dict(record), texts) for record in result.records]
        row = {name: value if _is_figure(value) or name == "flags" else None for name, value in result.row.items()}
        spoofs = {_kind(kind, texts): own for kind, own in result.spoofs.items()}
        row |= {name: _kind(kind, texts) for name, kind in result.row.items() if name.endswith("_kind")}
        return replace(result, cell=cell, records=records, row=row | cell.columns, spoofs=spoofs)


def _gate(gate: Gate, cells: Mapping[str, Cell], texts: Mapping[str, str]) -> Gate:
    """With each check's outcome and figures alone. Of all that they are named by, only a kind of spoof is private."""
    checks = []
    for check in gate.checks:
        if check.figure is None:
            checks.append(Check("", check.name, check.outcome, ""))
            continue
        cell, measure = cells[check.figure.cell.key], check.figure.measure
        if measure.kind:
            of_all_kinds = next(each for each in cell.declared.estimated if each.name == measure.name)
            measure = of_all_kinds.of_kind(_kind(measure.kind, texts))
        figure = replace(check.figure, cell=cell, measure=measure, examples=())
        checks.append(Check("", figure.title, check.outcome, "", (), figure, check.comparison))
    return Gate(checks, requirements=gate.requirements)


def _kind(kind: str, texts: Mapping[str, str]) -> str:
    return kind_of(texts[spoof_label(kind)])


def _is_figure(value: Any) -> bool:
    return isinstance(value, int | float)


def _record(record: Row, texts: Mapping[str, str]) -> Row:
    stand_ins = {name: texts.get(value) for name, value in record.items() if isinstance(value, str)}
    figures = {name: value if _is_figure(value) else None for name, value in record.items()}
    if "claimed_speaker" in record:  # a paired test has to know which trials share a recording
        stand_ins["id"] = CLAIMS.join(texts[side] for side in record["id"].split(CLAIMS, 1))
    lapses = {name: without_words(record[name]) for name in ("clean_lapses", "lapses") if name in record}
    return figures | stand_ins | lapses | {"source": None, "audio": None}


def _shown(cell: Cell) -> tuple[str, ...]:
    return ("speaker", *cell.group_by)


def _group(column: str, value: str, texts: Mapping[str, str]) -> str:
    """Names that differ only by case are one group, unless they are speakers'."""
    return texts[value if column == "speaker" else value.casefold()]


def _numbered(results: Sequence[CellResult]) -> dict[str, str]:
    """A number for each text. They sort as the texts do, so that seeded resampling gives the same intervals."""
    found = {value for r in results for record in r.records for value in record.values() if isinstance(value, str)}
    for cell in {(id(r.cell.about), *r.cell.group_by): r.cell for r in results}.values():
        values = {facts[column] for facts in cell.about.values() for column in _shown(cell) if column in facts}
        found |= values | {value.casefold() for value in values}
    found |= {side for text in found for side in text.split(CLAIMS, 1)}
    found |= {spoof_label(kind) for result in results for kind in result.spoofs}
    width = len(str(len(found)))
    numbers = {text: f"#{place:0{width}}" for place, text in enumerate(sorted(found), 1)}
    numbers |= {text: spoof_label(number) for text, number in numbers.items() if kind_of(text)}
    return numbers | {text: text for text in _KEEPS_ITS_MEANING}


@cache
def _shipped_words(option_help: str) -> Mapping[str, set[str]]:
    """By an option's last name, the words on its lines in our configs: its values, and the choices in its comment."""
    folders: list[tuple[str, ...]] = [("preset", "bench"), ("preset", "train"), *((kind,) for kind in _KINDS)]
    words: dict[str, set[str]] = defaultdict(set)
    for text in [option_help, *(text for folder in folders for text in config_texts(*folder).values())]:
        for name, rest in re.findall(r"(\w+):(?=(.*))", text):
            words[name].update(_WORD.findall(rest))
    return words
