"""How often an attack, or a generated test, reached its goal. These have no clean side."""

from asr_sr_bench.measures.base import Columns, Measure


def _share_of(column: str, title: str, meaning: str, phrase: str, name: str = "") -> Measure:
    name = name or column
    return Measure(name, None, title, meaning, phrase, columns=Columns(None, column), headings=("", name))


SUCCESS = _share_of(
    "success",
    "attack success",
    "Attack success is the share of the clips on which the attacker reached the goal.",
    "gives the attacker what they want for {} of the clips",
    name="success_rate",
)
SUCCESS_IN_CRAFT_POOL = _share_of(
    "success_in_craft_pool",
    "success in the attacker's rooms",
    "Success in the attacker's rooms is measured in the rooms that the attack was crafted in.",
    "gives the attacker what they want for {} of the clips in the attacker's own rooms",
)
CHANGED = _share_of(
    "changed",
    "changed transcripts",
    "A generated test is changed if its transcript is not that of the plain speech.",
    "writes another transcript for {} of the tests",
)
THRESHOLDS_MET = _share_of(
    "thresholds_met",
    "thresholds met",
    "A generated test meets the thresholds if it lost enough words and still sounds good enough.",
    "fails {} of the tests within their thresholds",
)
CONFIRMED = _share_of(
    "confirmed",
    "confirmed failures",
    "A failure is confirmed if a second recogniser still heard the sentence.",
    "is alone in mishearing {} of its failures",
)
