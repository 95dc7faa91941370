"""Resemblyzer's speaker encoder (GE2E; Wan et al., 2018, arXiv:1710.10467), on the weights of its makers' wheel."""

import hashlib
import importlib.util
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchaudio.functional import melscale_fbanks

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch, lengths_of
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.models.formats.weights import load_weights

_FFT, _HOP, _BANDS, _WIDTH = 400, 160, 40, 256
_WINDOW, _STRIDE = 160, 77  # frames
_FILE = "pretrained.pt"
_PUBLISHED_SHA256 = "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e"
_LEAST_COVERED = 0.75
_LEAST_RMS = 10**-1.5


def _windows(samples: int) -> int:
    """How many cover a clip. The last is dropped if it would be over a quarter padding."""
    starts = range(0, max(1, samples // _HOP + 2 - _WINDOW + _STRIDE), _STRIDE)
    thin = samples - starts[-1] * _HOP < _LEAST_COVERED * _WINDOW * _HOP
    return len(starts) - (thin and len(starts) > 1)


class _MelPower(nn.Module):
    """Quiet audio is raised to -30 dB of full scale. There is no logarithm."""

    def __init__(self) -> None:
        super().__init__()
        bank = melscale_fbanks(_FFT // 2 + 1, 0, SAMPLE_RATE / 2, _BANDS, SAMPLE_RATE, "slaney", "slaney")
        self.bank = nn.Buffer(bank, persistent=False)
        self.window = nn.Buffer(torch.hann_window(_FFT), persistent=False)

    def forward(self, audio: Batch) -> Batch:
        frames = [(_windows(size) - 1) * _STRIDE + _WINDOW for size in audio.sizes]
        rms = (audio.values.square().sum(dim=1) / audio.lengths).clamp_min(1e-20).sqrt()
        raised = audio.values * (_LEAST_RMS / rms).clamp_min(1)[:, None]
        padded = functional.pad(raised, (_FFT // 2, max(frames) * _HOP + _FFT // 2 - raised.shape[1]))
        spectra = torch.fft.rfft(padded.unfold(1, _FFT, _HOP)[:, : max(frames)] * self.window)
        power = spectra.real.square() + spectra.imag.square()
        return audio.with_values(power @ self.bank, lengths_of(frames, audio.values.device)).masked()


class Resemblyzer(SpeakerModel):
    """The package's `embed_utterance` after its change of level. Its cutting of long pauses is left out.

    Args:
        source: a file of weights or a folder with its pretrained.pt, in place of the installed package's.
    """

    needs_enrollment = True
    hardening: ClassVar[Mapping[str, Any]] = {"learning_rate": 5e-4, "crop_seconds": 1.6, "epochs": 120}

    def __init__(self, source: str | None = None) -> None:
        super().__init__()
        self.stages["original"] = _MelPower()
        self.lstm = nn.LSTM(_BANDS, _WIDTH, num_layers=3, batch_first=True)
        self.linear = nn.Linear(_WIDTH, _WIDTH)
        path = Path(source).expanduser() if source else _installed_weights()
        if path.is_dir():
            path /= _FILE
        try:
            state = _read(path)["model_state"]
        except Exception as error:  # a damaged archive can raise almost anything
            raise UserError(
                f"{path} cannot be read as Resemblyzer's pretrained.pt ({type(error).__name__})."
            ) from error
        self._of_its_loss = {name: value for name, value in state.items() if name.startswith("similarity")}
        load_weights(self, {name: value for name, value in state.items() if name not in self._of_its_loss}, path)

    def save(self, folder: Path) -> None:
        """As the package loads it: `VoiceEncoder(weights_fpath=folder / "pretrained.pt")`."""
        with (folder / _FILE).open("wb") as file:
            torch.save({"model_state": self._of_its_loss | self.state_dict()}, file)

    def embed(self, features: Batch) -> Tensor:
        # Feature compression can leave fewer frames than a window has.
        rows = [functional.pad(row, (0, 0, 0, max(0, _WINDOW - len(row)))) for row in features.rows()]
        windows = [row.unfold(0, _WINDOW, _STRIDE).transpose(1, 2) for row in rows]
        _, (states, _) = self.lstm(torch.cat(windows))
        each = functional.normalize(self.linear(states[-1]).relu(), dim=1)
        means = [own.mean(dim=0) for own in each.split([len(own) for own in windows])]
        return functional.normalize(torch.stack(means), dim=1)


def _read(path: Path) -> Any:
    """The makers' file has a format that new versions of PyTorch read only on trust, which its checksum gives."""
    content = path.read_bytes()
    is_published = hashlib.sha256(content).hexdigest() == _PUBLISHED_SHA256
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=not is_published)


def _installed_weights() -> Path:
    package = importlib.util.find_spec("resemblyzer")
    if package is None or package.origin is None:
        raise UserError("its weights come with its package: pip install --no-deps resemblyzer==0.1.4")
    return Path(package.origin).with_name(_FILE)
