"""The i-vector, x-vector and ECAPA models, and their statistical parts against SciPy and scikit-learn."""

import copy
import inspect
import io
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from scipy.signal import lfilter
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.evaluation_mode import frozen
from asr_sr_bench.errors import UserError
from asr_sr_bench.models import embedding
from asr_sr_bench.models.backends.gmm import Gmm
from asr_sr_bench.models.backends.plda import Plda
from asr_sr_bench.models.ecapa import Ecapa
from asr_sr_bench.models.ivector import Extractor, IVectorPlda
from asr_sr_bench.models.xvector import XVectorPlda

SPEAKERS = ["a", "b", "c"]
SMALL = {
    "ivector": partial(IVectorPlda, components=4, embedding_size=6, covariance="full", cepstra=5, ubm_iterations=4),
    "diagonal": partial(IVectorPlda, components=4, embedding_size=6, covariance="diagonal", scoring="cosine"),
    "xvector": partial(XVectorPlda, width=8, pooled_width=8, embedding_size=6),
    "speakerguard": partial(XVectorPlda, layout="speakerguard", width=8, pooled_width=8, embedding_size=6),
    "ecapa": partial(Ecapa, width=16, bottleneck=4, embedding_size=6, bands=12, scoring="plda"),
}


def voices(*lengths):
    """Bursts of coloured noise over a faint floor; row n is speaker n % 3."""
    random, rows = np.random.default_rng(0), []
    for row, length in enumerate(lengths):
        loud = np.arange(length) // 1000 % 3 < 2
        burst = lfilter([1], [1, 0.7 * (row % 3 - 1)], random.normal(0, 0.05, length)) * loud
        rows.append(torch.tensor(burst + random.normal(0, 1e-4, length), dtype=torch.float32))
    return Batch.of(rows)


def fitted(model, audio=None, rows=4):
    audio = audio or voices(*range(9000, 21000, 1000))
    labels, curves = torch.arange(len(audio)) % 3, {}
    with frozen(model), torch.no_grad():
        batches = list(zip(audio.chunks(rows), labels.split(rows), strict=True))
        model.fit(lambda: batches, lambda name, value: curves.setdefault(name, []).append(value))
    return model.eval().requires_grad_(False), curves


def score(model, features):
    enrolled = model.embed(model.features(voices(8000, 7000, 6000, 5000)))
    return model.compare(model.embed(features), torch.stack([model.enroll(pair) for pair in enrolled.split(2)]))


def positive_definite(*shape):
    roots = torch.randn(*shape, shape[-1], dtype=torch.float64)
    return roots @ roots.mT + torch.eye(shape[-1])


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="module", params=SMALL)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def model(kind):
    torch.manual_seed(0)
    return fitted(SMALL[kind](SPEAKERS))[0]


def test_an_utterance_scores_the_same_alone_or_padded(model):
    audio = voices(56_000, 1600, 7777, 7777)
    together = score(model, model.features(audio))
    alone = torch.cat([score(model, model.features(row)) for row in audio.chunks(1)])
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("frames", [1, 2, 5])
def test_a_handful_of_frames_still_gives_scores_and_gradients(model, frames):
    first, *later = model.stages.values()
    features = first(voices(4000, 4000))
    values = features.values[:, :frames].clone().requires_grad_()
    energy = None if features.energy is None else features.energy[:, :frames]
    batch = Batch(values, torch.tensor([frames, frames]), features.ids, features.seeds, energy)
    for stage in later:
        batch = stage(batch)
    scores = score(model, batch)
    assert scores.isfinite().all()
    assert torch.autograd.grad(scores.sum(), values)[0].isfinite().all()


def test_the_state_dict_restores_a_trained_model(kind, model):
    file, fresh = io.BytesIO(), SMALL[kind](SPEAKERS).eval()
    torch.save(model.state_dict(), file)
    assert fresh.fingerprint() != model.fingerprint()
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    audio = voices(5000, 6000)
    torch.testing.assert_close(score(fresh, fresh.features(audio)), score(model, model.features(audio)))
    assert fresh.fingerprint() == model.fingerprint()


