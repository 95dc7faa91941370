"""The parts of a report that a run of generators adds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

from asr_sr_bench.audio.io import AudioError, read_audio
from asr_sr_bench.common.records import Row, value_of
from asr_sr_bench.generation.distances import KINDS
from asr_sr_bench.generation.figures import draw_cumulative_success, draw_spectrograms
from asr_sr_bench.generation.objectives import Thresholds
from asr_sr_bench.generation.statistics import advantage, spread
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.sections import Section
from asr_sr_bench.results.summary import CellResult

_PUBLISHED_QUERIES = 10_000
_SIGNIFICANT = 0.01
_DISTANCES = {
    "spectrogram_distance": "Spectrogram distance",
    "raw_distance": "Raw text distance",
    "embedding_distance": "Embedding distance",
}


def generation_sections(run: Run, thresholds: Thresholds, second_opinion: str | None) -> list[Section]:
    """A section for each recogniser. Its figures are drawn into the run's folder."""
    sections = []
    for model, results in group(run.results, lambda result: result.cell.label("model")).items():
        judged = [result for result in results if result.judged]
        aside = {r["id"]: r for result in results for r in result.records if r.get("set_aside")}
        tables = {
            "Outcomes": [_outcomes(result) for result in judged],
            "Measures (mean ± standard deviation)": [_measures(result) for result in judged],
            "Wilcoxon signed-rank tests, one-sided, and Cohen's d": _comparisons(judged),
            "Kinds of failure": [_kinds(result) for result in judged],
            "Sentences set aside": [
                {"Line": name, "Sentence": r["label"], "Reason": r["set_aside"], "Heard": r.get("clean_prediction", "")}
                for name, r in aside.items()
            ],
        }
        text = _explanation(results, len(aside), thresholds, second_opinion)
        filled = {caption: rows for caption, rows in tables.items() if rows}
        sections.append(Section(f"Generated tests for {model}", text, filled, _figures(run, judged)))
    return sections


def _explanation(results: Sequence[CellResult], aside: int, thresholds: Thresholds, second_opinion: str | None) -> str:
    parts = [
        f"{aside} of {len(results[0].cell.items)} sentences were set aside, and are in no rate.",
        f"Success means a content word lost at a PESQ of {thresholds.min_pesq:g} or more; the thresholds are met when "
        f"at most {thresholds.max_overlap:.0%} of the content words are also kept. Changed means any change.",
        f"A failure is confirmed when {second_opinion} still hears the sentence."
        if second_opinion
        else "No second opinion was asked, so a failure may be a true mispronunciation.",
    ]
    records = [record for result in results for record in result.judged]
    if unanswered := sum(record.get("query_errors") or 0 for record in records):
        parts.append(f"The recogniser gave no answer to {unanswered} queries. None of them counts as a failure.")
    if descended := sum(bool(record.get("gradient_queries")) for record in records):
        parts.append(
            f"{descended} of the searches followed the recogniser's gradients, each counted as a query. A search by "
            "transcripts alone (generation.gradients=false) finds less."
        )
    budgets = [result.cell.traits.queries for result in results if result.cell.traits.queries]
    if budgets and max(budgets) < _PUBLISHED_QUERIES:
        far = "far " if max(budgets) <= _PUBLISHED_QUERIES / 10 else ""
        parts.append(
            f"The evolutionary searches had at most {max(budgets):,} queries a sentence, {far}below the published "
            f"{_PUBLISHED_QUERIES:,}, so this does not show them at their best."
        )
    return " ".join(parts)


def _column(result: CellResult, name: str) -> list[float]:
    return [value_of(record, name) for record in result.judged if record.get(name) is not None]


def _outcomes(result: CellResult) -> Row:
    def share(name: str) -> str:
        values = _column(result, name)
        return f"{sum(values):.0f} of {len(values)}" if values else ""

    # A sentence that never had a success counts as having needed more queries than any that did.
    middle = median(record["queries_to_first"] or float("inf") for record in result.judged)
    return {
        "Method": result.cell.label("attack"),
        "Changed": share("changed"),
        "Success": share("success"),
        "Thresholds met": share("thresholds_met"),
        "Failures confirmed": share("confirmed"),
        "Median queries to success": "not reached" if middle == float("inf") else f"{middle:g}",
        "Empty transcripts": round(sum(_column(result, "empty_transcript"))),
        "Errors": result.row["errors"],
    }


def _measures(result: CellResult) -> Row:
    columns = {"naturalness": (result.judged[0]["naturalness_predictor"], 3), "pesq": ("PESQ", 2)}
    columns |= {name: (heading, 3) for name, heading in _DISTANCES.items()}
    columns |= {"set_overlap": ("SetOverlap", 2), "adversarial_wer": ("WER", 2), "seconds": ("Seconds", 1)}
    columns |= {"queries": ("Queries", 0), "syntheses": ("Syntheses", 0)}
    return {"Method": result.cell.label("attack")} | {
        heading: spread(_column(result, name), digits) for name, (heading, digits) in columns.items()
    }


def _comparisons(results: Sequence[CellResult]) -> list[Row]:
    """Each form of GATAS against every other method; if none was run, the first method against the rest."""
    leaders = [result for result in results if result.cell.traits.latent] or results[:1]
    return [row for one in leaders for other in results if other is not one for row in _compare(one, other)]


def _compare(first: CellResult, second: CellResult) -> Iterator[Row]:
    theirs = {record["id"]: record for record in second.judged}
    shared = [(record, theirs[record["id"]]) for record in first.judged if record["id"] in theirs]
    for name, heading in ({"naturalness": first.judged[0]["naturalness_predictor"]} | _DISTANCES).items():
        pairs = [(value_of(mine, name), value_of(other, name)) for mine, other in shared if mine.get(name) is not None]
        if pairs:
            found = advantage([a for a, _ in pairs], [b for _, b in pairs], higher_is_better=name == "naturalness")
            yield {
                "Method": first.cell.label("attack"),
                "Against": second.cell.label("attack"),
                "Measure": f"{heading} is {'higher' if name == 'naturalness' else 'lower'}",
                "Pairs": found.n,
                "p": f"{found.p_value:.3g}",
                f"p < {_SIGNIFICANT}": "yes" if found.p_value < _SIGNIFICANT else "no",
                "d": "undefined" if found.effect is None else f"{found.effect:.2f}",
            }


def _kinds(result: CellResult) -> Row:
    counts = Counter(record["kind"] for record in result.judged)
    named = {kind.replace("_", " ").capitalize(): counts[kind] for kind in KINDS}
    return {"Method": result.cell.label("attack"), **named, "No failure": counts[None]}


def _figures(run: Run, results: Sequence[CellResult]) -> dict[str, str]:
    if not results:
        return {}
    figures = {"Cumulative success": f"figures/cumulative-{results[0].cell.key}.png"}
    methods = {result.cell.label("attack"): result.judged for result in results}
    draw_cumulative_success(run.out / figures["Cumulative success"], methods)
    changes = Counter(record["id"] for result in results for record in result.judged if record["changed"])
    for result in results:
        record = max(result.judged, key=lambda record: (record["changed"], changes[record["id"]]))
        try:
            clips = read_audio(run.out / record["source"]), read_audio(run.out / record["audio"])
        except AudioError:  # the user has moved the audio away
            continue
        caption = f'{result.cell.label("attack")}: "{record["label"]}" heard as "{record["prediction"]}"'
        figures[caption] = f"figures/spectrograms-{result.cell.key}.png"
        draw_spectrograms(run.out / figures[caption], *clips)
    return figures
