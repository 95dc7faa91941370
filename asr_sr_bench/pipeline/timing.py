"""How long a recogniser takes for a clip. The clean pass is timed as it is made, so no clip is paid for twice."""

import platform
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import torch

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.records import Record
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.decision import Decision
from asr_sr_bench.errors import NoAnswer
from asr_sr_bench.models.base import Model, Recogniser
from asr_sr_bench.pipeline.probing import is_users_own
from asr_sr_bench.system import System

TIMED_CLIPS = 32
"""A timed clip is run alone, which wastes most of a GPU, so a larger corpus gives a sample."""
_WARM_UP_SAMPLES = 2 * SAMPLE_RATE
_warm_on: WeakKeyDictionary[Model, torch.device] = WeakKeyDictionary()

Decided = list[Decision] | NoAnswer
Pass = Callable[[Batch, int], list[Decided]]
"""From some clips, and how many draws of them fit at once, to each one's decisions."""


def timed_sample(utterances: Sequence[Utterance]) -> frozenset[str]:
    """The ids of those to time, spread evenly over the lengths. They are the same for every model."""
    ordered = sorted(utterances, key=lambda utterance: (utterance.samples, utterance.id))
    places = ((2 * step + 1) * len(ordered) // (2 * TIMED_CLIPS) for step in range(TIMED_CLIPS))
    return frozenset(ordered[place].id for place in places if ordered)


def timing(one_pass: Pass, system: System, timed: Container[str]) -> Pass:
    """The same pass, but a bare recogniser hears each `timed` clip alone, and its decisions get their `seconds`."""
    model = system.model
    if not isinstance(model, Recogniser) or system.defenses:
        return one_pass

    def timed_pass(chunk: Batch, group: int) -> list[Decided]:
        alone = [row for row, name in enumerate(chunk.ids) if name in timed]
        together = [row for row in range(len(chunk)) if row not in alone]
        decided = {row: _clocked(one_pass, model, chunk.select([row]).trimmed()) for row in alone}
        if together:
            decided |= zip(together, one_pass(chunk.select(together).trimmed(), group), strict=True)
        return [decided[row] for row in range(len(chunk))]

    return timed_pass


def _clocked(one_pass: Pass, model: Recogniser, clip: Batch) -> Decided:
    if model.times_itself:
        return one_pass(clip, 1)[0]
    _warm_up(one_pass, model, clip)
    model.forget_drafts()
    started = time.perf_counter()
    (decided,) = one_pass(clip, 1)  # it ends in texts, so a GPU has finished too
    seconds = time.perf_counter() - started
    if isinstance(decided, NoAnswer):
        return decided
    return [replace(decision, seconds=seconds / len(decided)) for decision in decided]


def _warm_up(one_pass: Pass, model: Recogniser, clip: Batch) -> None:
    """A first call loads code and chooses kernels. A user's own model has had that in its probe, on the CPU."""
    device = clip.values.device
    was_probed_here = model.external or (is_users_own(model) and device.type == "cpu")
    if not was_probed_here and _warm_on.get(model) != device:
        _warm_on[model] = device
        one_pass(Batch.of([clip.values[0, : max(_WARM_UP_SAMPLES, model.min_samples)]], clip.ids), 1)


def speed_facts(system: System, decided: Decided, samples: int) -> Record:
    """The columns of a timed clip of so many samples. It has none if nothing timed its decision."""
    if isinstance(decided, NoAnswer) or system.defenses or not decided[0].seconds:
        return {}
    timed_on = _device_of(system.model)
    return {"latency": decided[0].seconds, "audio_seconds": samples / SAMPLE_RATE, "timed_on": timed_on}


def _device_of(model: Model) -> str:
    """Only weights show where a model computes."""
    if model.external:
        return "its own server or program"
    weight = next(model.parameters(), None)
    if weight is not None and weight.is_cuda:
        return torch.cuda.get_device_name(weight.device)
    if weight is not None and not weight.is_cpu:
        return weight.device.type
    processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    threads = torch.get_num_threads()
    if weight is None:
        return f"called from {processor}"
    return f"{processor}, {threads} {'thread' if threads == 1 else 'threads'}"
