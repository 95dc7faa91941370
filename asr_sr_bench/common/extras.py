"""The optional parts of an installation, which setup.cfg lists under the same names."""

from importlib.util import find_spec
from typing import NamedTuple

from asr_sr_bench.errors import require


class Extra(NamedTuple):
    """What an extra is for, and the modules that it brings."""

    purpose: str
    modules: tuple[str, ...]


_ONNX = ("onnx", "onnx2torch", "onnxruntime")
EXTRAS = {
    "generation": Extra("Generating tests", (*_ONNX, "pymoo", "speechmos")),
    "asdf": Extra("ASDF", (*_ONNX, "HanTa", "sklearn")),
    "onnx": Extra("An ONNX file", _ONNX),
    "parquet": Extra("A Parquet file", ("pyarrow",)),
    "lhotse": Extra("A manifest of Lhotse's cuts", ("lhotse",)),
    "pocketsphinx": Extra("PocketSphinx", ("pocketsphinx",)),
    "workspace": Extra("Saving a W&B workspace", ("wandb_workspaces",)),
    "gtts": Extra("The gTTS voice, which sends your sentences to Google,", ("gtts",)),
    "utmos": Extra("UTMOS", ("utmos_pytorch",)),
}


def require_extra(name: str) -> None:
    """Raise a `UserError` that says how to install the extra, unless all of it is there.

    A part is not enough. Without onnx2torch, for one, an ONNX model would pass no gradient and so look robust.
    """
    extra = EXTRAS[name]
    require(
        all(map(find_spec, extra.modules)),
        f'{extra.purpose} needs the extra "{name}". In the checkout of asr-sr-bench, run: pip install ".[{name}]"',
    )
