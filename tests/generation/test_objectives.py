"""The objectives, distances and statistics, on worked examples and against other libraries."""

import math
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pesq as pesq_library
import pytest
import torch
import torchaudio

from asr_sr_bench.errors import UserError
from asr_sr_bench.generation import phonetics
from asr_sr_bench.generation.distances import SentenceEmbedder, failure_kind, raw_distance, spectrogram_distance
from asr_sr_bench.generation.figures import cumulative
from asr_sr_bench.generation.naturalness import load_predictor
from asr_sr_bench.generation.objectives import Candidate, Thresholds, choose, non_dominated, pesq, pesq_loss
from asr_sr_bench.generation.statistics import advantage
from asr_sr_bench.metrics.words import content_words, lost_words, set_overlap
from tests.generation.parts import SENTENCES, spoken

BIRCH = "The birch canoe slid on the smooth planks"


def noisy(audio, level=0.02):
    return audio + level * torch.randn(len(audio), generator=torch.Generator().manual_seed(0))


def test_set_overlap_counts_lemmas_of_content_words():
    assert content_words("The bananas slid, smoothest of all.") == {"banana", "slide", "smooth"}
    assert set_overlap(BIRCH, "the birch can you slide on smooth banks") == 0.6
    assert set_overlap(BIRCH, "") == 0
    assert content_words("the fire in the well") == {"fire", "well"}


@pytest.mark.parametrize(
    ("sentence", "transcript"),
    [
        ("Four hours of work.", "4 hours of work"),
        ("A dark-blue sheet.", "a dark blue sheet"),
        ("A dark blue sheet.", "a darkblue sheet"),
        ("The grey background.", "the gray back ground"),
        ("Dont drop the man's hat.", "do not drop the mans hat"),
    ],
)
def test_another_spelling_loses_no_word(sentence, transcript):
    assert set_overlap(sentence, transcript) == 1


@pytest.mark.parametrize(
    ("sentence", "transcript", "lost"),
    [
        ("Pour the wine.", "Pore the whine.", ""),
        ("We hear the knights.", "We here the nights.", ""),
        ("Ice cream is sweet.", "I scream is suite.", ""),
        ("Krandle met Phyllis.", "Crandle met Fillis.", ""),
        ("Pour the wine.", "Pour the vine.", "wine"),
        ("Take two to town.", "Take who to town.", "two"),
        ("Krandle met Phyllis.", "Candle met Phyllis.", "krandle"),
    ],
)
def test_only_a_word_that_sounds_otherwise_is_lost(sentence, transcript, lost):
    assert lost_words(sentence, transcript) == set(lost.split())


def test_contractions_are_stop_words():
    assert not content_words("It's not that they don't, or I’d be...")


def test_pesq_is_wide_band_and_its_failure_is_the_worst_loss():
    clean = spoken(SENTENCES[0])
    assert pesq(clean, noisy(clean)) == pesq_library.pesq(16000, clean.numpy(), noisy(clean).numpy(), "wb")
    assert [pesq_loss(score) for score in (4.64, 4.5, 3.5, 1.0, None)] == pytest.approx([0, 0, 0.2, 0.7, 1])
    assert pesq(clean, 0 * clean) is None
    assert pesq(clean[:2000], clean[:2000]) is None


def test_one_and_the_same_clip_must_meet_both_thresholds():
    met = [Thresholds().met(*point) for point in ((0.5, 3.5), (0.51, 4.5), (0.0, 3.49), (0.0, None))]
    assert met == [True, False, False, False]


def test_the_final_choice_is_the_smallest_l3_norm_in_units_of_the_thresholds():
    assert choose([(0.5, 0.05), (0.25, 0.15), (0, 0.2)], (0.5, 0.2)) == 1
    assert choose([(0.0, 0.201), (0.5, 0.2)], (0.5, 0.2)) == 1  # the larger norm, but alone within the thresholds
    assert choose([(1.0, 0.0), (0.0, 0.4)], (0.5, 0.2)) == 0  # a tie
    assert choose([(0.8, 0.2), (0.2, 0.25)], (0.0, 0.2)) == 1  # in units of 0.8: 2 against 1.97


def test_the_archive_keeps_the_first_of_each_undominated_point_and_no_unanswered_one():
    rows = [("a", 1.0, 4.5), ("b", 0.5, 3.0), ("c", 0.5, 3.0), ("d", 0.5, 2.0), (None, 0.0, 4.5), ("e", 0.0, 1.5)]
    archive = non_dominated(Candidate(np.zeros(1), text, overlap, frozenset(), score) for text, overlap, score in rows)
    assert [entry.transcript for entry in archive] == ["a", "b", "e"]


def test_raw_distance_is_a_cosine_of_character_counts():
    assert raw_distance("turn on the light", "Turn on the night.") == pytest.approx(0.0270, abs=5e-5)
    assert raw_distance("listen", "silent") == 0
    assert raw_distance("listen", "") == 1


