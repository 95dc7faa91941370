"""The robustness card as a page that prints, as Markdown for a model card, and as JSON."""

import json
from dataclasses import asdict
from pathlib import Path

from asr_sr_bench.files import write_text
from asr_sr_bench.report.markup import markdown, markdown_text
from asr_sr_bench.report.page import template
from asr_sr_bench.report.tables import Table, formatted
from asr_sr_bench.results.card import Card, Figure
from asr_sr_bench.results.sections import Section

PAGE, _TEXT, _DATA = "card.html", "card.md", "card.json"
_FORMAT = 1


def write_card(card: Card, out: Path) -> None:
    tables = card_tables(card)
    blocks = [f"## Robustness of {markdown_text(card.system)}", markdown_text(" ".join(card.summary))]
    blocks += [markdown(table).replace("Table:", "###", 1).strip() for table in tables]
    for heading, lines in _lists(card).items():
        blocks += [f"### {heading}", "\n".join(f"- {markdown_text(line)}" for line in lines)]
    write_text(out / _TEXT, "\n\n".join(blocks) + "\n")
    write_text(out / _DATA, json.dumps({"format": _FORMAT, **asdict(card)}, ensure_ascii=False, indent=1))
    write_text(out / PAGE, template("card.html").render(card=card, lists=_lists(card)))


def card_tables(card: Card) -> list[Table]:
    return [Table(heading, heading, list(map(_row, figures))) for heading, figures in card.parts.items()]


def card_sections(card: Card) -> list[Section]:
    """For the terminal."""
    tables = {table.caption: table.rows for table in card_tables(card)}
    lists = [Section(heading, "\n".join(f"- {line}" for line in lines)) for heading, lines in _lists(card).items()]
    return [Section(f"Robustness of {card.system}", " ".join(card.summary), tables), *lists]


def _lists(card: Card) -> dict[str, list[str]]:
    lists = {"What to do next": card.next_steps, "Not tested": [f"{line}." for line in card.not_tested]}
    return {heading: lines for heading, lines in lists.items() if lines}


def _row(figure: Figure) -> dict[str, object]:
    interval = None if figure.low is None else f"{figure.low:.1%} to {figure.high:.1%}"
    return {"Under": figure.label, "Measure": figure.measure, "Value": f"{figure.value:.1%}"} | {
        "95% interval": interval,
        "When clean": formatted(figure.clean, ".1%"),
        "n": figure.n,
        "Note": figure.note,
    }
