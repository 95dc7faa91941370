"""The options that an audit leaves for the hardening command on its card."""

from asr_sr_bench.common.files import write_text
from asr_sr_bench.options.merging import dump_options
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.results.findings.advice import HARDENING_CONFIG
from asr_sr_bench.session.models import LoadedModel
from asr_sr_bench.training.exports import why_not_trainable

_SHARED = ("models", "model", "channel", "language", "trust_code", "trainer", "wandb")


def write_hardening_config(model: LoadedModel, options: BenchOptions) -> None:
    """Only for a model that can be hardened. A card holds no path, so the model's and the channels' options go here."""
    path, given = options.out / HARDENING_CONFIG, options.as_data()
    path.unlink(missing_ok=True)
    if why_not_trainable(model) is None:
        write_text(path, dump_options({"preset": "harden", **{name: given[name] for name in _SHARED}}))
