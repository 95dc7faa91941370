"""AASIST and AASIST-L (Jung et al., 2022, arXiv:2110.01200), on the weights that their makers publish.

The layers have the names that those files use.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.detectors.base import DetectorModel
from asr_sr_bench.errors import require
from asr_sr_bench.models.formats.weights import load_weights, read_weights

WINDOW = 64_600
_FILTERS, _TAPS, _BANDS, _JOINT_WIDTH = 70, 129, 23, 32


class _Size(NamedTuple):
    """The channels of the six blocks, and the shares of the nodes that each pooling keeps."""

    channels: tuple[int, ...]
    spectral: float
    temporal: float
    joint: float


_FULL = _Size((32, 32, 64, 64, 64, 64), 0.5, 0.7, 0.5)
_LIGHT = _Size((32, 32, 24, 24, 24, 24), 0.4, 0.5, 0.7)


class Aasist(DetectorModel):
    """A countermeasure against synthetic and converted speech. Its score is the logit of bona fide speech.

    The network hears 4.04 s, and a shorter clip is repeated to that length.

    Args:
        source: AASIST.pth or AASIST-L.pth, from github.com/clovaai/aasist.
        window: "whole" gives a longer clip the lowest score of windows that cover it, so that real speech cannot hide
            a spoof. "first" scores only its start, as the makers do.
    """

    def __init__(
        self,
        source: str | None = None,
        window: Literal["whole", "first"] = "whole",
        false_alarms: float = 0.05,
        threshold: float | None = None,
    ) -> None:
        super().__init__(false_alarms, threshold)
        require(source, "it needs source=, the path of AASIST.pth or AASIST-L.pth from github.com/clovaai/aasist.")
        path = Path(str(source)).expanduser()
        state = read_weights(path)
        is_light = "pos_S" in state and state["pos_S"].shape[-1:] == _LIGHT.channels[-1:]
        self.network = _Network(_LIGHT if is_light else _FULL).eval()
        # The makers' blocks compute `bn1`, and then ignore it.
        load_weights(self.network, {name: value for name, value in state.items() if ".bn1." not in name}, path)
        for block in self.network.modules():
            if isinstance(block, _Block):
                block.fold()
        self.heard_samples = WINDOW if window == "first" else None

    def rows_per_pass(self, samples: int) -> int:
        return 1

    def genuineness(self, features: Batch) -> Tensor:
        clips = [_windows(row[: self.heard_samples]) for row in features.rows()]
        windows = torch.cat(clips)
        passes = windows.split(1 if windows.is_cpu else 16)
        scores = torch.cat([self.network(some)[:, 1] for some in passes])
        return torch.stack([own.min() for own in scores.split([len(clip) for clip in clips])])


def _windows(waveform: Tensor) -> Tensor:
    """(windows, WINDOW): the fewest that cover the clip, evenly spaced."""
    samples = len(waveform)
    if samples <= WINDOW:
        return waveform.repeat(math.ceil(WINDOW / samples))[None, :WINDOW]
    gaps = math.ceil(samples / WINDOW) - 1
    starts = [(samples - WINDOW) * number // gaps for number in range(gaps + 1)]
    return torch.stack([waveform[start : start + WINDOW] for start in starts])


def _band_filters() -> Tensor:
    """(filters, 1, taps): differences of windowed low-pass filters whose edges are even on the mel scale."""
    highest = math.log10(1 + SAMPLE_RATE / 2 / 700)
    edges = 700 * (10 ** torch.linspace(0, highest, _FILTERS + 1, dtype=torch.float64) - 1) / (SAMPLE_RATE / 2)
    low_passes = edges[:, None] * torch.sinc(edges[:, None] * (torch.arange(_TAPS) - _TAPS // 2))
    return (low_passes.diff(dim=0) * torch.hamming_window(_TAPS, periodic=False)).float()[:, None]


class _Block(nn.Module):
    """A residual block over bands and times, which leaves a third of the times."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, (2, 3), padding=(1, 1))
        self.bn2: nn.Module = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, (2, 3), padding=(0, 1))
        self.conv_downsample = (
            nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, (1, 3), padding=(0, 1))
        )

    def fold(self) -> None:
        """Make the normalisation part of the convolution before it, which saves a fifth of a gradient's time."""
        assert isinstance(self.bn2, nn.BatchNorm2d)
        self.conv1, self.bn2 = fuse_conv_bn_eval(self.conv1, self.bn2), nn.Identity()
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> Tensor:
        changed = self.conv2(functional.selu(self.bn2(self.conv1(image)), inplace=True))
        return functional.max_pool2d(changed.add_(self.conv_downsample(image)), (1, 3))


class _Attention(nn.Module):
    """What both kinds of graph layer share. Nodes are (batch, nodes, width)."""

    def __init__(self, inputs: int, outputs: int, vectors: Sequence[str]) -> None:
        super().__init__()
        self.att_proj, self.proj_with_att, self.proj_without_att = (nn.Linear(inputs, outputs) for _ in range(3))
        self.bn = nn.BatchNorm1d(outputs)
        for name in vectors:
            self.register_parameter(name, nn.Parameter(torch.zeros(outputs, 1)))

    def _pairs(self, nodes: Tensor) -> Tensor:
        return self.att_proj(nodes[:, :, None] * nodes[:, None]).tanh()

    def _mixed(self, nodes: Tensor, affinities: Tensor) -> Tensor:
        mixed = self.proj_with_att(affinities.softmax(dim=2) @ nodes) + self.proj_without_att(nodes)
        return functional.selu(self.bn(mixed.mT).mT)


