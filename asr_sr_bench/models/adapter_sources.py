"""The adapters on the command line: from `source=` to the function that they wrap."""

import inspect
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.common.hashing import file_digest
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.adapters import Classifier, Embedder, Transcriber
from asr_sr_bench.models.formats.hub import HUB_NAME
from asr_sr_bench.models.formats.onnx_file import OnnxFile


def embedder(source: str | None = None, sample_rate: int = SAMPLE_RATE, version: str = "") -> Embedder:
    path = Path(source or "").expanduser()
    is_hub_name = HUB_NAME.fullmatch(source or "") and path.suffix.lower() not in (".onnx", ".pt2", ".py")
    if source and (is_hub_name or (path / "config.json").is_file()):
        from asr_sr_bench.models.formats.xvector_hub import HubEncoder

        encoder = HubEncoder(source)
        return Embedder(encoder, encoder.sample_rate, version=version)
    return Embedder(*open_source(source, sample_rate), version=version)


def classifier(
    source: str | None = None, speakers: tuple[str, ...] = (), sample_rate: int = SAMPLE_RATE, version: str = ""
) -> Classifier:
    function, rate = open_source(source, sample_rate)
    return Classifier(function, list(speakers), rate, version=version)


def transcriber(source: str | None = None, sample_rate: int = SAMPLE_RATE, version: str = "") -> Transcriber:
    return Transcriber(*open_source(source, sample_rate, differentiable=False), version=version)


def open_source(source: str | None, sample_rate: int, differentiable: bool = True) -> tuple[Callable[..., Any], int]:
    """The function, and the sample rate that it takes."""
    path = Path(source or "").expanduser()
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".pt2"):
        require(":" in str(source), f"source is {source or 'empty'}. Give module:name, or an .onnx or .pt2 file.")
        return _imported(str(source)), sample_rate
    require(path.is_file(), f"the file {source} does not exist. Check its path.")
    try:
        if suffix == ".pt2":
            return _Exported(path), sample_rate
        graph = OnnxFile(path, differentiable, sample_rate)
        return graph, graph.sample_rate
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


class _Exported(nn.Module):
    """A .pt2 file. Its graph names the device that it was exported on, so it is loaded anew for any other."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.file_digest = path, file_digest(path)
        self._load(torch.device("cpu"))

    def _load(self, device: torch.device) -> None:
        with self.path.open("rb") as file:
            program = move_to_device_pass(torch.export.load(file), device)
        self.network, self._device = program.module().requires_grad_(False), device

    def forward(self, audio: Tensor) -> Any:
        if audio.device != self._device:
            self._load(audio.device)
        return self.network(audio)
