"""Before long work: how long it will take, and how many requests it will send."""

from collections.abc import Sequence

from asr_sr_bench.callbacks.progress import TimeLeft
from asr_sr_bench.lightning_modules.work import Timer, Work, duration
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.session.session import placement_of, say

WORTH_TIMING = 100
"""The fewest passes of a model that get an estimate. Timing would cost a fair part of any less work."""


def estimate(works: Sequence[Work], options: BenchOptions, of_jobs: bool) -> TimeLeft:
    """Tell the user, and return the progress bar. `of_jobs` is whether these are the very works that jobs will name."""
    bound = "up to" if any(work.at_most for work in works) else "about"
    if requests := sum(work.requests for work in works):
        say(f"Estimate: {bound} {requests} requests to the server, retries aside.")
    if sum(work.passes for work in works) < WORTH_TIMING:
        return TimeLeft()
    timer = timer_for(works, options)
    seconds = timer.total(works)
    say(f"Estimate: {bound} {duration(seconds / ranks_of(options))} of work.")
    return TimeLeft(lambda job: timer.total(job.works), seconds) if of_jobs else TimeLeft()


def timer_for(works: Sequence[Work], options: BenchOptions, timings: int = 1) -> Timer:
    return Timer(works, placement_of(options).device, timings)


def ranks_of(options: BenchOptions) -> int:
    return placement_of(options).ranks
