"""Added sound: noise, and other people talking."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from asr_sr_bench.audio.io import AudioError, read_audio, read_microphone
from asr_sr_bench.audio.pcm import PEAK, clip
from asr_sr_bench.audio.tape import WINDOW, Tape
from asr_sr_bench.audio.variation import at_speed, coloured, random_speed, samples_to_play
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Channel, Draw, Pool
from asr_sr_bench.channels.pools import POOLS, Pools, Sound, read_pools
from asr_sr_bench.data.synthetic import talker
from asr_sr_bench.errors import UserError, require

_TRIES = 20
_AUDIBLE = 0.05  # of a recording's own level: a stretch below it is a pause, which has no SNR
_CLIPPING_ROUNDS = 8
_MOST_A_ROUND = 1.25
_MOST_SPEED = 1.4
_SYNTHETIC_TALKERS: dict[Pool, range] = {"judge": range(12, 18), "craft": range(18, 24)}


def _require_snr(snr_db: float) -> None:
    require(-40 <= snr_db <= 100, f"snr_db must be from -40 to 100, got {snr_db}")


def at_snr(batch: Batch, sounds: Sequence[np.ndarray], snr_db: Tensor | float) -> Batch:
    """Each row plus its sound. Where full scale would cut some of that off, the rest is made louder."""
    noise = np.zeros(batch.values.shape, np.float32)
    for row, sound in zip(noise, sounds, strict=True):
        row[: len(sound)] = sound
    added, speech = torch.from_numpy(noise).to(batch.values), batch.values.detach()
    wanted = _norm(speech) * 10 ** (-snr_db / 20)
    added *= wanted / _norm(added).clamp_min(1e-12)
    if not speech.is_cpu or _peak(speech) + _peak(added) > PEAK:
        for _ in range(_CLIPPING_ROUNDS):
            cut = (speech + added).abs().amax(dim=1, keepdim=True) > PEAK
            if cut.is_cpu and not cut.any():
                break
            short = wanted / _norm(clip(speech + added) - clip(speech)).clamp_min(1e-12)
            added *= torch.where(cut, short.clamp(max=_MOST_A_ROUND), 1.0)
    return batch.with_values(batch.values + added)


def at_snr_along(tape: Tape, sound: Callable[[int, Draw], np.ndarray], draw: Draw, snr_db: float) -> Tape:
    """As `at_snr`, for a recording. The sound has one level throughout, so it goes on in the pauses.

    `sound` gives so many samples for one window's draw.
    """
    sizes = [min(WINDOW, len(tape) - start) for start in range(0, len(tape), WINDOW)]
    noise = Tape(torch.from_numpy(sound(size, replace(draw, window=n))) for n, size in enumerate(sizes))

    def mixed(gain: float) -> Iterator[tuple[Tensor, Tensor]]:
        for speech, added in zip(tape.split(WINDOW), noise.split(WINDOW), strict=True):
            yield speech, speech + gain * added

    wanted = tape.norm() * 10 ** (-snr_db / 20)
    gain = wanted / max(noise.norm(), 1e-12)
    for _ in range(_CLIPPING_ROUNDS):
        if all(_peak(mix) <= PEAK for _, mix in mixed(gain)):
            break
        stored = math.hypot(*(float((clip(mix) - clip(speech)).double().norm()) for speech, mix in mixed(gain)))
        gain *= min(wanted / max(stored, 1e-12), _MOST_A_ROUND)
    return Tape(mix for _, mix in mixed(gain))


def _norm(rows: Tensor) -> Tensor:
    """In float64, since a sum in float32 would depend on the padded width."""
    return torch.linalg.vector_norm(rows, dim=1, keepdim=True, dtype=torch.float64).to(rows.dtype)


def _peak(rows: Tensor) -> float:
    low, high = rows.aminmax()
    return max(-float(low), float(high))


def _stretch_of(sound: np.ndarray, length: int, generator: np.random.Generator) -> np.ndarray:
    """From a random place, looped as needed. `sound` has an RMS of 1."""
    starts = [*generator.integers(len(sound), size=_TRIES), None]
    for start in starts:
        first = np.abs(sound).argmax() if start is None else start
        part = sound[first : first + length]
        if len(part) < length:
            part = np.concatenate([part, np.resize(sound, length - len(part))])
        if part @ part > _AUDIBLE**2 * length:
            break
    return part


def _unit_level(name: Path, samples: np.ndarray) -> np.ndarray:
    level = float(np.sqrt(np.square(samples).mean()))
    if level == 0:
        raise AudioError(name, "is silent, so it cannot be mixed in at any SNR")
    return samples / level


def _read_noise(path: Path) -> np.ndarray:
    return _unit_level(path, read_microphone(path).numpy())


def _read_speech(path: Path) -> np.ndarray:
    return _unit_level(path, read_audio(path).numpy())


class NoisyChannel(Channel):
    """A channel that uses noise: stretches of the recordings in the folder `source`, or white noise without one."""

    randomized = True
    version = 2

    def __init__(self, source: str | None) -> None:
        super().__init__()
        self._noises = read_pools(source, "noise", _read_noise) if source else None
        self.note = "recorded noise" if source else "synthetic white noise"

    def noises(self, batch: Batch, sizes: Sequence[int], draw: Draw) -> list[np.ndarray]:
        """One for each row, of these numbers of samples."""
        rows = zip(sizes, batch.seeds, draw.generators(batch), strict=True)
        if self._noises is None:
            return [_white(size, generator) for size, _, generator in rows]
        pool = self._noises[draw.pool]
        return [_stretch_of(draw.pick(pool, seed).load(), size, generator) for size, seed, generator in rows]

    def with_noise_along(self, tape: Tape, row: Batch, draw: Draw, snr_db: float) -> Tape:
        """A recording plus one noise, of which each window gets another stretch."""
        return at_snr_along(tape, lambda size, own: self.noises(row, [size], own)[0], draw, snr_db)

    def fingerprint(self) -> str:
        return self._noises.fingerprint if self._noises else ""

    def lacks(self, pool: Pool) -> str | None:
        if self._noises and not self._noises[pool]:
            return f"its source has no noise for the {pool} pool; give at least two recordings"
        return None


def _white(size: int, generator: np.random.Generator) -> np.ndarray:
    """Through PyTorch's CPU generator, which is several times as fast as NumPy's."""
    return torch.randn(size, generator=torch.Generator().manual_seed(int(generator.integers(2**63)))).numpy()


class Noise(NoisyChannel):
    """A recording from the folder `source`, or white noise, `snr_db` below the speech."""

    def __init__(self, snr_db: float = 10.0, source: str | None = None) -> None:
        _require_snr(snr_db)
        super().__init__(source)
        self.snr_db, self.source = snr_db, source

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        return at_snr(batch, self.noises(batch, batch.sizes, draw), self.snr_db)

    def along(self, tape: Tape, row: Batch, draw: Draw) -> Tape:
        return self.with_noise_along(tape, row, draw, self.snr_db)


class VariedNoise(Noise):
    """As `Noise`, with each stretch at a random speed and tone, so that a training cannot learn the noises by heart."""

    def __init__(self, snr_db: float = 10.0, source: str | None = None) -> None:
        super().__init__(snr_db, source)
        self.note = "recorded noise at varied speeds and tones" if source else "synthetic coloured noise"

    def noises(self, batch: Batch, sizes: Sequence[int], draw: Draw) -> list[np.ndarray]:
        generators = draw.generators(batch.reseeded("variation"))
        speeds = [random_speed(_MOST_SPEED if self.source else 1, generator) for generator in generators]
        stretches = super().noises(batch, list(map(samples_to_play, sizes, speeds)), draw)
        rows = zip(stretches, sizes, speeds, generators, strict=True)
        return [coloured(at_speed(stretch, speed)[:size], generator) for stretch, size, speed, generator in rows]


@cache
def _synthetic_talker(number: int) -> np.ndarray:
    return _unit_level(Path(), talker(number).numpy())


class Babble(Channel):
    """Other people at equal levels: from `source`, which has a folder a speaker, or else synthetic voices.

    None of them has the name of the utterance's own speaker, or of an enrolled one.
    """

    randomized = True

    def __init__(self, snr_db: float = 10.0, talkers: int = 6, source: str | None = None) -> None:
        super().__init__()
        _require_snr(snr_db)
        require(talkers >= 1, f"talkers must be at least 1, got {talkers}")
        self.snr_db, self.talkers, self.source = snr_db, talkers, source
        self.note = "recorded talkers" if source else "the talkers are synthetic voices"
        synthetic = {
            pool: [Sound(f"synthetic {number}", partial(_synthetic_talker, number)) for number in numbers]
            for pool, numbers in _SYNTHETIC_TALKERS.items()
        }
        self._pools = read_pools(source, "speech", _read_speech) if source else Pools(synthetic)
        self._speakers: Mapping[str, str | None] = {}
        self._enrolled: frozenset[str] = frozenset()

    def meet(self, speakers: Mapping[str, str | None], enrolled: Collection[str]) -> None:
        self._speakers = {**self._speakers, **speakers}
        self._enrolled |= {sound.site for pool in POOLS for sound in self._pools[pool]} & set(enrolled)

    def _sites(self, pool: Pool, own: Collection[str | None]) -> list[str]:
        return sorted({sound.site for sound in self._pools[pool]} - self._enrolled - set(own))

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        return at_snr(batch, self._crowds(batch, batch.sizes, draw), self.snr_db)

    def along(self, tape: Tape, row: Batch, draw: Draw) -> Tape:
        """Each window has other talkers, at the same power."""
        return at_snr_along(tape, lambda size, own: self._crowds(row, [size], own)[0] * size**0.5, draw, self.snr_db)

    def _crowds(self, batch: Batch, sizes: Sequence[int], draw: Draw) -> list[np.ndarray]:
        """One for each row, of these numbers of samples. Each talker has an energy of 1."""
        crowds = []
        for name, size, generator in zip(batch.ids, sizes, draw.generators(batch), strict=True):
            sites = self._sites(draw.pool, [self._speakers.get(name)])
            if len(sites) < self.talkers:
                raise UserError(f"babble needs {self.talkers} talkers, but its {draw.pool} pool has {len(sites)}.")
            voices = []
            for site in generator.choice(sites, self.talkers, replace=False):
                sounds = [sound for sound in self._pools[draw.pool] if sound.site == site]
                voices.append(_stretch_of(sounds[generator.integers(len(sounds))].load(), size, generator))
            crowds.append(np.sum([voice / np.linalg.norm(voice) for voice in voices], axis=0))
        return crowds

    def fingerprint(self) -> str:
        return self._pools.fingerprint + ",".join(sorted(self._enrolled))

    def lacks(self, pool: Pool) -> str | None:
        sites = self._sites(pool, ())
        count = len(sites) - bool(set(sites) & set(self._speakers.values()))
        if count >= self.talkers:
            return None
        return f"it needs {self.talkers} talkers who are neither tested nor enrolled, and its {pool} pool has {count}"
