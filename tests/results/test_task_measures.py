"""Each task is ranked, shown and compared by its own measures."""

import shlex

import numpy as np
import pytest
import soundfile

from asr_sr_bench.commands.main import bench
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.models.base import SpeakerModel
from tests.offsets import run, table

SV = ["models=mine", f"model.mine.type={__name__}:Product", "task=sv", "enrollment.names=up", "enrollment.speakers=1"]
SENTENCE = "red foxes chase a hen"


class Product(SpeakerModel):
    """Its score against the speaker "up" is in proportion to a clip's mean."""

    def embed(self, features):
        return 500 * features.values.sum(dim=1, keepdim=True) / features.lengths[:, None]

    def compare(self, embeddings, templates):
        return embeddings @ templates.T


@pytest.fixture(scope="module")
def claimants(tmp_path_factory):
    """One speaker with a mean of 0.002, and four imposters with one of -0.002."""
    root, generator = tmp_path_factory.mktemp("claimants"), np.random.default_rng(0)
    for speaker in ("up", "a", "b", "c", "d"):
        (root / speaker).mkdir()
        for index in range(10):
            noise = generator.normal(0, 0.05, 8000)
            samples = noise - noise.mean() + (0.002 if speaker == "up" else -0.002)
            soundfile.write(root / speaker / f"{index}.wav", samples, 16000)
    return root


class Constant(Defense):
    """Gives every clip the same mean, which the model takes for one speaker."""

    def __init__(self, level: float):
        super().__init__()
        self.level = level

    def forward(self, batch):
        return batch.with_values(0 * batch.values + self.level).masked()


def saying(offsets, tmp_path, answer):
    """Options for a program that gives one answer to eight recordings of `SENTENCE`."""
    rows = "".join(f"{path},{SENTENCE}\n" for path in sorted(offsets.glob("up/*.wav"))[:8])
    (tmp_path / "manifest.csv").write_text(f"path,text\n{rows}")
    command = f"model.command.command=sh -c {shlex.quote(f'printf {shlex.quote(answer)}')}"
    return [f"data.root={tmp_path / 'manifest.csv'}", "models=command", command, "attacks=none", "modes=adaptive"]


@pytest.mark.parametrize(("level", "flag"), [(-0.1, "rejects_everyone"), (0.1, "accepts_everyone")])
def test_a_verifier_that_gives_one_answer_is_flagged_and_has_no_place(claimants, tmp_path, level, flag):
    defense = ["defenses=[none,mine]", f"defense.mine.type={__name__}:Constant", f"defense.mine.level={level}"]
    attack = ["attacks=fgsm", "attack.fgsm.epsilon=0.01", "modes=non_adaptive", "enrollment.threshold=0"]
    attack.append("enrollment.through_defense=false")  # or the constant would enroll too, and always match
    bare, fixed = run(claimants, tmp_path, *SV, *defense, *attack, "save_report=true")
    assert (float(bare["adversarial_accuracy"]), float(fixed["adversarial_accuracy"]) > 0) == (0, True)
    assert flag in fixed["flags"] and flag not in bare["flags"]
    (verdict,) = tmp_path.glob("tables/verdict-*.md")
    assert "| 1 | none |" in verdict.read_text("utf-8") and "| – | mine |" in verdict.read_text("utf-8")


def test_the_terminal_shows_far_and_frr_under_attack_and_labels_the_clean_eer(claimants, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    run(claimants, tmp_path, *SV, "attacks=pgd", "attack.pgd.epsilon=0.01", "modes=adaptive")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    last = next(place for place, words in enumerate(lines) if words[:1] == ["attack"])
    assert lines[last - 2 : last] == [["clean"], ["clean", "attacked", "clean", "attacked", "calibration"]]
    assert lines[last][4:10] == ["FAR", "FAR", "FRR", "FRR", "success", "EER"]
    assert lines[last + 2][4:10] == ["0.0%", "100.0%", "0.0%", "100.0%", "100.0%", "0.0%"]


def test_recognisers_that_get_no_sentence_right_are_told_apart_by_wer(offsets, tmp_path):
    for name, answer in (("a", "red boxes chase a pen"), ("b", "no")):
        run(offsets, tmp_path / name, *saying(offsets, tmp_path, answer))
    assert bench([f"compare=[{tmp_path / 'b'},{tmp_path / 'a'}]", f"out={tmp_path / 'both'}"]) == 0
    assert {row["clean_accuracy"] for row in table(tmp_path / "both" / "results.csv")} == {"0.0"}
    *_, row = (tmp_path / "both/tables/which-to-use-wer.md").read_text("utf-8").splitlines()
    figures = [cell.split(" (")[0] for cell in row.strip("| ").split(" | ")]
    assert figures == ["On clean audio", "40.0%", "100.0%", "a: command", "+60.0", "a: command"]
    assert not list(tmp_path.glob("both/tables/paired-models-*"))  # which would judge the same lead again


@pytest.mark.parametrize(
    ("answer", "flagged"),
    [
        (f'{{"text": "{SENTENCE}"}}', True),
        (rf"\033[32m{SENTENCE}\033[0m", True),
        (f"[00:00:00.000 --> 00:00:02.000] {SENTENCE}", True),
        ("Red boxes chase a hen.", False),
    ],
)
def test_an_answer_that_holds_more_than_speech_is_flagged_and_shown(offsets, tmp_path, capsys, answer, flagged):
    (row,) = run(offsets, tmp_path / "out", *saying(offsets, tmp_path, answer))
    assert ("implausible_wer" in row["flags"]) == flagged
    assert (f"the reference is “{SENTENCE}” and the answer was" in " ".join(capsys.readouterr().out.split())) == flagged
