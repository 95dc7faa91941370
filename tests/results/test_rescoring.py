"""A stored run gives today's scores from its transcripts."""

import json
from typing import ClassVar

import pytest

from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.results import store as store_module
from asr_sr_bench.results.cell import Cell, Traits
from asr_sr_bench.results.run import load_run
from asr_sr_bench.results.store import Store
from tests.offsets import run

WRONG = {
    "clean_correct": 0.0,
    "correct": 0.0,
    "success": 1.0,
    "words": 6.0,
    "clean_word_errors": 4.0,
    "word_errors": 6.0,
}
STYLED = {
    "label": "i am sure he will not",
    "clean_prediction": "I'm sure he won't",
    "prediction": "Um, I'm sure he went",
}
RIGHT = {
    "clean_correct": 1.0,
    "correct": 1.0,
    "success": 0.0,
    "words": 2.0,
    "clean_word_errors": 0.0,
    "word_errors": 0.0,
}


def stored(out, record, params=None, task="asr", attack="none", part="t1.json", **traits):
    """A folder with one record, as store format 2 wrote it. Format 1 had no "t" in a part's name."""
    cell = Cell("m", task, attack, "none", "adaptive", params or {}, "key", {"item": ""}, traits=Traits(**traits))
    Store(out).write_grid([cell])
    (out / "store/format.json").write_text('{"format": 2}')
    (out / "store" / cell.table).mkdir(parents=True)
    (out / "store" / cell.table / part).write_text(json.dumps({"item": {"id": "clip", "target": None, **record}}))
    return cell


def opened(out, *arguments, **options):
    cell = stored(out, *arguments, **options)
    (record,) = Store(out).records(cell)
    assert bool(Store(out).pending(cell)) == ("outdated" in record)
    return record


def files(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


@pytest.mark.parametrize("part", ["t1.json", "1.json"])
def test_opening_gives_todays_scores_and_writes_nothing(tmp_path, part):
    stored(tmp_path, STYLED | WRONG, part=part)
    before = files(tmp_path)
    row = load_run(tmp_path).results[0].row
    assert (row["clean_wer"], row["adversarial_wer"], row["adversarial_leaderboard_wer"]) == (0, 2 / 6, 2 / 6)
    assert (row["clean_cer"], row["clean_accuracy"], row["success_rate"], row["flags"]) == (0, 1, 0, "")
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("changes", "params", "success"),
    [
        ({}, {"wer_threshold": 0.3}, 1),
        ({"target": "I am sure he went"}, {"targeted": True}, 1),
        ({"target": "I am sure he left"}, {"targeted": True}, 0),
        ({"prediction": "[BLANK_AUDIO]"}, {"silence": True}, 1),
        ({"prediction": "no"}, {"silence": True}, 0),
    ],
)
def test_success_is_judged_by_the_cells_own_aim(tmp_path, changes, params, success):
    assert opened(tmp_path, STYLED | WRONG | changes, params)["success"] == success


def test_a_mark_for_no_speech_is_no_longer_a_hallucination(tmp_path):
    record = {
        "label": "",
        "clean_prediction": "go on",
        "prediction": "[BLANK_AUDIO]",
        "clean_correct": 1.0,
        "success": 1.0,
    }
    record |= {"clean_hallucinated": 0.0, "hallucinated": 1.0, "added_words": 2.0, "cut_off": 1.0}
    today = {"hallucinated": 0, "added_words": 0, "success": 0, "correct": 1}
    assert opened(tmp_path, record, task="hallucination").items() >= (record | today).items()


def test_a_segment_that_is_not_to_be_scored_is_set_aside(tmp_path):
    record = opened(tmp_path, STYLED | WRONG | {"label": "ignore_time_segment_in_scoring"})
    assert record["set_aside"] and "success" not in record


