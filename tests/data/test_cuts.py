"""A clip that is cut just short of its file's end stays cut, whenever it is read again."""

import pytest
import soundfile
import torch

from asr_sr_bench.audio.excerpt import parse_source
from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.data.check import Checker
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.utterance import Utterance


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
@pytest.mark.parametrize("spare", [1, 320, 800, 801])
def test_a_cut_near_the_end_is_loaded_and_named_as_it_was_checked(tmp_path, suffix, spare):
    path, checker = tmp_path / f"clip{suffix}", Checker(1, skip_bad=False)
    soundfile.write(path, 0.1 * torch.randn(16000 + spare, generator=torch.Generator().manual_seed(0)).numpy(), 16000)
    (whole,) = checker.check([Utterance("clip", path)])
    (cut,) = checker.check([whole.cut(1.0)])
    assert load_batch([cut]).sizes[0] == len(read_audio(*parse_source(cut.source))) == cut.samples == 16000
