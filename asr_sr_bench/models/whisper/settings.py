"""A Whisper checkpoint's generation settings. Each one that can change a transcript is followed, or warned of."""

import logging
import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, GenerationMixin
from transformers.modeling_outputs import BaseModelOutput

from asr_sr_bench.common.languages import ENGLISH, described, whisper_code
from asr_sr_bench.errors import require
from asr_sr_bench.models.whisper.greedy import Greedy, Text

_log = logging.getLogger(__name__)

_SEARCH = re.compile(
    "num_beams|repetition_penalty|no_repeat_ngram_size|bad_words_ids|sequence_bias|min_length|min_new_tokens|"
    "forced_eos_token_id|exponential_decay_length_penalty"
)
_BEAMS_ONLY = re.compile("length_penalty|early_stopping|renormalize_logits")
_GREEDY = re.compile("language|task|forced_decoder_ids|is_multilingual|max_length|max_new_tokens|.*suppress_tokens")
_WITHOUT_EFFECT = re.compile(
    "_.*|.*_to_id|.*cache.*|output_.*|.*assistant.*|target_lookbehind|(bos|pad|prev_sot|no_timestamps)_token_id|top_.|"
    "transformers_version|alignment_heads|max_initial_timestamp_index|return_dict_in_generate|num_return_sequences"
)
_NEUTRAL_AT_ONE = re.compile("num_beams|num_beam_groups|temperature|typical_p|(length|.*repetition)_penalty")


def own_language(network: Any, vocabulary: Mapping[str, int]) -> str:
    """The code of the language that the checkpoint names, or "en"."""
    forced = _languages(_forced(network, vocabulary))
    named = getattr(network.generation_config, "language", None) or forced or ENGLISH
    return whisper_code(",".join([named] if isinstance(named, str) else named))


def greedy_rules(network: Any, vocabulary: Mapping[str, int], source: str, language: str) -> Greedy:
    """The prompt, the suppressed tokens and the greatest length."""
    settings, config = network.generation_config, network.config
    require(
        "<|notimestamps|>" in vocabulary,
        f'"{source}" has no Whisper tokenizer. Save the tokenizer into the same folder as the model.',
    )
    translates = getattr(settings, "task", None) == "translate" or "<|translate|>" in _forced(network, vocabulary)
    task = "<|translate|>" if translates else "<|transcribe|>"
    prompt = ["<|startoftranscript|>", f"<|{language}|>", task, "<|notimestamps|>"]
    # English-only checkpoints have 51,864 tokens.
    if getattr(settings, "is_multilingual", config.vocab_size > 51_864):
        known = _languages(vocabulary)
        require(
            language in known,
            f'"{source}" does not know {described(language)}. To have it listen for another language, set its '
            f"parameter language to one of: {', '.join(known)}",
        )
    else:
        require(
            language == ENGLISH,
            f'"{source}" knows English only, not {described(language)}. Use a multilingual checkpoint.',
        )
        del prompt[1:3]
    most_new = settings.max_new_tokens or settings.max_length or config.max_target_positions
    return Greedy(
        prompt=tuple(vocabulary[token] for token in prompt),
        end=vocabulary["<|endoftext|>"],
        banned=tuple(settings.suppress_tokens or ()),
        banned_first=tuple(settings.begin_suppress_tokens or ()),
        limit=min(len(prompt) + most_new, config.max_target_positions),
    )


def set_up_search(network: Any, rules: Greedy, source: str) -> dict[str, Any]:
    """The settings that go beyond `rules`. If there are any, the network is made ready for `search`.

    Those that neither follows are logged.
    """
    given = network.generation_config.to_diff_dict()
    marks: dict[str, tuple[Any, ...]] = {
        "eos_token_id": (rules.end, [rules.end]),
        "decoder_start_token_id": rules.prompt[:1],
    }
    if rules.times:
        marks["return_timestamps"] = (True,)
    beyond, ignored = {}, []
    for name, value in given.items():
        neutral = (1,) if _NEUTRAL_AT_ONE.fullmatch(name) else marks.get(name, ())
        if not value or value in neutral or _GREEDY.fullmatch(name) or _WITHOUT_EFFECT.fullmatch(name):
            continue
        if _SEARCH.fullmatch(name):
            beyond[name] = value
        elif not _BEAMS_ONLY.fullmatch(name):
            ignored.append(f"{name}={value}")
    if "num_beams" in beyond:
        beyond |= {name: value for name, value in given.items() if _BEAMS_ONLY.fullmatch(name)}
    if beyond:
        network.generation_config = GenerationConfig(
            decoder_start_token_id=rules.prompt[0],
            eos_token_id=rules.end,
            pad_token_id=rules.end,
            suppress_tokens=list(rules.banned) or None,
            begin_suppress_tokens=list(rules.banned_first) or None,
            **beyond,
        )
    if ignored:
        _log.warning(
            f'"{source}" is tested without its generation settings {", ".join(ignored)}, so its own transcripts may '
            "differ. To test it with them, run your own program as the command recogniser."
        )
    return beyond


def search(network: Any, heard: Tensor, rules: Greedy, text: Text) -> list[int]:
    """The tokens that transformers' own search gives for one window's (1, frames, width), without the end."""

    def allowed(fed: Tensor, scores: Tensor) -> Tensor:
        if not (scores < torch.inf).all():
            raise text.not_finite()
        if rules.times is None:
            return scores
        return rules.times.allowed(scores, fed[:, len(text.prompt) :].tolist())[0]

    tokens = GenerationMixin.generate(
        network,
        encoder_outputs=BaseModelOutput(heard),
        decoder_input_ids=torch.tensor([text.prompt], device=heard.device),
        logits_processor=[allowed],
        max_length=len(text.prompt) + text.room,
    )
    return [token for token in tokens[0, len(text.prompt) :].tolist() if token != rules.end]


def _languages(tokens: Iterable[str]) -> list[str]:
    return sorted(token[2:-2] for token in tokens if re.fullmatch(r"<\|[a-z]{2,3}\|>", token))


def _forced(network: Any, vocabulary: Mapping[str, int]) -> list[str]:
    """The prompt's tokens as older checkpoints give them. As in transformers, a language or a task overrides them."""
    settings = network.generation_config
    if getattr(settings, "language", None) or getattr(settings, "task", None):
        return []
    pairs = getattr(settings, "forced_decoder_ids", None) or getattr(network.config, "forced_decoder_ids", None)
    forced = {label for _, label in pairs or ()}
    return [token for token, label in vocabulary.items() if label in forced]
