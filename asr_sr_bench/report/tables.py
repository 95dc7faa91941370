"""The report's tables, as plain text that each output format escapes in its own way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from asr_sr_bench.results.cell import NO_CHANNEL
from asr_sr_bench.results.comparisons import Lead
from asr_sr_bench.results.grouping import (
    UNDEFENDED,
    attacked,
    declared,
    distinct,
    exposed,
    group,
    mode,
    on_corpus,
    subject,
    targeted,
)
from asr_sr_bench.results.ranking import Ranking, Standing
from asr_sr_bench.results.rates import Rate
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.tuning import best_values
from asr_sr_bench.results.verdict import counted_errors
from asr_sr_bench.tasks.measures import ACCURACY, SIDES, Measure, Side

_FIGURE = re.compile(r"(?:[-+<\d\s.,%()–→]|\b(?:to|vs|undefined|errors?)\b)*")
_MEANS = {
    "snr_db": ("SNR (dB)", ".1f"),
    "pesq": ("PESQ", ".2f"),
    "stoi": ("STOI", ".2f"),
    "queries": ("Queries", ".0f"),
}


@dataclass(frozen=True)
class Table:
    """Attributes:
    name: what its files are named after.
    rows: each maps a heading to a value. A column that no row fills is left out.
    """

    name: str
    caption: str
    rows: list[dict[str, Any]]

    @property
    def headings(self) -> list[str]:
        filled = {heading for row in self.rows for heading, value in row.items() if value not in (None, "")}
        return [heading for heading in dict.fromkeys(key for row in self.rows for key in row) if heading in filled]

    @property
    def body(self) -> list[list[str]]:
        headings = self.headings
        return [["" if row.get(heading) is None else str(row[heading]) for heading in headings] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures only."""
        return [all(map(_FIGURE.fullmatch, column)) for column in zip(*self.body, strict=True)]


@dataclass(frozen=True)
class Shown:
    """What tells how an attack did: a column of results.csv, and the one to set it against.

    Attributes:
        suffix: tells apart the files of a task's several measures.
    """

    column: str
    title: str
    higher_is_better: bool = False
    clean: str | None = None
    suffix: str = ""


SUCCESS = Shown("success_rate", "attack success rate")


def shown(result: CellResult) -> list[Shown]:
    """The task's measures. They say little about a targeted attack or a generator, which go by their success."""
    if not on_corpus(result):
        return [SUCCESS]
    task = declared(result)
    if targeted(result):
        return [replace(SUCCESS, clean=task.ranks_by.column("clean"))]
    suffixes = {measure: "" if measure == task.ranks_by else f" {measure.name}" for measure in task.all}
    return [
        Shown(m.column("adversarial"), m.title, m.higher_is_better, m.column("clean"), suffix)
        for m, suffix in suffixes.items()
    ]


def ranking_table(ranking: Ranking) -> Table:
    rows = [_standing_row(ranking, standing) for standing in ranking.standings]
    titles = ", ".join(measure.title for measure in ranking.measures)
    caption = f"{ranking.title}: {titles} with 95% intervals, clean and in the worst case over {ranking.coverage}."
    return Table(f"verdict {ranking.title}", " ".join([caption, *ranking.warnings]), rows)


def overview_table(rankings: Sequence[Ranking]) -> Table:
    """A row for each system, and a column for each budget."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for ranking in rankings:
        measure = ranking.measures[0]
        for standing in (standing for standing in ranking.standings if measure in standing.worst):
            names = {"System": ranking.subject, "Defense": standing.defense, "Measure": measure.title}
            clean = {"Clean": f"{standing.clean[measure].value:.1%}"}
            row = rows.setdefault((ranking.subject, standing.defense), names | clean)
            figure = f"{standing.worst[measure].value:.1%}" + (
                f" ({counted_errors(standing.errors)})" * bool(standing.errors)
            )
            row |= {f"Attacked, {ranking.budget}": figure} if ranking.attacked else {}
    return Table("overview", "Every system, when clean and in the worst case of each budget", list(rows.values()))


def _standing_row(ranking: Ranking, standing: Standing) -> dict[str, Any]:
    row: dict[str, Any] = {"#": standing.place or "–", "Defense": standing.defense}
    row |= {"n": standing.n, "Errors": standing.errors or None}
    for measure in ranking.measures:
        worst = "Worst case" if measure == ACCURACY else f"Worst {measure.title}"
        row[_heading(measure, "clean")] = standing.clean.get(measure)
        row[worst] = standing.worst.get(measure) if ranking.attacked else None
    bound = standing.bound if standing.errors and not ranking.only else None
    return {heading: str(entry) if isinstance(entry, Rate) else entry for heading, entry in row.items()} | {
        "If errors are failures": formatted(bound, ".1%"),
        "SNR to break (dB)": None if ranking.bounded else formatted(standing.snr_db, ".1f"),
        "Flags": ", ".join(standing.flags),
    }


def comparison_table(between: str, title: str, comparisons: Sequence[Lead]) -> Table:
    """The system that ranks higher comes first. For an error rate it has the lower figure."""
    rows = [
        {
            "Higher": c.first,
            "Lower": c.second,
            "Reading": _reading(c) + (", with a caveat" if c.caveat else ""),
            "Worst case": f"{c.values[0]:.1%} vs {c.values[1]:.1%}",
            "Measure": c.measure.title,
            "Gap in points": "{:.1f} ({:.1f} to {:.1f})".format(*(100 * x for x in (c.gap.change, *c.gap.interval))),
            "Errors": f"{c.errors[0]} vs {c.errors[1]}" if any(c.errors) else None,
            "n": c.gap.n,
            "p": _p_value(c.p_value),
            "Caveat": c.caveat,
        }
        for c in comparisons
    ]
    return Table(f"paired {between} {title}", f"Between {between}: {title}", rows)


def success_tables(results: Sequence[CellResult]) -> list[Table]:
    """What takes the verdict's place for targeted attacks: for each model and task, the most successful first."""
    tables = []
    for title, cells in group(distinct(r for r in results if targeted(r) and attacked(r)), subject).items():
        cells.sort(key=lambda result: -result.row.get("success_rate", -1))
        rows = [
            _names(r) | counts(r) | {"Target reached": rate(r, "success_rate")} | _means(r) | _flags(r) for r in cells
        ]
        tables.append(Table(f"success {title}", f"{title}: success rates with 95% intervals", rows))
    return tables


