"""A finding: one conclusion of a run, made once for every view."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from asr_sr_bench.measures import Measure
from asr_sr_bench.results.rates import Estimate

Kind = Literal[
    "clean",
    "condition",
    "attack",
    "spoof",
    "check",
    "group",
    "certificate",
    "ranking",
    "choice",
    "defense",
    "built_in",
    "speed",
    "lapse",
    "unfinished",
]
OF_CLEAN_AUDIO = ("clean", "group", "spoof")
"""The kinds whose figures and failing items are of audio that no attack or channel has changed."""


@dataclass(frozen=True)
class Finding:
    """What a run shows of one system under one condition.

    >>> finding = Finding("clean", "whisper", "on clean audio", "On clean audio, whisper gets 7% of the words wrong.")
    >>> finding.is_weakness
    False

    Attributes:
        kind: "spoof" is of one kind of spoof with no further attack, and "check" is a reason to doubt such figures.
            "ranking" is of one model's defenses, and "choice" says which `system` to use, if any is clearly the best.
            "defense" is what one gains or costs with no attack, and "built_in" names those of a trained model.
        condition: in words that can follow a verb, such as "on the telephone".
        sentence: the whole finding in plain words, with how sure it is.
        brief: the same without its details, as a summary has it. Empty for a ranking of one system.
        estimate, compared_with: the measure under the condition, and on clean audio, for all groups, or of a rival.
        harm: how far the errors rise. Findings are ordered by it.
        is_sure: whether that rise, or a system's lead, is beyond chance.
        is_loud: the attack had no budget, so it is graver only than findings that are no weakness.
        caveats: why the figure may mean less than it seems to.
        cell, items: the name of the cell that it is from, and the keys of some items that fail there, the worst first.
        column, where: its column of results.csv, and the values that pick its row. A group's is in groups.csv.
        advice: a command that would tell more.
        id: unique in its run, and fit for a link.
    """

    kind: Kind
    system: str
    condition: str
    sentence: str
    brief: str = ""
    measure: Measure | None = None
    estimate: Estimate | None = None
    compared_with: Estimate | None = None
    harm: float = 0.0
    is_sure: bool = False
    is_weakness: bool = False
    is_loud: bool = False
    caveats: Sequence[str] = ()
    cell: str = ""
    items: Sequence[str] = ()
    column: str = ""
    where: Sequence[tuple[str, str]] = ()
    advice: str | None = None
    id: str = ""

    def as_data(self) -> dict[str, Any]:
        """Its entry in findings.json."""
        figures = {"estimate": self.estimate, "compared_with": self.compared_with}
        data = vars(self) | {name: vars(figure) if figure else None for name, figure in figures.items()}
        return data | {"measure": self.measure.name if self.measure else None, "where": dict(self.where)}
