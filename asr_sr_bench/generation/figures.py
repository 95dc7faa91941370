"""The figures of a run of generators, as PNG files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.common.files import atomic
from asr_sr_bench.common.records import Record, value_of
from asr_sr_bench.generation.distances import MEL_HOP, mel_spectrograms
from asr_sr_bench.results.grouping import group
from asr_sr_bench.results.summary import CellResult


def draw_spectrograms(path: Path, reference: Tensor, test: Tensor) -> None:
    """Draw the reference, the test case, and what was added (red) or removed (blue)."""
    before, after = mel_spectrograms(reference, test)
    panels = (
        ("Reference", before, "magma", -60),
        ("Test case", after, "magma", -60),
        ("Test case minus reference", after - before, "RdBu_r", -40),
    )
    figure = Figure((7, 5.5), layout="constrained")
    extent = (0, before.shape[1] * MEL_HOP / SAMPLE_RATE, 0, len(before))
    for axes, (title, values, colours, lowest) in zip(figure.subplots(3, sharex=True), panels, strict=True):
        image = axes.imshow(values, colours, vmin=lowest, vmax=40, origin="lower", aspect="auto", extent=extent)
        axes.set(title=title, ylabel="Mel band")
        figure.colorbar(image, label="dB")
    figure.axes[2].set_xlabel("Seconds")
    _save(figure, path)


def cumulative(moments: Sequence[int | None], last: int) -> np.ndarray:
    """(last + 1,), the share of all runs whose moment had come by 0, 1, ... `last`. None is never."""
    counts = np.bincount([moment for moment in moments if moment is not None], minlength=last + 1)
    return counts[: last + 1].cumsum() / len(moments)


def draw_cumulative_success(path: Path, methods: Mapping[str, Sequence[Record]]) -> None:
    """Draw the share of successes by queries for every method, and by generation for those that have generations."""
    evolved = {name: records for name, records in methods.items() if "generations" in records[0]}
    figure = Figure((10 if evolved else 5.5, 4), layout="constrained")
    by_query, *others = figure.subplots(1, 1 + bool(evolved), squeeze=False)[0]
    colours = {name: f"C{place}" for place, name in enumerate(methods)}
    last = max(record["queries"] for records in methods.values() for record in records)
    for name, records in methods.items():
        _curve(by_query, [record["queries_to_first"] for record in records], last, name, colours[name], "-")
    by_query.set(title="A content word lost, with PESQ at its threshold or above", xlabel="Queries")
    for name, records in evolved.items():
        last = max(record["generations"] for own in evolved.values() for record in own)
        for column, words, style in (("thresholds_met", "both thresholds", "-"), ("changed", "any change", "--")):
            moments = [record["generations"] if value_of(record, column) else None for record in records]
            _curve(others[0], moments, last, f"{name}: {words}", colours[name], style)
        others[0].set(title="Searches that had ended in success", xlabel="Generation")
    for axes in (by_query, *others):
        axes.set(ylim=(-0.03, 1.03), ylabel="Share of the sentences")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        for text in axes.legend(axes.lines, [str(line.get_label()) for line in axes.lines]).get_texts():
            text.set_parse_math(False)
    _save(figure, path)


def draw_each_model(results: Sequence[CellResult], folder: Path) -> dict[str, Path]:
    """The cumulative success of the generators on each model, by caption. It shows no clip and no text."""
    generated = [result for result in results if result.cell.traits.generated and result.judged]
    paths: dict[str, Path] = {}
    for model, own in group(generated, lambda result: result.cell.label("model")).items():
        path = paths[f"{model}: cumulative success"] = folder / f"cumulative-{len(paths)}.png"
        draw_cumulative_success(path, {result.cell.label("attack"): result.judged for result in own})
    return paths


def _curve(axes: Axes, moments: Sequence[int | None], last: int, label: str, colour: str, style: str) -> None:
    axes.step(range(last + 1), cumulative(moments, last), where="post", label=label, color=colour, linestyle=style)


def _save(figure: Figure, path: Path) -> None:
    with atomic(path) as partial:
        figure.savefig(partial, format="png", dpi=90)
