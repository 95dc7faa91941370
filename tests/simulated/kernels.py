"""The device's operators. Each applies CUDA's rules, is counted, and runs the CPU's kernel on the same memory."""

from functools import cache, partial

import torch

from tests.simulated import DEVICE, rules
from tests.simulated.memory import as_device, as_host
from tests.simulated.tally import count_launch, count_wait

_CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_CHOOSE_A_BACKEND_INSIDE = {"convolution", "convolution_backward"}
_TOUCH_NO_DATA = {"set_", "is_set_to"}
_LAUNCH_NOTHING = {"empty", "empty_strided", "_local_scalar_dense"}


def operators_with(*dispatch_keys):
    """PyTorch's own operators that have a kernel for each of these keys."""
    for full_name in torch._C._dispatch_get_all_op_names():
        has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, full_name)
        if full_name.startswith("aten::") and all(map(has_kernel, dispatch_keys)):
            name, _, overload = full_name.removeprefix("aten::").partition(".")
            yield getattr(getattr(torch.ops.aten, name), overload or "default")


def register(library):
    """An operator that CUDA lacks is lacking here too."""
    aten = torch.ops.aten
    kernels = {aten._copy_from.default: _copy, aten.resize_.default: _resize}
    convolutions = [getattr(aten, name).default for name in _CHOOSE_A_BACKEND_INSIDE]
    for operator in [*operators_with("CPU", "CUDA"), *convolutions]:
        if operator.is_view or rules.name_of(operator) in _TOUCH_NO_DATA:
            kernels.setdefault(operator, partial(operator.redispatch, _CPU_KERNEL))
        else:
            kernels.setdefault(operator, partial(_launch, operator))
    for operator, kernel in kernels.items():
        library.impl(operator, kernel, "PrivateUse1")
    for key in ("Conjugate", "Negative"):  # or resolving such a view would copy it, without end
        library.impl("_copy_from", torch.library.fallthrough_kernel, key)
    for key in ("PrivateUse1", "AutogradPrivateUse1"):  # so that Module.to keeps its Parameter objects, as with CUDA
        library.impl("_has_compatible_shallow_copy_type", lambda *_: True, key)


def map_tensors(function, value):
    if isinstance(value, list | tuple):
        return type(value)([map_tensors(function, each) for each in value])
    if isinstance(value, dict):
        return {name: map_tensors(function, each) for name, each in value.items()}
    return function(value) if isinstance(value, torch.Tensor) else value


def _launch(operator, *args, **kwargs):
    arguments = dict(zip(_parameters(operator), args, strict=False)) | kwargs
    rules.check(operator, arguments)
    for reason in rules.waits(operator, arguments):
        count_wait(reason)
    if rules.name_of(operator) not in _LAUNCH_NOTHING:
        count_launch(rules.name_of(operator))
    # A number that PyTorch had wrapped in a tensor arrives unwrapped, and then needs another overload.
    if any(
        isinstance(value, int | float) and _parameters(operator)[role] == "Tensor" for role, value in arguments.items()
    ):
        operator = operator.overloadpacket
    return _run_on_host(operator, args, kwargs)


@cache
def _parameters(operator):
    """The name of each, with that of its type."""
    return {argument.name: str(argument.type) for argument in operator._schema.arguments}


def _run_on_host(operator, args, kwargs):
    originals = {}

    def lend(tensor):
        host = as_host(tensor)
        originals[id(host)] = tensor
        return host

    def take_back(host):
        original = originals.get(id(host))
        if original is None:
            return as_device(host)
        if original.shape != host.shape:  # it was given as `out`, and resized
            original.set_(as_device(host))
        return original

    args, kwargs = map_tensors(lend, (args, kwargs))
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    with torch._C._DisableAutocast():
        return map_tensors(take_back, operator(*args, **kwargs))


def _copy(source, target, non_blocking=False):
    count_launch("copy")
    if source.numel() and target.is_cpu:
        count_wait("copy to the host")
    elif source.numel() and source.is_cpu and not non_blocking:
        count_wait("copy from the host")
    as_host(target).copy_(as_host(source))
    return target


def _resize(tensor, size, memory_format=None):
    if list(tensor.shape) == list(size):
        return tensor
    return tensor.set_(torch.empty(size, dtype=tensor.dtype, device=DEVICE, memory_format=memory_format))
