"""The two entry points: options in, an exit status out, and no traceback for a user's mistake."""

import io
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from asr_sr_bench.commands.arguments import load_options
from asr_sr_bench.commands.help import help_text
from asr_sr_bench.commands.process import tune_process
from asr_sr_bench.common.redaction import hiding, masked
from asr_sr_bench.errors import NoGain, UserError
from asr_sr_bench.options.merging import Options
from asr_sr_bench.options.schema import BenchOptions, TrainOptions

CELLS_FAILED = CRASHED = 1
USAGE_ERROR = GATE_CANNOT_TELL = 2
GATE_FAILED = NO_GAIN = 3
INTERRUPTED = 130


def bench(arguments: Sequence[str] | None = None) -> int:
    """Run bench.py, and return its exit status.

    That is 0; 1 if a cell failed; 2 for bad input, or a gate that cannot tell; 3 if the gate failed; 130 on Ctrl-C.
    """

    def run(options: BenchOptions) -> int:
        from asr_sr_bench.commands.output import print_finished
        from asr_sr_bench.studies.dispatch import run_bench

        finished = run_bench(options)
        if finished is None:
            return 0
        any_error = print_finished(finished, compared=bool(options.compare))
        if (gate := finished.run.gate) and not gate.passed:
            return GATE_FAILED if gate.outcome == "failed" else GATE_CANNOT_TELL
        return CELLS_FAILED if any_error else 0

    return _guarded(BenchOptions, run, arguments)


def train(arguments: Sequence[str] | None = None) -> int:
    """Run train.py. The exit status is as for `bench`, with 3 if the guard found no gain."""

    def run(options: TrainOptions) -> int:
        from asr_sr_bench.training import training

        training.train(options)
        return 0

    return _guarded(TrainOptions, run, arguments)


def _guarded(schema: type[Options], run: Callable[[Options], int], arguments: Sequence[str] | None) -> int:
    own_process = arguments is None
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name or an ε that the terminal cannot show must not end the run
    if {"--help", "-h"} & set(arguments):
        print(help_text(schema))
        return 0
    if str(Path.cwd()) not in sys.path:  # so that `type=my_module:Class` finds a file beside the user
        sys.path.append(str(Path.cwd()))
    with ExitStack() as stack:
        try:
            options = load_options(schema, arguments)
            stack.enter_context(hiding(options.as_data()))
            if own_process:
                tune_process()
            return run(options)
        except NoGain as verdict:
            return _end(NO_GAIN, str(verdict))
        except UserError as error:
            return _end(USAGE_ERROR, f"Error: {error}")
        except OSError as error:
            return _end(USAGE_ERROR, f"Error: {error}. Finished work is kept; mend that and run the same command.")
        except (KeyboardInterrupt, SystemExit) as stop:
            if isinstance(stop, SystemExit) and stop.code is not None:  # SIGTERM exits with no status
                raise
            return _end(INTERRUPTED, "Interrupted. Finished work is kept; the same command resumes.")
        except Exception:
            report = traceback.format_exc()
            if masked(report) == report:
                raise
            return _end(CRASHED, report)


def _end(status: int, message: str) -> int:
    print(masked(message), file=sys.stderr)
    return status
