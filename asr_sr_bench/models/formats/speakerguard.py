"""SpeakerGuard's AudioNet and x-vector checkpoints, which are bare state dicts."""

import re
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.audionet import AudioNet
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.models.embedding import Enrollment, Scoring
from asr_sr_bench.models.formats.kaldi import attach_backend, configure, find, open_kaldi
from asr_sr_bench.models.formats.weights import load_weights, read_weights
from asr_sr_bench.models.xvector import XVectorPlda

XVECTOR_FILE = "xvecTDNN*.ckpt"


def open_speakerguard(
    source: str | None = None,
    labels: str | None = None,
    backend: str | None = None,
    scoring: Scoring = "plda",
    enrollment: Enrollment = "speakerguard",
    vad: bool = True,
    dither: float = 0.0,
) -> SpeakerModel:
    """A checkpoint, or the folder `xv_plda` or `iv_plda`. AudioNet reads `labels` alone, and the others the rest."""
    path = Path(source or "").expanduser()
    require(source and path.exists(), f"a SpeakerGuard model's source must be a file or folder, but got {source}.")
    if path.is_dir():
        if (checkpoint := find(path, XVECTOR_FILE)) is None:
            return open_kaldi(source, backend, scoring, enrollment, vad, dither)
        path = checkpoint
    state = read_weights(path)
    if {"conv1.0.weight", "fc.bias"} <= state.keys():
        return _audionet(path, state, labels)
    require(
        all(name in state and state[name].dim() == 3 for name in ("tdnn1.weight", "tdnn5.weight"))
        and "fc1.bias" in state,
        f"{path} is neither SpeakerGuard's AudioNet nor its x-vector network: it holds {', '.join(list(state)[:3])}.",
    )
    (width, inputs, _), size = state["tdnn1.weight"].shape, state["fc1.bias"].numel()
    pooled = len(state["tdnn5.weight"])
    model = XVectorPlda((), "speakerguard", width, pooled, size, scoring, enrollment=enrollment, vad=vad, dither=dither)
    configure(model, path.parent, path.parent, inputs, dither)
    load_weights(model.network, _tdnn_state(state), path)
    attach_backend(model, Path(backend).expanduser() if backend else path.parent, size)
    return model.eval()


def _tdnn_state(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Under this package's names, with each convolution's taps side by side. The classifier is left out."""
    ours = {}
    for name, tensor in state.items():
        if match := re.fullmatch(r"(bn_)?tdnn(\d)\.(\w+)", name):
            flat = tensor.mT.flatten(1) if tensor.dim() == 3 else tensor
            ours[f"layers.{int(match[2]) - 1}.{'norm' if match[1] else 'affine'}.{match[3]}"] = flat
        elif name.startswith("fc1."):
            ours[name.replace("fc1", "embedding")] = tensor
    return ours


def _audionet(path: Path, state: Mapping[str, Tensor], labels: str | None) -> AudioNet:
    beside = sorted(path.parent.glob("*label*.txt"))
    require(
        labels or len(beside) == 1,
        f"{path} does not name its speakers, and {len(beside)} files beside it are called *label*.txt. "
        "Give the model labels=FILE, with lines like '103' 0.",
    )
    model = AudioNet(_speakers(Path(labels).expanduser() if labels else beside[0], state["fc.bias"].numel()))
    ours = {re.sub(r"^fc\.", "classifier.", name): value for name, value in state.items() if name[:5] != "prep."}
    load_weights(model, ours, path)
    return model.eval()


def _speakers(path: Path, count: int) -> list[str]:
    require(path.is_file(), f"the labels file {path} does not exist.")
    pairs = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), start=1):
        if match := re.fullmatch(r"'(.+)'\s+([0-9]{1,9})", line.strip()):
            pairs.append((int(match[2]), match[1]))
        elif line.strip():
            raise UserError(f"{path}, line {number}: expected a speaker and its index, like '103' 0.")
    names = [name for _, name in sorted(pairs)]
    require(
        sorted(index for index, _ in pairs) == list(range(count)) and len(set(names)) == count,
        f"{path} has {len(pairs)} labels, but the checkpoint needs {count} different speakers, numbered from 0. "
        "Give the labels that it was trained with.",
    )
    return names
