"""SpeakerGuard's checkpoints and SpeechBrain's folders, saved here in those programs' layouts."""

import os

import pytest
import torch
from torch import nn

from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.audionet import AudioNet
from asr_sr_bench.models.foreign import open_foreign
from asr_sr_bench.plugins.components import specs
from scripts.timing.plain_audionet import PlainAudioNet
from tests.toys import noise

NETWORKS = {
    "ecapa": """!new:speechbrain.lobes.models.ECAPA_TDNN.ECAPA_TDNN
    input_size: !ref <n_mels>
    channels: [16, 16, 16, 16, 48]
    attention_channels: 4
    lin_neurons: 6""",
    "xvector": """!new:speechbrain.lobes.models.Xvector.Xvector
    in_channels: !ref <n_mels>
    activation: !name:torch.nn.LeakyReLU
    tdnn_channels: [8, 8, 8, 8, 16]
    lin_neurons: 6""",
}
HYPERPARAMS = """
n_mels: 12
pretrained_path: {folder}
compute_features: !new:speechbrain.lobes.features.Fbank
    n_mels: !ref <n_mels>
mean_var_norm: !new:speechbrain.processing.features.InputNormalization
    norm_type: sentence
    std_norm: False
embedding_model: {network}
classifier: !new:speechbrain.lobes.models.ECAPA_TDNN.Classifier
    input_size: 6
    out_neurons: 3
label_encoder: !new:speechbrain.dataio.encoder.CategoricalEncoder
modules:
    compute_features: !ref <compute_features>
    mean_var_norm: !ref <mean_var_norm>
    embedding_model: !ref <embedding_model>
    classifier: !ref <classifier>
pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        embedding_model: !ref <embedding_model>
    paths:
        embedding_model: !ref <pretrained_path>/embedding_model.ckpt
"""


def unsettled(module):
    """With BatchNorm statistics that are not the defaults, so that losing them would show."""
    for name, buffer in module.named_buffers():
        if "running" in name:
            buffer.uniform_(0.5, 1.5)
    return module.eval()


class Planted:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def audionet(tmp_path):
    plain = unsettled(PlainAudioNet(AudioNet(["x", "y", "z"])))
    state = {name.replace("classifier", "fc"): value for name, value in plain.state_dict().items() if "." in name}
    constants = {"prep.mel_basis": torch.zeros(513, 32), "prep._inverse_mel": torch.zeros(32, 513)}
    torch.save(state | constants, tmp_path / "audionet-natural")
    return plain, str(tmp_path / "audionet-natural")


@pytest.fixture
def xvector(tmp_path):
    shapes = [(30, 8, 5, 1), (8, 8, 5, 2), (8, 8, 7, 3), (8, 8, 1, 1), (8, 12, 1, 1)]
    layers = nn.ModuleDict({"fc1": nn.Linear(24, 3), "bn_fc1": nn.BatchNorm1d(3), "fc3": nn.Linear(3, 9)})
    for number, (inputs, outputs, taps, dilation) in enumerate(shapes, start=1):
        layers[f"tdnn{number}"] = nn.Conv1d(inputs, outputs, taps, dilation=dilation)
        layers[f"bn_tdnn{number}"] = nn.BatchNorm1d(outputs, affine=False)
    torch.save(unsettled(layers).state_dict(), tmp_path / "xvecTDNN_origin.ckpt")
    (tmp_path / "mean.vec").write_text(" [ 0.1 0.2 0.3 ]\n")
    (tmp_path / "transform.txt").write_text(" [\n  1 0 0 0.5\n  0 1 1 0 ]\n")
    (tmp_path / "plda.txt").write_text("<Plda>  [ 0 0 ]\n [\n  1 0\n  0 1 ]\n [ 3 1 ]\n</Plda> ")
    return layers


def speechbrain_folder(folder, network="ecapa"):
    from hyperpyyaml import load_hyperpyyaml

    text = HYPERPARAMS.format(folder=folder, network=NETWORKS[network])
    (folder / "hyperparams.yaml").write_text(text)
    torch.save(unsettled(load_hyperpyyaml(text)["embedding_model"]).state_dict(), folder / "embedding_model.ckpt")
    return text


def test_audionet_gives_its_logits_under_its_labels(audionet, tmp_path):
    plain, source = audionet
    (tmp_path / "label-encoder-audionet.txt").write_text("'1034' 1\r\n'007' 2\r\n'103' 0\r\n\r\n")
    model, audio = open_foreign(source), noise(8000, 8000)
    assert model.speakers == ("103", "1034", "007")
    logits = model.classifier(model.embed(model.features(audio)))
    torch.testing.assert_close(logits, plain(audio.values), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "does not name its speakers"), ("'1' 0\n'2' 1", "needs 3 different"), ("'1' 0\n2,1", "line 2")],
)
def test_audionet_without_the_right_labels_is_refused(audionet, tmp_path, text, message):
    (tmp_path / "names").write_text(text or "")
    with pytest.raises(UserError, match=message):
        open_foreign(audionet[1], labels=text and str(tmp_path / "names"))


