"""The report's tables, as plain text that each output format escapes in its own way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from asr_sr_bench.report.cells import UNDEFENDED, attacked, distinct, group, measure, mode, on_corpus, subject, targeted
from asr_sr_bench.report.comparisons import Comparison
from asr_sr_bench.report.verdict import Ranking, Rate
from asr_sr_bench.results.summary import CellResult

MEASURES = {"adversarial_accuracy": "Accuracy under attack", "success_rate": "Attack success rate"}
_FIGURE = re.compile(r"(?:[-+<\d\s.,%()–→]|\b(?:to|vs|undefined)\b)*")
_RATES = {
    "clean_accuracy": "Clean",
    "adversarial_accuracy": "Attacked",
    "success_rate": "Success",
    "r1": "R1",
    "clean_wer": "Clean WER",
    "adversarial_wer": "Attacked WER",
    **{f"clean_{rate}": f"Clean {rate.upper()}" for rate in ("far", "frr", "ier")},
    **{f"adversarial_{rate}": f"Attacked {rate.upper()}" for rate in ("far", "frr", "ier")},
    "eer": "EER",
}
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


def ranking_table(ranking: Ranking) -> Table:
    rows = [
        {
            "#": standing.place,
            "Defense": standing.defense,
            "n": standing.n,
            "Clean": str(standing.clean),
            "Worst case": str(standing.worst) if ranking.attacked else None,
            "Clean WER": _formatted(standing.clean_wer, ".1%"),
            "Worst WER": _formatted(standing.worst_wer, ".1%") if ranking.attacked else None,
            "SNR to break (dB)": None if ranking.bounded else _formatted(standing.snr_db, ".1f"),
            "Flags": ", ".join(standing.flags),
        }
        for standing in ranking.standings
    ]
    caption = f"{ranking.title}: accuracy with 95% intervals, and its worst case over {ranking.coverage}."
    return Table(f"verdict {ranking.title}", " ".join([caption, *ranking.warnings]), rows)


def comparison_table(between: str, title: str, comparisons: Sequence[Comparison]) -> Table:
    rows = [
        {
            "Higher": c.first,
            "Lower": c.second,
            "Reading": _reading(c) + (", with a caveat" if c.caveat else ""),
            "Worst case": f"{c.accuracies[0]:.1%} vs {c.accuracies[1]:.1%}",
            "Gap in points": f"{100 * c.test.difference:.1f} ({100 * c.test.low:.1f} to {100 * c.test.high:.1f})",
            "n": c.test.n,
            "p": _p_value(c.test.p_value),
            "Adjusted p": _p_value(c.adjusted_p),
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
            _names(r) | {"n": r.row["n"], "Target reached": _rate(r, "success_rate")} | _means(r) | _flags(r)
            for r in cells
        ]
        tables.append(Table(f"success {title}", f"{title}: success rates with 95% intervals", rows))
    return tables


def pivot_tables(results: Sequence[CellResult]) -> list[Table]:
    """For each model and task, a row a defense and a column an attack: "non-adaptive → adaptive", in percent."""
    tables = []
    for title, cells in group(filter(on_corpus, results), subject).items():
        column, modes, rows = measure(cells[0]), sorted(group(cells, mode), reverse=True), []
        for defense, defended in group(cells, lambda result: result.cell.label("defense")).items():
            fullest = max(defended, key=lambda result: result.row["n"])
            row = {"Defense": defense, "Clean": _points(fullest.row.get("clean_accuracy"))}
            for attack, both in group(filter(attacked, defended), lambda r: r.cell.label("attack")).items():
                shares = {mode(result): result.row.get(column) for result in both}
                shown = [mode(both[0])] if defense == UNDEFENDED else modes
                row[attack] = " → ".join(_points(shares.get(name)) for name in shown)
            rows.append(row)
        caption = f"{title}: {MEASURES[column].lower()} (%), {' → '.join(modes)}"
        tables.append(Table(f"pivot {title}", caption, rows))
    return tables


def tuning_table(results: Sequence[CellResult]) -> Table:
    """For each swept defense and each attack on it, the values with the highest R1."""
    swept = [r for r in results if r.cell.label("defense") != r.cell.defense and "r1" in r.row]
    usable = [r for r in swept if on_corpus(r) and attacked(r) and not targeted(r)]
    rows = []
    for cells in group(usable, lambda r: (subject(r), r.cell.defense, r.cell.label("attack"), r.cell.mode)).values():
        highest = max(result.row["r1"] for result in cells)
        best, *tied = [result for result in cells if result.row["r1"] > highest - 1e-9]
        rows.append(
            {"Defense": best.cell.defense, "Best value": _swept_values(best)}
            | {"Attack": best.cell.label("attack"), "Mode": mode(best)}
            | {_RATES[name]: _rate(best, name) for name in ("r1", "clean_accuracy", "adversarial_accuracy")}
            | {"Tied with": ", ".join(map(_swept_values, tied))}
            | {"Model": best.cell.label("model"), "Task": best.cell.task}
        )
    return Table("best by r1", "The best value of each swept defense parameter, by R1", rows)


def full_table(results: Sequence[CellResult]) -> Table:
    rows = [
        {"Model": result.cell.label("model"), "Task": result.cell.task}
        | _names(result)
        | {"n": result.row["n"]}
        | {heading: _rate(result, name) for name, heading in _RATES.items()}
        | _means(result)
        | _flags(result)
        for result in results
    ]
    return Table("results", "Every cell, with 95% intervals", rows)


def _reading(comparison: Comparison) -> str:
    if comparison.clear:
        return "clear difference"
    return "could be chance" if comparison.test.difference else "no difference"


def _swept_values(result: CellResult) -> str:
    return result.cell.label("defense").removeprefix(result.cell.defense).strip()


def _names(result: CellResult) -> dict[str, Any]:
    return {"Attack": result.cell.label("attack"), "Defense": result.cell.label("defense"), "Mode": mode(result)}


def _means(result: CellResult) -> dict[str, Any]:
    return {heading: _formatted(result.row.get(name), form) for name, (heading, form) in _MEANS.items()}


def _flags(result: CellResult) -> dict[str, Any]:
    return {"Flags": ", ".join(result.row["flags"].split())}


def _rate(result: CellResult, name: str) -> str | None:
    row = result.row
    if f"{name}_low" in row:
        return str(Rate(row[name], row[f"{name}_low"], row[f"{name}_high"]))
    return _formatted(row.get(name), ".1%")


def _formatted(value: float | None, form: str) -> str | None:
    return None if value is None else format(value, form)


def _points(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}"


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"
