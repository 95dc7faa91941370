"""Every part that has a config gives the CPU's verdicts on another device. A new config joins by being there."""

import json
from unittest.mock import patch

import pytest

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.commands import main
from asr_sr_bench.common import bfloat16
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.plugins.components import builtins, config_texts, specs
from asr_sr_bench.session.models import needs_training
from tests.asdf import test_run as asdf
from tests.asdf.tiny_bert import tiny_bert
from tests.devices.runs import accelerator, assert_same_verdicts, bench, bench_beside_the_cpu, on, run, shortened
from tests.devices.stand_ins import stand_in
from tests.generation import runs as generation
from tests.models.test_endpoint import server  # noqa: F401
from tests.offsets import QUIET, table
from tests.simulated import DEVICE
from tests.simulated.process import DeviceFault

TRAINED = [name for name in builtins("model") if needs_training(specs("model", name)[0])]
RECIPES = [name for name, text in config_texts("preset", "train").items() if "teacher: true" not in text]
STORED = ["transcripts"]  # no attack applies to it, so test_export.py has it
DETECTORS = [name for name in builtins("defense") if specs("defense", name)[0].takes("false_alarms")]
ATTACKS = [name for name in builtins("attack") if issubclass(specs("attack", name)[0].factory, Attack)]
GENERATORS = [name for name in builtins("attack") if name not in ATTACKS]

FEW = ["limit=2", "modes=adaptive", "judge_draws=2", "enrollment.utterances=2", *shortened("attack")]
BRIEFLY = ["epochs=2", "batch_size=16", "validate_every=2", *shortened("attack"), *shortened("defense")]
HARD = ["augment=noise", "adversarial=pgd_fast", "weight_average=0.5", "awp=0.001"]


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    """Some CPUs would search in bfloat16, which the simulated device does not."""
    monkeypatch.setattr(bfloat16, "has_bfloat16", lambda device: False)


@pytest.fixture
def model(tmp_path, request):
    """Gives the options that select a model."""

    def options(name):
        return [f"models={name}", *stand_in(name, tmp_path / name, lambda: request.getfixturevalue("server"))]

    return options


def listed(names):
    return f"[{','.join(names)}]"


def check_training(device, folder, hums, recipe, *tested):
    """Train on each side and compare the models' verdicts. CUDA draws other numbers, so its model serves both."""
    trained = reference = run("train", device, folder / "trained", f"data.root={hums}", *recipe, *BRIEFLY)
    if device == DEVICE:
        reference = run("train", "cpu", folder / "reference", f"data.root={hums}", *recipe, *BRIEFLY)
    options = [f"data.root={hums}", *FEW, *tested]
    found = bench(device, folder / "device", f"models={trained}", *options)
    assert_same_verdicts(device, found, bench("cpu", folder / "cpu", f"models={reference}", *options))


@pytest.mark.parametrize("name", [name for name in builtins("model") if name not in TRAINED + STORED + DETECTORS])
def test_a_pretrained_model(device, hums, tmp_path, model, name):
    attacks = ["attacks=[fgsm,random]", "attack.fgsm.epsilon=0.02"]  # only the second applies without gradients
    bench_beside_the_cpu(device, tmp_path, f"data.root={hums}", *model(name), *FEW, *attacks)


@pytest.mark.parametrize("name", TRAINED)
def test_a_model_that_is_trained_here(device, hums, tmp_path, name):
    check_training(device, tmp_path, hums, [f"models={name}", "crop_seconds=0.5"], "attacks=fgsm")


@pytest.mark.parametrize("recipe", [*([f"preset={name}"] for name in RECIPES), HARD], ids=lambda words: words[0])
def test_a_recipe(device, hums, tmp_path, recipe):
    check_training(device, tmp_path, hums, [*recipe, "crop_seconds=0.5"], "attacks=none")


@pytest.mark.parametrize("name", ["whisper", "wav2vec2"])
def test_fine_tuning(device, hums, tmp_path, model, name):
    check_training(device, tmp_path, hums, [*model(name), *HARD, "speakers=2", "guard.enabled=false"], "attacks=none")


