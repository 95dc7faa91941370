"""bench.py: which kind of run the options ask for."""

from asr_sr_bench.commands.options import BenchOptions


def run_bench(options: BenchOptions) -> int:
    """Returns the exit status. Each kind is imported only when it is wanted."""
    if options.save_workspace:
        from asr_sr_bench.commands.workspace import save_workspace

        return save_workspace(options)
    if options.compare:
        from asr_sr_bench.commands.compare import run_compare

        return run_compare(options)
    if options.mutator:
        from asr_sr_bench.commands.asdf import run_asdf

        return run_asdf(options)
    if options.texts:
        from asr_sr_bench.commands.generate import run_generation

        return run_generation(options)
    if options.wants_demo:
        from asr_sr_bench.commands.demo import run_demo

        return run_demo(options)
    from asr_sr_bench.commands.grid import run_grid

    return run_grid(options)
