"""An audit in one page: its figures, what to do next, and what was not tested."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from asr_sr_bench.records import Row
from asr_sr_bench.results.certificates import budget_of, certified, coverage
from asr_sr_bench.results.conditions import families, system_name
from asr_sr_bench.results.flags import FLAGS
from asr_sr_bench.results.grouping import attacked, declared, exposed
from asr_sr_bench.results.paths import with_short_paths
from asr_sr_bench.results.rates import badness
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.tasks.measures import FAR, FRR, IER, Measure

_KNOWS = {"nothing": "Nothing", "decisions": "Its answers", "scores": "Its scores", "gradients": "Its gradients"}
_FEW, _HURT = 30, 0.1
_NEVER = "Real playback, targeted attacks, transfer from other models, spoofing, and audio unlike this corpus"


@dataclass(frozen=True)
class Figure:
    """Attributes:
    low, high: the 95% interval.
    clean: the same measure on the same utterances, with no attack or channel.
    column, where: its column in results.csv, and values that pick its row. With a `group`, that is in groups.csv.
    """

    label: str
    measure: str
    value: float
    low: float | None
    high: float | None
    n: int
    clean: float | None
    note: str
    column: str
    where: Row

    @classmethod
    def of(cls, label: str, measure: str, row: Row, column: str, clean: str | None = None, note: str = "") -> Self:
        swept = [name for name in row if "." in name]
        where: Row = {
            name: str(row[name]) for name in ("task", "attack", "channel", *swept, "group_by", "group") if name in row
        }
        errors = f"{row['errors']} errors left out" if row["errors"] else ""
        bounds = row.get(f"{column}_low"), row.get(f"{column}_high")
        count = row["trials"] if column == "eer" else row["n"]
        notes = "; ".join(filter(None, [note, errors]))
        return cls(label, measure, row[column], *bounds, count, row.get(clean or ""), notes, column, where)


@dataclass(frozen=True)
class Card:
    """Attributes:
    parts: figures by heading.
    """

    system: str
    summary: list[str]
    parts: dict[str, list[Figure]]
    next_steps: list[str]
    not_tested: list[str]


def make_card(run: Run) -> Card:
    """The card of a run whose first cell is the clean one. It is for others to read, so it holds no local path."""
    run = with_short_paths(run, relative=True)
    first, usable = run.results[0], [result for result in run.results if result.has_figures]
    measure = declared(first).ranks_by
    attacks = sorted(filter(attacked, usable), key=lambda result: list(_KNOWS).index(_knows(result)))
    groups = [row for row in run.group_rows[0] if measure.column("clean") in row]
    parts = {
        "Clean audio": list(_clean(first)),
        "Everyday conditions": [f for r in usable if exposed(r) for f in _changed(r, _condition(r))],
        "Groups, on clean audio": [_group(row, measure) for row in groups],
        "Attacks, by what the attacker knows": [f for r in attacks for f in _changed(r, _attacker(r))],
        "Certificate": [
            Figure.of(f"Proved at {budget_of(r)}", "accuracy", r.row, "certified_accuracy", note=coverage(r))
            for r in certified(usable)[-1:]
        ],
    }
    worst = _worst([result for result in attacks if result.cell.traits.budget], measure)
    return Card(
        system_name(first),
        list(_summary(run, worst, measure)),
        {heading: figures for heading, figures in parts.items() if figures},
        list(_next_steps(run, worst, groups, measure)),
        list(_not_tested(run, attacks, groups)),
    )


def _clean(result: CellResult) -> Iterator[Figure]:
    for measure in declared(result).all:
        if measure.column("clean") in result.row:
            figure = Figure.of("As recorded", measure.title, result.row, measure.column("clean"))
            if measure in (FAR, FRR, IER):  # each is of one kind of trial alone
                figure = replace(figure, n=sum(measure.errors(record, "clean") is not None for record in result.judged))
            yield figure
    if "trials" in result.row and "eer" in result.row:
        yield Figure.of("The whole list", "EER", result.row, "eer")


def _changed(result: CellResult, label: str) -> Iterator[Figure]:
    row, traits, measure = result.row, result.cell.traits, declared(result).ranks_by
    sides = ((side.title, row.get(side.column("adversarial"))) for side in (FAR, FRR))
    notes = [f"{title} {rate:.0%}" for title, rate in sides if rate is not None]
    notes += ["simulated"] if exposed(result) and declared(result).ranked else []
    notes += [f"{row['queries']:.0f} queries a clip"] if _knows(result) == "scores" and row.get("queries") else []
    notes += [f"no budget; mean SNR {row['snr_db']:.0f} dB"] if traits.unbounded and "snr_db" in row else []
    notes += row["flags"].replace("_", "-").split() if attacked(result) else []
    if (column := measure.column("adversarial")) in row:
        clean = measure.column("clean") if declared(result).ranked else None
        yield Figure.of(label, measure.title, row, column, clean, "; ".join(notes))


def _condition(result: CellResult) -> str:
    """As in "noise at 10 dB" and "no speech (silence)"."""
    label = re.sub(r" snr_db=(\S+)", lambda found: f" at {float(found[1]):g} dB", result.cell.label("channel"))
    return re.sub(r" sound=(\w+)", r" (\1)", label).replace("_", " ")


def _group(row: Row, measure: Measure) -> Figure:
    note = row["note"] or ("clearly worse than the others" if _clearly_worse(row) else "")
    return Figure.of(f"{row['group_by']}: {row['group']}", measure.title, row, measure.column("clean"), note=note)


def _clearly_worse(row: Row) -> bool:
    return row.get("clean_gap_low", 0) > 0


def _knows(result: CellResult) -> str:
    return "nothing" if result.cell.attack == "random" else result.cell.traits.access


def _attacker(result: CellResult) -> str:
    terms = filter(None, [result.cell.label("attack"), result.cell.traits.budget])
    return f"{_KNOWS[_knows(result)]} ({', '.join(terms)})"


def _worst(results: Sequence[CellResult], measure: Measure) -> CellResult | None:
    column = measure.column("adversarial")
    return max((r for r in results if column in r.row), key=lambda r: badness(measure, r.row[column]), default=None)


def _gives_way(run: Run) -> list[str]:
    found = (family.breaking_point for own in families(run.results).values() for family in own)
    return [_condition(condition.result) for condition in found if condition]


def _summary(run: Run, worst: CellResult | None, measure: Measure) -> Iterator[str]:
    clean = run.results[0].row.get(measure.column("clean"))
    yield (
        "There is no figure on clean audio." if clean is None else f"On clean audio its {measure.title} is {clean:.1%}."
    )
    if families(run.results):
        hurting = _gives_way(run)
        yield f"It gives way under {', '.join(hurting)}." if hurting else "No condition is shown to make it give way."
    if worst:
        figure, knows = worst.row[measure.column("adversarial")], _KNOWS[_knows(worst)].lower()
        if _searched(run):
            yield f"Within {worst.cell.traits.budget}, an attacker who knows {knows} takes it to {figure:.1%}."
        else:
            yield f"Within {worst.cell.traits.budget}, only random noise was tried, which gives {figure:.1%}."


def _searched(run: Run) -> bool:
    """Whether any attack within a budget asked the system anything."""
    return any(r.has_figures and r.cell.traits.budget and _knows(r) != "nothing" for r in run.results)


def _next_steps(run: Run, worst: CellResult | None, groups: Sequence[Row], measure: Measure) -> Iterator[str]:
    if any(result.missing for result in run.results):
        yield FLAGS["incomplete"].remedy
    if _gives_way(run):
        yield "Train or fine-tune with the conditions that it gives way under, as in train.py augment=noise+room."
    for row in filter(_clearly_worse, groups):
        yield f"Look into {row['group_by']} {row['group']}: it has clearly more errors than the others."
    if worst:
        before, after = (badness(measure, worst.row[measure.column(side)]) for side in ("clean", "adversarial"))
        hardening = "adversarial=pgd" if measure.per else "preset=robust"
        if after - before >= _HURT:
            yield f"If an attacker can reach it, harden it (train.py {hardening}) and audit it again."
        elif not _searched(run):
            yield "Random noise proves little. Craft attacks on a public model that is like it: crafted_on=."
        elif worst.cell.attack != "auto" or worst.row["flags"]:
            yield "These attacks are brief, so that they did little proves little. Try attacks=auto, or crafted_on=."
    if (least := min(result.row["n"] for result in run.results if declared(result).ranked)) < _FEW:
        yield f"Some figures rest on {least} utterances. Raise audit.minutes in the same folder to narrow them."


def _not_tested(run: Run, attacks: Sequence[CellResult], groups: Sequence[Row]) -> Iterator[str]:
    if unmet := [words.lower() for level, words in _KNOWS.items() if level not in map(_knows, attacks)]:
        yield f"An attacker who knows {' or '.join(unmet)}: no such attack applied, or there was no time"
    yield from (reason[0].upper() + reason[1:] for reason in run.left_out if "audit.minutes" in reason)
    yield from (f"{result.cell.name}: most of it failed" for result in run.results if not result.has_figures)
    if not groups:
        yield "Gaps between groups: the corpus names no gender, and group_by= names no other column"
    if not certified(run.results):
        yield "A certificate, which needs a smoothed speaker model. Every figure under attack may flatter it"
    yield _NEVER
