"""Whisper's decoding: by default against OpenAI's own program, and under other options against `generate`."""

import re
from dataclasses import replace

import pytest
import soundfile
import torch
import transformers
import whisper as openai

from asr_sr_bench.batch import Batch
from asr_sr_bench.models.whisper import Whisper, windows
from asr_sr_bench.models.whisper.greedy import Greedy
from asr_sr_bench.models.whisper.windows import Window
from tests.toys import noise

pytestmark = [pytest.mark.hub, pytest.mark.corpus]
SOURCE = "openai/whisper-tiny"
AS_GENERATE = {"timestamps": False, "no_speech_threshold": None, "padding": "audio"}
OPENAIS_NAMES = {
    "layers": "blocks",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "final_layer_norm": "mlp_ln",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "decoder.layer_norm": "decoder.ln",
    "encoder.layer_norm": "encoder.ln_post",
    "embed_tokens": "token_embedding",
    "embed_positions.weight": "positional_embedding",
}


@pytest.fixture(scope="module")
def network():
    return transformers.WhisperForConditionalGeneration.from_pretrained(SOURCE)


@pytest.fixture(scope="module")
def model():
    return Whisper()


@pytest.fixture(scope="module")
def theirs(network):
    """OpenAI's program, with the same weights."""
    program = openai.Whisper(openai.ModelDimensions(80, 1500, 384, 6, 4, 51865, 448, 384, 6, 4))
    pattern = re.compile("|".join(OPENAIS_NAMES))
    weights = network.model.state_dict()
    program.load_state_dict({pattern.sub(lambda m: OPENAIS_NAMES[m[0]], name): weights[name] for name in weights})
    return lambda clip: openai.transcribe(program, clip, language="en", temperature=0.0, fp16=False)


def spoken(librispeech, name="2277-149874-0004"):
    return torch.from_numpy(soundfile.read(next(librispeech.rglob(f"{name}.flac")), dtype="float32")[0])


@pytest.mark.parametrize("seconds, level, text", [(5, 0, ""), (5, 0.1, ""), (30, 0, "you")])
def test_audio_without_speech_gets_the_text_of_openais_program(model, theirs, seconds, level, text):
    clip = noise(16000 * seconds, level=level).values[0]
    assert model.transcribe(Batch.of([clip])) == [theirs(clip)["text"].strip()] == [text]


def test_speech_after_an_open_segment_is_heard_again_as_openais_program_does(model, theirs, librispeech):
    clip = torch.cat([spoken(librispeech), torch.zeros(390_000), spoken(librispeech, "1272-128104-0000")])[:480_000]
    expected = theirs(clip)
    assert expected["segments"][-1]["seek"] > 0
    for _ in ("without a draft", "with one"):
        (decision,) = model.decide(model.encode(model.features(Batch.of([clip]))))
        assert decision.answer == expected["text"].strip()
    segments = [segment for segment in expected["segments"] if segment["text"].strip()]
    assert [passage.text for passage in decision.passages] == [segment["text"].strip() for segment in segments]
    assert [passage.start for passage in decision.passages] == pytest.approx([segment["start"] for segment in segments])


