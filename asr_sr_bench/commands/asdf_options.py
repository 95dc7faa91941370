"""The options under `asdf`. Their defaults and meanings are in configs/asdf.yaml."""

from asr_sr_bench.commands.sections import Section


class AsdfOptions(Section):
    pass
