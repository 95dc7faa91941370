import shutil

import numpy as np
import pytest
import soundfile

from asr_sr_bench.checkpoints.checkpoint import load_checkpoint
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.data.synthetic import synthesise_corpus
from tests.offsets import QUIET, table

TINY = ["model.ivector_plda.components=8", "model.ivector_plda.embedding_size=20", "model.ivector_plda.lda_size=20"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return synthesise_corpus(tmp_path_factory.mktemp("many"), speakers=12, utterances=8)


@pytest.fixture(scope="module")
def ivector(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("ivector")
    assert train([f"data.root={corpus}", "models=ivector_plda", f"out={out}", *TINY, *QUIET]) == 0
    return out / "model.ckpt"


def options(corpus, ivector, out, *more):
    return [
        f"data.root={corpus}",
        f"models={ivector}",
        f"out={out}",
        "enrollment.utterances=3",
        *QUIET,
        "save_report=false",
        *more,
    ]


def test_closed_set_is_the_default_and_tests_only_speakers_that_did_not_train(corpus, ivector, tmp_path):
    grid = ["attacks=pgd", "modes=adaptive", "attack.pgd.eot_draws=2", "defenses=[none,fc_f_wk,as/ms]", "limit=6"]
    assert bench(options(corpus, ivector, tmp_path, *grid)) == 0
    bare, *_ = rows = table(tmp_path / "results.csv")
    assert bare["task"] == "csi_e" and float(bare["clean_accuracy"]) == 1
    assert all(float(row["margin"]) < 0 for row in rows)
    tested = {record["label"] for record in table(tmp_path / "utterances.csv")}
    assert len(tested) == 3 and not tested & set(load_checkpoint(ivector).model.speakers)


@pytest.mark.parametrize("task", ["sv", "osi"])
def test_each_defended_system_has_its_own_threshold_which_a_black_box_estimates(corpus, ivector, tmp_path, task):
    grid = [f"task={task}", "attacks=fakebob", "attack.fakebob.iterations=1", "attack.fakebob.nes_samples=4"]
    assert bench(options(corpus, ivector, tmp_path, *grid, "modes=adaptive", "defenses=[none,as]", "limit=6")) == 0
    bare, defended = table(tmp_path / "results.csv")
    assert bare["threshold"] != defended["threshold"] and all(bare[name] for name in ("eer", "clean_far", "clean_frr"))
    records = table(tmp_path / "utterances.csv")
    assert "-1" in {record["label"] for record in records}
    for record in records:
        assert 0 < float(record["estimated_threshold"]) - float(record["threshold"]) < 0.5


def test_a_threshold_of_zero_is_a_threshold(corpus, ivector, tmp_path):
    assert bench(options(corpus, ivector, tmp_path, "task=osi", "attacks=none", "enrollment.threshold=0")) == 0
    row = table(tmp_path / "results.csv")[0]
    assert (row["threshold"], row.get("eer")) == ("0.0", None) and row["clean_far"]


def test_enrolling_through_the_defense_changes_the_templates(corpus, ivector, tmp_path):
    margins = set()
    for through in ("true", "false"):
        grid = ["attacks=fgsm", "modes=adaptive", "defenses=as", "limit=2", f"enrollment.through_defense={through}"]
        assert bench(options(corpus, ivector, tmp_path, *grid)) == 0
        margins.add(table(tmp_path / "results.csv")[0]["margin"])
    assert len(margins) == 2


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["task=sv", "enrollment.names=nobody"], '"nobody" cannot be enrolled'),
        (["task=csi_e", "enrollment.sources=imposters"], "has no imposters"),
        (["task=csi_ne"], "it has no classifier"),
        (["task=osi", "enrollment.calibration_share=0"], "give a threshold"),
        (["task=osi", "enrollment.calibration_share=1"], "calibration_share"),
    ],
)
def test_mistakes_are_refused_before_the_work(corpus, ivector, tmp_path, capsys, more, message):
    assert bench(options(corpus, ivector, tmp_path / "out", *more)) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_silent_enrollment_clip_is_refused_or_skipped_and_recorded(corpus, ivector, tmp_path, capsys):
    copy, background = shutil.copytree(corpus, tmp_path / "copy"), load_checkpoint(ivector).model.speakers
    silent = [folder / "000.wav" for folder in sorted(copy.glob("voice-*")) if folder.name not in background]
    for path in silent:
        soundfile.write(path, np.zeros(64_000), 16_000)
    assert bench(options(copy, ivector, tmp_path / "out", "attacks=none")) == 2
    message = capsys.readouterr().err
    named = {str(path) for path in silent if f"{path} is silent" in message}
    assert len(named) == len(silent) // 2  # the others' speakers are not enrolled, and nothing reads their files
    assert not (tmp_path / "out").exists()
    assert bench(options(copy, ivector, tmp_path / "out", "attacks=none", "data.skip_bad=true")) == 0
    assert {row["path"] for row in table(tmp_path / "out" / "skipped.csv")} == named
