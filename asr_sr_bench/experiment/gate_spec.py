"""The gate's options as a typed spec."""

from asr_sr_bench.errors import require
from asr_sr_bench.experiment.options import BenchOptions
from asr_sr_bench.results.gate import GateSpec, Limit


def gate_spec(options: BenchOptions) -> GateSpec | None:
    gate = options.gate
    if gate.baseline is None and not gate.require:
        return None
    require(not options.compare, "A gate judges one run. Remove compare=, and give the other run as gate.baseline=.")
    return GateSpec(
        gate.baseline and gate.baseline.expanduser(), gate.tolerance, [Limit.of(text) for text in gate.require]
    )
