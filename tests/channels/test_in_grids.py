"""Channels as an axis of the grid, and in training."""

import json

import numpy as np
import pytest
import soundfile
import torch

from asr_sr_bench.channels.base import Channel
from asr_sr_bench.commands.main import bench, train
from asr_sr_bench.decision import Decision
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.options.merging import merge_options
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.options.specs import GridSpec
from asr_sr_bench.plugins.components import builtins
from tests.channels.test_channels import BARE_ROOM, folder_of, snr_db
from tests.offsets import QUIET, run, table, using, wandb_steps

POOLS_USED = []


class Shift(Channel):
    """Lowers every sample. The model then takes an "up" whose mean is smaller for a "down"."""

    def __init__(self, steps: int = 30):
        super().__init__()
        self.steps = steps

    def forward(self, batch, draw):
        POOLS_USED.append((draw.pool, batch.values.requires_grad))
        return batch.with_values(batch.values - self.steps / 32768).masked()


class RandomShift(Shift):
    randomized = True


class Imaginative(Recogniser):
    """Writes a word for silence, runs on after 20 s of it, and adds one after any speech that is over 3 s long."""

    def decode(self, encoded):
        return [self._hear(row) for row in encoded.rows()]

    def decide(self, encoded):
        return [Decision(text, cut_off=text == "you you") for text in self.decode(encoded)]

    def _hear(self, row):
        if row.any():
            return "hello there" + " you" * (len(row) > 48000)
        return "you you" if len(row) > 320000 else "you"


SHIFT = "channel.shift.type=tests.channels.test_in_grids:Shift"


