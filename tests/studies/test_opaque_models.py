"""A model whose weights we cannot see may change between two runs in one folder."""

import numpy as np
import pytest

import asr_sr_bench as asb
from asr_sr_bench.models.base import NOT_SENT, RecogniserError
from tests.offsets import table

SAID = "one two three four"
CLIPS = [{"audio": np.sin(np.arange(1600 + 10 * number) / 3) / 10, "text": SAID} for number in range(12)]
QUICK = {"attacks": "none", "modes": "adaptive", "save_report": False, "wandb": {"mode": "disabled"}, "batch_size": 2}
BEHIND = {}
"""What the model loads on first use. A function that imports it holds no reference that a key could follow."""


def hear(clip):
    behind = __import__("sys").modules[__name__].__dict__["BEHIND"]
    number = (len(clip) - 1600) // 10
    behind["asked"].append(number)
    if 8 <= number < 12 and behind["trouble"]:
        raise behind["trouble"]
    return SAID if number < 3 else behind["text"]


def evaluate(out, text=SAID, trouble=None, version="", **more):
    BEHIND.update(asked=[], text=text, trouble=trouble)
    return asb.evaluate(asb.Transcriber(hear, version=version), CLIPS, out=out, **QUICK | more)


def asked_beyond_the_probe():
    return sorted({number for number in BEHIND["asked"] if 3 <= number < 12})


def test_a_new_model_with_the_same_answers_to_the_probe_gets_its_own_figures(tmp_path, capsys):
    evaluate(tmp_path / "baseline")
    evaluate(tmp_path / "out")
    run = evaluate(tmp_path / "out", text="", gate={"baseline": tmp_path / "baseline"})
    assert (run.cells["clean_wer"][0], run.gate.outcome) == (9 / 12, "failed")
    assert "is asked about every clip again" in capsys.readouterr().out
    assert [row["clean_wer"] for row in table(tmp_path / "out" / "earlier" / "1" / "results.csv")] == ["0.0"]


def test_finished_results_are_reused_under_the_same_version_only(tmp_path):
    evaluate(tmp_path, version="1")
    evaluate(tmp_path, version="1")
    assert asked_beyond_the_probe() == []
    assert evaluate(tmp_path, text="", version="2").cells["clean_wer"][0] == 9 / 12


def test_a_run_that_was_interrupted_resumes(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        evaluate(tmp_path, trouble=KeyboardInterrupt())
    assert evaluate(tmp_path).cells["n"][0] == 12
    assert asked_beyond_the_probe() == [8, 9, 10, 11]


@pytest.mark.parametrize("error, first", [(f"{NOT_SENT}: the server is down", 8), ("it cannot read this clip", 3)])
def test_a_run_resumes_if_clips_were_never_sent_but_not_after_other_errors(tmp_path, error, first):
    assert evaluate(tmp_path, trouble=RecogniserError(error)).cells["errors"][0] == 4
    evaluate(tmp_path)
    assert asked_beyond_the_probe() == list(range(first, 12))
