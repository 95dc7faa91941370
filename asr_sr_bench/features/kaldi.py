"""Kaldi's front end as four batched, differentiable stages: MFCC, deltas, sliding mean removal and voice activity."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr_sr_bench._kernels.mfcc import Energies
from asr_sr_bench.audio.pcm import FULL_SCALE, SAMPLE_RATE
from asr_sr_bench.batch import Batch, length_mask, lengths_of
from asr_sr_bench.errors import NoAnswer, UserError, require

_LOG_FLOOR = torch.finfo(torch.float32).eps


def _take_frames(values: Tensor, index: Tensor) -> Tensor:
    """values[row, index[row]] for every row: (batch, frames, features) and (batch, n) give (batch, n, features)."""
    starts = torch.arange(len(values), device=values.device)[:, None] * values.shape[1]
    return values.flatten(0, 1).index_select(0, (index + starts).flatten()).unflatten(0, index.shape)


def stretched(features: Batch, frames: int) -> Batch:
    """Each utterance shorter than `frames` centred between copies of its first and last frame."""
    lead = (frames - features.lengths).clamp_min(0)[:, None] // 2
    values = _clamped(features, lead, max(frames, features.values.shape[1]))
    return Batch(values, features.lengths.clamp_min(frames), features.ids, features.seeds).masked()


def _clamped(features: Batch, lead: Tensor | int, count: int) -> Tensor:
    """`count` frames a row from index `-lead` on; an index outside the utterance gives its nearest end."""
    index = torch.arange(count, device=features.values.device) - lead
    return _take_frames(features.values, index.minimum(features.lengths[:, None] - 1).clamp_min(0))


class Mfcc(nn.Module):
    """`compute-mfcc-feats`, with its option names and units. Coefficient 0 also becomes the batch's `energy`.

    The defaults are those of the VoxCeleb recipes, without dither. `dither` is in 16-bit steps, frame sizes are in
    milliseconds, and a `high_freq` of 0 or less counts down from 8000 Hz.
    """

    def __init__(
        self,
        num_ceps: int = 24,
        num_mel_bins: int = 30,
        low_freq: float = 20.0,
        high_freq: float = 7600.0,
        frame_length: float = 25.0,
        frame_shift: float = 10.0,
        snip_edges: bool = False,
        use_energy: bool = True,
        preemphasis_coefficient: float = 0.97,
        cepstral_lifter: float = 22.0,
        dither: float = 0.0,
    ) -> None:
        super().__init__()
        high_freq = high_freq if high_freq > 0 else SAMPLE_RATE / 2 + high_freq
        require(1 <= num_ceps <= num_mel_bins, f"{num_ceps} cepstra were asked for; 1 to {num_mel_bins} are possible")
        require(
            0 <= low_freq < high_freq <= SAMPLE_RATE / 2,
            f"the mel filters span {low_freq} to {high_freq} Hz, but must rise within 0 to {SAMPLE_RATE // 2} Hz",
        )
        require(1 <= frame_shift <= frame_length, f"frame_shift is {frame_shift}; expected 1 to {frame_length} ms")
        require(dither >= 0, f"dither must not be negative, got {dither}")
        self.size, self.shift = int(frame_length * SAMPLE_RATE / 1000), int(frame_shift * SAMPLE_RATE / 1000)
        self.dimensions, self.snip_edges, self.use_energy = num_ceps, snip_edges, use_energy
        self.preemphasis, self.dither = preemphasis_coefficient, dither

        povey = torch.hann_window(self.size, periodic=False, dtype=torch.float64) ** 0.85
        filters = _mel_filters(1 << (self.size - 1).bit_length(), num_mel_bins, low_freq, high_freq)
        self.window = nn.Buffer(povey.float(), persistent=False)
        self.filters = nn.Buffer(filters.float(), persistent=False)
        self.cosines = nn.Buffer(_cosines(num_mel_bins, num_ceps, cepstral_lifter).float(), persistent=False)

    def forward(self, audio: Batch) -> Batch:
        lead = 0 if self.snip_edges else self.size // 2 - self.shift // 2
        slack = self.shift - self.size if self.snip_edges else self.shift // 2
        width = max(1, (audio.values.shape[1] + slack) // self.shift)
        lengths = lengths_of([max(1, (size + slack) // self.shift) for size in audio.sizes], audio.values.device)
        samples = _mirrored(audio, lead, (width - 1) * self.shift + self.size) * FULL_SCALE
        frames = audio.with_values(samples.unfold(1, self.size, self.shift), lengths)
        values = frames.values + self.dither * frames.normal("dither") if self.dither else frames.values
        with torch.autocast(values.device.type, enabled=False):
            bands, energy = Energies.apply(values, self.window, self.filters, self.preemphasis)
            cepstra = bands.clamp_min(_LOG_FLOOR).log() @ self.cosines
        if self.use_energy:
            cepstra = torch.cat([energy.clamp_min(_LOG_FLOOR).log(), cepstra[:, :, 1:]], dim=2)
        cepstra = cepstra * frames.mask
        return replace(frames, values=cepstra, energy=cepstra[:, :, 0].detach())


def _mel_filters(points: int, count: int, low: float, high: float) -> Tensor:
    """(points / 2 + 1, count) triangles of height 1, straight on the mel scale."""
    mels = torch.log1p(torch.fft.rfftfreq(points, 1 / SAMPLE_RATE, dtype=torch.float64) / 700)
    edges = torch.linspace(math.log1p(low / 700), math.log1p(high / 700), count + 2, dtype=torch.float64)
    return (1 - (mels[:, None] - edges[1:-1]).abs() / (edges[1] - edges[0])).clamp_min(0)


def _cosines(bands: int, count: int, lifter: float) -> Tensor:
    """(bands, count): the orthonormal DCT-II, then the lifter."""
    order = torch.arange(count, dtype=torch.float64)
    basis = torch.cos(math.pi / bands * (torch.arange(bands)[:, None] + 0.5) * order) * math.sqrt(2 / bands)
    basis[:, 0] /= math.sqrt(2)
    return basis * (1 + lifter / 2 * torch.sin(math.pi * order / lifter)) if lifter else basis


def _mirrored(audio: Batch, lead: int, count: int) -> Tensor:
    """`count` samples a row from index `-lead` on, reflected at the utterance's own ends (index -1 is index 0)."""
    index = torch.arange(-lead, count - lead, device=audio.values.device)
    index = index.maximum(-1 - index)
    return audio.values.gather(1, index.minimum(2 * audio.lengths[:, None] - 1 - index).clamp_min_(0))


