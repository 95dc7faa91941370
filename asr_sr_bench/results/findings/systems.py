"""The findings about one system: on clean audio, under each condition and attack, by group, and what is proved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import CERTIFIED, EER, SUCCESS, Measure
from asr_sr_bench.measures.spoofing import SPF_EER
from asr_sr_bench.results import wording
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.certificates import budget_of, coverage, once_a_budget
from asr_sr_bench.results.comparison import CHANCE
from asr_sr_bench.results.effects import GRAVE, Effect
from asr_sr_bench.results.findings.finding import OF_CLEAN_AUDIO, Finding, Kind
from asr_sr_bench.results.flags import fired
from asr_sr_bench.results.grouping import (
    attacked,
    distinct,
    exposed,
    fullest,
    group,
    is_blind,
    of_row,
    on_corpus,
    targeted,
)
from asr_sr_bench.results.rates import Estimate, badness
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import capital, percent

MOST_ITEMS, FEW_ITEMS = 5, 30
_MOST_GROUPS = 12
_ABOUT_CLEAN_AUDIO = (
    "reversed_score",
    "shortcut",
    "telling_corpus",
    "beyond_window",
    "ruins_clean_accuracy",
    "rejects_everyone",
    "accepts_everyone",
    "implausible_wer",
    "outdated",
)


def findings_of(
    results: Sequence[CellResult], effects: Sequence[Effect], groups: Mapping[Cell, Sequence[Row]]
) -> Iterator[Finding]:
    """The findings of one model under one defense, task and seed. `groups` are each cell's rows of groups.csv."""
    task = results[0].cell.declared
    measured = [result for result in distinct(results) if result.has_figures]
    if task.ranked and any(map(on_corpus, measured)):
        best_known = fullest(filter(on_corpus, measured))
        yield from _clean(best_known)
        yield from _groups(best_known, groups[best_known.cell])
    # Of two attacks that do equal harm, the one that knew the system is told first.
    ordered = sorted(effects, key=lambda effect: attacked(effect.result) and is_blind(effect.result))
    yield from (_effect(effect, effects) for effect in ordered if _is_told(effect.measure, task.shown))
    for result in measured:
        if result.cell.traits.generated or (targeted(result) and attacked(result)):
            yield _success(result)
    yield from map(_certificate, once_a_budget(measured))
    yield from (_unfinished(result) for result in distinct(results) if result.missing)


def _is_told(measure: Measure, shown: Sequence[Measure]) -> bool:
    """Each kind of spoof is told by itself, since the worst may be another one on clean audio."""
    return bool(measure.kind) or (measure in shown and not measure.by_kind)


def finding_of(
    kind: Kind, result: CellResult, condition: str, measure: Measure, figure: Estimate, ending: str = "."
) -> Finding:
    """The one form of sentence that every figure is told in. Its brief leaves out the interval."""
    system = wording.system_of(result.cell)
    claim = f"{capital(condition)}, {system} {wording.does(measure, figure)}"
    item = "sentence" if result.cell.traits.generated else result.cell.declared.item
    sentence = f"{claim} ({wording.evidence(figure, item)}){ending}"
    if kind == "attack":
        sentence += _loudness(result)
    return replace(
        Finding(kind, system, condition, sentence, claim + ending, measure, figure),
        is_loud=kind == "attack" and result.cell.traits.unbounded,
        caveats=_caveats(result, kind),
        cell=result.cell.name,
        column=measure.column("clean" if kind in OF_CLEAN_AUDIO else "adversarial"),
        where=_where(result.row | {"spoof": measure.kind} if measure.kind else result.row),
    )


def _clean(result: CellResult) -> Iterator[Finding]:
    task = result.cell.declared
    for measure in (*task.shown, *(measure for measure in task.further if measure in (EER, SPF_EER))):
        if not measure.by_kind and (figure := result.estimate(measure, "clean")):
            yield finding_of("clean", result, wording.CLEAN, measure, figure)


def _effect(effect: Effect, effects: Sequence[Effect]) -> Finding:
    result, ending = effect.result, _beside_clean_audio(effect)
    if attacked(result):
        ending += _beside_the_attack(effect, effects)
    kind: Kind = "attack" if attacked(result) else "condition"
    return replace(
        finding_of(kind, result, wording.condition_of(result), effect.measure, effect.heard, ending),
        compared_with=effect.clean if result.cell.declared.ranked else None,
        harm=effect.harm,
        is_sure=effect.rise.is_sure,
        is_weakness=effect.is_weakness,
        items=effect.failing_items[:MOST_ITEMS],
    )


def _beside_the_attack(effect: Effect, effects: Sequence[Effect]) -> str:
    """The figures that it could be mistaken for."""
    cell, words, blind = effect.result.cell, "", []
    for other in effects:
        its = other.result.cell
        if other.measure != effect.measure or its.label("channel") != cell.label("channel"):
            continue
        if exposed(other.result):
            words += f" The channel alone gives {percent(other.heard.value)}."
        if its.mode == "non_adaptive" and not its.traits.direct and its.traits.budget == cell.traits.budget:
            blind.append(other)
    best = max(blind, key=lambda other: other.harm, default=effect)
    if cell.mode == "adaptive" and effect.harm - best.harm >= GRAVE:
        words += f" An attacker who does not adapt to it gets only as far as {percent(best.heard.value)}."
    return words


