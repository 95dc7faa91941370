"""PGD on recognisers, beside the script that a user of transformers would write.

Both sides get the clean transcripts, start at the same random point and take steps of one size in the same ball.
The peer takes ten. On Whisper, where our gradients are approximate, ours spends some of the time saved on five more.
The exact model judges the 16-bit audio of both, outside the timing.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCTC, AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration

from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.audio.io import read_audio
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.common import bfloat16
from asr_sr_bench.data.splits import shuffled
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError
from asr_sr_bench.metrics.text import word_errors
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.models.ctc import CTC
from asr_sr_bench.models.whisper import Whisper
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.transcription import TranscriptionTask

_ATTACK = PGD(epsilon=0.002, steps=10, step_size=0.2)
_TRIAL_CLIPS = 4
_IGNORED = -100  # transformers' label for padding

PeerLoss = Callable[[Tensor, Sequence[str]], Tensor]
"""From (batch, samples) and the text of each row to a scalar."""


@dataclass(frozen=True)
class SearchContest:
    """A search is too long to be repeated for warming up, so single steps do that and choose the peer's batch size.

    Attributes:
        references: what is said in each clip. By default, what the model hears in it.
        attack: our side's.
        also_in_float32: whether to time our side without bfloat16 too.
    """

    model: Recogniser
    peer_loss: PeerLoss
    audio: Batch
    references: Sequence[str] | None = None
    attack: PGD = _ATTACK
    also_in_float32: bool = False

    def run(self, repeats: int) -> dict[str, float]:
        """Median seconds of interleaved runs, the WER that each side leaves, and the errors of its worst clip."""
        heard = self._transcripts(self.audio)
        references = self.references or [text or "nothing" for text in heard]
        spoken = [Utterance(name, Path(name), text=text) for name, text in zip(self.audio.ids, references, strict=True)]
        goal = TranscriptionTask(self.model).goal(spoken, self.audio, heard, Aim())

        def ours(attack: PGD = self.attack, audio: Batch = self.audio) -> Batch:
            return attack(System(self.model), goal, audio, approximate=True).audio

        ours(PGD(steps=1), self.audio.select([0]).trimmed())
        size = self._fastest_size(heard)
        sides: dict[str, Callable[[], Batch]] = {
            "ours": ours,
            "peer": partial(self._peer, self.audio, heard, size, _ATTACK.steps),
        }
        if self.also_in_float32:
            sides["float32"] = patch.object(bfloat16, "has_bfloat16", lambda device: False)(ours)
        runs = [{name: _timed(side) for name, side in sides.items()} for _ in range(repeats)]
        found = {name: statistics.median(run[name][0] for run in runs) for name in sides}
        found |= {"ratio": found["peer"] / found["ours"], "peer_batch_size": size}
        if self.also_in_float32:
            found["float32_ratio"] = found["peer"] / found["float32"]
        found["clean_wer"] = _wer(references, heard)
        for name in sides:
            transcripts = self._transcripts(runs[0][name][1])
            found[f"{name}_wer"] = _wer(references, transcripts)
            found[f"{name}_capped_wer"] = _capped_wer(references, transcripts)
            found[f"{name}_most_errors"] = max(errors for errors, _ in map(word_errors, references, transcripts))
        return found

    def _transcripts(self, audio: Batch) -> list[str]:
        system = System(self.model)
        with system.judging(audio.values.device):
            return system.ask(audio, self.model.decode)

    def _fastest_size(self, texts: Sequence[str]) -> int:
        some = self.audio.select(slice(_TRIAL_CLIPS)) if self.audio.values.is_cpu else self.audio
        self._peer(some.select([0]), texts, 1, steps=1)
        return min({1, len(some)}, key=lambda size: _timed(partial(self._peer, some, texts, size, steps=1))[0])

    def _peer(self, audio: Batch, texts: Sequence[str], size: int, steps: int) -> Batch:
        found, epsilon = [], _ATTACK.epsilon
        for index, clean in enumerate(audio.chunks(size)):
            point = _ATTACK.budget.random_point(clean.reseeded("attack"), "start", 0)
            for _ in range(steps):
                loss = self.peer_loss(point.requires_grad_(), texts[index * size :][: len(clean)])
                (gradient,) = torch.autograd.grad(loss, point)
                point = point.detach() + 0.2 * epsilon * gradient.sign() * clean.mask
                point = point.clamp(clean.values - epsilon, clean.values + epsilon)
            found.append(clean.with_values(_ATTACK.budget.store(clean, point)))
        return Batch.joined(found)


def _timed(search: Callable[[], Batch]) -> tuple[float, Batch]:
    start = time.perf_counter()
    audio = search()
    if audio.values.is_cuda:
        torch.cuda.synchronize()
    return time.perf_counter() - start, audio


def _wer(references: Sequence[str], transcripts: Sequence[str]) -> float:
    errors, words = zip(*map(word_errors, references, transcripts), strict=True)
    return sum(errors) / max(sum(words), 1)


def _capped_wer(references: Sequence[str], transcripts: Sequence[str]) -> float:
    """The mean of each clip's WER, up to 1. One transcript that loops can outweigh all others in the plain WER."""
    return statistics.fmean(
        min(errors / max(words, 1), 1) for errors, words in map(word_errors, references, transcripts)
    )


