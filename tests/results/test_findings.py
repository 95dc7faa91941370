"""Findings: what they say of known cases, and what must hold of every view on made-up runs."""

import json
import random
import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
from scipy import stats

import asr_sr_bench as asb
from asr_sr_bench.commands.output import print_finished
from asr_sr_bench.report.build import write_report
from asr_sr_bench.report.card_files import write_card
from asr_sr_bench.results.card import make_card
from asr_sr_bench.results.cell import Cell, Traits
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.run import load_run
from asr_sr_bench.results.store import Store
from asr_sr_bench.studies.runner import Finished
from tests import offsets as toy
from tests.offsets import table
from tests.report.stores import Grid, right

QUICK = {"attacks": "none", "save_report": False, "save_audio": False, "wandb": {"mode": "disabled"}}
TEXT = "one two three four five six seven eight"
CONDITIONS = [("none", "none"), ("none", "noise"), ("none", "room"), ("random", "none"), ("pgd", "none")]


def made_up_run(out, draw):
    """One system in an audit's cells, with errors, missing results and ties, and as little as one clip or speaker."""
    task, clips = draw.choice(["csi_ne", "sv", "asr"]), draw.choice([1, 2, 6, 12, 40])
    speakers, store, cells = draw.choice([1, 3, 8]), Store(out), []
    items = {f"item{number}": "" for number in range(clips)}
    about = {item: {"speaker": f"s{number % speakers}"} for number, item in enumerate(items)}
    clean = [draw.random() < draw.choice([0, 0.2]) for _ in items]
    rates = [draw.choice([0, 0.3, 0.3, 1]) for _ in range(2)]
    for attack, channel in [CONDITIONS[0], *draw.sample(CONDITIONS[1:], draw.randint(1, 4))]:
        rate, broken, budget = draw.choice(rates), draw.choice([0, 0, 0.2, 1]), attack != "none"
        traits = Traits("gradients", "ε = 0.002" if budget else None, 0.002 if budget else None, direct=True)
        cell = Cell(
            "net", task, attack, "none", "adaptive", {}, attack + channel, items, (), traits, channel, "", about
        )
        records = {}
        for number, item in enumerate(items):
            wrong = clean[number] or (
                (budget or channel != "none") and random.Random(f"{rate} {number}").random() < rate
            )
            records[item] = made_up_record(task, number, clean[number], wrong)
            if cells and draw.random() < broken:
                records[item] = {"id": f"u{number}", "error": "out of memory"}
            if cells and draw.random() < 0.05:
                del records[item]
        store.put(cell.table, records)
        cells.append(cell)
    store.write_grid(cells)
    return load_run(out)


def made_up_record(task, number, clean, wrong):
    label = {"asr": TEXT, "sv": ["ann", "-1"][number % 2], "csi_ne": ["ann", "bob", "cy"][number % 3]}[task]
    other = {"asr": "one two", "sv": ["-1", "ann"][number % 2], "csi_ne": "dee"}[task]
    record = {"id": f"u{number}", "label": label, "clean_prediction": other if clean else label}
    record |= {"prediction": other if wrong else label, "clean_correct": 1.0 - clean, "correct": 1.0 - wrong}
    record["success"] = float(wrong)
    if task == "asr":
        record |= {"words": 8, "clean_word_errors": 6 * clean, "word_errors": 6 * wrong}
    if task == "sv":
        kind = "far" if label == "-1" else "frr"
        record |= {f"clean_{kind}": float(clean), f"adversarial_{kind}": float(wrong)}
    return record


def plain(html):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", re.sub(r"<style.*?</style>", "", html, flags=re.S))).split())


def rise_in_errors(result, measure):
    pairs = [(measure.errors(r, "clean"), measure.errors(r, "adversarial"), measure.size(r)) for r in result.judged]
    counted = [pair for pair in pairs if None not in pair]
    return sum(after - before for before, after, _ in counted) / sum(size for *_, size in counted) if counted else -1


