"""A search may approximate, and a verdict never does."""

import gc
import json
import weakref
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile
import torch
from torch.nn import functional

from asr_sr_bench.attacks.apgd import APGD
from asr_sr_bench.attacks.auto import Auto
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.batch import Batch
from asr_sr_bench.commands.main import bench
from asr_sr_bench.common import bfloat16
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.lightning_modules import work
from asr_sr_bench.lightning_modules.system import SystemModule
from asr_sr_bench.models import whisper
from asr_sr_bench.models.ctc import CTC
from asr_sr_bench.models.whisper import Whisper, approximation
from asr_sr_bench.pipeline.scenario import Examples, Scenario
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Loss
from asr_sr_bench.tasks.transcription import TranscriptionTask
from tests.attacks.parts import EPSILON, defended, met, recogniser_case, speaker_case
from tests.offsets import QUIET, table
from tests.tiny_recognisers import tiny_ctc, tiny_whisper
from tests.toys import noise


class Halving(Defense):
    def forward(self, batch):
        return batch.with_values(batch.values / 2)


def mirrored(system):
    """Its approximation hears the opposite of the truth, so it takes clean audio for a success."""
    system.model.approximation = lambda clean: lambda features: features.with_values(-features.values)
    return system


def test_only_a_query_without_a_verdict_is_approximate():
    system, audio, goal = recogniser_case()
    exact, objective = Objective(system, goal), Objective(mirrored(system), goal, around=audio)
    opposite = audio.with_values(-audio.values)
    assert exact.met(opposite).all() and not objective.met(audio).any()
    assert torch.equal(objective.gradient(audio, Loss()).loss, exact.loss(opposite, Loss()).loss)
    for verdict in (True, frozenset(audio.ids[:1])):
        probe = objective.gradient(audio, Loss(), verdict)
        assert not probe.met.any() and torch.equal(probe.gradient, exact.gradient(audio, Loss()).gradient)


def test_a_goal_that_is_judged_at_every_query_is_never_approximated():
    _, system, audio, goal = speaker_case("csi_ne")
    system.model.approximation = lambda clean: pytest.fail
    assert all(met(system, goal, PGD(epsilon=EPSILON)(system, goal, audio, approximate=True).audio))


def test_an_attacker_without_gradients_gets_exact_scores():
    system, audio, goal = recogniser_case()
    attack = PGD(epsilon=EPSILON, steps=2, gradient="nes")
    expected = attack(system, goal, audio).audio.values
    assert torch.equal(attack(mirrored(system), goal, audio, approximate=True).audio.values, expected)


def test_a_success_of_the_approximation_stops_no_search():
    system, audio, goal = recogniser_case()
    crafted = APGD(epsilon=1e-4, steps=12, early_stop=True)(mirrored(system), goal, audio, approximate=True)
    assert list(crafted.ledger.queries.values()) == [13, 13]


@pytest.mark.parametrize(("misleading", "step"), [(False, "approximate_short"), (True, "fgsm")])
def test_auto_goes_on_with_exact_gradients_where_approximate_ones_fail(misleading, step):
    system, audio, goal = recogniser_case()
    crafted = Auto(epsilon=EPSILON)(mirrored(system) if misleading else system, goal, audio, approximate=True)
    assert met(system, goal, crafted.audio) == [True, True]
    assert [crafted.ledger.summary(name)["broken_by"] for name in audio.ids] == [step, step]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return tiny_whisper(tmp_path_factory.mktemp("whisper"), seconds=2, max_tokens=12)


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setattr(bfloat16, "has_bfloat16", lambda device: False)


