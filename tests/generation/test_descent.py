"""`gatas_fast` by gradients, on parts whose behaviour is known and on the real ones."""

from dataclasses import replace

import pytest
import torch

from asr_sr_bench.batch import Batch
from asr_sr_bench.generation.base import Brief
from asr_sr_bench.generation.descent import Whitening
from asr_sr_bench.generation.disturbance import Disturbance, damage
from asr_sr_bench.generation.fast import GatasFast
from asr_sr_bench.generation.objectives import pesq
from asr_sr_bench.metrics.words import content_words, lost_words, set_overlap
from asr_sr_bench.models.whisper import Whisper
from asr_sr_bench.voices.piper import Piper
from tests.generation.parts import SENTENCES, SmoothEar, SmoothFader, brief, spoken

TEXT, HEAR = SENTENCES[0], brief().hear
MARGINS = SmoothEar().word_margins(spoken(TEXT), TEXT, content_words(TEXT))


def search(generator=None, **changes):
    task = brief(**({"voice": SmoothFader(), "margins": MARGINS} | changes))
    found = (generator or GatasFast(queries=120)).search(task)
    return lost_words(TEXT, HEAR(found.audio)), found


def test_it_meets_both_thresholds_and_counts_gradients_and_transcripts_as_queries():
    calls = []
    lost, found = search(
        hear=lambda audio: calls.append("text") or HEAR(audio),
        margins=lambda audio: calls.append("gradient") or MARGINS(audio),
    )
    assert len(lost) >= 2 and pesq(spoken(TEXT), found.audio) >= 3.5
    assert found.facts["queries"] == found.facts["queries_to_thresholds"] == len(calls)
    assert found.facts["gradient_queries"] == calls.count("gradient")
    assert torch.equal(search()[1].audio, found.audio)


@pytest.mark.parametrize("margins", [MARGINS, lambda audio: {"red": audio.sum() * torch.nan}])
def test_it_keeps_to_the_cap_and_returns_the_reference_when_nothing_works(margins):
    _, found = search(hear=lambda audio: TEXT, max_queries=7, margins=margins)
    assert found.facts["queries"] == 7 and torch.equal(found.audio, spoken(TEXT))


def test_it_turns_to_other_words_where_the_guide_loses_one():
    fragile = min(search()[0])
    lost, _ = search(guide=lambda audio: HEAR(audio) if fragile in lost_words(TEXT, HEAR(audio)) else TEXT)
    assert len(lost) >= 2 and fragile not in lost


def test_it_does_not_lower_a_margin_that_the_guide_shares():
    lost, alone = search()
    shared = min(lost)
    _, guided = search(guide_margins=lambda audio: {shared: 5 * MARGINS(audio)[shared]})
    assert MARGINS(alone.audio)[shared] < MARGINS(spoken(TEXT))[shared] < MARGINS(guided.audio)[shared]


def test_patience_ends_a_search_whose_guide_vouches_for_nothing():
    _, found = search(GatasFast(queries=400, patience=6), guide=lambda audio: HEAR(audio), hear=lambda audio: "blah")
    assert found.facts["queries"] == found.facts["queries_to_thresholds"] + 6


def test_whitening_steps_round_a_channel_that_is_loud():
    loudness = torch.tensor([100.0, 1, 1, 1])
    step = Whitening(lambda point: point * loudness, torch.zeros(50, 4), 0)(torch.ones(50, 4))
    assert (step[:, 0].abs() < 0.1 * step[:, 1:].amin(dim=1)).all()


def test_the_disturbance_ranks_clips_as_pesq_does():
    clean = spoken(TEXT)
    noise = torch.randn(len(clean), generator=torch.Generator().manual_seed(0))
    clips = [clean, clean + 0.001 * noise, clean + 0.004 * noise, clean + 0.02 * noise]
    ours, theirs = [float(Disturbance(clean)(clip)) for clip in clips], [damage(pesq(clean, clip)) for clip in clips]
    assert ours[0] == 0 and ours == sorted(set(ours)) and theirs == sorted(set(theirs))


@pytest.mark.hub
def test_whisper_tiny_loses_half_of_what_piper_says_in_a_few_steps():
    text, voice, model = "Pink clouds floated by.", Piper(), Whisper().eval()
    reference = voice.speak(text)

    def hear(audio):
        return model.transcribe(Batch.of([audio]))[0]

    assert not lost_words(text, hear(reference))
    assert model.word_margins(reference, text, {"absent"}) is None
    task = Brief(text, reference, voice, hear, None, sketch=model.sketcher(reference))
    found = GatasFast(queries=80).search(
        replace(task, margins=model.word_margins(reference, text, content_words(text)))
    )
    assert set_overlap(text, hear(found.audio)) <= 0.5 and pesq(reference, found.audio) >= 3.5
    assert all(weight.grad is None and weight.requires_grad for weight in model.network.proj_out.parameters())
