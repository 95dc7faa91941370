"""Files that take several blocks to decode, and where long audio is cut."""

import io
from itertools import pairwise

import av
import numpy as np
import pytest
import soundfile
import soxr
import torch

from asr_sr_bench.audio import decoding
from asr_sr_bench.audio.excerpt import Excerpt
from asr_sr_bench.audio.io import AudioError, read_audio, read_recording, wav_bytes
from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.audio.pieces import phrases, pieces
from asr_sr_bench.audio.tape import LONGEST_RECORDING, WINDOW, Tape


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(decoding, "_BLOCK", 5001)


def noise(frames, channels=1):
    return np.random.default_rng(0).uniform(-0.3, 0.3, (frames, channels)).astype(np.float32)


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_blocks_give_the_samples_of_one_pass(tmp_path, rate):
    samples = noise(3 * rate, channels=2)
    soundfile.write(tmp_path / "a.wav", samples, rate, "FLOAT")
    at_once = quantize(torch.from_numpy(soxr.resample(samples.mean(axis=1), rate, 16_000)))
    assert torch.equal(read_audio(tmp_path / "a.wav"), at_once)


@pytest.mark.parametrize(("start", "end", "kept"), [(0, None, None), (0.7, 2.1, 33_600), (0.1, 2.97, None)])
def test_ffmpeg_gives_a_stretch_across_blocks(tmp_path, start, end, kept):
    soundfile.write(tmp_path / "a.mp3", noise(48_000), 16_000)
    with av.open(str(tmp_path / "a.mp3")) as file:
        whole = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    expected = quantize(torch.from_numpy(whole[round(start * 16_000) : kept]))
    assert torch.equal(read_audio(tmp_path / "a.mp3", Excerpt(start, end)), expected)


def test_five_hours_are_refused_before_any_sample_is_read(tmp_path):
    path, size = tmp_path / "a.wav", 5 * 3600 * 8000
    soundfile.write(path, np.zeros(2), 8000, "PCM_U8")
    with path.open("r+b") as file:  # a sparse file, as a recorder leaves it that never wrote its sizes
        file.seek(40)
        file.write(bytes(4))
        file.truncate(44 + size)
    with pytest.raises(AudioError, match=r"too long: at least 5\.00 hours, and the limit is 4 hours"):
        next(decoding.decode(path, max_seconds=LONGEST_RECORDING / 16_000))


def test_a_tape_on_disk_writes_the_file_that_libsndfile_writes(tmp_path):
    samples = (noise(WINDOW + 7)[:, 0] * 32768).astype(np.int16)
    soundfile.write(tmp_path / "a.wav", samples, 16_000)
    tape = read_recording(tmp_path / "a.wav").tape
    assert wav_bytes(tape) == (tmp_path / "a.wav").read_bytes()
    assert tape.norm() == pytest.approx(np.linalg.norm(samples / 32768))
    assert np.array_equal(soundfile.read(io.BytesIO(wav_bytes(tape[5:9])), dtype="int16")[0], samples[5:9])


@pytest.mark.parametrize("seconds", [30.01, 47, 100])
def test_pieces_end_in_pauses_and_are_never_scraps(seconds):
    size = round(seconds * 16_000)
    place = torch.arange(size) % 80_000  # a pause of 0.5 s every 5 s, and between them a closure of 0.1 s
    audio = torch.from_numpy(noise(size)[:, 0]) * torch.where(place < 8000, 0.01, 1.0) * ((place // 1600) != 25)
    found = list(pieces(Tape([audio]), 480_000))
    assert (found[0].start, found[-1].stop) == (0, size)
    assert all(one.stop == other.start and one.stop % 80_000 < 8000 for one, other in pairwise(found))
    assert all(160_000 <= piece.stop - piece.start <= 480_000 for piece in found)


@pytest.mark.parametrize("floor", [0.0, 0.003])
def test_phrases_end_at_every_change_of_speaker_whatever_their_levels(floor):
    levels = torch.tensor([1.0, 0.05, 0.5, 0.05, 1.0]).repeat_interleave(64_000)
    place = torch.arange(len(levels)) % 64_000  # turns of 3.4 s with a closure of 0.1 s, and pauses of 0.6 s
    speaking = (place < 54_400) & (place // 1600 != 20)
    found = phrases(torch.from_numpy(noise(len(levels))[:, 0]) * torch.where(speaking, levels, floor))
    assert [phrase.stop // 64_000 for phrase in found] == [0, 1, 2, 3, 5]
    assert all(one.stop == other.start and one.stop % 64_000 > 54_400 for one, other in pairwise(found))


@pytest.mark.parametrize("level", [0.0, 1.0])
def test_audio_without_a_pause_is_still_cut_into_phrases_of_a_bounded_length(level):
    found = phrases(level * torch.from_numpy(noise(1_000_000)[:, 0]))
    assert sum(phrase.stop - phrase.start for phrase in found) == 1_000_000
    assert all(2 <= (phrase.stop - phrase.start) / 16_000 <= 15.02 for phrase in found)
