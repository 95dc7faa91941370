"""The options under `generation`. Their defaults and meanings are in configs/generation.yaml."""

from asr_sr_bench.commands.sections import Section


class GenerationOptions(Section):
    pass
