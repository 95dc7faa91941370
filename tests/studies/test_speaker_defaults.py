"""What an enrolled task does when nothing is said: whom it tests, and how it enrolls and sets its threshold.

Speaker k's recordings have an offset on every 32nd sample from the kth, and the model reads those 32 offsets. So
speakers are orthogonal but for a small jitter, and a delay of one sample turns each into the next.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from pytorch_lightning import Trainer
from torch.nn import functional

from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.callbacks.attack import AttackAtTest
from asr_sr_bench.callbacks.defenses import InstallDefenses
from asr_sr_bench.commands.arguments import load_options
from asr_sr_bench.commands.main import bench
from asr_sr_bench.data.roles import assign_roles
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.lightning_modules.data import CorpusDataModule
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.models.base import SpeakerModel
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.results.run import load_run
from asr_sr_bench.tasks.catalog import TASK_TYPES
from asr_sr_bench.tasks.enrollment import Enrollment
from tests.offsets import arguments, run, table

PERIOD, PERIODS = 32, 64
PHASES = ["models=phases", f"model.phases.type={__name__}:Phases", "enrollment.utterances=2", "modes=adaptive"]
CLEAN = [*PHASES, "attacks=none"]
DELAY = ["defenses=delay", f"defense.delay.type={__name__}:Delay"]


class Phases(SpeakerModel):
    min_samples = PERIOD * PERIODS

    def embed(self, features):
        return features.values[:, : PERIOD * PERIODS].unflatten(1, (PERIODS, PERIOD)).mean(dim=1)


class Delay(Defense):
    def forward(self, batch):
        return batch.with_values(functional.pad(batch.values, (1, -1))).masked()


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """20 speakers with 8 recordings each."""
    root, generator = tmp_path_factory.mktemp("phases"), np.random.default_rng(0)
    for speaker in range(20):
        (root / f"s{speaker}").mkdir()
        for index in range(8):
            noise = generator.normal(0, 0.05, (PERIODS, PERIOD))
            offsets = 0.05 * np.eye(PERIOD)[speaker] + generator.normal(0, 0.001, PERIOD)
            soundfile.write(root / f"s{speaker}/{index}.wav", (noise - noise.mean(axis=0) + offsets).ravel(), 16000)
    return root


def records(corpus, out, *more):
    run(corpus, out, *CLEAN, *more)
    return table(out / "utterances.csv")


def claims(found, true):
    return Counter(r["claimed_speaker"] for r in found if (r["label"] != "-1") == true)


def test_sv_tries_every_enrolled_speaker_with_both_kinds_of_trial(corpus, tmp_path):
    found = records(corpus, tmp_path, "task=sv", "enrollment.speakers=4", "limit=8")
    assert list(claims(found, True).values()) == [1] * 4 and claims(found, False) == claims(found, True)
    assert all((r["speaker"] == r["claimed_speaker"]) == (r["label"] != "-1") for r in found)
    larger = records(corpus, tmp_path, "task=sv", "enrollment.speakers=4", "limit=13", "enrollment.names=all")
    assert {r["id"] for r in found} < {r["id"] for r in larger} and claims(larger, True).total() == 7


@pytest.mark.parametrize("task", ["sv", "osi"])
def test_a_small_limit_is_half_imposters_however_few_are_enrolled(corpus, tmp_path, task):
    found = records(corpus, tmp_path, f"task={task}", "enrollment.speakers=2", "limit=6")
    assert sum(record["label"] == "-1" for record in found) == 3 and len(found) == 6


def test_sv_verifies_only_the_speakers_who_are_named(corpus, tmp_path):
    found = records(corpus, tmp_path, "task=sv", "enrollment.names=[s3,s7]", "limit=8")
    assert claims(found, True) == claims(found, False) == {"s3": 2, "s7": 2}


def test_where_all_are_enrolled_they_are_each_others_imposters(corpus, tmp_path):
    found = records(corpus, tmp_path, "task=sv", "enrollment.speakers=20", "limit=40")
    assert claims(found, True).total() == claims(found, False).total() == 20
    assert all((r["speaker"] == r["claimed_speaker"]) == (r["label"] != "-1") for r in found)
    assert {record["clean_correct"] for record in found} == {"1.0"}


@pytest.mark.parametrize("task", ["sv", "osi"])
def test_far_sets_the_threshold_at_that_quantile_of_the_non_targets(corpus, tmp_path, task):
    (row,) = run(corpus, tmp_path, *CLEAN, f"task={task}", "enrollment.far=0.1", "limit=2")
    roles = roles_of(corpus, task)

    def embedding(utterance):
        return soundfile.read(utterance.path)[0].reshape(-1, PERIOD).mean(axis=0)

    def cosine(utterance, speaker):
        heard, template = embedding(utterance), sum(embedding(u) for u in roles.enroll if u.speaker == speaker)
        return heard @ template / np.linalg.norm(heard) / np.linalg.norm(template)

    if task == "sv":
        scores = [cosine(u, name) for u in roles.calibrate for name in roles.enrolled if name != u.speaker]
    else:
        imposters = [u for u in roles.calibrate if u.speaker in roles.imposters]
        scores = [max(cosine(u, name) for name in roles.enrolled) for u in imposters]
    assert float(row["threshold"]) == pytest.approx(np.quantile(scores, 0.9, method="inverted_cdf"), abs=1e-6)


@pytest.mark.parametrize(
    ("more", "message"),
    [(["task=csi_e"], "task=csi_e has none"), (["task=sv", "enrollment.threshold=0.5"], "Give one of them")],
)
def test_a_far_that_would_be_ignored_is_refused(corpus, tmp_path, capsys, more, message):
    assert bench(arguments(corpus, tmp_path, *CLEAN, "enrollment.far=0.1", *more)) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("task", ["csi_e", "sv", "osi", "trials"])
def test_enrollment_passes_the_defense_unless_that_is_turned_off(corpus, tmp_path, task):
    options = [*CLEAN, *DELAY, f"task={task}", "enrollment.threshold=0.5", "enrollment.sources=enrolled", "limit=4"]
    (through,) = run(corpus, tmp_path, *options)
    (around,) = run(corpus, tmp_path, *options, "enrollment.through_defense=false")
    assert (float(through["clean_accuracy"]), float(around["clean_accuracy"])) == (1, 0)
    if task == "trials":
        assert float(through["eer"]) == 0 < float(around["eer"])


def test_the_option_leaves_undefended_results_and_non_adaptive_audio_alone(corpus, tmp_path):
    options = [*PHASES, *DELAY, "defenses=[none,delay]", "attacks=fgsm", "modes=[non_adaptive,adaptive]", "limit=1"]
    audio, keys = [], []
    for through in ("true", "false"):
        run(corpus, tmp_path, *options, f"enrollment.through_defense={through}")
        audio.append({(r["defense"], r["mode"]): r["audio"] for r in table(tmp_path / "utterances.csv")})
        keys.append({(r.cell.defense, r.cell.mode): r.cell.key for r in load_run(tmp_path).results})
    assert {cell for cell in audio[0] if audio[0][cell] != audio[1][cell]} == {("delay", "adaptive")}
    assert {defense for defense, mode in keys[0] if keys[0][defense, mode] == keys[1][defense, mode]} == {"none"}


def roles_of(corpus, task):
    """As the commands deal them by default."""
    utterances = [replace(u, split=None) for u in CorpusDataModule.from_root(corpus).utterances]
    terms = {"background": (), "seed": 0, "speakers": None, "sessions": "across", "calibration_share": 0.3}
    return assign_roles(utterances, task=TASK_TYPES[task], utterances_each=2, **terms)


def test_a_plain_trainer_has_the_same_defaults(corpus):
    roles, attack = roles_of(corpus, "sv"), AttackAtTest(NoAttack())
    module = SpeakerModule(Phases(), enrollment=Enrollment(TASK_TYPES["sv"], roles, threshold=0.5))
    data = CorpusDataModule([replace(utterance, split="test") for utterance in roles.test])
    settings = {"logger": False, "enable_progress_bar": False, "accelerator": "cpu", "inference_mode": False}
    trainer = Trainer(callbacks=[InstallDefenses([Delay()]), attack], use_distributed_sampler=False, **settings)
    (figures,) = trainer.test(module, data, verbose=False)
    assert {record["label"] for record in attack.records} == {*roles.enrolled, "-1"}
    assert (figures["clean_frr"], figures["clean_far"]) == (0, 0)


@pytest.mark.parametrize("table_name", ["4", "5_small", "6_small", "7", "8", "9"])
def test_the_presets_of_sec4sr_keep_its_protocol(table_name):
    options = load_options(BenchOptions, [f"preset=table{table_name}"])
    assert options.defenses == ["none"] or not options.enrollment.through_defense
    assert "fakebob" not in options.attacks or float(options.attack["fakebob"]["kappa"]) == 0.5
