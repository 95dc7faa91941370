"""Markers are planted in all that is the user's, and every byte of the offline W&B folder is searched for them."""

import json
import shutil
import socket
import sys
from pathlib import Path

import pytest
import torch
from matplotlib.text import Text

import asr_sr_bench as asb
from asr_sr_bench.callbacks.stream_results import StreamResults
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.results.anonymous import Anonymiser
from asr_sr_bench.results.cell import Cell
from asr_sr_bench.results.summary import summarise
from tests.asdf.test_run import Bench
from tests.generation import runs
from tests.generation.parts import SENTENCES
from tests.offsets import table, wandb_records, wandb_steps
from tests.studies import test_trials as trials

MARK = "zqx"
OFFLINE = ["wandb.mode=offline", "trainer.enable_progress_bar=false"]
AUDIO = (b"RIFF", b"fLaC", b"data:audio")


def everything(out):
    """The names and bytes of all files, the targets of links, and the decoded log, in lower case."""
    paths = list((out / "wandb").rglob("*"))
    parts = [str(path.relative_to(out)).encode() for path in paths]
    parts += [bytes(path.readlink()) for path in paths if path.is_symlink()]
    parts += [path.read_bytes() for path in paths if path.is_file() and path.suffix != ".png"]
    return b"\n".join([*parts, json.dumps(wandb_records(out)).encode()])


def leaks(out, *texts):
    found = everything(out)
    machine = [out.parent, Path.cwd(), sys.prefix, f'"{socket.gethostname()}"', f"{Path.home()}/"]
    marks = [str(mark) for mark in (MARK, *machine, *texts)]
    return [mark for mark in marks if mark.lower().encode() in found.lower()] + [a for a in AUDIO if a in found]


def names(out):
    return {name.split(".")[0] for step in wandb_steps(out) for name in step}


def logged_column(out, name, column):
    (logged,) = (json.loads(path.read_bytes()) for path in out.glob(f"wandb/*/files/media/table/{name}_*"))
    return [row[logged["columns"].index(column)] for row in logged["data"]]


@pytest.fixture(autouse=True)
def logged_to_the_end(capsys):
    yield
    assert "W&B failed" not in capsys.readouterr().err


@pytest.fixture
def drawn(monkeypatch):
    """All text that is drawn into W&B's figures, whose pixels no search can read."""
    texts, set_text, finish = [], Text.set_text, StreamResults.finish

    def noting(self, text):
        texts.append(str(text))
        set_text(self, text)

    def after_the_local_report(*given):
        monkeypatch.setattr(Text, "set_text", noting)
        finish(*given)

    monkeypatch.setattr(StreamResults, "finish", after_the_local_report)
    return texts


@pytest.fixture(scope="module")
def manifest(offsets, tmp_path_factory):
    root, rows = tmp_path_factory.mktemp(f"{MARK}corpus"), ["path,speaker,text,ward"]
    for path in sorted(offsets.glob("*/[0-5].wav")):
        name = f"{MARK}{path.parent.name}{path.name}"
        shutil.copy(path, root / name)
        rows.append(f"{name},{MARK}{path.parent.name},{MARK}said this,{MARK}ward{int(path.stem) % 2}")
    (root / f"{MARK}.csv").write_text("\n".join(rows))
    return root / f"{MARK}.csv"


