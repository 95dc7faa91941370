"""AASIST on its makers' weights, against the logits that their own code gives."""

import pytest
import torch

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.batch import Batch
from asr_sr_bench.detectors.aasist import WINDOW, Aasist, _windows
from asr_sr_bench.errors import UserError

SHORT, LONG = "84-121123-0000", "174-168635-0000"  # of 33,440 and 72,480 samples


def clip(librispeech, name):
    return read_audio(next(librispeech.rglob(f"{name}.*")))


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("weights", "logits"), [("AASIST.pth", [3.3822, 2.5213]), ("AASIST-L.pth", [3.5577, 2.8567])], ids=["full", "light"]
)
def test_it_gives_the_makers_scores_in_a_padded_batch(data_folder, librispeech, weights, logits):
    detector = Aasist(data_folder / "spoofing" / weights, window="first")
    with torch.no_grad():
        scores = detector.genuineness(Batch.of([clip(librispeech, name) for name in (SHORT, LONG)]))
    assert scores.tolist() == pytest.approx(logits, abs=1e-3)


@pytest.mark.corpus
def test_real_speech_in_front_hides_nothing(data_folder, librispeech):
    """The makers' code scores the first window 2.8567 and the second -0.9625."""
    windows = [clip(librispeech, name)[:WINDOW] for name in (LONG, "1673-143396-0001")]
    with torch.no_grad():
        score = Aasist(data_folder / "spoofing" / "AASIST-L.pth").genuineness(Batch.of([torch.cat(windows)]))
    assert score.item() == pytest.approx(-0.9625, abs=1e-3)


@pytest.mark.parametrize(("samples", "count"), [(1600, 1), (WINDOW, 1), (WINDOW + 1, 2), (3 * WINDOW - 7, 3)])
def test_the_fewest_windows_cover_every_sample(samples, count):
    windows = _windows(torch.arange(samples))
    assert windows.shape == (count, WINDOW)
    assert len(windows.unique()) == samples


def test_a_missing_or_foreign_file_is_refused(tmp_path):
    torch.save({"pos_S": torch.zeros(3)}, tmp_path / "other.pth")
    for source, reason in [
        (None, "needs source="),
        (tmp_path / "none.pth", "missing"),
        (tmp_path / "other.pth", "fit"),
    ]:
        with pytest.raises(UserError, match=reason):
            Aasist(source)
