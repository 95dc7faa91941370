"""Timestamps, the first-token ban and the filter for silence, against transformers' `generate`."""

import pytest
import soundfile
import torch
import transformers

from asr_sr_bench.batch import Batch
from asr_sr_bench.data.corpus import read_corpus
from asr_sr_bench.models.whisper import Whisper

pytestmark = [pytest.mark.hub, pytest.mark.corpus]
SOURCE = "openai/whisper-tiny"


@pytest.fixture(scope="module")
def network():
    return transformers.WhisperForConditionalGeneration.from_pretrained(SOURCE)


@pytest.mark.parametrize(
    "ours, theirs",
    [
        ({"timestamps": True}, {"return_timestamps": True}),
        ({"first_token_ban": False}, {"begin_suppress_tokens": []}),
        (
            {"timestamps": True, "no_speech_threshold": 0.6},
            {"return_timestamps": True, "no_speech_threshold": 0.6, "logprob_threshold": -1.0, "temperature": 0.0},
        ),
    ],
)
def test_speech_and_silence_are_decoded_as_generate_does(network, librispeech, ours, theirs):
    model, processor = Whisper(SOURCE, **ours), transformers.AutoProcessor.from_pretrained(SOURCE)
    for clip in (soundfile.read(read_corpus(librispeech)[0].path, dtype="float32")[0], torch.zeros(16000).numpy()):
        features = processor(clip, sampling_rate=16000, return_tensors="pt").input_features
        tokens = network.generate(features, language="en", task="transcribe", **theirs)
        expected = processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()
        assert model.transcribe(Batch.of([torch.from_numpy(clip)])) == [expected]


@pytest.mark.parametrize(
    "options, wordless", [({}, [" ."]), ({"first_token_ban": False}, []), ({"timestamps": True}, ["<|0.00|>"])]
)
def test_the_loss_of_silence_is_that_of_the_shortest_output_that_the_bans_allow(network, options, wordless):
    model, tokenizer = Whisper(SOURCE, **options), transformers.AutoTokenizer.from_pretrained(SOURCE)
    wanted = [*tokenizer.encode("".join(wordless), add_special_tokens=False), tokenizer.eos_token_id]
    audio, odds = Batch.of([torch.zeros(16000)]), []

    def forced(fed, scores):
        token = wanted[len(odds)]
        odds.append(scores.log_softmax(dim=1)[0, token])
        return torch.nn.functional.one_hot(torch.tensor([token]), scores.shape[1]).log()

    with torch.no_grad():
        features = model.features(audio)
        found = model.silence_loss(model.encode(features))
        settings = {"return_timestamps": "timestamps" in options, "force_unique_generate_call": True}
        settings |= {"begin_suppress_tokens": []} if "first_token_ban" in options else {}
        network.generate(features.values.mT, language="en", logits_processor=[forced], **settings)
    assert found.item() == pytest.approx(-sum(odds).item(), rel=1e-3)
