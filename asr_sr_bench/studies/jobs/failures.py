"""What the records say of a step that raised."""

import traceback

from asr_sr_bench.common.files import write_text
from asr_sr_bench.common.redaction import masked
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.base import RecogniserError
from asr_sr_bench.results.store import Cell, Store


def describe_failure(store: Store, cell: Cell, failure: Exception) -> str:
    """The error's text for a record. A fault in code leaves its traceback in the run folder too.

    An `OSError`, such as a full disk, is no failure of the system under test. It is raised again, and ends the run.
    """
    if isinstance(failure, OSError):
        raise failure
    if isinstance(failure, UserError | RecogniserError):
        return masked(str(failure))
    log = f"errors/{cell.key}.txt"
    write_text(store.out / log, masked("".join([cell.name, "\n", *traceback.format_exception(failure)])))
    return f"{type(failure).__name__}: {masked(str(failure))} (traceback in {log})"
