"""Tables as Markdown, with every value kept as text."""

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
