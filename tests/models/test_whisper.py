import json
import math
from functools import partial
from types import SimpleNamespace

import pytest
import soundfile
import torch
from transformers import AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration

from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import NoAnswer, UserError
from asr_sr_bench.metrics.text import word_errors
from asr_sr_bench.models import whisper
from asr_sr_bench.models.whisper.margins import WordMargins
from asr_sr_bench.plugins.components import specs
from tests.tiny_recognisers import tiny_ctc, tiny_whisper
from tests.toys import noise

AS_GENERATE = {"timestamps": False, "no_speech_threshold": None, "padding": "audio"}
Whisper = partial(whisper.Whisper, **AS_GENERATE)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return tiny_whisper(tmp_path_factory.mktemp("whisper"), seconds=2)


@pytest.fixture(scope="module")
def real():
    return Whisper()


def generated(model, source, waveform, seconds=2, **options):
    extractor = WhisperFeatureExtractor(chunk_length=seconds)
    features = extractor(waveform.numpy(), sampling_rate=16000, return_tensors="pt").input_features
    tokens = model.network.generate(features, **options)[0]
    return AutoTokenizer.from_pretrained(source).decode(tokens, skip_special_tokens=True).strip()


def passes(model, audio):
    calls = []
    with model.network.model.decoder.layer_norm.register_forward_hook(lambda *_: calls.append(1)):
        model.transcribe(audio)
    return len(calls)


@pytest.mark.parametrize("language", ["en", "de"])
def test_transcripts_are_those_of_generate_whatever_was_heard_before(source, language):
    model, audio = Whisper(source, language), noise(4000, 9000, 16000, 25000, 32000)
    expected = [generated(model, source, row, language=language) for row in audio.rows()]
    assert len(set(expected)) > 2
    assert model.transcribe(audio) == expected
    assert model.transcribe(audio) == expected
    assert model.transcribe(Batch.of(audio.rows(), ["same"] * 5)) == expected


@pytest.mark.parametrize("samples", [400, 9000, 9160, 30600, 31000, 32000])
def test_the_encoders_output_is_that_of_transformers(source, samples):
    model = Whisper(source)
    with torch.no_grad():
        features = model.features(noise(samples))
        expected = model.network.model.encoder(features.values.mT).last_hidden_state
        torch.testing.assert_close(model.encode(features).values[:, :, :16], expected, atol=1e-3, rtol=0)


def test_a_sketch_is_exact_for_its_own_clip_and_hears_any_other_afresh(source):
    model, (reference, other, long) = Whisper(source), noise(9000, 25000, 40000).rows()
    sketch = model.sketcher(reference)
    # The second is so long that no padding is taken from the first, and the third overflows the window.
    expected = [generated(model, source, clip, language="en") for clip in (reference, other)]
    assert [sketch(reference), sketch(other)] == expected and expected[0] != expected[1]
    assert [sketch(long)] == model.transcribe(Batch.of([long]))
    assert model.sketcher(other) is None


def test_runaway_repetition_ends_where_generate_ends_it(source):
    model, audio = Whisper(source), noise(8000)
    with torch.no_grad():  # every position now gives the same letter
        model.network.model.decoder.layer_norm.weight.zero_()
        letter = AutoTokenizer.from_pretrained(source).convert_tokens_to_ids("a")
        model.network.model.decoder.layer_norm.bias.fill_(1.0)
        model.network.proj_out.weight[letter] = 5.0
    assert passes(model, audio) < 15
    assert model.transcribe(audio) == [generated(model, source, audio.values[0], language="en")] == ["a" * 44]


def test_a_tie_is_settled_the_same_way_with_any_draft(source):
    model, audio = Whisper(source), noise(8000, 20000)
    first = AutoTokenizer.from_pretrained(source).convert_tokens_to_ids("a")
    with torch.no_grad():
        letters = model.network.proj_out.weight[first : first + 26]
        letters[13:] = letters[:13] + 1e-7 * torch.randn(13, 16, generator=torch.Generator().manual_seed(0))
    cold = model.transcribe(audio)
    assert model.transcribe(audio) == cold
    assert model.transcribe(Batch.of(audio.rows(), audio.ids[::-1])) == cold


def test_english_only_checkpoints_get_the_short_prompt(tmp_path):
    source, audio = tiny_whisper(tmp_path, multilingual=False, seconds=2), noise(9000)
    model = Whisper(source)
    assert model.transcribe(audio) == [generated(model, source, audio.values[0])]
    with pytest.raises(UserError, match="English only"):
        Whisper(source, "de")


