"""The old home of `Table`, until its users have followed."""

from asr_sr_bench.results.chapters.parts import Table

__all__ = ["Table"]
