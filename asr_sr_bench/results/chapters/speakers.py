"""Who was affected: the verdict by speaker and by utterance."""

from collections.abc import Iterator, Sequence

from asr_sr_bench.common.records import Record, Row
from asr_sr_bench.results.chapters.parts import Chapter, Table
from asr_sr_bench.results.grouping import distinct, group
from asr_sr_bench.results.ranking import Ranking, Standing

_MOST_RANKINGS = 48
_HELD, _ERROR = "held", "error"
_TEXT = "An utterance has failed if it was wrong when clean, or if any attack of that budget broke it."


def affected(rankings: Sequence[Ranking]) -> Chapter:
    """Two tables for each ranking under attack."""
    tables = [table for ranking in rankings[:_MOST_RANKINGS] if ranking.attacked for table in _tables(ranking)]
    return Chapter("speakers", "Who was affected?", _TEXT, tables, is_folded=True)


def _tables(ranking: Ranking) -> Iterator[Table]:
    fates = {f"With {standing.defense}": _fates(standing) for standing in ranking.standings}
    known = {record["id"]: record for s in ranking.standings for result in s.results for record in result.records}
    speakers: list[Row] = []
    utterances: list[Row] = []
    for speaker, names in group(known, lambda name: known[name].get("speaker")).items():
        if speaker is not None:
            failed = {column: _count([own[name] for name in names if name in own]) for column, own in fates.items()}
            speakers.append({"Speaker": speaker, **failed})
        for name in names:
            outcomes = {column: own.get(name) for column, own in fates.items()}
            utterances.append({"Speaker": speaker, "Utterance": name, **outcomes})
    yield Table(f"by speaker {ranking.title}", f"{ranking.title}: utterances that failed, by speaker", speakers)
    yield Table(f"by utterance {ranking.title}", f"{ranking.title}: each utterance", utterances)


def _count(fates: Sequence[str]) -> str:
    judged = [fate for fate in fates if fate != _ERROR]
    return f"{sum(fate != _HELD for fate in judged)} of {len(judged)}"


def _fates(standing: Standing) -> dict[str, str]:
    transcribes = standing.results[0].cell.declared.transcribes
    tries = [(each.cell.label("attack"), record) for each in distinct(standing.results) for record in each.records]
    return {name: _fate(own, transcribes) for name, own in group(tries, lambda pair: pair[1]["id"]).items()}


def _fate(tries: Sequence[tuple[str, Record]], transcribes: bool) -> str:
    """By the majority of any draws. A recogniser's clean transcript need not be perfect."""
    if not transcribes and any(record.get("clean_correct", 1) <= 0.5 for _, record in tries):
        return "wrong when clean"
    if broke := dict.fromkeys(attack for attack, record in tries if (record.get("success") or 0) > 0.5):
        return f"broken by {', '.join(broke)}"
    return _ERROR if any("error" in record for _, record in tries) else _HELD
