import pytest
import soundfile
import torch
import transformers

from asr_sr_bench.batch import Batch
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.base import Access
from asr_sr_bench.models.ctc import CTC
from tests.tiny_recognisers import LETTERS, tiny_ctc
from tests.toys import noise


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return CTC(tiny_ctc(tmp_path_factory.mktemp("ctc")))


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
        expected = model.network(**inputs, labels=torch.tensor([[LETTERS.index(letter) for letter in text]]))
        logits = expected.logits[0, inputs.attention_mask[0].bool() if access == Access.SCORES else slice(None)]
        torch.testing.assert_close(scores, logits.log_softmax(dim=1), atol=1e-3, rtol=1e-3)
        torch.testing.assert_close(loss, expected.loss, atol=0, rtol=1e-4)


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


def test_a_text_that_cannot_fit_has_an_infinite_loss_and_spares_its_batch_mates(model):
    audio = noise(1600, 1600)  # four frames each
    audio.values.requires_grad_()
    loss = model.loss(model.encode(audio), ["ball", "all"])
    (gradient,) = torch.autograd.grad(loss.sum(), audio.values)
    assert loss.isinf().tolist() == [True, False]
    assert not gradient[0].any() and gradient[1].any() and gradient.isfinite().all()


def test_letters_outside_the_vocabulary_are_refused(model):
    with pytest.raises(UserError, match="cannot write 1, 9"):
        model.as_written("call 911")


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