def harden_by_one_step(device, hums, out, *options):
    recipe = ["preset=harden", "augment=noise", "adversarial=pgd", "epochs=1", "trainer.limit_train_batches=1"]
    recipe += ["batch_size=3", "crop_seconds=0.5", "schedule=constant", f"trainer.accelerator={accelerator(device)}"]
    return on(device, main.train, [f"data.root={hums}", f"out={out}", *recipe, *options, *QUIET])


@pytest.mark.parametrize("name", ["resemblyzer", "whisper"])
def test_hardening(device, hums, tmp_path, model, name):
    assert harden_by_one_step(device, hums, tmp_path / "out", *model(name), "guard.enabled=false") == 0


@pytest.mark.parametrize("name", ["embedder", "wav2vec2"])
def test_the_guard_finds_that_an_idle_hardening_gains_nothing(device, hums, tmp_path, model, name):
    chosen = (
        model(name) if name == "wav2vec2" else ["models=embedder", "model.embedder.source=tests.training.hums:Bands"]
    )
    idle = ["learning_rate=1e-12", "guard.share=0.5", "speakers=6"]
    assert harden_by_one_step(device, hums, tmp_path / "out", *chosen, *idle) == main.NO_GAIN
    changes = json.loads((tmp_path / "out" / "guard.json").read_text())["changes"]
    assert len(changes) == 3 and changes[0]["after"] == changes[0]["before"]


def test_every_attack(device, hums, tmp_path, model):
    """Each runs in the first of these studies that it applies to."""
    whisper, left = model("whisper"), set(ATTACKS)
    spoofed = [*model("embedder"), "task=trials", "limit=3", "enrollment.threshold=0.5", "attack.replay.clips=4"]
    spoofed += ["attack.copy_synthesis.clips=12", "enrollment.utterances=3", "enrollment.speakers=2"]
    for number, study in enumerate([model("classifier"), whisper, [*whisper, "targeted=true", "target=go"], spoofed]):
        options = [f"data.root={hums}", f"attacks={listed(sorted(left))}", *FEW, "max_queries=24", *study]
        rows = bench_beside_the_cpu(device, tmp_path / str(number), *options)
        left -= {name for row in rows for name in row["attack"].split("+")}
    assert not left


def test_a_detector_meets_spoofs_alone_and_in_front_of_a_verifier(device, hums, tmp_path, model):
    options = [f"data.root={hums}", *FEW, "attacks=[copy_synthesis,fgsm]", "attack.copy_synthesis.clips=2"]
    alone = [*model("detector"), "model.detector.false_alarms=0.2"]
    assert {row["task"] for row in bench_beside_the_cpu(device, tmp_path / "alone", *options, *alone)} == {"spoof"}
    guard = [option.replace("model.", "defense.", 1) for option in alone[1:]]
    guard += ["defenses=detector", "task=trials", "limit=3"]
    rows = bench_beside_the_cpu(device, tmp_path / "tandem", *options, *model("embedder"), *guard)
    assert any(row["iapar"] and row["detector_score"] for row in rows)


def bench_in_bfloat16(device, out, *options):
    with patch.object(bfloat16, "has_bfloat16", return_value=True) as asked:
        status = main.bench([*options, f"out={out}", f"trainer.accelerator={accelerator(device)}", *QUIET])
    return status, asked.called


@pytest.mark.parametrize("name", ["whisper", "wav2vec2"])
def test_a_search_in_bfloat16_has_live_gradients(device, hums, tmp_path, model, name):
    options = [f"data.root={hums}", *model(name), *FEW, "attacks=pgd", "save_report=false"]
    assert on(device, bench_in_bfloat16, device, tmp_path / "out", *options) == (0, True)
    assert [float(row["dead_gradients"]) for row in table(tmp_path / "out" / "utterances.csv")] == [0, 0]