def _success(result: CellResult) -> Finding:
    """Of a targeted attack or a generator, whose goal is not just any error."""
    figure, phrase = result.estimates[SUCCESS.name], "loses a word in {} of the sentences"
    if not result.cell.traits.generated:
        phrase = f"gives the attacker's answer for {{}} of the {result.cell.declared.item}s"
    broken = [item for item, record in result.by_item.items() if (record.get("success") or 0) > 0.5]
    return replace(
        finding_of("attack", result, wording.condition_of(result), replace(SUCCESS, phrase=phrase), figure),
        harm=figure.value,
        is_sure=figure.value > 0,  # one success shows that it can be done
        is_weakness=figure.value >= GRAVE,
        items=broken[:MOST_ITEMS],
    )


def _groups(result: CellResult, rows: Sequence[Row]) -> Iterator[Finding]:
    measure = result.cell.declared.ranks_by
    column, overall = measure.column("clean"), result.estimate(measure, "clean")
    for name, own in group((row for row in rows if column in row), lambda row: row["group_by"]).items():
        for row in own:
            figure, is_worse = of_row(row, column), row.get("clean_gap_low", 0) > 0
            if not figure or not overall or (len(own) > _MOST_GROUPS and not is_worse):
                continue
            ending = f", against {percent(overall.value)} for everyone."
            if is_worse:
                ending += " That is clearly worse than for the others."
            yield replace(
                finding_of("group", result, f"for {name} {row['group']}", measure, figure, ending),
                compared_with=overall,
                harm=badness(measure, figure.value) - badness(measure, overall.value),
                is_sure=is_worse,
                is_weakness=is_worse,
                caveats=[row["note"]] if row["note"] else [],
                items=_wrong_when_clean(result, measure, name, row["group"]),
                where=_where(row),
            )


def _certificate(result: CellResult) -> Finding:
    figure, condition = result.estimates[CERTIFIED.name], f"against any attack within {budget_of(result)}"
    finding = finding_of("certificate", result, condition, CERTIFIED, figure)
    return replace(finding, caveats=[coverage(result)], is_sure=figure.value > 0)


def _unfinished(result: CellResult) -> Finding:
    cell, errors = result.cell, [record["error"] for record in result.records if "error" in record]
    condition, items = wording.condition_of(result), wording.counted(len(cell.items), result.cell.declared.item)
    system = wording.system_of(cell)
    cause = "ended in an error" if errors else "have not run"
    left = "a figure for the others alone" if result.has_figures else "no figure"
    sentence = f"{capital(condition)}, {result.missing} of {items} {cause}, so {system} has {left}."
    return Finding("unfinished", system, condition, sentence, sentence, caveats=errors[:1], cell=cell.name)


def _beside_clean_audio(effect: Effect) -> str:
    """How a sentence about an effect ends: with the clean figure, and how sure the change is."""
    task, rise, words = effect.result.cell.declared, effect.rise, "."
    if task.ranked:
        against = "clearly worse than" if rise.is_sure else "against"
        is_sample = effect.clean != effect.result.estimate(effect.measure, "clean")
        where = f"on the same {task.item}s when clean" if is_sample else wording.CLEAN
        words = f", {against} {percent(effect.clean.value)} {where}."
    elif rise.is_sure:
        words += " That is beyond chance."
    if rise.is_sure or not effect.is_weakness:
        return words
    if rise.doubt == CHANCE and effect.heard.n < FEW_ITEMS:
        return f"{words} With only {wording.counted(effect.heard.n, task.item)}, that could be chance."
    return f"{words} {rise.doubt}"


def _caveats(result: CellResult, kind: Kind) -> list[str]:
    """The cell's notes and the meanings of its flags. Those of its attack or channel do not bear on clean audio."""
    notes, flags = result.cell.traits.note.split("; "), fired([result])
    if kind in ("clean", "spoof"):
        notes = [] if attacked(result) or exposed(result) else notes
        flags = {name: flag for name, flag in flags.items() if name in _ABOUT_CLEAN_AUDIO}
    if kind == "attack" and result.cell.traits.unbounded and _loudness(result):
        notes.append(f"Any system fails under enough noise, and this attack had no limit.{_loudness(result)}")
    return [f"{capital(note.rstrip('.'))}." for note in notes if note] + [flag.meaning for flag in flags.values()]


def _where(row: Row) -> list[tuple[str, str]]:
    swept = [name for name in row if "." in name]
    names = ("task", "attack", "channel", "defense", "mode", *swept, "group_by", "group", "spoof")
    return [(name, str(row[name])) for name in names if name in row]


def _loudness(result: CellResult) -> str:
    level = result.row.get("snr_db")
    if level is None or result.cell.traits.generated:
        return ""
    return f" The added noise is {abs(level):.0f} dB {'below' if level >= 0 else 'above'} the speech."


def _wrong_when_clean(result: CellResult, measure: Measure, column: str, name: str) -> list[str]:
    members = [item for item, about in result.cell.about.items() if about.get(column, "").casefold() == name.casefold()]
    records = result.by_item
    errors = {item: measure.errors(records[item], "clean") or 0 for item in members if item in records}
    return sorted(filter(errors.__getitem__, errors), key=lambda item: -errors[item])[:MOST_ITEMS]
