"""A fixed limit on a column of results.csv, as `gate.require` gives it."""

import operator
import re
from dataclasses import dataclass
from typing import Self

from asr_sr_bench.components import unknown
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.measures import SIDES
from asr_sr_bench.metrics.records import MEANS
from asr_sr_bench.tasks.catalog import TASKS

_LIMIT = re.compile(r"\s*(\w+)\s*(<=|>=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(%?)\s*", re.IGNORECASE)
_HOLDS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_MEASURES = {m.column(side): m for task in TASKS.values() for m in task.estimated for side in SIDES if m.column(side)}
RATES = [name for name, measure in _MEASURES.items() if not measure.per]
RATIOS = [name for name, measure in _MEASURES.items() if measure.per]
_SHARES = {
    *RATES,
    *("r1", "eer", "clean_eer", "clean_hter", "adversarial_hter", "worst_case_accuracy", "list_far", "list_frr"),
    *("min_dcf", "min_dcf_05", "clean_min_dcf", "transfer_rate", "conditional_transfer_rate", "majority_success_rate"),
}
_COLUMNS = {*_SHARES, *MEANS, *RATIOS, "actual_dcf", "n", "errors"}
_HALF_BY_CHANCE = ("eer", "clean_eer", "clean_hter")
_ERRORS_WITHOUT_ATTACK = re.compile(r"(clean|list)_(\w*wer|cer|far|frr|ier|hter|hallucination_rate)|\w*(eer|dcf)\w*")


@dataclass(frozen=True)
class Limit:
    """A bound on a column of results.csv.

    >>> Limit.of("adversarial_wer <= 30%").bound
    0.3
    """

    column: str
    relation: str
    bound: float

    @classmethod
    def of(cls, text: str) -> Self:
        """Raises `UserError` for a limit that is malformed, or that is surely not what its writer meant."""
        found = _LIMIT.fullmatch(text.replace("≤", "<=").replace("≥", ">="))
        if not found:
            raise UserError(f'gate.require: "{text}" is not a limit such as adversarial_wer<=0.3.')
        column, relation, number, percent = found.groups()
        limit = cls(column.lower(), relation, float(number) / 100 if percent else float(number))
        if limit.measure not in _COLUMNS:
            raise unknown("column in gate.require", limit.column, _COLUMNS)
        slip = limit._slip(number, in_percent=bool(percent))
        require(not slip, f'gate.require: in "{text}", {slip}')
        return limit

    @property
    def measure(self) -> str:
        """Its column, or the one whose interval that column bounds."""
        return self.column.removesuffix("_low").removesuffix("_high")

    def holds(self, figure: float) -> bool:
        return _HOLDS[self.relation](round(figure, 12), self.bound)

    def _slip(self, number: str, in_percent: bool) -> str | None:
        name, is_upper = self.measure, self.relation.startswith("<")
        if name not in _SHARES and name not in RATIOS:
            return None
        if _ERRORS_WITHOUT_ATTACK.fullmatch(name) and not is_upper:
            return f"{name} counts errors, so this would pass every worse model. Write <=."
        if name == "clean_accuracy" and is_upper:
            return "a worse model has a lower accuracy, so this would pass it. Write >=."
        useless = 0.5 if name in _HALF_BY_CHANCE else 1.0
        if not in_percent and (self.bound > 1 or (is_upper and self.bound >= useless)):
            return f"{name} is a share, so {number} means {self.bound:.0%}. Write {self.bound / 100:g} or {number}%."
        if name in _SHARES and self.holds(0) and self.holds(1):
            return f"the limit holds for every value that {name} can have."
        if self.bound < 0 or (self.holds(0) and not is_upper):
            return f"{name} is never below 0."
        return None

    def __str__(self) -> str:
        return f"{self.column} {self.relation} {self.bound:g}"
