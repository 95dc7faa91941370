"""The changes of speed and tone by which hardening stretches a few recordings."""

import numpy as np
import pytest
import soundfile
import torch
from scipy import signal

from asr_sr_bench.audio.variation import coloured
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Draw
from asr_sr_bench.channels.noise import VariedNoise
from asr_sr_bench.channels.room import VariedRoom


@pytest.mark.parametrize("seed", range(3))
def test_a_colour_changes_the_tone_but_neither_the_level_nor_the_timing(seed):
    click = signal.unit_impulse(4001, 1500, np.float32)
    heard = coloured(click, np.random.default_rng(seed))
    assert heard.shape == click.shape and np.abs(heard).argmax() == 1500
    assert np.linalg.norm(heard) == pytest.approx(1)
    assert 3 < np.ptp(20 * np.log10(np.abs(signal.freqz(heard, worN=4096)[1]))) < 40


def test_silence_stays_silent():
    assert not coloured(np.zeros(100, np.float32), np.random.default_rng(0)).any()


def test_a_varied_whistle_keeps_its_snr_and_takes_many_pitches(tmp_path):
    for name in ("a.wav", "b.wav"):
        soundfile.write(tmp_path / name, 0.5 * np.sin(2 * np.pi * np.arange(16000) / 16), 16000)  # 1 kHz
    speech = Batch.of([torch.full((4000,), 0.1)] * 20, list(map(str, range(20))))
    added = (VariedNoise(20, str(tmp_path))(speech, Draw("craft")).values - speech.values).numpy()
    np.testing.assert_allclose(np.sqrt(np.square(added).mean(axis=1)), 0.01, rtol=1e-3)
    hertz, power = signal.periodogram(added, 16000)
    pitches = hertz[power.argmax(axis=1)]
    assert 1000 / 1.4 - 4 <= pitches.min() < 850 and 1150 < pitches.max() <= 1400 + 4


def test_a_varied_room_takes_many_sizes_and_keeps_its_direct_sound_in_place(tmp_path):
    """Its one echo comes 400 samples after the direct sound, which has 1 ms before it."""
    response = signal.unit_impulse(500, 16) + 0.5 * signal.unit_impulse(500, 416)
    for name in ("a.wav", "b.wav"):
        soundfile.write(tmp_path / name, 0.5 * response, 16000)
    clicks = Batch.of([torch.eye(1000)[0]] * 20, list(map(str, range(20))))
    room = VariedRoom(source=str(tmp_path), delay_ms=0, min_snr_db=None)
    heard = room(clicks, Draw("craft")).values.abs()
    assert (heard.argmax(dim=1) - 16).abs().max() <= 7
    echoes = 200 + heard[:, 200:].argmax(dim=1)
    assert 416 / 1.4 - 2 <= echoes.min() < 360 and 480 < echoes.max() <= 416 * 1.4 + 2
