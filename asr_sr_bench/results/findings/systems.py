"""The findings about one system: on clean audio, under each condition and attack, by group, and what is proved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from asr_sr_bench.common.records import Row
from asr_sr_bench.measures import CERTIFIED, EER, SUCCESS, Measure
from asr_sr_bench.results.certificates import budget_of, certified, coverage
from asr_sr_bench.results.effects import GRAVE, Effect
from asr_sr_bench.results.estimates import Estimate, estimate
from asr_sr_bench.results.findings.finding import Finding, Kind
from asr_sr_bench.results.findings.wording import (
    CLEAN,
    attack_of,
    capital,
    channel_of,
    counted,
    does,
    evidence,
    percent,
    system_of,
)
from asr_sr_bench.results.flags import FLAGS
from asr_sr_bench.results.grouping import attacked, declared, distinct, exposed, group, on_corpus, targeted
from asr_sr_bench.results.rates import badness
from asr_sr_bench.results.summary import CellResult

MOST_ITEMS = 5
_MOST_GROUPS = 12
_ABOUT_CLEAN_AUDIO = ("ruins_clean_accuracy", "rejects_everyone", "accepts_everyone", "implausible_wer", "outdated")


@dataclass(frozen=True)
class SystemFindings:
    """Makes the findings of one model under one defense, task and seed.

    Attributes:
        groups: each cell's rows of groups.csv, by the cell's name.
        subject: how sentences call the system: "it" if the run has no other.
    """

    results: Sequence[CellResult]
    effects: Sequence[Effect]
    groups: Mapping[str, Sequence[Row]]
    subject: str

    def __iter__(self) -> Iterator[Finding]:
        measured = [result for result in distinct(self.results) if result.has_figures]
        fullest = max(filter(on_corpus, measured), key=_clean_evidence, default=None)
        if fullest and declared(fullest).ranked:
            yield from self._clean(fullest)
            yield from self._groups(fullest)
        for effect in self.effects:
            if effect.measure in declared(effect.result).shown:
                yield self._effect(effect)
        for result in measured:
            if result.cell.traits.generated or (targeted(result) and attacked(result)):
                yield self._success(result)
        for same_budget in group(certified(measured), budget_of).values():
            yield self._certificate(same_budget[-1])
        yield from map(self._unfinished, (result for result in distinct(self.results) if result.missing))

    def _clean(self, result: CellResult) -> Iterator[Finding]:
        task = declared(result)
        for measure in (*task.shown, EER):
            figure = estimate(result, measure, "clean")
            if figure:
                sentence = f"On clean audio {self.subject} {does(measure, figure)} ({evidence(figure, task.item)})."
                finding = _finding("clean", result, CLEAN, sentence, measure, figure)
                caveats = _caveats(result, _ABOUT_CLEAN_AUDIO, with_note=not (attacked(result) or exposed(result)))
                yield replace(finding, caveats=caveats, column=measure.column("clean"))

    def _effect(self, effect: Effect) -> Finding:
        result, measure, task = effect.result, effect.measure, declared(effect.result)
        is_attack = attacked(result)
        condition = attack_of(result.cell) if is_attack else channel_of(result.cell)
        sentence = f"{capital(condition)}, {self.subject} {does(measure, effect.heard)}"
        sentence += f" ({evidence(effect.heard, task.item)})"
        sentence += f", against {percent(effect.clean.value)} on clean audio." if task.ranked else "."
        if effect.comparison and effect.heard.n <= effect.comparison.n < effect.clean.n:
            errors = effect.comparison.before
            same_items = 1 - errors if measure.higher_is_better else errors
            sentence += f" On these same {task.item}s, clean audio gives {percent(same_items)}."
        if effect.is_sure:
            sentence += " That is beyond chance."
        elif effect.is_weakness:
            sentence += f" With so few {task.item}s, that could be chance."
        if is_attack:
            sentence += self._beside_the_attack(effect)
        return replace(
            _finding("attack" if is_attack else "condition", result, condition, sentence, measure, effect.heard),
            compared_with=effect.clean if task.ranked else None,
            harm=effect.rise.value,
            is_sure=effect.is_sure,
            is_weakness=effect.is_weakness,
            items=effect.failing_items[:MOST_ITEMS],
            column=measure.column("adversarial"),
        )

    def _beside_the_attack(self, effect: Effect) -> str:
        """Its loudness, and the figures that it could be mistaken for."""
        cell, words = effect.result.cell, _loudness(effect.result)
        alike = [other for other in self.effects if other.measure == effect.measure]
        alike = [other for other in alike if other.result.cell.label("channel") == cell.label("channel")]
        for other in alike:
            if exposed(other.result):
                words += f" The channel alone gives {percent(other.heard.value)}."
        blind = [
            other for other in alike if other.result.cell.mode == "non_adaptive" and not other.result.cell.traits.direct
        ]
        blind = [other for other in blind if other.result.cell.traits.budget == cell.traits.budget]
        if blind and cell.mode == "adaptive":
            best = max(blind, key=lambda other: other.rise.value)
            if effect.rise.value - best.rise.value >= GRAVE:
                words += f" An attacker who does not adapt to it gets only as far as {percent(best.heard.value)}."
        return words

    def _success(self, result: CellResult) -> Finding:
        """Of a targeted attack or a generator, whose goal is not just any error."""
        cell, figure = result.cell, _from_row(result.row, SUCCESS.name)
        if cell.traits.generated:
            condition = f"in tests that {cell.label('attack')} generates"
            outcome = f"loses a word in {percent(figure.value)} of the sentences ({evidence(figure, 'sentence')})"
        else:
            condition, item = attack_of(cell), declared(result).item
            outcome = (
                f"gives the attacker's answer for {percent(figure.value)} of the {item}s ({evidence(figure, item)})"
            )
        sentence = f"{capital(condition)}, {self.subject} {outcome}.{_loudness(result)}"
        broken = [item for item, record in result.by_item.items() if (record.get("success") or 0) > 0.5]
        return replace(
            _finding("attack", result, condition, sentence, SUCCESS, figure),
            harm=figure.value,
            is_sure=figure.value > 0,  # one success shows that it can be done
            is_weakness=figure.value >= GRAVE,
            items=broken[:MOST_ITEMS],
        )

    def _groups(self, result: CellResult) -> Iterator[Finding]:
        task = declared(result)
        measure, column = task.ranks_by, task.ranks_by.column("clean")
        rows = [row for row in self.groups[result.cell.name] if column in row]
        for name, own in group(rows, lambda row: row["group_by"]).items():
            for row in own:
                is_worse = row.get("clean_gap_low", 0) > 0
                if len(own) > _MOST_GROUPS and not is_worse:
                    continue
                figure, overall = _from_row(row, column), _from_row(result.row, column)
                condition = f"for {name} {row['group']}"
                sentence = f"{capital(condition)}, {self.subject} {does(measure, figure)}"
                sentence += f" ({evidence(figure, task.item)}), against {percent(overall.value)} for everyone."
                sentence += " That is clearly worse than for the others." if is_worse else ""
                yield replace(
                    _finding("group", result, condition, sentence, measure, figure),
                    compared_with=overall,
                    harm=badness(measure, figure.value) - badness(measure, overall.value),
                    is_sure=is_worse,
                    is_weakness=is_worse,
                    caveats=[row["note"]] if row["note"] else [],
                    items=_wrong_when_clean(result, measure, name, row["group"]),
                    column=column,
                    where=_where(row),
                )

    def _certificate(self, result: CellResult) -> Finding:
        figure, condition = _from_row(result.row, CERTIFIED.name), f"against any attack within {budget_of(result)}"
        sentence = (
            f"{capital(condition)}, {self.subject} is proved to stay right for {percent(figure.value)} of the clips "
            f"({evidence(figure, 'clip')})."
        )
        finding = _finding("certificate", result, condition, sentence, CERTIFIED, figure)
        return replace(finding, caveats=[coverage(result)], is_sure=True)

    def _unfinished(self, result: CellResult) -> Finding:
        cell, errors = result.cell, [record["error"] for record in result.records if "error" in record]
        condition = attack_of(cell) if attacked(result) and on_corpus(result) else channel_of(cell)
        cause = "ended in an error" if errors else "have not run"
        sentence = (
            f"{capital(condition)}, {result.missing} of {counted(len(cell.items), declared(result).item)} {cause}, so "
            f"{self.subject} has {'a figure for the others alone' if result.has_figures else 'no figure'}."
        )
        return Finding("unfinished", system_of(cell), condition, sentence, caveats=errors[:1], cell=cell.name)


def _clean_evidence(result: CellResult) -> tuple[int, bool]:
    return result.row["n"], not (attacked(result) or exposed(result))


def _finding(
    kind: Kind, result: CellResult, condition: str, sentence: str, measure: Measure, figure: Estimate
) -> Finding:
    return Finding(
        kind,
        system_of(result.cell),
        condition,
        sentence,
        measure,
        figure,
        is_loud=kind == "attack" and result.cell.traits.unbounded,
        caveats=_caveats(result, tuple(FLAGS)),
        cell=result.cell.name,
        column=measure.name,
        where=_where(result.row),
    )


def _caveats(result: CellResult, flags: Sequence[str], with_note: bool = True) -> list[str]:
    """The cell's notes, and the meanings of those of these flags that it has."""
    notes = result.cell.traits.note.split("; ") if with_note else []
    fired = [FLAGS[name].meaning for name in result.row["flags"].split() if name in flags]
    return [f"{capital(note.rstrip('.'))}." for note in notes if note] + fired


def _from_row(row: Row, column: str) -> Estimate:
    return Estimate(row[column], row.get(f"{column}_low"), row.get(f"{column}_high"), row["n"])


def _where(row: Row) -> list[tuple[str, str]]:
    swept = [name for name in row if "." in name]
    names = ("task", "attack", "channel", "defense", "mode", *swept, "group_by", "group")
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