@pytest.mark.parametrize("name", ["", "xvecTDNN_origin.ckpt"])
def test_speakerguards_x_vector_keeps_its_own_layout_and_back_end(xvector, tmp_path, name):
    model, frames = open_foreign(str(tmp_path / name)), torch.randn(2, 30, 36)
    ours = model.embed(Batch.of(list(frames.mT)))
    for number in range(1, 6):
        frames = xvector[f"bn_tdnn{number}"](xvector[f"tdnn{number}"](frames).relu())
    expected = xvector["fc1"](torch.cat([frames.mean(dim=2), frames.std(dim=2)], dim=1))
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    assert model.backend.bias.tolist() == [0.5, 0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("mean.vec", "[ 0 0 ]", "embeddings of 2 dimensions, but the model's have 3"),
        ("transform.txt", "[ 1 0\n 0 1 ]", "embeddings of 2 dimensions, but the model's have 3"),
        ("transform.txt", "[ 1 0 0 ]", r"has 2 dimensions, but .*transform\.txt gives 1"),
    ],
)
def test_a_back_end_of_the_wrong_dimension_is_refused(xvector, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        open_foreign(str(tmp_path))


def test_only_cosine_scoring_does_without_a_back_end(xvector, tmp_path):
    (tmp_path / "plda.txt").unlink()
    with pytest.raises(UserError, match="scoring=cosine"):
        open_foreign(str(tmp_path))
    (spec,) = specs("model", "mine", {"type": "speakerguard", "source": str(tmp_path), "scoring": "cosine"})
    assert spec.build(trust_code=False).backend is None


@pytest.mark.parametrize("trust_code", [False, True])
@pytest.mark.parametrize("network", NETWORKS)
def test_a_speechbrain_folder_gives_speechbrains_embeddings_in_any_batch(tmp_path, network, trust_code):
    from speechbrain.inference.classifiers import EncoderClassifier

    speechbrain_folder(tmp_path, network)
    theirs = EncoderClassifier.from_hparams(str(tmp_path), run_opts={"device": "cpu"})
    model, audio = open_foreign(str(tmp_path), trust_code=trust_code), noise(8000, 3000, 8000)
    ours = model.embed(model.features(audio))
    expected = torch.stack([theirs.encode_batch(row).flatten() for row in audio.rows()])
    torch.testing.assert_close(ours, expected, atol=2e-4, rtol=0)
    assert torch.equal(ours, model.embed(model.features(audio)))


@pytest.mark.parametrize("tag", ["!apply:os.mkdir", "!new:os.mkdir", "!!python/object/apply:os.mkdir"])
def test_code_in_hyperparams_is_refused_by_name(tmp_path, tag):
    text = speechbrain_folder(tmp_path)
    (tmp_path / "hyperparams.yaml").write_text(f"{text}extra: {tag} [{tmp_path / 'ran'}]\n")
    with pytest.raises(UserError, match=r"os\.mkdir, which is not among .* trust_code=true"):
        open_foreign(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_trust_code_lets_hyperparams_run(tmp_path):
    text = speechbrain_folder(tmp_path)
    (tmp_path / "hyperparams.yaml").write_text(f"{text}extra: !apply:os.mkdir [{tmp_path / 'ran'}]\n")
    specs("model", "mine", {"type": "speechbrain", "source": str(tmp_path)})[0].build(trust_code=True)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sentence", "batch", "norm_type: sentence"),
        ("    n_mels: !ref <n_mels>", "    sample_rate: 8000", "8000 Hz"),
        ("lin_neurons: 6", "lin_neurons: 7", "does not fit the network"),
        ("input_size: !ref <n_mels>", "input_size: !ref <n_mels.real>", "computes with !ref"),
        ("n_mels: 12", "n_mels: !ref <n_mels>", "does not describe"),
    ],
)
def test_unusable_hyperparams_are_refused(tmp_path, old, new, message):
    (tmp_path / "hyperparams.yaml").write_text(speechbrain_folder(tmp_path).replace(old, new))
    with pytest.raises(UserError, match=message):
        open_foreign(str(tmp_path))


@pytest.mark.parametrize("source", ["", "embedding_model.ckpt"])
def test_code_in_a_checkpoint_never_runs(tmp_path, source):
    speechbrain_folder(tmp_path)
    torch.save({"fc.bias": Planted(tmp_path / "ran")}, tmp_path / "embedding_model.ckpt")
    with pytest.raises(UserError, match="holds code, which is never run"):
        open_foreign(str(tmp_path / source), trust_code=True)
    assert not (tmp_path / "ran").exists()


def test_what_is_no_model_is_refused(tmp_path):
    torch.save({"weight": torch.zeros(1)}, tmp_path / "other.pt")
    for name, message in [("", "holds no model"), ("missing", "does not exist"), ("other.pt", "neither SpeakerGuard")]:
        with pytest.raises(UserError, match=message):
            open_foreign(str(tmp_path / name))
    with pytest.raises(UserError, match='no parameter "label"'):
        open_foreign(str(tmp_path / "other.pt"), label="x")


@pytest.mark.parametrize("name", ["kaldi", "speakerguard", "speechbrain"])
def test_a_config_without_a_source_asks_for_one(name):
    with pytest.raises(UserError, match="source must be"):
        specs("model", name)[0].build()
