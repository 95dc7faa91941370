"""What a user has in Python. See tests/offsets.py for the closed form."""

import soundfile
import torch

QUIET = {"wandb": {"mode": "disabled"}, "trainer": {"enable_progress_bar": False}, "save_report": False}
SPEAKERS = ["down", "up"]


class Mean(torch.nn.Module):
    def __init__(self, gain=1000.0):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor([-gain, gain]))

    def forward(self, audio):
        return audio.mean(dim=1, keepdim=True) * self.gain


net = Mean()


def hear(clip):
    return "up" if clip.mean() > 0 else "down"


def rows_of(corpus, dtype="float32"):
    paths = sorted(corpus.glob("*/*.wav"))
    return [
        {
            "audio": soundfile.read(path, dtype=dtype)[0],
            "speaker": path.parent.name,
            "id": f"{path.parent.name}/{path.stem}",
        }
        for path in paths
    ]


def keys(out):
    from asr_sr_bench.results.store import Store

    return [(cell.key, list(cell.items)) for cell in Store(out).read_grid()]
