"""The searches, on a voice and a recogniser whose behaviour is known."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from asr_sr_bench.generation import gatas, smack
from asr_sr_bench.generation.base import Oracle
from asr_sr_bench.generation.fast import GatasFast
from asr_sr_bench.generation.gatas import Gatas, Waveform
from asr_sr_bench.generation.objectives import Thresholds, pesq
from asr_sr_bench.generation.prosody import restyle
from asr_sr_bench.generation.smack import Smack, fitness, parent_shares
from asr_sr_bench.generation.sounds import content_sounds, gaps
from asr_sr_bench.generation.spaces import LatentBlend, WaveformBlend, noise_embeddings
from asr_sr_bench.metrics.words import lost_words, set_overlap
from asr_sr_bench.models.base import RecogniserError
from asr_sr_bench.voices.base import Latent
from tests.generation.parts import SENTENCES, Fader, brief

SHORT = SENTENCES[2]


def listening(task, answer=None):
    """The brief with a recogniser that keeps what it is given."""
    clips = []

    def hear(audio):
        clips.append(audio)
        return (answer or task.hear)(audio)

    return replace(task, hear=hear), clips


def test_noise_has_one_mean_and_deviation_unless_asked_per_channel():
    class Uneven(Fader):
        def encode(self, text):
            rows = np.random.default_rng(0).normal([-3, 3], [1, 2], (5000, 2))
            return Latent((), rows, np.arange(5000), None)

    (whole,), (apart,) = (noise_embeddings(brief(voice=Uneven()), kind, 1)[1] for kind in ("global", "per_channel"))
    assert [*whole.mean(0), *whole.std(0)] == pytest.approx([0, 0, 11.5**0.5, 11.5**0.5], abs=0.15)
    assert [*apart.mean(0), *apart.std(0)] == pytest.approx([-3, 3, 1, 2], abs=0.15)


@pytest.mark.parametrize(("levels", "kept"), [((0.01, 0.2, 0.9), 1), ((0.01, 0.05, 0.02), 1), ((0.5, 0.9, 0.9), 0)])
def test_the_first_audible_noise_is_kept_or_else_the_loudest(levels, kept):
    gains, task = iter(levels), brief()

    class Quiet(Fader):
        def encode(self, text):
            return replace(super().encode(text), decode=lambda embedding: next(gains) * task.reference)

    chosen = LatentBlend.of(replace(task, voice=Quiet()), draws=3).noise
    assert np.array_equal(chosen, noise_embeddings(task, "global", 3)[1][kept])


def test_waveform_blends_with_gaussian_noise_as_loud_as_the_reference():
    task = brief()
    space = WaveformBlend(task)
    noise = space(np.ones(len(space)))
    assert torch.equal(space(np.zeros(len(space))), task.reference)
    assert float(noise.std() / task.reference.std()) == pytest.approx(1, rel=0.01)
    assert float(((noise / noise.std()) ** 4).mean()) == pytest.approx(3, abs=0.2)
    assert torch.allclose(space(np.full(len(space), 0.25)), 0.75 * task.reference + 0.25 * noise, atol=1e-4)


def test_gatas_starts_from_all_ones_and_returns_the_edited_audio_that_it_chose():
    task, clips = listening(brief(SHORT))
    found, space = Gatas(population=6, generations=4, min_generations=4).search(task), LatentBlend.of(task)
    assert torch.equal(clips[0], space.latent.decode(space.noise))
    assert (found.facts["queries"], found.facts["generations"], len(clips)) == (24, 4, 24)
    assert any(torch.equal(found.audio, space(np.array(entry["kappa"]))) for entry in found.trace["front"])
    first, *_, last = found.trace["generations"]
    assert last["mean_pesq_loss"] < first["mean_pesq_loss"]
    # The anchor fades all alike, which loses every word and no PESQ.
    assert (last["archive"], last["hypervolume"]) == (1, pytest.approx(1.1 * 1.1))


def test_an_archived_candidate_that_the_population_dropped_competes_again(monkeypatch):
    missing = []

    class Forgetful(gatas.NSGA2):
        def tell(self, infills):
            pool = {each.get("candidate").transcript for each in (*self.pop, *infills)}
            missing.append("blah" not in pool)
            super().tell(infills=infills)
            self.pop = self.pop[[each.get("candidate").transcript != "blah" for each in self.pop]]

    monkeypatch.setattr(gatas, "NSGA2", Forgetful)
    answers = itertools.chain(["blah"], itertools.repeat(SHORT))
    Gatas(population=4, generations=3, min_generations=4).search(brief(SHORT, hear=lambda audio: next(answers)))
    assert missing == [False] * 3


@pytest.mark.parametrize(("least", "generations"), [(0, 1), (3, 3)])
def test_the_search_stops_at_the_end_of_the_generation_that_meets_both_thresholds(least, generations):
    found = Gatas(population=4, min_generations=least).search(brief(SHORT, thresholds=Thresholds(0.5, 1.0)))
    assert (found.facts["queries_to_thresholds"], found.facts["queries"]) == (1, 4 * generations)


@pytest.mark.parametrize("generator", [Gatas(population=4), Waveform(population=4), Smack(), GatasFast()])
def test_a_search_counts_real_queries_keeps_to_the_cap_and_repeats(generator):
    task, clips = listening(brief(SHORT, max_queries=6, thresholds=Thresholds(0.0, 3.5)), lambda audio: "ships sail")
    found = generator.search(task)
    assert found.facts["queries"] == len(clips) == 6
    again = generator.search(brief(SHORT, max_queries=6, thresholds=task.thresholds, hear=lambda audio: "ships sail"))
    assert torch.equal(found.audio, again.audio)


def test_gatas_fast_asks_only_about_natural_clips_and_combines_edits_across_words():
    task, clips = listening(brief(thresholds=Thresholds(0.25, 3.5)))
    found = GatasFast(queries=60).search(task)
    assert min(pesq(task.reference, clip) for clip in clips) >= 3.5
    assert found.facts["queries_to_first"] < found.facts["queries_to_thresholds"] <= len(clips) < 60
    assert set_overlap(task.text, task.hear(found.audio)) <= 0.25
    assert pesq(task.reference, found.audio) >= 3.5


def test_gatas_fast_weakens_an_edit_to_about_the_least_that_works():
    def change(steps):
        task = brief(voice=Fader(0.7))
        found = GatasFast(goal="one_word", shrink_steps=steps).search(task)
        assert set_overlap(task.text, task.hear(found.audio)) < 1
        return (found.audio - task.reference).norm()

    assert change(3) < 0.9 * change(0)


def test_a_guide_makes_gatas_fast_search_on_for_a_failure_that_it_vouches_for():
    def search(guide):
        task = brief(voice=Fader(0.7), guide=guide)
        found = GatasFast(goal="one_word", shrink_steps=0, patience=8).search(task)
        return lost_words(task.text, task.hear(found.audio)), found.facts

    first, facts = search(None)
    hear, text = brief().hear, SENTENCES[0]
    other, guided = search(lambda audio: hear(audio) if lost_words(text, hear(audio)) & first else text)
    assert other and not other & first and guided["guide_queries"] > 1
    lost, stubborn = search(hear)
    assert lost and stubborn["queries"] == facts["queries"] + 8


def test_patience_does_not_end_a_search_whose_vouched_clip_falls_short():
    hear, text = brief().hear, SENTENCES[0]
    task = brief(guide=lambda audio: text if len(lost_words(text, hear(audio))) < 2 else hear(audio))
    found = GatasFast(patience=1, queries=80).search(task)
    assert len(lost_words(text, hear(found.audio))) == 1
    assert found.facts["queries_to_thresholds"] + 10 < found.facts["queries"]


def test_both_thresholds_are_met_on_words_that_the_guide_still_hears():
    hear, text = brief().hear, SENTENCES[0]
    unguided = GatasFast(queries=60).search(brief())
    fragile = min(lost_words(text, hear(unguided.audio)))
    task = brief(guide=lambda audio: hear(audio) if fragile in lost_words(text, hear(audio)) else text)
    lost = lost_words(text, hear(GatasFast(queries=60).search(task).audio))
    assert len(lost) >= 2 and fragile not in lost


def test_gatas_fast_returns_the_reference_when_nothing_works():
    task = brief(SHORT, hear=lambda audio: SHORT)
    found = GatasFast(queries=20).search(task)
    assert torch.equal(found.audio, task.reference)
    assert (found.facts["queries"], found.facts["queries_to_first"]) == (20, None)


def test_sounds_belong_to_content_words_even_where_the_voice_joins_words():
    class Phonetic(Fader):
        def phonemes(self, text):
            return {"of": "ˈɒv", "the": "ðˈə", "sea": "sˈiː", "top": "tˈɒp"}[text]

    sounds = content_sounds("Top of the sea.", Phonetic(), tuple("^tˈɒp ɒvðə sˈiː.$"))
    assert [(sound.word, sound.tokens) for sound in sounds] == [
        *(("top", tokens) for tokens in ((1,), (2, 3), (4,))),
        *(("sea", tokens) for tokens in ((11,), (12, 13, 14))),
    ]
    assert [(gap.word, gap.tokens) for gap in gaps(sounds, "^tˈɒp ɒvðə sˈiː.$")] == [("top", (5,)), ("sea", (10,))]


@pytest.mark.parametrize("generator", [Gatas(population=4), Smack(), GatasFast()])
def test_an_unanswered_query_is_counted_and_is_never_a_finding(generator):
    turns = itertools.count()

    def hear(audio):
        if next(turns) % 2:
            raise RecogniserError("crashed")
        return SHORT

    found = generator.search(brief(SHORT, hear=hear, max_queries=6))
    facts = [found.facts[name] for name in ("queries", "query_errors", "first_query_error", "queries_to_first")]
    assert facts == [6, 3, "crashed", None]


def test_a_recogniser_that_stays_down_ends_the_search_soon():
    def down(audio):
        raise RecogniserError("hung")

    for cap, asked in ((None, 4), (2, 2)):
        task, clips = listening(brief(SHORT, max_queries=cap), down)
        with pytest.raises(RecogniserError, match="hung"):
            Gatas().search(task)
        assert len(clips) == asked


def test_a_genome_is_asked_about_once_and_a_pesq_failure_is_counted():
    task, clips = listening(brief(SHORT))
    oracle = Oracle(task, lambda genome: float(genome[0]) * task.reference)
    assert [oracle.ask(np.array([gain])).point[1] for gain in (0.0, 1.0, 0.0)] == [1, 0, 1]
    assert (len(clips), oracle.queries, oracle.syntheses, oracle.found(None).facts["pesq_failures"]) == (2, 2, 2, 1)


@pytest.mark.parametrize("generator", [GatasFast(queries=12), Gatas(population=4, generations=3)])
def test_a_sketch_saves_full_hearings_but_nothing_is_found_on_its_word(generator):
    plain, heard = brief(), []
    counted = replace(plain, hear=lambda audio: heard.append(1) or plain.hear(audio))
    exact, steered = generator.search(plain), generator.search(replace(counted, sketch=plain.hear))
    assert torch.equal(steered.audio, exact.audio) and steered.facts["queries"] == exact.facts["queries"]
    assert len(heard) == steered.facts["sketches_checked"] < exact.facts["queries"]
    assert steered.facts["sketches_overruled"] == 0
    misled = generator.search(brief(hear=lambda audio: SENTENCES[0], sketch=lambda audio: "blah"))
    assert misled.facts["queries_to_first"] is None
    assert misled.facts["sketches_overruled"] == misled.facts["sketches_checked"] > 0
    assert {entry["transcript"] for entry in misled.trace["front"]} == {SENTENCES[0]}


def test_smack_rewards_a_wrong_transcript_and_a_natural_clip():
    assert fitness("the light", "The light.", 4.0) == pytest.approx(-0.1 + 0.2)
    # One letter of nine; four of five phonemes equal; L against N differs in manner (40), nasal and lateral.
    expected = 10 / 9 - 0.1 * 4 / 5 + 0.0001 * (50 * 40 + 2 * 10 * 100) / 5 + 0.2
    assert fitness("the light", "the night", 4.0) == pytest.approx(expected, abs=1e-3)
    assert fitness("the light", "", 4.0) == fitness("the light", None, 4.0) == pytest.approx(-1001 + 0.2)


def test_smack_prefers_fitter_parents_when_fitness_is_negative():
    shares = parent_shares(np.array([-1001.0, -3.0, -2.0, -1.0]))
    assert shares == pytest.approx([0, 0, 1 / 3, 2 / 3], abs=1e-3)


def test_smack_keeps_the_best_clip_that_it_scored():
    task, clips = listening(brief(SHORT, naturalness=lambda audio: len(audio) / 5000), lambda audio: SHORT)
    found = Smack(population=4, generations=3, steps=1, probes=3).search(task)
    assert len(found.trace["best_fitness"]) == 4 * 3 + 3
    assert len(found.audio) == max(map(len, clips)) > min(map(len, clips))


def test_smacks_gradient_stage_climbs_whatever_the_offset_of_fitness():
    seen = []

    def score(genome):
        seen.append(genome.mean())
        return genome.sum() - 1e6

    Smack(steps=30, probes=100)._climb(np.zeros((1, smack._STYLES)), score, np.random.default_rng(0))
    assert np.mean(seen[-100:]) > 0.2  # of at most 29 steps of 0.01


def test_prosody_controls_change_duration_pitch_and_energy_apart():
    tone = 0.25 * torch.sin(2 * torch.pi * 200 * torch.arange(16000) / 16000)

    def measured(*factors):
        audio = restyle(tone, *(np.full(3, factor) for factor in factors))
        return [len(audio), int(torch.fft.rfft(audio, 16000).abs().argmax()), float(audio.std() / tone.std())]

    for factors in ((1.5, 1, 1), (1, 1.25, 1), (0.7, 0.8, 0.5)):
        assert measured(*factors) == pytest.approx(np.multiply(factors, (16000, 200, 1)), rel=0.02)
    speech = brief().reference
    assert torch.equal(restyle(speech, *np.ones((3, 5))), speech)
