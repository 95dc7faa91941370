"""Time each fast path beside its peer, on the CPU. Run it on a quiet machine.

scripts/run scripts/speed.py data.root=DIR out=FILE.json [rows=[pgd,codec]] [threads=1] [repeats=3]
"""

import json
import pkgutil
import sys
from pathlib import Path

import torch
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from threadpoolctl import threadpool_limits

from asr_sr_bench.common.files import write_text
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.errors import UserError
from asr_sr_bench.plugins.components import unknown

ROWS = {
    "pgd": "attacks",
    "feco_eot": "attacks",
    "fakebob": "attacks",
    "codec": "codecs",
    "channels": "channels",
    "certify": "smoothing",
    "ivector": "models",
    "whisper_query": "models",
    "whisper_text": "models",
    "whisper_pgd": "searches",
    "wav2vec2_pgd": "searches",
    "grid": "whole_runs",
}


def main() -> None:
    defaults = OmegaConf.create({"data": {"root": "???"}, "out": "???", "rows": list(ROWS), "repeats": 3})
    defaults.threads = torch.get_num_threads()
    OmegaConf.set_struct(defaults, True)
    options = OmegaConf.merge(defaults, OmegaConf.from_cli())
    for row in set(options.rows) - ROWS.keys():
        raise unknown("row", row, ROWS)
    corpus, out, results = read_corpus(Path(options.data.root)), Path(options.out), {}
    torch.set_num_threads(options.threads)
    print(f"{'row':<14}{'ours (s)':>10}{'peer (s)':>10}{'ratio':>8}   threads: {options.threads}")
    for row in options.rows:
        torch.manual_seed(0)
        contest = pkgutil.resolve_name(f"timing.{ROWS[row]}:{row}")(corpus)
        with threadpool_limits(options.threads):
            results[row] = found = contest.run(options.repeats)
        more = "".join(f"   {name} {value:.2f}" for name, value in found.items() if name.endswith(("_wer", "_ratio")))
        print(f"{row:<14}{found['ours']:>10.3f}{found['peer']:>10.3f}{found['ratio']:>8.2f}{more}", flush=True)
        write_text(out, json.dumps(results, indent=2))


if __name__ == "__main__":
    try:
        main()
    except (UserError, OmegaConfBaseException) as error:
        sys.exit(f"Error: {error}\n{__doc__}")
