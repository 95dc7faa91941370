"""The rankings of defenses, and whether one system's lead over another is real."""

from collections.abc import Sequence

from asr_sr_bench.common.records import Row
from asr_sr_bench.results.chapters.columns import formatted, heading
from asr_sr_bench.results.chapters.parts import Chapter, Table
from asr_sr_bench.results.grouping import exposed
from asr_sr_bench.results.leads import Lead, between_models
from asr_sr_bench.results.ranking import Ranking, Standing
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.verdict import Verdict
from asr_sr_bench.results.wording import in_points, with_errors

_PAIRED = (
    "Each row sets two systems against each other on the same utterances. The gap is that of their errors. It is clear "
    "if chance would give any such gap in its table less than once in 20. “Could be chance” does not mean equal: more "
    "utterances may settle it. A missing result counts against the system that is ahead."
)


def telling_verdicts(run: Run) -> list[Verdict]:
    """The verdicts that say more than a clean figure does: of an attack, or of several defenses."""
    return [verdict for verdict in run.verdicts if verdict.ranking.attacked or len(verdict.ranking.standings) > 1]


def ranking_table(ranking: Ranking) -> Table:
    """Its defenses in their order, with its warnings in the caption."""
    titles = ", ".join(measure.title for measure in ranking.measures)
    scope = f"clean and in the worst case over {ranking.coverage}" if ranking.attacked else "on clean audio"
    caption = " ".join([f"{ranking.title}: {titles} with 95% intervals, {scope}.", *ranking.warnings])
    return Table(f"verdict {ranking.title}", caption, [_standing_row(ranking, own) for own in ranking.standings])


def _standing_row(ranking: Ranking, standing: Standing) -> Row:
    row: Row = {"#": standing.place or "–", "Defense": standing.defense}
    for measure in ranking.measures:
        if ranking.attacked:
            row[f"Worst {measure.title}"] = formatted(standing.worst.get(measure))
        row[heading(measure, "clean")] = formatted(standing.clean.get(measure))
    row |= {"n": standing.n, "Errors": standing.errors or None}
    if standing.errors and not ranking.only:
        row["If errors are failures"] = formatted(standing.bound, ".1%")
    if not ranking.bounded:
        row["SNR to break (dB)"] = formatted(standing.snr_db, ".1f")
    return row | {"Flags": ", ".join(standing.flags)}


def overview_table(rankings: Sequence[Ranking]) -> Table:
    """A row for each system, and a column for each budget."""
    rows: dict[tuple[str, str], Row] = {}
    for ranking in (ranking for ranking in rankings if ranking.attacked):
        measure = ranking.measures[0]
        for standing in (standing for standing in ranking.standings if measure in standing.worst):
            first = {"System": ranking.subject, "Defense": standing.defense, "Measure": measure.title}
            first["Clean"] = f"{standing.clean[measure].value:.1%}"
            figure = with_errors(f"{standing.worst[measure].value:.1%}", standing.errors)
            rows.setdefault((ranking.subject, standing.defense), first)[f"Attacked, {ranking.budget}"] = figure
    return Table("overview", "Every system, when clean and in the worst case of each budget", list(rows.values()))


def paired_tests(run: Run) -> Chapter:
    """The leads between models, and then those between the defenses of each ranking."""
    defenses = [_lead_table("defenses", v.ranking.title, v.comparisons) for v in run.verdicts if v.comparisons]
    return Chapter("paired_tests", "Is the difference real?", _PAIRED, [*model_tables(run), *defenses])


def model_tables(run: Run) -> list[Table]:
    """The leads between models. Any that the choice of a model has judged is left out, so none is judged twice."""
    attacked = between_models([ranking for ranking in run.rankings if ranking.attacked])
    has_more = any(exposed(result) or result.det for result in run.results)
    clean = {} if has_more else between_models([ranking for ranking in run.rankings if not ranking.attacked])
    chosen = [{choice.best, rival} for choice in run.choices if choice.is_overall for rival in choice.figures]
    clean = {title: [lead for lead in own if {lead.first, lead.second} not in chosen] for title, own in clean.items()}
    return [_lead_table("models", title, leads) for title, leads in (attacked | clean).items() if leads]


def _lead_table(between: str, title: str, leads: Sequence[Lead]) -> Table:
    return Table(f"paired {between} {title}", f"Between {between}: {title}", list(map(_lead_row, leads)))


def _lead_row(lead: Lead) -> Row:
    return {
        "Ahead": lead.first,
        "Behind": lead.second,
        "Reading": f"{_reading(lead)}, with a caveat" if lead.caveat else _reading(lead),
        heading(lead.measure, "adversarial"): "{:.1%} vs {:.1%}".format(*lead.values),
        "Gap in points": in_points(lead.gap.rise),
        "Errors": "{} vs {}".format(*lead.errors) if any(lead.errors) else None,
        "n": lead.gap.n,
        "Adjusted p": _p_value(lead.p_value),
        "Caveat": f"{lead.caveat} {lead.doubt}".strip(),
    }


def _reading(lead: Lead) -> str:
    if lead.p_value is None:
        return "not comparable"
    if lead.clear:
        return "clear difference"
    return "could be chance" if abs(lead.gap.change) > 1e-9 else "no difference"


def _p_value(p: float | None) -> str | None:
    return "< 0.001" if p is not None and p < 0.001 else formatted(p, ".3f")
