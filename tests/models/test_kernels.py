"""Each tuned kernel gives the values and gradients of its plain formula."""

import multiprocessing
import threading

import numpy as np
import pytest
import torch

from asr_sr_bench._kernels import median, mfcc, warped_kmeans
from asr_sr_bench._kernels.threads import share_rows
from asr_sr_bench.features.kaldi import Mfcc


def draw(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def plain_median(values, width):
    return torch.nn.functional.pad(values, (width // 2, width // 2)).unfold(1, width, 1).median(dim=2).values


def plain_energies(frames, window, filters, emphasis):
    centred = frames - frames.mean(dim=2, keepdim=True)
    spectrum = torch.fft.rfft((centred - emphasis * centred.roll(1, dims=2)) * window, 2 * len(filters) - 2)
    return spectrum.abs().square() @ filters, centred.square().sum(dim=2, keepdim=True)


def squared_error(frames, bounds):
    return sum(np.square(run - run.mean(axis=0)).sum() for run in np.split(frames, bounds[1:-1]))


def joined(energies):
    return lambda *arguments: torch.cat(energies(*arguments), dim=2)


FRONT = Mfcc()
CASES = {
    "median": (median.Median.apply, plain_median, draw(2, 40), [7]),
    "energies": (
        joined(mfcc.Energies.apply),
        joined(plain_energies),
        draw(2, 3, 400) / 20,
        [FRONT.window, FRONT.filters, 0.97],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_those_of_the_plain_formula(name):
    tuned, plain, values, settings = CASES[name]
    values = values.clone().requires_grad_()
    found, expected = tuned(values, *settings), plain(values, *settings)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(output, values, draw(*expected.shape)) for output in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def meet_on_two_threads():
    meeting, rows = threading.Barrier(2, timeout=20), []

    def work(share):
        meeting.wait()
        rows.extend(range(5)[share])

    share_rows(work, 5)
    assert sorted(rows) == [0, 1, 2, 3, 4]


def test_rows_are_shared_among_threads_in_a_forked_process_too(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    meet_on_two_threads()
    child = multiprocessing.get_context("fork").Process(target=meet_on_two_threads, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_no_single_move_lowers_the_error_that_warped_kmeans_leaves():
    frames, draws = draw(1, 60, 4).cumsum(dim=1).numpy(), np.random.default_rng(0).random((1, 60))
    labels = warped_kmeans.assign(frames, np.array([60]), np.array([8]), draws, True)
    bounds = np.cumsum([0, *np.bincount(labels[0])])
    steps = np.eye(9, dtype=int)[1:-1]
    moved = [other for other in (*(bounds + steps), *(bounds - steps)) if np.diff(other).all()]
    least = min(squared_error(frames[0], other) for other in moved)
    assert squared_error(frames[0], bounds) < least
