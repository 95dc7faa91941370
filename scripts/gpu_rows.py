"""Time the main jobs on one GPU, for gpu_check.py. The models have their published sizes and random weights.

The audio is noise, and no search stops early, so neither changes the cost.
"""

import argparse
import itertools
import json
import statistics
import string
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
import yaml
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import SingleDeviceStrategy
from tokenizers.pre_tokenizers import ByteLevel

from asr_sr_bench.attacks.base import Attack
from asr_sr_bench.attacks.fakebob import FakeBob
from asr_sr_bench.attacks.pgd import PGD
from asr_sr_bench.audio.io import write_wav
from asr_sr_bench.audio.pcm import SAMPLE_RATE, quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.callbacks.adversarial_training import AdversarialTraining
from asr_sr_bench.common.files import write_text
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.defenses.base import Defense
from asr_sr_bench.defenses.compression import KMeansCompression
from asr_sr_bench.lightning_modules.data import CorpusDataModule
from asr_sr_bench.lightning_modules.speaker import SpeakerModule
from asr_sr_bench.models.audionet import AudioNet
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.models.ctc import CTC
from asr_sr_bench.models.formats.hub import save_pretrained
from asr_sr_bench.models.whisper import Whisper
from asr_sr_bench.plugins.components import config_texts, specs
from asr_sr_bench.system import System
from asr_sr_bench.tasks.base import Aim
from asr_sr_bench.tasks.speaker import SpeakerGoal, SpeakerTask
from asr_sr_bench.tasks.transcription import TranscriptionTask

Work = Callable[[], object]
_SPEAKERS = tuple(str(number) for number in range(10))
_TOKENS = 20  # of each transcript: about what 5 s of speech take


@dataclass(frozen=True)
class Setting:
    """Where the rows run, and how much they do. `small` shrinks everything, for a rehearsal."""

    device: torch.device
    small: bool
    folder: Path

    @property
    def steps(self) -> int:
        return 1 if self.small else 10

    def clips(self, count: int = 16) -> Batch:
        shape = (2, SAMPLE_RATE // 2) if self.small else (count, 5 * SAMPLE_RATE)
        return Batch.of(list(quantize(0.05 * torch.randn(shape)))).to(self.device)


def _on_speakers(name: str, attack: Callable[[int], Attack], setting: Setting, *defenses: Defense) -> Work:
    published = yaml.safe_load(config_texts("preset", "train")["published"])["model"]
    (spec,) = specs("model", name, {} if setting.small else published.get(name, {}))
    model, audio = spec.build(speakers=_SPEAKERS).eval().to(setting.device), setting.clips()
    system = System(model, added=(tuple(defense.to(setting.device) for defense in defenses),))
    with system.judging(setting.device):
        embeddings = model.embed(model.features(setting.clips(len(_SPEAKERS))))
        templates = torch.stack([model.enroll(embedding[None]) for embedding in embeddings])
    task = SpeakerTask(model, _SPEAKERS[: len(templates)], templates)
    return partial(attack(setting.steps), system, SpeakerGoal(task, dict.fromkeys(audio.ids, 0), False), audio)


def _pgd(steps: int) -> Attack:
    return PGD(steps=steps, eot_draws=steps)


def _fakebob(steps: int) -> Attack:
    return FakeBob(iterations=steps, nes_samples=4 * steps + 10, kappa=1e6)


def _whisper(setting: Setting) -> Recogniser:
    """Whisper tiny. It may write only letters, so it never ends before its limit."""
    special = [f"<|{name}|>" for name in ("endoftext", "startoftranscript", "en", "transcribe", "notimestamps")]
    unused = [f"unused{number}" for number in range(0 if setting.small else 51_604)]
    ids = {token: index for index, token in enumerate([*sorted(ByteLevel.alphabet()), *unused, *special])}
    marks: dict[str, Any] = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), ids[special[0]])
    marks["decoder_start_token_id"] = ids[special[1]]
    config = transformers.WhisperConfig(vocab_size=len(ids), begin_suppress_tokens=None, **marks)
    if setting.small:
        config.update({"d_model": 12, "encoder_layers": 1, "decoder_layers": 1, "max_source_positions": 50})
    network = transformers.WhisperForConditionalGeneration(config)
    banned = [index for token, index in ids.items() if token not in set(string.ascii_lowercase)]
    network.generation_config = transformers.GenerationConfig(max_length=_TOKENS, suppress_tokens=banned, **marks)
    tokenizer = transformers.WhisperTokenizer(vocab=ids, merges=[], extra_special_tokens=special[1:])
    save_pretrained(setting.folder, network, tokenizer)
    return Whisper(str(setting.folder))


