"""bench.py, which holds finished jobs back from the store for at most HELD seconds."""

import os
import sys

from asr_sr_bench.callbacks import store_jobs
from asr_sr_bench.commands.main import bench

if __name__ == "__main__":
    store_jobs._MOST_AT_RISK = float(os.environ["HELD"])
    sys.exit(bench())
