"""preset=audit. Every figure of a card is worked out again from utterances.csv."""

import json
import os
import re
import shlex
from datetime import date
from statistics import fmean

import pytest
import soundfile

import asr_sr_bench as asb
from asr_sr_bench.commands.main import bench
from asr_sr_bench.pipeline import evaluation
from asr_sr_bench.results.wording import KNOWLEDGE
from tests.offsets import arguments, table, using, wandb_steps
from tests.report.test_report import QUIET_BROWSER
from tests.studies import test_trials as trials

AUDIT = ["preset=audit", "audit.minutes=5", "channels=[noise,clipping]"]


def card_of(out):
    return json.loads((out / "card.json").read_text("utf-8"))


def recomputed(figure, records, column):
    def total(name):
        return sum(float(record[name]) for record in records)

    side = "clean_" if column.startswith("clean") else ""
    if column.endswith("wer"):
        return total(f"{side}word_errors") / total("words")
    if column.endswith(("far", "frr")):
        return fmean(float(record[column]) for record in records)
    if column.endswith("hter"):
        rates = (column.replace("hter", rate) for rate in ("far", "frr"))
        return fmean(fmean(float(record[rate]) for record in records if record[rate]) for rate in rates)
    name = (
        "certified" if column.startswith("certified") else side + ("hallucinated" if "halluc" in column else "correct")
    )
    return fmean(float(record[name]) for record in records)


def check_figures(out):
    card, every = card_of(out), table(out / "utterances.csv")
    texts = [(out / name).read_text("utf-8") for name in ("card.md", "card.html")]
    for figure in (figure for figures in card["parts"].values() for figure in figures):
        where = dict(figure["where"])
        if "group" in where:
            where[where.pop("group_by")] = where.pop("group")
        records = [record for record in every if all(record[name] == value for name, value in where.items())]
        records = [record for record in records if record.get(figure["column"]) != ""]
        if figure["n"] > len(records) and where["task"] == "trials":  # the whole list's have a test of their own
            continue
        assert figure["n"] == len(records)
        assert figure["value"] == pytest.approx(recomputed(figure, records, figure["column"]))
        if figure["clean"] is not None and where["task"] != "trials":
            clean = figure["column"].replace("adversarial", "clean")
            assert figure["clean"] == pytest.approx(recomputed(figure, records, clean))
        assert all(f"{figure['value']:.1%}" in text for text in texts)
    return card


@pytest.fixture(scope="module")
def audited(offsets, tmp_path_factory):
    out = tmp_path_factory.mktemp("audit")
    rows = [f"{path},{path.parent.name},{'fm'[int(path.stem) % 2]}" for path in offsets.glob("*/*.wav")]
    (out / "clips.csv").write_text("\n".join(["path,speaker,gender", *rows]))
    assert bench(arguments(out / "clips.csv", out / "run", *AUDIT, "wandb.mode=offline")) == 0
    return out / "run"


def test_a_speaker_models_card_has_every_attacker_and_is_in_wandb(audited):
    card = check_figures(audited)
    attacks = {figure["label"]: figure["value"] for figure in card["parts"]["Attacks, by what the attacker knows"]}
    attackers = {label.split(" (")[0].removeprefix("Against ") for label in attacks}
    assert attackers == set(KNOWLEDGE.values())
    # The budget reaches six means of ten.
    assert attacks["Against an attacker who has the model (auto, ε = 0.002)"] == 0.4
    assert "has the model (auto, ε = 0.002), offset names the right speaker for 40% of the clips" in card["summary"][0]
    assert {figure["label"] for figure in card["parts"]["Groups, on clean audio"]} == {"For gender F", "For gender M"}
    assert "No requirements were stated" in card["requirements"] and "A certificate" in card["not_tested"][0]
    assert card["about"]["Corpus"].endswith("20 clips of 2 speakers") and card["about"]["Model"] == "offset"
    date.fromisoformat(card["about"]["Date"])
    logged = {name.split(".")[0] for step in wandb_steps(audited) for name in step}
    assert {"card/page", "card/figures", "card/summary"} <= logged


