"""From a system's decisions on one item to the verdict's columns. It needs no model, so stored ones score again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from statistics import fmean
from typing import Self

from asr_sr_bench.common.records import Record, as_record, value_of
from asr_sr_bench.decision import Decision
from asr_sr_bench.measures import Measure
from asr_sr_bench.metrics.text import transcript_text, units
from asr_sr_bench.tasks.base import Aim, Task


@dataclass(frozen=True)
class Crossing:
    """A system's decisions on one draw of the channel."""

    site: str | None
    decisions: list[Decision]


def pooled(crossings: Sequence[Crossing]) -> list[Decision]:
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
    clean: list[Decision]
    crossings: list[Crossing]
    rehearsed: list[Decision] = field(default_factory=list)
    bare: list[Decision] = field(default_factory=list)
    speech_removed: bool = False

    @classmethod
    def shown_in(cls, record: Record) -> Self:
        """The decisions that a record's own columns hold, which are the first draw's."""
        clean, heard = Decision(record["clean_prediction"]), Decision(record["prediction"])
        return cls(record["label"], [clean], [Crossing(None, [heard])])

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        lists = {name: list(map(Decision, fields[name])) for name in ("clean", "rehearsed", "bare")}
        crossings = [Crossing(each["site"], list(map(Decision, each["decisions"]))) for each in fields["crossings"]]
        return cls(**fields | lists | {"crossings": crossings})

    def to_json(self) -> str:
        """As JSON, in which each decision is only its answer."""
        return json.dumps(self, default=lambda part: part.answer if isinstance(part, Decision) else vars(part))

    def verdict(self, task: Task, target: str | None, aim: Aim, more: Sequence[Measure] = ()) -> Record:
        """The item's columns for the task's measures and for `more`. Each is a mean over the draws."""

        def success(decisions: Sequence[Decision]) -> float:
            return float(self._means(task, target, aim, decisions)["success"])

        heard = pooled(self.crossings)
        record: Record = {"clean_prediction": self.clean[0].answer, "prediction": heard[0].answer}
        record |= self._means(task, target, aim, heard, more)
        if self.speech_removed:
            record["label"] = ""
        if len(self.crossings) > 1 and self.crossings[0].site:
            sites = {each.site: [c for c in self.crossings if c.site == each.site] for each in self.crossings}
            by_site = {site: [success(pooled(own)), len(own)] for site, own in sites.items()}
            record["success_by_site"] = json.dumps(by_site, ensure_ascii=False)
        if self.rehearsed:
            record["success_in_craft_pool"] = success(self.rehearsed)
        if self.bare:
            record["bare_correct"] = fmean(task.correct(self.label, decision.answer) for decision in self.bare)
        return record

    def _means(
        self, task: Task, target: str | None, aim: Aim, decisions: Sequence[Decision], more: Sequence[Measure] = ()
    ) -> Record:
        if self.speech_removed:  # one column cannot hold what is said both with and without the speech
            more = [measure for measure in more if not measure.per]
        draws = []
        for clean, decision in zip(cycle(self.clean), decisions):
            draw = _one_draw(task, self.label, target, clean, decision, aim, more)
            if self.speech_removed:
                draw = _one_draw(task, "", target, Decision(""), decision, aim, more) | clean_columns(draw)
            draws.append(draw)
        return as_record({key: fmean(value_of(draw, key) for draw in draws) for key in draws[0]})


def clean_columns(record: Record) -> Record:
    """A record's columns that are about the clean audio."""
    return as_record({key: value for key, value in record.items() if key.startswith("clean_")})


def _one_draw(
    task: Task, label: str, target: str | None, clean: Decision, decision: Decision, aim: Aim, more: Sequence[Measure]
) -> Record:
    record, answer = task.measured(label, clean, decision, more), decision.answer
    if decision.thwarted:
        record["success"] = False
    elif target is None:
        record["success"] = task.misled(label, clean.answer, answer, aim)
    else:
        record["success"] = task.correct(target, answer)
    if aim.silence:
        record |= {"empty": not answer.strip(), "heard_words": len(units(transcript_text(answer)))}
    return record
