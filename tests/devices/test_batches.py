"""Off the CPU, a recogniser takes a batch in one go, and each clip gets the results that it gets alone."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
import transformers

from asr_sr_bench.attacks.objective import Objective
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.models.ctc import CTC
from asr_sr_bench.models.whisper import Whisper
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim, Loss
from asr_sr_bench.tasks.transcription import TranscriptionTask
from tests.devices.runs import bench, on
from tests.simulated import DEVICE
from tests.simulated.process import simulate
from tests.simulated.tally import counting
from tests.tiny_recognisers import tiny_ctc, tiny_whisper
from tests.toys import noise

HISS = noise(*range(15_000, 3_000, -750), level=0.003).rows()
CLIPS = Batch.of([hiss + 0.3 * torch.sin(0.15 * pitch * torch.arange(len(hiss))) for pitch, hiss in enumerate(HISS, 1)])
RECOGNISERS = {
    "whisper": (Whisper, partial(tiny_whisper, seed=1, seconds=1, max_tokens=24)),
    "whisper with times": (Whisper, partial(tiny_whisper, seed=2, seconds=1, max_tokens=24, times=True)),
    "wav2vec2": (CTC, tiny_ctc),
}


def transcripts(model, audio):
    system = System(model)
    with system.judging(audio.values.device):
        return system.ask(audio, model.decode)


def gradients(model, audio, around=None):
    """As an attack asks for them. Each clip has a text of its own length."""
    texts = ["go" + " on" * (size // 4000) for size in audio.sizes]
    utterances = [Utterance(name, Path(name), text="go") for name in audio.ids]
    objective = Objective(System(model), TranscriptionTask(model).goal(utterances, audio, texts, Aim()), around=around)
    with objective.judging(audio.values.device):
        return objective.gradient(audio, Loss(first_token_weight=2.0))


def approximate_gradients(model, audio):
    return gradients(model, audio, around=audio)


def tally_of(work, kind, source, audio):
    model, audio = kind(source).to(DEVICE), audio.to(DEVICE)
    with counting() as tally:
        work(model, audio)
    return tally


def results_on(device, kind, source, audio):
    model, audio = kind(source).to(device), audio.to(device)
    with System(model).judging(device):
        loss = model.loss(System(model)(audio), ["go" + " on" * (size // 4000) for size in audio.sizes], 2.0)
    return transcripts(model, audio), loss.cpu(), gradients(model, audio).gradient.cpu()


def assert_same_as_alone_on_the_cpu(device, kind, source, audio):
    texts, losses, directions = on(device, results_on, device, kind, source, audio)
    assert len(set(texts)) > len(audio) // 2
    for row, clip in enumerate(audio.chunks(1)):
        (text,), (loss,), (direction,) = results_on("cpu", kind, source, clip)
        assert texts[row] == text
        torch.testing.assert_close(losses[row], loss, rtol=1e-3, atol=0)
        assert (directions[row, : len(direction)] - direction).norm() < 0.02 * direction.norm()


@pytest.mark.parametrize("work", [transcripts, gradients, approximate_gradients])
@pytest.mark.parametrize("name", RECOGNISERS)
def test_sixteen_clips_take_at_most_twice_the_launches_of_one(tmp_path, name, work):
    kind, make = RECOGNISERS[name]
    one, many = (simulate(tally_of, work, kind, make(tmp_path), audio) for audio in (CLIPS.select([0]), CLIPS))
    assert len(CLIPS) == 16
    assert many.launches.total() <= 2 * one.launches.total(), many.launches - one.launches


def test_whisper_waits_at_most_once_a_token_for_a_transcript_and_never_for_an_exact_gradient(tmp_path):
    source = tiny_whisper(tmp_path, seed=3, seconds=1, max_tokens=24)  # no near-tie, which takes a wait of its own
    waits = simulate(tally_of, Whisper.transcribe, Whisper, source, CLIPS).waits
    assert 0 < waits.total() <= 24 - 4, waits  # the prompt has four tokens
    assert not simulate(tally_of, gradients, Whisper, source, CLIPS).waits


@pytest.mark.parametrize("name", RECOGNISERS)
def test_a_batch_gives_each_clip_the_transcript_loss_and_gradient_that_it_gets_alone(tmp_path, device, name):
    kind, make = RECOGNISERS[name]
    assert_same_as_alone_on_the_cpu(device, kind, make(tmp_path), CLIPS.select(slice(0, None, 3)))


@pytest.mark.parametrize("seed", [2, 3])
def test_windows_that_are_heard_again_or_dropped_as_silence_change_no_batch_mate(tmp_path, seed):
    source = tiny_whisper(tmp_path, seed, seconds=1, max_tokens=24, times=True)
    together, alone = (Whisper(source, no_speech_threshold=1e-3) for _ in range(2))
    expected = [text for clip in CLIPS.chunks(1) for text in alone.transcribe(clip)]
    assert any(start for _, _, start in alone._windows.drafts) and expected != Whisper(source).transcribe(CLIPS)
    assert together.transcribe(CLIPS) == expected
    assert (
        together.transcribe(replace(CLIPS, ids=CLIPS.ids[:8] + CLIPS.ids[:8])) == expected
    )  # half the drafts are right


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("Wav2Vec2", {"feat_extract_norm": "layer", "do_stable_layer_norm": True}),
        ("Wav2Vec2", {"add_adapter": True, "num_adapter_layers": 1}),
        ("Hubert", {}),
        ("Hubert", {"conv_pos_batch_norm": True}),
        ("WavLM", {}),
        ("UniSpeech", {}),
        ("UniSpeechSat", {}),
        ("Data2VecAudio", {}),
    ],
)
def test_no_padding_reaches_the_scores_of_any_ctc_family(tmp_path, device, family, settings):
    source = tiny_ctc(tmp_path, kind=getattr(transformers, f"{family}ForCTC"), settings=settings)
    assert_same_as_alone_on_the_cpu(device, CTC, source, CLIPS.select([0, 9]))


class Counting(Recogniser):
    """Keeps the most clips that it was given at once."""

    most = 0

    def decode(self, encoded):
        Counting.most = max(Counting.most, len(encoded))
        return ["go on"] * len(encoded)


@pytest.mark.parametrize(("place", "most"), [("cpu", 8), (DEVICE, 32)])
def test_the_default_batch_follows_the_device(hums, tmp_path, place, most):
    """Clean clips may be timed one by one, so it shows behind a channel."""
    model = ["models=counting", f"model.counting.type={__name__}:Counting"]
    bench(place, tmp_path, f"data.root={hums}", *model, "attacks=none", "channels=echo", "save_audio=false")
    assert on(place, getattr, Counting, "most") == most
