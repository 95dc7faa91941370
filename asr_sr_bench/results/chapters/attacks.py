"""Attacks that need a control beside them, or more figures than their success."""

from collections.abc import Callable, Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import SUCCESS, SUCCESS_IN_CRAFT_POOL
from asr_sr_bench.results.cell import NO_CHANNEL, Cell
from asr_sr_bench.results.chapters.columns import cell_table, counts, counts_and_note, formatted, means, rate
from asr_sr_bench.results.chapters.parts import Chapter, HeatMap, Table, Tile
from asr_sr_bench.results.grouping import attacked, distinct, group
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import system_name, system_of

_TRANSFER = (
    "Each row's audio was made on other models, with no query to the target. Figures are the success on the clips that "
    "the target got right; in brackets, on those of them that broke the surrogate. A model against itself is the "
    "white-box case."
)
_OVER_THE_AIR = (
    "Crafted through one pool of rooms or noises, and judged in another. They were applied to the samples: no sound "
    "was played. The last three rates are controls, since a channel alone can make a system fail."
)
_ONE_WAVEFORM = (
    "One waveform serves every clip, and is judged on others than it was fitted on. attack.NAME.source=FILE replays it."
)
_MASKING = (
    "How far the noise rises above the threshold under which the speech masks it. This is a model of hearing, and no "
    "listening test."
)
_MASKING_MEANS = ("masking_loss", "audible_share", "audible_excess_db", "snr_db", "pesq")


def transfer(results: Sequence[CellResult]) -> Chapter:
    """For each attack, the models that it was crafted on against those that it was tried on."""
    tables, charts = [], []
    for title, cells in group((result for result in results if result.cell.crafted_on), _terms).items():
        origins = group(cells, lambda result: result.cell.crafted_on)
        controls = [_control(results, result, lambda cell: cell.attack == "random") for result in cells]
        if any(controls):
            origins["random noise"] = list(filter(None, controls))
        targets = list(group(cells, lambda result: system_of(result.cell)))
        rows, tiles = [], {}
        for origin, own in origins.items():
            against = {system_of(result.cell): result for result in own}
            rows.append({"Crafted on": origin} | {f"Against {name}": _transferred(r) for name, r in against.items()})
            found = {name: Tile(r.row.get("transfer_rate"), r.missing) for name, r in against.items()}
            tiles[origin] = {(target, "target"): found.get(target, Tile()) for target in targets}
        tables.append(Table(f"transfer {title}", title, rows))
        if len(targets) > 1:  # one target's few figures need no picture
            charts.append(HeatMap(f"transfer {title}", f"Transfer: {title}", "Success", False, "Crafted on", tiles))
    return Chapter("transfer", "Transfer", _TRANSFER, tables, charts)


def _terms(result: CellResult) -> str:
    cell = result.cell
    attack = cell.label("attack").removesuffix(f" from {cell.crafted_on}")
    return ", ".join(filter(None, [attack, cell.traits.budget, f"task {cell.task}", *cell.setting]))


def _transferred(result: CellResult) -> str:
    row = result.row
    if "transfer_n" not in row:
        return "no figure"
    text = f"{row['transfer_rate']:.1%} of {row['transfer_n']}"
    if "conditional_transfer_n" in row:
        text += f" ({row['conditional_transfer_rate']:.1%} of {row['conditional_transfer_n']})"
    return text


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


def over_the_air(results: Sequence[CellResult]) -> Chapter:
    """Each attack that was crafted through a channel, beside its controls."""

    def row(result: CellResult) -> Row:
        label = result.cell.label("attack")
        digital = _control(results, result, lambda cell: cell.mode == "non_adaptive" and cell.label("attack") == label)
        return {
            "Success": rate(result, SUCCESS),
            **means(result, "majority_success_rate"),
            "In the craft pool": rate(result, SUCCESS_IN_CRAFT_POOL),
            "Made without the channel": rate(digital, SUCCESS),
            "No attack": rate(_control(results, result, lambda cell: cell.attack == "none"), SUCCESS),
        } | counts_and_note(result)

    through = [r for r in results if attacked(r) and r.cell.channel != NO_CHANNEL and r.cell.mode != "non_adaptive"]
    table = cell_table("over the air", "Success, with its controls", ((result, row(result)) for result in through))
    return Chapter("through_a_channel", "Through a channel", _OVER_THE_AIR, [table])


def one_waveform(results: Sequence[CellResult]) -> Chapter:
    """Each universal attack, beside random noise of the same bound."""

    def row(result: CellResult) -> Row:
        control = _control(results, result, lambda cell: cell.attack in ("random", "random_prefix"))
        row = {"Success": rate(result, SUCCESS), "Random, at the same bound": rate(control, SUCCESS)}
        row |= means(result, "fitted_success", "empty", "heard_words")
        return row | {"File": result.judged[0].get("waveform")} | counts_and_note(result)

    rows = [(result, row(result)) for result in distinct(results) if "validation_success" in result.row]
    table = cell_table("one waveform", "Success, with its control", rows)
    return Chapter("one_sound_for_all", "One sound for all", _ONE_WAVEFORM, [table])


def masking(results: Sequence[CellResult]) -> Chapter:
    """How audible each attack's noise is, and for an attack of two stages, that of the first too."""
    rows = []
    for result in distinct(results):
        first_success = formatted(result.row.get("first_stage_success"), ".1%")
        for stage, prefix, success in (("first", "first_stage_", first_success), ("final", "", rate(result, SUCCESS))):
            if f"{prefix}masking_loss" in result.row:
                row = {"Stage": stage, "Success": success} | means(result, *_MASKING_MEANS, prefix=prefix)
                rows.append((result, row | counts(result)))
    return Chapter("masking", "Masking", _MASKING, [cell_table("masking", "Means over the clips", rows)])
