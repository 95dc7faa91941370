"""Which utterances a grid tests: none that trained, enrolled or calibrated, and none outside a marked test split."""

import numpy as np
import pytest
import soundfile
import torch

from asr_sr_bench.commands.main import bench
from asr_sr_bench.models.base import SpeakerModel
from tests.offsets import QUIET, table

LAGS = ["models=mine", "model.mine.type=tests.studies.test_held_out:Lags", "enrollment.utterances=2"]


class Lags(SpeakerModel):
    """Needs no training."""

    def embed(self, features):
        audio = features.values
        return torch.stack([(audio[:, lag:] * audio[:, :-lag]).sum(dim=1) for lag in range(1, 9)], dim=1)


def clips(root, out, *more, status=0):
    """The ids that were tested."""
    grid = ["attacks=none", "modes=adaptive", "save_report=false", *QUIET]
    assert bench([f"data.root={root}", f"out={out}", *grid, *more]) == status
    return set() if status else {row["id"] for row in table(out / "utterances.csv")}


def rewritten(voices, root, change, name="{}.wav"):
    for path in voices.glob("*/*.wav"):
        (root / path.parent.name).mkdir(parents=True, exist_ok=True)
        soundfile.write(root / path.parent.name / name.format(path.stem), change(soundfile.read(path)[0]), 16_000)
    return root


def held_out(audionet):
    return {row["id"] for row in table(audionet.with_name("split.csv")) if row["split"] == "test"}


@pytest.fixture
def older(audionet, tmp_path):
    """As the first checkpoints are: with digests and ids alone."""
    torch.save({key: value for key, value in torch.load(audionet).items() if key != "sketches"}, tmp_path / "old.ckpt")
    return tmp_path / "old.ckpt"


@pytest.mark.parametrize("name", ["{}.wav", "{}-copy.flac", "{}-copy.ogg"])
def test_rescaled_training_audio_is_left_out_whatever_its_name_and_codec(voices, audionet, tmp_path, capsys, name):
    copy = rewritten(voices, tmp_path / "copy", lambda audio: 0.99 * audio, name)
    found = clips(copy, tmp_path / "out", f"models={audionet}")
    assert {name.removesuffix("-copy") for name in found} == held_out(audionet)
    assert f"Left out 54 utterances whose audio trained {audionet}" in capsys.readouterr().out


def test_under_a_limit_the_training_audio_that_is_left_out_is_not_counted(voices, audionet, tmp_path, capsys):
    """The draw reads only some of the 54 files."""
    assert bench([f"data.root={voices}", f"out={tmp_path}", f"models={audionet}", "limit=2", "dry_run=true"]) == 0
    assert f"Left out all utterances whose audio trained {audionet}." in capsys.readouterr().out


def test_another_corpus_with_the_same_ids_is_tested_whole(voices, audionet, tmp_path, capsys):
    other = rewritten(voices, tmp_path / "other", lambda audio: np.random.default_rng(0).permutation(audio)[:8000])
    assert len(clips(other, tmp_path / "out", f"models={audionet}")) == 60
    assert "Kept 54 utterances (voice-01/" in capsys.readouterr().out


def test_an_older_checkpoint_goes_by_ids_and_says_so(voices, audionet, older, tmp_path, capsys):
    copy = rewritten(voices, tmp_path / "copy", lambda audio: 0.99 * audio)
    assert clips(copy, tmp_path / "out", f"models={older}") == held_out(audionet)
    said = capsys.readouterr().out
    assert "Left out 54 utterances" in said and "If they are other recordings, give them other names" in said


def test_an_older_checkpoint_says_what_it_cannot_tell(voices, older, tmp_path, capsys):
    copy = rewritten(voices, tmp_path / "copy", lambda audio: 0.99 * audio, "{}-copy.wav")
    clips(copy, tmp_path / "out", f"models={older}", "limit=2")
    assert "no copy of it that was both renamed and converted" in capsys.readouterr().out


def noises(root, speakers, count):
    """Each speaker is noise of one colour. Later clips are longer, so the last enroll."""
    generator = np.random.default_rng(0)
    for number, speaker in enumerate(speakers):
        (root / speaker).mkdir(parents=True)
        for index in range(count):
            white = 0.05 * generator.standard_normal(4000 + 10 * index)
            soundfile.write(root / speaker / f"{index}.wav", white + np.roll(white, number + 1), 16_000)
    return root


def manifest(root, split_of):
    rows = [
        f"{p.parent.name}/{p.name},{p.parent.name},{split_of(p.parent.name, int(p.stem))}" for p in root.glob("*/*")
    ]
    (root / "manifest.csv").write_text("\n".join(["path,speaker,split", *rows]))
    return root


@pytest.mark.parametrize("task", ["csi_e", "sv", "osi"])
def test_an_enrolled_task_tests_only_the_speakers_of_the_test_split(tmp_path, task):
    root = manifest(noises(tmp_path / "c", "abcdwxyz", 6), lambda speaker, _: "train" if speaker < "w" else "test")
    found = clips(root, tmp_path / "out", *LAGS, f"task={task}")
    assert len(found) >= 6 and {name[0] for name in found} <= set("wxyz")


def test_speakers_in_both_splits_enroll_and_calibrate_outside_the_test_split(tmp_path):
    root = manifest(noises(tmp_path / "c", "abcd", 8), lambda _, index: "test" if index >= 6 else "train")
    assert clips(root, tmp_path / "out", *LAGS, "task=osi") == {f"{s}/{index}" for s in "abcd" for index in (6, 7)}


def test_the_seeded_test_share_holds_for_an_enrolled_task(tmp_path):
    root = noises(tmp_path / "c", "abcd", 10)
    assert sorted(name[0] for name in clips(root, tmp_path / "out", *LAGS, "task=osi", "test_on=test_split")) == list(
        "abcd"
    )


def test_no_recording_both_enrolls_or_calibrates_and_is_tested(tmp_path, capsys):
    root = noises(tmp_path / "c", "abcd", 10)
    for path in list(root.glob("*/*.wav")):
        soundfile.write(path.with_stem(f"{path.stem}-copy"), 0.5 * soundfile.read(path)[0], 16_000)
    found = clips(root, tmp_path / "out", *LAGS, "task=osi", "enrollment.utterances=3", "enrollment.names=[a,b]")
    # A clip may be tested only if its twin has no other role, and so is tested too.
    assert found and found == {name.removesuffix("-copy") + end for name in found for end in ("", "-copy")}
    said = capsys.readouterr().out
    assert "whose audio enrolled a speaker" in said and "whose audio set the threshold" in said


def test_a_copy_of_an_enrollment_clip_does_not_calibrate(tmp_path, capsys):
    root = noises(tmp_path / "c", "abcd", 4)
    for number in range(8):
        soundfile.write(root / "a" / f"copy{number}.wav", soundfile.read(root / "a" / "3.wav")[0][:-100], 16_000)
    clips(root, tmp_path / "out", *LAGS, "task=osi", "enrollment.names=[a,b]")
    assert "In calibration: Left out " in capsys.readouterr().out


def test_nothing_is_held_back_for_a_given_threshold(tmp_path):
    root, given = noises(tmp_path / "c", "abcd", 6), ["task=osi", "enrollment.names=[a,b]", "enrollment.threshold=0.55"]
    everything = {f"{speaker}/{index}" for speaker in "abcd" for index in range(6)}
    assert clips(root, tmp_path / "out", *LAGS, *given) == everything - {"a/4", "a/5", "b/4", "b/5"}
