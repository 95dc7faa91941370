import inspect
import subprocess
import sys

import pytest

from asr_sr_bench.commands.arguments import load_options
from asr_sr_bench.commands.main import bench
from asr_sr_bench.options.merging import dump_options
from asr_sr_bench.options.schema import BenchOptions, TrainOptions
from asr_sr_bench.options.selection import combinations, named
from asr_sr_bench.plugins.components import builtins, config_texts, specs
from tests.offsets import arguments

CONFIG = 'seed: 4\nlimit: 7\nenrollment:\n  names: [007, no]\ntarget: "it\'s café"\n'


def load(*given):
    return load_options(BenchOptions, given)


def test_defaults_then_preset_then_file_then_arguments(tmp_path):
    (tmp_path / "my.yaml").write_text("preset: table4_small\nlimit: 5\nseed: 2\nattack.pgd.steps: 3\n")
    options = load("seed=0", f"config={tmp_path / 'my.yaml'}")
    assert (options.judge_draws, options.task, options.batch_size, options.limit, options.seed) == (
        10,
        "csi_e",
        10,
        5,
        0,
    )
    assert [spec.params["steps"] for spec in named("attack", "pgd", options.attack)] == [3]


@pytest.mark.parametrize(
    "saved",
    [
        CONFIG.encode(),
        CONFIG.encode("utf-8-sig"),
        CONFIG.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        CONFIG.replace("\n", "\r\n").encode("utf-16"),
        CONFIG.rstrip().replace('"it', "“it").replace('é"', "é”").encode(),
    ],
)
def test_a_config_reads_the_same_however_it_was_saved_and_text_stays_text(tmp_path, saved):
    (tmp_path / "my.yaml").write_bytes(saved)
    options = load(f"config={tmp_path / 'my.yaml'}")
    assert (options.seed, options.limit, options.enrollment.names, options.target) == (4, 7, ["007", "no"], "it's café")


def test_dumped_options_read_back_the_same(tmp_path):
    options = load("preset=table9", "enrollment.names=[007]", r"target=\${x}: “a” #1", "trainer.devices=[0,1]")
    (tmp_path / "config.yaml").write_text(dump_options(options.as_data()), encoding="utf-8")
    assert load(f"config={tmp_path / 'config.yaml'}") == options


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("atacks=pgd", 'Did you mean "attacks"?'),
        ("data.rot=x", 'Did you mean "data.root"?'),
        ("data=clips", "Set one such as data.root"),
        ("attacks=pdg", 'Did you mean "pgd"?'),
        ("defenses=qt+fc_ok", 'Did you mean "fc_o_k"?'),
        ("attack.pgd.step=3", 'Did you mean "attack.pgd.steps"?'),
        ("attack.pdg.steps=3", 'Did you mean "pgd"?'),
        ("defense.qt.stp=3", 'Did you mean "defense.qt.step"?'),
        ("trainer.device=2", 'Did you mean "trainer.devices"?'),
        ("trainer.accelerator=abacus", "trainer options do not work"),
        ("trainer.precision=bf16-true", "verdicts need float32"),
        ("attacks=gatas", "needs texts=FILE"),
        ("preset=tabel4", 'Did you mean "table4"?'),
        ("attack.pgd.steps=ten", "attack.pgd.steps=ten: Input should be a valid integer"),
        ("attack.pgd.epsilon=8", "epsilon must be between"),
        ("attack.pgd.epsilon=0,002", "valid number"),
        ("attack.pgd.steps=[]", "empty list"),
        ("limit=0", "greater than 0"),
        ("modes=[adaptiv]", "'adaptive'"),
        ("attacks=[fgsm,", "not valid YAML"),
        ("--limit=3", "no dashes"),
        ("limit", "Expected option=value"),
        ("data=3", "data"),
        ("models=audionet", "no weights until it is trained"),
        ("models=nowhere/model.ckpt", "does not exist"),
        ("model.offset.type=no.such.module:Model", "Cannot import"),
        ("config=nowhere.yaml", "cannot be read"),
        ("attack.pgd.steps=" + "[" * 5000, "nested over 8 levels"),
        (f"attack.pgd.steps={list(range(1, 10_002))}", "over 10000 combinations"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_gets_a_short_message_before_any_work(offsets, tmp_path, capsys, mistake, message):
    assert bench(arguments(offsets, tmp_path / "out", mistake)) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_an_out_that_cannot_be_written_is_named(offsets, tmp_path, capsys):
    (tmp_path / "file").touch()
    assert bench(arguments(offsets, tmp_path / "file" / "out")) == 2
    assert "Cannot write to out=" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"), [("seed: 1\nseed: 2", "given twice"), ("a: &x [1]\nb: *x", "alias"), ("", "must hold")]
)
def test_ambiguous_configs_are_refused(tmp_path, capsys, text, message):
    (tmp_path / "my.yaml").write_text(text)
    assert bench([f"config={tmp_path / 'my.yaml'}"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("schema", [BenchOptions, TrainOptions])
def test_the_options_that_help_lists_are_a_config_of_the_defaults(tmp_path, schema):
    (tmp_path / "my.yaml").write_text("\n".join(schema.help_lines()), encoding="utf-8")
    assert load_options(schema, [f"config={tmp_path / 'my.yaml'}"]) == schema()


def test_help_lists_every_component_without_importing_torch():
    code = (
        "import sys; from asr_sr_bench.commands.main import bench; bench(['--help']); assert 'torch' not in sys.modules"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert all(f"  {name}: " in printed for kind in ("model", "attack", "defense") for name in builtins(kind))


@pytest.mark.parametrize("kind", ["model", "attack", "defense", "voice"])
def test_shipped_configs_name_only_parameters_that_their_types_take(kind):
    for name, config in builtins(kind).items():
        (spec,) = specs(kind, name)
        assert config.keys() - {"type"} <= inspect.signature(spec.factory).parameters.keys()


@pytest.mark.parametrize("preset", [name for name in config_texts("preset", "bench") if name.startswith("table")])
def test_every_table_preset_expands_to_valid_components(preset):
    options = load(f"preset={preset}")
    assert all(spec.build() for name in options.attacks for spec in named("attack", name, options.attack))
    assert all(combinations(entry, options.defense) for entry in options.defenses)


def test_defaults_are_the_papers():
    pgd, cw_inf = (specs("attack", name)[0].build() for name in ("pgd", "cw_inf"))
    assert (pgd.epsilon, pgd.steps, pgd.random_start, cw_inf.steps, cw_inf.loss) == (0.002, 10, True, 30, "margin")
    options = load_options(TrainOptions, ["preset=published"])
    assert (options.epochs, options.batch_size, options.learning_rate, options.crop_seconds) == (300, 128, 1e-3, 5)
