"""Each channel against an oracle, and what holds for all of them."""

import subprocess

import imageio_ffmpeg
import numpy as np
import pytest
import soundfile
import torch
from scipy import signal
from torchaudio import functional

from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Chain, Draw
from asr_sr_bench.channels.noise import Babble
from asr_sr_bench.channels.responses import c50_of, read_response, rt60_of
from asr_sr_bench.errors import UserError
from asr_sr_bench.plugins.components import builtins, specs
from tests.toys import noise

TIMES = np.arange(32000) / 16000


def channel(name, **params):
    return specs("channel", name, params)[0].build()


def heard(name, samples, draw=None, **params):
    clip = Batch.of([torch.as_tensor(samples, dtype=torch.float32)])
    return channel(name, **params)(clip, draw or Draw()).rows()[0].numpy()


def tone(hertz, level=0.3):
    return level * np.sin(2 * np.pi * hertz * TIMES)


def pitch(samples):
    return np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 160_000)).argmax() / 10


def gain_db(name, hertz, **params):
    return 20 * np.log10(heard(name, tone(hertz, 1e-3), **params)[8000:24000].std() / tone(hertz, 1e-3).std() + 1e-12)


def snr_db(clean, changed):
    clean, changed = np.asarray(clean, float), np.asarray(changed, float)
    return 10 * np.log10(np.square(clean).sum() / np.square(changed - clean).sum())


def folder_of(root, **sounds):
    for name, samples in sounds.items():
        path = root / f"{name.replace('__', '/')}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, 16000)
    return str(root)


@pytest.mark.parametrize("name", sorted(set(builtins("channel")) - {"none"}))
def test_batch_mates_change_nothing_the_output_has_16_bits_and_a_declared_gradient_passes(name):
    chain = Chain([channel(name, **({"rt60": "short"} if name == "room" else {}))])
    audio = noise(9000, 4001, 6500).reseeded(3)
    leaf = audio.values.clone().requires_grad_(chain.differentiable)
    together = chain(audio.with_values(leaf), Draw())
    assert not (together.values * ~together.mask).any()
    assert torch.equal(together.values, quantize(together.values))
    for single, row in zip(audio.chunks(1), together.rows(), strict=True):
        assert torch.equal(chain(single, Draw()).rows()[0], row)
    again = chain(audio, Draw(number=1))
    assert chain.randomized == (again.sizes != together.sizes or not torch.equal(again.values, together.values))
    if chain.differentiable:
        (gradient,) = torch.autograd.grad(together.values.square().sum(), leaf)
        assert ((gradient * audio.values).sum(dim=1) > 0).all()


@pytest.mark.parametrize("level", [0.003, 0.1, 0.3])
@pytest.mark.parametrize("name, wanted", [("noise", 30), ("noise", 0), ("babble", 20), ("babble", 0)])
def test_the_snr_holds_in_16_bits_even_where_full_scale_cuts(name, wanted, level):
    audio = noise(16000, level=level).reseeded(0)
    (stored,) = Chain([channel(name, snr_db=wanted)])(audio, Draw()).rows()
    assert snr_db(audio.values[0], stored) == pytest.approx(wanted, abs=0.05)


def test_noise_is_mixed_as_torchaudio_mixes_it_and_severities_differ_in_strength_alone():
    clean = torch.tensor(tone(440, 0.1), dtype=torch.float32)
    added = torch.from_numpy(heard("noise", clean, snr_db=0)) - clean
    expected = functional.add_noise(clean, added, torch.tensor(17.0))
    np.testing.assert_allclose(heard("noise", clean, snr_db=17), expected, atol=1e-6)


def test_a_silent_stretch_of_a_noise_is_drawn_again(tmp_path):
    burst = np.concatenate([np.zeros(60000), tone(900)[:4000]])
    source = folder_of(tmp_path, one=burst, two=burst[::-1])
    clean = tone(200, 0.01)[:3000]
    for number in range(10):
        assert snr_db(clean, heard("noise", clean, Draw(number=number), source=source)) == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize("layout", ["{site}_{take}", "{site}__{take}"])
