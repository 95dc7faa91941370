"""From bench.py's checked options to finished work. The command and `evaluate` both come in here."""

from dataclasses import replace

from asr_sr_bench.common.extras import require_extra
from asr_sr_bench.common.process_state import asking_the_driver
from asr_sr_bench.errors import require
from asr_sr_bench.options.gate_spec import gate_spec
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.options.specs import GridSpec
from asr_sr_bench.report.gate_files import remove_gate_files
from asr_sr_bench.results.store import Store
from asr_sr_bench.studies.plans.audit import AuditPlan
from asr_sr_bench.studies.plans.grid import GridPlan
from asr_sr_bench.studies.plans.scores import ScoresPlan
from asr_sr_bench.studies.runner import Finished, Plan, run_plan
from asr_sr_bench.studies.scores.systems import ScoresSpec
from asr_sr_bench.studies.sentence_specs import AsdfSpec, GenerationSpec

_OF_SCORE_FILES = (
    *("data.keys", "data.dev_scores", "data.dev_keys"),
    *("spoofing.higher_is", "spoofing.cm_threshold", "spoofing.false_alarms", "spoofing.fusions"),
)


@asking_the_driver()
def run_bench(options: BenchOptions) -> Finished | None:
    """Do the kind of study that the options ask for. What is slow to import is imported only when it is wanted."""
    if (options.gate.baseline or options.gate.require) and not options.dry_run:
        remove_gate_files(options.out)  # a command that is refused must not leave an earlier pass behind
    gate = gate_spec(options)
    if options.save_workspace:
        from asr_sr_bench.session.workspace import save_workspace

        save_workspace(options)
        return None
    if options.compare:
        from asr_sr_bench.studies.compare import compare

        return compare(options)
    if options.export:
        from asr_sr_bench.studies.export import export_audio

        export_audio(options, options.export.expanduser())
        return None
    if options.wants_demo:
        from asr_sr_bench.studies.demonstration import CLOSING, prepare

        finished = run_bench(prepare(options))
        return finished and replace(finished, closing=CLOSING)
    if options.names_no_work:
        from asr_sr_bench.studies.compare import regroup

        return regroup(options, gate)
    return run_plan(_plan(options), options, gate)


def _plan(options: BenchOptions) -> Plan:
    store = Store(options.out)
    require(
        options.enrollment.far is None or options.enrollment.threshold is None,
        "enrollment.far and enrollment.threshold both set the threshold. Give one of them.",
    )
    if options.data.scores:
        return ScoresPlan(ScoresSpec.of(options), store)
    given = options.changed(*_OF_SCORE_FILES)
    require(
        not given,
        f"Only a score file (data.scores=) takes {', '.join(given)}. A detector that is run has its own parameters, as "
        "in model.aasist.threshold or defense.aasist.false_alarms.",
    )
    if options.mutator:
        require_extra("asdf")
        from asr_sr_bench.studies.plans.asdf import AsdfPlan

        return AsdfPlan(AsdfSpec.of(options), store)
    if options.texts:
        require_extra("generation")
        from asr_sr_bench.studies.plans.generation import GenerationPlan

        return GenerationPlan(GenerationSpec.of(options), store)
    if options.audit.minutes:
        require(options.data.root and options.models, "An audit needs a model and recordings: models= and data.root=.")
        return AuditPlan(GridSpec.of(options), store)
    return GridPlan(GridSpec.of(options), store)
