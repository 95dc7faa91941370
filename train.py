"""Train a speaker model, plainly or adversarially. See `python train.py --help`."""

import sys

from asr_sr_bench.commands.main import train

if __name__ == "__main__":
    sys.exit(train())