class Deltas(nn.Module):
    """`add-deltas`: appends `order` derivatives, each filtered straight from the input, whose end frames repeat."""

    def __init__(self, window: int = 3, order: int = 2) -> None:
        super().__init__()
        require(1 <= window <= 99 and 0 <= order <= 9, f"deltas of window {window} and order {order} are not possible")
        self.order, self.reach = order, window * order
        slope = torch.arange(-window, window + 1, dtype=torch.float64)
        taps = [functional.pad(torch.ones(1, 1, dtype=torch.float64), (self.reach, self.reach))]
        for _ in range(order):
            taps.append(functional.conv1d(taps[-1], -slope[None, None] / slope.square().sum(), padding=window))
        self.taps = nn.Buffer(torch.cat(taps).float(), persistent=False)

    def forward(self, features: Batch) -> Batch:
        padded = _clamped(features, self.reach, features.values.shape[1] + 2 * self.reach)
        size = padded.shape[2]
        windows = padded.flatten(1).unfold(1, self.taps.shape[1] * size, size).unflatten(2, (-1, size))
        return features.with_values((self.taps @ windows).flatten(2)).masked()


class SlidingMean(nn.Module):
    """`apply-cmvn-sliding --center=true --norm-vars=false`. A lone frame becomes zero."""

    def __init__(self, window: int = 300) -> None:
        super().__init__()
        self.window = window

    def forward(self, features: Batch) -> Batch:
        values, lengths = features.values, features.lengths[:, None]
        # Running sums stay small, and so exact enough in float32, once the utterance's mean is out.
        values = values - values.sum(dim=1, keepdim=True) / lengths[:, :, None]
        if values.shape[1] > self.window:
            span = lengths.clamp_max(self.window)
            centred = torch.arange(values.shape[1], device=values.device) - self.window // 2
            start = centred.clamp_min(0).minimum(lengths - span)
            sums = functional.pad(values, (0, 0, 1, 0)).cumsum(dim=1)
            values = values - (_take_frames(sums, start + span) - _take_frames(sums, start)) / span[:, :, None]
        return features.with_values(values).masked()


class NoSpeech(NoAnswer, UserError):
    """A recording, or what a defense or an attack left of it, has no frame to keep."""


class VoiceActivity(nn.Module):
    """`compute-vad` and `select-voiced-frames` on the batch's `energy`. Kept frames move to the front.

    The choice is constant for gradients. An utterance with no kept frame is an error, with two exceptions. A training
    crop that falls in a pause is kept whole. While a GPU takes gradients, looking would stall it, so the first frame
    stands in until the result is judged.
    """

    def __init__(
        self,
        energy_threshold: float = 5.5,
        energy_mean_scale: float = 0.5,
        frames_context: int = 0,
        proportion_threshold: float = 0.6,
    ) -> None:
        super().__init__()
        require(frames_context >= 0, f"the voice detector's context must not be negative, got {frames_context}")
        self.threshold, self.mean_scale = energy_threshold, energy_mean_scale
        self.context, self.proportion = frames_context, proportion_threshold

    def forward(self, features: Batch) -> Batch:
        if features.energy is None:
            raise TypeError("voice activity needs the energy that the MFCC stage attaches, but a layer dropped it")
        valid = length_mask(features.lengths, features.energy.shape[1])
        mean = (features.energy * valid).sum(dim=1, keepdim=True) / features.lengths[:, None]
        loud = (features.energy > self.threshold + self.mean_scale * mean) & valid
        kept = (self._nearby(loud) >= self.proportion * self._nearby(valid)) & valid
        if self.training:
            kept |= valid & ~kept.any(dim=1, keepdim=True)
        lengths = kept.sum(dim=1)
        if features.values.is_cpu or not features.values.requires_grad:
            silent = [name for name, count in zip(features.ids, lengths.tolist(), strict=True) if not count]
            if silent:
                raise NoSpeech(
                    f"voice activity detection found no speech in {', '.join(dict.fromkeys(silent))}. "
                    "Remove the recording, or give the model vad=false."
                )
        order = kept.argsort(dim=1, descending=True, stable=True)
        lengths = lengths.clamp_min(1)
        energy = features.energy.gather(1, order) * length_mask(lengths, order.shape[1])
        voiced = replace(features, values=_take_frames(features.values, order), lengths=lengths, energy=energy)
        return voiced.trimmed().masked()

    def _nearby(self, flags: Tensor) -> Tensor:
        return functional.pad(flags, (self.context, self.context)).unfold(1, 2 * self.context + 1, 1).sum(dim=2)
