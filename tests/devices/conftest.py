"""Each test that takes `device` runs on the simulated one, and again on CUDA where there is a GPU."""

import pytest
import soundfile
import torch

from tests.simulated import DEVICE

PITCHES = (110, 140, 180, 230, 290, 360)


@pytest.fixture(params=[pytest.param(DEVICE, id="sim"), pytest.param("cuda:0", id="cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def hums(tmp_path_factory):
    """The manifest of six speakers, who each hum six clips of about 0.6 s at a pitch of their own."""
    root, rows = tmp_path_factory.mktemp("hums"), ["path,speaker,text"]
    generator = torch.Generator().manual_seed(0)
    for pitch in PITCHES:
        for take in range(6):
            seconds = torch.arange(9000 + 200 * take) / 16000
            phase = 2 * torch.pi * (pitch + take) * seconds
            hum = sum(torch.sin(number * phase) / number for number in range(1, 9))
            loudness = 0.05 * torch.sin(torch.pi * (3 + take) * seconds).square()
            clip = loudness * hum + 1e-3 * torch.randn(len(hum), generator=generator)
            soundfile.write(root / f"{pitch}-{take}.wav", clip.numpy(), 16000)
            rows.append(f"{pitch}-{take}.wav,{pitch} Hz,GO ON")
    (root / "clips.csv").write_text("\n".join(rows))
    return root / "clips.csv"
