"""The channels that audiomentations has too."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from asr_sr_bench.audio.io import write_wav
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.channels.base import Chain, Draw
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError
from asr_sr_bench.plugins.components import specs
from timing.contest import Contest, clips

_INSTALL = "pip install --no-deps audiomentations==0.43.1 numpy-minmax numpy-rms python-stretch"


def pairs(folder: Path) -> dict[str, tuple[Chain, Callable[..., Any]]]:
    """By name: our channel, and theirs at the same setting. `folder` has `noises` and `rooms`."""
    try:
        import audiomentations as peer
    except ImportError:
        raise UserError(f"The row channels needs its peer, which pins an older soxr: {_INSTALL}") from None
    noises, rooms = str(folder / "noises"), str(folder / "rooms")
    bare = {"source": rooms, "gain_db": 0, "delay_ms": 0, "min_snr_db": None}
    settings: dict[str, tuple[str, dict[str, Any], Callable[..., Any]]] = {
        "white noise": ("noise", {}, peer.AddGaussianSNR(10, 10, p=1)),
        "recorded noise": ("noise", {"source": noises}, peer.AddBackgroundNoise(noises, 10, 10, p=1)),
        "room": ("room", bare, peer.ApplyImpulseResponse(rooms, p=1, leave_length_unchanged=False)),
        "clipping": ("clipping", {"share": 0.1}, peer.ClippingDistortion(10, 10, p=1)),
        "gain": ("gain", {"factor": 10}, peer.Compose([peer.Gain(20, 20, p=1), peer.Clip(p=1)])),
        "low-pass": ("low_pass", {}, peer.LowPassFilter(2833, 2833, zero_phase=True, p=1)),
        "high-pass": ("high_pass", {}, peer.HighPassFilter(1333, 1333, zero_phase=True, p=1)),
        "bass": ("bass", {}, peer.LowShelfFilter(100, 100, 30, 30, p=1)),
        "treble": ("treble", {}, peer.HighShelfFilter(3000, 3000, 23, 23, p=1)),
        "speed": ("speed", {}, peer.Resample(12800, 12800, p=1)),
        "tempo": ("tempo", {}, peer.TimeStretch(1.25, 1.25, leave_length_unchanged=False, p=1)),
        "pitch": ("pitch", {}, peer.PitchShift(3, 3, p=1)),
    }
    return {
        name: (Chain([specs("channel", kind, params)[0].build()]), theirs)
        for name, (kind, params, theirs) in settings.items()
    }


def write_sources(folder: Path) -> None:
    """Four noises of 5 s and four responses of 1 s. What they hold changes no cost."""
    decay = torch.exp(-torch.arange(SAMPLE_RATE) / 3000)
    for number in range(4):
        write_wav(folder / "noises" / "judge" / f"{number}.wav", 0.1 * torch.randn(5 * SAMPLE_RATE))
        write_wav(folder / "rooms" / "judge" / f"{number}.wav", 0.2 * torch.randn(SAMPLE_RATE) * decay)


def channels(corpus: Sequence[Utterance]) -> Contest:
    audio, folder = clips(corpus, 32, 3).reseeded(0), tempfile.TemporaryDirectory()
    write_sources(Path(folder.name))
    both = pairs(Path(folder.name)).values()

    def theirs(_sources: object = folder) -> object:  # they are deleted with this function
        return [transform(row, SAMPLE_RATE) for _, transform in both for row in audio.values.numpy()]

    return Contest(lambda: [chain(batch, Draw()) for chain, _ in both for batch in audio.chunks(8)], {1: theirs})
