"""The adapters on the command line: from `source=` to the function that they wrap."""

import hashlib
import inspect
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.adapters import Classifier, Embedder, Transcriber
from asr_sr_bench.sources import file_digest


def embedder(source: str | None = None, sample_rate: int = SAMPLE_RATE) -> Embedder:
    return Embedder(_open(source), sample_rate)


def classifier(source: str | None = None, speakers: tuple[str, ...] = (), sample_rate: int = SAMPLE_RATE) -> Classifier:
    return Classifier(_open(source), list(speakers), sample_rate)


def transcriber(source: str | None = None, sample_rate: int = SAMPLE_RATE) -> Transcriber:
    return Transcriber(_open(source), sample_rate)


def _open(source: str | None) -> Callable[..., Any]:
    path = Path(source or "").expanduser()
    readers: dict[str, Callable[[Path], Callable[..., Any]]] = {".onnx": _OnnxFile, ".pt2": _exported}
    reader = readers.get(path.suffix.lower())
    if reader is None:
        require(":" in str(source), f"source is {source or 'empty'}. Give module:name, or an .onnx or .pt2 file.")
        return _imported(str(source))
    require(path.is_file(), f"the file {source} does not exist. Check its path.")
    try:
        return reader(path)
    except UserError:
        raise
    except Exception as error:  # a damaged file can raise almost anything
        raise UserError(f"{source} cannot be read ({type(error).__name__}: {error}). Export it again.") from error


def _imported(source: str) -> Any:
    """A class, or a function that cannot take audio, is called to make the model."""
    try:
        found: Any = pkgutil.resolve_name(source)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import {source}: {error}. Give module:name, with no .py and no folder.") from error
    if not inspect.isclass(found) and (isinstance(found, nn.Module) or not callable(found) or _takes(found, "audio")):
        return found
    require(_takes(found), f"{source} needs arguments. Name an instance, or a function that makes one without any.")
    return found()


def _takes(function: Callable[..., Any], *arguments: object) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # it is compiled, and does not say
        return True
    return True


def _exported(path: Path) -> nn.Module:
    with path.open("rb") as file:
        module: Any = torch.export.load(file).module()
    module.file_digest = file_digest(path)
    return module


class _OnnxFile(nn.Module):
    """A graph with one input and one output, run on the CPU. A module, so that `file_digest` is in its key."""

    _unkeyed = ("_path", "_session")

    def __init__(self, path: Path) -> None:
        import onnx
        import onnxruntime

        super().__init__()
        # Loading takes in the weights that lie in files beside it.
        self.file_digest = hashlib.sha256(onnx.load(path, "protobuf").SerializeToString()).hexdigest()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        self._path = path.resolve()
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        inputs = [node.name for node in self._session.get_inputs()]
        outputs = [node.name for node in self._session.get_outputs()]
        require(
            len(inputs) == len(outputs) == 1,
            f"{path} has the inputs {inputs} and the outputs {outputs}, but must have one of each. Write a function "
            "that runs it, and give source=module:name.",
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path,)

    def forward(self, audio: np.ndarray) -> np.ndarray | str:
        (node,) = self._session.get_inputs()
        (output,) = self._session.run(None, {node.name: np.atleast_2d(audio) if len(node.shape) == 2 else audio})
        return output.item() if output.dtype == object else output
