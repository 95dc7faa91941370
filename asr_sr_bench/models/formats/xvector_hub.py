"""Speaker encoders that transformers' AutoModelForAudioXVector loads, such as WavLM's."""

from pathlib import Path

from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoFeatureExtractor, AutoModelForAudioXVector

from asr_sr_bench.errors import require
from asr_sr_bench.models.formats.hub import pretrained, pretrained_network, save_pretrained


class HubEncoder(nn.Module):
    """(clips, samples) to its `embeddings`. The extractor's normalising is redone here, so that gradients flow."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.network = pretrained_network(AutoModelForAudioXVector, source)
        self._extractor = extractor = pretrained(AutoFeatureExtractor, source)
        require(
            extractor.model_input_names[0] == "input_values",
            f'"{source}" does not read waveforms. Wrap it with its extractor in a function: source=module:name.',
        )
        self.sample_rate = int(extractor.sampling_rate)
        self.normalises = bool(extractor.do_normalize)

    def save(self, folder: Path) -> None:
        """As transformers loads it."""
        save_pretrained(folder, self.network, self._extractor)

    def forward(self, audio: Tensor) -> Tensor:
        values = functional.layer_norm(audio, audio.shape[1:], eps=1e-7) if self.normalises else audio
        return self.network(values).embeddings
