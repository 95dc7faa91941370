"""The features that an ONNX speaker encoder was trained on, as its metadata or its exporter's names tell them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torchaudio.compliance import kaldi

from asr_sr_bench.audio.pcm import FULL_SCALE
from asr_sr_bench.errors import UserError, require

_WAY_OUT = "Write a function that computes its features and runs it, and give source=module:name."
_WINDOWS = {"wespeaker": "hamming", "3d-speaker": "povey"}
_EXPORTERS = {"feats": "wespeaker", "feature": "3d-speaker"}
"""The toolkits write no metadata themselves, but each has its own name for the input."""


@dataclass(frozen=True)
class FilterBank:
    """Kaldi's filter bank, without dither and less each band's mean.

    Attributes:
        scale: what audio in [-1, 1) is multiplied by.
    """

    bands: int
    sample_rate: int
    window: str
    scale: float

    def __call__(self, clips: Tensor) -> Tensor:
        """From (clips, samples) to (clips, frames, bands)."""
        banks = [
            kaldi.fbank(clip[None], num_mel_bins=self.bands, sample_frequency=self.sample_rate, window_type=self.window)
            for clip in clips * self.scale
        ]
        return torch.stack([bank - bank.mean(dim=0) for bank in banks])


def front_end(
    path: Path, metadata: Mapping[str, str], name: str, bands: int | str | None, sample_rate: int
) -> FilterBank:
    """For an input `name` whose last dimension is `bands`. The keys of `metadata` are those of sherpa-onnx."""
    framework = metadata.get("framework", _EXPORTERS.get(name, "")).lower()
    require(
        framework,
        f'{path} takes features as "{name}", and does not say which. If it is a model of WeSpeaker or 3D-Speaker, add '
        f"framework=wespeaker or framework=3d-speaker to its metadata. {_WAY_OUT}",
    )
    require(framework in _WINDOWS, f'{path} takes the features of "{framework}", which are not built in. {_WAY_OUT}')
    if not isinstance(bands, int):
        raise UserError(f"{path} takes features, but not as (clips, frames, bands). {_WAY_OUT}")
    # Both toolkits always subtract the mean, though the metadata of WeSpeaker's models leaves that out.
    normalising = metadata.get("feature_normalize_type") or "global-mean"
    require(normalising == "global-mean", f'{path} has its features normalised by "{normalising}". {_WAY_OUT}')
    takes_integers = metadata.get("normalize_samples", "0" if framework == "wespeaker" else "1") == "0"
    return FilterBank(bands, sample_rate, _WINDOWS[framework], FULL_SCALE if takes_integers else 1.0)
