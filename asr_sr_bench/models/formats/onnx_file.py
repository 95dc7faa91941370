"""ONNX files: run by onnxruntime, or converted to PyTorch where that gives the same, so that gradients flow."""

import hashlib
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.common.extras import require_extra
from asr_sr_bench.errors import require
from asr_sr_bench.models.formats.onnx_front_end import FilterBank, front_end

_AGREEMENT = 1e-4
_TRIED_SECONDS = (1.0, 2.3)
_log = logging.getLogger(__name__)


class OnnxFile(nn.Module):
    """A graph with one input and one output. A module, so that `file_digest` is in its key.

    Attributes:
        sample_rate: of the audio that it takes: the one in its metadata, or else the one that was given.
        front_end: what makes its input, if that is features and not audio.
    """

    _unkeyed = ("_path", "_session", "_differentiable")

    def __init__(self, path: Path, differentiable: bool = False, sample_rate: int = SAMPLE_RATE) -> None:
        require_extra("onnx")
        import onnx
        import onnxruntime

        super().__init__()
        graph = onnx.load(path, "protobuf")  # with the weights that lie in files beside it
        self.file_digest = hashlib.sha256(graph.SerializeToString()).hexdigest()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        self._path, self._differentiable = path.resolve(), differentiable
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        inputs = [node.name for node in self._session.get_inputs()]
        outputs = [node.name for node in self._session.get_outputs()]
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.sample_rate = int(float(metadata.get("sample_rate", sample_rate)))
        require(
            sample_rate in (SAMPLE_RATE, self.sample_rate),
            f"{path} says that it takes {self.sample_rate} Hz, but sample_rate is {sample_rate}. Leave it unset.",
        )
        self.shape = self._session.get_inputs()[0].shape
        self.front_end: FilterBank | None = None
        if len(self.shape) == 3 and self.shape[1] != 1 and any(isinstance(size, int) for size in self.shape[1:]):
            self.front_end = front_end(path, metadata, inputs[0], self.shape[2], self.sample_rate)
        require(
            len(inputs) == len(outputs) == 1,
            f"{path} has the inputs {inputs} and the outputs {outputs}, but must have one of each. Write a function "
            "that runs it, and give source=module:name.",
        )
        self.converted = self._convert(graph) if differentiable else None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path, self._differentiable, self.sample_rate)

    def forward(self, audio: Tensor) -> Tensor | str:
        given = self._input(audio)
        return self._run(given) if self.converted is None else self.converted(given)

    def _input(self, audio: Tensor) -> Tensor:
        if len(self.shape) == 1:
            return audio
        clips = torch.atleast_2d(audio)
        if self.front_end:
            return self.front_end(clips)
        return clips[:, None] if len(self.shape) == 3 else clips

    def _run(self, given: Tensor) -> Any:
        (output,) = self._session.run(None, {self._session.get_inputs()[0].name: given.numpy(force=True)})
        return output.item() if output.dtype == object else torch.from_numpy(np.asarray(output))

    @torch.no_grad()
    def _convert(self, graph: Any) -> nn.Module | None:
        import onnx2torch

        noise = 0.1 * torch.randn(
            1, round(max(_TRIED_SECONDS) * SAMPLE_RATE), generator=torch.Generator().manual_seed(0)
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                converted = onnx2torch.convert(graph).eval()
                for seconds in _TRIED_SECONDS:
                    given = self._input(noise[:, : round(seconds * SAMPLE_RATE)])
                    torch.testing.assert_close(converted(given), self._run(given), atol=_AGREEMENT, rtol=_AGREEMENT)
        except AssertionError:
            reason = "converted to PyTorch, it gives other outputs"
        except Exception as error:  # the converter has an error class for each kind of operator
            reason = f"it cannot be converted to PyTorch ({str(error)[:100]})"
        else:
            return converted
        _log.warning("%s gives scores only: %s.", self._path, reason)
        return None