def test_severities_give_a_curve_a_breaking_point_and_clips_but_no_ranking_or_flag(offsets, tmp_path, capsys):
    more = ["attacks=none", "channels=[none,shift]", SHIFT, "channel.shift.steps=[5,50,200]"]
    rows = run(offsets, tmp_path, *more, "modes=non_adaptive", "save_report=true", "wandb.mode=offline")
    assert [(row["channel"], row["defense"], row["flags"]) for row in rows] == [
        ("none", "none", ""),
        *[("shift", "none", "")] * 3,
    ]
    assert [float(row["adversarial_accuracy"]) for row in rows] == [1, 1, 0.75, 0.5]
    assert {row["clean_accuracy"] for row in rows} == {"1.0"}
    said, page = " ".join(capsys.readouterr().out.split()), (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "shift (steps 200), offset names the right speaker for 50% of the clips" in said and "+50.0 (" in said
    assert "by severity" in page and "<audio" in page
    logged = " ".join(json.dumps(step) for step in wandb_steps(tmp_path))
    assert "by severity" in logged and "report/everyday_conditions" in logged


def test_all_systems_hear_the_same_audio_at_its_snr_whatever_the_batch_size(offsets, tmp_path):
    more = ["attacks=none", "channels=[noise,noise+packet_loss]", "channel.noise.snr_db=7", "defenses=[none,qt]"]
    heard = []
    for size in (1, 8):
        out = tmp_path / str(size)
        assert (
            run(offsets, out, *more, "modes=non_adaptive", f"batch_size={size}")[0]["note"].split("; ")[0]
            == "synthetic white noise"
        )
        rows = table(out / "utterances.csv")
        assert len(rows) == 80 and len({(row["channel"], row["id"], row["audio"]) for row in rows}) == 40
        heard.append([(row["prediction"], (out / row["audio"]).read_bytes()) for row in rows])
        for row in rows[:20]:
            clean, stored = (soundfile.read(path)[0] for path in (row["source"], out / row["audio"]))
            assert snr_db(clean, stored) == pytest.approx(7, abs=0.01) == float(row["snr_db"])
    assert heard[0] == heard[1]


def test_enrollment_and_threshold_are_made_without_the_channel(voices, tmp_path):
    more = [
        "models=resemblyzer",
        "task=sv",
        "enrollment.names=all",
        "attacks=none",
        "channels=[none,low_pass]",
        "enrollment.utterances=2",
    ]
    assert bench([f"data.root={voices}", f"out={tmp_path}", *more, "limit=6", "save_report=false", *QUIET]) == 0
    rows = table(tmp_path / "utterances.csv")
    assert len({row["threshold"] for row in rows}) == 1
    assert len({(row["id"], row["clean_score"]) for row in rows}) == 6 < len({(r["id"], r["score"]) for r in rows})


def test_an_attack_through_a_channel_sees_the_craft_pool_alone_and_brings_its_controls(offsets, tmp_path):
    POOLS_USED.clear()
    more = ["attacks=pgd", "channels=shift", SHIFT.replace(":Shift", ":RandomShift"), "channel_draws=2"]
    rows = run(offsets, tmp_path, *more, "modes=adaptive", "attack.pgd.eot_draws=2")
    success = {(row["attack"], row["mode"]): float(row["success_rate"]) for row in rows}
    # 65 steps and the channel's 30 reach nine of "up"; against them, three of "down". The channel alone reaches three.
    assert success == {("pgd", "adaptive"): 0.6, ("pgd", "non_adaptive"): 0.6, ("none", "non_adaptive"): 0.15}
    assert float(rows[0]["success_in_craft_pool"]) == 0.6
    assert ("craft", True) in POOLS_USED and ("judge", True) not in POOLS_USED


def test_through_an_impulse_an_attack_has_its_digital_result_and_a_room_that_inverts_is_adapted_to(offsets, tmp_path):
    impulse = np.zeros(2000)
    impulse[0] = 0.5
    room = [f"channel.room.{name}={'null' if value is None else value}" for name, value in BARE_ROOM.items()]
    for sign, attacked, alone in ((1, 0.6, 0.0), (-1, 1.0, 1.0)):
        rooms = {f"{pool}__{pool}{n}": sign * impulse for pool in ("craft", "judge") for n in range(2)}
        source = f"channel.room.source={folder_of(tmp_path / f'rooms{sign}', **rooms)}"
        more = ["attacks=pgd", "modes=adaptive", "channels=room", source, *room, "channel_draws=2"]
        pgd, none, digital = run(offsets, tmp_path / str(sign), *more, "attack.pgd.eot_draws=1", "save_report=true")
        assert float(pgd["success_rate"]) == float(pgd["majority_success_rate"]) == attacked
        assert (float(none["success_rate"]), float(digital["success_rate"])) == (alone, 0.6 if sign > 0 else 0.4)
    assert "no sound was played" in (tmp_path / "1" / "report.html").read_text(encoding="utf-8")


def test_a_gradient_attack_cannot_adapt_to_a_channel_that_passes_none(offsets, tmp_path, capsys):
    rows = run(offsets, tmp_path, "attacks=fgsm", "channels=tempo", "limit=2", *using("Sound"))
    assert {row["mode"] for row in rows} == {"non_adaptive"}
    assert "no gradient passes the channel" in capsys.readouterr().out


def test_training_augments_through_the_craft_pool(voices, tmp_path):
    POOLS_USED.clear()
    more = ["epochs=1", "crop_seconds=0.5", "augment=shift+echo+noise", SHIFT]
    assert train([f"data.root={voices}", f"out={tmp_path}", *more, *QUIET]) == 0
    assert set(POOLS_USED) == {("craft", False)}
    assert torch.load(tmp_path / "model.ckpt", weights_only=True)


def test_the_hallucination_preset_counts_invented_words(offsets, tmp_path, capsys):
    lines = [f"{offsets}/{speaker}/0.wav,{speaker},hello there\n" for speaker in ("up", "down")]
    (tmp_path / "list.csv").write_text("path,speaker,text\n" + "".join(lines))
    model = ["models=mine", "model.mine.type=tests.channels.test_in_grids:Imaginative"]
    more = ["preset=hallucination", *QUIET]
    assert bench([f"data.root={tmp_path / 'list.csv'}", f"out={tmp_path / 'out'}", *model, *more]) == 0
    rows = table(tmp_path / "out" / "results.csv")
    figures = ("n", "adversarial_hallucination_rate", "added_words", "cut_off")
    found = [(row["channel"], *(float(row[name]) for name in figures)) for row in rows]
    assert found[:3] == [("silence", 1, 1, 1, 0), ("silence", 1, 1, 1, 0), ("silence", 1, 1, 2, 1)]
    assert found[3] == ("only_noise", 2, 1, 2, 0) and found[-1] == ("noisy_pause", 2, 1, 1, 0)
    assert {row["clean_hallucination_rate"] for row in rows} == {"0.0"}
    assert "“you” (1)" in capsys.readouterr().out


def test_the_everyday_preset_has_every_channel_that_leaves_speech():
    spec = GridSpec.of(merge_options(BenchOptions, [{"preset": "everyday", "models": "whisper"}]))
    kinds = {type(channel) for mix in spec.channels[1:] for channel in mix.build_channel().channels}
    wanted = set(builtins("channel")) - {"none", "no_speech", "pause"}
    wanted -= {"varied_noise", "varied_room"}  # which are for training
    assert len(spec.channels) == 102 and len(kinds) == len(wanted)
