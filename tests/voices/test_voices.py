"""The voices, and that an embedding left alone gives the reference exactly."""

import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import soundfile
import torch

from asr_sr_bench.audio.pcm import quantize
from asr_sr_bench.errors import UserError
from asr_sr_bench.generation.base import Brief
from asr_sr_bench.generation.spaces import LatentBlend
from asr_sr_bench.plugins.components import specs
from asr_sr_bench.voices.graph import CutGraph, fetch, session, to_waveform


def voice(kind, **parameters):
    return specs("voice", kind, parameters)[0].build()


def check_blending(speaker, text, width):
    reference = speaker.speak(text)
    space = LatentBlend.of(Brief(text, reference, speaker, None, None))
    assert space.latent.embedding.shape[1] == width
    assert torch.equal(space(np.zeros(len(space))), reference)
    edited = space(np.eye(len(space))[2])
    assert edited.shape == reference.shape and not torch.equal(edited, reference)
    assert torch.equal(reference, quantize(reference))


@pytest.mark.hub
def test_piper_reproduces_its_reference_at_kappa_zero_and_follows_the_uncut_graph():
    piper = voice("piper")
    check_blending(piper, "Ships sail far.", 192)
    with pytest.raises(UserError, match="nothing to say"):
        piper.speak("...")
    # With no noise the whole graph is deterministic too, and can be compared.
    piper._noise, phonemes = 0.0, piper.phonemes("Ships sail far.")
    ids = [1, 0, *(index for symbol in phonemes for index in (*piper._ids[symbol], 0)), 2]
    inputs = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.float32([0, 1, 0])}
    whole = session(fetch("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"))
    before, speech, after = piper.speak("Ships sail far.").tensor_split([3200, -3200])
    assert torch.allclose(speech, to_waveform(whole.run(None, inputs)[0], 22050), atol=1e-3)
    assert not before.any() and not after.any()


@pytest.mark.hub
def test_piper_in_pytorch_gives_onnx_runtimes_audio():
    latent = voice("piper").encode("Ships sail far.")
    edited = latent.embedding + np.random.default_rng(0).normal(0, 0.1, latent.embedding.shape).astype(np.float32)
    expected, point = latent.decode(edited), torch.from_numpy(edited).requires_grad_()
    found = latent.decode_with_gradients(point)[: len(expected)]
    assert (found - expected).norm() < 0.03 * expected.norm()  # the two resamplers differ near 8 kHz
    assert torch.autograd.grad(found.square().sum(), point)[0].any(dim=1).all()


@pytest.mark.hub
def test_kokoro_reproduces_its_reference_at_kappa_zero(tmp_path):
    np.random.default_rng(0).normal(0, 0.1, (510, 256)).astype("<f4").tofile(tmp_path / "made_up.bin")
    kokoro = voice("kokoro", name=str(tmp_path / "made_up.bin"))
    check_blending(kokoro, "go", 512)
    with pytest.raises(UserError, match="at most 510"):
        kokoro.speak("Ships sail far. " * 60)


def test_a_cut_graph_freezes_all_but_the_cut(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        toy (float[N] x) => (float[N] y) <float[1] three = {3}> {
            cut = Mul(x, three)
            side = Neg(x)
            scaled = Mul(cut, three)
            y = Add(scaled, side)
        }""")
    onnx.save(model, tmp_path / "toy.onnx")
    graph = CutGraph(tmp_path / "toy.onnx", "cut")
    front = graph.front({"x": np.float32([1, 2])})
    assert graph.back(front, front["cut"]).tolist() == [8, 16]
    assert graph.back(front, np.float32([0, 1])).tolist() == [-1, 1]
    assert graph.back_with_gradients(front, torch.tensor([0.0, 1.0])).tolist() == [-1, 1]
    with pytest.raises(UserError, match="has no tensor other"):
        CutGraph(tmp_path / "toy.onnx", "other")


def test_bad_voices_are_refused_with_the_way_out(tmp_path):
    (tmp_path / "short.bin").write_bytes(b"123")
    for kind, parameters, message in (
        ("espeak", {"name": "klingonese"}, "has no voice"),
        ("piper", {"name": "../amy"}, "not the name of a Piper voice"),
        ("piper", {"silence": -1}, "from 0 to 5 seconds"),
        ("piper", {"source": str(tmp_path)}, "has no file en/en_US/ljspeech/medium"),
        ("piper", {"source": str(tmp_path / "mine.onnx")}, "does not exist"),
        ("kokoro", {"name": str(tmp_path / "short.bin")}, "not a Kokoro voice"),
        ("kokoro", {"source": str(tmp_path)}, "has no file voices/af_heart.bin"),
    ):
        with pytest.raises(UserError, match=message):
            voice(kind, **parameters)


def test_espeak_takes_its_parameters():
    assert len(voice("espeak", rate=100).speak("Ships sail.")) > 1.5 * len(voice("espeak").speak("Ships sail."))


def test_gtts_is_opt_in_and_its_mp3_becomes_16_khz(monkeypatch):
    monkeypatch.setitem(sys.modules, "gtts", None)
    with pytest.raises(UserError, match=r'sends your sentences to Google.*pip install "\.\[gtts\]"'):
        voice("gtts")

    class ServiceError(Exception):
        pass

    def request(text, lang, tld, timeout):
        def save(path):
            if (text, lang, tld) != ("Hello.", "en", "co.uk"):
                raise ServiceError("429")
            soundfile.write(path, 0.3 * np.sin(2 * np.pi * 500 * np.arange(24000) / 24000), 24000, format="MP3")

        return SimpleNamespace(save=save)

    library = SimpleNamespace(__spec__=ModuleSpec("gtts", None), gTTS=request, gTTSError=ServiceError)
    monkeypatch.setitem(sys.modules, "gtts", library)
    google = voice("gtts", domain="co.uk")
    assert torch.fft.rfft(google.speak("Hello."), 16000).abs().argmax() == 500
    with pytest.raises(ConnectionError, match="429"):
        google.speak("Again.")
