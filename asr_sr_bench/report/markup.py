"""Tables as Markdown and LaTeX, with every value kept as text."""

from collections.abc import Iterable

from asr_sr_bench.report.tables import Table

_MARKDOWN = str.maketrans({c: f"\\{c}" for c in "\\`*_[]|$~#@"} | {"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*`"}  # after a row's \\, a bracket or a star would be read as its argument
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
        "→": r"$\rightarrow$",
        "ε": r"$\varepsilon$",
        "κ": r"$\kappa$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "×": r"$\times$",
    }
)


def markdown(table: Table) -> str:
    """A caption and a GitHub-flavoured table."""

    def line(values: Iterable[str]) -> str:
        return f"| {' | '.join(markdown_text(value) for value in values)} |"

    rule = line("---:" if numeric else "---" for numeric in table.numeric)
    caption = f"Table: {markdown_text(table.caption)}"
    return "\n".join([caption, "", line(table.headings), rule, *map(line, table.body), ""])


def latex(table: Table) -> str:
    """A `table` environment. It needs the booktabs package."""

    def line(values: Iterable[str]) -> str:
        return " & ".join(one_line(value).translate(_LATEX) for value in values) + r" \\"

    columns = "".join("r" if numeric else "l" for numeric in table.numeric)
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{one_line(table.caption).translate(_LATEX)}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            line(table.headings),
            r"\midrule",
            *map(line, table.body),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def markdown_text(text: str) -> str:
    return one_line(text).translate(_MARKDOWN)