@pytest.mark.parametrize("padding", ["features", "audio"])
@torch.no_grad()
def test_whispers_approximation_is_exact_on_the_clean_audio_behind_its_defenses(source, float32, padding):
    model, audio = Whisper(source, padding=padding), noise(4000, 12000, 31000)
    system = defended(System(model), Halving())
    features = model.features(audio.with_values(audio.values / 2))
    expected = model.network.model.encoder(features.values.mT).last_hidden_state
    torch.testing.assert_close(system.approximated(audio)(audio).values[:, :, :16], expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("room", [0, 2**30])
@torch.no_grad()
def test_whispers_approximation_depends_on_neither_batch_mates_nor_memory(source, float32, monkeypatch, room):
    monkeypatch.setattr(approximation, "_REMEMBERED_BYTES", room)
    system, clean = System(Whisper(source)), noise(4000, 12000, 8000)
    variants = clean.with_values(clean.values + 0.01 * clean.normal())
    approximated = system.approximated(clean)
    alone = torch.cat([approximated(clip).values for clip in variants.chunks(1)])
    torch.testing.assert_close(
        approximated(variants.select([2, 0, 1, 0])).values, alone[[2, 0, 1, 0]], atol=1e-3, rtol=0
    )
    assert not torch.allclose(alone, system(variants).values, atol=1e-2)


@pytest.mark.parametrize("padding", ["features", "audio"])
def test_all_of_a_clip_that_a_channel_made_longer_gets_a_gradient(source, padding):
    clean, longer = noise(2000), noise(16000)
    leaf = longer.values.requires_grad_()
    output = System(Whisper(source, padding=padding)).approximated(clean)(replace(longer, ids=clean.ids))
    (gradient,) = torch.autograd.grad(output.values[:, :, 0].sum(), leaf)
    assert gradient.view(50, -1).any(dim=1).all()


def gradient_of(system, audio, text):
    leaf = audio.values.clone().requires_grad_()
    return torch.autograd.grad(system.model.loss(system(audio.with_values(leaf)), [text]).sum(), leaf)[0]


def test_a_ctc_model_searches_in_bfloat16_and_judges_in_float32(tmp_path, monkeypatch):
    monkeypatch.setattr(bfloat16, "has_bfloat16", lambda device: True)
    system, audio, seen = System(CTC(tiny_ctc(tmp_path))), noise(4000), []
    system.model.network.lm_head.register_forward_hook(lambda layer, inputs, output: seen.append(output.dtype))
    assert system.approximated(audio)(audio).values.dtype == system(audio).values.dtype == torch.float32
    assert seen == [torch.bfloat16, torch.float32]


def test_whisper_searches_on_several_clips_in_bfloat16_and_judges_each_audio_once(source, monkeypatch):
    monkeypatch.setattr(bfloat16, "has_bfloat16", lambda device: True)
    model, audio = Whisper(source), noise(4000, 5000)
    utterances = tuple(Utterance(name, Path(name), text="up") for name in audio.ids)
    module = SystemModule(model, task=TranscriptionTask(model))
    module.scenario = Scenario(PGD(steps=2), approximate=True)
    losses, exact, encode = [], [], Whisper.encode
    cross_entropy = whisper.cross_entropy
    monkeypatch.setattr(whisper, "cross_entropy", lambda *given: losses.append(given[2]) or cross_entropy(*given))
    monkeypatch.setattr(Whisper, "encode", lambda _, features: exact.extend(features.ids) or encode(model, features))
    outcomes = module.evaluate(Examples(utterances, audio), ready={}, sample=())
    assert [(len(heard), heard.dtype) for heard in losses] == [(2, torch.bfloat16)] * 3
    # The clean audio, the attack's, and one for the self-checks. The first clip also shows that no draws are hidden.
    assert Counter(exact) == {audio.ids[0]: 5, audio.ids[1]: 3}
    attacked = Batch.of([crafted.waveform for _, crafted in outcomes])
    assert [record["prediction"] for record, _ in outcomes] == model.transcribe(attacked)


def test_an_estimate_times_a_search_only_once_its_approximation_is_set_up(source, offsets, monkeypatch):
    model, events = Whisper(source), []
    path, own, loss = min(offsets.glob("*/*.wav")), model.approximation, model.loss
    monkeypatch.setattr(model, "approximation", lambda clean: events.append("set up") or own(clean))
    monkeypatch.setattr(model, "loss", lambda *given: events.append("step") or loss(*given))
    monkeypatch.setattr(work, "_timed", lambda one_pass, audio: events.append("timed") or one_pass(audio) or 1.0)
    search = work.Work(System(model), [Utterance("clip", path, text="up")], gradients=10, approximate=True)
    # Each timing takes 1 s: that of two steps, and that of the whole pass with which a search starts.
    assert work.Timer([search], torch.device("cpu")).seconds(search) == pytest.approx(6, abs=0.01)
    assert events[4:10] == ["set up", "step", "step", "timed", "step", "step"]


def test_a_search_frees_its_clean_states_without_the_garbage_collector(source, monkeypatch):
    model, audio, alive = Whisper(source), noise(4000), weakref.WeakSet()
    states = approximation.ApproximateEncoder
    monkeypatch.setattr(approximation, "ApproximateEncoder", lambda *given: alive.add(new := states(*given)) or new)
    module = SystemModule(model, task=TranscriptionTask(model))
    module.scenario = Scenario(PGD(steps=1), approximate=True)
    gc.disable()
    try:
        ((record, _),) = module.evaluate(Examples((Utterance("0", Path("0"), text="up"),), audio), {}, sample=())
        assert record["queries"] == 2 and not alive
    finally:
        gc.enable()


@pytest.mark.hub
@pytest.mark.corpus
def test_whispers_approximate_gradient_points_where_the_exact_one_does(librispeech):
    path = next(path for path in sorted(librispeech.rglob("*.flac")) if 3 < soundfile.info(path).duration < 5)
    clean = Batch.of([torch.from_numpy(soundfile.read(path, dtype="float32")[0])])
    system, variant = System(Whisper().requires_grad_(False)), PGD().budget.random_point(clean)
    (text,) = system.model.transcribe(clean)
    both = [gradient_of(own, clean.with_values(variant), text) for own in (system, system.approximated(clean))]
    assert functional.cosine_similarity(*both) > 0.9


def test_one_option_makes_a_grids_searches_exact(source, offsets, tmp_path, monkeypatch):
    manifest, searches = tmp_path / "clips.csv", []
    manifest.write_text(f"path,text\n{min(offsets.glob('*/*.wav'))},up\n")
    own = Whisper.approximation
    monkeypatch.setattr(Whisper, "approximation", lambda *given: searches.append(1) or own(*given))
    options = [f"data.root={manifest}", "models=whisper", f"model.whisper.source={source}", f"out={tmp_path / 'out'}"]
    options += ["attacks=pgd", "attack.pgd.steps=2", "modes=adaptive", "save_report=false", *QUIET]
    assert bench([*options, "exact_gradients=true"]) == 0 and not searches
    assert bench([*options, "targeted=true", "target=go"]) == 0 and not searches
    assert bench(options) == 0 and searches  # so the exact result was not taken for this one
    assert json.loads(table(tmp_path / "out" / "results.csv")[0]["params"])["exact_gradients"] is False
