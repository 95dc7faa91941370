"""Pretrained speaker encoders, each against its makers' own way of running it."""

import itertools
import sys
from types import ModuleType

import numpy as np
import onnx
import pytest
import soundfile
import torch
import transformers
from torch import nn
from torchaudio.compliance import kaldi

import asr_sr_bench as asb
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.adapter_sources import embedder
from asr_sr_bench.models.formats.onnx_file import OnnxFile
from asr_sr_bench.models.formats.xvector_hub import HubEncoder
from asr_sr_bench.models.resemblyzer import Resemblyzer
from tests.toys import noise


@pytest.mark.corpus
def test_resemblyzer_has_its_packages_embeddings(librispeech, monkeypatch):
    monkeypatch.setitem(sys.modules, "webrtcvad", ModuleType("webrtcvad"))  # only its cutting of pauses needs it
    from resemblyzer import VoiceEncoder, normalize_volume

    speech = soundfile.read(read_corpus(librispeech)[0].path, dtype="float32")[0]
    clips = [speech, speech[:8000], speech[:31519] / 30, speech[:31520], speech[:38000]]
    model, theirs = Resemblyzer().eval(), VoiceEncoder("cpu", verbose=False)
    with torch.no_grad():
        ours = model.embed(model.features(Batch.of([torch.from_numpy(clip) for clip in clips])))
    expected = [theirs.embed_utterance(normalize_volume(clip, -30, increase_only=True)) for clip in clips]
    np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.corpus
def test_resemblyzer_has_an_eer_of_5_percent_across_chapters(librispeech, tmp_path):
    clips = []
    for _, own in itertools.groupby(read_corpus(librispeech), lambda utterance: utterance.speaker):
        chapters = [list(each)[:2] for _, each in itertools.groupby(own, lambda utterance: utterance.session)]
        chapters = [each for each in chapters if len(each) == 2][:2]
        clips += [*chapters[0], *chapters[1]] if len(chapters) == 2 else []
    rows = "".join(f"{u.id},{u.path},{u.speaker},0,4\n" for u in clips)
    (tmp_path / "clips.csv").write_text(f"id,path,speaker,start,end\n{rows}")
    pairs = [(a, b) for a, b in itertools.combinations(clips, 2) if a.session != b.session]
    (tmp_path / "trials").write_text("".join(f"{int(a.speaker == b.speaker)} {a.id} {b.id}\n" for a, b in pairs))
    data = {"root": tmp_path / "clips.csv", "trials": tmp_path / "trials"}
    options = {"attacks": "none", "modes": "adaptive", "limit": 10, "save_report": False}
    row = asb.evaluate("resemblyzer", data=data, enrollment={"threshold": 0.668}, **options).cells.iloc[0]
    assert row["trials"] == 7080 and row["eer_low"] < 0.03 and row["eer_high"] > 0.08
    assert [row["eer"], row["min_dcf"], row["min_dcf_05"]] == pytest.approx([0.05, 0.425, 0.289], abs=0.002)


