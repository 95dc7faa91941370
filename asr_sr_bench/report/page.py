"""The report as one HTML page with no script, which loads nothing and escapes all text."""

import base64
from importlib.resources import files

import jinja2

from asr_sr_bench.report.content import Report
from asr_sr_bench.report.drawing import MOST_CHARTS, shade
from asr_sr_bench.report.sound import flac, spectrogram
from asr_sr_bench.results.chapters.notes import notes, on_synthetic_voices
from asr_sr_bench.results.chapters.parts import HeatMap
from asr_sr_bench.results.chapters.verdicts import overview_table, telling_verdicts
from asr_sr_bench.results.examples.failures import generated_failures
from asr_sr_bench.results.flags import fired
from asr_sr_bench.results.grouping import UNDEFENDED, group
from asr_sr_bench.results.wording import capital, counted

_MOST_ROWS = 1000
_LONGEST_WORD = 16
"""In letters. A longer one, such as a path, may break anywhere."""
_FOLDER = files("asr_sr_bench.report")


def template(name: str) -> jinja2.Template:
    """One of the templates beside this module, which escapes all text."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "data_url": _data_url,
        "percent": "{:.1%}".format,
        "counted": counted,
        "capital": capital,
        "flac": flac,
        "spectrogram": spectrogram,
    }
    environment.tests |= {"heat_map": lambda chart: isinstance(chart, HeatMap), "long": _has_long_word}
    return environment.from_string(_FOLDER.joinpath(name).read_text("utf-8"))


def render(report: Report, title: str) -> str:
    """The whole page."""
    run, verdicts = report.run, telling_verdicts(report.run)
    return template("page.html").render(
        report=report,
        title=title,
        style=_FOLDER.joinpath("page.css").read_text("utf-8"),
        subjects=group(verdicts, lambda verdict: verdict.ranking.subject),
        overview=overview_table([verdict.ranking for verdict in verdicts]),
        flags=fired(run.results),
        notes=list(notes(run)),
        synthetic=on_synthetic_voices(run.results),
        failures=len(generated_failures(run.results)),
        shade=shade,
        undefended=UNDEFENDED,
        most_rows=_MOST_ROWS,
        longest_word=_LONGEST_WORD,
        most_charts=MOST_CHARTS,
    )


def _data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _has_long_word(text: str) -> bool:
    return any(len(word) > _LONGEST_WORD for word in text.split())
