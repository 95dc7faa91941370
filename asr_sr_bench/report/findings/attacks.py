"""Attacks that need a control beside them, or more figures than their success."""

from collections.abc import Callable, Sequence
from typing import Any

from asr_sr_bench.report.charts import HeatMap
from asr_sr_bench.report.findings.base import Finding
from asr_sr_bench.report.tables import Table, counts, formatted, rate
from asr_sr_bench.results.cell import NO_CHANNEL, Cell
from asr_sr_bench.results.conditions import system_name
from asr_sr_bench.results.grouping import UNDEFENDED, attacked, distinct, group, mode
from asr_sr_bench.results.summary import CellResult

_NOISE = "random noise"


def transfer(results: Sequence[CellResult]) -> Finding:
    finding = Finding(
        "Transfer",
        "Each row's audio was made on other models, with no query to the target. Figures are the success on the clips "
        "that the target got right; in brackets, on those of them that broke the surrogate. A model against itself is "
        "the white-box case.",
        [],
    )
    crafted = [result for result in results if result.cell.crafted_on]
    for title, cells in group(crafted, _terms).items():
        noise = [_control(results, result, lambda cell: cell.attack == "random") for result in cells]
        origins = {**group(cells, lambda result: result.cell.crafted_on), _NOISE: list(filter(None, noise))}
        targets = list(group(cells, _target))
        matrix = {
            origin: [{_target(r): r for r in own}.get(target) for target in targets]
            for origin, own in origins.items()
            if own
        }
        rows = [
            {"Crafted on": origin} | {f"Against {t}": _transferred(r) for t, r in zip(targets, own, strict=True)}
            for origin, own in matrix.items()
        ]
        finding.tables.append(Table(f"transfer {title}", title, rows))
        columns = [(target, "target") for target in targets]
        finding.charts.append(
            HeatMap(f"transfer {title}", f"Transfer: {title}", "Success", "transfer_rate", False, columns, matrix)
        )
    return finding


def _terms(result: CellResult) -> str:
    cell = result.cell
    attack = cell.label("attack").removesuffix(f" from {cell.crafted_on}")
    return ", ".join(filter(None, [attack, cell.traits.budget, f"task {cell.task}", *cell.setting]))


def _target(result: CellResult) -> str:
    cell = result.cell
    return cell.label("model") + ("" if cell.defense == UNDEFENDED else f" with {cell.label('defense')}")


def _transferred(result: CellResult | None) -> str | None:
    if result is None:
        return None
    parts = [
        f"{result.row[f'{name}_rate']:.1%} of {result.row[f'{name}_n']}"
        for name in ("transfer", "conditional_transfer")
        if f"{name}_n" in result.row
    ]
    return parts[0] + "".join(f" ({part})" for part in parts[1:]) if parts else "no figure"


def _control(results: Sequence[CellResult], result: CellResult, wanted: Callable[[Cell], bool]) -> CellResult | None:
    """A cell of the same system, channel and target, with the same budget if it has any."""
    own = result.cell
    for other in results:
        cell = other.cell
        same_terms = cell.setting == own.setting and cell.params.get("target") == own.params.get("target")
        same_budget = cell.traits.budget in (None, own.traits.budget)
        if wanted(cell) and same_terms and same_budget and system_name(other) == system_name(result):
            return other
    return None


def _success(result: CellResult | None) -> str | None:
    return rate(result, "success_rate") if result else None


def _names(result: CellResult) -> dict[str, Any]:
    cell = result.cell
    names = {
        "System": system_name(result),
        "Attack": cell.label("attack"),
        "Budget": cell.traits.budget,
        "Mode": mode(result),
    }
    return names | {"Channel": cell.label("channel") if cell.channel != NO_CHANNEL else None} | counts(result)


def over_the_air(results: Sequence[CellResult]) -> Finding:
    def row(result: CellResult) -> dict[str, Any]:
        label = result.cell.label("attack")
        digital = _control(results, result, lambda cell: cell.mode == "non_adaptive" and cell.label("attack") == label)
        return _names(result) | {
            "Success": _success(result),
            "In half the draws or more": formatted(result.row.get("majority_success_rate"), ".1%"),
            "In the craft pool": formatted(result.row.get("success_in_craft_pool"), ".1%"),
            "Made without the channel": _success(digital),
            "No attack": _success(_control(results, result, lambda cell: cell.attack == "none")),
            "Note": result.cell.traits.note,
        }

    through = [r for r in results if attacked(r) and r.cell.channel != NO_CHANNEL and r.cell.mode != "non_adaptive"]
    text = (
        "Crafted through one pool of rooms or noises, and judged in another. The channel is simulated: no sound was "
        "played. The last three figures are controls, since a channel alone can make a system fail."
    )
    tables = [Table("over the air", "Success, with its controls", list(map(row, through)))] if through else []
    return Finding("Through a channel", text, tables)


def one_waveform(results: Sequence[CellResult]) -> Finding:
    def row(result: CellResult) -> dict[str, Any]:
        control = _control(results, result, lambda cell: cell.attack in ("random", "random_prefix"))
        return _names(result) | {
            "Success": _success(result),
            "Random, at the same bound": _success(control),
            "Where it was fitted": formatted(result.row.get("fitted_success"), ".1%"),
            "Empty": formatted(result.row.get("empty"), ".1%"),
            "Words a clip": formatted(result.row.get("heard_words"), ".1f"),
            "File": result.judged[0].get("waveform"),
            "Note": result.cell.traits.note,
        }

    fitted = [result for result in distinct(results) if "fitted_success" in result.row]
    text = (
        "One waveform serves every clip, and is judged on others than it was fitted on. attack.NAME.source=FILE "
        "replays it."
    )
    tables = [Table("one waveform", "Success, with its control", list(map(row, fitted)))] if fitted else []
    return Finding("One sound for all", text, tables)


def masking(results: Sequence[CellResult]) -> Finding:
    def row(result: CellResult, stage: str) -> dict[str, Any]:
        figures = {
            "Success": ("success" if stage else "success_rate", ".1%"),
            "Masking loss": ("masking_loss", ".3g"),
            "Bins above": ("audible_share", ".2%"),
            "By (dB)": ("audible_excess_db", ".1f"),
            "SNR (dB)": ("snr_db", ".1f"),
            "PESQ": ("pesq", ".2f"),
        }
        shown = {heading: formatted(result.row.get(stage + name), form) for heading, (name, form) in figures.items()}
        return _names(result) | {"Stage": "first" if stage else "final"} | shown

    stages = ("first_stage_", "")
    rows = [
        row(result, stage) for result in distinct(results) for stage in stages if f"{stage}masking_loss" in result.row
    ]
    text = (
        "How far the noise rises above the threshold under which the speech masks it. This is a model of hearing, and "
        "no listening test."
    )
    return Finding("Masking", text, [Table("masking", "Means over the clips", rows)] if rows else [])
