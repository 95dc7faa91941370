"""Feature compression, against scikit-learn and the definitions."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans, kmeans_plusplus

from asr_sr_bench._kernels import kmeans_batched, kmeans_compiled
from asr_sr_bench.batch import Batch
from tests.defenses.catalog import build


def walk(frames, seed=0, features=6):
    """Neighbouring frames are alike, as in speech."""
    return torch.randn(frames, features, generator=torch.Generator().manual_seed(seed)).cumsum(dim=0)


def compress(defense, frames):
    """The means, and each frame's cluster as the gradient reveals it."""
    frames = frames.clone().requires_grad_()
    means = defense(Batch.of([frames])).values[0]
    weights = torch.stack([torch.ones(len(means)), torch.arange(len(means))], dim=1)
    (means[:, :2] * weights).sum().backward()
    return means.detach(), (frames.grad[:, 1] / frames.grad[:, 0]).round().long()


def squared_error(frames, bounds):
    return sum(float((frames[a:b] - frames[a:b].mean(dim=0)).square().sum()) for a, b in pairwise(bounds))


@pytest.mark.parametrize("start", ["kmeans++", "random"])
def test_the_kmeans_objective_matches_scikit_learns(start):
    frames = walk(300)

    def plain_kmeans_plus_plus(points, count, random_state):
        return kmeans_plusplus(points, count, random_state=random_state, n_local_trials=1)[0]

    init = plain_kmeans_plus_plus if start == "kmeans++" else "random"
    theirs = [KMeans(60, init=init, n_init=1, tol=0, random_state=seed).fit(frames).inertia_ for seed in range(150)]
    outputs = build("fc_o_k", start=start)(Batch.of([frames]).copies(range(150)))
    ours = [torch.cdist(frames, means).amin(dim=1).square().sum() for means in outputs.rows()]
    assert np.mean(ours) == pytest.approx(np.mean(theirs), rel=0.03)


def test_lloyds_rounds_match_scikit_learns_from_the_same_start():
    frames, draws = walk(200).numpy(), np.random.default_rng(0).random((1, 200))
    labels = kmeans_compiled.assign(frames[None], np.array([200]), np.array([12]), draws, False, False, 100)
    expected = KMeans(12, init=frames[draws[0].argsort()[:12]], n_init=1, tol=0).fit(frames).labels_
    np.testing.assert_array_equal(labels[0], expected)


@pytest.mark.parametrize("cosine", [False, True])
@pytest.mark.parametrize("spread", [False, True])
def test_the_gpu_formulation_finds_the_same_clusters(spread, cosine):
    batch = Batch.of([walk(90) - (0 if cosine else 80), walk(41, seed=1), walk(1), torch.ones(30, 6)])
    clusters, draws = torch.tensor([18, 8, 1, 6]), np.random.default_rng(0).random((4, 90))
    tensors = (batch.values, batch.lengths, clusters, torch.from_numpy(draws))
    expected = kmeans_compiled.assign(*(tensor.numpy() for tensor in tensors), spread, cosine, 32)
    found = kmeans_batched.assign(*tensors, spread, cosine, 32, 18)
    np.testing.assert_array_equal(found[:3] * batch.mask[:3, :, 0], expected[:3])
    assert len(found[3, :30].unique()) == 1
    assert (found < clusters[:, None]).all()


@pytest.mark.parametrize("start", ["kmeans++", "random"])
def test_the_gpu_path_never_reads_a_value(start):
    # Meta tensors have shapes only, so anything that would wait for a GPU raises.
    batch = replace(Batch.of([walk(20), walk(12)]), energy=torch.zeros(2, 20)).to("meta")
    assert build("fc_o_k", start=start)(batch).values.shape == (2, 4, 6)


def test_cosine_distance_groups_by_direction_and_averages_the_raw_frames():
    frames = torch.tensor([[1.0, 0], [99, 0], [0, 2], [0, 4]])
    means, _ = compress(build("fc_o_k", ratio=0.5, distance="cosine"), frames)
    assert sorted(means.tolist()) == [[0, 3], [50, 0]]


@pytest.mark.parametrize("name", ["fc_o_k", "fc_o_wk"])
def test_the_length_is_the_floor_of_the_ratio_and_at_least_one(name):
    batch = Batch.of([walk(180), walk(33), walk(2)])
    for percent in range(5, 101, 5):
        lengths = build(name, ratio=percent / 100)(batch).lengths
        assert lengths.tolist() == [max(1, frames * percent // 100) for frames in (180, 33, 2)]


@pytest.mark.parametrize("start", ["kmeans++", "random"])
def test_empty_clusters_are_dropped_in_a_batch_too(start):
    two_values = torch.tensor([[1.0] * 6, [5.0] * 6]).repeat(20, 1)
    output = build("fc_o_k", ratio=0.5, start=start)(Batch.of([two_values, walk(40)]))
    assert output.lengths.tolist() == [2, 20]
    assert sorted(output.rows()[0][:, 0].tolist()) == [1, 5]


@pytest.mark.parametrize("name", ["fc_d_k", "fc_d_wk"])
def test_energy_is_pooled_with_the_same_assignment(name):
    batch = Batch.of([walk(100), walk(64, seed=1)])
    output = build(name)(replace(batch, energy=3 * batch.values[:, :, 2]))
    torch.testing.assert_close(output.energy, 3 * output.values[:, :, 2])


@pytest.mark.parametrize("name", ["fc_o_k", "fc_o_wk"])
def test_the_gradient_goes_through_the_final_assignment(name):
    frames = walk(100)
    means, labels = compress(build(name), frames)
    torch.testing.assert_close(means, torch.stack([frames[labels == k].mean(dim=0) for k in range(len(means))]))


def test_kmeans_leaves_its_clusters_in_random_order():
    times = build("fc_o_k")(Batch.of([torch.arange(200.0)[:, None]])).values[0, :, 0]
    assert 0.25 < (times.diff() > 0).float().mean() < 0.75


@pytest.mark.parametrize("start", ["random", "even"])
def test_warped_kmeans_ends_with_runs_that_no_single_move_improves(start):
    frames = walk(80)
    _, labels = compress(build("fc_o_wk", ratio=0.15, start=start), frames)
    assert labels.unique_consecutive().tolist() == list(range(12))
    bounds = [0, *labels.bincount().cumsum(dim=0).tolist()]
    for index in range(1, 12):
        for step in (-1, 1):
            moved = [*bounds[:index], bounds[index] + step, *bounds[index + 1 :]]
            if len(set(moved)) == len(moved):
                assert squared_error(frames, moved) > squared_error(frames, bounds)


def test_an_even_start_is_deterministic_and_finds_plateaus():
    defense = build("fc_o_wk", ratio=0.1, start="even")
    frames = torch.tensor([0.0] * 4 + [1.0] * 19 + [2.0] * 7)[:, None]
    assert not defense.randomized
    assert defense(Batch.of([frames])).values.flatten().tolist() == [0, 1, 2]
    assert defense(Batch.of([torch.ones(30, 1)])).values.flatten().tolist() == [1, 1, 1]
