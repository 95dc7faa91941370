import shlex
import shutil

import pytest
import torch

from asr_sr_bench.checkpoints.checkpoint import load_checkpoint
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.defenses.quantize import Quantize
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from tests.offsets import QUIET, table, using

SHORT = ["epochs=2", "validate_every=1", "batch_size=16", "crop_seconds=0.5", *QUIET]


def trained(voices, out, *more, status=0):
    assert train([f"data.root={voices}", f"out={out}", *SHORT, *more]) == status
    return out / "model.ckpt"


def test_the_checkpoint_holds_its_speakers_its_defense_and_what_it_has_seen(voices, tmp_path, capsys):
    path = trained(voices, tmp_path, "adversarial=fgsm", "defenses=qt", "defense.qt.step=128")
    checkpoint, split = load_checkpoint(path), table(tmp_path / "split.csv")
    assert checkpoint.model.speakers == tuple(f"voice-{number:02}" for number in range(1, 7))
    assert set(checkpoint.seen.values()) == {row["id"] for row in split if row["split"] != "test"}
    assert [sum(row["split"] == name for row in split) for name in ("train", "validation", "test")] == [48, 6, 6]
    (defense,) = SpeakerModule.load(path).system.bare.defenses
    assert isinstance(defense, Quantize) and defense.step == 128
    quiet = ["attacks=none", "limit=2", "save_report=false", "wandb.mode=disabled"]
    assert bench([f"data.root={voices}", f"models={path}", f"out={tmp_path / 'test'}", *quiet]) == 0
    assert "include qt, which its training built into it" in capsys.readouterr().out


def test_the_suggested_command_runs_as_a_shell_would_read_it(voices, tmp_path, capsys):
    corpus = shutil.copytree(voices, tmp_path / "Ann's clips; $HOME")
    (corpus / "voice-01" / "empty.wav").touch()
    trained(corpus, tmp_path / "my model", "data.skip_bad=true", "epochs=1", *using("Sound"))
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert command[0] == "asr-sr-bench" and bench([*command[1:], "dry_run=true"]) == 0


def test_an_interrupted_training_resumes_to_the_same_weights(voices, tmp_path, monkeypatch):
    options = ["adversarial=fgsm", "defenses=at", "attack.fgsm.eot_draws=2"]
    expected, step = load_checkpoint(trained(voices, tmp_path / "a", *options)), SpeakerModule.training_step
    epochs = []

    def failing_once(module, examples, batch_idx):
        epochs.append(module.current_epoch)
        if epochs.count(1) == 2:
            raise OSError("on purpose")
        return step(module, examples, batch_idx)

    monkeypatch.setattr(SpeakerModule, "training_step", failing_once)
    trained(voices, tmp_path / "b", *options, status=2)
    resumed = load_checkpoint(trained(voices, tmp_path / "b", *options))
    assert epochs == [0, 0, 0, 1, 1, 1, 1, 1]
    torch.testing.assert_close(resumed.model.state_dict(), expected.model.state_dict())


def test_a_batch_is_half_adversarial_and_its_clean_half_gains_a_noisy_copy(voices, tmp_path, monkeypatch):
    batches, forward = [], SpeakerModule.forward
    monkeypatch.setattr(SpeakerModule, "forward", lambda module, audio: batches.append(audio) or forward(module, audio))
    trained(voices, tmp_path, "adversarial=fgsm", "batch_size=48")
    noises = []
    for batch in batches:
        assert len(batch) == 72 and len(set(batch.ids)) == 48 and batch.ids[24:48] == batch.ids[48:]
        noises.append((batch.values[48:] - batch.values[24:48]).abs().max())
        assert 0 < noises[-1] <= 0.002
    assert batches[0].ids != batches[1].ids and noises[0] != noises[1]


def test_another_training_in_the_same_folder_is_refused(voices, audionet, tmp_path, capsys):
    out = shutil.copytree(audionet.parent, tmp_path / "copy")
    assert trained(voices, out, status=2).read_bytes() == audionet.read_bytes()
    assert "holds a training with other options" in capsys.readouterr().err


def test_training_audio_is_never_tested_even_under_other_names(voices, audionet, tmp_path):
    for path in voices.glob("*/*.wav"):
        (tmp_path / "renamed" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "renamed" / path.parent.name / f"copy of {path.name}")
    options = [f"data.root={tmp_path / 'renamed'}", f"models={audionet}", "attacks=none", "modes=adaptive", *QUIET]
    assert bench([*options, f"out={tmp_path / 'out'}"]) == 0
    assert table(tmp_path / "out" / "results.csv")[0]["n"] == "6"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["models=ivector_plda", "adversarial=pgd"], "not trained by gradient descent"),
        (["models=command"], "not a speaker model that can be trained"),
        (["defenses=fc_d_k"], 'acts at stage "delta"'),
        (["adversarial=pgd", "attack.pgd.steps=[1,2]"], "sweep"),
        (["speakers=7"], "only 6"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(voices, tmp_path, capsys, options, message):
    trained(voices, tmp_path / "out", *options, status=2)
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()