def _padded(rows: Sequence[Sequence[int]], padding: int, device: torch.device) -> Tensor:
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=padding).to(device)


def whisper_contest(source: str, audio: Batch, references: Sequence[str] | None = None) -> SearchContest:
    """On the device of `audio`. Whisper pads and decodes as in transformers, so both sides attack one system."""
    device = audio.values.device
    model = Whisper(source, timestamps=False, no_speech_threshold=None, padding="audio").to(device)
    network = WhisperForConditionalGeneration.from_pretrained(source, dtype=torch.float32)
    network.requires_grad_(False).to(device)
    tokenizer = AutoTokenizer.from_pretrained(source, language="en", task="transcribe")
    extractor = WhisperFeatureExtractor(network.config.num_mel_bins)
    filters = torch.from_numpy(extractor.mel_filters).float().T.to(device)
    window = torch.hann_window(extractor.n_fft, device=device)
    prompt, most = len(tokenizer.prefix_tokens), network.config.max_target_positions

    def loss(waveforms: Tensor, texts: Sequence[str]) -> Tensor:
        padded = functional.pad(waveforms, (0, extractor.n_samples - waveforms.shape[1]))
        spectrum = torch.stft(padded, extractor.n_fft, extractor.hop_length, window=window, return_complex=True)
        level = (filters @ spectrum[:, :, :-1].abs().square()).clamp(min=1e-10).log10()
        features = (torch.maximum(level, level.amax(dim=(1, 2), keepdim=True) - 8) + 4) / 4
        tokens = [tokenizer.encode(f" {text}")[:most] for text in texts]
        fed = _padded([row[:-1] for row in tokens], tokenizer.eos_token_id, device)
        labels = _padded([[_IGNORED] * (prompt - 1) + row[prompt:] for row in tokens], _IGNORED, device)
        return network(features, decoder_input_ids=fed, labels=labels, use_cache=False).loss

    return SearchContest(model, loss, audio, references, replace(_ATTACK, steps=15))


def wav2vec2_contest(source: str, audio: Batch, references: Sequence[str] | None = None) -> SearchContest:
    """On the device of `audio`."""
    device = audio.values.device
    network = AutoModelForCTC.from_pretrained(source, dtype=torch.float32).requires_grad_(False).to(device)
    tokenizer = AutoTokenizer.from_pretrained(source)

    def loss(waveforms: Tensor, texts: Sequence[str]) -> Tensor:
        normalised = functional.layer_norm(waveforms, waveforms.shape[1:], eps=1e-7)
        closed = [text + tokenizer.word_delimiter_token for text in texts]  # as the model ends its own transcripts
        return network(normalised, labels=_padded(tokenizer(closed).input_ids, _IGNORED, device)).loss

    return SearchContest(CTC(source).to(device), loss, audio, references, also_in_float32=True)


def whisper_pgd(corpus: Sequence[Utterance]) -> SearchContest:
    return whisper_contest("openai/whisper-tiny", *_whole_clips(corpus, 20))


def wav2vec2_pgd(corpus: Sequence[Utterance]) -> SearchContest:
    return wav2vec2_contest("facebook/wav2vec2-base-960h", *_whole_clips(corpus, 4))


def _whole_clips(corpus: Sequence[Utterance], count: int) -> tuple[Batch, list[str]]:
    """Of 3 to 8 s, from the shortest to the longest, with their transcripts."""
    found = []
    for utterance in shuffled(corpus, 0, "speed"):
        waveform = read_audio(utterance.path)
        if utterance.text and 3 <= len(waveform) / SAMPLE_RATE <= 8:
            found.append((waveform, utterance.text))
        if len(found) == count:
            waveforms, texts = zip(*sorted(found, key=lambda pair: len(pair[0])), strict=True)
            return Batch.of(waveforms), list(texts)
    raise UserError(f"The benchmark needs {count} transcribed utterances of 3 to 8 s, but found {len(found)}.")