@pytest.mark.parametrize("weight", [1.0, 2.0])
def test_loss_and_gradient_are_those_of_transformers_with_the_prompt_unscored(source, weight):
    model, audio, texts = Whisper(source), noise(9000, 5000), ["Go on.", "a <|en|>"]
    tokenizer = AutoTokenizer.from_pretrained(source)
    audio.values.requires_grad_()
    features = model.features(audio)
    loss, expected = model.loss(model.encode(features), texts, weight), []
    for row, text in zip(features.values, texts, strict=True):
        prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
        tokens = [*prompt, *f" {text}".replace(" ", "Ġ"), "<|endoftext|>"]
        ids = torch.tensor(tokenizer.convert_tokens_to_ids(tokens))
        logits = model.network(row.T[None], decoder_input_ids=ids[None, :-1]).logits[0]
        scored = [3] * int(weight - 1) + list(range(3, len(logits)))
        expected.append(torch.nn.functional.cross_entropy(logits[scored], ids[1:][scored]))
    torch.testing.assert_close(loss, torch.stack(expected), atol=1e-4, rtol=1e-4)
    (ours,), (theirs,) = (torch.autograd.grad(sum(v), audio.values, retain_graph=True) for v in (loss, expected))
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()
    assert not ours[1, 5000:].any()


def test_the_loss_of_long_audio_is_refused_by_name_but_not_its_batch_mates(source):
    model, audio = Whisper(source), Batch.of(noise(9000, 40000).rows(), ["short", "long"])
    encoded = model.encode(model.features(audio))
    with pytest.raises(UserError, match="long is longer than 2 s"):
        model.loss(encoded, ["a", "b"])
    alone = model.encode(model.features(audio.select([0]).trimmed()))
    torch.testing.assert_close(model.loss(encoded.select([0]), ["a"]), model.loss(alone, ["a"]))
    assert model.decode(encoded)[:1] == model.decode(alone)


def test_a_text_is_written_as_a_sentence(source):
    model = Whisper(source)
    assert model.as_written("NOW I GO") == "Now I go."
    assert model.as_written("call Ann?") == "Call Ann?"
    with pytest.raises(UserError, match="at most 44"):
        model.as_written("word " * 20)


def test_the_fingerprint_follows_weights_and_language_but_not_the_folder(source, tmp_path):
    model, before = Whisper(tiny_whisper(tmp_path, seconds=2)), Whisper(source).fingerprint()
    assert model.fingerprint() == before != Whisper(source, "de").fingerprint()
    assert whisper.Whisper(source, first_token_ban=False).fingerprint() == before
    with torch.no_grad():
        model.network.model.encoder.layers[1].fc1.weight[3, 5] += 1e-3
    assert model.fingerprint() != before


def with_settings(folder, **settings):
    source, file = tiny_whisper(folder, seconds=2), folder / "generation_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    return source


GERMAN, TRANSLATE = 259, 260