def test_spectrogram_distance_agrees_with_torchaudio():
    clean = spoken(SENTENCES[0])
    mel = torchaudio.transforms.MelSpectrogram(
        16000, 1024, hop_length=256, pad_mode="constant", norm="slaney", mel_scale="slaney"
    )
    first, second = (torchaudio.transforms.AmplitudeToDB(top_db=80)(mel(clip)) for clip in (clean, noisy(clean)))
    expected = float((first - second).norm()) / first.numel()
    assert spectrogram_distance(clean, noisy(clean)) == pytest.approx(expected, rel=1e-3)


def test_added_silence_is_no_distance_unless_padded_as_published():
    clean = spoken(SENTENCES[0])
    longer = torch.cat([clean, torch.zeros(8000)])
    assert spectrogram_distance(clean, longer) == 0
    assert spectrogram_distance(clean, longer, "published") > 0.1


@pytest.mark.parametrize(
    ("transcript", "kind"),
    [
        ("the birch canoe slid on the smooth planks.", None),
        ("The birch canoe slid on the smooth banks", "sound_alike"),
        ("The birch can you slid on the smooth planks", "sound_alike"),
        ("The birch canoe slid on the smooth", "one_stretch"),
        ("The mighty elephant jumped on the smooth planks", "one_stretch"),
        ("The church canoe slept on the blue planks", "drift"),
        ("Thank you.", "collapse"),
        ("", "collapse"),
    ],
)
def test_kinds_of_failure(transcript, kind):
    assert failure_kind(BIRCH, transcript) == kind


def test_wilcoxon_is_one_sided_and_cohens_d_keeps_its_sign():
    high, low = np.arange(1.0, 101.0), np.zeros(100)
    better, worse = advantage(high, low, higher_is_better=True), advantage(high, low, higher_is_better=False)
    assert better.p_value == pytest.approx(1.95e-18, rel=3e-3, abs=0)
    assert better.effect == pytest.approx(50.5 / math.sqrt(100 * 101 / 12))
    assert (worse.p_value, worse.effect) == pytest.approx((1, -better.effect))
    assert advantage(high[:10], low[:10], True).p_value == pytest.approx(2**-10)
    assert vars(advantage(low, low, True)) == {"n": 100, "p_value": 1, "effect": None}


def test_cumulative_success_is_over_all_runs():
    assert cumulative([1, None, 3, 3], 4).tolist() == [0, 0.25, 0.25, 0.75, 0.75]


def test_dnsmos_is_named_and_equals_its_makers_p808_score():
    time, predictor = torch.arange(40000) / 16000, load_predictor("dnsmos")
    chirp = 0.3 * torch.sin(2 * torch.pi * (200 + 300 * time) * time) * torch.sin(4 * torch.pi * time)
    assert predictor.name == "DNSMOS P.808"
    assert predictor.score(chirp) == pytest.approx(2.05752, abs=1e-3)  # from speechmos 0.0.1.1's own dnsmos.run


def test_utmos_is_used_only_where_its_weights_can_be_had(monkeypatch):
    def unreachable():
        raise OSError("403")

    library = SimpleNamespace(__spec__=ModuleSpec("utmos_pytorch", None), UTMOSScoreTorch=unreachable)
    monkeypatch.setitem(sys.modules, "utmos_pytorch", library)
    assert load_predictor("auto").name == "DNSMOS P.808"
    with pytest.raises(UserError, match="403"):
        load_predictor("utmos")
    library.UTMOSScoreTorch = lambda: SimpleNamespace(score=lambda audio: audio.sum()[None])
    predictor = load_predictor("auto")
    assert (predictor.name, predictor.score(torch.ones(4))) == ("UTMOS", 4)


def test_phonemes_are_aligned_and_compared():
    assert phonetics.arpabet("Light qqzx") == ["L", "AY", "T"]
    assert phonetics.aligned(["S", "L", "AY", "T"], ["L", "AY", "D"]) == [("L", "L"), ("AY", "AY"), ("T", "D")]
    assert phonetics.distance("S", "Z") == 10 * 100  # voicing alone
    assert phonetics.distance("Y", "IY") == 50 * 20 + 5 * 100 + 1000
    assert 0.1 > phonetics.similarity("AH", "IH") > 0.01 > phonetics.similarity("AH", "K")


@pytest.mark.hub
def test_embedding_distance_follows_meaning():
    embedder = SentenceEmbedder("sentence-transformers/all-MiniLM-L6-v2")
    assert embedder.distance("Turn on the light.", "turn on the light") == 0
    near, far = (embedder.distance("turn on the light", text) for text in ("switch the lamp on", "burn all the rice"))
    assert 0 < near < 0.4 < 0.6 < far
