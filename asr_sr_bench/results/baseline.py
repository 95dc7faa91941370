"""Finding, for each cell, the one of an earlier run that asked the same question of another model."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import yaml

from asr_sr_bench.checkpoints import omitted
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.grouping import UNDEFENDED, exposed
from asr_sr_bench.results.run import load_run
from asr_sr_bench.results.summary import CellResult

THRESHOLD = "enrollment.threshold"
_RECORDED = re.compile(r"channel\..*source")
_EXACT = "exact_gradients"
"""Only a cell whose search approximated has this parameter."""
_MAY_DIFFER = ("model.", "masking", _EXACT)
_LOSS = "another version of the loss"
"""Starts the name of a term. Before store format 3, which has terms, every model had its first loss."""


class Baseline:
    """An earlier run, which a gate holds a new one to. It is scored by the new run's `key_terms`.

    Attributes:
        results: its cells that count: all, or those of the one model that the new run's succeed.
        models: the names of the models in those.
    """

    def __init__(self, folder: Path, succeeds: str | None, key_terms: Sequence[str] = ()) -> None:
        every = load_run(folder, key_terms=key_terms).results
        self.out = folder
        self.results = [result for result in every if succeeds in (None, result.cell.model, result.cell.label("model"))]
        self.models = _models(self.results)
        require(
            self.results or succeeds is None,
            f"gate.succeeds={succeeds}, but the baseline's models are {', '.join(_models(every))}.",
        )

    def match(self, cell: Cell) -> CellResult:
        """Its cell that differs from this one in the model alone. Raises `UserError` with the reason if it has none."""
        model = self._succeeded_by(cell)
        alike = [r for r in self.results if r.cell.label("model") == model and _same_question(cell, r.cell)]
        if not alike:
            raise self.refusal(cell, "it has no such cell. Run the baseline with the same options")
        nearest = min(alike, key=lambda result: len(self._differences(cell, result.cell)))
        problem = self._problem(cell, nearest)
        if problem:
            raise self.refusal(cell, problem)
        return nearest

    def require_same_recordings(self, before: CellResult, now: CellResult, out: Path) -> None:
        """A cell from before store format 3 has no digest of its channel's recordings, so what it heard must tell.

        Rooms, and noises with several microphones, were then read in another way. `out` is the new run's folder.
        """
        recorded = [name for name, value in now.cell.params.items() if _RECORDED.fullmatch(name) and value]
        if before.cell.traits.terms is not None or not recorded or not exposed(now):
            return
        earlier = before.by_item
        for item, record in now.by_item.items():
            old, new = self.out / (earlier[item].get("audio") or ""), out / (record.get("audio") or "")
            same = "room" not in now.cell.channel  # as far as can be told without the audio
            if old.is_file() and new.is_file():
                same = _sound_alike(old, new)
            if not same:
                raise self.refusal(now.cell, f"it heard other audio from {recorded[0]}. Run its command again")

    def refusal(self, cell: Cell, problem: str) -> UserError:
        return UserError(f"gate.baseline={self.out} is not comparable. For {cell.name}, {problem}.")

    def terms(self, cell: Cell) -> Mapping[str, Any]:
        """The terms of one of its cells. Before store format 3 a cell had none, and the run's options hold most."""
        return self._recorded_enrollment if cell.traits.terms is None else cell.traits.terms

    @cached_property
    def _recorded_enrollment(self) -> dict[str, Any]:
        for path in (self.out / "config.bench.yaml", self.out / "config.yaml"):
            if path.exists():
                options = yaml.safe_load(path.read_bytes()).get("enrollment", {})
                return {f"enrollment.{name}": value for name, value in ({"far": None} | options).items()}
        return {}

    def _succeeded_by(self, cell: Cell) -> str:
        name = cell.label("model")
        if len(self.models) == 1:
            return self.models[0]
        require(
            name in self.models,
            f'gate.baseline={self.out} has the models {", ".join(self.models)}, and none is named "{name}". '
            f"Say which one it succeeds, as in gate.succeeds={self.models[0]}.",
        )
        return name

    def _differences(self, cell: Cell, earlier: Cell) -> list[str]:
        mine, theirs = _settings(cell), _settings(earlier)
        found, one_is_randomized = [], ("judge_draws" in mine) != ("judge_draws" in theirs)
        # A model may have no approximation, so an exact search may follow an approximate one, but not the reverse.
        if _EXACT in cell.params and _EXACT not in earlier.params:
            found.append(_contrast(_EXACT, "true", "false"))
        for name in mine | theirs:
            before = theirs.get(name, _meant_by_absence(name))
            if mine.get(name) != before and not (name == "judge_draws" and one_is_randomized):
                found.append(_contrast(name, before, mine.get(name)))
        terms = self.terms(earlier)
        if earlier.traits.terms is None:
            found += [name for name, value in (cell.traits.terms or {}).items() if name.startswith(_LOSS) and value > 1]
        for name, value in (cell.traits.terms or {}).items():
            if name in terms and value != terms[name] and _matters(name, cell, (value, terms[name])):
                found.append(_contrast(name, terms[name], value))
        return found

    def _problem(self, cell: Cell, earlier: CellResult) -> str | None:
        differences = self._differences(cell, earlier.cell)
        if differences:
            return "it has " + ", and ".join(differences)
        lacking = len(cell.items.keys() - earlier.cell.items.keys())
        if lacking:
            return f"it lacks {lacking} of the {len(cell.items)} utterances, or has other audio or labels for them"
        unscored = {item for item, record in earlier.by_item.items() if record.get("set_aside")}
        if earlier.cell.items.keys() - unscored - cell.items.keys():
            return f"it has {len(earlier.cell.items)} utterances, and this run has only {len(cell.items)} of them"
        if earlier.not_run or not earlier.has_figures:
            return "it is unfinished, or its results are mostly errors"
        if "outdated" in earlier.row["flags"].split():
            return "its results are outdated. Run its command again"
        return None


def _sound_alike(one: Path, other: Path) -> bool:
    """To within the rounding of two machines."""
    first, second = (soundfile.read(path)[0] for path in (one, other))
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=2**-14)


def _models(results: Sequence[CellResult]) -> list[str]:
    return list(dict.fromkeys(result.cell.label("model") for result in results))


def _same_question(one: Cell, other: Cell) -> bool:
    same_mode = one.mode == other.mode or (one.traits.direct and other.traits.direct)
    parts = ("task", "attack", "channel", "defense", "crafted_on")
    return same_mode and all(getattr(one, part) == getattr(other, part) for part in parts)


def _settings(cell: Cell) -> dict[str, Any]:
    """Its parameters, without the model's own."""
    return {name: value for name, value in cell.portable_params.items() if not name.startswith(_MAY_DIFFER)}


def _meant_by_absence(option: str) -> Any:
    return omitted.OF_ATTACKS.get(option.rpartition(".")[2]) if option.startswith("attack.") else None


def _matters(term: str, cell: Cell, values: tuple[Any, Any]) -> bool:
    if term == THRESHOLD:  # a threshold that is given is on its model's own scale, and so a part of that model
        return None in values
    return term != "enrollment.through_defense" or cell.defense != UNDEFENDED


def _contrast(name: str, theirs: Any, mine: Any) -> str:
    """A term that is named in words has a digest for its value."""
    return name if " " in name else f"{name}={theirs} where this run has {mine}"
