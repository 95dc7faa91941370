"""The search by leads, on a recogniser whose leads are known."""

from dataclasses import replace

import torch

from asr_sr_bench.generation.fast import GatasFast
from asr_sr_bench.generation.objectives import Thresholds, pesq
from asr_sr_bench.metrics.words import content_lemma, lost_words
from tests.generation.parts import SENTENCES, brief, word_changes

TEXT = SENTENCES[0]


def leads(tolerances, usual):
    def of(audio):
        changes = {content_lemma(word.lower()): change for word, change in word_changes(TEXT, audio).items()}
        return {word: 4 - 4 * change / tolerances.get(word, usual) for word, change in changes.items() if word}

    return of


def hearing(of):
    return lambda audio: " ".join(word for word, lead in of(audio).items() if lead >= 0) or "blah"


def scored(tolerances=None, usual=0.1, **changes):
    of = leads(tolerances or {}, usual)
    return brief(**{"leads": of, "hear": hearing(of)} | changes)


def lost(task, found):
    return lost_words(TEXT, task.hear(found.audio))


def test_it_meets_both_thresholds_on_the_weak_words():
    task = scored({"red": 0.1, "hen": 0.1}, usual=9)
    found = GatasFast().search(task)
    assert lost(task, found) == {"red", "hen"} and pesq(task.reference, found.audio) >= 3.5
    assert found.facts["queries_to_thresholds"] == found.facts["queries"] < 100


def test_every_clip_that_is_scored_is_a_query_and_the_search_repeats():
    task, clips = scored(usual=9, max_queries=12), set()

    def counted(measure):
        return lambda audio: clips.add(audio.numpy().tobytes()) or measure(audio)

    found = GatasFast().search(replace(task, leads=counted(task.leads), hear=counted(task.hear)))
    assert len(clips) <= found.facts["queries"] == 12 and len(clips) >= 10  # two steps may round to one clip
    assert torch.equal(found.audio, task.reference)
    first, second = (GatasFast(queries=15).search(scored()).audio for _ in range(2))
    assert torch.equal(first, second)


def test_it_leaves_the_words_that_the_guide_would_lose_too():
    weak = {"red": 0.03, "fox": 0.03}
    task, guide = scored(weak), leads(weak, usual=9)
    assert lost(task, GatasFast().search(task)) & weak.keys()
    task = scored(weak, guide=hearing(guide), guide_leads=guide)
    assert lost(task, GatasFast().search(task)) == {"chase", "hen"}


def test_a_guide_without_leads_still_has_to_vouch():
    weak = {"red": 0.03}
    task = scored(weak, guide=hearing(leads(weak, usual=9)))
    words = lost(task, GatasFast(queries=60).search(task))
    assert words and "red" not in words


def test_nothing_is_found_on_the_word_of_leads():
    task = scored(hear=lambda audio: TEXT)
    found = GatasFast(queries=20).search(task)
    assert torch.equal(found.audio, task.reference) and found.facts["queries_to_first"] is None


def test_a_clip_under_the_pesq_threshold_is_never_returned():
    task = scored(usual=0.3, thresholds=Thresholds(0.5, 4.4))
    assert pesq(task.reference, GatasFast(queries=30).search(task).audio) >= 4.4