class OnBands(nn.Module):
    def __init__(self, recurrent=False):
        super().__init__()
        torch.manual_seed(0)
        self.convolution, self.norm = nn.Conv1d(80, 8, 3), nn.BatchNorm1d(8)
        self.lstm = nn.LSTM(8, 8, batch_first=True) if recurrent else None

    def forward(self, feats):
        frames = self.norm(self.convolution(feats.transpose(1, 2))).relu().transpose(1, 2)
        return (self.lstm(frames)[0] if self.lstm else frames).mean(dim=1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("recurrent", [False, True])
def test_an_onnx_file_hears_kaldis_filter_bank_and_has_gradients_if_it_converts(tmp_path, recurrent, caplog):
    network, path, axes = OnBands(recurrent).eval(), tmp_path / "model.onnx", {"feats": {0: "B", 1: "T"}}
    example = (torch.zeros(1, 50, 80),)
    torch.onnx.export(network, example, path, input_names=["feats"], dynamic_axes=axes, opset_version=14, dynamo=False)
    clip = noise(9000).values.requires_grad_()
    bank = kaldi.fbank(clip * 32768, num_mel_bins=80, frame_length=25, frame_shift=10, dither=0, window_type="hamming")
    found = OnnxFile(path, differentiable=True)(clip)
    torch.testing.assert_close(found, network((bank - bank.mean(dim=0))[None]), atol=1e-5, rtol=1e-4)
    assert found.requires_grad != recurrent and ("gives scores only" in caplog.text) == recurrent


def exported(path, name, **metadata):
    """A network that takes (clips, frames, 80) as `name`, in a file with this metadata."""
    network, axes = OnBands(False).eval(), {name: {0: "B", 1: "T"}}
    example = (torch.zeros(1, 50, 80),)
    torch.onnx.export(network, example, path, input_names=[name], dynamic_axes=axes, opset_version=14, dynamo=False)
    graph = onnx.load(path)
    onnx.helper.set_model_props(graph, metadata)
    onnx.save(graph, path)
    return network


@pytest.mark.parametrize(
    "name, metadata, window, rate",
    [
        ("feature", {}, "povey", 16000),
        (
            "x",
            {"framework": "3d-speaker", "normalize_samples": "1", "feature_normalize_type": "global-mean"},
            "povey",
            16000,
        ),
        ("x", {"framework": "wespeaker", "normalize_samples": "0", "sample_rate": "8000"}, "hamming", 8000),
    ],
)
def test_an_onnx_file_gets_the_front_end_that_it_names(tmp_path, name, metadata, window, rate):
    network, clip = exported(tmp_path / "model.onnx", name, **metadata), noise(9000).values
    clip[:, :1000] = 0  # silence meets the floor of the logarithm, where the scale shows
    scale = 32768 if window == "hamming" else 1
    bank = kaldi.fbank(clip * scale, num_mel_bins=80, sample_frequency=rate, window_type=window)
    model = embedder(str(tmp_path / "model.onnx"))
    assert model.sample_rate == rate
    torch.testing.assert_close(model.f(clip), network((bank - bank.mean(dim=0))[None]), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    "metadata, cause",
    [
        ({}, 'features as "x", and does not say which'),
        ({"framework": "nemo"}, 'features of "nemo"'),
        ({"framework": "3d-speaker", "feature_normalize_type": "per_feature"}, "per_feature"),
        ({"framework": "wespeaker", "sample_rate": "16000"}, "takes 16000 Hz, but sample_rate is 8000"),
    ],
)
def test_a_front_end_that_cannot_be_built_is_refused_by_name(tmp_path, metadata, cause):
    exported(tmp_path / "model.onnx", "x", **metadata)
    with pytest.raises(UserError, match=cause):
        embedder(str(tmp_path / "model.onnx"), 8000)


def test_a_transformers_x_vector_model_has_its_own_embeddings_and_is_attacked(tmp_path, voices):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    front = {"conv_dim": (8,) * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    torch.manual_seed(0)
    config = transformers.WavLMConfig(**sizes, **front, tdnn_dim=(8,) * 5, xvector_output_dim=8, initializer_range=0.5)
    network, extractor = transformers.WavLMForXVector(config).eval(), transformers.Wav2Vec2FeatureExtractor()
    for part in (network, extractor):
        part.save_pretrained(tmp_path)
    clip = noise(16000).values + 0.1
    expected = network(**extractor(clip[0].numpy(), sampling_rate=16000, return_tensors="pt")).embeddings
    torch.testing.assert_close(HubEncoder(str(tmp_path)).eval()(clip), expected, atol=1e-4, rtol=1e-4)
    options = {"task": "trials", "attacks": "fgsm", "modes": "adaptive", "limit": 2, "save_report": False}
    rows = asb.evaluate(embedder(str(tmp_path)), voices, enrollment={"utterances": 2}, **options).utterances
    assert (rows["score"] != rows["clean_score"]).all()
    transformers.Wav2Vec2FeatureExtractor(sampling_rate=8000).save_pretrained(tmp_path)
    assert embedder(str(tmp_path)).sample_rate == 8000


def test_no_other_file_than_resemblyzers_own_may_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"model_state": Trap()}, tmp_path / "pretrained.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(UserError, match="cannot be read"):
        Resemblyzer(str(tmp_path))
    assert not (tmp_path / "ran").exists()