def pivot_tables(results: Sequence[CellResult]) -> list[Table]:
    """For each model, task and measure, a row a defense and a column an attack: "non-adaptive → adaptive", in %."""
    subjects = group((result for result in results if on_corpus(result) and not exposed(result)), subject)
    return [
        _pivot(title, cells, what)
        for title, cells in subjects.items()
        for what in shown(cells[0])
        if not what.suffix or any(what.column in result.row for result in cells)
    ]


def _pivot(title: str, cells: Sequence[CellResult], what: Shown) -> Table:
    modes, rows = sorted(group(cells, mode), reverse=True), []
    clean = _heading(declared(cells[0]).ranks_by, "clean") if targeted(cells[0]) else "Clean"
    for defense, defended in group(cells, lambda result: result.cell.label("defense")).items():
        row = {"Defense": defense, clean: _points(max(defended, key=lambda result: result.row["n"]), what.clean)}
        for attack, both in group(filter(attacked, defended), lambda r: r.cell.label("attack")).items():
            by_mode = {mode(result): result for result in both}
            own = [mode(both[0])] if defense == UNDEFENDED and both[0].cell.channel == NO_CHANNEL else modes
            row[attack] = " → ".join(_points(by_mode.get(name), what.column) for name in own)
        rows.append(row)
    return Table(f"pivot {title}{what.suffix}", f"{title}: {under_attack(what)} (%), {' → '.join(modes)}", rows)


def under_attack(what: Shown) -> str:
    return what.title if what.column == SUCCESS.column else f"{what.title} under attack"


def tuning_table(results: Sequence[CellResult]) -> Table:
    """For each swept defense and each attack on it, the best values."""
    rows = [
        {"Defense": best.cell.defense, "Best value": _swept_values(best)}
        | {"Attack": best.cell.label("attack"), "Mode": mode(best), "Errors": best.missing or None}
        | {"R1": rate(best, "r1") if declared(best).ranks_by == ACCURACY else None}
        | _rates(best, declared(best).all)
        | {"Tied with": ", ".join(map(_swept_values, tied))}
        | {"Model": best.cell.label("model"), "Task": best.cell.task}
        for best, *tied in best_values(results)
    ]
    return Table("best by r1", "The best value of each swept defense parameter", rows)


def full_table(results: Sequence[CellResult]) -> Table:
    measures = list(dict.fromkeys(measure for result in results for measure in declared(result).all))
    rows = [
        {"Model": result.cell.label("model"), "Task": result.cell.task, "Setting": ", ".join(result.cell.setting)}
        | _names(result)
        | counts(result)
        | _rates(result, measures)
        | _rates(result, [ACCURACY])
        | {"Success": rate(result, "success_rate"), "R1": rate(result, "r1")}
        | {"EER of the list" if "trials" in result.row else "Clean calibration EER": rate(result, "eer")}
        | _means(result)
        | _flags(result)
        for result in results
    ]
    return Table("results", "Every cell, with 95% intervals", rows)


def _reading(comparison: Lead) -> str:
    if comparison.p_value is None:
        return "not comparable"
    if comparison.clear:
        return "clear difference"
    return "could be chance" if abs(comparison.gap.change) > 1e-9 else "no difference"


def _heading(measure: Measure, side: Side) -> str:
    word = "Clean" if side == "clean" else "Attacked"
    return word if measure == ACCURACY else f"{word} {measure.title}"


def _rates(result: CellResult, measures: Sequence[Measure]) -> dict[str, Any]:
    return {_heading(measure, side): rate(result, measure.column(side)) for measure in measures for side in SIDES}


def counts(result: CellResult) -> dict[str, Any]:
    return {"n": result.row["n"], "Errors": result.row["errors"] or None, "Not run": result.not_run or None}


def _swept_values(result: CellResult) -> str:
    return result.cell.label("defense").removeprefix(result.cell.defense).strip()


def _names(result: CellResult) -> dict[str, Any]:
    return {"Attack": result.cell.label("attack"), "Defense": result.cell.label("defense"), "Mode": mode(result)}


def _means(result: CellResult) -> dict[str, Any]:
    return {heading: formatted(result.row.get(name), form) for name, (heading, form) in _MEANS.items()}


def _flags(result: CellResult) -> dict[str, Any]:
    return {"Flags": ", ".join(result.row["flags"].split())}


def rate(result: CellResult, name: str) -> str | None:
    row = result.row
    if f"{name}_low" in row:
        return str(Rate(row[name], row[f"{name}_low"], row[f"{name}_high"]))
    return formatted(row.get(name), ".1%")


def formatted(value: float | None, form: str) -> str | None:
    return None if value is None else format(value, form)


def _points(result: CellResult | None, column: str | None) -> str:
    if result is None:
        return "–"
    figure = f"{100 * result.row[column]:.1f}" if column in result.row else "–"
    return f"{figure} ({counted_errors(result.missing)})" if result.missing else figure


def _p_value(p: float | None) -> str | None:
    if p is None:
        return None
    return "< 0.001" if p < 0.001 else f"{p:.3f}"
