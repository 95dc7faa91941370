"""The public path of the `kaldi` model type."""

from asr_sr_bench.models.formats.kaldi import open_kaldi as open_kaldi
