"""Run attacks against defenses, or generate tests for a recogniser. See `python bench.py --help`."""

import sys

from asr_sr_bench.commands.main import bench

if __name__ == "__main__":
    sys.exit(bench())
