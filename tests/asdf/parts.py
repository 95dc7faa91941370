"""A voice that writes its text into the samples, and recognisers that read it back with chosen faults."""

import os
from pathlib import Path

import torch

from asr_sr_bench.asdf.cases import Answer, Text, Transcribed, cross_reference
from asr_sr_bench.models.base import Recogniser
from asr_sr_bench.voices.base import Voice


def verdict(text, *transcripts, id="1", transformation="corpus"):
    """Recognisers are named a, b, c. None stands for a crash."""
    answers = [Answer(error="crashed") if heard is None else Answer(heard) for heard in transcripts]
    return cross_reference(Text(id, text, transformation), Transcribed(dict(zip("abc", answers, strict=False))))


def _log(line):
    if path := os.environ.get("ASDF_TEST_LOG"):
        with Path(path).open("a") as file:
            file.write(f"{os.environ.get('LOCAL_RANK', 0)}\t{line}\n")


class Bytes(Voice):
    def __init__(self, gain: int = 1):
        self.gain = gain

    def speak(self, text):
        _log(f"speak\t{text}")
        if "unspeakable" in text:
            raise RuntimeError("no such word")
        return torch.tensor([self.gain, *(self.gain * byte for byte in text.encode())]) / 32768


class Reader(Recogniser):
    """Drops the words in `deaf`. The environment sets its passing faults, which are no part of its identity."""

    version = "1"  # it passes no gradient, so its finished results are reused only under a label

    def __init__(self, deaf: str = ""):
        super().__init__()
        self.deaf, self.asked = deaf.split(), set()

    def decode(self, encoded):
        if encoded.ids[0].startswith("probe"):
            return [""] * len(encoded)
        samples = encoded.rows()[0]
        text = bytes((samples[1:] / samples[0]).round().int().tolist()).decode()
        fault, _, word = os.environ.get("ASDF_TEST_FAULT", "").partition(" ")
        if word and word in text and not self.deaf:
            if fault == "crash":
                raise ConnectionError("the server is down")
            if fault == "silent_once" and text not in self.asked:
                self.asked.add(text)
                return [" ... "]
        _log(f"hear\t{text}")
        return [" ".join(word for word in text.upper().rstrip(".").split() if word.lower() not in self.deaf)]


class Longest:
    """An estimator that expects long texts to fail."""

    def fit(self, texts, labels):
        pass

    def predict(self, texts):
        return [len(text) for text in texts]
