"""Tiny random models of each kind that decodes by `generate`, against transformers' own use of them."""

import pytest
import torch
import transformers

from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import NoAnswer, UserError
from asr_sr_bench.models.seq2seq import Seq2Seq
from tests.tiny_recognisers import letter_tokenizer, seeded, tiny_ctc, tiny_moonshine, tiny_speech2text, tiny_whisper
from tests.toys import noise

AUDIO = noise(1600, 9000, 20000)
SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(scope="module")
def moonshine(tmp_path_factory):
    return tiny_moonshine(tmp_path_factory.mktemp("moonshine"))


@pytest.fixture(scope="module")
def speech2text(tmp_path_factory):
    return tiny_speech2text(tmp_path_factory.mktemp("speech2text"))


def saved(folder, kind, config, processor, **settings):
    network = seeded(kind, config, seed=0).eval()
    for name, value in settings.items():
        setattr(network.generation_config, name, value)
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network


def piped(source, clip, **settings):
    return " ".join(
        transformers.pipeline("automatic-speech-recognition", source)(clip.numpy(), **settings)["text"].split()
    )


def test_speech2text_writes_what_the_pipeline_does_with_the_checkpoints_beams_and_limit(speech2text):
    decisions = Seq2Seq(speech2text).decide(AUDIO)
    assert [decision.answer for decision in decisions] == [piped(speech2text, clip) for clip in AUDIO.rows()]
    assert len({decision.answer for decision in decisions}) == 3
    assert decisions[0].cut_off and len(decisions[0].answer) == 11


def test_audio_over_the_window_is_heard_in_pieces_that_end_in_pauses(speech2text):
    clip = noise(80_000).values[0]
    clip[40_000:44_800] = 0
    (text,) = Seq2Seq(speech2text, window_seconds=3).transcribe(Batch.of([clip]))
    assert text == f"{piped(speech2text, clip[:42_400])} {piped(speech2text, clip[42_400:])}".strip()


def test_a_checkpoint_without_a_limit_is_not_cut_off_after_twenty_tokens(moonshine):
    ended, runaway = Seq2Seq(moonshine).decide(AUDIO.select([0, 2]))
    assert ended.answer == piped(moonshine, AUDIO.rows()[0], generate_kwargs={"num_beams": 1}) and not ended.cut_off
    assert piped(moonshine, AUDIO.rows()[2], generate_kwargs={"num_beams": 1}).startswith(runaway.answer)
    assert len(runaway.answer) > 20 and runaway.cut_off


def test_a_transducer_keeps_its_repeated_tokens(tmp_path):
    tokenizer = letter_tokenizer(blank_token="<blank>")
    tokenizer = transformers.ParakeetTokenizer(tokenizer_object=tokenizer.backend_tokenizer, pad_token="<unk>")
    blank = tokenizer.convert_tokens_to_ids("<blank>")
    encoder = SMALL | {"subsampling_conv_channels": 4, "initializer_range": 0.5}
    config = transformers.ParakeetTDTConfig(
        vocab_size=blank + 1,
        blank_token_id=blank,
        decoder_hidden_size=16,
        encoder_config=encoder,
    )
    processor = transformers.ParakeetProcessor(transformers.ParakeetFeatureExtractor(), tokenizer, decoder_type="tdt")
    settings = {
        "decoder_start_token_id": blank,
        "suppress_tokens": list(range(blank + 1, blank + 6)),
        "max_new_tokens": 12,
    }
    saved(tmp_path, transformers.ParakeetForTDT, config, processor, **settings)
    (text,) = Seq2Seq(str(tmp_path)).transcribe(AUDIO.select([2]))
    assert text == piped(str(tmp_path), AUDIO.rows()[2])
    assert any(letter * 2 in text for letter in text)


