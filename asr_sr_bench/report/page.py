"""The report as one HTML page with no script, which loads nothing and escapes all text."""

import base64
from importlib.resources import files
from operator import itemgetter

import jinja2

from asr_sr_bench.report.content import Report
from asr_sr_bench.report.drawing import shade
from asr_sr_bench.report.examples import LONGEST_SECONDS, generated_failures
from asr_sr_bench.results import grouping
from asr_sr_bench.results.flags import FLAGS
from asr_sr_bench.results.verdict import counted_errors
from asr_sr_bench.tasks.measures import TASKS
from asr_sr_bench.tasks.speaker import REJECT

MOST_ROWS = 1000
_FOLDER = files("asr_sr_bench.report")


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "data_url": _data_url,
        "percent": "{:.1%}".format,
        "speaker": _speaker,
        "errors": counted_errors,
    }
    return environment.from_string(_FOLDER.joinpath(name).read_text("utf-8"))


def render(report: Report) -> str:
    results = report.run.results
    fired = {name for result in results for name in result.row["flags"].split()}
    return template("page.html").render(
        report=report,
        style=_FOLDER.joinpath("page.css").read_text("utf-8"),
        subjects=grouping.group(report.verdicts, lambda verdict: verdict.ranking.subject),
        counts={
            "model": len({result.cell.label("model") for result in results}),
            "attack": len({result.cell.label("attack") for result in results}),
            "defense": len({result.cell.label("defense") for result in results}),
            "cell": len(results),
        },
        flags={name: flag for name, flag in FLAGS.items() if name in fired},
        failures=len(generated_failures(results)),
        tasks=TASKS,
        cells=grouping,
        shade=shade,
        first=itemgetter(0),
        most_rows=MOST_ROWS,
        longest_seconds=LONGEST_SECONDS,
    )


def _data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _speaker(decision: str) -> str:
    return "no enrolled speaker" if decision == REJECT else f"speaker {decision}"
