"""Countermeasures, verifiers and tandems on spoofs whose fate is known."""

import pandas
import pytest
import soundfile
import torch

from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.errors import UserError
from asr_sr_bench.results.anonymous import Anonymiser
from asr_sr_bench.results.card import make_card
from asr_sr_bench.results.examples.failures import examples
from asr_sr_bench.results.run import load_run
from tests import spoofs
from tests.spoofs import PITCHES, clips, detect, verify

NO_CHECKS = {"check_clips": 0}


def by_kind(run, column, **where):
    rows = pandas.read_csv(run.out / "spoofs.csv")
    for name, value in where.items():
        rows = rows[rows[name] == value]
    return dict(zip(rows["spoof"], rows[column], strict=True))


def findings(run, kind):
    return [finding for finding in run.findings if finding.kind == kind]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return detect(tmp_path_factory.mktemp("alone"), clips(("crude", "fine")), group_by="voice", save_report=True)


@pytest.fixture(scope="module")
def tandem(tmp_path_factory):
    return verify(tmp_path_factory.mktemp("tandem"), clips(("crude", "vague")), guarded=True, limit=12)


def test_a_countermeasure_is_judged_by_its_worst_kind_of_spoof(alone):
    (row,) = alone.cells.to_dict("records")
    assert (row["task"], row["bpcer"], row["apcer"], row["apcer_kind"]) == ("spoof", 0, 1, "fine")
    assert (row["pooled_apcer"], row["adversarial_hter"]) == (0.5, 0.25)
    assert by_kind(alone, "apcer") == {"crude": 0, "fine": 1} and by_kind(alone, "eer")["crude"] == 0
    assert row["bpcer_high"] == pytest.approx(0.3244, abs=1e-4)  # Wilson's for none of 8 speakers, and not of 32 clips
    assert alone.groups["apcer"].tolist() == [1, 1] and alone.groups["bpcer"].tolist() == [0, 0]
    assert alone.findings[0].is_weakness and "accepts 100% of the fine spoofs" in alone.findings[0].sentence
    assert "rejects 0% of bona fide speech" in alone.findings[0].sentence
    assert "The worst kind of spoof" in (alone.out / "report.html").read_text()
    example = next(examples(alone))
    assert (example.finding, [clip.title for clip in example.clips]) == (alone.findings[0].id, ["The spoof"])
    assert {row.spoof for row in read_corpus(alone.out / "failures.jsonl")} == {"fine"}  # so a replay knows them


def test_the_kinds_of_spoof_stay_private_and_their_figures_do_not_change(alone, tmp_path):
    hidden = Anonymiser({}).run(load_run(alone.out), tmp_path)
    assert "fine" not in repr([hidden.findings, hidden.results[0].spoof_rows, hidden.results[0].records])
    assert [finding.estimate.value for finding in findings(hidden, "spoof")] == [1, 0]


def test_the_threshold_is_set_on_other_speakers_and_the_limit_is_shared(tmp_path):
    run = detect(tmp_path, clips(("crude", "fine"), each=8), threshold=None, limit=16, spoofing=NO_CHECKS)
    tested = run.utterances
    assert tested["label"].value_counts().to_dict() == {"bonafide": 8, "(spoof) crude": 4, "(spoof) fine": 4}
    others = [
        row for row in clips(("crude", "fine"), each=8) if row["speaker"] not in set(tested["speaker"].astype(str))
    ]
    scores = [spoofs.breathiness(torch.tensor(row["audio"])[None]).item() for row in others if "real" in row["id"]]
    assert len(scores) == 24 and tested["threshold"][0] == pytest.approx(min(scores), abs=1e-4)


def test_a_gradient_attack_moves_both_classes_across_the_threshold(tmp_path):
    attack = {"attacks": "pgd", "attack": {"pgd": {"epsilon": 0.2, "steps": 10}}}
    (row,) = detect(tmp_path, clips(("crude",), 1), limit=4, spoofing=NO_CHECKS, **attack).cells.to_dict("records")
    assert (row["clean_apcer"], row["apcer"], row["clean_eer"]) == (0, 1, 0)


def test_a_refused_spoof_is_rejected_and_far_counts_no_spoof(tandem):
    assert by_kind(tandem, "iapar", defense="none") == {"crude": 1, "vague": 0}
    assert by_kind(tandem, "iapar", defense="breath") == {"crude": 0, "vague": 0}
    assert by_kind(tandem, "iapar_n", defense="none") == {"crude": 128, "vague": 128}  # the list, and not the sample
    bare, guarded = tandem.cells.to_dict("records")
    assert (bare["iapar"], bare["pooled_iapar"], bare["clean_far"], bare["eer"]) == (1, 0.5, 0, 0)
    assert (guarded["clean_frr"], guarded["spf_eer"], guarded["min_a_dcf"]) == (0, 0, 0)
    assert guarded["clean_refused"] == 0  # a refused spoof is no false alarm
    assert bare["actual_a_dcf"] == pytest.approx(0.5 * 0.5 / 0.595)
    refused = tandem.utterances.query("defense == 'breath'").groupby("label")["clean_refused"].mean()
    assert (refused["(spoof) crude"], refused["(spoof) vague"], refused["-1"]) == (1, 0, 0)