@pytest.fixture(scope="module")
def trained(manifest, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / f"{MARK}training"
    assert (
        train([f"data.root={manifest}", f"out={out}", "epochs=1", "data.test_share=0.4", "crop_seconds=0.2", *OFFLINE])
        == 0
    )
    return out


def test_training_logs_its_curves_and_nothing_private(trained):
    assert leaks(trained) == []
    assert "train/loss" in names(trained)


def test_a_grid_on_a_model_named_by_its_path_logs_figures_alone(manifest, trained, tmp_path, monkeypatch, drawn):
    out = tmp_path / f"{MARK}out"
    grid = [f"data.root={manifest}", f"out={out}", f"models={trained}/model.ckpt", "attacks=fgsm", "group_by=ward"]
    grid += ["modes=adaptive"]
    monkeypatch.setattr(sys, "argv", ["bench.py", *grid, *OFFLINE])
    assert bench(sys.argv[1:]) == 0
    assert leaks(out) == []
    assert drawn and not [text for text in drawn if MARK in text or "ckpt" in text]
    assert {"cell/utterances", "results", "groups", "verdict/ranking", "report/heat_maps"} <= names(out)
    (row,), (cell,) = table(out / "results.csv"), [step for step in wandb_steps(out) if "cell/name" in step]
    assert cell["cell/model"] == "model 1"
    assert cell["cell/adversarial_accuracy"] == float(row["adversarial_accuracy"])
    groups = table(out / "groups.csv")
    assert logged_column(out, "groups", "clean_accuracy") == [float(row["clean_accuracy"]) for row in groups]


def hear(clip):
    if len(clip) == 2500:
        raise LookupError(f"/{MARK}home/{MARK}error")
    return f"{MARK}heard this"


@pytest.mark.parametrize("media", [False, True])
def test_an_audit_from_python_holds_recordings_and_texts_only_with_media(manifest, tmp_path, media):
    out, wandb = tmp_path / f"{MARK}out", {"mode": "offline", "media": media}
    options = {"preset": "audit", "channels": ["noise"], "attacks": ["random"], "group_by": ["speaker", "ward"]}
    asb.evaluate(asb.Transcriber(hear), manifest, out=out, wandb=wandb, **options)
    assert {"card/page", "card/figures", "card/summary", "report/everyday_conditions"} <= names(out)
    planted = [f"{MARK}{what}" for what in ("said", "heard", "up", "ward", "error", "corpus", "out")]
    if media:
        assert {*planted, b"RIFF"} <= set(leaks(out, *planted))
    else:
        assert leaks(out) == []


def test_a_target_speaker_who_is_named_by_a_number_is_withheld(manifest, tmp_path):
    model = asb.Classifier(lambda audio: audio.mean(1, keepdim=True) * torch.tensor([-100, 100]), ["90210", "7"])
    rows = [
        {"audio": str(manifest.parent / r["path"]), "speaker": "7" if "up" in r["path"] else "90210"}
        for r in table(manifest)
    ]
    attack = {"universal": {"speaker": 90210, "steps": 2, "seconds": 0.05}}
    options = {"attacks": "universal", "attack": attack, "targeted": True, "limit": 4, "modes": "adaptive"}
    asb.evaluate(model, rows, channels="room", channel_draws=2, out=tmp_path, wandb={"mode": "offline"}, **options)
    assert b'"90210' not in everything(tmp_path) and b" 90210" not in everything(tmp_path)
    assert leaks(tmp_path) == [] and "results" in names(tmp_path)


def test_a_target_text_and_a_sweep_over_paths_are_withheld_and_stay_apart():
    anonymiser = Anonymiser({}, "\n".join(BenchOptions.help_lines()))
    params = {"target": f"open {MARK}", "channel.noise.snr_db": 5.0}
    cells = [
        Cell("whisper", "asr", "pgd", "none", "adaptive", params | {"channel.noise.source": source}, source, {})
        for source in ("/home/bus", "/home/tram")
    ]
    assert [anonymiser.result(summarise(cell, [])).cell.params for cell in cells] == [
        {"target": "target 1", "channel.noise.snr_db": 5.0, "channel.noise.source": f"source {number}"}
        for number in (1, 2)
    ]
    given = {"target": f"open {MARK}", "attack": {"pgd": {"steps": "50"}}, "enrollment": {"names": ["1272"]}}
    assert anonymiser.options(given | {"task": "asr", "defenses": ["qt+lpf"]}) == {
        **{"target": "(withheld)", "attack": {"pgd": {"steps": "50"}}, "enrollment": {"names": ["(withheld)"]}},
        **{"task": "asr", "defenses": ["qt+lpf"]},
    }


def test_a_trial_list_logs_its_eer_and_no_name(tmp_path):
    corpus = trials.write_corpus(tmp_path / f"{MARK}in")
    listed = trials.written(tmp_path / f"{MARK}list.txt", trials.pairs(range(6)))
    more = ["attacks=[none,fgsm]", "channels=[none,noise]", "channel_draws=2", "limit=4", "save_report=true"]
    trials.run(corpus, tmp_path / "out", f"data.trials={listed}", "enrollment.threshold=0.97", *more, *OFFLINE)
    assert leaks(tmp_path / "out", *trials.ANGLES, '"s1"') == []
    assert {"report/verification", "report/findings"} <= names(tmp_path / "out")
    logged, rows = logged_column(tmp_path / "out", "results", "eer"), table(tmp_path / "out" / "results.csv")
    assert logged == [float(row["eer"]) for row in rows]


def test_generated_tests_log_their_curve_and_no_sentence_or_spectrogram(tmp_path):
    assert bench(runs.arguments(tmp_path / MARK, "limit=1", *OFFLINE)) == 0
    out = tmp_path / MARK / "out"
    assert leaks(out, *SENTENCES) == []
    (captions,) = [step["report/findings.captions"] for step in wandb_steps(out) if "report/findings.count" in step]
    assert captions == ["ear: cumulative success"] and list(out.glob("figures/spectrograms-*"))


def test_asdf_logs_its_figures_and_no_sentence(tmp_path):
    (tmp_path / MARK).mkdir()
    study = Bench(tmp_path / MARK)
    assert study(*OFFLINE, "asdf.target=poor") == 0
    assert leaks(study.out, "knight", "purr") == []
    assert {"asdf/iteration", "report/findings"} <= names(study.out)
