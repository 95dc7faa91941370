"""The public path of the `speakerguard` model type."""

from asr_sr_bench.models.formats.speakerguard import open_speakerguard as open_speakerguard
