"""A user's own measure and task, as the manual writes them, on a recogniser whose results have a closed form."""

import json
import re
import runpy
import sys
from dataclasses import replace

import pytest
import torch
from pytorch_lightning import Trainer
from torch.nn import functional

import asr_sr_bench as asb
from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.callbacks.attack import AttackAtTest
from asr_sr_bench.commands.main import bench
from asr_sr_bench.decision import Decision
from asr_sr_bench.lightning_modules.data import CorpusDataModule
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.measures import ACCURACY, WER, Attempt, Measure
from asr_sr_bench.models.base import Access, Recogniser
from asr_sr_bench.tasks.base import Task
from asr_sr_bench.tasks.description import TaskDescription
from asr_sr_bench.tasks.speaker import SpeakerTask
from tests.offsets import QUIET, Offset, table, wandb_steps
from tests.test_manual import ROOT, commands

MANUAL = (ROOT / "docs" / "extending.md").read_text("utf-8")
PAGE = MANUAL[MANUAL.index("## A measure") : MANUAL.index("## With a plain Lightning Trainer")]
FILES = dict(re.findall(r"```python\n# (\w+\.py)\n(.*?)```", PAGE, re.DOTALL))
TEXTS = {"up": "do not help", "down": "call me now"}
REACHED = 0.6  # of either kind of clip, by a budget of 0.002
SILENT = {"wandb.mode": "disabled", "save_report": False, "trainer.enable_progress_bar": False}


class Sign(Recogniser):
    """Hears one text in a clip whose mean is over its bias, and the other in the rest."""

    access = Access.GRADIENTS

    def __init__(self, bias: float = 0.0):
        super().__init__()
        self.bias = bias

    def _level(self, encoded):
        return 1000 * (encoded.values.sum(dim=1) / encoded.lengths - self.bias)

    def decode(self, encoded):
        return [TEXTS["up" if level > 0 else "down"] for level in self._level(encoded).tolist()]

    def loss(self, encoded, texts):
        return functional.softplus(self._level(encoded) * torch.tensor([1 - 2 * ("help" in text) for text in texts]))


