"""The gate's options as a typed spec. Options that would leave the gate off, or judging nothing, are refused."""

from asr_sr_bench.errors import require
from asr_sr_bench.options.own_tasks import own_measures, task_type
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.results.gate import GateSpec
from asr_sr_bench.results.limits import Limit


def gate_spec(options: BenchOptions) -> GateSpec | None:
    """The gate that the options ask for, or None if they ask for none."""
    gate = options.gate
    require(
        gate.baseline or not (gate.tolerance or gate.succeeds),
        "gate.tolerance and gate.succeeds need a run to compare with. Give gate.baseline=.",
    )
    if gate.baseline is None and not gate.require:
        return None
    require(not options.compare, "A gate judges one run. Remove compare=, and give the other run as gate.baseline=.")
    require(
        not (options.save_workspace or options.wants_demo),
        "The gate has nothing of yours to judge. Give models= and data.root=.",
    )
    require(gate.tolerance < 1, f"gate.tolerance={gate.tolerance:g} would pass anything. Write 0.02 for two points.")
    baseline = gate.baseline.expanduser() if gate.baseline else None
    task = task_type(options.task) if options.task else None
    measures = [*own_measures(options.measures, task), *(task.declared.estimated if task else ())]
    limits = [Limit.of(text, measures) for text in dict.fromkeys(gate.require)]
    return GateSpec(baseline, gate.tolerance, limits, gate.succeeds, takes_what_applies=bool(options.audit.minutes))