def test_the_pools_share_no_site(tmp_path, layout):
    hertz = {(site, take): 1000 + 500 * site + 100 * take for site in range(5) for take in range(2)}
    sounds = {layout.format(site=f"s{site}", take=take): tone(own) for (site, take), own in hertz.items()}
    source = folder_of(tmp_path, **sounds)
    sites = {
        pool: {pitch(heard("noise", tone(200), Draw(pool, n), source=source, snr_db=-5)) // 500 for n in range(6)}
        for pool in ("craft", "judge")
    }
    assert not sites["craft"] & sites["judge"] and len(sites["craft"] | sites["judge"]) == 5


def test_folders_named_craft_and_judge_are_the_pools(tmp_path):
    source = folder_of(tmp_path, craft__a=tone(1000), judge__b=tone(2000), judge__c=tone(2000))
    for pool, hertz in (("craft", 1000), ("judge", 2000)):
        assert pitch(heard("noise", tone(200), Draw(pool), source=source, snr_db=-5)) == hertz


def test_babble_holds_neither_the_speaker_nor_anyone_enrolled_and_its_talkers_are_equally_loud(tmp_path):
    voices = {f"judge__{name}__1": tone(1000 + 500 * n, 0.1 + 0.2 * n) for n, name in enumerate("abcd")}
    babble = channel("babble", source=folder_of(tmp_path, **voices), talkers=2, snr_db=0)
    babble.meet({"clip": "a"}, ["b"])
    clip = Batch.of([torch.tensor(tone(200, 0.1), dtype=torch.float32)], ["clip"])
    levels = np.abs(np.fft.rfft(babble(clip, Draw()).values[0]))[[2000, 3000, 4000, 5000]] / 16000
    np.testing.assert_allclose(levels, [0, 0, 0.1 / 2**0.5, 0.1 / 2**0.5], atol=1e-4)


BARE_ROOM = {"gain_db": 0, "delay_ms": 0, "min_snr_db": None}


def test_a_room_is_a_convolution_at_the_clean_level_with_its_tail(tmp_path):
    generator = np.random.default_rng(0)
    response = np.round(8000 * generator.normal(size=3000) * np.exp(-np.arange(3000) / 900)) / 32768
    response[0], response[-1] = 0.9375, 1 / 32768
    source = folder_of(tmp_path, judge__a=np.concatenate([np.zeros(500), response]))
    clean = 0.05 * generator.normal(size=5000)
    expected = signal.fftconvolve(clean, np.concatenate([np.zeros(16), response]))
    expected *= np.linalg.norm(clean) / np.linalg.norm(expected)
    np.testing.assert_allclose(heard("room", clean, source=source, **BARE_ROOM), expected, atol=1e-5)

    room, clip = channel("room", source=source, **BARE_ROOM), Batch.of([torch.tensor(clean[:20])], ["clip"])
    draw = Draw(clean={"clip": clip.values[0].clone()})
    assert torch.autograd.gradcheck(
        lambda values: room(clip.with_values(values), draw).values[:, :60], clip.values.requires_grad_()
    )


def test_an_impulse_is_no_room(tmp_path):
    source = folder_of(tmp_path, judge__a=0.5 * signal.unit_impulse(2000))
    np.testing.assert_allclose(heard("room", tone(300), source=source, **BARE_ROOM), tone(300), atol=1e-6)


@pytest.mark.corpus
def test_reverberation_and_clarity_are_those_listed_with_the_rooms(data_folder):
    lines = (data_folder / "rooms" / "README.md").read_text(encoding="utf-8").splitlines()
    rooms = [[cell.strip(" `") for cell in line.split("|")[1:5]] for line in lines if ".flac` |" in line]
    assert len(rooms) == 40
    for name, _, rt60, c50 in rooms:
        response = read_response(data_folder / "rooms" / name)
        assert rt60_of(response) == pytest.approx(float(rt60), abs=0.02)
        assert c50_of(response) == pytest.approx(float(c50), abs=0.15)


@pytest.mark.parametrize(
    "name, params, hertz, seconds",
    [
        ("speed", {"factor": 1.25}, 500, 1.6),
        ("speed", {"factor": 0.5}, 200, 4),
        ("tempo", {"factor": 2}, 400, 1),
        ("tempo", {"factor": 0.625}, 400, 3.2),
        ("pitch", {"semitones": 12}, 800, 2),
        ("pitch", {"semitones": -3}, 400 / 2**0.25, 2),
    ],
)
def test_speed_tempo_and_pitch_move_a_tone(name, params, hertz, seconds):
    output = heard(name, tone(400), **params)
    assert len(output) == round(16000 * seconds) and pitch(output) == pytest.approx(hertz, rel=0.003)
    assert output[-1500:-500].std() == pytest.approx(tone(400).std(), rel=0.1)


@pytest.mark.parametrize(
    "name, params, kept, lost",
    [
        ("low_pass", {"cutoff_hz": 1666}, 1400, 1900),
        ("high_pass", {"cutoff_hz": 500}, 700, 300),
        ("resample", {"ratio": 0.25}, 1000, 3000),
        ("telephone", {"codec": "band"}, 1000, 150),
        ("telephone", {"codec": "band"}, 3000, 3700),
    ],
)
def test_a_filter_keeps_its_band_with_no_delay(name, params, kept, lost):
    assert snr_db(tone(kept)[2000:-2000], heard(name, tone(kept), **params)[2000:-2000]) > 35
    assert gain_db(name, lost, **params) < -40


@pytest.mark.parametrize("name, hertz, gain", [("bass", 100, 20), ("bass", 100, 50), ("treble", 3000, 36)])
def test_shelves_are_torchaudios(name, hertz, gain):
    clean, amplitude = noise(8000, level=1e-3).values[0], 10 ** (gain / 40)
    shelf = getattr(functional, f"{name}_biquad")
    expected = shelf(clean.double(), 16000, gain, hertz, (amplitude + 1 / amplitude + 2) ** -0.5)
    assert snr_db(expected, heard(name, clean, gain_db=gain)) > 70


def test_echo_tremolo_gain_and_quiet_follow_their_formulas():
    clean = tone(333)
    echoed = 0.9 * (0.8 * np.pad(clean, (0, 2000)) + 0.3 * np.pad(clean, (2000, 0)))
    np.testing.assert_allclose(heard("echo", clean, delay_ms=125), echoed, atol=1e-6)
    swung = clean * (0.585 + 0.415 * np.cos(2 * np.pi * 20 * TIMES))
    np.testing.assert_allclose(heard("tremolo", clean, depth=0.83), swung, atol=1e-6)
    np.testing.assert_allclose(heard("gain", clean, factor=20), 20 * clean, atol=1e-5)
    np.testing.assert_allclose(heard("quiet", clean, gain_db=-40), clean / 100, atol=1e-8)


def test_clipping_clamps_its_share_and_restores_the_peak():
    clean = np.random.default_rng(0).normal(size=20000) / 10
    limit = np.quantile(np.abs(clean), 0.8)
    expected = clean.clip(-limit, limit) * np.abs(clean).max() / limit
    np.testing.assert_allclose(heard("clipping", clean, share=0.2), expected, atol=2e-4)


def ffmpeg(samples, *arguments, rate=16000):
    raw = ["-f", "f32le", "-ar", str(rate), "-ac", "1"]
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *raw, "-i", "-", *arguments, "-"]
    return subprocess.run(command, input=np.float32(samples).tobytes(), capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    "name, params, effect",
    [
        ("phaser", {"decay": 0.7}, "aphaser=in_gain=0.6:out_gain=0.8:delay=3:decay=0.7:speed=2:type=t"),
        (
            "chorus",
            {"delay_ms": 30},
            "chorus=in_gain=0.7:out_gain=0.9:delays=30|40:decays=0.4|0.3:speeds=0.25|0.4:depths=2|2",
        ),
    ],
)
def test_studio_effects_are_those_of_ffmpegs_program(name, params, effect):
    clean = noise(16000).values[0].numpy()
    expected = np.frombuffer(ffmpeg(clean, "-af", effect, "-f", "f32le"), np.float32)[:16000]
    assert snr_db(expected, heard(name, clean, **params)) > 80 and snr_db(clean, expected) < 10


