import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_sr_bench.attacks.budget import L2, Budget, LInf
from asr_sr_bench.audio.pcm import to_int16
from asr_sr_bench.batch import Batch
from tests.toys import noise

cases = st.tuples(st.integers(0, 999), st.sampled_from([0.0, 1e-4, 0.1, 3.0]), st.sampled_from([1e-5, 1e-3, 5.0]))


def stored_steps(budget, case):
    """The clean audio and the stored perturbation, as 16-bit integers."""
    seed, level, push = case
    clean = noise(50, 17, seed=seed, level=level)
    moved = clean.values + push * torch.randn(2, 50, generator=torch.Generator().manual_seed(seed + 1))
    stored = budget.store(clean, moved)
    assert torch.equal(to_int16(stored) / 32768, stored)
    assert torch.equal(budget.store(clean, stored), stored)
    assert not stored[1, 17:].any()
    return to_int16(clean.values).double(), to_int16(stored).double() - to_int16(clean.values).double()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(cases, st.floats(1 / 32768, 2))
def test_stored_audio_stays_within_epsilon(case, epsilon):
    assert stored_steps(LInf(epsilon), case)[1].abs().max().item() <= epsilon * 32768


@settings(derandomize=True, max_examples=60, deadline=None)
@given(cases, st.floats(-10, 90))
def test_stored_audio_keeps_its_snr(case, snr_db):
    clean, delta = stored_steps(L2(snr_db), case)
    assert (delta.square().sum(dim=1) * 10 ** (snr_db / 10) <= clean.square().sum(dim=1) * (1 + 1e-9)).all()


def test_the_usual_epsilon_is_65_steps():
    clean = Batch.of([torch.zeros(2)])
    assert to_int16(LInf(0.002).store(clean, torch.tensor([[1.0, -1.0]]))).tolist() == [[65, -65]]


def test_storage_rounds_and_does_not_wrap_at_full_scale():
    stored = Budget().store(Batch.of([torch.zeros(4)]), torch.tensor([[1.0, -1.5, 0.9 / 32768, -0.9 / 32768]]))
    assert (stored * 32768).tolist() == [[32767, -32768, 1, -1]]


def test_l2_direction_copes_with_zero_and_faint_gradients():
    direction = L2(30).direction(torch.tensor([[0.0, 0.0], [3e-30, 4e-30]]))
    assert direction.flatten().tolist() == pytest.approx([0, 0, 0.6, 0.8])
