"""Marks in transcripts. Brackets stand for a mark."""

import pytest

from asr_sr_bench.results.examples.mishearings import mishearing


def bracketed(spans):
    return "".join(f"[{text}]" if is_marked else text for text, is_marked in spans)


@pytest.mark.parametrize(
    ("said", "earlier", "heard"),
    [
        ("The [birch] canoe [slid.]", None, " the [BIRD]  canoe"),
        ("The birch canoe [slid.]", "The Burch canoe slid.", "The Burch canoe [hid!]"),
        ("The birch canoe slid.", "The Burch canoe slid.", "The perch canoe slid."),
        ("The canoe slid.", "The can you slid.", "The can you slid, [well.]"),
        ("the cat and [the] dog", "a cat and the dog", "the cat and [a] dog"),
        ("Take fifty milligrams [daily.]", None, "Take 50 mg [gaily.]"),
        ("Take [fifty] milligrams.", None, "Take [15] mg."),
        ("I am sure", None, "I'm sure."),
        ("[Two words]", None, ""),
        ("", None, "[Thanks for watching!]"),
        ("", None, "<|nospeech|>"),
    ],
)
def test_both_texts_stay_as_written_and_only_new_errors_are_marked(said, earlier, heard):
    reference, transcript = (text.replace("[", "").replace("]", "") for text in (said, heard))
    found = mishearing(reference, transcript, earlier)
    assert (bracketed(found.said), bracketed(found.heard)) == (said, heard)


def test_a_script_without_spaces_is_marked_by_character():
    assert bracketed(mishearing("今天天气很好。", "今天天汽很好。", language="zh").heard) == "今天天[汽]很好。"
