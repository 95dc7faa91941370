"""Robustness benchmarks for speaker recognition and speech recognition. The names here are those of docs/api.md."""

import os
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asr_sr_bench.api import Classifier, Detector, Embedder, Run, Transcriber, UserError, evaluate, load_run, train

__all__ = ["Classifier", "Detector", "Embedder", "Run", "Transcriber", "UserError", "evaluate", "load_run", "train"]

# ONNX Runtime, which TorchMetrics imports, would report each process to its makers. Only this stops it in time.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    """A public name, imported when it is first used. That spares `--help` the import of PyTorch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from asr_sr_bench.common.process_state import isolated

    with isolated():
        return pkgutil.resolve_name(f"asr_sr_bench.api:{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
