"""The key of an object in memory changes with all that it uses, and is the same in every process."""

import array
import datetime
import enum
import operator
import os
import re
import subprocess
import sys
import threading
from collections import defaultdict
from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import torch

from asr_sr_bench.plugins.fingerprints import code_digest, code_parts
from asr_sr_bench.plugins.live_objects import reached_modules

SCRIPT = """
import threading, torch
from asr_sr_bench.plugins.fingerprints import code_digest
class Net(torch.nn.Module):
    def forward(self, audio):
        with lock:
            return [audio * gain for word in words if word in {"up", "down", "left"}]
lock, gain, words = threading.Lock(), torch.ones(2), {"a", "b", "c", "d"}
print(code_digest(Net()))
"""


class Slotted:
    __slots__ = ("gain",)

    def __init__(self, gain):
        self.gain = gain


HOLDERS = {
    "tensor": lambda n: torch.full((2,), n),
    "array": lambda n: np.full(2, n),
    "array of objects": lambda n: np.array([Slotted(n)]),
    "key": lambda n: {n: None},
    "object as a key": lambda n: {Slotted(n): None},
    "set": lambda n: {"a", n},
    "default of a dict": lambda n: defaultdict(lambda: n),
    "slot": Slotted,
    "partial": lambda n: partial(torch.mul, other=n),
    "bound method": lambda n: [n].count,
    "library's method": lambda n: f"{n}".format,
    "itemgetter": operator.itemgetter,
    "pattern": lambda n: re.compile(f"a{n}"),
    "enum": lambda n: enum.Enum("Side", "LEFT RIGHT")(n),
    "decimal": Decimal,
    "fraction": lambda n: Fraction(1, n),
    "duration": lambda n: datetime.timedelta(milliseconds=n),
    "bytes": lambda n: bytearray([n]),
    "typed array": lambda n: array.array("f", [n]),
    "random stream": np.random.default_rng,
    "ufunc": lambda n: [np.sin, np.cos][n - 1],
    "torch's function": lambda n: [torch.sin, torch.cos][n - 1],
    "constant in nested code": lambda n: eval(f"lambda audio: [sample * {n} for sample in audio]"),
}


def using(value):
    return lambda audio: (audio, value)


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_a_function_has_another_key_exactly_when_a_value_that_it_uses_differs(holder):
    first, same, other = (code_digest(using(holder(n))) for n in (1, 1, 2))
    assert first == same != other


def test_every_process_finds_the_same_key_wherever_the_code_stands():
    def key(seed, script):
        return subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})

    assert key("1", SCRIPT) == key("2", "\n\n" + SCRIPT)


def test_what_changes_with_each_call_is_left_out_and_the_rest_is_not():
    log, settings = [], {"gain": 1, "calls": 0}

    def model():
        log.append(len(log))
        settings["calls"] += 1

    def key():
        before = code_parts(model)
        model()
        return code_digest(model, before)

    first, second = key(), key()
    settings["gain"] = 2
    assert first == second != key()


def test_a_module_is_found_beside_what_cannot_be_pickled():
    net = torch.nn.Sequential(torch.nn.Dropout())
    assert reached_modules(using([threading.Lock(), {"forward": partial(net.forward)}])) == [net]
