"""Tables as Markdown, with every value kept as text."""

import html
import re
from collections.abc import Iterable

from asr_sr_bench.results.chapters.parts import Table

_MARKDOWN = str.maketrans({c: f"\\{c}" for c in "\\`*_[]|$~#@"} | {"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown(table: Table) -> str:
    """A caption and a GitHub-flavoured table."""

    def line(values: Iterable[str]) -> str:
        return f"| {' | '.join(markdown_text(value) for value in values)} |"

    rule = line("---:" if numeric else "---" for numeric in table.numeric)
    caption = f"Table: {markdown_text(table.caption)}"
    return "\n".join([caption, "", line(table.headings), rule, *map(line, table.body), ""])


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def markdown_text(text: str) -> str:
    return one_line(text).translate(_MARKDOWN)


def without_escapes(text: str) -> str:
    """Our Markdown for a terminal, which would show the escapes of `markdown_text`.

    >>> without_escapes(markdown_text("clean_wer <= 0.1"))
    'clean_wer <= 0.1'
    """
    return html.unescape(re.sub(r"\\(.)", r"\1", text))
