"""AudioNet as its definition reads, in stock PyTorch layers, for clips of one length: the peer and the oracle."""

from typing import TYPE_CHECKING

import torch
from librosa.filters import mel
from torch import Tensor, nn

if TYPE_CHECKING:
    from asr_sr_bench.models.audionet import AudioNet


class PlainAudioNet(nn.Module):
    filters: Tensor
    window: Tensor

    def __init__(self, model: "AudioNet") -> None:
        super().__init__()
        self.register_buffer("filters", torch.from_numpy(mel(sr=16000, n_fft=1024, n_mels=32)))
        self.register_buffer("window", torch.hann_window(800))
        self.conv1 = nn.Sequential(nn.Conv2d(1, 1, 5, padding=2), nn.BatchNorm2d(1))
        widths = [32, 64, 128, 128, 128, 128, 64, 32]
        for number in range(2, 9):
            inputs, outputs = widths[number - 2 : number]
            layers = [nn.Conv1d(inputs, outputs, 3, padding=int(number < 8)), nn.BatchNorm1d(outputs), nn.ReLU()]
            self.add_module(f"conv{number}", nn.Sequential(*layers, *[nn.MaxPool1d(2)] * (number in (2, 5, 7))))
        self.classifier = nn.Linear(32, len(model.speakers))
        self.load_state_dict({**self.state_dict(), **model.state_dict()})
        self.train(model.training)

    def features(self, waveforms: Tensor) -> Tensor:
        emphasised = waveforms[:, 1:] - 0.97 * waveforms[:, :-1]
        spectrum = torch.stft(emphasised, 1024, 160, 800, self.window, return_complex=True)
        return 10 * (self.filters @ (spectrum.real**2 + spectrum.imag**2)).clamp_min(1e-16).log10()

    def logits(self, features: Tensor) -> Tensor:
        frames = self.conv1(features[:, None])[:, 0]
        for number in range(2, 8):
            frames = self.get_submodule(f"conv{number}")(frames)
        frames = frames.repeat(1, 1, -(-3 // frames.shape[2]))
        return self.classifier(self.get_submodule("conv8")(frames).max(dim=2).values)

    def forward(self, waveforms: Tensor) -> Tensor:
        return self.logits(self.features(waveforms))
