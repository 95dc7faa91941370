"""`evaluate` and `train` are the commands."""

import json
from dataclasses import dataclass

import pandas
import pytest

import asr_sr_bench as asb
from asr_sr_bench.attacks.pgd import FGSM, PGD
from asr_sr_bench.commands.arguments import load_options
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.defenses.noise import Turbulence
from asr_sr_bench.defenses.quantize import Quantize
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.options.keywords import options_of
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.options.selection import named
from asr_sr_bench.plugins.components import builtins, specs
from tests import offsets as toy
from tests.api import parts
from tests.api.parts import QUIET, SPEAKERS, keys
from tests.offsets import table

TRAINING = {"wandb": QUIET["wandb"], "trainer": QUIET["trainer"], "epochs": 1, "crop_seconds": 0.3}


def stored(out):
    return sorted(path.relative_to(out) for path in out.glob("store/cells/*/*.json"))


def test_the_same_request_has_the_same_rows_and_keys_and_each_resumes_the_other(offsets, tmp_path):
    def python(out):
        attacks, defenses = [PGD(epsilon=0.001), PGD(epsilon=0.002), "fgsm"], ["none", Turbulence(30)]
        model = {"offset": {"type": "tests.offsets:Offset"}}
        return asb.evaluate(
            "offset", offsets, model=model, attacks=attacks, defenses=defenses, limit=6, out=out, **QUIET
        )

    def command(out):
        words = ["attacks=[pgd,fgsm]", "attack.pgd.epsilon=[0.001,0.002]", "defenses=[none,at]", "defense.at.snr_db=30"]
        toy.run(offsets, out, *words, "limit=6")

    run = python(a := tmp_path / "a")
    command(b := tmp_path / "b")
    assert keys(a) == keys(b) and len(keys(a)) == 12
    for name, frame in (("results.csv", run.cells), ("utterances.csv", run.utterances)):
        assert table(a / name) == table(b / name)
        written = pandas.read_csv(b / name).dropna(axis=1, how="all")
        pandas.testing.assert_frame_equal(
            frame[written.columns].replace("", None).fillna(0), written.fillna(0), check_dtype=False
        )
    assert run.cells["attack.pgd.epsilon"].dropna().tolist() == [0.001] * 4 + [0.002] * 4
    before = stored(a), stored(b)
    command(a), python(b)
    assert bench([f"config={a / 'config.yaml'}"]) == 0
    assert (stored(a), stored(b)) == before


def test_an_adapter_has_one_key_whether_it_is_an_object_or_a_source(offsets, tmp_path):
    run = asb.evaluate(asb.Classifier(parts.net, SPEAKERS), offsets, attacks="pgd", out=tmp_path, **QUIET)
    before = keys(tmp_path), stored(tmp_path)
    source = ["model.classifier.source=tests.api.parts:net", "model.classifier.speakers=[down,up]"]
    rows = toy.run(offsets, tmp_path, "models=classifier", *source, "attacks=pgd")
    assert (keys(tmp_path), stored(tmp_path)) == before
    assert (
        [float(row["adversarial_accuracy"]) for row in rows] == run.cells["adversarial_accuracy"].tolist() == [0.4] * 2
    )


NEED_A_SOURCE = ("aasist", "detector")  # like models, they stay the objects that they are
PARTS = [(kind, name) for kind in ("attack", "defense") for name in builtins(kind) if name not in NEED_A_SOURCE]


@pytest.mark.parametrize(("kind", "name"), PARTS)
def test_every_built_in_object_is_its_name_and_parameters(kind, name):
    (spec,) = specs(kind, name)
    options, objects = options_of(BenchOptions, {"models": "whisper", f"{kind}s": spec.build()})
    assert (getattr(options, f"{kind}s"), objects) == ([name], [])
    assert named(kind, name, getattr(options, kind))[0].identity == spec.identity


def test_keywords_are_the_options_of_the_command_line():
    words = ["models=whisper", "enrollment.names=[19,007]", "attack.pgd.steps=3", "limit=4", "preset=table6_small"]
    keywords = {"enrollment": {"names": (19, "007")}, "attack.pgd.steps": "3", "limit": 4, "preset": "table6_small"}
    assert options_of(BenchOptions, {"models": "whisper", **keywords})[0] == load_options(BenchOptions, words)


@dataclass(frozen=True, kw_only=True)
class Halved(FGSM):
    def search(self, objective, audio):
        for point in super().search(objective, audio):
            yield (point + audio.values) / 2


def test_objects_that_would_share_a_name_are_kept_apart(offsets):
    changed = Quantize(2)
    changed.forward = lambda batch: batch.with_values(-batch.values)
    attacks = ["fgsm", FGSM(epsilon=0.001), Halved(epsilon=0.002), PGD(steps=1, epsilon=1e-4), PGD()]
    model = asb.Classifier(parts.net, SPEAKERS)
    run = asb.evaluate(model, offsets, attacks=attacks, defenses=[Quantize(2), changed], modes="adaptive", **QUIET)
    cells = run.cells.query("defense == 'qt'")
    assert dict(zip(cells["attack"], cells["success_rate"], strict=True)) == pytest.approx(
        {"fgsm": 0.6, "fgsm_2": 0.3, "halved": 0.3, "pgd": 0, "pgd_2": 0.6}
    )
    assert json.loads(cells["params"].iloc[2])["attack.halved.epsilon"] == 0.002
    assert set(run.cells.query("defense == 'quantize'")["clean_accuracy"]) == {0}


def test_train_is_the_command_and_its_module_is_tested_on_unseen_audio(voices, tmp_path, capsys):
    path = asb.train(data=voices, adversarial=FGSM(epsilon=0.001), defenses=Quantize(64), out=tmp_path, **TRAINING)
    words = ["adversarial=fgsm", "attack.fgsm.epsilon=0.001", "defenses=qt", "defense.qt.step=64", "crop_seconds=0.3"]
    assert train([f"data.root={voices}", f"out={tmp_path}", "epochs=1", *words, *toy.QUIET]) == 0
    assert f"{path} is already trained" in capsys.readouterr().out
    run = asb.evaluate({"file": path, "module": SpeakerModule.load(path)}, voices, attacks="none", **QUIET)
    by_model = run.utterances.groupby("model")[["id", "prediction", "margin"]]
    assert by_model.get_group("file").values.tolist() == by_model.get_group("module").values.tolist()
    assert set(run.cells["n"]) == {6}


def test_generated_tests_take_sentences_and_asdf_takes_functions(tmp_path):
    recognisers = {
        "right": asb.Transcriber(lambda clip: "dogs bark"),
        "wrong": asb.Transcriber(lambda clip: "dogs park"),
    }
    run = asb.evaluate(recognisers, texts=["Dogs bark."], mutator="none", tts="espeak", **QUIET)
    assert run.utterances[["model", "case", "terms"]].fillna("").values.tolist() == [
        ["right", "successful", ""],
        ["wrong", "failed", "bark"],
    ]
    assert "The ten metrics" in run._repr_html_()
