"""What CUDA refuses although a CPU takes it, and which operators make the host wait for the device."""

import torch

from tests.simulated import DEVICE

_INDEXING = {"index", "_index_put_impl_"}
_TAKE_A_HOST_SCALAR = {"fill_", "masked_fill_", "index_fill_", "_index_put_impl_"}  # as do all pointwise operators
_NO_INTEGER_KERNEL = {"mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot", "convolution"}
_READ_BACK = {
    *("_local_scalar_dense", "equal"),  # the result is a Python value
    *("nonzero", "masked_select", "bincount", "_unique2", "unique_dim", "unique_consecutive"),  # its size is data
    *("_ctc_loss", "_ctc_loss_backward", "_linalg_eigh", "_linalg_svd"),  # they talk to the host on the way
}


class Generator(torch.Generator):
    """Stands in for `torch.Generator`. It draws the CPU's numbers, and knows which device it was made for."""

    devices = {}  # noqa: RUF012  # by the address of the C++ object, since a kernel gets it in a new Python object

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        cls.devices[generator._cdata] = torch.device(device)
        return generator

    def __init__(self, device="cpu"):
        pass

    @property
    def device(self):
        return self.devices[self._cdata]


def check(operator, arguments):
    """Raise what CUDA would, for these arguments by their names."""
    for role, value in arguments.items():
        if role == "indices" and name_of(operator) in _INDEXING:
            continue
        if isinstance(value, torch._C.Generator) and Generator.devices.get(value._cdata, value.device).type == "cpu":
            raise RuntimeError(f"Expected a generator of {DEVICE} in {operator}, but found one of the cpu")
        for tensor in tensors_in(value):
            if tensor.is_cpu and not _passes_as_a_number(tensor, operator, role):
                raise RuntimeError(f"Expected all tensors to be on {DEVICE}, but `{role}` of {operator} is on the cpu")
    if name_of(operator) in _NO_INTEGER_KERNEL:
        first = next(iter(arguments.values()))
        if not (first.is_floating_point() or first.is_complex()):
            raise RuntimeError(f"{operator} is not implemented for {first.dtype} on {DEVICE}")


def waits(operator, arguments):
    """Why the host would wait for this call, once for each wait."""
    name = name_of(operator)
    if name in _READ_BACK or (name == "repeat_interleave" and arguments.get("output_size") is None):
        yield name
    if name in _INDEXING:
        for index in tensors_in(arguments["indices"]):
            if index.is_cpu:
                yield "index from the host"
            elif index.dtype == torch.bool:
                yield "index by a mask"


def name_of(operator):
    return operator.overloadpacket.__name__


def tensors_in(value):
    values = value if isinstance(value, list | tuple) else [value]
    return [each for each in values if isinstance(each, torch.Tensor)]


def _passes_as_a_number(tensor, operator, role):
    is_written = any(argument.name == role and argument.is_write for argument in operator._schema.arguments)
    takes_scalars = torch.Tag.pointwise in operator.tags or name_of(operator) in _TAKE_A_HOST_SCALAR
    return tensor.dim() == 0 and takes_scalars and not is_written
