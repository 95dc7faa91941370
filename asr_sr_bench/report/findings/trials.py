"""A trial list as a whole: its EER, its least cost and its DET curve."""

from collections.abc import Sequence

from asr_sr_bench.report.charts import Plot, Point, Series, legible
from asr_sr_bench.report.findings.base import Finding
from asr_sr_bench.report.tables import Table, formatted, rate
from asr_sr_bench.results.conditions import system_name
from asr_sr_bench.results.grouping import exposed, group
from asr_sr_bench.results.summary import CellResult

_MOST_CURVES = 16
_TEXT = (
    "With no attack. EER and minDCF cover every trial and need no threshold; their intervals resample speakers. FAR, "
    "FRR and the actual DCF (P = 0.01) are at the threshold that was fixed beforehand. Both costs are 1."
)


def whole_lists(results: Sequence[CellResult]) -> Finding:
    lists = [same[0] for same in group((r for r in results if "trials" in r.row), _name).values()]
    rows = [
        {
            "System": _name(result),
            "Trials": result.row["trials"],
            "Errors": result.row["list_errors"] or None,
            "EER": rate(result, "eer") if "eer" in result.row else None,
            "minDCF, P = 0.01": _cost(result, "min_dcf"),
            "minDCF, P = 0.05": _cost(result, "min_dcf_05"),
            "FAR": formatted(result.row.get("list_far"), ".2%"),
            "FRR": formatted(result.row.get("list_frr"), ".2%"),
            "Actual DCF": formatted(result.row.get("actual_dcf"), ".3f"),
            "Scores": result.row["scores"],
        }
        for result in lists
    ]
    series = [Series(_name(r), [Point(far, frr) for far, frr in r.det]) for r in lists[:_MOST_CURVES]]
    curves = legible(Plot("det", "Detection error trade-off", "False accepts", "False rejects", series, probit=True))
    clean = [row for row, result in zip(rows, lists, strict=True) if not exposed(result)]
    tables = [Table("trial list", "The whole list", clean or rows)] if rows else []
    details = (
        [Table("trial list by channel", "The whole list, under each channel", rows)]
        if 0 < len(clean) < len(rows)
        else []
    )
    return Finding("Verification", _TEXT, tables, list(curves), details)


def _name(result: CellResult) -> str:
    name = system_name(result).replace(", task trials", "")
    return f"{name}, {result.cell.label('channel')}" if exposed(result) else name


def _cost(result: CellResult, name: str) -> str | None:
    row = result.row
    return f"{row[name]:.3f} ({row[f'{name}_low']:.3f}–{row[f'{name}_high']:.3f})" if name in row else None