@pytest.mark.parametrize("codec, levels", [("mulaw", 255), ("alaw", 256)])
def test_g711_has_its_levels_and_its_snr(codec, levels):
    line = channel("telephone", codec=codec)
    assert len(np.unique(line.coded(np.arange(-32768, 32768).astype(np.int16)))) == levels
    speech_like = np.random.default_rng(0).laplace(size=20000) * 1500
    assert snr_db(speech_like / 32768, line.coded(speech_like.round().astype(np.int16))) == pytest.approx(37, abs=1)


@pytest.mark.parametrize("codec", ["gsm", "amr_nb"])
def test_a_speech_codec_changes_the_audio_and_leaves_no_delay(codec):
    pulses = signal.lfilter([1], [1, -1.6, 0.8], np.random.default_rng(0).random(32000) < 0.008) / 20
    band, coded = (heard("telephone", pulses, codec=name) for name in ("band", codec))
    lag = signal.correlate(coded, band).argmax() - (len(band) - 1)
    assert abs(lag) <= 1 and 2 < snr_db(band, coded) < 25


def test_packets_are_lost_at_their_rate_in_bursts_of_their_length():
    lost = channel("packet_loss", share=0.1, burst=2).lost(10**6, np.random.default_rng(0))
    assert lost.mean() == pytest.approx(0.1, abs=0.002)
    assert lost.sum() / (np.diff(lost.astype(int)) == 1).sum() == pytest.approx(2, abs=0.03)


