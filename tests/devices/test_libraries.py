"""What transformers and cuDNN would do on a GPU, as far as that shows without one."""

import json

import pytest
import torch
from transformers import AutoModelForCTC, WhisperForConditionalGeneration

from asr_sr_bench.common.evaluation_mode import judging
from asr_sr_bench.models.formats.hub import pretrained_network
from asr_sr_bench.models.resemblyzer import Resemblyzer
from tests.devices.runs import on
from tests.tiny_recognisers import tiny_ctc, tiny_whisper
from tests.toys import noise


@pytest.mark.parametrize("attention", [None, "kernels-community/flash-attn2", "flash_attention_2"])
@pytest.mark.parametrize(
    ("make", "kind"), [(tiny_ctc, AutoModelForCTC), (tiny_whisper, WhisperForConditionalGeneration)]
)
def test_no_kernel_is_asked_of_the_hub(tmp_path, monkeypatch, make, kind, attention):
    """Each of these is where transformers would look a kernel up. It does so anew whenever the mode changes."""
    source, asked = make(tmp_path), []
    for name in ("kernelize", "lazy_import_flash_attention"):
        monkeypatch.setattr(f"transformers.modeling_utils.{name}", lambda *_, name=name, **__: asked.append(name))
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"attn_implementation": attention}))
    network = pretrained_network(kind, source).train()
    assert (asked, network.config._attn_implementation) == ([], "sdpa")


def resemblyzers_gradient(device):
    model, audio, with_cudnn = Resemblyzer().eval().to(device), noise(26000).to(device), []
    model.lstm.register_forward_hook(lambda *_: with_cudnn.append(torch.backends.cudnn.enabled))
    with judging(model, device), torch.enable_grad():
        leaf = audio.values.requires_grad_()
        (gradient,) = torch.autograd.grad(model.embed(model.features(audio)).sum(), leaf)
    return with_cudnn, gradient.cpu()


def test_resemblyzers_gradient_is_taken_with_cudnn_on(device):
    with_cudnn, gradient = on(device, resemblyzers_gradient, device)
    assert with_cudnn == [True]
    assert torch.cosine_similarity(gradient, resemblyzers_gradient("cpu")[1]) > 0.999