@pytest.mark.parametrize(
    "settings",
    [
        {"language": "german"},
        {"language": "<|de|>", "task": "translate"},
        {"forced_decoder_ids": [[1, GERMAN], [2, TRANSLATE]]},
        {"language": "en", "max_length": 6},
        {"language": "en", "max_new_tokens": 3},
        {"language": "en", "num_beams": 3, "length_penalty": 0.0},
        {"language": "en", "repetition_penalty": 3.0},
        {"language": "de", "no_repeat_ngram_size": 2, "max_length": 20},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_a_checkpoints_generation_settings_are_followed_and_change_its_fingerprint(source, tmp_path, settings):
    own, audio = with_settings(tmp_path, **settings), noise(4000, 16000, 25000)
    stock = SimpleNamespace(network=WhisperForConditionalGeneration.from_pretrained(own))
    model, plain = Whisper(own), Whisper(source)
    assert model.transcribe(audio) == [generated(stock, own, row) for row in audio.rows()] != plain.transcribe(audio)
    assert model.fingerprint() != plain.fingerprint()


@pytest.mark.parametrize(
    ("own", "given", "heard_in"), [(None, None, "en"), ("de", None, "de"), ("de", "en", "en"), (None, "de", "de")]
)
def test_the_parameters_name_the_language_that_is_used(source, tmp_path, own, given, heard_in):
    folder = with_settings(tmp_path, language=own)
    (spec,) = specs("model", "whisper", {"source": folder} | ({"language": given} if given else {}))
    assert spec.build().fingerprint() == Whisper(source, heard_in).fingerprint()
    assert spec.params["language"] == heard_in


def test_settings_that_are_not_followed_are_named_and_neutral_ones_change_nothing(source, tmp_path, caplog):
    neutral = {"num_beams": 1, "repetition_penalty": 1.0, "return_timestamps": False, "use_cache": False}
    assert Whisper(with_settings(tmp_path / "neutral", **neutral)).fingerprint() == Whisper(source).fingerprint()
    assert "generation settings" not in caplog.text
    Whisper(with_settings(tmp_path, do_sample=True, return_timestamps=True, no_speech_threshold=0.6))
    assert all(name in caplog.text for name in ("do_sample=True", "return_timestamps=True", "no_speech_threshold=0.6"))


def test_a_text_that_the_tokenizer_cannot_spell_is_refused(tmp_path):
    source = tiny_whisper(tmp_path, seconds=2)
    saved = json.loads((tmp_path / "tokenizer.json").read_text("utf-8"))
    saved["model"]["vocab"]["unused"] = saved["model"]["vocab"].pop("z")
    (tmp_path / "tokenizer.json").write_text(json.dumps(saved))
    assert Whisper(source).as_written("grüß dich") == "Grüß dich."
    with pytest.raises(UserError, match="tokenizer turns"):
        Whisper(source).as_written("a zoo")


@pytest.mark.parametrize("beams", [1, 2])
def test_audio_or_a_decoder_that_is_not_finite_gives_no_answer(tmp_path, beams):
    model, audio = Whisper(with_settings(tmp_path, num_beams=beams)), Batch.of(noise(8000).rows(), ["clip"])
    with pytest.raises(NoAnswer, match="not finite on clip"):
        model.transcribe(audio.with_values(audio.values.index_fill(1, torch.tensor(7999), torch.nan)))
    with torch.no_grad():
        model.network.model.decoder.layers[1].fc2.bias[0] = torch.nan
    with pytest.raises(NoAnswer, match="not finite on clip"):
        model.transcribe(audio)


def test_a_words_margin_counts_only_rivals_that_would_lose_it():
    pieces = [
        " The",
        " red",
        " plant",
        "s",
        ".",
        " Red",
        " read",
        " re",
        " bread",
        " plants",
        " plate",
        "er",
        *["-"] * 40,
    ]
    logits = torch.full((5, len(pieces)), -50.0)
    logits[1, [1, 4, 5, 6, 7, 8]] = torch.tensor([3.0, 9, 9, 9, 9, 1])
    logits[2, [2, 9, 10]] = torch.tensor([5.0, 9, 1])
    logits[3, [3, 11]] = torch.tensor([2.0, -2])
    margins = WordMargins(range(5), pieces.__getitem__, {"red", "plant", "absent"})(logits)
    assert margins == pytest.approx({"red": 2, "plant": 4 - math.log(2)})


def test_a_wrong_language_or_architecture_is_refused(source, tmp_path):
    with pytest.raises(UserError, match=r"French \(fr\).*de, en"):
        Whisper(source, "fra")
    with pytest.raises(UserError, match="wav2vec2 model, not Whisper"):
        Whisper(tiny_ctc(tmp_path))


@pytest.mark.hub
@pytest.mark.corpus
def test_real_whisper_matches_generate_and_checks_a_right_draft_in_one_pass(real, librispeech):
    clean = torch.from_numpy(soundfile.read(next(librispeech.rglob("84-121123-0001.flac")), dtype="float32")[0])
    noisy, texts = clean + noise(len(clean), level=0.04).values[0], []
    for waveform in (noisy, clean):
        texts += real.transcribe(Batch.of([waveform]))
        assert texts[-1] == generated(real, "openai/whisper-tiny", waveform, 30, language="en")
    assert texts[0] != texts[1]
    assert passes(real, Batch.of([clean])) == 1
    assert real.sketcher(noisy)(clean) == texts[1]


@pytest.mark.hub
@pytest.mark.corpus
def test_real_whisper_hears_the_end_of_long_audio(real, librispeech):
    clip = torch.from_numpy(soundfile.read(next(librispeech.rglob("84-121123-0000.flac")), dtype="float32")[0])
    (text,) = real.transcribe(Batch.of([torch.cat([clip, torch.zeros(29 * 16000), clip])]))
    assert word_errors("go do you hear go do you hear", text) == (0, 8)


def test_hardening_holds_every_window_to_the_teachers_words_and_states(source):
    """Of 3 s, in two windows. States that are a tenth too large are a hundredth off, squared, which counts thrice."""
    model = Whisper(source)
    with torch.no_grad():
        (wanted,) = model.imitated(model.features(noise(48000))).rows()
        windows, louder = (Batch.of((gain * wanted).chunk(2)) for gain in (1, 1.1))
        texts, drift = model.decode(windows), model.drift_from(wanted)
        assert drift(wanted) == model.loss(windows, texts).mean()
        assert drift(1.1 * wanted) - model.loss(louder, texts).mean() == pytest.approx(0.03, abs=1e-4)
