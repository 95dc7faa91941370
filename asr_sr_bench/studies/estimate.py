"""Before long work: how long it will take, and how many requests it will send."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from asr_sr_bench.callbacks.progress import TimeLeft
from asr_sr_bench.lightning_modules.work import Timer, Work, duration
from asr_sr_bench.options.specs import Setup
from asr_sr_bench.session.session import trainer_options

WORTH_TIMING = 100
"""Passes of a model. Timing would cost a fair part of any less."""


@dataclass(frozen=True)
class Estimate:
    lines: list[str]
    progress: TimeLeft


def estimate(works: Sequence[Work], setup: Setup, of_jobs: bool) -> Estimate:
    """`of_jobs` is whether they are the very works that the jobs will name."""
    bound = "up to" if any(work.at_most for work in works) else "about"
    requests = sum(work.requests for work in works)
    lines = [f"Estimate: {bound} {requests} requests to the server, retries aside."] if requests else []
    if sum(work.passes for work in works) < WORTH_TIMING:
        return Estimate(lines, TimeLeft())
    timer = timer_for(works, setup)
    seconds = sum(map(timer.seconds, works))
    sooner = ", and less where searches succeed early" if bound == "up to" else ""
    lines.append(f"Estimate: {bound} {duration(seconds / ranks_of(setup))} of work{sooner}.")
    progress = TimeLeft(lambda job: sum(map(timer.seconds, job.works)), seconds) if of_jobs else TimeLeft()
    return Estimate(lines, progress)


def timer_for(works: Sequence[Work], setup: Setup) -> Timer:
    on_gpu = torch.cuda.is_available() and trainer_options(setup.trainer)["accelerator"] != "cpu"
    return Timer(works, torch.device("cuda" if on_gpu else "cpu"))


def ranks_of(setup: Setup) -> int:
    settings = trainer_options(setup.trainer)
    devices = settings["devices"]
    each = len(devices) if isinstance(devices, list) else devices if isinstance(devices, int) and devices > 0 else 1
    return each * settings.get("num_nodes", 1)
