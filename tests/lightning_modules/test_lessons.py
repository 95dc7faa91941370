"""The losses of hardening, against closed forms."""

import pytest
import torch

import asr_sr_bench as asb
from asr_sr_bench.batch import Batch
from asr_sr_bench.lightning_modules.lessons import Lesson, losses_of_voices
from tests.training.hums import Bands

ENCODER = asb.Embedder(Bands())
EAST, NORTH, UP = torch.eye(3)


def embedded(names, *embeddings):
    return Batch.of([embedding[None] for embedding in embeddings], list(names))


def test_each_row_is_held_to_the_teachers_output_for_its_own_clip():
    lesson = Lesson.of(ENCODER, embedded("ab", EAST, 2 * UP))
    assert lesson.drifts(embedded("baa", UP, EAST, NORTH)).tolist() == [1 / 4, 0, 2]


def test_a_drift_towards_another_voice_costs_more_than_one_as_far_that_changes_no_score():
    """Both turn the first voice by 30°, which lowers its own cosine alike. Only one gains a half with the second."""
    lesson = Lesson.of(ENCODER, embedded("ab", EAST, NORTH))
    towards, aside = (
        losses_of_voices(lesson, embedded("ab", 0.75**0.5 * EAST + 0.5 * side, NORTH)) for side in (NORTH, UP)
    )
    assert (towards - aside).tolist() == pytest.approx([5 * 0.5**2 / 2, 0])