@pytest.mark.parametrize("seed", range(16))
def test_every_view_gives_the_same_figures_and_leads_with_the_worst(tmp_path, seed, capsys, monkeypatch):
    monkeypatch.setattr("asr_sr_bench.report.drawing.png", lambda *_: b"")
    run = made_up_run(tmp_path, random.Random(seed))
    run.write_tables()
    report = write_report(run)
    write_card(make_card(run), tmp_path)
    print_finished(Finished(run, report=report), compared=False)
    views = {name: plain((tmp_path / name).read_text("utf-8")) for name in ("report.html", "card.html")}
    views["card.md"] = (tmp_path / "card.md").read_text("utf-8").replace("\\", "")
    views["terminal"] = " ".join(capsys.readouterr().out.split())
    views["notebook"] = plain(asb.load_run(tmp_path)._repr_html_())
    stored = json.loads((tmp_path / "findings.json").read_text("utf-8"))
    card = json.loads((tmp_path / "card.json").read_text("utf-8"))

    assert stored["summary"] == card["summary"] != []
    for name, text in views.items():
        assert [sentence for sentence in stored["summary"] if sentence not in text] == [], name

    on_card = {figure["id"]: figure for figures in card["parts"].values() for figure in figures}
    for finding in (finding for finding in stored["findings"] if finding["estimate"] and finding["column"]):
        (row,) = (r for r in table(tmp_path / "results.csv") if finding["where"].items() <= r.items())
        figure, column = finding["estimate"], finding["column"]
        bounds = [float(row[name]) if row.get(name) else None for name in (f"{column}_low", f"{column}_high")]
        assert [figure["value"], figure["low"], figure["high"]] == [float(row[column]), *bounds]
        assert figure.items() <= on_card[finding["id"]].items()
        for name in ("report.html", "card.html", "card.md", "terminal"):
            assert f"{figure['value']:.1%}" in views[name], name

    for row in table(tmp_path / "results.csv"):
        lows = [name for name in row if name.endswith("_low") and row[name]]
        assert [name for name in lows if float(row[name]) >= float(row[name.replace("_low", "_high")])] == []

    harms = [
        (rise_in_errors(result, measure), result.cell.name, measure.name)
        for result in run.results[1:]
        for measure in result.cell.declared.shown
        if result.has_figures
    ]
    if harms and max(harms)[0] >= 0.1:
        worst = run.findings[0]
        assert (worst.harm, stored["summary"][0]) == (pytest.approx(max(harms)[0]), worst.brief)
    unfinished = any(result.missing for result in run.results)
    assert unfinished == any("ended in an error" in line or "have not run" in line for line in stored["summary"])


def test_an_attack_that_errs_hides_neither_the_others_worst_case_nor_itself(tmp_path):
    run = Grid(tmp_path).add([None] * 20, "fakebob").add(right(9), "pgd").add(right(0), "auto").run()
    assert "(auto, ε = 0.002), net names the right speaker for 0% of the clips" in run.summary[0]
    assert "(fakebob, ε = 0.002), 20 of 20 clips ended in an error" in run.summary[-1]
    (verdict,) = run.verdicts
    assert "has 0.0% accuracy. fakebob (adaptive) mostly ended in errors" in verdict.headline


@pytest.mark.parametrize(("lost", "is_sure"), [(4, False), (5, True)])
def test_a_rise_that_passes_the_test_is_sure_only_if_its_own_interval_leaves_out_zero(tmp_path, lost, is_sure):
    run = Grid(tmp_path).add(right(40 - lost, 40)).run()
    ((effect,),) = run.effects.values()
    assert effect.comparison.worse and effect.comparison.p_value == pytest.approx(0.5**lost / 2)  # McNemar's mid-p
    variance = stats.sem([1] * lost + [0] * (40 - lost)) ** 2 + 1 / 40**2  # with one error more
    low = lost / 40 - stats.t.ppf(0.975, 39) * variance**0.5
    assert effect.rise.estimate.low == pytest.approx(low)
    assert run.findings[0].is_sure == (low > 0) == is_sure
    assert ("clearly worse" in run.summary[0], "could be chance" in run.summary[0]) == (is_sure, not is_sure)


def test_a_sample_makes_no_rise_sure_whose_interval_over_the_whole_list_holds_zero(tmp_path):
    ((sampled,),) = Grid(tmp_path).add(right(30, 40), "none", channel="noise").run().effects.values()
    whole = replace(sampled, clean=Estimate(0.9, 0.8, 0.95, 900), heard=Estimate(0.75, 0.6, 0.85, 900))
    assert sampled.rise.is_sure and whole.rise.estimate.low < 0 and not whole.rise.is_sure


def test_on_made_up_runs_every_sure_finding_has_an_interval_above_zero(tmp_path):
    lows = []
    for seed in range(40):
        run = made_up_run(tmp_path / str(seed), random.Random(seed))
        rises = {(each.result.cell.name, each.measure): each.rise for own in run.effects.values() for each in own}
        lows += [rises[finding.cell, finding.measure].estimate.low for finding in run.findings if finding.is_sure]
    assert len(lows) > 10 and min(lows) > 0


