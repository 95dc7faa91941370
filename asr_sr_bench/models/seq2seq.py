"""Moonshine, Speech2Text and the other recognisers of transformers that decode by `generate`."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

from asr_sr_bench.audio.io import at_rate
from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.batch import Batch
from asr_sr_bench.common.languages import ENGLISH, described, language_code, names_for
from asr_sr_bench.decision import Decision
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.base import RecogniserError, TokenRecogniser
from asr_sr_bench.models.formats.hub import network_fingerprint, pretrained, pretrained_network
from asr_sr_bench.models.pieces import in_pieces

_TOKENS_A_SECOND = 50
"""The limit for a checkpoint that states none. It leaves room for single letters, and for a transducer's blanks."""


class Seq2Seq(TokenRecogniser):
    """A recogniser of transformers that gives text only, by its own processor and search, but without sampling.

    For example, `Seq2Seq("facebook/s2t-small-librispeech-asr").transcribe(audio)`.

    Args:
        source: a name on Hugging Face, or a folder with the model and its processor.
        language: the spoken language, by default English. Only a model that takes a language is told it.
        prompt: the whole text to feed beside the audio, for a model whose processor writes none.
        window_seconds: longer audio is cut at pauses, and each piece is heard alone.
    """

    version = 2

    def __init__(
        self, source: str | None, language: str | None = None, prompt: str | None = None, window_seconds: float = 30.0
    ) -> None:
        super().__init__()
        require(3 <= window_seconds <= 3600, f"window_seconds must be from 3 to 3600, got {window_seconds}")
        self.window_samples = round(window_seconds * SAMPLE_RATE)
        if not source:
            raise UserError("seq2seq needs source, which is a name on Hugging Face or a folder.")
        self.network = pretrained_network(_architecture(source), source)
        self._processor = pretrained(transformers.AutoProcessor, source)
        self._source, self._language, self._prompt = source, language_code(language or ENGLISH), prompt
        try:
            self._inputs(torch.linspace(-0.1, 0.1, SAMPLE_RATE))
        except (AttributeError, TypeError, ValueError) as error:
            raise UserError(
                f'The processor of "{source}" takes no audio with these parameters: {error}\nCheck language and '
                "prompt, or wrap the model in a function of your own, as the type transcriber."
            ) from error
        settings = self.network.generation_config
        self._max_length, settings.max_length = settings.max_length, None  # generate warns if it is given two limits
        self._options: dict[str, Any] = {"do_sample": False, "num_return_sequences": 1, "return_dict_in_generate": True}
        if offered := getattr(settings, "text_decoder_lang_to_code_id", None):  # SeamlessM4T would translate
            names = names_for(self._language, offered)
            require(names, f'"{source}" does not know {described(self._language)}.')
            self._options["tgt_lang"] = names[0]

    def fingerprint(self) -> str:
        search = self.network.generation_config.to_diff_dict() | {"transformers_version": None}
        parts = self._processor.tokenizer.get_vocab(), _extractor(self._processor).to_json_string()
        return network_fingerprint(self.network, search, self._max_length, *parts)

    @torch.no_grad()
    def _decisions(self, encoded: Batch) -> list[Decision]:
        return in_pieces(lambda parts: list(map(self._hear, parts.ids, parts.rows())), encoded, self.window_samples)

    def _hear(self, name: str, waveform: Tensor) -> Decision:
        def finite(_: Tensor, scores: Tensor) -> Tensor:
            if not (scores < torch.inf).all():
                raise RecogniserError(f"the scores of {name} are not finite")
            return scores

        inputs = self._inputs(waveform).to(waveform.device)
        fed = inputs.get("decoder_input_ids", inputs.get("input_ids"))
        start = 1 if fed is None else fed.shape[1]  # without a prompt, the decoder is fed its start token
        room = self._room(len(waveform), start)
        found = self.network.generate(**inputs, **self._options, max_new_tokens=room, logits_processor=[finite])
        written = found.sequences[:, start:].tolist()  # a row for each piece, if the processor has cut the clip

        plain = _accepted(self._processor.decode, return_format="transcription_only", strip_prefix=True)
        texts = self._processor.decode(written, skip_special_tokens=True, **plain)
        end = self.network.generation_config.eos_token_id
        endings = end if isinstance(end, list) else [end]
        cut_off = any(len(tokens) >= room and tokens[-1] not in endings for tokens in written)
        return Decision(" ".join(" ".join(texts).split()), cut_off=cut_off)

    def _inputs(self, waveform: Tensor) -> Any:
        rate = _extractor(self._processor).sampling_rate
        audio = at_rate(waveform.detach().cpu(), rate).numpy()
        facts = {"language": self._language, "source_language": self._language, "model_id": self._source}
        if self._prompt is None and (request := getattr(self._processor, "apply_transcription_request", None)):
            return request(audio=audio, return_tensors="pt", **_accepted(request, sampling_rate=rate, **facts))
        text = {} if self._prompt is None else {"text": self._prompt}
        return self._processor(
            audio=audio, sampling_rate=rate, return_tensors="pt", **text, **_accepted(self._processor, **facts)
        )

    def _room(self, samples: int, start: int) -> int:
        """The most new tokens. Where a checkpoint states no limit, `generate` would stop after 20."""
        if stated := self.network.generation_config.max_new_tokens:
            return stated
        if self._max_length:
            return self._max_length - start
        return _TOKENS_A_SECOND * (samples // SAMPLE_RATE + 1)


def _architecture(source: str) -> Any:
    config = pretrained(transformers.AutoConfig, source)
    require(
        config.model_type != "whisper", f'"{source}" is a Whisper model. Use the type whisper, which has gradients.'
    )
    saved_as = getattr(transformers, (config.architectures or [""])[0], None)
    kind = transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING.get(type(config), saved_as)
    require(
        kind and kind.can_generate() and type(config) not in transformers.MODEL_FOR_CTC_MAPPING,
        f'"{source}" is a {config.model_type} model, which writes no text by generate. For a CTC model, use the type '
        "wav2vec2.",
    )
    return kind


def _extractor(processor: Any) -> Any:
    return getattr(processor, "feature_extractor", None) or processor.audio_processor


def _accepted(function: Callable[..., Any], **options: Any) -> dict[str, Any]:
    """Those of `options` that `function` names, since each family's processor takes others."""
    return {name: value for name, value in options.items() if name in inspect.signature(function).parameters}
