"""The robustness card as a page that prints, as Markdown for a model card, and as JSON."""

import json
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import Any

from asr_sr_bench.common.files import write_text
from asr_sr_bench.report.markup import markdown, markdown_text
from asr_sr_bench.report.page import template
from asr_sr_bench.results.before_after import Change
from asr_sr_bench.results.card import Card, Step
from asr_sr_bench.results.chapters.parts import Chapter, Table
from asr_sr_bench.results.findings.finding import Finding
from asr_sr_bench.results.wording import capital, listed

PAGE, _TEXT, _DATA = "card.html", "card.md", "card.json"
_FORMAT = 1
_BUDGET = "With ε = 0.002, an attack moves no sample by more than 0.2% of full scale."


def write_card(card: Card, out: Path) -> None:
    """Write the three files of a card into a run's folder."""
    write_text(out / _TEXT, _markdown(card))
    write_text(out / _DATA, json.dumps(_as_data(card), ensure_ascii=False, indent=1))
    page = template("card.html").render(card=card, lists=_lists(card), legend=_legend(card))
    write_text(out / PAGE, page)


def card_figures(card: Card) -> dict[str, list[dict[str, Any]]]:
    """Each figure as plain data, by heading."""
    return {heading: list(map(_figure, findings)) for heading, findings in card.parts.items()}


def card_sections(card: Card) -> list[Chapter]:
    """The card for the terminal."""
    answer = "\n".join([*card.opening, card.requirements])
    chapters = [Chapter("", f"Robustness of {card.system}", answer, _tables(card))]
    for heading, steps in _lists(card).items():
        lines = [f"- {step.text}\n    {step.command}" if step.command else f"- {step.text}" for step in steps]
        chapters.append(Chapter("", heading, "\n".join(lines)))
    return chapters


def _markdown(card: Card) -> str:
    blocks = [f"## Robustness of {markdown_text(card.system)}", *map(markdown_text, [*card.opening, card.requirements])]
    blocks.append(markdown_text(" ".join(f"{name}: {value}." for name, value in card.about.items())))
    blocks += [markdown(table).replace("Table:", "###", 1).strip() for table in _tables(card)]
    for heading, steps in _lists(card).items():
        blocks.append(f"### {heading}")
        for step in steps:
            blocks.append(f"- {markdown_text(step.text)}")
            if step.command:
                blocks.append(textwrap.indent(step.command, " " * 6))
    return "\n\n".join([*blocks, markdown_text(_legend(card))]) + "\n"


def _as_data(card: Card) -> dict[str, Any]:
    return {
        "format": _FORMAT,
        "system": card.system,
        "operating_point": card.operating_point,
        "summary": card.summary,
        "requirements": card.requirements,
        "about": card.about,
        "parts": card_figures(card),
        "before_and_after": list(map(asdict, card.changes)),
        "next_steps": [step.text for step in card.next_steps],
        "commands": [step.command for step in card.next_steps if step.command],
        "not_tested": card.not_tested,
    }


def _figure(finding: Finding) -> dict[str, Any]:
    assert finding.measure and finding.estimate
    beside = finding.compared_with if finding.kind != "group" else None
    return {
        "id": finding.id,
        "label": capital(finding.condition),
        "measure": finding.measure.title,
        **vars(finding.estimate),
        "clean": beside.value if beside else None,
        "is_weakness": finding.is_weakness,
        "is_sure": finding.is_sure,
        "note": " ".join(finding.caveats),
        "column": finding.column,
        "where": dict(finding.where),
    }


def _tables(card: Card) -> list[Table]:
    rows = {heading: list(map(_row, figures)) for heading, figures in card_figures(card).items()}
    rows = {"Before and after": list(map(_change_row, card.changes)), **rows}
    return [Table(heading, heading, own) for heading, own in rows.items() if own]


def _change_row(change: Change) -> dict[str, object]:
    return {
        "Under": capital(change.condition),
        "Measure": change.measure,
        "Before": f"{change.before:.1%}",
        "After": f"{change.after:.1%}",
        "Change": change.direction,
        "n": change.n,
        "Note": change.remark,
    }


def _row(figure: dict[str, Any]) -> dict[str, object]:
    row = {"Under": figure["label"], "Measure": figure["measure"], "Value": f"{figure['value']:.1%}"}
    if figure["low"] is not None:
        row["95% interval"] = f"{figure['low']:.1%} to {figure['high']:.1%}"
    if figure["clean"] is not None:
        row["When clean"] = f"{figure['clean']:.1%}"
    if figure["is_weakness"]:
        row["Weakness"] = "yes" if figure["is_sure"] else "perhaps"
    return {**row, "n": figure["n"]}


def _lists(card: Card) -> dict[str, list[Step]]:
    """What follows its figures, by heading."""
    untested = [Step(f"{line}.") for line in card.not_tested]
    lists = {"What to do next": card.next_steps, "Caveats": list(map(Step, _caveats(card))), "Not tested": untested}
    return {heading: steps for heading, steps in lists.items() if steps}


def _caveats(card: Card) -> list[str]:
    """Each once, with the conditions that it holds for unless it holds for the clean figures too."""
    conditions: dict[str, dict[str, None]] = {}
    for finding in (finding for findings in card.parts.values() for finding in findings):
        for caveat in finding.caveats:
            conditions.setdefault(caveat, {})["" if finding.kind == "clean" else finding.condition] = None
    return [
        caveat if "" in own else f"{capital(listed(own, len(own)))}: {caveat}" for caveat, own in conditions.items()
    ]


def _legend(card: Card) -> str:
    return " ".join([*dict.fromkeys(measure.meaning for measure in card.terms), _BUDGET])
