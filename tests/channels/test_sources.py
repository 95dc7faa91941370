"""Rooms and noises as measurements and public collections hold them."""

import numpy as np
import pytest
import soundfile

from asr_sr_bench.audio.io import AudioError
from asr_sr_bench.channels.responses import read_response, rt60_of
from asr_sr_bench.errors import UserError
from tests.channels.test_channels import BARE_ROOM, channel, folder_of, heard, pitch, tone


def decay(rt60, seed=0):
    """Noise whose level falls by 60 dB in `rt60` seconds, and ends there."""
    times = np.arange(round(rt60 * 16000)) / 16000
    return 0.2 * np.random.default_rng(seed).normal(size=len(times)) * 10 ** (-3 * times / rt60)


def hiss(seconds, level):
    return level * np.random.default_rng(9).normal(size=round(seconds * 16000))


@pytest.mark.parametrize("floor_db", [-35, -45, -60])
@pytest.mark.parametrize("rt60, seconds", [(0.3, 10), (0.3, 0.7), (1.0, 3)])
def test_a_response_ends_where_its_decay_meets_the_noise_floor(tmp_path, rt60, seconds, floor_db):
    recorded = hiss(rt60 + seconds, 0.2 * 10 ** (floor_db / 20))
    recorded[: len(decay(rt60))] += decay(rt60)
    soundfile.write(tmp_path / "room.wav", recorded, 16000, "FLOAT")
    response = read_response(tmp_path / "room.wav")
    assert len(response) / 16000 == pytest.approx(rt60 * floor_db / -60, rel=0.2)
    assert rt60_of(response) == pytest.approx(rt60, rel=0.1)


@pytest.mark.parametrize("scale", [1e-4, 5.0])
def test_a_float_response_is_the_same_at_any_level(tmp_path, scale):
    soundfile.write(tmp_path / "room.wav", scale * decay(0.4), 16000, "FLOAT")
    np.testing.assert_allclose(read_response(tmp_path / "room.wav"), decay(0.4) / np.linalg.norm(decay(0.4)), atol=1e-6)


def test_every_noise_among_the_responses_is_refused_by_name(tmp_path):
    source = folder_of(tmp_path, hall=decay(0.5), fan=hiss(3, 0.1), hum=tone(100))
    with pytest.raises(UserError, match=r"(?s)2 of the files.*fan\.wav does not decay.*hum\.wav does not decay"):
        channel("room", source=source)


@pytest.mark.corpus
def test_no_field_recording_passes_for_a_room(data_folder):
    noises = sorted((data_folder / "noises").glob("*.flac"))
    assert len(noises) == 40
    for path in noises:
        with pytest.raises(AudioError, match="does not decay"):
            read_response(path)


@pytest.mark.parametrize("name, params", [("room", BARE_ROOM), ("noise", {})])
def test_one_microphone_of_an_array_is_heard(tmp_path, name, params):
    microphones = np.stack([decay(0.3, seed) for seed in range(8)], axis=1)
    array = folder_of(tmp_path / "array", judge__a=microphones)
    single = folder_of(tmp_path / "single", judge__a=microphones[:, 0])
    np.testing.assert_array_equal(*(heard(name, tone(300), source=source, **params) for source in (array, single)))


def sites(name, source, **params):
    built = channel(name, source=source, **params)
    pools = built._noises if name == "noise" else built._pools
    return sorted(sound.site for sound in (*pools["judge"], *pools["craft"]))


def test_openslr_28_gives_rooms_its_responses_and_noise_its_noises(tmp_path):
    real = "real_rirs_isotropic_noises"
    sounds = {
        f"{real}__RVB2014_type1_rir_smallroom1_near_angla": decay(0.3),
        f"{real}__RVB2014_type1_noise_smallroom1_1": hiss(1, 0.1),
        "simulated_rirs__smallroom__Room001__Room001-00001": decay(0.2),
        "simulated_rirs__smallroom__Room002__Room002-00001": decay(0.2),
        "pointsource_noises__noise-free-sound-0000": decay(0.6),  # a bang
    }
    source = folder_of(tmp_path / "RIRS_NOISES", **sounds)
    paths = [f"RIRS_NOISES/{name.replace('__', '/')}.wav" for name in sounds]
    listings = {
        f"{real}/rir_list": paths[:1],
        f"{real}/noise_list": paths[1:2],
        "simulated_rirs/smallroom/rir_list": paths[2:4],
        "pointsource_noises/noise_list": paths[4:],
    }
    for name, listed in listings.items():
        (tmp_path / "RIRS_NOISES" / name).write_text("".join(f"--id 1 {path}\n" for path in listed))
    assert sites("room", source) == [real, "smallroom/Room001", "smallroom/Room002"]
    assert sites("noise", source) == ["noise-free-sound-0000", real]


def test_musan_gives_noise_its_noises_and_babble_a_talker_a_file(tmp_path):
    talks = [f"speech-librivox-000{number}" for number in range(4)]
    sounds = {f"speech__librivox__{name}": tone(500) for name in talks}
    sounds |= {f"noise__free-sound__noise-free-sound-000{number}": tone(1000) for number in range(2)}
    source = folder_of(tmp_path, **sounds, **{"music__fma__music-fma-0000": tone(2000)})
    assert sites("babble", source, talkers=2) == talks
    assert sites("noise", source) == ["noise-free-sound-0000", "noise-free-sound-0001"]
    assert pitch(heard("noise", tone(200), source=f"{source}/music", snr_db=-5)) == 2000
