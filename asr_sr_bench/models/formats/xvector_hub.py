"""Speaker encoders that transformers' AutoModelForAudioXVector loads, such as WavLM's."""

from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoFeatureExtractor, AutoModelForAudioXVector

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.errors import require
from asr_sr_bench.models.formats.hub import pretrained, pretrained_network


class HubEncoder(nn.Module):
    """(clips, samples) to its `embeddings`. The extractor's normalising is redone here, so that gradients flow."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.network = pretrained_network(AutoModelForAudioXVector, source)
        extractor = pretrained(AutoFeatureExtractor, source)
        require(
            extractor.model_input_names[0] == "input_values" and extractor.sampling_rate == SAMPLE_RATE,
            f'"{source}" does not read 16 kHz waveforms. Wrap it with its extractor in a function: source=module:name.',
        )
        self.normalises = bool(extractor.do_normalize)

    def forward(self, audio: Tensor) -> Tensor:
        values = functional.layer_norm(audio, audio.shape[1:], eps=1e-7) if self.normalises else audio
        return self.network(values).embeddings
