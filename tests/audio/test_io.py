import os
import wave

import av
import numpy as np
import pytest
import soundfile
import torch

from asr_sr_bench.audio.io import AudioError, read_audio, read_recording, resample, write_wav


def tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


def noise(seconds=4):
    return np.random.default_rng(0).uniform(-0.3, 0.3, 16_000 * seconds)


def encode(path, samples, codec, **options):
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(codec, rate=16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], format="fltp", layout="mono")
        frame.sample_rate, frame.pts = 16_000, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])


def test_writing_rounds_and_never_wraps_round(tmp_path):
    write_wav(tmp_path / "a.wav", torch.tensor([1.0, -1.0, 1.7, 0.6 / 32768, -0.6 / 32768, 0.4 / 32768]))
    with wave.open(str(tmp_path / "a.wav")) as file:
        assert (file.getnchannels(), file.getsampwidth(), file.getframerate()) == (1, 2, 16_000)
        assert np.frombuffer(file.readframes(9), "<i2").tolist() == [32767, -32768, 32767, 1, -1, 0]
    assert list(tmp_path.iterdir()) == [tmp_path / "a.wav"]


def test_nan_is_never_written(tmp_path):
    with pytest.raises(ValueError, match="finite"):
        write_wav(tmp_path / "a.wav", torch.tensor([0.0, torch.nan]))


@pytest.mark.parametrize("samples", [[-32768, 32767, 0], [1, -1, 0]])
def test_the_scale_is_fixed_however_quiet_the_file(tmp_path, samples):
    soundfile.write(tmp_path / "a.wav", np.array(samples, np.int16), 16_000)
    recording = read_recording(tmp_path / "a.wav")
    assert (recording.waveform * 32768).tolist() == samples
    assert not recording.converted


@pytest.mark.parametrize(("rate", "subtype"), [(8_000, "PCM_16"), (44_100, "PCM_24"), (48_000, "FLOAT")])
def test_channels_are_averaged_and_resampled_without_delay(tmp_path, rate, subtype):
    soundfile.write(tmp_path / "a.wav", np.stack([tone(rate), 0 * tone(rate)], axis=1), rate, subtype)
    recording = read_recording(tmp_path / "a.wav")
    assert recording.converted
    np.testing.assert_allclose(recording.waveform[200:-200], tone(16_000)[200:-200] / 2, atol=2e-4)


def test_overshoot_from_resampling_full_scale_audio_is_clipped(tmp_path):
    square = np.repeat([1.0, -1.0], 4_410)
    soundfile.write(tmp_path / "a.wav", square, 44_100, "FLOAT")
    assert resample(torch.tensor(square), 44_100).max() > 1
    waveform = read_audio(tmp_path / "a.wav")
    assert waveform.max() == 32767 / 32768
    assert waveform[5:1590].min() > 0.8


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.aiff", "a.au", "a.nist", "a.ogg", "a.opus", "a.mp3", "a.m4a"])
def test_a_file_is_read_whole_and_refused_once_cut(tmp_path, name):
    path = tmp_path / name
    if codec := {"a.m4a": "aac", "a.opus": "libopus"}.get(name):
        encode(path, noise(), codec, movflags="faststart")
    else:
        soundfile.write(path, noise(), 16_000)
    assert len(read_audio(path)) == pytest.approx(64_000, abs=1024 if name == "a.m4a" else 0)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(AudioError, match="truncated"):
        read_audio(path)


@pytest.mark.parametrize("loud_first", [True, False])
def test_an_mp3_that_states_no_length_is_read_to_its_end(tmp_path, loud_first):
    path, parts = tmp_path / "a.mp3", [noise(1), np.zeros(48_000)]
    soundfile.write(path, np.concatenate(parts if loud_first else parts[::-1]), 16_000, bitrate_mode="VARIABLE",
                    compression_level=0.2)  # fmt: skip
    with av.open(str(path)) as file:
        frames = b"".join(bytes(packet) for packet in file.demux())
    path.write_bytes(frames)
    assert 64_000 <= len(read_audio(path)) < 67_000


def test_a_wav_file_that_was_written_to_a_pipe_is_not_truncated(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, tone(16_000), 16_000)
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:])
    assert len(read_audio(path)) == 16_000


@pytest.mark.parametrize(
    ("samples", "problem"), [([], "empty"), ([0.1, np.nan], "NaN"), ([np.inf], "infinite"), ([9e3], "full scale")]
)
def test_bad_samples_are_refused(tmp_path, samples, problem):
    soundfile.write(tmp_path / "a.wav", np.array(samples), 16_000, "FLOAT")
    with pytest.raises(AudioError, match=problem):
        read_audio(tmp_path / "a.wav")


def test_samples_without_a_header_are_refused(tmp_path):
    (tmp_path / "a.raw").write_bytes(bytes(range(200)))
    with pytest.raises(AudioError, match="not audio"):
        read_audio(tmp_path / "a.raw")


def test_a_playlist_does_not_bring_in_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("real.wav", tone(16_000), 16_000)
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile real.wav\n")
    with pytest.raises(AudioError, match="not audio"):
        read_audio(tmp_path / "list.m4a")


@pytest.mark.parametrize("name", ["a.flac", "a.mp3"])
def test_a_long_file_is_refused_from_its_header(tmp_path, name):
    path = tmp_path / name
    soundfile.write(path, noise(), 16_000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])  # what is left is within the limit
    with pytest.raises(AudioError, match=r"too long: at least 4\.\d s, and the limit is 3 s"):
        read_recording(path, max_seconds=3)


@pytest.mark.parametrize("name", ["with space.v1.2.WAV", "Ünï 声.wav", "http: a.mp3", os.fsdecode(b"caf\xe9.wav")])
def test_any_file_name_works(tmp_path, name):
    write_wav(tmp_path / name, torch.tensor(tone(16_000)))
    np.testing.assert_allclose(read_audio(tmp_path / name), tone(16_000), atol=2e-5)


@pytest.mark.corpus
def test_every_form_that_people_bring_is_converted(data_folder):
    seconds = {
        "7_jackson_0.wav": 0.43,
        "audio-mono-24-bit-44100Hz.wav": 2.74,
        "audio-stereo-16-bit-44100Hz.flac": 2.74,
        "common_voice_en_651325.mp3": 2.38,
        "stereo.sph": 1.0,
        "stereo.opus": 1.01,
        "testing.m4a": 3.2,
        "stereo_24bit.WAV": 1.11,
        "test-44100Hz-2ch-32bit-float-le.wav": 0.01,
        "test-48000Hz-2ch-64bit-float-le-wavex.wav": 0.01,
        "84-121123-0000-44k-stereo.ogg": 2.09,
        "84-121123-0000-float32.wav": 2.09,
    }
    found = {name: read_recording(data_folder / "audio-forms" / name) for name in seconds}
    for name, recording in found.items():
        assert recording.converted
        assert recording.waveform.dtype == torch.float32
        assert len(recording.waveform) / 16_000 == pytest.approx(seconds[name], abs=0.006)
        assert not (recording.waveform * 32768).frac().any()
    same_speech = [found[f"84-121123-0000-{end}"].waveform for end in ("44k-stereo.ogg", "float32.wav")]
    assert np.corrcoef(*same_speech)[0, 1] > 0.98