def printed(run, capsys):
    """The lines under "In short", and all that the terminal shows after them."""
    print_finished(Finished(run, report=write_report(run)), compared=False)
    short, rest = capsys.readouterr().out.split("In short\n")[1].split("\n\n", 1)
    return short.splitlines(), " ".join(rest.split())


def test_the_terminal_opens_with_the_model_to_use_and_the_worst_in_a_few_sentences(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("asr_sr_bench.report.drawing.png", lambda *_: b"")
    grid = Grid(tmp_path).add(right(0), "auto", model="plain").add(right(17), "auto", model="hard")
    grid.add(right(1), "auto", "qt", model="plain").add(right(14), "auto", "qt", "non_adaptive", model="plain")
    grid.add(right(16), "auto", "qt", model="hard")
    short, rest = printed(grid.run(), capsys)
    attacker = "Against an attacker who has the model (auto, ε = 0.002)"
    assert short == [
        "Against attacks within ε = 0.002, use hard: it names the right speaker for 85% of the clips.",
        "On clean audio, no model is shown to be the best.",
        f"{attacker}, plain names the right speaker for 0% of the clips, clearly worse than 100% on clean audio.",
        f"{attacker}, plain with qt names the right speaker for 5% of the clips, clearly worse than 100% on clean "
        "audio. An attacker who does not adapt to it gets only as far as 70%.",
        "The tables show weaknesses of hard with qt and hard too.",
    ]
    assert "names the right speaker" not in rest and "the system has" not in rest


def test_a_summary_gives_the_clean_figure_that_its_worst_finding_does_not(tmp_path):
    rows = [{"label": "-1", "clean_far": 0.0, "adversarial_far": 1.0}, {"clean_frr": 1.0, "adversarial_frr": 1.0}]
    run = Grid(tmp_path).add([0] * 20, task="sv", clean=[1, 0] * 10, columns=lambda row: rows[row % 2]).run()
    assert "net accepts 100% of imposters, clearly worse than 0% on clean audio." in run.summary[0]
    assert run.summary[1:] == ["On clean audio, net rejects 100% of true speakers."]


def test_which_defense_to_use_comes_first_and_the_verdict_does_not_repeat_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("asr_sr_bench.report.drawing.png", lambda *_: b"")
    short, rest = printed(Grid(tmp_path).add(right(0)).add(right(9), defense="qt").run(), capsys)
    assert short[0] == "For net against attacks within ε = 0.002, “qt” does clearly better than going without."
    assert "net names the right speaker for 0% of the clips" in short[1]
    assert "Verdict: net" in rest and "clearly better" not in rest


def tone_clips(count):
    tone = np.sin(np.arange(4000) * 2 * np.pi * 1000 / 16000) / 10
    return [{"audio": tone[: 3200 + 16 * number], "text": TEXT} for number in range(count)]


def test_two_recognisers_end_in_which_to_use_under_each_condition(capsys):
    def hears(in_quiet, in_noise):
        def hear(clip):
            is_noisy = np.std(clip[16:] - clip[:-16]) > 0.01
            return " ".join(TEXT.split()[: in_noise if is_noisy else in_quiet])

        return asb.Transcriber(hear)

    models = {"studio": hears(8, 2), "street": hears(6, 6)}
    run = asb.evaluate(models, tone_clips(12), channels=["none", "noise"], **QUICK)
    assert run.summary[:2] == [
        "In noise at 10 dB, use street: it gets 25% of the words wrong.",
        "On clean audio, use studio: it gets 0% of the words wrong.",
    ]
    choices = [finding.sentence for finding in run.findings if finding.kind == "choice"]
    assert choices[1] == "In noise at 10 dB, use street: it gets 25% of the words wrong, against 75% for studio."
    few = asb.evaluate(models, tone_clips(3), channels=["none", "noise"], **QUICK)
    assert "no model is shown to be the best" in few.summary[0]
    assert "attack" not in " ".join(run.summary)


def test_an_attack_through_a_channel_leads_with_its_success(offsets, tmp_path, capsys):
    toy.run(
        offsets, tmp_path, "attacks=fgsm", "attack.fgsm.epsilon=0.01", "channels=echo", "modes=adaptive", "limit=10"
    )
    first = capsys.readouterr().out.split("In short\n")[1].splitlines()[0]
    assert first.startswith(
        "With an echo against an attacker who has the model (fgsm, ε = 0.01), offset names the right"
    )
    assert "for 0% of the clips" in first and "The channel alone gives 100%." in first
