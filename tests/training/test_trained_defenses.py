"""Defenses that have weights, and checkpoints that are damaged."""

import shutil
from pathlib import Path

import pytest
import torch

from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.errors import UserError
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from tests.offsets import QUIET, table
from tests.processes import launch
from tests.toys import noise
from tests.trainable import TAPS, filtering

SHORT = ["epochs=2", "validate_every=1", "batch_size=16", "crop_seconds=0.3", *QUIET]


def trained(voices, out, *more, status=0):
    assert train([f"data.root={voices}", f"out={out}", *SHORT, *more]) == status
    return out / "model.ckpt"


def defense_of(path):
    (defense,) = SpeakerModule.load(path, trust_code=True).own
    return defense


def interrupted(voices, out, monkeypatch, *options):
    """The last.ckpt of the first epoch."""
    step = SpeakerModule.training_step

    def failing(module, examples, batch_idx):
        if module.current_epoch == 1:
            raise OSError("on purpose")
        return step(module, examples, batch_idx)

    with monkeypatch.context() as patch:
        patch.setattr(SpeakerModule, "training_step", failing)
        trained(voices, out, *options, status=2)
    return out / "last.ckpt"


@pytest.mark.parametrize("learn", [True, False])
def test_weights_are_stored_always_and_trained_if_they_require_gradients(voices, tmp_path, learn):
    path = trained(voices, tmp_path / "out", *filtering(tmp_path / "w.pt", f"defense.mine.learn={learn}"))
    (tmp_path / "w.pt").unlink()
    assert torch.equal(defense_of(path).taps, TAPS) != learn


def test_a_file_that_no_state_dict_covers_is_stored_too(voices, tmp_path):
    path = trained(voices, tmp_path / "out", "epochs=1", *filtering(tmp_path / "w.pt", kind="Unregistered"))
    torch.save(3 * TAPS, tmp_path / "w.pt")
    audio = noise(100)
    torch.testing.assert_close(defense_of(path)(audio).values, audio.values)  # the taps add up to 1


def test_a_file_of_secrets_is_not_stored(voices, tmp_path):
    (tmp_path / "a").write_text("hunter-two")
    (tmp_path / "b").write_text("password: hunter-three")
    secrets = [f"defense.mine.key_file={tmp_path / 'a'}", f"defense.mine.login={tmp_path / 'b'}"]
    path = trained(voices, tmp_path / "out", "epochs=1", *filtering(tmp_path / "w.pt", *secrets))
    assert b"hunter" not in path.read_bytes() and (tmp_path / "w.pt").read_bytes() in path.read_bytes()


def test_a_frozen_batch_norm_keeps_its_statistics(voices, tmp_path):
    path = trained(voices, tmp_path, "epochs=1", "defenses=mine", "defense.mine.type=tests.trainable:FrozenNorm")
    assert not defense_of(path).norm.running_mean.any()


def test_weights_that_no_gradient_reaches_are_named(voices, tmp_path):
    with pytest.warns(UserWarning, match="No gradient reaches the weights of Detached"):
        trained(voices, tmp_path / "out", "epochs=1", *filtering(tmp_path / "w.pt", kind="Detached"))


def test_a_resumed_adversarial_training_ends_with_the_same_defense(voices, tmp_path, monkeypatch):
    options = filtering(tmp_path / "w.pt", "adversarial=fgsm")
    expected = defense_of(trained(voices, tmp_path / "a", *options)).taps
    interrupted(voices, tmp_path / "b", monkeypatch, *options)
    torch.testing.assert_close(defense_of(trained(voices, tmp_path / "b", *options)).taps, expected)
    assert not torch.equal(expected, TAPS)


def test_two_processes_train_a_defense_that_has_an_unused_parameter(voices, tmp_path):
    options = [f"data.root={voices}", f"out={tmp_path / 'out'}", *SHORT, *filtering(tmp_path / "w.pt")]
    done = launch("train.py", [*options, "trainer.devices=2", "trainer.accelerator=cpu"])
    assert done.returncode == 0, done.stderr
    defense = defense_of(tmp_path / "out" / "model.ckpt")
    assert not torch.equal(defense.taps, TAPS) and defense.spare.item() == 1


def test_other_starting_weights_are_another_training(voices, tmp_path, capsys):
    options = ["epochs=1", *filtering(tmp_path / "w.pt")]
    trained(voices, tmp_path / "out", *options)
    torch.save(2 * TAPS, tmp_path / "w.pt")
    trained(voices, tmp_path / "out", *options, status=2)
    assert "starting weights" in capsys.readouterr().err


def test_results_are_not_reused_when_only_the_checkpoints_defense_changed(voices, tmp_path, caplog):
    path = trained(voices, tmp_path / "model", "epochs=1", *filtering(tmp_path / "w.pt", "defense.mine.learn=false"))
    content = {key: value for key, value in torch.load(path).items() if key not in ("defense_states", "files")}
    torch.save(content | {"asr_sr_bench_format": 1}, path)
    grid = [f"data.root={voices}", f"models={path}", f"out={tmp_path / 'out'}", "trust_code=true", "attacks=none"]
    margins = set()
    for taps in (TAPS, TAPS / 100):
        torch.save(taps, tmp_path / "w.pt")
        assert bench([*grid, "modes=adaptive", "limit=2", "save_report=false", *QUIET]) == 0
        margins.add(table(tmp_path / "out" / "results.csv")[0]["margin"])
    assert len(margins) == 2 and 'holds no weights for its defense "mine"' in caplog.text
    (tmp_path / "w.pt").unlink()
    with pytest.raises(UserError, match=r"w\.pt.*Put that file back"):
        defense_of(path)


def test_a_checkpoint_without_such_weights_has_the_latest_format_too(audionet):
    assert torch.load(audionet)["asr_sr_bench_format"] == 2


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_a_bit_of_a_weight(path):
    content = bytearray(path.read_bytes())
    largest = max(torch.load(path)["state_dict"].values(), key=torch.numel)
    content[content.index(largest.numpy().tobytes()[:64])] ^= 1
    path.write_bytes(content)


@pytest.fixture(scope="module")
def finished(voices, tmp_path_factory):
    return trained(voices, tmp_path_factory.mktemp("finished"))


@pytest.mark.parametrize(
    ("name", "damage"), [("last.ckpt", cut), ("model.ckpt", cut), ("model.ckpt", flip_a_bit_of_a_weight)]
)
def test_a_damaged_checkpoint_is_named_and_remade(voices, finished, tmp_path, monkeypatch, capsys, name, damage):
    if name == "last.ckpt":
        interrupted(voices, tmp_path, monkeypatch)
    else:
        shutil.copytree(finished.parent, tmp_path, dirs_exist_ok=True)
    damage(tmp_path / name)
    remade = trained(voices, tmp_path)
    assert f"{tmp_path / name} is truncated or damaged" in capsys.readouterr().out
    torch.testing.assert_close(torch.load(remade)["state_dict"], torch.load(finished)["state_dict"])


def test_a_checkpoint_with_a_flipped_bit_is_not_loaded(finished, tmp_path):
    path = Path(shutil.copy(finished, tmp_path))
    flip_a_bit_of_a_weight(path)
    with pytest.raises(UserError, match="fails its checksums"):
        SpeakerModule.load(path)