def test_a_language_model_gets_its_processors_request_in_the_language_and_never_samples(tmp_path):
    tokenizer = letter_tokenizer(audio_token="<audio>", audio_bos_token="<start>", audio_eos_token="<stop>")
    template = "<start><audio><stop>{{ messages[-1].content[0].text }}"
    processor = transformers.Qwen3ASRProcessor(transformers.Qwen3ASRFeatureExtractor(), tokenizer, template)
    encoder = {"encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16, "d_model": 16}
    config = transformers.Qwen3ASRConfig(
        audio_config=encoder | {"output_dim": 16, "downsample_hidden_size": 4},
        text_config=SMALL | {"vocab_size": len(tokenizer), "num_key_value_heads": 2, "initializer_range": 0.5},
        audio_token_id=tokenizer.audio_token_id,
        pad_token_id=0,
        eos_token_id=2,
    )
    kind = transformers.Qwen3ASRForConditionalGeneration
    network, texts = saved(tmp_path, kind, config, processor, max_new_tokens=12, do_sample=True), []
    for language in ("English", "German"):
        inputs = processor.apply_transcription_request(AUDIO.rows()[2].numpy(), language=language)
        tokens = network.generate(**inputs, do_sample=False)[0, inputs["input_ids"].shape[1] :]
        texts += Seq2Seq(str(tmp_path), language).transcribe(AUDIO.select([2]))
        assert texts[-1] == processor.decode(tokens, return_format="transcription_only")
    assert texts[0] != texts[1]
    with pytest.raises(UserError, match="Check language"):
        Seq2Seq(str(tmp_path), "Zulu")


def test_a_processor_that_writes_no_request_needs_a_prompt(tmp_path):
    tokenizer = letter_tokenizer(audio_token="<audio>")
    processor = transformers.GraniteSpeechProcessor(transformers.GraniteSpeechFeatureExtractor(), tokenizer)
    config = transformers.GraniteSpeechConfig(
        text_config=SMALL | {"vocab_size": len(tokenizer), "initializer_range": 0.5},
        encoder_config={"num_layers": 1, "hidden_dim": 16, "num_heads": 2},
        projector_config=SMALL | {"encoder_hidden_size": 16},
        audio_token_index=tokenizer.audio_token_id,
        has_lora_adapter=False,
    )
    network = saved(tmp_path, transformers.GraniteSpeechForConditionalGeneration, config, processor, max_new_tokens=12)
    inputs = processor("<audio>write it", AUDIO.rows()[2], return_tensors="pt")
    expected = tokenizer.decode(network.generate(**inputs)[0, -12:], skip_special_tokens=True)
    assert Seq2Seq(str(tmp_path), prompt="<audio>write it").transcribe(AUDIO.select([2])) == [expected] != [""]
    with pytest.raises(UserError, match="Check language and prompt"):
        Seq2Seq(str(tmp_path))


def test_a_translating_model_is_told_to_write_the_spoken_language(tmp_path):
    tokenizer = letter_tokenizer(english="__eng__", german="__deu__")
    processor = transformers.SeamlessM4TProcessor(transformers.SeamlessM4TFeatureExtractor(), tokenizer)
    sizes = {
        "decoder_layers": 1,
        "decoder_ffn_dim": 16,
        "speech_encoder_layers": 1,
        "speech_encoder_intermediate_size": 16,
    }
    config = transformers.SeamlessM4Tv2Config(vocab_size=len(tokenizer), hidden_size=32, initializer_range=0.5, **sizes)
    codes = {name: tokenizer.convert_tokens_to_ids(f"__{name}__") for name in ("eng", "deu")}
    settings = {"text_decoder_lang_to_code_id": codes, "max_new_tokens": 12, "_from_model_config": False}
    network = saved(tmp_path, transformers.SeamlessM4Tv2ForSpeechToText, config, processor, **settings)
    inputs = processor(audio=AUDIO.rows()[2].numpy(), sampling_rate=16000, return_tensors="pt")
    english, german = (tokenizer.decode(network.generate(**inputs, tgt_lang=code)[0], True).strip() for code in codes)
    assert Seq2Seq(str(tmp_path), "de").transcribe(AUDIO.select([2])) == [german] != [english]
    with pytest.raises(UserError, match=r"does not know French \(fr\)"):
        Seq2Seq(str(tmp_path), "fr")


def test_audio_that_is_not_finite_gives_no_answer(moonshine):
    audio = noise(8000)
    audio.values[0, 4000] = torch.nan
    with pytest.raises(NoAnswer, match="not finite"):
        Seq2Seq(moonshine).transcribe(audio)


def test_the_fingerprint_follows_the_weights_and_the_search_but_not_the_folder(moonshine, tmp_path):
    before = Seq2Seq(moonshine).fingerprint()
    assert Seq2Seq(tiny_moonshine(tmp_path / "same")).fingerprint() == before
    assert Seq2Seq(tiny_moonshine(tmp_path / "other", seed=1)).fingerprint() != before
    transformers.GenerationConfig.from_pretrained(moonshine, num_beams=2).save_pretrained(tmp_path / "same")
    assert Seq2Seq(str(tmp_path / "same")).fingerprint() != before


@pytest.mark.parametrize(("make", "advice"), [(tiny_whisper, "type whisper"), (tiny_ctc, "type wav2vec2")])
def test_a_model_that_has_a_type_of_its_own_is_sent_there(tmp_path, make, advice):
    with pytest.raises(UserError, match=advice):
        Seq2Seq(make(tmp_path))
