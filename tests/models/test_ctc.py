import json
import string

import pytest
import soundfile
import torch
import transformers
from safetensors.torch import save_file
from scipy.signal import resample_poly
from tokenizers import Tokenizer
from tokenizers.decoders import Fuse
from tokenizers.models import BPE

from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import NoAnswer, UserError
from asr_sr_bench.models.base import Access
from asr_sr_bench.models.ctc import CTC
from asr_sr_bench.plugins.components import specs
from tests.tiny_recognisers import LETTERS, tiny_ctc
from tests.toys import noise


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return CTC(tiny_ctc(tmp_path_factory.mktemp("ctc")))


def either(one, other):
    """The loss of a text that has two spellings: without a delimiter at its end, and with one."""
    return -torch.logaddexp(-one, -other)


@pytest.mark.parametrize(
    ("kind", "access"),
    [("Wav2Vec2ForCTC", Access.GRADIENTS), ("HubertForCTC", Access.GRADIENTS), ("Wav2Vec2BertForCTC", Access.SCORES)],
)
def test_each_row_of_a_padded_batch_gets_the_scores_and_loss_of_transformers(tmp_path, kind, access):
    source = tiny_ctc(tmp_path, kind=getattr(transformers, kind))
    model, audio = CTC(source), noise(8000, 12880)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(source)
    encoded = model.encode(audio)
    losses = model.loss(encoded, ["It’s well-met!", "go"])
    assert model.access == access
    for row, scores, loss, text in zip(audio.rows(), encoded.rows(), losses, ["IT'S|WELL|MET", "GO"], strict=True):
        inputs = extractor(row.numpy(), sampling_rate=16000, return_tensors="pt")
        labels = [LETTERS.index(letter) for letter in f"{text}|"]
        expected, ended = (model.network(**inputs, labels=torch.tensor([own])) for own in (labels[:-1], labels))
        logits = expected.logits[0, inputs.attention_mask[0].bool() if access == Access.SCORES else slice(None)]
        torch.testing.assert_close(scores, logits.log_softmax(dim=1), atol=1e-3, rtol=1e-3)
        torch.testing.assert_close(loss, either(expected.loss, ended.loss), atol=0, rtol=1e-4)


def test_repeats_merge_unless_a_blank_parts_them(model):
    paths = [["|", "A", "A", "L", "<pad>", "L", "|", "<pad>", "|", "<unk>", "I"], ["<pad>"]]
    rows = [torch.eye(len(LETTERS))[[LETTERS.index(token) for token in path]] for path in paths]
    assert model.decode(Batch.of(rows)) == ["ALL I", ""]


def test_the_gradient_passes_through_the_normalisation(model):
    audio = noise(8000)
    audio.values.requires_grad_()
    (gradient,) = torch.autograd.grad(model.loss(model.encode(audio), ["go"]).sum(), audio.values)
    # The loss ignores gain, so its gradient is orthogonal to the waveform.
    assert gradient.norm() > 0
    assert torch.cosine_similarity(gradient, audio.values).abs() < 1e-4


@pytest.mark.parametrize("samples", [480_000, 480_001, 896_000, 1_000_123])
def test_long_audio_keeps_every_frame_once(model, samples):
    with torch.no_grad():
        assert model.encode(noise(samples)).lengths.item() == (samples - 400) // 320 + 1


def test_each_phrase_of_a_long_clip_is_heard_as_if_alone_and_shares_no_word_with_the_next(model):
    pause = torch.zeros(3840)
    turns = [torch.cat([pause, noise(160_000, level=level).values[0], pause]) for level in (0.3, 0.003, 0.1)]
    with torch.no_grad():
        whole, alone = model.encode(Batch.of([torch.cat(turns)])), model.encode(Batch.of(turns))
    torch.testing.assert_close(whole.values[0, 524 : 524 + 523], alone.values[1])
    assert model.decode(whole) == [" ".join(model.decode(alone))]


def test_passages_are_the_text_between_pauses_with_the_times_of_its_frames(model):
    path = torch.full((200,), model._blank)
    for frame, text in ((10, "hi"), (100, "you")):
        path[frame : frame + len(text)] = torch.tensor(model._spelling.labels(text))
    (decision,) = model.decide(Batch.of([torch.nn.functional.one_hot(path).float()]))
    assert [passage.text.lower() for passage in decision.passages] == ["hi", "you"]
    assert [time for passage in decision.passages for time in passage[:2]] == pytest.approx([0.2, 0.24, 2.0, 2.06])


def test_a_text_that_cannot_fit_has_an_infinite_loss_and_spares_its_batch_mates(model):
    audio = noise(1600, 1600)  # four frames each
    audio.values.requires_grad_()
    loss = model.loss(model.encode(audio), ["ball", "all"])
    (gradient,) = torch.autograd.grad(loss.sum(), audio.values)
    assert loss.isinf().tolist() == [True, False]
    assert not gradient[0].any() and gradient[1].any() and gradient.isfinite().all()


