"""ASDF's own tables: as CSV files, and as sections of the report."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from asr_sr_bench.asdf.cases import CORPUS, Case
from asr_sr_bench.asdf.measures import PUBLISHED_GAIN, Tally, count_gain, rate_gain, tally, ten_metrics
from asr_sr_bench.asdf.phonemes import count_phonemes, draw_phonemes
from asr_sr_bench.asdf.study import Study
from asr_sr_bench.results.csv_files import write_csv
from asr_sr_bench.results.sections import Section

PHONEME_CHART = "figures/asdf_phonemes.png"
_MOST_PHONEMES = 5
_PHONEME_COLUMNS = ("phoneme", "errors", "occurrences", "errors_per_occurrence")


def metric_rows(study: Study) -> list[dict[str, Any]]:
    """One row a transformation, or one for round 1 alone: the ten metrics, then ours. Undefined values are None."""
    verdicts, rows = study.verdicts, []
    corpus = tally(verdicts, CORPUS)
    for name in study.transformations or ["none"]:
        transformed = tally(verdicts, name)
        row: dict[str, Any] = {"transformation": name, **ten_metrics(corpus, transformed)}
        for which, counts in (("corpus", corpus), ("transformed", transformed)):
            row |= {
                f"{which}_determinable_texts": counts.determinable_texts,
                f"{which}_determinable_failed_text_rate": counts.determinable_failed_text_rate,
                f"{which}_determinable_failed_case_rate": counts.determinable_failed_case_rate,
                f"{which}_errors": counts.errors,
            }
        gains = {"rate_gain": rate_gain(corpus, transformed), "count_gain": count_gain(corpus, transformed)}
        rows.append(row | (gains if study.transformations else dict.fromkeys(gains)))
    return rows


def write_summary(study: Study, out: Path) -> list[Section]:
    """Write asdf_metrics.csv, asdf_phonemes.csv and the chart, and return the report's sections."""
    rows = metric_rows(study)
    write_csv(out / "asdf_metrics.csv", rows)
    tallies = {name: tally(study.verdicts, name) for name in (CORPUS, *study.transformations)}
    tables = {
        "The ten metrics: five for the corpus, five for each transformation": [_all_texts(*t) for t in tallies.items()],
        "Over determinable texts only": [_determinable(*pair) for pair in tallies.items()],
    }
    if study.transformations:
        tables["Gain in failed texts"] = _gains(rows)
    if study.set_aside:
        tables["Set aside"] = [{"Line": t.id, "Text": t.text, "Reason": why} for t, why in study.set_aside.items()]
    text = (
        "A case fails when its recogniser is wrong and another is right; if all are wrong, the text is indeterminable. "
        "The gain as a rate is the relative rise in the share of texts that fail. The gain as a count is the failed "
        "texts that a transformation adds, over those of the corpus."
    )
    return [Section("ASDF differential testing", " ".join([text, *_omissions(study)]), tables), _phonemes(study, out)]


def _phonemes(study: Study, out: Path) -> Section:
    counts = count_phonemes(study.verdicts)
    rows = counts.rows()
    draw_phonemes(counts, out / PHONEME_CHART)
    write_csv(out / "asdf_phonemes.csv", (dict(zip(_PHONEME_COLUMNS, r, strict=True)) for r in rows), _PHONEME_COLUMNS)
    text = "Raw counts mostly mirror English, so errors are also given per occurrence in the determinable texts."
    if counts.unknown:
        text += f" Terms with no known pronunciation, left out: {', '.join(counts.unknown)}."
    worst = sorted((row for row in rows if row[1]), key=lambda row: -row[1])[:_MOST_PHONEMES]
    table = [{"Phoneme": p, "Errors": e, "Occurrences": n, "Per occurrence": _percent(r)} for p, e, n, r in worst]
    tables = {"The phonemes with the most errors; asdf_phonemes.csv has them all": table}
    return Section("Phonemes of the errors", text, tables if table else {}, {"Both rounds": PHONEME_CHART})


def _omissions(study: Study) -> list[str]:
    last = study.iterations[-1]
    failed_last = sum(v.text.transformation == CORPUS and v.label is Case.FAILED for v in last.verdicts)
    errors = sum(bool(answer.error) for verdict in study.verdicts for answer in verdict.transcribed.answers.values())
    too_late = failed_last if study.transformations else 0
    counts = {
        "Lines set aside": len(study.set_aside),
        "Errors, which count as no case": errors,
        "Texts left out because fewer than two recognisers answered": sum(v.label is None for v in study.verdicts),
        "Texts not reached (raise asdf.iterations or asdf.time_budget)": last.waiting,
        "Texts that failed in the last iteration, too late to be transformed": too_late,
    }
    return [f"{what}: {count}." for what, count in counts.items() if count]


def _gains(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The gains of each transformation, then their mean, and the published one."""
    *table, mean = [{"Transformation": name} for name in (*(row["transformation"] for row in rows), "mean")]
    for heading, column in (("As a rate", "rate_gain"), ("As a count", "count_gain")):
        for line, row in zip(table, rows, strict=True):
            line[heading] = _percent(row[column], "+")
        defined = [row[column] for row in rows if row[column] is not None]
        mean[heading] = _percent(fmean(defined) if defined else None, "+")
    published = {"Transformation": "published mean, read as a rate", "As a rate": _percent(PUBLISHED_GAIN, "+")}
    return [*table, mean, published]


def _all_texts(name: str, counts: Tally) -> dict[str, Any]:
    return {
        "Texts from": name,
        "Texts": counts.texts,
        "Failed texts": counts.failed_texts,
        "Failed cases": counts.failed_cases,
        "Failed text rate": _percent(counts.failed_text_rate),
        "Failed case rate": _percent(counts.failed_case_rate),
    }


def _determinable(name: str, counts: Tally) -> dict[str, Any]:
    return {
        "Texts from": name,
        "Determinable": counts.determinable_texts,
        "Indeterminable": counts.texts - counts.determinable_texts,
        "Failed text rate": _percent(counts.determinable_failed_text_rate),
        "Failed case rate": _percent(counts.determinable_failed_case_rate),
    }


def _percent(value: float | None, sign: str = "") -> str:
    return "undefined" if value is None else f"{value:{sign}.1%}"
