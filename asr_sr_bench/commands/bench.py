"""bench.py: which kind of run the options ask for."""

from asr_sr_bench.commands.options import BenchOptions


def run_bench(options: BenchOptions) -> int:
    """Returns the exit status. Each kind is imported only when it is wanted."""
    if options.data.root is None and not options.models:
        from asr_sr_bench.commands.demo import run_demo

        return run_demo(options)
    from asr_sr_bench.commands.grid import run_grid

    return run_grid(options)