def test_a_text_that_ends_in_the_delimiter_costs_nothing_more(model):
    path = [LETTERS.index(token) for token in ["G", "O", "<pad>", "|"]]
    sure = Batch.of([(50 * torch.eye(len(LETTERS))[path]).log_softmax(dim=1)])
    assert model.loss(sure, model.decode(sure)).item() == pytest.approx(0, abs=1e-6)


def test_letters_outside_the_vocabulary_are_refused(model):
    with pytest.raises(UserError, match="cannot write 1, 9"):
        model.as_written("call 911")


def test_an_invisible_mark_splits_no_word(model):
    assert model._spelling.written("co\u00adoperate") == "COOPERATE"


MARKS, SMALL = LETTERS[:4], list(string.ascii_lowercase)


@pytest.mark.parametrize(
    ("letters", "lower", "text", "labels"),
    [
        (["|", *SMALL], True, "Go on", "go|on"),
        (LETTERS[4:], True, "Go on", "GO|ON"),
        (["|", "ch", *SMALL], False, "ich bin", ["i", "ch", "|", "b", "i", "n"]),
        ([" ", *SMALL], False, "go on", "go on"),
        (["|", "é", *SMALL], False, "cafe\u0301s", "cafés"),
        (["|", "\u0301", *SMALL], False, "cafés", "cafe\u0301s"),
        (["|", "I", *SMALL], False, "Go I", "go|I"),
    ],
    ids=["do_lower_case", "capitals", "digraph", "space", "composed", "decomposed", "few_capitals"],
)
def test_labels_spell_the_text(tmp_path, letters, lower, text, labels):
    source = tiny_ctc(tmp_path, letters=MARKS + letters, do_lower_case=lower)
    model = CTC(source)
    encoded = model.encode(noise(8000))
    right = torch.tensor([[(MARKS + letters).index(label) for label in [*labels, letters[0]]]])
    frames = encoded.values.transpose(0, 1)
    losses = [torch.nn.functional.ctc_loss(frames, right, [24], [len(labels) + more], 0, "none") for more in (0, 1)]
    expected = either(*losses) if letters[0] == "|" else losses[0]
    torch.testing.assert_close(model.loss(encoded, [model.as_written(text)]), expected)


@pytest.mark.parametrize(
    ("letters", "text"),
    [(["|", "क", "म"], "काम"), (["|", "qu", "a"], "qa"), (["|", *SMALL], "don't go"), (SMALL, "go on")],
    ids=["vowel_sign", "half_a_piece", "apostrophe", "no_delimiter"],
)
def test_a_target_that_no_labels_spell_is_refused(tmp_path, letters, text):
    with pytest.raises(UserError, match=r"[Ss]pell"):
        CTC(tiny_ctc(tmp_path, letters=MARKS + letters)).as_written(text)


def test_a_language_loads_its_adapter_and_its_vocabulary(tmp_path):
    source, audio = tiny_ctc(tmp_path), noise(8000)
    vocabularies = {"eng": LETTERS, "deu": ["ü", "|", "b", "e", "l", *MARKS]}
    for language in ("deu", "eng"):
        sizes = {"adapter_attn_dim": 4, "do_stable_layer_norm": True, "vocab_size": len(vocabularies[language])}
        network = transformers.Wav2Vec2ForCTC(transformers.AutoConfig.from_pretrained(source, **sizes))
        adapter = {name: v for name, v in network.state_dict().items() if "adapter" in name or "lm_head" in name}
        save_file(adapter, tmp_path / f"adapter.{language}.safetensors")
    network.save_pretrained(tmp_path)
    vocabularies |= {"srp-script_latin": LETTERS, "srp-script_cyrillic": LETTERS}
    nested = {language: {p: index for index, p in enumerate(pieces)} for language, pieces in vocabularies.items()}
    (tmp_path / "vocab.json").write_text(json.dumps(nested))
    transformers.Wav2Vec2CTCTokenizer(str(tmp_path / "vocab.json"), target_lang="eng").save_pretrained(tmp_path)

    german = specs("model", "wav2vec2", {"source": source, "language": "German"})[0].build()
    options = {"target_lang": "deu", "ignore_mismatched_sizes": True, "pad_token_id": 5}
    stock = transformers.Wav2Vec2ForCTC.from_pretrained(source, **options)
    inputs = transformers.Wav2Vec2FeatureExtractor()(audio.values[0].numpy(), sampling_rate=16000, return_tensors="pt")
    expected = either(*(stock(**inputs, labels=torch.tensor([[0, 2, 3, 4, *end]])).loss for end in ([], [1])))
    torch.testing.assert_close(german.loss(german.encode(audio), ["Übel"])[0], expected, atol=0, rtol=1e-4)
    assert german.decode(Batch.of([torch.eye(9)[[0, 2, 5, 3, 1, 4]]])) == ["übe l"]
    assert german.fingerprint() != CTC(source).fingerprint()
    assert german.fingerprint() == CTC(source, "de-AT").fingerprint()
    with pytest.raises(UserError, match=r"no adapter for French \(fr\)"):
        CTC(source, "fra")
    with pytest.raises(UserError, match=r"several adapters.*srp-script_cyrillic, srp-script_latin"):
        CTC(source, "sr")
    german.save(tmp_path / "saved")
    assert CTC(str(tmp_path / "saved"), "de").transcribe(audio) == german.transcribe(audio)


