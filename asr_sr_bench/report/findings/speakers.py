"""Who was affected: the verdict by speaker and by utterance."""

from collections.abc import Sequence

from asr_sr_bench.records import Record, Row
from asr_sr_bench.report.tables import Table
from asr_sr_bench.results.grouping import distinct, group
from asr_sr_bench.results.ranking import Ranking, Standing


def failure_tables(rankings: Sequence[Ranking]) -> list[Table]:
    return [table for ranking in rankings if ranking.attacked for table in _tables(ranking)]


def _tables(ranking: Ranking) -> list[Table]:
    fates = {standing.defense: _fates(standing) for standing in ranking.standings}
    known = {record["id"]: record for s in ranking.standings for result in s.results for record in result.records}
    by_speaker = group(known, lambda name: known[name].get("speaker"))
    utterances: list[Row] = [
        {"Speaker": speaker, "Utterance": name} | {f"With {defense}": own.get(name) for defense, own in fates.items()}
        for speaker, names in by_speaker.items()
        for name in names
    ]
    speakers: list[Row] = [
        {"Speaker": speaker}
        | {f"With {defense}": _count([own[n] for n in names if n in own]) for defense, own in fates.items()}
        for speaker, names in by_speaker.items()
        if speaker is not None
    ]
    return [
        Table(f"by speaker {ranking.title}", f"{ranking.title}: utterances that failed, by speaker", speakers),
        Table(f"by utterance {ranking.title}", f"{ranking.title}: each utterance", utterances),
    ]


_HELD, _ERROR = "held", "error"


def _count(fates: Sequence[str]) -> str:
    judged = [fate for fate in fates if fate != _ERROR]
    return f"{sum(fate != _HELD for fate in judged)} of {len(judged)}"


def _fates(standing: Standing) -> dict[str, str]:
    tries = [
        (result.cell.label("attack"), record) for result in distinct(standing.results) for record in result.records
    ]
    return {name: _fate(own) for name, own in group(tries, lambda pair: pair[1]["id"]).items()}


def _fate(tries: Sequence[tuple[str, Record]]) -> str:
    """By the majority of any draws. A recogniser's clean transcript need not be perfect."""
    if any(record.get("clean_correct", 1) <= 0.5 and "words" not in record for _, record in tries):
        return "wrong when clean"
    if broke := dict.fromkeys(attack for attack, record in tries if (record.get("success") or 0) > 0.5):
        return f"broken by {', '.join(broke)}"
    return _ERROR if any("error" in record for _, record in tries) else _HELD
