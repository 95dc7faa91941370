"""A fixed limit on a column of results.csv, as `gate.require` gives it."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from asr_sr_bench.common.records import AVERAGED
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.measures import Measure, Side
from asr_sr_bench.measures.refusals import REFUSED
from asr_sr_bench.measures.spoofing import COSTS
from asr_sr_bench.plugins.components import unknown
from asr_sr_bench.tasks.catalog import BUILT_IN_MEASURES

_LIMIT = re.compile(r"\s*(\w+)\s*(<=|>=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(%?)\s*", re.IGNORECASE)
_HOLDS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_OTHER_SHARES = {
    *("r1", "worst_case_accuracy", "transfer_rate", "conditional_transfer_rate", "majority_success_rate"),
    *("list_far", "list_frr", "clean_list_far", "clean_list_frr", "min_dcf", "min_dcf_05", "clean_min_dcf"),
}
_COSTS = {*COSTS, *(f"clean_{name}" for name in COSTS)}
_OTHER_COLUMNS = {*_OTHER_SHARES, *AVERAGED, *_COSTS, "rtfx", "latency_p50", "latency_p95", "n", "errors"}
_HALF_BY_CHANCE = ("eer", "clean_eer", "clean_hter", "spf_eer", "clean_spf_eer", "sasv_eer", "clean_sasv_eer")
_WITHOUT_ATTACK = ("clean_", "list_", "eer", "min_dcf", "spf_eer", "sasv_eer")


@dataclass(frozen=True)
class Limit:
    """A bound on a column of results.csv.

    >>> Limit.of("adversarial_wer <= 30%").bound
    0.3
    """

    column: str
    relation: str
    bound: float
    in_percent: bool = False

    @classmethod
    def of(cls, text: str, own: Sequence[Measure] = ()) -> Self:
        """`own` are a user's measures. Refuses a limit that is malformed, or surely not what its writer meant."""
        found = _LIMIT.fullmatch(text.replace("≤", "<=").replace("≥", ">="))
        if not found:
            raise UserError(f'gate.require: "{text}" is not a limit such as adversarial_wer<=0.3.')
        column, relation, number, percent = found.groups()
        limit = cls(column.lower(), relation, float(number) / 100 if percent else float(number), bool(percent))
        measures = {
            name: measure for measure in (*BUILT_IN_MEASURES, REFUSED, *own) for name in measure.headings if name
        }
        if limit.measure not in {*measures, *_OTHER_COLUMNS}:
            raise unknown("column in gate.require", limit.column, {*measures, *_OTHER_COLUMNS})
        slip = limit._slip(measures.get(limit.measure), number)
        require(not slip, f'gate.require: in "{text}", {slip}')
        return limit

    @property
    def measure(self) -> str:
        """Its column, or the one whose interval that column bounds."""
        return self.column.removesuffix("_low").removesuffix("_high")

    @property
    def side(self) -> Side:
        return "clean" if self.column.startswith("clean_") else "adversarial"

    def written(self, figure: float) -> str:
        """A figure in the form in which the bound was given."""
        return f"{100 * figure:.3g}%" if self.in_percent else f"{figure:.4g}"

    def holds(self, figure: float) -> bool:
        return _HOLDS[self.relation](round(figure, 12), self.bound)

    def _slip(self, measure: Measure | None, number: str) -> str | None:
        name, is_upper = self.measure, self.relation.startswith("<")
        if name in _COSTS and not is_upper:
            return f"{name} is a cost, so this would pass every worse model. Write <=."
        if measure is None and name not in _OTHER_SHARES:
            return None
        higher_is_better = bool(measure and measure.higher_is_better)
        without_attack = name.startswith(_WITHOUT_ATTACK)
        if without_attack and not higher_is_better and not is_upper:
            return f"{name} counts errors, so this would pass every worse model. Write <=."
        if without_attack and measure and higher_is_better and is_upper:
            return f"a worse model has a lower {measure.title}, so this would pass it. Write >=."
        useless = 0.5 if name in _HALF_BY_CHANCE else 1.0
        if not self.in_percent and (self.bound > 1 or (is_upper and self.bound >= useless)):
            return f"{name} is a share, so {number} means {self.bound:.0%}. Write {self.bound / 100:g} or {number}%."
        if not (measure and measure.per) and self.holds(0) and self.holds(1):
            return f"the limit holds for every value that {name} can have."
        if self.bound < 0 or (self.holds(0) and not is_upper):
            return f"{name} is never below 0."
        return None

    def __str__(self) -> str:
        bound = f"{100 * self.bound:g}%" if self.in_percent else f"{self.bound:g}"
        return f"{self.column} {self.relation} {bound}"
