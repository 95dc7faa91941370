"""The report as one HTML page with no script, which loads nothing and escapes all text."""

import base64
from importlib.resources import files
from operator import itemgetter
from typing import TYPE_CHECKING

import jinja2

from asr_sr_bench.report import cells
from asr_sr_bench.report.drawing import shade
from asr_sr_bench.report.examples import LONGEST_SECONDS
from asr_sr_bench.results.flags import FLAGS
from asr_sr_bench.tasks.speaker import REJECT

if TYPE_CHECKING:
    from asr_sr_bench.report.build import Report

MOST_ROWS = 1000
_TASKS = {
    "csi_ne": "Naming the speaker among those that the model was trained on.",
    "csi_e": "Naming the speaker among those who enrolled.",
    "sv": "Accepting one enrolled speaker and rejecting everyone else.",
    "osi": "Naming an enrolled speaker and rejecting everyone else.",
    "asr": "Transcribing speech. A transcript is accurate only if every word is right.",
}


def render(report: "Report") -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"data_url": _data_url, "percent": "{:.1%}".format, "speaker": _speaker}
    folder, results = files("asr_sr_bench.report"), report.run.results
    fired = {name for result in results for name in result.row["flags"].split()}
    return environment.from_string((folder / "page.html").read_text("utf-8")).render(
        report=report,
        style=(folder / "page.css").read_text("utf-8"),
        subjects=cells.group(report.verdicts, lambda verdict: verdict.ranking.subject),
        counts={
            "model": len({result.cell.label("model") for result in results}),
            "attack": len({result.cell.label("attack") for result in results}),
            "defense": len({result.cell.label("defense") for result in results}),
            "cell": len(results),
        },
        flags={name: flag for name, flag in FLAGS.items() if name in fired},
        tasks=_TASKS,
        cells=cells,
        shade=shade,
        first=itemgetter(0),
        most_rows=MOST_ROWS,
        longest_seconds=LONGEST_SECONDS,
    )


def _data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _speaker(decision: str) -> str:
    return "no enrolled speaker" if decision == REJECT else f"speaker {decision}"
