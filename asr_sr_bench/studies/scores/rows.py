"""A score file's rows, in a fixed order, as trials and as clips."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit

from asr_sr_bench.data.labels import BONAFIDE, NONTARGET, SPOOF, TARGET
from asr_sr_bench.data.scores import Scores, read_scores
from asr_sr_bench.errors import require
from asr_sr_bench.metrics.scored import Scored
from asr_sr_bench.options.schema import BenchOptions

_FUSIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "sum": lambda asv, cm: asv + cm,
    "product": lambda asv, cm: expit(cm) * (asv + 1) / 2,
    "cm_alone": lambda asv, cm: cm,
}


@dataclass(frozen=True, eq=False)
class Rows(Scores):
    """A score file's rows, with the number that each has in it."""

    numbers: np.ndarray

    @classmethod
    def read(cls, path: Path, keys: Path | None, options: BenchOptions) -> Self:
        """The rows, sorted by name so that the file's order changes no sample, with high scores for genuine ones."""
        found = read_scores(path, keys)
        rows = cls(
            **{name: getattr(found, name) for name in Scores.__dataclass_fields__}, numbers=np.arange(len(found))
        )
        if options.spoofing.higher_is == SPOOF:
            require("cm" in rows.values, f"spoofing.higher_is is of a countermeasure's scores, and {path} has none.")
            rows = replace(rows, values=rows.values | {"cm": -rows.values["cm"]})
        if rows.clips is not None:
            rows = rows.select(np.array(sorted(range(len(rows)), key=rows.names.__getitem__)))
        if options.spoofing.fusions:
            require(
                {"asv", "cm"} <= rows.values.keys(), f"spoofing.fusions needs asv and cm scores, and {path} lacks one."
            )
        fused = {name: _FUSIONS[name](rows.values["asv"], rows.values["cm"]) for name in options.spoofing.fusions}
        return replace(rows, values=rows.values | fused)

    def select(self, wanted: np.ndarray) -> Self:
        clips, speakers = (None if own is None else own[wanted] for own in (self.clips, self.speakers))
        columns, values = ({name: own[wanted] for name, own in each.items()} for each in (self.columns, self.values))
        return type(self)(
            self.labels[wanted], self.attacks[wanted], clips, speakers, columns, values, self.numbers[wanted]
        )

    @property
    def names(self) -> list[tuple[str, str]]:
        """Each row's speaker and clip, with stand-ins for what the file does not name."""
        clips = [f"row {number + 1}" for number in self.numbers.tolist()] if self.clips is None else self.clips
        return list(zip(["-"] * len(self) if self.speakers is None else self.speakers, clips, strict=True))

    def id(self, row: int) -> str:
        clip = f"row {self.numbers[row] + 1}" if self.clips is None else self.clips[row]
        if not self._has_claims or (self.clips is None and self.speakers is None):
            return clip
        return f"{clip} in row {self.numbers[row] + 1}" if self.speakers is None else f"{clip} as {self.speakers[row]}"

    def about(self, row: int) -> dict[str, str]:
        """What results can be broken down by. Of a trial's two speakers, a file names only the claimed one."""
        facts = {name: own[row] for name, own in self.columns.items() if own[row]}
        if self.speakers is not None:
            facts["speaker"] = self.speakers[row]
        if self.speakers is not None and self._has_claims:
            facts["claimed_speaker"] = self.speakers[row]
        return facts | {SPOOF: self.attacks[row] or BONAFIDE}

    def scored(self, scores: np.ndarray) -> Scored:
        return replace(self.trials, scores=scores)

    def distinct_clips(self) -> np.ndarray:
        """One row for each clip that is named: its target trial if it has one, which names its true speaker."""
        if self.clips is None or not self._has_claims:
            return np.arange(len(self))
        last_wins = np.argsort(self.labels == TARGET, kind="stable")
        return np.sort(list(dict(zip(self.clips[last_wins], last_wins, strict=True)).values()))

    def unrepeated(self) -> np.ndarray:
        """Whether each row is its clip's only one to count. Without names, any non-target may repeat a clip."""
        if self.clips is None:
            return self.labels != NONTARGET
        return np.isin(np.arange(len(self)), self.distinct_clips())

    @cached_property
    def _has_claims(self) -> bool:
        return self.is_verification

    @cached_property
    def trials(self) -> Scored:
        """The rows' classes and speakers, with scores of 0."""
        speakers = None
        if self.speakers is not None:
            places = {name: place for place, name in enumerate(sorted(set(self.speakers)))}
            numbers = np.array([places[name] for name in self.speakers])
            speakers = numbers, numbers
        genuine = (self.labels == TARGET) | (self.labels == BONAFIDE)
        return Scored.of(np.zeros(len(self)), genuine, self.attacks, speakers)
