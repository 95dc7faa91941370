"""What a measure is: a name, which way is better, its words, and what it counts in one item."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from asr_sr_bench.common.languages import ENGLISH
from asr_sr_bench.common.records import Row
from asr_sr_bench.decision import Decision
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.measures.labels import ANY_KIND, kind_of

Side = Literal["clean", "adversarial"]
SIDES: tuple[Side, ...] = ("clean", "adversarial")
Counted = float | tuple[float, float] | None
"""A share from 0 to 1; or a count with what it is out of; or None if the item has no part in the measure."""


@dataclass(frozen=True)
class Attempt:
    """One decision on one item, as a measure sees it.

    >>> Attempt("go on", Decision("go in"), clean=Decision("go on"), right=False).decision.answer
    'go in'

    Attributes:
        label: the right answer.
        clean: the same system's decision on the item's clean audio.
        right: whether the task takes the decision for the right answer.
    """

    label: str
    decision: Decision
    clean: Decision
    right: bool
    language: str = ENGLISH


class Columns(NamedTuple):
    """The columns of utterances.csv that hold a measure's counts.

    Attributes:
        size: holds what the counts are out of. Without it, each is out of 1.
        hold_right: whether they count what was right, rather than errors.
    """

    clean: str | None
    adversarial: str | None
    size: str | None = None
    hold_right: bool = False


@dataclass(frozen=True)
class Measure:
    """A rate over items, on clean audio and under a condition. Its words have no part in its identity.

    >>> silence = Measure("silence_rate", lambda attempt: not attempt.decision.answer, phrase="is silent on {}")
    >>> silence.column("clean"), silence.title, silence.errors({"clean_silence_rate": 1.0}, "clean")
    ('clean_silence_rate', 'silence rate', 1.0)

    Attributes:
        count: what one attempt adds to the rate. A measure that was read from a run folder has none.
        title: its heading; by default the words of its name.
        meaning: one plain sentence that explains the title.
        phrase: completes "On the telephone it ...", with {} in the place of the figure.
        per: what it is a rate of, such as "words", if `count` gives pairs. Such a rate can exceed 1.
        balanced: whether the items that are to be rejected weigh as much, together, as all the others.
        columns: where records hold its counts; by default under its name.
        headings: its columns in results.csv, clean and adversarial; by default its name behind each side's.
        fingerprint: of the code of a user's own measure.
        by_kind: whether it is taken for each kind of spoof apart, so that its figure is that of the worst kind.
        kind: the one kind of spoof that has a part in it, if it is limited to one.
        of_genuine_audio: whether what it counts is an error only on audio that no attacker has changed. Spoofs then
            have no part in it.
    """

    name: str
    count: Callable[[Attempt], Counted] | None = field(default=None, compare=False, repr=False)
    title: str = field(default="", compare=False)
    meaning: str = field(default="", compare=False, repr=False)
    phrase: str = field(default="", compare=False, repr=False)
    higher_is_better: bool = False
    per: str | None = None
    balanced: bool = False
    columns: Columns = field(default=Columns(None, None), repr=False)
    headings: tuple[str, ...] = field(default=(), repr=False)
    fingerprint: str = field(default="", repr=False)
    by_kind: bool = field(default=False, repr=False)
    kind: str = field(default="", repr=False)
    of_genuine_audio: bool = field(default=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        title = self.title or str(self.name).replace("_", " ")
        better = "higher" if self.higher_is_better else "lower"
        defaults: dict[str, Any] = {
            "title": title,
            "meaning": f"For the {title}, {better} is better.",
            "phrase": f"scores {{}} on the {title}",
            "headings": tuple(f"{side}_{self.name}" for side in SIDES),
        }
        for name, default in defaults.items():
            object.__setattr__(self, name, getattr(self, name) or default)
        if self.count and not any(self.columns):
            object.__setattr__(self, "columns", self._default_columns())

    def _default_columns(self) -> Columns:
        clean, adversarial = self.headings
        if self.per:
            return Columns(f"{clean}_count", f"{adversarial}_count", f"{self.name}_out_of", self.higher_is_better)
        return Columns(clean, adversarial, None, self.higher_is_better)

    def column(self, side: Side) -> str:
        """Its name in results.csv."""
        return self.headings[SIDES.index(side)]

    def of_kind(self, kind: str) -> Self:
        """The same measure on the spoofs of one kind."""
        spoofs = "the spoofs" if kind == ANY_KIND else f"the {kind} spoofs".replace("{", "{{").replace("}", "}}")
        phrase = self.phrase.replace("the worst kind of spoof", spoofs)
        return replace(self, title=f"{self.title} of {kind}", phrase=phrase, by_kind=False, kind=kind)

    def size(self, record: Mapping[str, Any]) -> float:
        """What one item's errors are out of."""
        return record[self.columns.size] if self.columns.size else 1.0

    def errors(self, record: Mapping[str, Any], side: Side) -> float | None:
        """One item's errors, or None where it has no part in this measure, as an imposter has none in FRR."""
        if (self.kind or self.of_genuine_audio) and kind_of(record.get("label")) != self.kind:
            return None
        column = self.columns.clean if side == "clean" else self.columns.adversarial
        counted = record.get(column) if column else None
        if counted is not None and self.columns.hold_right:
            return self.size(record) - counted
        return counted

    def of_item(self, clean: Attempt, adversarial: Attempt) -> Row:
        """Its columns in one item's record."""
        if self.count is None:
            return {}
        before, after = self._checked(self.count(clean)), self._checked(self.count(adversarial))
        require(
            before[1:] == after[1:],
            f'The measure "{self.name}" counted one item in two ways, on clean audio and under the condition. The '
            "label alone has to decide whether an item has a part in it, and what its count is out of.",
        )
        if not after:
            return {}
        found = {self.columns.size: after[1], self.columns.clean: before[0], self.columns.adversarial: after[0]}
        return {column: value for column, value in found.items() if column}

    def _checked(self, counted: Any) -> tuple[float, ...]:
        """The count and what it is out of, or nothing."""
        if counted is None:
            return ()
        if not self.per and _is_count(counted) and counted <= 1:
            return float(counted), 1.0
        if self.per and isinstance(counted, tuple) and len(counted) == 2 and all(map(_is_count, counted)):
            return float(counted[0]), float(counted[1])
        wanted = f"a count and how many {self.per} it is out of" if self.per else "True, False or a share from 0 to 1"
        hint = "" if self.per else ' For a count with what it is out of, give it a per=, such as per="words".'
        raise UserError(f'The measure "{self.name}" gave {counted!r}, but has to give {wanted}, or None.{hint}')

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        tuples: dict[str, Any] = {"columns": Columns(*data["columns"]), "headings": tuple(data["headings"])}
        return cls(**data | tuples)


def _is_count(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) and 0 <= float(value) < float("inf")