class _GraphLayer(_Attention):
    att_weight: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width, width, ["att_weight"])

    def forward(self, nodes: Tensor) -> Tensor:
        return self._mixed(nodes, (self._pairs(nodes) @ self.att_weight)[..., 0] / 2)


class _JointLayer(_Attention):
    """Attention over temporal and spectral nodes together, and a master node that listens to all."""

    att_weight11: Tensor
    att_weight22: Tensor
    att_weight12: Tensor
    att_weightM: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs, _JOINT_WIDTH, ["att_weight11", "att_weight22", "att_weight12", "att_weightM"])
        self.proj_type1, self.proj_type2 = nn.Linear(inputs, inputs), nn.Linear(inputs, inputs)
        self.att_projM, self.proj_with_attM, self.proj_without_attM = (
            nn.Linear(inputs, _JOINT_WIDTH) for _ in range(3)
        )

    def forward(self, temporal: Tensor, spectral: Tensor, master: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        nodes, times = torch.cat([self.proj_type1(temporal), self.proj_type2(spectral)], dim=1), temporal.shape[1]
        pairs = self._pairs(nodes)
        affinities = pairs @ self.att_weight12
        affinities[:, :times, :times] = pairs[:, :times, :times] @ self.att_weight11
        affinities[:, times:, times:] = pairs[:, times:, times:] @ self.att_weight22
        heeded = (self.att_projM(nodes * master).tanh() @ self.att_weightM / 100).softmax(dim=1)
        master = self.proj_with_attM(heeded.mT @ nodes) + self.proj_without_attM(master)
        nodes = self._mixed(nodes, affinities[..., 0] / 100)
        return nodes[:, :times], nodes[:, times:], master


class _Pooling(nn.Module):
    """Weighs each node, and keeps the heaviest `share` of them."""

    def __init__(self, width: int, share: float) -> None:
        super().__init__()
        self.proj, self.share = nn.Linear(width, 1), share

    def forward(self, nodes: Tensor) -> Tensor:
        weights = self.proj(nodes).sigmoid()
        kept = weights.topk(int(self.share * nodes.shape[1]), dim=1).indices
        return (nodes * weights).gather(1, kept.expand(-1, -1, nodes.shape[2]))


class _Network(nn.Module):
    """From (batch, WINDOW) to (batch, 2): the logits of a spoof and of bona fide speech."""

    def __init__(self, size: _Size) -> None:
        super().__init__()
        width = size.channels[-1]
        self.filters = nn.Buffer(_band_filters(), persistent=False)
        self.first_bn = nn.BatchNorm2d(1)
        self.encoder = nn.Sequential(*(nn.Sequential(_Block(*ends)) for ends in pairwise((1, *size.channels))))
        self.pos_S = nn.Parameter(torch.zeros(1, _BANDS, width))
        self.GAT_layer_S, self.pool_S = _GraphLayer(width), _Pooling(width, size.spectral)
        self.GAT_layer_T, self.pool_T = _GraphLayer(width), _Pooling(width, size.temporal)
        for branch in "12":
            self.register_parameter(f"master{branch}", nn.Parameter(torch.zeros(1, 1, width)))
            self.add_module(f"HtrgGAT_layer_ST{branch}1", _JointLayer(width))
            self.add_module(f"HtrgGAT_layer_ST{branch}2", _JointLayer(_JOINT_WIDTH))
            self.add_module(f"pool_hT{branch}", _Pooling(_JOINT_WIDTH, size.joint))
            self.add_module(f"pool_hS{branch}", _Pooling(_JOINT_WIDTH, size.joint))
        self.out_layer = nn.Linear(5 * _JOINT_WIDTH, 2)

    def forward(self, windows: Tensor) -> Tensor:
        bands = functional.conv1d(windows[:, None], self.filters).abs()
        image = functional.selu(self.first_bn(functional.max_pool2d(bands[:, None], 3)))
        magnitudes = self.encoder(image).abs()
        spectral = self.pool_S(self.GAT_layer_S(magnitudes.amax(dim=3).mT + self.pos_S))
        temporal = self.pool_T(self.GAT_layer_T(magnitudes.amax(dim=2).mT))
        temporal, spectral, master = map(torch.maximum, *(self._branch(each, temporal, spectral) for each in "12"))
        summaries = [part for nodes in (temporal, spectral) for part in (nodes.abs().amax(dim=1), nodes.mean(dim=1))]
        return self.out_layer(torch.cat([*summaries, master[:, 0]], dim=1))

    def _branch(self, branch: str, temporal: Tensor, spectral: Tensor) -> list[Tensor]:
        part, master = self.get_submodule, self.get_parameter(f"master{branch}")
        temporal, spectral, master = part(f"HtrgGAT_layer_ST{branch}1")(temporal, spectral, master)
        pooled = part(f"pool_hT{branch}")(temporal), part(f"pool_hS{branch}")(spectral), master
        changes = part(f"HtrgGAT_layer_ST{branch}2")(*pooled)
        return [before + change for before, change in zip(pooled, changes, strict=True)]
