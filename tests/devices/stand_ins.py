"""Small files with random weights, for the models that need a source. Nothing is downloaded."""

import sys

import torch
from torch import nn

from asr_sr_bench.detectors import aasist
from asr_sr_bench.models.audionet import AudioNet
from scripts.timing.plain_audionet import PlainAudioNet
from tests.devices.conftest import PITCHES
from tests.models.test_foreign import speechbrain_folder
from tests.tiny_recognisers import tiny_ctc, tiny_speech2text, tiny_whisper

SPEAKERS = [f"{pitch} Hz" for pitch in PITCHES]


class Spectrum(nn.Module):
    """A user's own network: the strength of each speaker's pitch. It makes a tensor on its input's device."""

    def __init__(self):
        super().__init__()
        self.pitches = nn.Parameter(torch.tensor(PITCHES) + 2.5)

    def forward(self, audio):
        seconds = torch.arange(audio.shape[1], device=audio.device) / 16000
        phases = 2 * torch.pi * seconds[:, None] * self.pitches
        return ((audio @ phases.sin()).square() + (audio @ phases.cos()).square() + 1).log()


def loud_or_quiet(clip):
    return "go on" if clip.std() > 0.02 else "quiet"


def smoothness(audio):
    return -audio.diff().square().mean(dim=1).log()


def stand_in(name, folder, server=None, kind="model"):
    """The parameters of the part `name`. A part that is not listed runs with those of its config."""
    makers = {
        "whisper": lambda: {"source": tiny_whisper(folder, seconds=2, max_tokens=16), "first_token_ban": False},
        "wav2vec2": lambda: {"source": tiny_ctc(folder)},
        "seq2seq": lambda: {"source": tiny_speech2text(folder)},
        "embedder": lambda: {"source": f"{__name__}:Spectrum"},
        "classifier": lambda: {"source": f"{__name__}:Spectrum", "speakers": SPEAKERS},
        "transcriber": lambda: {"source": f"{__name__}:loud_or_quiet"},
        "command": lambda: {"command": f"{sys.executable} -S -c \"print('go on')\""},
        "endpoint": lambda: {"url": server().url, "name": "stub"},
        "kaldi": lambda: {"source": _kaldi(folder), "scoring": "cosine"},
        "speakerguard": lambda: {"source": _speakerguard(folder)},
        "speechbrain": lambda: {"source": _speechbrain(folder)},
        "aasist": lambda: {"source": random_aasist(folder / "weights.pth"), "threshold": -100},
        "detector": lambda: {"source": f"{__name__}:smoothness"},
    }
    folder.mkdir()
    torch.manual_seed(0)
    return [f"{kind}.{name}.{key}={value}" for key, value in makers.get(name, dict)().items()]


def random_aasist(path):
    torch.save(aasist._Network(aasist._LIGHT).state_dict(), path)
    return path


def _kaldi(folder, features=72):
    """An i-vector extractor with one Gaussian, in Kaldi's text form."""

    def text(rows):
        return "[\n" + "\n".join(" ".join(map(str, row.tolist())) for row in rows) + " ]"

    identity = text(row[: place + 1] for place, row in enumerate(torch.eye(features)))
    means, loadings = text(torch.zeros(1, features)), text(torch.randn(features, 8))
    (folder / "final.ubm").write_text(
        f"<FullGMM> <GCONSTS> [ 0 ] <WEIGHTS> [ 1 ] <MEANS_INVCOVARS> {means} <INV_COVARS> {identity} </FullGMM> "
    )
    (folder / "final.ie").write_text(
        f"<IvectorExtractor> <w> [ ] <w_vec> [ 1 ] <M> 1 {loadings} <SigmaInv> {identity} <IvectorOffset> 0.1 "
        "</IvectorExtractor> "
    )
    return folder


def _speakerguard(folder):
    weights = PlainAudioNet(AudioNet(SPEAKERS)).state_dict()
    torch.save({key.replace("classifier", "fc"): value for key, value in weights.items() if "." in key}, folder / "net")
    (folder / "labels.txt").write_text("".join(f"'{name}' {index}\n" for index, name in enumerate(SPEAKERS)))
    return folder / "net"


def _speechbrain(folder):
    speechbrain_folder(folder)
    return folder
