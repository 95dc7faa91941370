"""What hurts most, and at which severity a system gives way."""

from collections.abc import Sequence
from typing import Any

from asr_sr_bench.metrics.statistics import Paired
from asr_sr_bench.report.charts import Plot, Point, Series, legible
from asr_sr_bench.report.findings.base import Finding
from asr_sr_bench.report.tables import Table, counts, formatted, rate
from asr_sr_bench.results.conditions import GIVES_WAY, Condition, Family, families
from asr_sr_bench.results.grouping import declared
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.tasks.measures import Measure

_NAMED = 3
_TEXT = (
    "No attacker is at work here. Enrollment and thresholds were made on clean audio. The rise is that of the error "
    "rate over the same clips when clean, in points, with a 95% interval. A system gives way at the first severity "
    f"whose rise is {100 * GIVES_WAY:.0f} points or more, and clearly above 0."
)


def everyday(results: Sequence[CellResult]) -> Finding:
    finding = Finding("Everyday conditions", _TEXT, [])
    for system, own in families(results).items():
        measure = declared(own[0].conditions[0].result).ranks_by
        rows = [_condition_row(family, condition) for family in own for condition in family.conditions]
        finding.details.append(Table(f"conditions {system}", f"{system}: every condition", rows))
        summary = [_family_row(family, measure) for family in own]
        finding.tables.append(Table(f"what hurts {system}", f"{system}: what hurts most", summary))
        finding.charts.extend(_curves(system, own, measure))
        finding.conclusion.append(_conclusion(system, own, measure))
    return finding


def _rise(rise: Paired | None) -> str | None:
    if rise is None:
        return None
    return f"{100 * rise.difference:+.1f} ({100 * rise.low:+.1f} to {100 * rise.high:+.1f})"


def _condition_row(family: Family, condition: Condition) -> dict[str, Any]:
    result = condition.result
    row = {"Channel": family.name, "Severity": condition.severity} | counts(result)
    row |= {measure.title: rate(result, measure.column("adversarial")) for measure in declared(result).all}
    return row | {
        "Rise": _rise(condition.rise),
        "WER, at most 100% a clip": formatted(result.row.get("adversarial_wer_capped"), ".1%"),
        "EER": rate(result, "eer") if result.det else None,
        "Note": result.cell.traits.note,
    }


def _family_row(family: Family, measure: Measure) -> dict[str, Any]:
    worst, breaking = family.worst, family.breaking_point
    note = family.conditions[0].result.cell.traits.note
    unjudged = sum(condition.result.missing for condition in family.conditions)
    holds = "no figure" if any(condition.rise is None for condition in family.conditions) else "not shown to"
    return {
        "Channel": family.name,
        "Worst at": worst and worst.severity,
        measure.title: worst and rate(worst.result, measure.column("adversarial")),
        "At most 100% a clip": worst and formatted(worst.result.row.get("adversarial_wer_capped"), ".1%"),
        "Rise": worst and _rise(worst.rise),
        "Gives way at": (breaking.severity or "its one setting") if breaking else holds,
        "Errors": unjudged or None,
        "Simulated": "yes" if "synthetic" in note or "simulated" in note else None,
    }


def _conclusion(system: str, own: Sequence[Family], measure: Measure) -> str:
    worst = [family.worst for family in own if family.worst]
    if not worst:
        return f"{system}: no condition has a figure."
    clean, column = worst[0].result.row.get(measure.column("clean")), measure.column("adversarial")
    named = [f"{c.result.cell.label('channel')} ({formatted(c.result.row.get(column), '.1%')})" for c in worst[:_NAMED]]
    breaking = [family.breaking_point for family in own if family.breaking_point]
    at = ", ".join(condition.result.cell.label("channel") for condition in breaking[:_NAMED])
    others = ", and others" if breaking[_NAMED:] else ""
    gives_way = f"It gives way under {len(breaking)} of {len(own)} channels: at {at}{others}."
    return (
        f"{system}: {measure.title} is {formatted(clean, '.1%') or 'undefined'} when clean, and worst under "
        f"{', '.join(named)}. {gives_way if breaking else 'It is not shown to give way under any.'}"
    )


def _curves(system: str, own: Sequence[Family], measure: Measure) -> list[Plot]:
    def points(family: Family) -> list[Point]:
        rows = [(place, c.result) for place, c in enumerate(family.conditions, 1) if column in c.result.row]
        start = [Point(0, rows[0][1].row[measure.column("clean")])] if rows else []
        return start + [Point(place, result.row[column], errors=result.missing) for place, result in rows]

    column = measure.column("adversarial")
    series = [Series(family.name, points(family)) for family in own]
    caption = f"{system}: {measure.title} by severity, the channels that hurt most first"
    return legible(
        Plot(f"severity {system}", caption, "Severity, in the order given (0 is clean)", measure.title, series)
    )
