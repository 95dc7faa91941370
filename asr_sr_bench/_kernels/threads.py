"""Sharing a batch's rows among as many threads as PyTorch may use, for loops that release the GIL."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch


def share_rows(work: Callable[[slice], None], rows: int) -> None:
    """Call `work` on each thread's share. No row's result may depend on the share that it is in."""
    threads = max(1, min(torch.get_num_threads(), rows))
    own, *others = (slice(rows * part // threads, rows * (part + 1) // threads) for part in range(threads))
    started = [_pool(os.getpid()).submit(work, share) for share in others]
    work(own)
    for each in started:
        each.result()


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked one has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count())
