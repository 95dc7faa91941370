"""Whisper's teacher-forced loss, for a whole batch in one pass of the decoder."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from asr_sr_bench.batch import send, send_padded
from asr_sr_bench.models.whisper.decoding import by_text, final_states
from asr_sr_bench.models.whisper.greedy import Greedy
from asr_sr_bench.models.whisper.times import Times


def cross_entropy(
    network: Any, rules: Greedy, heard: Tensor, texts: Sequence[Sequence[int]], first_token_weight: float
) -> Tensor:
    """(rows,), the mean over each text's tokens and its ending, in nats. The prompt is only fed.

    With times, words end in a closing time and the end token, which count as one. A runaway text is scored as far as
    the decoder reaches.
    """
    prompt = [*rules.prompt, *rules.opening]
    texts = [text[: rules.limit - len(prompt) - len(rules.opening)] for text in texts]
    fed = [[*prompt, *text] for text in texts]
    timed = [row for row, text in enumerate(texts) if text and rules.times]
    # The first of two ends only holds the place of the closing time.
    wanted = [[*text, *[rules.end] * (2 if row in timed else 1)] for row, text in enumerate(texts)]
    counts = [len(own) for own in wanted]

    tokens = _closed(network, rules.times, heard, fed) if rules.times and timed else send_padded(fed, heard.device)
    places = [range(len(prompt) - 1, len(prompt) - 1 + count) for count in counts]
    odds = network.proj_out(final_states(network, heard, tokens, places)).float().log_softmax(dim=1)
    right = odds.gather(1, send([[token] for own in wanted for token in own], heard.device))[:, 0]
    if rules.times and timed:  # any time closes the words as well as the likeliest, and so does the end
        stops = list(accumulate(counts))
        closings = send([stops[row] - 2 for row in timed], heard.device)
        any_time = odds[:, rules.times.zero :].index_select(0, closings).logsumexp(dim=1)
        right = right.index_copy(0, closings, torch.logaddexp(any_time, right.index_select(0, closings)))

    terms, further_weight = -by_text(right, counts), first_token_weight - 1
    sizes = send([len(text) + 1 for text in texts], heard.device)
    return (terms.sum(dim=1) + further_weight * terms[:, 0]) / (sizes + further_weight)


@torch.no_grad()
def _closed(network: Any, times: Times, heard: Tensor, texts: Sequence[Sequence[int]]) -> Tensor:
    """The padded tokens, with the likeliest time behind each text."""
    tokens = send_padded([[*text, times.zero] for text in texts], heard.device)
    states = final_states(network, heard, tokens[:, :-1], [range(len(text) - 1, len(text)) for text in texts])
    likeliest = (states @ network.proj_out.weight[times.zero :].T).argmax(dim=1) + times.zero
    return tokens.scatter(1, send([[len(text)] for text in texts], heard.device), likeliest[:, None])