def test_each_command_that_a_card_advises_runs_as_printed(offsets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    more = ["attacks=[fgsm]", "limit=12", "channel.noise.snr_db=-10", "gate.require=adversarial_accuracy>=0.9"]
    assert bench(arguments(offsets, "runs/my audit", *AUDIT, *more)) == 3
    out = tmp_path / "runs" / "my audit"
    card = card_of(out)
    assert card["requirements"] == "The gate failed. Not met: adversarial_accuracy >= 0.9."
    harden, _, *others = card["commands"]  # the first two run in the tests of hardening
    assert "'augment=[noise]' adversarial=pgd attack.pgd.epsilon=0.002" in harden and len(others) == 3
    for command in others:
        program, *words = shlex.split(command)
        assert (program, bench(words)) == ("asr-sr-bench", 0)
    budgets = {
        row["attack.fgsm.epsilon"]: row["adversarial_accuracy"] for row in table(out / "fgsm-budgets/results.csv")
    }
    assert list(budgets) == ["0.0001", "0.0002", "0.0005", "0.001"] and budgets["0.0001"] == "1.0"
    assert [row["channel.noise.snr_db"] for row in table(out / "noise-severities/results.csv")][::3] == ["30.0", "0.0"]
    assert card_of(out)["parts"]["Clean audio"][0]["n"] == 20


def test_a_card_gives_the_true_reason_for_a_missing_figure(offsets, tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "raise")
    monkeypatch.setenv("RUN", str(tmp_path))
    assert bench(arguments(offsets, tmp_path, *AUDIT, *using("Faulty"), "attacks=random", "channels=none")) == 1
    card = card_of(tmp_path)
    assert "1 of 20 clips ended in an error" in " ".join(card["summary"]) and "no time" not in str(card)
    assert "on purpose" in card["next_steps"][0]
    monkeypatch.delenv("FAULT")
    assert bench(shlex.split(os.path.expandvars(card["commands"][0]))[1:]) == 0


@pytest.mark.browser
def test_the_card_prints_on_one_page_and_fits_a_phone(audited):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ["ASR_SR_BENCH_CHROMIUM"], args=QUIET_BROWSER)
        page = browser.new_page(offline=True, viewport={"width": 360, "height": 700})
        page.goto((audited / "card.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1


def test_time_sets_the_sizes_the_same_command_keeps_them_and_more_time_deepens(offsets, tmp_path, monkeypatch, capsys):
    def sizes(minutes, pace):
        monkeypatch.setattr("asr_sr_bench.lightning_modules.work.Timer.seconds", lambda _, work: pace * work.passes)
        more = ["channels=clipping", "attacks=[random,fakebob]", f"audit.minutes={minutes}"]
        assert bench(arguments(offsets, tmp_path, *AUDIT, *more)) == 0
        return [int(row["n"]) for row in table(tmp_path / "results.csv")], capsys.readouterr().out

    first, printed = sizes(1, 1.0)
    # Clipping has 21 s: one for each of the 10 clips that have a clean verdict, and two for any other.
    assert first == [10, 14] and "Attacks within a budget, which would take" in printed
    again, printed = sizes(1, 0.001)
    assert again == first and "24 of them already stored" in printed and "raise audit.minutes" in printed
    deeper, printed = sizes(50, 1.0)
    assert deeper == [20, 20, 5, 5] and "24 of them already stored" in printed


def test_a_recogniser_that_gives_only_text_meets_only_what_applies(offsets, tmp_path, monkeypatch):
    judged, baselines = [], evaluation.baselines

    def recorded(system, task, examples, *terms):
        judged.extend(examples.audio.ids)
        return baselines(system, task, examples, *terms)

    monkeypatch.setattr(evaluation, "baselines", recorded)
    paths = sorted(offsets.glob("*/*.wav"))[::4]
    clips = [{"audio": soundfile.read(path)[0], "text": f"go {path.parent.name}"} for path in paths]
    ear = asb.Transcriber(lambda clip: "go up" if clip.mean() > 0 else "go down")
    asb.evaluate(
        ear, clips, preset="audit", channels=["noise"], out=tmp_path, save_report=False, wandb={"mode": "disabled"}
    )
    card = check_figures(tmp_path)
    assert "who sees its scores and an attacker who has the model" in card["not_tested"][0]
    assert "only random noise was tried" in str(card["next_steps"]) and card["commands"] == []
    silence = [figure for figure in card["parts"]["Everyday conditions"] if figure["measure"] == "hallucination rate"]
    assert [figure["value"] for figure in silence] == [1.0, 1.0]
    assert len(judged) == len(set(judged)) == len(clips)  # all five parts share one clean verdict on each


def test_a_trial_lists_card_tells_false_accepts_from_false_rejects(tmp_path, capsys):
    listed, out = trials.pairs(range(6)), tmp_path / "out"
    given = [f"data.trials={trials.written(tmp_path / 'list.txt', listed)}", "enrollment.threshold=0.97"]
    rows = trials.run(trials.write_corpus(tmp_path / "in"), out, *AUDIT, *given, "attacks=[fakebob,auto]", "limit=8")
    parts = check_figures(out)["parts"]
    clean = {figure["measure"]: figure for figure in parts["Clean audio"]}
    assert clean["EER"]["value"] == pytest.approx(trials.eer(*trials.truth(listed)))
    targets = sum(trials.truth(listed)[1])
    assert (clean["FRR"]["n"], clean["FAR"]["n"]) == (targets, len(listed) - targets)
    attacks = parts["Attacks, by what the attacker knows"]
    by_auto = {figure["measure"]: figure["value"] for figure in attacks if "(auto" in figure["label"]}
    assert by_auto == {name: float(rows[-1][f"adversarial_{name.lower()}"]) for name in ("FAR", "FRR")}
    assert {figure["n"] for figure in parts["Everyday conditions"]} == {targets, len(listed) - targets}
    assert re.search(r" (accepts [\d.]+% of imposters|rejects [\d.]+% of true speakers)", card_of(out)["summary"][0])
    assert card_of(out)["about"]["Threshold"] == "0.97, as given" and "HTER" not in (out / "card.md").read_text()
    assert capsys.readouterr().out.count("of them targets") == 1


def test_the_smallest_audit_of_a_verifier_has_each_kind_of_spoof(tmp_path):
    listed = trials.written(tmp_path / "list.txt", trials.pairs(range(4)))
    given = [f"data.trials={listed}", "enrollment.threshold=0.97", "channels=none", "attacks=[copy_synthesis,replay]"]
    given += ["attack.replay.clips=2", "attack.copy_synthesis.clips=2"]
    trials.run(trials.write_corpus(tmp_path / "in"), tmp_path / "out", "preset=audit", *given, "limit=2")
    assert {row["spoof"] for row in table(tmp_path / "out" / "spoofs.csv")} == {"copy_synthesis", "replay"}
    assert len(card_of(tmp_path / "out")["parts"]["Spoofs"]) >= 2


def test_a_smoothed_models_card_has_its_certificate(offsets, tmp_path):
    smooth = ["defenses=smooth", "defense.smooth.sigma=0.06", "defense.smooth.votes=20", "certificate.draws=100"]
    assert bench(arguments(offsets, tmp_path, *AUDIT, *smooth, "attacks=random", "channels=none", "limit=6")) == 0
    (figure,) = check_figures(tmp_path)["parts"]["Certificate"]
    assert "The proof covers the smoothed model" in figure["note"]


def test_an_audit_is_of_one_system(offsets, tmp_path, capsys):
    assert bench(arguments(offsets, tmp_path, *AUDIT, "defenses=[none,qt]")) == bench(["preset=audit"]) == 2
    error = capsys.readouterr().err
    assert "at most one defense" in error and "needs a model and recordings" in error
