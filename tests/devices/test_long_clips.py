"""A CTC model hears the phrases of a long clip in one batch on another device, and gives the CPU's results."""

import torch

from asr_sr_bench.batch import Batch
from asr_sr_bench.models.ctc import CTC
from tests.devices.runs import on
from tests.tiny_recognisers import tiny_ctc
from tests.toys import noise


def scores_on(device, source):
    turns = [torch.cat([turn, torch.zeros(9600)]) for turn in noise(200_000, 100_000, 170_000).rows()]
    with torch.no_grad():
        return CTC(source).to(device).encode(Batch.of([torch.cat(turns), turns[1]]).to(device)).values.cpu()


def test_a_long_clip_and_its_short_batch_mate_get_the_scores_of_the_cpu(device, tmp_path):
    source = tiny_ctc(tmp_path)
    torch.testing.assert_close(on(device, scores_on, device, source), scores_on("cpu", source), atol=1e-2, rtol=1e-3)
