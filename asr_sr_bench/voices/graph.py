"""ONNX graphs cut in two, so that all but the decoder runs once a sentence."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from asr_sr_bench.common.extras import require_extra

require_extra("onnx")

# ruff: noqa: E402
import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor

from asr_sr_bench.audio.io import resample
from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.common.hashing import digest, file_digest
from asr_sr_bench.errors import require
from asr_sr_bench.models.formats.hub import fetching

Arrays = dict[str, np.ndarray]


def session(model: bytes | Path) -> onnxruntime.InferenceSession:
    """An ONNX session on the CPU, with as many threads as torch has."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = torch.get_num_threads(), 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the recogniser needs the cores next
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def fetch(source: str, name: str) -> Path:
    """The file `name` of a folder, or of a repository on Hugging Face."""
    if (folder := Path(source).expanduser()).is_dir():
        require((folder / name).is_file(), f"{folder} has no file {name}. Copy it there, or give another source.")
        return folder / name
    from huggingface_hub import hf_hub_download

    with fetching(f"{source}/{name}"):
        return Path(hf_hub_download(source, name))


def files_digest(*paths: Path) -> str:
    return digest([file_digest(path) for path in paths])


def to_waveform(output: np.ndarray, rate: int) -> Tensor:
    """A decoder's output as (samples,) at 16 kHz, exact in 16 bits."""
    return quantize(resample(torch.from_numpy(np.nan_to_num(output.ravel())), rate))


class CutGraph:
    """A graph in two parts: `back` holds the nodes that depend on the tensor `cut`, and `front` those that feed them.

    Args:
        watched: further tensors for `front` to return.
    """

    def __init__(self, path: Path, cut: str, watched: Sequence[str] = ()) -> None:
        with fetching(str(path)):
            model = onnx.load(path)
        graph = model.graph
        missing = {cut, *watched} - {name for node in graph.node for name in node.output}
        require(
            not missing,
            f"{path} has no tensor {min(missing, default='')}, so it is another kind of model or was exported in "
            "another way. Use the voice's published ONNX file in full precision.",
        )
        self.inputs = [value.name for value in graph.input]
        varying, after = _reached(graph, self.inputs), _reached(graph, [cut])
        crossing = {name for node in graph.node if after.intersection(node.input) for name in node.input}
        self._cut, self._frozen = cut, sorted(crossing & (varying - after))
        self._returned = list(dict.fromkeys([cut, *watched, *self._frozen]))
        self._front = session(_part(model, list(graph.input), self._returned).SerializeToString())
        kinds = {value.name: value.type.removeprefix("tensor(")[:-1].upper() for value in self._front.get_outputs()}
        inputs = [
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.DataType.Value(kinds[name]), None)
            for name in (cut, *self._frozen)
        ]
        self._back_part = partial(_part, inputs=inputs, outputs=[graph.output[0].name])
        self._path, self._back = path, session(self._back_part(model).SerializeToString())

    def front(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        """The cut tensor, the watched ones, and all else that `back` needs."""
        return dict(zip(self._returned, self._front.run(self._returned, dict(inputs)), strict=True))

    def back(self, front: Arrays, cut: np.ndarray) -> np.ndarray:
        """The graph's first output, with another value in the cut tensor's place."""
        feed = {name: front[name] for name in self._frozen} | {self._cut: np.ascontiguousarray(cut, np.float32)}
        return self._back.run(None, feed)[0]

    def back_with_gradients(self, front: Arrays, cut: Tensor) -> Tensor:
        """The output of `back`, computed by PyTorch."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="onnx2torch")  # its way of slicing is deprecated
            return self._torch_back(cut, *(torch.from_numpy(front[name]) for name in self._frozen))

    @cached_property
    def _torch_back(self) -> torch.nn.Module:
        import onnx2torch

        return onnx2torch.convert(self._back_part(onnx.load(self._path))).eval().requires_grad_(False)


def _reached(graph: Any, sources: Sequence[str]) -> set[str]:
    """`sources` and every tensor that depends on them. ONNX lists nodes in an order in which they can run."""
    reached = set(sources)
    for node in graph.node:
        if reached.intersection(node.input):
            reached.update(filter(None, node.output))
    return reached


def _part(model: Any, inputs: list[Any], outputs: Sequence[str]) -> onnx.ModelProto:
    """The model that computes `outputs` from `inputs`."""
    given, needed, nodes = {value.name for value in inputs}, set(outputs), []
    for node in reversed(model.graph.node):
        if any(name and name in needed and name not in given for name in node.output):
            nodes.append(node)
            needed.update(node.input)
    weights = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = onnx.helper.make_graph(nodes[::-1], "part", inputs, results, weights)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
