"""The values that a user's object, class or function can reach. Library code is not followed.

Files and a `state_dict` do not show a notebook's code, or the module or number that a function takes from around it.
"""

import argparse
import dataclasses
import dis
import io
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch import Tensor, nn

CONSTANTS = (type(None), int, float, complex, str, bytes, bytearray, PurePath, np.generic, np.dtype, torch.dtype)
_CODE = (FunctionType, MethodType, partial, staticmethod, classmethod, property)
_LIBRARIES = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]
_BOOKKEEPING = {*vars(nn.Module()), "_trainer", "_current_fx_name", "_compiled_call_impl"}


def walk(thing: object) -> Iterator[tuple[str, Any, str]]:
    """Each value with its path from `thing`, and the path under which it was first met. The nearest come first."""
    met: dict[int, tuple[str, object]] = {}  # holding the value keeps its id from being used again
    waiting = deque([("", thing)])
    while waiting:
        path, value = waiting.popleft()
        unshared = isinstance(value, (*CONSTANTS, tuple, frozenset, MethodType))
        first = path if unshared else met.setdefault(id(value), (path, value))[0]
        yield path, value, first
        if first == path:
            waiting.extend((f"{path}/{name}", child) for name, child in _children(value).items())


def reached_modules(thing: object) -> list[nn.Module]:
    """The torch modules that `thing` is or uses, without those that are layers of an earlier one."""
    found, covered = [], set[int]()
    for _, value, _ in walk(thing):
        if isinstance(value, nn.Module) and id(value) not in covered:
            found.append(value)
            covered.update(map(id, value.modules()))
    return found


def home(code: type | FunctionType | ModuleType) -> str:
    """The module in which the code was written. A decorator's wrapper is at home with the decorator."""
    if isinstance(code, FunctionType):
        return str(code.__globals__.get("__name__"))
    return code.__name__ if isinstance(code, ModuleType) else str(code.__module__)


def is_users(module: str) -> bool:
    package = module.partition(".")[0]
    if package == "__main__":  # in a notebook, its file may be the kernel's launcher
        return True
    if package == "asr_sr_bench" or package in sys.builtin_module_names:
        return False
    loaded = sys.modules.get(package)
    return not is_installed(getattr(loaded, "__file__", None) or next(iter(getattr(loaded, "__path__", ())), ""))


@cache
def is_installed(file: str) -> bool:
    path = Path(file).resolve()
    return bool(file) and ("site-packages" in path.parts or any(map(path.is_relative_to, _LIBRARIES)))


def _children(value: Any) -> dict[Any, Any]:
    if isinstance(value, (*CONSTANTS, Tensor, np.ndarray, ModuleType, torch.device)):
        return {}
    if isinstance(value, type):
        return _of_class(value) if is_users(home(value)) else {}
    if isinstance(value, FunctionType):
        return _of_function(value) if is_users(home(value)) else {"wrapped": getattr(value, "__wrapped__", None)}
    if isinstance(value, CodeType):
        return _pickled(value.replace(co_filename="", co_firstlineno=1, co_linetable=b""))
    if isinstance(value, set | frozenset):
        return dict(enumerate(sorted(value, key=repr)))
    has_attributes = hasattr(value, "__dict__") or is_users(home(type(value)))
    if has_attributes and not isinstance(value, (*_CODE, dict, list, tuple, deque)):
        return {"__class__": type(value), **dict(sorted(_attributes(value).items()))}
    return _pickled(value)


def _pickled(value: object) -> dict[int, Any]:
    """What a pickle of `value` would hold, one level deep. Nothing for what cannot be pickled, such as a lock.

    A pickle's own bytes will not do, since those of a tensor, a set or a notebook's class differ in every process.
    """
    held: list[Any] = []

    class OneLevel(cloudpickle.Pickler):
        def persistent_id(self, each: object) -> int | None:
            held.append(each)
            return None if len(held) == 1 else 0  # the first is `value` itself

    with suppress(Exception):  # a class may refuse with any error
        OneLevel(io.BytesIO()).dump(value)
    return dict(enumerate(held[1:]))


def _of_class(cls: type) -> dict[str, Any]:
    members = sorted(vars(cls).items())
    written = {name: member for name, member in members if not name.startswith("__") or isinstance(member, _CODE)}
    return {"__bases__": cls.__bases__, **written}


def _of_function(function: FunctionType) -> dict[str, Any]:
    """Its code, its defaults, and the variables that it uses. Of a user's module, only the members that it names."""
    code, known = function.__code__, function.__globals__
    used = {name: known[name] for name in _names(code, "LOAD_GLOBAL", "LOAD_NAME") if name in known}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the variable has no value yet
            used[name] = cell.cell_contents
    for attribute in _names(code, "LOAD_ATTR", "LOAD_METHOD"):
        modules = {name: vars(value) for name, value in used.items() if _is_users_module(value)}
        used |= {f"{name}.{attribute}": members[attribute] for name, members in modules.items() if attribute in members}
    own = {name: getattr(function, name) for name in ("__code__", "__defaults__", "__kwdefaults__")}
    return own | used | {f".{name}": value for name, value in sorted(vars(function).items())}


def _names(code: CodeType, *operations: str) -> list[str]:
    """What these bytecode operations name, in nested functions too."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname in operations]
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return names + [name for inner in nested for name in _names(inner, *operations)]


def _is_users_module(value: object) -> bool:
    return isinstance(value, ModuleType) and is_users(home(value))


def _attributes(value: Any) -> dict[str, Any]:
    """An object's attributes. Of a library's object, such as a logger, only the plain ones: others lead everywhere."""
    cls, found = type(value), dict(getattr(value, "__dict__", {}))
    if isinstance(value, nn.Module):
        found = {name: item for name, item in found.items() if name not in _BOOKKEEPING}
        found |= [*value._parameters.items(), *value._buffers.items(), *value._modules.items()]
        found["_hooks"] = (*value._forward_pre_hooks.values(), *value._forward_hooks.values())
        found["_backward_hooks"] = (*value._backward_pre_hooks.values(), *value._backward_hooks.values())
        found["_order"] = tuple(value._modules.keys())
        return {name: item for name, item in found.items() if name not in getattr(cls, "_unkeyed", ())}
    if is_users(home(cls)) or dataclasses.is_dataclass(cls) or cls in (SimpleNamespace, argparse.Namespace):
        slots = [name for name in dir(cls) if isinstance(getattr(cls, name, None), MemberDescriptorType)]
        return found | {name: getattr(value, name, None) for name in slots}
    plain = (*CONSTANTS, *_CODE, tuple, range, slice, Tensor, np.ndarray, nn.Module)
    return {name: item for name, item in found.items() if isinstance(item, plain)}