def test_scores_pass_gradcheck_through_both_length_normalisations(model):
    features, precise = model.features(voices(5000, 2000)), copy.deepcopy(model).double()
    templates = precise.enroll(torch.randn(2, 6, dtype=torch.float64))[None]

    def scores(values):
        return precise.compare(precise.embed(features.with_values(values).masked()), templates)

    assert torch.autograd.gradcheck(scores, features.values.double().requires_grad_(), fast_mode=True)


@pytest.mark.parametrize("kind", ["xvector", "ecapa"])
def test_networks_learn_their_speakers_and_take_a_batch_of_one(kind):
    model, audio, labels = SMALL[kind](SPEAKERS), voices(*range(6000, 9000, 500)), torch.arange(6) % 3
    optimizer, features = torch.optim.Adam(model.parameters(), lr=0.02), model.features(audio)
    for _ in range(25):
        loss = torch.nn.functional.cross_entropy(model.classifier(model.embed(features)), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < 0.2
    assert model.classifier(model.embed(features.select([0]))).isfinite().all()


def test_padding_stays_out_of_the_x_vectors_batch_statistics():
    model = SMALL["xvector"](SPEAKERS)
    features = model.features(voices(9000, 5000))
    wider = features.with_values(torch.nn.functional.pad(features.values, (0, 0, 0, 50)))
    torch.testing.assert_close(model.embed(features), model.embed(wider), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("layout", "count"), [("kaldi", 4_219_868), ("speakerguard", 5_792_732)])
def test_both_x_vector_layouts_have_their_published_size(layout, count):
    model = XVectorPlda(layout=layout, width=512, pooled_width=1500, embedding_size=512)
    assert sum(parameter.numel() for parameter in model.parameters()) == count


@pytest.mark.parametrize("make", [IVectorPlda, XVectorPlda])
def test_voice_activity_is_switchable_and_only_dither_makes_a_model_randomized(make):
    silence = Batch.of([torch.zeros(3200)], ["enrollment.wav"])
    with pytest.raises(UserError, match=r"no speech in enrollment\.wav"):
        make().eval().features(silence)
    assert make(vad=False).eval().features(silence).lengths.tolist() == [20]
    assert (make().randomized, make(dither=1.0).randomized) == (False, True)


@pytest.mark.parametrize(
    ("name", "make"), [("ivector_plda", IVectorPlda), ("xvector_plda", XVectorPlda), ("ecapa", Ecapa)]
)
def test_configs_state_the_defaults(name, make):
    config = yaml.safe_load((Path(__file__).parents[2] / f"configs/model/{name}.yaml").read_text())
    defaults = {key: value.default for key, value in inspect.signature(make).parameters.items() if key != "speakers"}
    assert config == {"type": f"{make.__module__}:{make.__name__}", **defaults}


def test_em_climbs():
    _, curves = fitted(SMALL["ivector"](SPEAKERS, extractor_iterations=5))
    for name in ("ubm_log_likelihood", "extractor_gain"):
        assert len(curves[name]) == 5
        assert curves[name] == sorted(set(curves[name]))


def test_training_gives_the_same_model_in_other_batches_and_with_nothing_remembered(monkeypatch):
    make, audio = partial(SMALL["ivector"], SPEAKERS, ubm_frames=200), voices(5000, 6000)
    first, _ = fitted(make())
    monkeypatch.setattr(embedding, "_REMEMBERED_BYTES", 0)
    second, _ = fitted(make(), rows=1)
    scores = [score(model, model.features(audio)) for model in (first, second)]
    torch.testing.assert_close(*scores, atol=1e-2, rtol=1e-2)


def test_too_little_training_speech_is_refused():
    with pytest.raises(UserError, match="too few for 32 components"):
        fitted(IVectorPlda(SPEAKERS), voices(1600, 1600))
    with pytest.raises(UserError, match="repeated speech"):
        fitted(SMALL["xvector"](SPEAKERS), voices(8000, 8000))


@pytest.mark.parametrize("size", [1, 4, 5])
def test_gaussian_log_densities_match_scipy_and_pass_gradcheck(size):
    weights, means = torch.tensor([0.3, 0.7]).double(), torch.randn(2, size).double()
    covariances, frames = positive_definite(2, size), torch.randn(7, size).double()
    gmm = Gmm(2, size, full=True).double()
    gmm.load_state_dict({"log_weights": weights.log(), "means": means, "precisions": covariances.inverse()})
    expected = [multivariate_normal(*gaussian).logpdf(frames) for gaussian in zip(means, covariances, strict=True)]
    np.testing.assert_allclose(gmm(frames) - weights.log(), np.stack(expected, axis=1))
    assert torch.autograd.gradcheck(gmm, frames.requires_grad_())


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_the_mixture_fits_as_well_as_scikit_learns(covariance):
    frames = torch.randn(3000, 2, 4).mul(torch.tensor([1.0, 0.5])[:, None]) @ positive_definite(4).float() / 4
    frames = (frames + torch.tensor([0.0, 6.0])[:, None]).flatten(0, 1)
    gmm = Gmm(2, 4, full=covariance == "full")
    gmm.fit(frames, 20, lambda value: None)
    reference = GaussianMixture(2, covariance_type=covariance, random_state=0).fit(frames.numpy())
    assert gmm(frames).logsumexp(dim=1).mean().item() == pytest.approx(reference.score(frames.numpy()), abs=0.1)


def test_an_i_vector_is_the_posterior_mean_of_a_linear_gaussian_model():
    means, loadings, covariances = torch.randn(2, 3).double(), torch.randn(2, 3, 4).double(), positive_definite(2, 3)
    extractor = Extractor(2, 3, 4).double()
    extractor.load_state_dict({"means": means, "loadings": loadings, "precisions": covariances.inverse()})
    counts, observed = torch.tensor([5.0, 2.0]).double(), torch.randn(2, 3).double()
    # Conditioning in the space of the observations, which shares no step with the extractor's own formula.
    stacked, noise = loadings.flatten(0, 1), torch.block_diag(*(covariances / counts[:, None, None]))
    expected = stacked.T @ torch.linalg.solve(stacked @ stacked.T + noise, (observed - means).flatten())
    inputs = counts[None].requires_grad_(), (counts[:, None] * observed)[None].requires_grad_()
    torch.testing.assert_close(extractor(*inputs)[0], expected)
    assert torch.autograd.gradcheck(extractor, inputs)


def test_a_plda_score_is_the_likelihood_ratio_of_one_speaker_against_two():
    backend, (test, enrolled) = Plda(3, 3), torch.randn(2, 3)
    backend.psi.copy_(torch.tensor([4.0, 1.0, 0.2]))
    between, count = backend.psi.diag().numpy(), 5
    same = np.block([[between + np.eye(3), between], [between, between + np.eye(3) / count]])
    apart = np.diag(same.diagonal())
    pair = torch.cat([test, enrolled])
    expected = multivariate_normal(cov=same).logpdf(pair) - multivariate_normal(cov=apart).logpdf(pair)
    assert backend.score(test[None], enrolled[None], torch.tensor([[count]])).item() == pytest.approx(
        expected, abs=1e-5
    )


def test_speakerguard_enrolls_by_averaging_after_the_back_end():
    model = IVectorPlda(embedding_size=2, enrollment="speakerguard")
    # The untrained back end only scales each vector to length 2.
    assert model.enroll(torch.tensor([[10.0, 0.0], [0.0, 1.0]])).tolist() == pytest.approx([1, 1, 1])


@pytest.mark.corpus
def test_the_default_i_vector_model_tells_apart_speakers_it_never_heard(librispeech):
    folders = sorted((path for path in (librispeech / "dev-clean").iterdir()), key=lambda path: int(path.name))

    def clips(folder, count):
        files = sorted(file for file in folder.glob("*/*") if file.suffix != ".txt")[:count]
        return Batch.of([read_audio(file) for file in files], [file.stem for file in files])

    background = [(clips(folder, 10), torch.full((10,), label)) for label, folder in enumerate(folders[::2])]
    model = IVectorPlda([folder.name for folder in folders[::2]]).eval()
    model.fit(lambda: background, lambda name, value: None)
    embeddings = torch.stack([model.embed(model.features(clips(folder, 15))) for folder in folders[3::4]])
    templates = torch.stack([model.enroll(own[::3]) for own in embeddings])
    tests = embeddings[:, torch.arange(15) % 3 > 0]
    decisions = model.compare(tests.flatten(0, 1), templates).argmax(dim=1).view(10, -1)
    accuracy = (decisions == torch.arange(10)[:, None]).float().mean()
    print(f"accuracy: {accuracy:.3f}")
    assert accuracy >= 0.9