def test_a_lost_packet_is_silent_or_repeats_the_last_good_one():
    numbered = np.repeat(np.arange(1, 101), 320) / 128
    zeros, repeats = (heard("packet_loss", numbered, share=0.3, fill=fill) for fill in ("zeros", "repeat"))
    assert (zeros == 0).any() and ((zeros == 0) | (zeros == numbered)).all()
    np.testing.assert_array_equal(repeats, np.maximum.accumulate(zeros))


@pytest.mark.parametrize(
    "name, params, cause",
    [
        ("clipping", {"share": 5}, "0.05 for 5%"),
        ("packet_loss", {"share": 10}, "share must"),
        ("low_pass", {"cutoff_hz": 9000}, "cutoff_hz"),
        ("noise", {"source": "nowhere"}, "nowhere does not exist"),
        ("babble", {"snr_db": float("inf")}, "snr_db=inf.*finite"),
        ("babble", {"talkers": 0}, "talkers must be at least 1"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(name, params, cause):
    with pytest.raises(UserError, match=cause):
        channel(name, **params)


def test_babble_built_directly_blames_an_infinite_snr_and_not_its_talkers():
    for snr_db in (float("inf"), float("nan"), -1000):
        with pytest.raises(UserError, match="snr_db must be from -40 to 100"):
            Babble(snr_db=snr_db)


@pytest.mark.cuda
@pytest.mark.parametrize("name", sorted(set(builtins("channel")) - {"none"}))
def test_a_gpu_hears_the_same(name):
    chain, audio = Chain([channel(name)]), noise(9000, 4001).reseeded(3)
    on_gpu = chain(audio.to("cuda"), Draw()).values
    torch.testing.assert_close(on_gpu.cpu(), chain(audio, Draw()).values, rtol=0, atol=2 / 32768)
