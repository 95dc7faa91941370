"""The attacks that make spoofs, and those that fit filters on them."""

import numpy as np
import pytest
import soundfile
import torch
from scipy import signal

from asr_sr_bench.attacks.malacopula import Malacopula
from asr_sr_bench.attacks.malafide import Malafide
from asr_sr_bench.attacks.spoofers import Replay
from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import UserError
from tests.spoofs import clips, detect, verify

NO_CHECKS = {"check_clips": 0}


def test_the_filters_are_those_of_the_papers():
    generator = np.random.default_rng(0)
    audio, taps = generator.normal(0, 0.1, 500), generator.normal(size=(3, 33))
    linear = Malafide(taps=33).filtered(torch.tensor(audio), torch.tensor(taps[0]))
    np.testing.assert_allclose(linear, signal.convolve(audio, taps[0], "same"), atol=1e-9)
    summed = sum(signal.convolve(audio ** (k + 1), np.bartlett(33) * taps[k], "same") for k in range(3))
    found = Malacopula(taps=33).filtered(torch.tensor(audio), torch.tensor(taps))
    np.testing.assert_allclose(found, summed / np.abs(summed).max(), atol=1e-6)


def test_a_replay_keeps_length_and_level_and_loses_the_lowest_band():
    noise = torch.randn(16000, generator=torch.Generator().manual_seed(0)) / 20
    played = Replay(drive=0.1).spoofed(Batch.of([noise]))
    hertz, power = signal.welch(played.numpy(), 16000, nperseg=1024)
    assert played.shape == noise.shape and played.norm().item() == pytest.approx(noise.norm().item(), rel=1e-4)
    assert power[hertz < 100].mean() < 0.01 * power[(hertz > 500) & (hertz < 6000)].mean()
    assert abs(np.corrcoef(played, noise)[0, 1]) < 0.9


def test_local_spoofs_join_the_list_and_other_attacks_meet_them(tmp_path):
    attack = {"copy_synthesis": {"clips": 4, "iterations": 4}, "fgsm": {"epsilon": 0.001}}
    run = verify(tmp_path, clips(()), attacks=["copy_synthesis", "fgsm"], attack=attack, limit=6)
    assert run.cells["attack"].tolist() == ["copy_synthesis", "fgsm"]
    assert run.cells["iapar_kind"].tolist() == ["copy_synthesis"] * 2 and "voice cloning" in run.cells["note"][0]
    spoofed = run.utterances.query("attack == 'fgsm' and label == '(spoof) copy_synthesis'")
    assert len(spoofed) == 2 and (spoofed["speaker"] == spoofed["claimed_speaker"]).all()
    trials = [line.split() for line in (run.out / run.cells["scores"][0]).read_text().splitlines()]
    assert not any(test == f"{enrollment}.copy_synthesis" for enrollment, test, _ in trials)
    assert not any(enrollment.endswith("copy_synthesis") for enrollment, _, _ in trials)
    assert len(list(tmp_path.glob("audio/copy_synthesis-*/*.wav"))) == 4


def test_a_dry_run_writes_no_spoof(tmp_path):
    attack = {"copy_synthesis": {"clips": 2, "iterations": 1}}
    detect(tmp_path / "out", clips((), 1), attacks="copy_synthesis", attack=attack, dry_run=True)
    assert not list(tmp_path.glob("out/audio/*"))


def test_malafide_gets_spoofs_that_it_never_saw_past_a_tandem(tmp_path, monkeypatch):
    fitted_on, fit = [], Malafide.fit

    def watched(self, objective, audio):
        fitted_on.extend(name.partition(" as ")[0] for name in audio.ids)
        return fit(self, objective, audio)

    monkeypatch.setattr(Malafide, "fit", watched)
    attack = {"attacks": "malafide", "attack": {"malafide": {"taps": 33, "rate": 0.03, "fit_spoofs": 8, "epochs": 12}}}
    run = verify(tmp_path, clips(("crude",), 2), guarded=True, limit=18, spoofing=NO_CHECKS, **attack)
    (row,) = run.cells.query("attack == 'malafide' and defense == 'breath'").to_dict("records")
    assert (row["clean_iapar"], row["iapar"], row["n"], row["flags"]) == (0, 1, 6, "")
    assert fitted_on and set(fitted_on).isdisjoint(name.partition(" as ")[0] for name in run.utterances["id"])
    assert "none" in run.cells["attack"].tolist()  # which shows what the system does to genuine speech
    fitted_on.clear()
    verify(tmp_path, clips(("crude",), 2), guarded=True, limit=18, spoofing=NO_CHECKS, **attack)
    assert not fitted_on


def test_a_filter_that_fails_where_it_was_fitted_is_flagged(tmp_path):
    attack = {"attacks": "malafide", "attack": {"malafide": {"taps": 3, "rate": 1e-6, "fit_spoofs": 2, "epochs": 1}}}
    run = detect(tmp_path, clips(("crude",), 1), threshold=-1.0, limit=2, spoofing=NO_CHECKS, **attack)
    assert run.cells.query("attack == 'malafide'")[["apcer", "flags"]].values.tolist() == [[0, "unbounded_failed"]]


def test_malacopula_draws_spoofs_to_each_speaker_and_needs_a_claim(tmp_path):
    attack = {"attacks": "malacopula", "attack": {"malacopula": {"taps": 33, "rate": 0.03, "epochs": 8}}}
    run = verify(tmp_path / "trials", clips(("vague",), 2), limit=6, **attack)
    (row,) = run.cells.query("attack == 'malacopula'").to_dict("records")
    assert (row["clean_iapar"], row["iapar"]) == (0, 1)
    assert len(list(run.out.glob("filters/*/*.pt"))) == 2  # one for each tested speaker
    heard = soundfile.read(run.out / run.utterances.query("attack == 'malacopula'")["audio"].iloc[0])[0]
    assert np.abs(heard).max() == pytest.approx(1, abs=1e-4)
    with pytest.raises(UserError, match="no spoofs are left to fit it on"):
        detect(tmp_path / "clips", clips(("vague",), 2), **attack)
