"""The two heavy models."""

import itertools
import tempfile
from collections.abc import Sequence
from functools import partial

import jiwer
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from asr_sr_bench.audio.pcm import SAMPLE_RATE, quantize
from asr_sr_bench.batch import Batch
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.ivector import IVectorPlda
from asr_sr_bench.models.whisper import Whisper

from .contest import Contest, clips

_COMPONENTS, _SIZE, _WHISPER, _QUERIES = 2048, 400, "openai/whisper-tiny", 4


def ivector(corpus: Sequence[Utterance]) -> Contest:
    """The published size, with random weights. The peer multiplies the model's own matrices, once each way."""
    audio = clips(corpus, 8, 5)
    model = IVectorPlda(components=_COMPONENTS, covariance="full", embedding_size=_SIZE, lda_size=200).eval()
    state = model.state_dict()
    state["ubm.means"].normal_()
    state["extractor.loadings"].normal_(std=0.01)
    model.load_state_dict(state)
    with torch.no_grad():
        frames = int(model.features(audio).lengths.sum())
        templates = torch.stack([model.enroll(torch.randn(2, _SIZE)) for _ in range(10)])

    def ours() -> object:
        leaf = audio.values.clone().requires_grad_()
        scores = model.compare(model.embed(model.features(audio.with_values(leaf))), templates)
        return torch.autograd.grad(scores.sum(), leaf)

    products = [
        (torch.randn(rows, matrix.shape[0]), matrix)
        for rows, matrix in (
            (frames, model.ubm.quadratic.T),
            (frames, model.ubm.linear.T),
            (len(audio), model.extractor.gram),
            (len(audio), model.extractor.projection.flatten(0, 1)),
        )
    ]
    shares, features = torch.randn(frames, _COMPONENTS), torch.randn(frames, model.ubm.linear.shape[1])

    def floor() -> object:
        sums = shares.T @ features
        return [(left @ matrix) @ matrix.T for left, matrix in products], shares @ sums, features @ sums.T

    return Contest(ours, {len(audio): floor})


def whisper_query(corpus: Sequence[Utterance]) -> Contest:
    """Copies of one clip under faint noise, as a search asks them. The two sides' texts must be the same."""
    clip = clips(corpus, 1, 4).values[0]
    queries = [quantize(clip + 1e-3 * torch.randn_like(clip)) for _ in range(_QUERIES)]
    model = Whisper(_WHISPER, timestamps=False, no_speech_threshold=None, padding="audio")  # as `generate` decodes
    processor = WhisperProcessor.from_pretrained(_WHISPER)
    network = WhisperForConditionalGeneration.from_pretrained(_WHISPER).eval()

    def ours() -> list[str]:
        return [model.transcribe(Batch.of([query], ["clip"]))[0] for query in queries]

    @torch.inference_mode()
    def generate(size: int) -> list[str]:
        texts = []
        for start in range(0, len(queries), size):
            part = [query.numpy() for query in queries[start : start + size]]
            inputs = processor(part, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True)
            tokens = network.generate(**inputs, language="en", task="transcribe")
            texts += [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]
        return texts

    if ours() != generate(_QUERIES):
        raise RuntimeError(f"the transcripts differ: {ours()} and {generate(_QUERIES)}")
    return Contest(ours, {size: partial(generate, size) for size in (1, _QUERIES)})


def whisper_text(corpus: Sequence[Utterance]) -> Contest:
    """Unlike clips, each heard once, as under a channel. Both sides decode greedily in float32, as OpenAI's does."""
    try:
        from ctranslate2.converters import TransformersConverter
        from faster_whisper import WhisperModel
    except ImportError:
        raise UserError("The row whisper_text needs its peer: pip install faster-whisper==1.2.1") from None
    audio, model, names = clips(corpus, 8, 5).rows(), Whisper(_WHISPER), map(str, itertools.count())
    with tempfile.TemporaryDirectory() as folder:
        TransformersConverter(_WHISPER, copy_files=["tokenizer.json"]).convert(folder, force=True)
        peer = WhisperModel(folder, "cpu", compute_type="float32", cpu_threads=torch.get_num_threads())

    def ours() -> list[str]:  # under a new name, a clip gets no help from its last transcript
        return [model.transcribe(Batch.of([clip], [next(names)]))[0] for clip in audio]

    def theirs() -> list[str]:
        greedy = {"language": "en", "beam_size": 1, "temperature": 0}
        return ["".join(part.text for part in peer.transcribe(clip.numpy(), **greedy)[0]).strip() for clip in audio]

    if jiwer.wer(theirs(), ours()) > 0.15:
        raise RuntimeError(f"the transcripts differ: {ours()} and {theirs()}")
    return Contest(ours, {1: theirs})
