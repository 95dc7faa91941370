"""How much attacks and defenses change the audio."""

from collections.abc import Sequence

from asr_sr_bench.common.records import Record
from asr_sr_bench.measures import SUCCESS
from asr_sr_bench.results.chapters.parts import Bars, Chapter, Plot, Point
from asr_sr_bench.results.grouping import attacked, distinct, group, is_blind, subject, targeted
from asr_sr_bench.results.summary import CellResult

_AXES = {"snr_db": ("SNR in dB (higher is quieter)", (10, 50)), "pesq": ("PESQ (higher is cleaner)", (1, 4.6))}
_AUDIBILITY = (
    "Each point is one cell, and counts only what the system got right without the attack. The dangerous attacks are "
    "at the top right, both successful and hard to hear. SNR is how much louder the speech is than the added noise. "
    "PESQ rates the sound from about 1 (bad) to 4.6 (unchanged)."
)
_DISTANCES = "The further a defense moves the audio, the less an attack can learn by treating it as the identity."


def audibility(results: Sequence[CellResult]) -> Chapter:
    """For each task, what every cell broke, against its mean SNR and its mean PESQ."""
    plots: list[Plot] = []
    for task, cells in group(distinct(filter(attacked, results)), lambda result: result.cell.task).items():
        several = len({result.cell.label("model") for result in cells}) > 1
        broken = [(result, share) for result in cells if (share := _broken(result)) is not None]
        for column, (label, span) in _AXES.items():
            points = []
            for result, share in broken:
                name = f"{result.cell.attack} on {result.cell.label('model')}" if several else result.cell.attack
                if column in result.row:
                    points.append(Point(name, result.row[column], share, result.missing, is_blind(result)))
            caption = f"Task {task}: success against {label.split()[0]}"
            plot = Plot(f"audibility {task} {column}", caption, label, "Broken by the attack", points, scatter=span)
            plots += plot.legible()
    text = _AUDIBILITY
    if sizes := sorted({result.perceptual_n for result in results if result.perceptual_n}):
        clips = sizes[0] if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
        text += f" Where a cell has more clips, its PESQ is the mean of a random sample of {clips}."
    return Chapter("audibility", "Can the attacks be heard?", text, charts=plots)


def _broken(result: CellResult) -> float | None:
    """The success on the utterances that did not meet the goal already. A recogniser's goal asks for that itself."""
    if not result.has_figures or result.cell.declared.transcribes:
        return result.row.get(SUCCESS.name)

    def already(record: Record) -> float:
        return record["clean_prediction"] == record.get("target") if targeted(result) else 1 - record["clean_correct"]

    open_to_it = sum(1 - already(record) for record in result.judged)
    gained = sum(max(record["success"] - already(record), 0.0) for record in result.judged)
    return gained / open_to_it if open_to_it else None


def distances(results: Sequence[CellResult]) -> Chapter:
    """How far each waveform defense moves clean audio. Models that give the same values share one chart."""
    found: dict[tuple[tuple[str, float], ...], list[str]] = {}
    measured = sorted((r for r in results if "defense_l2" in r.row), key=lambda result: result.row["n"])
    for title, cells in group(measured, subject).items():
        values = {result.cell.label("defense"): result.row["defense_l2"] for result in cells}
        found.setdefault(tuple(sorted(values.items(), key=lambda item: item[1])), []).append(title)
    label = "Mean L2 distance between input and output"
    charts = [
        Bars(f"distance {titles[0]}", f"{'; '.join(titles)}: distance from the identity", label, dict(values))
        for values, titles in found.items()
    ]
    return Chapter("distances", "What the defenses change", _DISTANCES, charts=charts)
