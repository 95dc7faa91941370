"""Whether the system at hand bears out stored results whose key does not say which system gave them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from torch import Tensor

from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.loading import load_batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.experiment.artifacts import saved_audio
from asr_sr_bench.experiment.jobs.grid import GridCell
from asr_sr_bench.experiment.test_sets import TestSet, item_key
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.modes import judging
from asr_sr_bench.results.store import Store
from asr_sr_bench.scenario import Examples

StoredTranscript = tuple[Recogniser, Tensor, str]

_REPLAYED = 8
_CLEAN = ["clean_prediction", "clean_correct", "defense_l2", "threshold"]
_COMPARED = [*_CLEAN, "prediction", "correct", "margin"]


def hears_again(stored: Iterable[StoredTranscript]) -> bool:
    """Whether there are stored transcripts, and each recogniser repeats its own of the first few clips."""
    sample = list(islice(stored, _REPLAYED))
    for model, waveform, transcript in sample:
        try:
            with judging(model, "cpu"):
                if model.transcribe(Batch.of([waveform])) != [transcript]:
                    return False
        except Exception:
            return False
    return bool(sample)


def judges_again(store: Store, planned: GridCell, test_set: TestSet) -> bool:
    """Whether a few stored clips, clean and attacked, get the stored decisions and margins."""
    stored = store.known(planned.cell.table)
    judged = (
        [u for u in test_set.utterances if stored.get(item_key(u), {}).get("success") is not None] if stored else []
    )
    sample = judged[:: max(1, len(judged) // _REPLAYED)][:_REPLAYED]
    return bool(sample) and all(_replays(store, planned, test_set, utterance) for utterance in sample)


def _replays(store: Store, planned: GridCell, test_set: TestSet, utterance: Utterance) -> bool:
    record, audio = store.known(planned.cell.table)[item_key(utterance)], load_batch([utterance])
    attacked = saved_audio(store.out / (record.get("audio") or "")) if record["l0"] else audio.values[0]
    scenario = replace(planned.scenario, attack=_Replay(waveform=audio.values[0] if attacked is None else attacked))
    system = replace(test_set.module.system, added=planned.defenses.chains)
    try:
        (found,) = test_set.module.evaluate(system, scenario, Examples((utterance,), audio)).completed().records
    except Exception:
        return False
    return all(_same(record.get(column), found.get(column)) for column in (_CLEAN if attacked is None else _COMPARED))


@dataclass(frozen=True, kw_only=True)
class _Replay(NoAttack):
    waveform: Tensor

    def search(self, objective: Objective, audio: Batch) -> Iterator[Tensor]:
        yield self.waveform[None]


def _same(stored: object, found: object) -> bool:
    if isinstance(stored, float) and isinstance(found, float):
        return abs(stored - found) <= 1e-3 * abs(stored) + 1e-4
    return stored == found