def test_times_go_on_from_one_window_to_the_next(model, librispeech):
    clip = spoken(librispeech)
    audio = Batch.of([torch.cat([clip] * (32 * 16000 // len(clip) + 1))])
    passages = model.decide(model.encode(model.features(audio)))[0].passages
    assert passages[-1].end == pytest.approx(audio.sizes[0] / 16000, abs=1)
    assert sorted(passages) == list(passages)


@pytest.mark.parametrize(("steps", "rounds", "prompt_has_text"), [(None, 2, True), (1100, 2, False), (1010, 1, False)])
def test_a_window_that_we_cut_is_not_heard_again_for_a_scrap_nor_with_its_earlier_text(
    model, monkeypatch, steps, rounds, prompt_has_text
):
    zero, word, prompts = 50364, 1000, []

    def write(rules, network, heard, texts):
        """A segment of 20 s, and another that stays open. When heard again, one word."""
        texts[0].written = [zero, word, zero + 50] if prompts else [zero, word, zero + 1000, zero + 1000, word]
        prompts.append(texts[0].prompt)

    monkeypatch.setattr(Greedy, "write", write)
    window, decoder = Window("call", steps=steps), replace(model._windows, silence_threshold=None, drafts={})
    monkeypatch.setattr(windows, "encode", lambda encoder, features: torch.zeros(1, 1, 1))
    decoder.hear(model.network, [window], torch.zeros(1, 1, 1), torch.ones(1, 3000, 80))
    assert (window.tokens.count(word), word in prompts[-1]) == (rounds, prompt_has_text)


def test_the_distributions_favour_the_tokens_that_openais_program_writes(model, theirs, librispeech):
    clip = spoken(librispeech)
    (segment,) = theirs(clip)["segments"]
    (steps,) = model.distributions(model.encode(model.features(Batch.of([clip]))))
    assert len(steps) == len(segment["tokens"]) + 1
    assert steps.argmax(dim=1)[1:-2].tolist() == segment["tokens"][1:-1]


def test_a_checkpoints_own_search_follows_the_same_rules_for_times(model, theirs, librispeech, tmp_path):
    model.save(tmp_path)
    settings = transformers.GenerationConfig.from_pretrained(tmp_path)
    settings.no_repeat_ngram_size = 50  # which makes transformers search, but bans nothing in a short text
    settings.save_pretrained(tmp_path)
    clip = spoken(librispeech, "1988-147956-0002")
    assert Whisper(str(tmp_path)).transcribe(Batch.of([clip])) == [theirs(clip)["text"].strip()]


def test_the_loss_scores_the_tokens_that_openais_program_writes(model, theirs, network, librispeech):
    clip = spoken(librispeech)
    (segment,) = theirs(clip)["segments"]
    start, english, transcribe, end, zero = 50258, 50259, 50359, 50257, 50364
    tokens = torch.tensor([start, english, transcribe, *segment["tokens"], end])
    with torch.no_grad():
        features = model.features(Batch.of([clip]))
        found = model.loss(model.encode(features), [segment["text"]])
        odds = network(features.values.mT, decoder_input_ids=tokens[None, :-1]).logits[0, 3:].softmax(dim=1)
    chosen = odds.gather(1, tokens[4:, None])[:, 0]
    chosen[-2] = odds[-2, zero:].sum() + odds[-2, end]  # whichever time closes the words
    assert found.item() == pytest.approx(-chosen.log().sum().item() / (len(chosen) - 1), rel=1e-3)


@pytest.mark.parametrize(
    "options, settings",
    [
        ({"timestamps": True}, {"return_timestamps": True}),
        ({"first_token_ban": False}, {"begin_suppress_tokens": []}),
        (
            {"timestamps": True, "no_speech_threshold": 0.6},
            {"return_timestamps": True, "no_speech_threshold": 0.6, "logprob_threshold": -1.0, "temperature": 0.0},
        ),
    ],
)
def test_with_padded_audio_speech_and_silence_are_decoded_as_generate_does(network, librispeech, options, settings):
    model, processor = Whisper(SOURCE, **AS_GENERATE | options), transformers.AutoProcessor.from_pretrained(SOURCE)
    for clip in (spoken(librispeech), torch.zeros(16000)):
        features = processor(clip.numpy(), sampling_rate=16000, return_tensors="pt").input_features
        tokens = network.generate(features, language="en", task="transcribe", **settings)
        expected = processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()
        assert model.transcribe(Batch.of([clip])) == [expected]


@pytest.mark.parametrize(
    "options, wordless", [({}, [" ."]), ({"first_token_ban": False}, []), ({"timestamps": True}, ["<|0.00|>"])]
)
def test_the_loss_of_silence_is_that_of_the_shortest_output_that_the_bans_allow(network, options, wordless):
    model, tokenizer = Whisper(SOURCE, **AS_GENERATE | options), transformers.AutoTokenizer.from_pretrained(SOURCE)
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
