"""The two entry points: options in, an exit status out, and no traceback for a user's mistake."""

import io
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from asr_sr_bench.commands.config import load_options
from asr_sr_bench.commands.help import help_text
from asr_sr_bench.commands.options import BenchOptions, CommonOptions, TrainOptions
from asr_sr_bench.errors import UserError
from asr_sr_bench.masking import hiding, masked

Options = TypeVar("Options", bound=CommonOptions)

CRASHED = 1
USAGE_ERROR = 2
INTERRUPTED = 130


def bench(arguments: Sequence[str] | None = None) -> int:
    """Run bench.py. Returns 0, 1 if a cell failed, 2 for a mistake in the options or the input, 130 on Ctrl-C."""

    def run(options: BenchOptions, arguments: Sequence[str]) -> int:
        if options.wants_demo:
            options = load_options(BenchOptions, "bench", ["preset=demo", *arguments])
        from asr_sr_bench.commands.bench import run_bench

        return run_bench(options)

    return _guarded("bench", BenchOptions, run, arguments)


def train(arguments: Sequence[str] | None = None) -> int:
    """Run train.py. The exit status is as for `bench`."""

    def run(options: TrainOptions, arguments: Sequence[str]) -> int:
        from asr_sr_bench.commands.train import run_train

        run_train(options)
        return 0

    return _guarded("train", TrainOptions, run, arguments)


def _guarded(
    command: str, schema: type[Options], run: Callable[[Options, Sequence[str]], int], arguments: Sequence[str] | None
) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name or an ε that the terminal cannot show must not end the run
    if {"--help", "-h"} & set(arguments):
        print(help_text(command))
        return 0
    if str(Path.cwd()) not in sys.path:  # so that `type=my_module:Class` finds a file beside the user
        sys.path.append(str(Path.cwd()))
    with ExitStack() as stack:
        try:
            options = load_options(schema, command, arguments)
            stack.enter_context(hiding(options.model_dump(mode="json")))
            return run(options, arguments)
        except UserError as error:
            return _end(USAGE_ERROR, f"Error: {error}")
        except OSError as error:
            return _end(USAGE_ERROR, f"Error: {error}. Finished work is kept; mend that and run the same command.")
        except (KeyboardInterrupt, SystemExit) as stop:
            if not _is_interruption(stop):
                raise
            return _end(INTERRUPTED, "Interrupted. Finished work is kept; the same command resumes.")
        except Exception:
            report = traceback.format_exc()
            if masked(report) == report:
                raise
            return _end(CRASHED, report)


def _is_interruption(stop: KeyboardInterrupt | SystemExit) -> bool:
    """Lightning turns Ctrl-C into an exit of its own, and SIGTERM into one with no status, which would mean success."""
    return isinstance(stop, KeyboardInterrupt) or stop.code is None or isinstance(stop.__context__, KeyboardInterrupt)


def _end(status: int, message: str) -> int:
    print(masked(message), file=sys.stderr)
    return status