@pytest.mark.parametrize(("attack", "outdated"), [("kenansville", True), ("pgd", False)])
def test_an_attack_that_may_have_stopped_at_a_spelling_is_outdated(tmp_path, attack, outdated):
    record = opened(tmp_path, STYLED | WRONG | {"queries": 9}, attack=attack)
    assert (record["success"], "outdated" in record) == (0, outdated)


@pytest.mark.parametrize(
    ("record", "params", "outdated"),
    [
        (STYLED | WRONG, {"channel_draws": 3}, True),
        (STYLED | WRONG, {"judge_draws": 10}, True),
        (STYLED | WRONG, {"judge_draws": 10, "language": "de"}, False),
        (STYLED | WRONG | {"prediction": "[BLANK_AUDIO]"}, {"judge_draws": 10, "language": "de"}, True),
        (RIGHT | {"label": "go on", "clean_prediction": "Go on.", "prediction": "go on"}, {"judge_draws": 10}, False),
        (RIGHT | {"label": "<5 mg", "clean_prediction": "<5 mg", "prediction": ">5 mg"}, {"judge_draws": 10}, True),
    ],
)
def test_a_mean_over_draws_keeps_its_figures_and_is_outdated_if_the_rules_could_matter(
    tmp_path, record, params, outdated
):
    found = opened(tmp_path, record, params)
    assert found.items() >= record.items() and "leaderboard_words" not in found
    assert ("outdated" in found) == outdated


def test_a_generated_test_or_an_asdf_case_that_rests_on_spelling_is_outdated(tmp_path):
    texts = {"label": "take 50 mg", "clean_prediction": "take 50 mg", "prediction": "take fifty milligrams"}
    generated = opened(tmp_path / "a", WRONG | texts | {"changed": 1.0, "lost_words": "mg"}, generated=True)
    assert (generated["changed"], generated["word_errors"], "outdated" in generated) == (0, 0, True)
    assert "outdated" in opened(tmp_path / "b", texts | {"case": "failed", "success": 1.0}, transformation="corpus")
    assert "outdated" not in opened(
        tmp_path / "c", texts | {"case": "successful", "success": 0.0}, transformation="corpus"
    )


class Wavering(Recogniser):
    """Writes one sentence in two styles, or mishears it, by the last bits of the audio."""

    asked: ClassVar[list[str]] = []

    def decode(self, encoded):
        texts = ["I'm here.", "i am here", "I'm near."]
        Wavering.asked += encoded.ids
        return [texts[int(row.double().sum() * 32768) % 3] for row in encoded.rows()]


@pytest.fixture
def command(offsets, tmp_path):
    clips = sorted(offsets.glob("*/*.wav"))[:3]
    (tmp_path / "manifest.csv").write_text("path,text\n" + "".join(f"{clip},I am here\n" for clip in clips))
    options = ["models=mine", f"model.mine.type={__name__}:Wavering", "modes=adaptive"]
    return lambda *more: run(tmp_path / "manifest.csv", tmp_path / "out", *options, *more)


def rewrite(out, table, change):
    for part in (out / "store" / table).rglob("*.json"):
        part.write_text(json.dumps({item: change(entry) for item, entry in json.loads(part.read_text()).items()}))


def test_every_draw_is_stored_so_that_other_rules_can_score_them_all(command, tmp_path, monkeypatch):
    command("attacks=none", "channels=noise", "channel_draws=6", "defenses=[none,qt]")
    out = tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(store_module, "rescored", lambda *_: pytest.fail("today's records were scored again"))
        fresh = [result.records for result in load_run(out).results]
    assert any(0 < record["correct"] < 1 for records in fresh for record in records)
    assert "transcripts" not in (out / "utterances.csv").read_text()

    rewrite(out, "cells", lambda record: record | {"scoring": 0, "word_errors": 9.0, "correct": 0.0, "success": 0.0})
    Wavering.asked.clear()
    assert [result.records for result in load_run(out).results] == fresh
    assert not Wavering.asked
