"""The real encoders: alignment, settings and failures."""

import av
import imageio_ffmpeg
import numpy as np
import pytest
import soundfile
import torch
from scipy import signal

from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.defenses.delay import measure_delay
from asr_sr_bench.errors import UserError
from tests.defenses.catalog import CODECS, build
from tests.toys import noise

SWEEPS = {
    "opus": ("bitrate", range(6, 21)),
    "speex": ("bitrate", range(4, 45, 2)),
    "amr": ("bitrate", (6.6, 8.85, 12.65, 14.25, 15.85, 18.25, 19.85, 23.05, 23.85)),
    "aac_v": ("quality", range(1, 6)),
    "aac_c": ("bitrate", range(15, 86, 5)),
    "mp3_v": ("quality", range(9, -1, -1)),
    "mp3_c": ("bitrate", (8, 16, 24, 32, 40, 48, 64, 80, 96, 112, 128, 160)),
}
"""The published values, from the worst quality to the best."""
ENVELOPE_SLACK = 48
"""3 ms: speech codecs smear onsets a little. It is half of the shortest delay to be removed, AMR-WB's."""


def syllables():
    """A vowel that swells and fades unevenly, and is loud at its very last sample."""
    time = np.arange(12_345) / 16_000
    vowel = signal.lfilter([1], [1, -1.6, 0.8], signal.sawtooth(2 * np.pi * (120 * time + 40 * time**2)))
    loudness = np.sin(np.pi * 4.5 * (time / time[-1]) ** 1.3) ** 4
    return quantize(torch.from_numpy(0.3 * loudness * vowel / np.abs(vowel).max()).float())


def envelope_lag(clean, coded):
    """In samples, and the envelopes' correlation with no shift."""
    first, second = (signal.convolve(x.abs().numpy(), np.hanning(321), "same") for x in (clean, coded))
    lag = signal.correlate(np.diff(second), np.diff(first)).argmax() - (len(first) - 2)
    return lag, np.corrcoef(first, second)[0, 1]


@pytest.mark.parametrize("name", CODECS)
def test_every_published_setting_lines_up_and_keeps_the_end(name):
    clean, errors = syllables(), []
    parameter, values = SWEEPS[name]
    for value in values:
        coded = build(name, **{parameter: value})(Batch.of([clean])).values[0]
        lag, correlation = envelope_lag(clean, coded)
        assert coded.shape == clean.shape
        assert torch.equal(coded, quantize(coded))
        assert abs(lag) <= ENVELOPE_SLACK, value
        assert correlation > 0.9, value
        assert coded[-80:].norm() > 0.3 * clean[-80:].norm(), value
        errors.append((coded - clean).norm())
    assert 0 < errors[-1] < errors[0]


@pytest.mark.corpus
@pytest.mark.parametrize("name", CODECS)
def test_real_speech_lines_up(name, librispeech):
    paths = sorted(librispeech.rglob("*.flac"))[::300][:3]
    batch = Batch.of([torch.from_numpy(soundfile.read(path, 40_000, dtype="float32")[0]) for path in paths])
    for clean, coded in zip(batch.rows(), build(name)(batch).rows(), strict=True):
        lag, correlation = envelope_lag(clean, coded)
        assert abs(lag) <= ENVELOPE_SLACK
        assert correlation > 0.9
        assert abs(signal.correlate(coded.diff(), clean.diff()).argmax() - (len(clean) - 2)) <= 8


@pytest.mark.parametrize("delay", [0, 1, 223, 2048])
def test_a_known_delay_is_measured_to_the_sample(delay):
    sent = np.pad(syllables().numpy(), (0, 4096))
    assert measure_delay(sent, np.pad(sent, (delay, 0)), "a delay line") == delay


def test_a_decoder_that_returns_noise_is_an_error():
    with pytest.raises(RuntimeError, match="does not resemble"):
        measure_delay(syllables().numpy(), noise(12_345).values[0].numpy(), "hiss")


@pytest.mark.parametrize("name", ["opus", "speex", "amr", "aac_c", "mp3_c"])
def test_threads_and_groups_change_nothing(name, monkeypatch):
    defense, batch = build(name), noise(*range(700, 1600, 50))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    expected = defense(batch).values
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert torch.equal(defense(batch).values, expected)


def test_any_codec_draws_each_of_the_seven_and_none():
    clip = Batch.of([syllables()[:2000]])
    expected = [clip.values[0], *(build(name)(clip).values[0] for name in CODECS)]
    drawn = build("any_codec")(clip.copies(range(48))).values
    assert {tuple(row.tolist()) for row in drawn} == {tuple(row.tolist()) for row in expected}


def test_a_missing_pyav_encoder_is_reported_at_construction(monkeypatch):
    monkeypatch.setattr(av, "codecs_available", av.codecs_available - {"libopus"})
    with pytest.raises(UserError, match='no "libopus" encoder'):
        build("opus")


def use_program(script, folder, monkeypatch):
    program = folder / "ffmpeg"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(program))


def test_an_ffmpeg_without_the_encoder_is_reported_at_construction(tmp_path, monkeypatch):
    use_program("echo ' A....D libspeex Speex'", tmp_path, monkeypatch)
    with pytest.raises(UserError, match='no "libvo_amrwbenc" encoder'):
        build("amr")


def test_the_systems_ffmpeg_serves_where_the_bundled_one_lacks_the_encoder(tmp_path, monkeypatch):
    clip, whole = noise(4000), imageio_ffmpeg.get_ffmpeg_exe()
    expected = build("speex")(clip).values
    use_program("true", tmp_path, monkeypatch)
    monkeypatch.delenv("IMAGEIO_FFMPEG_EXE")
    monkeypatch.setattr(imageio_ffmpeg, "get_ffmpeg_exe", lambda: str(tmp_path / "ffmpeg"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(UserError, match="on the PATH"):
        build("speex")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "ffmpeg").symlink_to(whole)
    assert torch.equal(build("speex")(clip).values, expected)


def test_a_missing_ffmpeg_is_reported_at_construction(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(tmp_path / "absent"))
    with pytest.raises(UserError, match="cannot be run"):
        build("speex")


def test_an_encoders_exit_status_is_never_ignored(tmp_path, monkeypatch):
    defense = build("speex")
    use_program("echo 'disk full' >&2; exit 3", tmp_path, monkeypatch)
    with pytest.raises(RuntimeError, match="status 3: disk full"):
        defense(noise(1000))
