"""Robustness benchmarks for speaker recognition and speech recognition. The names here are those of docs/api.md."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asr_sr_bench.api import Classifier, Detector, Embedder, Run, Transcriber, UserError, evaluate, load_run, train

__all__ = ["Classifier", "Detector", "Embedder", "Run", "Transcriber", "UserError", "evaluate", "load_run", "train"]


def __getattr__(name: str) -> Any:
    """PyTorch is imported only when one of them is wanted, which keeps `--help` quick."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from asr_sr_bench.common.process_state import isolated

    with isolated():
        return pkgutil.resolve_name(f"asr_sr_bench.api:{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
