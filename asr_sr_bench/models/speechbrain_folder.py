"""The public path of the `speechbrain` model type."""

from asr_sr_bench.models.formats.speechbrain import open_speechbrain as open_speechbrain
