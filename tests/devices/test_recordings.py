"""A long recording gives the CPU's verdicts on another device."""

from unittest.mock import patch

import numpy as np
import soundfile
import torch

from asr_sr_bench.channels.base import Channel
from asr_sr_bench.commands import main
from asr_sr_bench.studies.jobs import grid
from tests.devices.runs import accelerator, assert_same_verdicts, on
from tests.offsets import QUIET, table
from tests.tiny_recognisers import tiny_ctc, tiny_whisper


class Softer(Channel):
    """Has a tensor of its own, which follows the run to its device."""

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Buffer(torch.tensor([0.5]))

    def forward(self, batch, draw):
        return batch.with_values(batch.values * self.gain)


def bench_as_a_recording(device, out, *options):
    with patch.object(grid, "LONGEST_CLIP", 16_000):
        return main.bench([*options, f"out={out}", f"trainer.accelerator={accelerator(device)}", *QUIET])


def test_pieces_and_channels_work_on_the_device(device, tmp_path):
    soundfile.write(tmp_path / "call.wav", np.random.default_rng(0).uniform(-0.1, 0.1, 5 * 16_000), 16_000)
    (tmp_path / "calls.csv").write_text("path,text\ncall.wav,good morning\n")
    whisper, ctc = tiny_whisper(tmp_path / "whisper", seconds=2, times=True), tiny_ctc(tmp_path / "ctc")
    options = [
        *(f"data.root={tmp_path / 'calls.csv'}", "attacks=none", "modes=adaptive", "save_report=false"),
        *("models=[whisper,wav2vec2]", f"model.whisper.source={whisper}", f"model.wav2vec2.source={ctc}"),
        *("channels=softer+noise", "channel.softer.type=tests.devices.test_recordings:Softer"),
    ]
    for name, own in (("device", device), ("cpu", "cpu")):
        assert on(own, bench_as_a_recording, own, tmp_path / name, *options) == 0
    assert_same_verdicts(device, *(table(tmp_path / name / "utterances.csv") for name in ("device", "cpu")))
