"""The probe raises no false alarm on parts that are known to be sound."""

import pytest

from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.batch import Batch
from asr_sr_bench.pipeline.probing import Findings, probe
from asr_sr_bench.plugins.components import specs

MODELS = {
    "audionet": {},
    "xvector_plda": {"width": 16, "pooled_width": 16, "embedding_size": 6},
    "ecapa": {"width": 16, "bottleneck": 4, "embedding_size": 6},
}


@pytest.fixture(scope="module")
def clips(librispeech):
    return [Batch.of([read_audio(path)], [path.stem]) for path in sorted(librispeech.rglob("*.flac"))[::200]]


@pytest.mark.corpus
@pytest.mark.parametrize(
    "kind, name", [*((kind, None) for kind in MODELS), *(("audionet", d) for d in ("qt", "at", "ms", "lpf", "ds"))]
)
def test_sound_parts_have_no_findings(clips, kind, name):
    model = specs("model", kind, MODELS[kind])[0].build(speakers=["a", "b"])
    findings = probe(specs("defense", name)[0].build() if name else model, model, clips)
    assert len(findings.answers) == 3 and findings == Findings(findings.answers)