def test_every_defense(device, hums, tmp_path):
    """The i-vector model has every stage at which a defense can act."""
    small = ["model.ivector_plda.components=4", "model.ivector_plda.embedding_size=8", "model.ivector_plda.lda_size=8"]
    trained = run("train", "cpu", tmp_path / "trained", f"data.root={hums}", "models=ivector_plda", *small)
    options = [f"data.root={hums}", f"models={trained}", *FEW, "attacks=fgsm", "attack.fgsm.eot_draws=2"]
    names = [name for name in builtins("defense") if name not in DETECTORS]
    defenses = [f"defenses={listed(names)}", *shortened("defense")]
    options += ["enrollment.speakers=2", "enrollment.utterances=1"]
    rows = bench_beside_the_cpu(device, tmp_path, *options, *defenses)
    assert {row["defense"] for row in rows} == set(names)


def test_every_detector(device, hums, tmp_path, model):
    options = [f"data.root={hums}", *model("classifier"), *FEW, "limit=1", "attacks=fgsm"]
    for name in DETECTORS:
        options += stand_in(name, tmp_path / name, kind="defense")
    options += [f"defenses={listed(DETECTORS)}", "defense.output_change.transformation=qt"]
    rows = bench_beside_the_cpu(device, tmp_path, *options)
    assert {row["defense"] for row in rows if row["adversarial_refused"]} == set(DETECTORS)


def test_every_channel(device, hums, tmp_path, model):
    options = [f"data.root={hums}", *FEW, "attacks=fgsm", "attack.fgsm.eot_draws=2", "channel_draws=2"]
    rows = bench_beside_the_cpu(
        device, tmp_path / "speech", *model("classifier"), *options, f"channels={listed(builtins('channel'))}"
    )
    rest = set(builtins("channel")) - {row["channel"] for row in rows}
    silence = [*model("wav2vec2"), "task=hallucination", "attacks=none", f"channels={listed(sorted(rest))}"]
    rows += bench_beside_the_cpu(device, tmp_path / "silence", *options, *silence)
    assert {row["channel"] for row in rows} == set(builtins("channel"))


@pytest.mark.parametrize(
    "study",
    [
        ["task=sv", "attacks=[pgd,fakebob]"],
        ["task=osi", "attacks=pgd", "targeted=true"],
        ["task=trials", "attacks=pgd"],
        ["certify=true", "attacks=none", "defenses=smooth", "certificate.draws=50"],
    ],
    ids=lambda words: words[0],
)
def test_another_task(device, hums, tmp_path, model, study):
    bench_beside_the_cpu(device, tmp_path, f"data.root={hums}", *model("embedder"), *FEW, *study)


def test_every_generator(device, tmp_path):
    attacks = [f"attacks={listed(GENERATORS)}", *shortened("attack"), "max_queries=4"]
    rows = bench_beside_the_cpu(device, tmp_path, *generation.arguments(tmp_path, *attacks, lines=["Ships sail far."]))
    assert {row["attack"] for row in rows} == set(GENERATORS)


def test_differential_testing(device, tmp_path):
    estimator = [f"asdf.estimator={tiny_bert(tmp_path / 'bert')}", "asdf.batch_size=3"]
    bench_beside_the_cpu(device, tmp_path, *asdf.Bench(tmp_path).arguments(*estimator))


class Planted(Defense):
    """Makes a tensor on the CPU, wherever the audio is."""

    def forward(self, batch):
        return batch.with_values(batch.values * batch.values.new_ones(batch.values.shape[1], device="cpu"))


def test_a_planted_tensor_passes_on_the_cpu_and_fails_on_the_device(hums, tmp_path, model):
    options = [f"data.root={hums}", *model("classifier"), *FEW, "attacks=none"]
    options += ["defenses=planted", f"defense.planted.type={__name__}:Planted"]
    assert bench("cpu", tmp_path / "cpu", *options)
    with pytest.raises(DeviceFault, match=r"test_every_part\.py:\d+: Expected all tensors to be on sim"):
        bench(DEVICE, tmp_path / "device", *options)