@pytest.fixture
def here(offsets, tmp_path, monkeypatch):
    """A user's folder, with the manual's files and a manifest. The four loudest means of each kind are "near"."""
    rows = [
        f"{path},{TEXTS[path.parent.name]},s{path.stem},{'near' if int(path.stem) > 5 else 'far'}\n"
        for path in sorted(offsets.glob("*/*.wav"))
    ]
    (tmp_path / "clips.csv").write_text("path,text,speaker,place\n" + "".join(rows))
    for name, code in FILES.items():
        (tmp_path / name).write_text(code, "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    forget_the_users_code()


def forget_the_users_code():
    for name in FILES:
        sys.modules.pop(name.removesuffix(".py"), None)


def run(example, *more):
    """The manual's command, with `Sign` for its model."""
    _, *words = commands(PAGE)[example]
    ours = ["data.root=clips.csv", "models=sign", f"model.sign.type={__name__}:Sign", *QUIET]
    return bench([*(word for word in words if not word.startswith(("data.root", "models"))), *ours, *more])


@pytest.mark.parametrize(
    ("example", "out", "name", "words"),
    [(0, "negations", "lost_negations", "of the negations"), (1, "keyword", "misses", "of the calls for help")],
)
def test_the_manuals_examples_appear_everywhere_and_open_without_their_code(here, example, out, name, words):
    out, title, column = here / "runs" / out, name.replace("_", " "), f"adversarial_{name}"
    assert run(example, "group_by=place", "wandb.mode=offline") == 0
    (row,) = table(out / "results.csv")
    assert (float(row[f"clean_{name}"]), float(row[column])) == (0, REACHED)
    assert float(row[f"{column}_low"]) < REACHED < float(row[f"{column}_high"])
    assert {group["group"]: float(group[column]) for group in table(out / "groups.csv")} == {"far": 1, "near": 0}
    assert f"clean_{name} is 0" in (out / "gate.xml").read_text("utf-8")
    logged = [value for step in wandb_steps(out) for key, value in step.items() if key.endswith(column)]
    assert REACHED in map(float, logged)
    assert title in (out / "report.html").read_text("utf-8").lower()

    audit = ["audit.minutes=1", "out=audit", "save_report=true"]
    assert run(example, *audit, "attacks=fgsm") == 0
    assert words in (here / "audit" / "card.md").read_text("utf-8")

    worse = ["model.sign.bias=0.004", f"gate.baseline={out}", "gate.require=null", "out=worse", "save_report=false"]
    assert run(example, *worse) == 3
    assert re.search(f"clean {title}.*0.0%.*100.0%", (here / "worse" / "gate.md").read_text("utf-8"))

    for file in FILES:
        (here / file).unlink()
    forget_the_users_code()
    assert asb.load_run(out).cells[column].tolist() == [REACHED]
    assert bench([f"compare=[{out},worse]", "out=both", *QUIET]) == 0
    assert [float(row[f"clean_{name}"]) for row in table(here / "both" / "results.csv")] == [0, 1]


def test_a_changed_measure_is_counted_again_on_the_same_audio_and_is_no_baseline_for_the_old_one(here, capsys):
    assert run(0, "save_report=false") == 0
    before = table(here / "runs/negations/utterances.csv")
    (here / "my_measure.py").write_text(FILES["my_measure.py"].replace("no|not|never", "no|never|me|do"), "utf-8")
    forget_the_users_code()
    assert run(0, "gate.baseline=runs/negations", "out=other") == 2
    assert "another version of the measure lost_negations" in capsys.readouterr().err
    assert run(0, "save_report=false") == 0
    after = table(here / "runs/negations/utterances.csv")
    assert [row["audio"] for row in after] == [row["audio"] for row in before]
    assert [sum(float(row["lost_negations_out_of"]) for row in rows) for rows in (before, after)] == [10, 20]


def test_a_plain_trainer_gives_the_figures_of_a_run(here):
    keyword, right = runpy.run_path("my_task.py")["Keyword"], Measure("hits", lambda a: a.right, higher_is_better=True)
    found = asb.evaluate(Sign(), "clips.csv", task=keyword, measures=[right], attacks=PGD(), modes="adaptive", **SILENT)
    model, data = Sign(), CorpusDataModule.from_root("clips.csv")
    data = CorpusDataModule([replace(utterance, split="test") for utterance in data.utterances])
    settings = {"logger": False, "enable_progress_bar": False, "accelerator": "cpu", "inference_mode": False}
    trainer = Trainer(callbacks=[AttackAtTest(PGD(), measures=[right])], use_distributed_sampler=False, **settings)
    (figures,) = trainer.test(SystemModule(model, task=keyword(model)), data, verbose=False)
    assert figures == pytest.approx({name: found.results[0].row[name] for name in figures}, rel=1e-5)
    assert (figures["adversarial_false_alarms"], figures["adversarial_hits"]) == pytest.approx((REACHED, 1 - REACHED))


class Direction(SpeakerTask):
    declared = TaskDescription("direction", "Telling up from down.", (ACCURACY,), ACCURACY)

    def label(self, utterance):
        return dict(utterance.columns)["way"]


def test_a_classifiers_task_takes_its_labels_from_a_column_and_no_result_outlives_them(offsets, tmp_path):
    def accuracies(way):
        clips = [{"audio": path, "way": way(path.parent.name)} for path in sorted(offsets.glob("*/*.wav"))]
        found = asb.evaluate(Offset(), clips, task=Direction, attacks="cw_inf", out=tmp_path, **SILENT)
        return found.cells[["clean_accuracy", "adversarial_accuracy"]].values.tolist()[0]

    assert accuracies(lambda folder: folder) == pytest.approx([1, 1 - REACHED])
    assert accuracies(lambda folder: "up")[0] == 0.5


class WithoutLoss(Task):
    declared = TaskDescription("first_word", "Hearing the first word.", (ACCURACY,), ACCURACY)

    def label(self, utterance):
        return utterance.text.split()[0]

    def predict(self, output):
        return [Decision(text.split()[0]) for text in self.model.decode(output)]


def test_a_task_without_a_loss_is_spared_the_attacks_that_need_one(here):
    found = asb.evaluate(Sign(), "clips.csv", task=WithoutLoss, attacks=["pgd", "random"], limit=4, **SILENT)
    assert set(found.cells["attack"]) == {"random"} and "defines none" in found.left_out[0]
    assert json.loads(found.cells["params"][0])["targeted"] is False and found.cells["clean_accuracy"][0] == 1


def test_a_task_cannot_be_ranked_by_a_measure_that_leaves_items_out():
    some = Measure("some", lambda attempt: None if attempt.label == "call" else 0)
    task = type("Partial", (WithoutLoss,), {"declared": replace(WithoutLoss.declared, ranks_by=some)})(None)
    with pytest.raises(asb.UserError, match="has to count every item"):
        task.measured("call", Decision("call"), Decision("do"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "ars"}, 'Did you mean "asr"'),
        ({"task": "my_task:Keywords"}, "Cannot import the task"),
        ({"task": Task}, "has to define label, predict"),
        ({"task": WithoutLoss(None)}, "not an object"),
        ({"task": type("Mine", (Direction,), {"declared": replace(Direction.declared, name="sv")})}, "another name"),
        ({"task": WithoutLoss, "targeted": True}, "Give target="),
        ({"measures": "lost"}, "module:name"),
        ({"measures": [len]}, "len is no measure"),
        ({"measures": [WER]}, "is built in"),
        ({"measures": [Measure("wer", bool)]}, "another name"),
        ({"measures": [Measure("prediction", bool)]}, "another name"),
        ({"measures": [Measure("Lost Words", bool)]}, "lower-case"),
        ({"measures": [Measure("lost", lambda label, answer: 0)]}, "one argument"),
        ({"measures": [Measure("lost", lambda a: 0, phrase="loses {:.1%}")]}, "needs one {}"),
        ({"measures": [Measure("lost", lambda a: 0), Measure("lost", lambda a: 1)]}, "Two measures"),
        ({"measures": [Measure("lost", lambda a: 0)], "gate.require": "clean_lost>=0.1"}, "counts errors"),
        ({"gate.require": "clean_lost<=0.1"}, "Unknown column"),
    ],
)
def test_a_faulty_task_or_measure_is_refused_before_any_work(here, options, message):
    with pytest.raises(asb.UserError, match=re.escape(message)):
        asb.evaluate(Sign(), "clips.csv", **options, **SILENT)


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        (Measure("lost", lambda attempt: 3), "gave 3, but has to give True, False or a share"),
        (Measure("lost", lambda attempt: float("nan")), "gave nan"),
        (Measure("lost", lambda attempt: 0.5, per="words"), "how many words it is out of"),
        (Measure("lost", lambda attempt: (0, len(attempt.decision.answer)), per="letters"), "label alone"),
        (Measure("lost", lambda attempt: attempt.right or None), "label alone"),
    ],
)
def test_a_count_that_would_make_a_wrong_figure_is_an_error(measure, message):
    right, wrong = Decision("go"), Decision("stop")
    with pytest.raises(asb.UserError, match=message):
        measure.of_item(Attempt("go", right, right, True), Attempt("go", wrong, right, False))
