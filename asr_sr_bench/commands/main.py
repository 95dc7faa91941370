"""The two entry points: options in, an exit status out, and no traceback for a user's mistake."""

import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from asr_sr_bench.commands.config import load_options
from asr_sr_bench.commands.help import help_text
from asr_sr_bench.commands.options import BenchOptions, TrainOptions
from asr_sr_bench.errors import UserError

USAGE_ERROR = 2
INTERRUPTED = 130


def bench(arguments: Sequence[str] | None = None) -> int:
    """Run bench.py. Returns 0, 1 if a cell failed, 2 for a mistake in the options or the input, 130 on Ctrl-C."""

    def run(arguments: Sequence[str]) -> int:
        options = load_options(BenchOptions, "bench", arguments)
        if options.wants_demo:
            options = load_options(BenchOptions, "bench", ["preset=demo", *arguments])
        from asr_sr_bench.commands.bench import run_bench

        return run_bench(options)

    return _guarded("bench", run, arguments)


def train(arguments: Sequence[str] | None = None) -> int:
    """Run train.py. The exit status is as for `bench`."""

    def run(arguments: Sequence[str]) -> int:
        options = load_options(TrainOptions, "train", arguments)
        from asr_sr_bench.commands.train import run_train

        run_train(options)
        return 0

    return _guarded("train", run, arguments)


def _guarded(command: str, run: Callable[[Sequence[str]], int], arguments: Sequence[str] | None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name or an ε that the terminal cannot show must not end the run
    if {"--help", "-h"} & set(arguments):
        print(help_text(command))
        return 0
    if str(Path.cwd()) not in sys.path:  # so that `type=my_module:Class` finds a file beside the user
        sys.path.append(str(Path.cwd()))
    try:
        return run(arguments)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
    except OSError as error:
        print(f"Error: {error}. Finished work is kept; mend that and run the same command.", file=sys.stderr)
    except (KeyboardInterrupt, SystemExit) as stop:
        # Lightning turns Ctrl-C into an exit of its own, and SIGTERM into one with no status, which would mean success.
        if (
            isinstance(stop, SystemExit)
            and stop.code is not None
            and not isinstance(stop.__context__, KeyboardInterrupt)
        ):
            raise
        print("Interrupted. Finished work is kept; the same command resumes.", file=sys.stderr)
        return INTERRUPTED
    return USAGE_ERROR