def test_a_model_without_adapters_is_the_same_in_any_language_unless_it_is_known_to_be_english(model):
    assert CTC(model.network.name_or_path, "de").fingerprint() == model.fingerprint()
    with pytest.raises(UserError, match=r"English only, not German \(de\)"):
        CTC(language="deu")


def test_a_blank_that_is_not_the_padding_token_is_that_of_the_models_own_loss(tmp_path):
    letters, audio = ["_", "<pad>", "</s>", "<unk>", "|", "a", "l"], noise(8000, level=0.003)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.OmniASRCTCConfig(vocab_size=len(letters), audio_config=sizes | {"conv_dim": (8,) * 7})
    assert (config.blank_token_id, config.pad_token_id) == (0, 1)
    characters = Tokenizer(BPE({letter: label for label, letter in enumerate(letters)}, []))
    characters.decoder = Fuse()
    tokenizer = transformers.ParakeetTokenizer(tokenizer_object=characters, pad_token="<pad>", unk_token="<unk>")
    extractor = transformers.OmniASRFeatureExtractor()
    torch.manual_seed(0)
    network = transformers.OmniASRForCTC(config).eval()
    for part in (network, tokenizer, extractor):
        part.save_pretrained(tmp_path)
    model = CTC(str(tmp_path))
    mean = network(**extractor(audio.values[0].numpy(), sampling_rate=16000), labels=torch.tensor([[5, 6, 6]])).loss
    torch.testing.assert_close(model.loss(model.encode(audio), ["all"])[0], 3 * mean, atol=0, rtol=1e-4)
    assert model.decode(Batch.of([torch.eye(7)[[0, 5, 6, 0, 6, 0]]])) == ["all"]


def test_a_model_for_another_sample_rate_hears_audio_at_that_rate(tmp_path):
    source, extractor = tiny_ctc(tmp_path), transformers.Wav2Vec2FeatureExtractor(sampling_rate=8000)
    extractor.save_pretrained(source)
    model, clip = CTC(source), torch.hann_window(16000) * torch.sin(0.2 * torch.arange(16000))
    inputs = extractor(resample_poly(clip.numpy(), 1, 2), sampling_rate=8000, return_tensors="pt")
    expected = model.network(**inputs).logits.log_softmax(dim=2)
    torch.testing.assert_close(model.encode(Batch.of([clip])).values, expected, atol=0.05, rtol=0)


@pytest.mark.parametrize("kind", ["Wav2Vec2ForCTC", "Wav2Vec2BertForCTC"])
def test_audio_that_is_not_finite_gives_no_answer(tmp_path, kind):
    audio = noise(8000)
    audio.values[0, 4000] = torch.nan
    with pytest.raises(NoAnswer, match="not finite"):
        CTC(tiny_ctc(tmp_path, kind=getattr(transformers, kind))).transcribe(audio)


def test_a_checkpoint_without_a_trained_head_is_refused(tmp_path):
    with pytest.raises(UserError, match="no weights for lm_head"):
        CTC(tiny_ctc(tmp_path, kind=transformers.Wav2Vec2Model))


def test_the_fingerprint_ignores_an_absent_masking_vector_but_not_the_weights(tmp_path, model):
    network = CTC(tiny_ctc(tmp_path, seed=1)).network
    network.save_pretrained(tmp_path, state_dict={k: v for k, v in network.state_dict().items() if "masked" not in k})
    assert CTC(str(tmp_path)).fingerprint() == CTC(str(tmp_path)).fingerprint() != model.fingerprint()


@pytest.mark.hub
@pytest.mark.corpus
def test_real_wav2vec2_hears_speech(librispeech):
    clip = torch.from_numpy(soundfile.read(next(librispeech.rglob("84-121123-0000.flac")), dtype="float32")[0])
    assert CTC().transcribe(Batch.of([clip])) == ["GO DO YOU HEAR"]


def test_hardening_lets_a_letter_come_late_but_not_go_missing(model):
    def frames(*path):
        logits = 20 * torch.eye(len(LETTERS))[[LETTERS.index(token) for token in path]]
        return torch.cat([logits, torch.ones(len(path), 2)], dim=1)

    drift = model.drift_from(frames("G", "O", "<pad>", "<pad>"))
    assert drift(frames("<pad>", "G", "G", "O")) == pytest.approx(0, abs=1e-4)
    assert drift(frames("G", "<pad>", "<pad>", "<pad>")) > 4  # 20 nats in 4 frames, less its other paths
