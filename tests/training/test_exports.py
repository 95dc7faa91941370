"""A hardened model loads where its original did, and gives there what it gives here."""

import sys
from types import ModuleType

import pytest
import torch
import transformers

from asr_sr_bench.commands.main import train
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.options.specs import ModelSpec
from asr_sr_bench.session.models import load_model
from tests.models.test_foreign import speechbrain_folder
from tests.offsets import QUIET
from tests.tiny_recognisers import tiny_ctc, tiny_whisper
from tests.toys import noise

CLIP = noise(8000)
BRIEF = ["preset=harden", "augment=noise", "epochs=1", "trainer.limit_train_batches=1", "schedule=constant"]
BRIEF += ["batch_size=2", "crop_seconds=0.2", "learning_rate=0.01", "guard.enabled=false", "speakers=2", *QUIET]


def harden(corpus, out, *model):
    assert train([f"data.root={corpus}", f"out={out}", *BRIEF, *model]) == 0
    return load_model(ModelSpec(str(out), None, False))


def embedding(model):
    return model.embed(model.features(CLIP)).flatten()


def test_resemblyzer_loads_in_its_own_class(hummed, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "webrtcvad", ModuleType("webrtcvad"))
    from resemblyzer import VoiceEncoder

    loaded = harden(hummed, tmp_path, "models=resemblyzer")
    theirs = VoiceEncoder("cpu", verbose=False, weights_fpath=tmp_path / "model" / "pretrained.pt")
    torch.testing.assert_close(theirs.state_dict(), loaded.model.state_dict())
    assert not torch.equal(theirs.linear.weight, VoiceEncoder("cpu", verbose=False).linear.weight)
    assert loaded.original == "resemblyzer" and len(loaded.speakers) == 2


def test_speechbrain_takes_the_new_weights_though_the_original_names_its_own(hummed, tmp_path):
    from speechbrain.inference.classifiers import EncoderClassifier

    (tmp_path / "start").mkdir()
    speechbrain_folder(tmp_path / "start")
    loaded = harden(hummed, tmp_path / "out", f"models={tmp_path / 'start'}")
    before, after = (
        EncoderClassifier.from_hparams(str(tmp_path / name), run_opts={"device": "cpu"}).encode_batch(CLIP.values)
        for name in ("start", "out/model")
    )
    torch.testing.assert_close(after.flatten(), embedding(loaded.model), atol=2e-4, rtol=0)
    assert not torch.allclose(before, after, atol=1e-3)


def test_a_checkpoint_of_ours_keeps_its_speakers_and_its_test_split(voices, audionet, tmp_path):
    harden(voices, tmp_path, f"models={audionet}", "speakers=null")
    before, after = (SpeakerModule.load(path) for path in (audionet, tmp_path / "model" / "model.ckpt"))
    assert after.model.speakers == before.model.speakers and after.seen == before.seen
    assert not torch.equal(embedding(after.model), embedding(before.model))


@pytest.mark.parametrize(
    ("kind", "auto", "fixed"),
    [("whisper", "AutoModelForSpeechSeq2Seq", "decoder"), ("wav2vec2", "AutoModelForCTC", "feature_extractor")],
)
def test_a_recogniser_loads_in_transformers(hummed, tmp_path, kind, auto, fixed):
    start = tiny_whisper(tmp_path / "start", seconds=1) if kind == "whisper" else tiny_ctc(tmp_path / "start")
    loaded = harden(hummed, tmp_path / "out", f"models={kind}", f"model.{kind}.source={start}", "adversarial=pgd")
    before, after = (
        getattr(transformers, auto).from_pretrained(f).state_dict() for f in (start, tmp_path / "out/model")
    )
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed and not any(fixed in name for name in changed)
    torch.testing.assert_close(after, loaded.model.network.state_dict())
