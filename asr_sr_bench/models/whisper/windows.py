"""From 30 s windows to their tokens, in as many rounds of decoding as OpenAI's program would make."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from asr_sr_bench.batch import send
from asr_sr_bench.models.whisper.decoding import next_logits
from asr_sr_bench.models.whisper.encoding import encode
from asr_sr_bench.models.whisper.greedy import Greedy, Text
from asr_sr_bench.models.whisper.settings import search

_REMEMBERED_DRAFTS = 1024
_CONFIDENT = -1.0
"""The mean log-probability above which OpenAI's filter keeps a transcript, whatever the odds of no speech."""
_SCRAP = 25
"""The steps of 20 ms before a cut in which no segment may open. Whisper fills such a scrap of a pause with loops."""


@dataclass
class Window:
    """One window of an utterance, and what has been heard in it so far.

    Attributes:
        index: its place among the utterance's windows.
        steps: how many of 20 ms its audio takes, if we cut it from longer audio and its padding shows that.
        start: the frame of its features from which it is heard next.
        rounds: for each time that it was heard, the `start` and the tokens, times included.
        cut_off: whether the limit on tokens ended a text.
    """

    name: str
    index: int = 0
    steps: int | None = None
    start: int = 0
    rounds: list[tuple[int, list[int]]] = field(default_factory=list)
    cut_off: bool = False

    @property
    def tokens(self) -> list[int]:
        return [token for _, tokens in self.rounds for token in tokens]


def windows_of(name: str, features: Tensor) -> list[Window]:
    """Those of one utterance, from its (windows, steps of 20 ms, values), in which the padding may be zero."""
    if len(features) == 1:
        return [Window(name)]
    sizes = features.any(dim=2).sum(dim=1).tolist()
    return [Window(name, index, size if size < features.shape[1] else None) for index, size in enumerate(sizes)]


@dataclass(frozen=True)
class WindowDecoder:
    """Decodes windows together, and decodes again from the start of a segment that Whisper leaves open.

    Attributes:
        no_speech: the token for a window without speech.
        silence_threshold: the odds of it above which a doubtful transcript is dropped, or None for no such filter.
        searches: whether transformers' search chooses the tokens, one window at a time.
        earlier_text: the token that brings earlier text into a prompt. Without it, a window is decoded once.
        drafts: the last tokens for each utterance, window and first frame.
    """

    rules: Greedy
    no_speech: int | None
    silence_threshold: float | None
    searches: bool
    earlier_text: int | None
    drafts: dict[tuple[str, int, int], list[int]] = field(default_factory=dict)

    @property
    def description(self) -> str:
        times = "with" if self.rules.times else "without"
        ban = "a" if self.rules.banned_first else "no"
        silence = "no filter" if self.silence_threshold is None else f"a filter at {self.silence_threshold:g}"
        return f"decoded {times} timestamps, with {ban} first-token ban and {silence} for silence"

    def hear(self, network: Any, windows: Sequence[Window], heard: Tensor, features: Tensor) -> None:
        """Fill in each window's tokens.

        Args:
            heard: (windows, positions, width), the encoder's output.
            features: (windows, 2 * positions, bands), which it came from.
        """
        rows = list(range(len(windows)))
        while left_open := self._round(network, [windows[row] for row in rows], heard):
            rows = [rows[place] for place in left_open]
            rests = torch.stack([_from_frame(windows[row].start, features[row]) for row in rows])
            more_than_padding = [place for place, more in enumerate(rests.flatten(1).any(dim=1).tolist()) if more]
            if not more_than_padding:
                return
            rows = [rows[place] for place in more_than_padding]
            heard = encode(network.model.encoder, rests.index_select(0, send(more_than_padding, rests.device)))

    def _round(self, network: Any, windows: Sequence[Window], heard: Tensor) -> list[int]:
        """Decode each window once, from its `start`. Returns the rows in which a segment was left open."""
        texts = [self._begin(window, network.config.max_target_positions) for window in windows]
        if self.searches:
            for text, own in zip(texts, heard.split(1), strict=True):
                text.written = search(network, own, self.rules, text)
        else:
            self.rules.write(network, heard, texts)
        silent, left_open = self._silent_rows(network, heard, texts), []
        for row, (window, text) in enumerate(zip(windows, texts, strict=True)):
            self._remember(window, text)
            if row in silent:
                continue
            finished, steps = text.written, None
            if self.rules.times and self.earlier_text is not None:
                finished, steps = self.rules.times.finished(text.written)
                if window.steps is not None:
                    last_opening = window.steps - _SCRAP - window.start // 2
                    finished = self.rules.times.opened_before(finished, last_opening)
                    if steps is not None and steps >= last_opening:
                        steps = None
            window.rounds.append((window.start, finished))
            window.cut_off |= text.full
            if steps is not None:
                window.start += 2 * steps
                left_open.append(row)
        return left_open

    def _begin(self, window: Window, places: int) -> Text:
        """Where a window can be heard again, half of the decoder's places are for earlier text.

        Only a whole clip gets that text. Over the many windows of long audio, Whisper would often write it out again.
        """
        prompt = self.rules.prompt
        room = self.rules.limit - len(prompt)
        if self.earlier_text is not None:
            if window.tokens and window.steps is None:
                prompt = (self.earlier_text, *window.tokens[1 - places // 2 :], *prompt)
            room = min(room, places // 2, places - len(prompt))
        draft = self.drafts.get((window.name, window.index, window.start), self.rules.opening)
        return Text(window.name, prompt, room, draft)

    def _remember(self, window: Window, text: Text) -> None:
        key = window.name, window.index, window.start
        self.drafts.pop(key, None)
        self.drafts[key] = text.written
        if len(self.drafts) > _REMEMBERED_DRAFTS:
            del self.drafts[next(iter(self.drafts))]

    def _silent_rows(self, network: Any, heard: Tensor, texts: Sequence[Text]) -> list[int]:
        """OpenAI's filter. Whisper gives the odds of no speech right after the token that starts a transcript."""
        if self.silence_threshold is None:
            return []
        started = [text.prompt[: text.prompt.index(self.rules.prompt[0]) + 1] for text in texts]
        odds = next_logits(network, heard, started, [1] * len(texts)).softmax(dim=1)[:, self.no_speech].tolist()
        rows = [row for row, own in enumerate(odds) if own > self.silence_threshold]
        if not rows:
            return []
        doubted = [texts[row] for row in rows]
        ended = [[*text.written, self.rules.end][: text.room] for text in doubted]
        heard = heard.index_select(0, send(rows, heard.device))
        totals = self.rules.log_probabilities(network, heard, [text.prompt for text in doubted], ended).tolist()
        means = [total / (len(text.written) + 1) for total, text in zip(totals, doubted, strict=True)]
        return [row for row, mean in zip(rows, means, strict=True) if mean <= _CONFIDENT]


def _from_frame(start: int, features: Tensor) -> Tensor:
    """One window's features from `start` on, filled up with zeros. Whisper may write a time past their end."""
    return functional.pad(features, (0, 0, 0, start))[start:]
