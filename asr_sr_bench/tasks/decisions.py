"""From a system's decisions on one item to the verdict's columns. It needs no model, so stored ones score again."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import cycle
from statistics import fmean
from typing import Self

from asr_sr_bench.metrics.text import transcript_text, units
from asr_sr_bench.records import Record, as_record, value_of
from asr_sr_bench.tasks.base import Aim, Task


@dataclass(frozen=True)
class Crossing:
    """A system's decisions on one draw of the channel."""

    site: str | None
    decisions: list[str]


def pooled(crossings: Sequence[Crossing]) -> list[str]:
    """The decisions of all these draws."""
    return [decision for crossing in crossings for decision in crossing.decisions]


@dataclass(frozen=True)
class Decisions:
    """Every draw's decision on one item.

    Attributes:
        label: the right decision on the clean audio.
        crossings: those under the scenario, of which there may be several times as many as `clean` ones.
        rehearsed: those in the rooms that the attack was crafted in.
        bare: those of the model without its defenses, on clean audio.
        speech_removed: whether the channel left nothing to be said.
    """

    label: str
    clean: list[str]
    crossings: list[Crossing]
    rehearsed: list[str] = field(default_factory=list)
    bare: list[str] = field(default_factory=list)
    speech_removed: bool = False

    @classmethod
    def shown_in(cls, record: Record) -> Self:
        """Those that a record's own columns hold, which are the first draw's."""
        return cls(record["label"], [record["clean_prediction"]], [Crossing(None, [record["prediction"]])])

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"crossings": [Crossing(**crossing) for crossing in fields["crossings"]]})

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def verdict(self, task: Task, target: str | None, aim: Aim) -> Record:
        """The columns that follow from them. Each is a mean over the draws."""

        def success(decisions: Sequence[str]) -> float:
            return float(self._means(task, target, aim, decisions)["success"])

        heard = pooled(self.crossings)
        record: Record = {"clean_prediction": self.clean[0], "prediction": heard[0]}
        record |= self._means(task, target, aim, heard)
        if self.speech_removed:
            record["label"] = ""
        if len(self.crossings) > 1 and self.crossings[0].site:
            sites = {each.site: [c for c in self.crossings if c.site == each.site] for each in self.crossings}
            by_site = {site: [success(pooled(own)), len(own)] for site, own in sites.items()}
            record["success_by_site"] = json.dumps(by_site, ensure_ascii=False)
        if self.rehearsed:
            record["success_in_craft_pool"] = success(self.rehearsed)
        if self.bare:
            record["bare_correct"] = fmean(task.correct(self.label, decision) for decision in self.bare)
        return record

    def _means(self, task: Task, target: str | None, aim: Aim, decisions: Sequence[str]) -> Record:
        draws = []
        for clean, decision in zip(cycle(self.clean), decisions):
            draw = _one_draw(task, self.label, target, clean, decision, aim)
            if self.speech_removed:
                draw = _one_draw(task, "", target, "", decision, aim) | clean_columns(draw)
            draws.append(draw)
        return as_record({key: fmean(value_of(draw, key) for draw in draws) for key in draws[0]})


def clean_columns(record: Record) -> Record:
    """A record's columns that are about the clean audio."""
    return as_record({key: value for key, value in record.items() if key.startswith("clean_")})


def _one_draw(task: Task, label: str, target: str | None, clean: str, prediction: str, aim: Aim) -> Record:
    success = task.misled(label, clean, prediction, aim) if target is None else task.correct(target, prediction)
    record: Record = {
        "clean_correct": task.correct(label, clean),
        "correct": task.correct(label, prediction),
        "success": success,
        **task.measures(label, clean, prediction),
    }
    if aim.silence:
        record |= {"empty": not prediction.strip(), "heard_words": len(units(transcript_text(prediction)))}
    return record
