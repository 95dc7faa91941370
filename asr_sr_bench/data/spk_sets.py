"""SEC4SR's five data sets, drawn from a local LibriSpeech. Its utterance lists are unpublished, so ours differ."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from asr_sr_bench.audio.decoding import stated_samples
from asr_sr_bench.data.layouts import SPEAKERGUARD_SETS
from asr_sr_bench.data.roles import order_speakers
from asr_sr_bench.data.splits import assign_splits, by_id, by_speaker, shuffled
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import require

_SUBSETS = {"spk10": ("dev-other", "test-other", "train-other-500"), "spk251": ("train-clean-100",)}
_SPK10_SPEAKERS = ("700", "1998", "3528", "4323", "6432", "6841", "7902", "8131", "8188", "8254")
_EACH_GENDER, _ENROLL, _TEST = 5, 10, 100
_log = logging.getLogger(__name__)


def draw_spk_sets(utterances: Sequence[Utterance], family: Literal["spk10", "spk251"], seed: int) -> list[Utterance]:
    """Spk10's three sets (with roles) or Spk251's two (with splits), with the ids that SpeakerGuard's folders give."""
    subsets = {name: [item for item in utterances if item.path.parts[-4:-3] == (name,)] for name in _SUBSETS[family]}
    missing = [name for name, found in subsets.items() if not found]
    require(
        not missing,
        f"The {family} sets are drawn from LibriSpeech, and the corpus lacks {', '.join(missing)}. Download what is "
        "missing from openslr.org/12, and give the LibriSpeech folder that holds the subsets.",
    )
    if family == "spk251":
        divided = assign_splits(subsets["train-clean-100"], seed, test_share=0.1, validation_share=0.0)
        drawn = [_in_set(item, f"Spk251_{item.split}") for item in divided]
    else:
        drawn = _enrolled(subsets["dev-other"] + subsets["test-other"], seed)
        for group in _draw_speakers(subsets["train-other-500"], _TEST, seed, "train-other-500"):
            drawn += [_in_set(item, "Spk10_imposter") for item in shuffled(group, seed, "spk10")[:_TEST]]
    return by_id(drawn)


def _enrolled(utterances: list[Utterance], seed: int) -> list[Utterance]:
    known = by_speaker(utterances)
    if all(name in known for name in _SPK10_SPEAKERS):
        groups = [known[name] for name in _SPK10_SPEAKERS]
    else:
        _log.warning("This LibriSpeech lacks some of SpeakerGuard's ten Spk10 speakers, so ten are drawn at random.")
        groups = _draw_speakers(utterances, _ENROLL + _TEST, seed, "dev-other and test-other")
    drawn = []
    for group in groups:
        # A bad file counts as empty here. The checker reports it if it is drawn.
        longest = sorted(group, key=lambda item: (-(item.samples or stated_samples(item.path)), item.id))
        drawn += [_in_set(item, "Spk10_enroll") for item in longest[:_ENROLL]]
        drawn += [_in_set(item, "Spk10_test") for item in shuffled(longest[_ENROLL:], seed, "spk10")[:_TEST]]
    return drawn


def _draw_speakers(utterances: list[Utterance], wanted: int, seed: int, source: str) -> list[list[Utterance]]:
    """The utterances of five women and five men; of those who have `wanted`, as far as there are any."""
    groups = by_speaker(utterances)
    order = sorted(order_speakers(utterances, seed), key=lambda name: -min(len(groups[name]), wanted))
    chosen = []
    for gender in "FM":
        found = [groups[name] for name in order if groups[name][0].gender == gender]
        require(
            len(found) >= _EACH_GENDER,
            f"Spk10 needs {_EACH_GENDER} speakers of gender {gender} from {source}, but there are {len(found)}. Check "
            "that the download is whole and that SPEAKERS.TXT lies beside the subsets.",
        )
        chosen += found[:_EACH_GENDER]
    return chosen


def _in_set(utterance: Utterance, name: str) -> Utterance:
    split, role = SPEAKERGUARD_SETS[name]
    return replace(utterance, id=f"{name}/{utterance.speaker}/{utterance.id}", split=split, role=role)
