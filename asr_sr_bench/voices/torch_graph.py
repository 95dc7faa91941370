"""An ONNX graph of convolutions run by PyTorch, which unlike ONNX Runtime gives gradients."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional


def _conv(signal: Tensor, weight: Tensor, bias: Tensor | None = None, **node: Any) -> Tensor:
    """As a channels-last image of height 1, which is the fastest on a CPU."""
    image = signal[:, :, None].contiguous(memory_format=torch.channels_last)
    stride, padding, dilation = (1, node["strides"][0]), (0, node["pads"][0]), (1, node["dilations"][0])
    return functional.conv2d(image, weight[:, :, None], bias, stride, padding, dilation, node["group"])[:, :, 0]


def _conv_transpose(signal: Tensor, weight: Tensor, bias: Tensor | None = None, **node: Any) -> Tensor:
    stride, padding = (1, node["strides"][0]), (0, node["pads"][0])
    return functional.conv_transpose2d(signal[:, :, None], weight[:, :, None], bias, stride, padding)[:, :, 0]


def _slice(values: Tensor, *bounds: Tensor) -> Tensor:
    start, stop, axis, step = map(int, bounds)
    places = range(values.shape[axis])[start:stop:step]
    if step == 1:
        return values.narrow(axis, places.start, len(places))
    return values.index_select(axis, torch.tensor(places))


_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": lambda value: value,
    "ConstantOfShape": lambda shape, value: value.expand(shape),
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Div": torch.div,
    "Exp": torch.exp,
    "Identity": lambda values: values,
    "LeakyRelu": lambda values, alpha: functional.leaky_relu(values, alpha),
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Shape": lambda values: list(values.shape),
    "Sigmoid": torch.sigmoid,
    "Slice": _slice,
    "Split": lambda values, sizes, axis: values.split(sizes.tolist(), axis),
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "Unsqueeze": lambda values, axis: values.unsqueeze(int(axis)),
}


class TorchGraph:
    """It knows the operators of VITS's flow and decoder, in the forms that PyTorch exports."""

    def __init__(self, graph: Any) -> None:
        self._weights = {tensor.name: _value(tensor) for tensor in graph.initializer}
        self._nodes = [(node, _attributes(node.attribute)) for node in graph.node]
        self._output = graph.output[0].name

    @staticmethod
    def can_run(graph: Any) -> bool:
        return all(node.op_type in _OPERATORS for node in graph.node)

    def __call__(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """The first output."""
        values = {**self._weights, **inputs}
        for node, attributes in self._nodes:
            outputs = _OPERATORS[node.op_type](*(values[name] for name in node.input), **attributes)
            values.update(zip(node.output, outputs if isinstance(outputs, tuple) else [outputs], strict=True))
        return values[self._output]


def _attributes(attributes: Sequence[Any]) -> dict[str, Any]:
    return {attribute.name: _value(onnx.helper.get_attribute_value(attribute)) for attribute in attributes}


def _value(value: Any) -> Any:
    is_tensor = isinstance(value, onnx.TensorProto)
    return torch.from_numpy(np.array(onnx.numpy_helper.to_array(value))) if is_tensor else value