def _wav2vec2(setting: Setting) -> Recogniser:
    """wav2vec2-base."""
    letters = ["<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase]
    write_text(setting.folder / "vocab.json", json.dumps({letter: index for index, letter in enumerate(letters)}))
    config = transformers.Wav2Vec2Config()
    if setting.small:
        config.update({"hidden_size": 48, "num_hidden_layers": 1, "intermediate_size": 8, "conv_dim": (8,) * 7})
    tokenizer = transformers.Wav2Vec2CTCTokenizer(str(setting.folder / "vocab.json"))
    extractor = transformers.Wav2Vec2FeatureExtractor()
    save_pretrained(setting.folder, transformers.Wav2Vec2ForCTC(config), tokenizer, extractor)
    return CTC(str(setting.folder))


def _transcripts(make: Callable[[Setting], Recogniser], setting: Setting) -> Work:
    model, clips, names = make(setting).eval().to(setting.device), setting.clips().rows(), map(str, itertools.count())
    system = System(model)

    def work() -> object:  # under a new name, a clip gets no help from its last transcript
        with system.judging(setting.device):
            return system.ask(Batch.of(clips, [next(names) for _ in clips]), model.decode)

    return work


def _on_words(make: Callable[[Setting], Recogniser], setting: Setting) -> Work:
    model, audio = make(setting).eval().to(setting.device), setting.clips()
    utterances = [Utterance(name, Path(name), text="go on") for name in audio.ids]
    heard = [model.as_written("go on and on again")] * len(audio)
    goal = TranscriptionTask(model).goal(utterances, audio, heard, Aim())
    return partial(PGD(steps=setting.steps), System(model), goal, audio, approximate=True)


def _adversarial_epoch(setting: Setting) -> Work:
    """AudioNet under PGD-10, on 1,280 clips in SEC4SR's batches of 128."""
    utterances = []
    for speaker in _SPEAKERS:
        for name, waveform in enumerate(setting.clips(128).rows()):
            write_wav(path := setting.folder / f"{speaker}-{name}.wav", waveform)
            utterances.append(Utterance(path.stem, path, speaker, split="train", samples=len(waveform)))
    data = CorpusDataModule(utterances, 128, utterances[0].samples / SAMPLE_RATE)
    quiet: dict[str, Any] = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)

    def work() -> None:
        trainer = Trainer(
            accelerator=setting.device.type,
            strategy=SingleDeviceStrategy(setting.device),
            devices=1,
            callbacks=[AdversarialTraining(PGD(steps=setting.steps))],
            max_epochs=1,
            limit_val_batches=0,
            enable_checkpointing=False,
            **quiet,
        )
        trainer.fit(SpeakerModule(AudioNet(_SPEAKERS)), data)

    return work


ROWS: dict[str, Callable[[Setting], Work]] = {
    "pgd": partial(_on_speakers, "audionet", _pgd),
    "feco_eot": lambda setting: _on_speakers("audionet", _pgd, setting, KMeansCompression()),
    "fakebob": partial(_on_speakers, "audionet", _fakebob),
    "ivector_pgd": partial(_on_speakers, "ivector_plda", _pgd),
    "xvector_pgd": partial(_on_speakers, "xvector_plda", _pgd),
    "ecapa_pgd": partial(_on_speakers, "ecapa", _pgd),
    "whisper_text": partial(_transcripts, _whisper),
    "whisper_pgd": partial(_on_words, _whisper),
    "wav2vec2_text": partial(_transcripts, _wav2vec2),
    "wav2vec2_pgd": partial(_on_words, _wav2vec2),
    "advt_epoch": _adversarial_epoch,
}


def measure(row: str, device: torch.device, small: bool) -> dict[str, float]:
    """Seconds, as the median of up to three runs after a first one, and the most memory that PyTorch held on a GPU."""
    torch.manual_seed(0)
    if device.type == "cuda":
        torch.cuda.init()
        torch.cuda.reset_peak_memory_stats(device)
    with tempfile.TemporaryDirectory() as folder:
        work = ROWS[row](Setting(device, small, Path(folder)))
        first = _seconds(work, device)
        repeats = 1 if small or first > 2 else 3
        figures = {"first_seconds": first, "seconds": statistics.median(_seconds(work, device) for _ in range(repeats))}
    if device.type == "cuda":
        figures["peak_gigabytes"] = torch.cuda.max_memory_allocated(device) / 2**30
    return {name: round(value, 4) for name, value in figures.items()}


def _seconds(work: Work, device: torch.device) -> float:
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a JSON file")
    parser.add_argument("--device", type=torch.device, default="cuda:0")
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    results: dict[str, Any] = {}
    for row in ROWS:
        try:
            results[row] = measure(row, options.device, options.small)
        except Exception as error:  # the other rows still say something
            traceback.print_exc()
            results[row] = {"error": f"{type(error).__name__}: {error}"}
        print(row, results[row], flush=True)
        write_text(options.out, json.dumps(results, indent=2))
    return int(any("error" in figures for figures in results.values()))


if __name__ == "__main__":
    sys.exit(main())
