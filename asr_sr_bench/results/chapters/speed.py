"""How fast each recogniser is, and what its speed costs in accuracy."""

from asr_sr_bench.common.records import Row
from asr_sr_bench.results.chapters.columns import formatted
from asr_sr_bench.results.chapters.parts import Chapter, Plot, Point, Table
from asr_sr_bench.results.findings.speed import TradeOff
from asr_sr_bench.results.grouping import UNDEFENDED, fullest, group, on_corpus
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.summary import CellResult
from asr_sr_bench.results.wording import capital, system_of

_MOST_PLOTS = 4
_TEXT = (
    "RTFx is the seconds of audio that are transcribed in one second. The latency is the time for one clip. Both were "
    "taken on clean audio, one clip at a time, after a warm-up. A model is beaten if another is faster and makes no "
    "more errors."
)
_UNTIMED = "no speed: its transcripts were stored, and not timed"


def speed(run: Run) -> Chapter:
    """A row for each recogniser and, where several met, which of them another beats."""
    bare = [r for r in run.results if on_corpus(r) and r.cell.declared.transcribes and r.cell.defense == UNDEFENDED]
    if not any("rtfx" in result.row for result in bare):
        return Chapter("speed", "Speed", _TEXT)
    rows = []
    for system, own in group(bare, lambda result: system_of(result.cell)).items():
        timed = [result for result in own if "rtfx" in result.row]
        rows.append({"Model": system} | (_speed(fullest(timed)) if timed else {"Device": _UNTIMED}))
    tables = [Table("speed", "Each model's speed", rows)]
    tables.append(Table("accuracy and speed", "Accuracy and speed together", list(map(_standing, run.trade_offs))))
    charts = [plot for trade_off in run.trade_offs[:_MOST_PLOTS] for plot in _plot(trade_off).legible()]
    return Chapter("speed", "Speed", _TEXT, tables, charts)


def _speed(result: CellResult) -> Row:
    row = result.row
    return {
        "RTFx": formatted(row["rtfx"], ".1f"),
        "Median latency (s)": formatted(row["latency_p50"], ".3f"),
        "95th percentile (s)": formatted(row["latency_p95"], ".3f"),
        "Clips timed": row["timed_n"],
        "Device": row["timed_on"],
    }


def _standing(trade_off: TradeOff) -> Row:
    beaten = []
    for loser, winner in trade_off.beaten_by.items():
        beaten.append(f"{loser}, by {winner}" + (" (could be chance)" if loser in trade_off.doubtful else ""))
    return {
        "Condition": capital(trade_off.choice.condition),
        "Unbeaten": ", ".join(trade_off.unbeaten),
        "Beaten": "; ".join(beaten) or "none",
    }


def _plot(trade_off: TradeOff) -> Plot:
    title, condition = capital(trade_off.choice.measure.title), trade_off.choice.condition
    points = [
        Point.of(system, entry.result.row["rtfx"], entry.figure, entry.result.missing)
        for system, entry in trade_off.entries.items()
    ]
    caption = f"{title} {condition} against speed, with 95% intervals. The lower right is best"
    span = 0.0, 1.05 * max(point.x for point in points)
    return Plot(f"speed {condition}", caption, "RTFx (times real time)", title, points, scatter=span, whiskers=True)
