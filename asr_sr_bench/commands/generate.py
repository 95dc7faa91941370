"""bench.py on a file of sentences: generated tests for speech recognisers."""

from asr_sr_bench.callbacks.generation import SentenceDataModule, StoreCases
from asr_sr_bench.commands.generation_plan import make_plan
from asr_sr_bench.commands.options import BenchOptions
from asr_sr_bench.commands.runner import list_cells, open_runner
from asr_sr_bench.commands.session import say
from asr_sr_bench.generation import listening
from asr_sr_bench.generation.objectives import Thresholds
from asr_sr_bench.generation.ratings import Rating, ratings_table, read_ratings
from asr_sr_bench.generation.sections import generation_sections
from asr_sr_bench.lightning_modules.generation import GenerationModule
from asr_sr_bench.results.csv_files import write_csv
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.sections import Section


def run_generation(options: BenchOptions) -> int:
    """Returns the exit status."""
    ratings = read_ratings(options.generation.ratings, listening.conditions_by_code(options.out))
    plan = make_plan(options)
    for line in plan.refused:
        say(f"Cannot apply: {line}.")
    for line in plan.vetter.notes:
        say(line)
    if options.dry_run:
        return list_cells(options, plan.cells)
    with open_runner(options, plan.cells, plan.refused, plan.vetter.to_store) as runner:
        for model, methods in plan.work:
            data = SentenceDataModule(methods, plan.lines, runner.store)
            module = GenerationModule(model, plan.voice, plan.judge, runner.store)
            runner.test(module, data, [StoreCases(runner.store)], data.describe)
        return runner.finish(lambda run: _sections(run, options, plan.judge.thresholds, ratings))


def _sections(run: Run, options: BenchOptions, thresholds: Thresholds, ratings: list[Rating]) -> list[Section]:
    """Also writes the listening study's files."""
    sections = generation_sections(run, thresholds, options.generation.second_opinion)
    if wanted := options.generation.listening_sentences:
        if clips := listening.write_kit(run, wanted):
            say(f"Give listeners {run.out / listening.PAGE} ({clips} clips). Keep {listening.KEY} from them.")
        else:
            say("There is no listening study, because no sentence has a test case from every method.")
    if ratings:
        table = ratings_table(ratings)
        write_csv(run.out / "opinion_scores.csv", table)
        say(f"Opinion scores are in {run.out / 'opinion_scores.csv'}.")
        text = "Listeners' ratings from 1 to 5: how clean the sound is (technical), and how far it makes sense."
        sections.append(Section("Listening study", text, {"Opinion scores (mean ± standard deviation)": table}))
    return sections
