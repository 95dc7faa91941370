"""Verdicts on recordings that are too long for a batch. Each crosses its channel as a tape, and is judged in pieces."""

import math
import time
from collections.abc import Sequence

import torch
from torch import Tensor

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.audio.pieces import pieces
from asr_sr_bench.audio.tape import WINDOW, Tape
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record, as_record
from asr_sr_bench.decision import Decision
from asr_sr_bench.errors import NoAnswer
from asr_sr_bench.metrics.distortion import distances
from asr_sr_bench.models.pieces import joined
from asr_sr_bench.pipeline.evaluation import judge
from asr_sr_bench.pipeline.scenario import Scenario
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Task

_HELD_ON_A_CPU, _HELD_ON_A_GPU = 120 * SAMPLE_RATE, 960 * SAMPLE_RATE
"""Pieces are judged together up to so many samples."""


def judge_recording(
    system: System, task: Task, row: Batch, tape: Tape, scenario: Scenario, timed: bool = False
) -> list[Decision]:
    """As `judge`, for one recording. Raises `NoAnswer` if the system gives none on some piece.

    A recogniser with a window gets pieces that are cut at pauses. Any other gets the recording whole.

    Args:
        row: has the recording's id, its seed, its device and the channel that it has crossed, and no audio.
    """
    model, (name,) = system.model, row.ids
    if not model.hears:
        return _decided(system, task, row, scenario)[0]
    if (decode_tape := getattr(model, "decode_tape", None)) and not system.defenses:
        started = time.perf_counter()
        return [Decision(decode_tape(name, tape), seconds=time.perf_counter() - started)]
    window = getattr(model, "window_samples", None)
    spans = list(pieces(tape, window))
    held = _HELD_ON_A_CPU if row.values.is_cpu else _HELD_ON_A_GPU
    at_once = max(1, held // (window or len(tape)))
    by_piece = []
    for first in range(0, len(spans), at_once):
        audio = _batch_of(row, tape, spans, range(len(spans))[first : first + at_once])
        by_piece += _decided(system, task, audio, scenario, timed)
    return [joined(draw, spans) for draw in zip(*by_piece, strict=True)]


def _decided(system: System, task: Task, audio: Batch, scenario: Scenario, timed: bool = False) -> list[list[Decision]]:
    rows = []
    for decisions in judge(system, task, audio, scenario, audio.ids if timed else ()).values():
        if isinstance(decisions, NoAnswer):
            raise decisions
        rows.append(decisions)
    return rows


def _batch_of(row: Batch, tape: Tape, spans: Sequence[slice], numbers: range) -> Batch:
    """Some pieces, each with a name and a random stream of its own. The only piece keeps the recording's name."""
    names = row.ids if len(spans) == 1 else [f"{row.ids[0]} (piece {number + 1})" for number in numbers]
    audio = Batch.of([tape[spans[number]] for number in numbers], names).reseeded(*row.seeds)
    return audio.to(row.values.device)


def distances_along(clean: Tape, heard: Tape) -> Record:
    """The columns of `distances` for a whole recording. There are none if its length has changed."""
    if len(clean) != len(heard):
        return {}
    l0, l1, l2, linf = zip(*map(_norms, clean.split(WINDOW), heard.split(WINDOW)), strict=True)
    sizes = {"l0": sum(l0), "l1": sum(l1), "l2": math.hypot(*l2), "linf": max(linf)}
    snr_db = _decibels(clean.norm(), sizes["l2"])
    peak_snr_db = _decibels(max(clean.max(), -clean.min()), sizes["linf"])
    return as_record(sizes | {"snr_db": snr_db, "peak_snr_db": peak_snr_db})


def _norms(clean: Tensor, heard: Tensor) -> list[float]:
    """As plain numbers: a small tensor kept from each window would keep its freed memory from being used again."""
    found = distances(clean[None], heard[None], torch.tensor([len(clean)]))
    return [found[name].item() for name in ("l0", "l1", "l2", "linf")]


def _decibels(signal: float, change: float) -> float | None:
    return 20 * math.log10(signal / change) if signal and change else None
