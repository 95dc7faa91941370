"""Running a command on a device and on the CPU, and comparing the verdicts."""

from asr_sr_bench.commands import main
from asr_sr_bench.plugins.components import builtins, specs
from tests.offsets import QUIET, table
from tests.simulated import DEVICE
from tests.simulated.process import simulate

CELL = ("task", "attack", "channel", "defense", "mode", "id")
CLEAN = ("clean_prediction",)
ATTACKED = ("prediction", "success", "queries", "certified")
SHORT = {
    **dict.fromkeys(("steps", "masking_steps", "iterations", "rounds", "epochs", "generations"), 2),
    **dict.fromkeys(("population", "particles", "probes", "nes_samples", "fit_utterances"), 4),
    "votes": 12,
}
"""Values for any part's parameters of these names, which keep its work short."""


def on(device, function, *args):
    """`function(*args)` in the process that has `device`."""
    return simulate(function, *args) if device == DEVICE else function(*args)


def accelerator(device):
    return device.partition(":")[0]


def shortened(kind):
    configs = builtins(kind).items()
    return [f"{kind}.{name}.{key}={SHORT[key]}" for name, config in configs for key in SHORT if key in config]


def run(command, device, out, *options):
    """Run bench.py or train.py, which must succeed. Returns `out`."""
    fixed = [f"out={out}", f"trainer.accelerator={accelerator(device)}", *QUIET]
    status = on(device, getattr(main, command), [*options, *fixed])
    assert status == 0, "\n".join(path.read_text() for path in out.glob("errors/*"))
    return out


def bench(device, out, *options):
    """The rows of utterances.csv."""
    return table(run("bench", device, out, "save_report=false", *options) / "utterances.csv")


def bench_beside_the_cpu(device, folder, *options):
    """The device's rows, once they are known to agree with the CPU's."""
    found = bench(device, folder / "device", *options)
    assert_same_verdicts(device, found, bench("cpu", folder / "cpu", *options))
    return found


def assert_same_verdicts(device, found, expected):
    """The simulated device draws the CPU's random numbers. CUDA does not, so only what takes no draw is compared."""

    def verdict(row):
        columns = CELL + CLEAN + ATTACKED
        if device != DEVICE:
            columns = CELL if _draws(row["defense"]) else CELL + CLEAN
        return {column: row.get(column) for column in columns}

    assert found, "the run has no rows"
    for ours, cpus in zip(found, expected, strict=True):
        assert not ours.get("error"), ours["error"]
        assert verdict(ours) == verdict(cpus), f"{device} has {verdict(ours)}, but the CPU has {verdict(cpus)}"


def _draws(defense):
    return defense in builtins("defense") and specs("defense", defense)[0].build().randomized
