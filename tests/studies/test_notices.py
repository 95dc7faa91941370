"""What a grid tells the user before it starts, and the options that it refuses because they would be ignored."""

import numpy as np
import pytest

import asr_sr_bench as asb

_NOISE = np.random.default_rng(0).normal(0, 0.05, (8, 2000))
CLIPS = [{"audio": row, "speaker": "ab"[number % 2], "text": "yes"} for number, row in enumerate(_NOISE)]
RECOGNISER = asb.Transcriber(lambda audio: "yes")


def loudness(audio):
    return audio.square().mean(dim=1)


DETECTOR = asb.Detector(loudness, false_alarms=0.25)


def test_clips_that_are_set_aside_for_a_detector_are_said_to_be(capsys):
    asb.evaluate(RECOGNISER, CLIPS, attacks="none", defenses=DETECTOR, dry_run=True)
    assert "Half of the corpus is set aside to set the detectors' thresholds, and the" in capsys.readouterr().out


def test_too_few_clips_for_a_detector_are_refused_with_the_rate_that_they_allow():
    with pytest.raises(asb.UserError, match=r"spares 4\. Add recordings, or set defense\.detector\.false_alarms=0\.2,"):
        asb.evaluate(RECOGNISER, CLIPS, attacks="none", defenses=asb.Detector(loudness), dry_run=True)


def test_a_detector_is_set_on_unlisted_recordings_where_a_trial_list_spares_none():
    """Each of two speakers has two of four clips in the trials."""
    encoder = asb.Embedder(lambda audio: audio[:, :8] + 1)
    options = {"task": "trials", "enrollment": {"threshold": 0.5, "utterances": 2}, "wandb": {"mode": "disabled"}}
    run = asb.evaluate(encoder, CLIPS, attacks="none", defenses=DETECTOR, save_report=False, **options)
    assert "the detector was set on 4 clean clips that are not tested" in run.results[0].cell.traits.note


def test_modes_that_come_to_the_same_count_once_and_a_misspelt_term_is_named_before_the_work(capsys):
    clips = [{"audio": row, "text": "Alice saw a rabbit."} for row in _NOISE[:2]]
    asb.evaluate(RECOGNISER, clips, attacks="none", key_terms=["Alise", "rabbit"], dry_run=True)
    said = capsys.readouterr().out.splitlines()
    assert (said[0], said[-1]) == ("Found 2 utterances.", "1 cell.")
    assert [line for line in said if "key term" in line] == [
        'Warning: no tested reference has the key term "Alise". Did you mean "Alice"?'
    ]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (DETECTOR, {"spoofing": {"cm_threshold": 0.5}}, "Only a score file .* takes spoofing.cm_threshold"),
        (DETECTOR, {"spoofing": {"higher_is": "spoof"}}, "Only a score file .* takes spoofing.higher_is"),
        (DETECTOR, {"enrollment": {"threshold": 0.5}}, "set model.detector.threshold"),
        (RECOGNISER, {"targeted": True}, "Give target="),
    ],
)
def test_an_option_that_could_not_take_effect_is_refused_before_any_work(model, options, message):
    with pytest.raises(asb.UserError, match=message):
        asb.evaluate(model, CLIPS, attacks="none", dry_run=True, **options)