def test_the_gate_compares_each_kind_and_names_the_one_that_breaks_a_limit(tmp_path):
    def deaf_to_the_other_tone(audio):
        return spoofs.strengths(audio, spoofs.PITCHES)

    data = clips(("crude", "vague"))
    baseline = verify(tmp_path / "before", data, limit=3)
    gate = {"baseline": baseline.out, "require": ["iapar<=50%"]}
    run = verify(tmp_path / "after", data, model=deaf_to_the_other_tone, limit=3, gate=gate)
    worse, hidden = run.gate, Anonymiser({}).run(run, tmp_path)
    assert "IAPAR of vague" in worse.sentence and "IAPAR of #" in hidden.gate.sentence
    assert "vague" not in repr([hidden.gate, make_card(hidden)])
    outcomes = {check.name.removesuffix(" is no worse"): check.outcome for check in worse.checks}
    assert outcomes["clean IAPAR of vague"] == outcomes["iapar <= 50%"] == "failed"
    assert outcomes["clean IAPAR of crude"] == outcomes["clean FAR"] == "passed"
    assert "iapar is 100%, for crude" in worse.summary


def test_a_spoof_never_enrolls_or_counts_as_its_speaker(tmp_path):
    run = verify(tmp_path, clips(("vague",)), task="csi_e", enrollment={"utterances": 2, "speakers": 8})
    assert run.utterances["id"].str.contains("real").all() and run.cells["clean_accuracy"][0] == 1


def test_a_sound_detector_on_a_fair_corpus_raises_no_flag(alone):
    assert not findings(alone, "check") and not alone.cells["flags"][0]


def test_a_detector_that_listens_to_silence_is_found_out(tmp_path):
    run = detect(tmp_path, clips(("fine",), 2, silence=1600), lambda audio: -audio[:, :800].std(dim=1), -0.01)
    assert run.cells["eer"][0] == 0 and {"shortcut", "telling_corpus"} <= set(run.cells["flags"][0].split())
    said = " ".join(finding.sentence for finding in findings(run, "check"))
    assert "The leading silence alone tells these spoofs from bona fide clips, at an EER of 0%" in said
    assert "rejects 100% of them" in said and "When the spoofs are within the silence of bona fide clips" in said


def test_a_detector_that_goes_by_loudness_is_found_out(tmp_path):
    run = detect(tmp_path, clips(("crude",), 2), lambda audio: spoofs.strengths(audio, [spoofs.BREATH]), 0.01)
    assert "when the bona fide clips are 20 dB quieter" in [finding.condition for finding in findings(run, "check")]


def test_a_reversed_score_is_flagged_and_left_as_it_is(tmp_path):
    run = detect(tmp_path, clips(("crude",), 1), lambda audio: -spoofs.breathiness(audio), 1.5, spoofing=NO_CHECKS)
    assert run.cells["eer"][0] == 1 and "reversed_score" in run.cells["flags"][0]


def test_a_corpus_without_spoofs_is_refused_with_the_way_out(tmp_path):
    with pytest.raises(UserError, match=r"has no spoof to test.*copy_synthesis"):
        detect(tmp_path, clips(()))


def test_a_list_of_asvspoofs_is_judged_with_its_enrollments(tmp_path):
    enrollments, trials = {}, []
    for row in clips(("crude",), 2):
        soundfile.write(tmp_path / f"{row['id']}.flac", row["audio"], 16000)
        if row["id"].endswith("real-0"):
            enrollments[row["speaker"]] = row["id"]
        elif row["spoof"] == "bonafide":
            trials += [f"{name} {row['id']} bonafide {'non' * (str(name) != row['speaker'])}target" for name in PITCHES]
        else:
            trials.append(f"{row['speaker']} {row['id']} A07 spoof")
    (tmp_path / "trials.txt").write_text("\n".join(trials))
    (tmp_path / "enroll.txt").write_text("\n".join(map(" ".join, enrollments.items())))
    lists = {"data.trials": tmp_path / "trials.txt", "data.enrollments": tmp_path / "enroll.txt"}
    (row,) = verify(tmp_path / "out", tmp_path, limit=3, **lists).cells.to_dict("records")
    assert (row["list_frr_n"], row["list_far_n"], row["clean_far"], row["iapar"], row["iapar_kind"]) == (
        8,
        56,
        0,
        1,
        "A07",
    )
