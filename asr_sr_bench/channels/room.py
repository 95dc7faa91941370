"""Sound that crosses a room, with its level, its delay and some noise left to chance."""

from functools import cache, partial
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
import torch

from asr_sr_bench.audio.pcm import SAMPLE_RATE
from asr_sr_bench.audio.tape import WINDOW, Tape
from asr_sr_bench.audio.variation import at_speed, coloured, random_speed
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Draw, Pool, windowed, with_rows
from asr_sr_bench.channels.convolution import convolved
from asr_sr_bench.channels.noise import NoisyChannel, at_snr
from asr_sr_bench.channels.pools import POOLS, Pools, Sound, read_pools
from asr_sr_bench.channels.responses import LEAD, c50_of, prepared, read_response, rt60_of
from asr_sr_bench.common.hashing import derive_seed
from asr_sr_bench.errors import require

Reverberation = Literal["any", "short", "medium", "long", "very_long"]

_RT60 = {
    "any": (0.0, np.inf),
    "short": (0.0, 0.5),
    "medium": (0.5, 0.8),
    "long": (0.8, 1.5),
    "very_long": (1.5, np.inf),
}
_MOST_SCALE = 1.4  # of a varied room's size
_MOST_NEARNESS = 0.3  # what it adds to the direct sound, where the whole response has a norm of 1
_RINGING = 512  # samples that an equaliser needs to die away
_SIMULATED = 20
_SIMULATED_RT60 = (0.2, 2.0)


@cache
def _simulated(pool: Pool, kind: Reverberation, number: int) -> np.ndarray:
    """A shoebox with random sides, walls and positions, whose measured RT60 is of this kind."""
    import pyroomacoustics

    generator = np.random.default_rng(derive_seed("room", pool, kind, number))
    low, high = np.clip(_RT60[kind], *_SIMULATED_RT60)
    while True:
        rt60 = np.exp(generator.uniform(np.log(low), np.log(high)))
        # Longer echoes come with larger rooms, as in life. That also bounds the number of reflections.
        sides = generator.uniform([3, 4, 2.5], [5, 6, 4]) * max(1.0, rt60 / 0.35)
        absorption, order = pyroomacoustics.inverse_sabine(rt60, sides)
        room = pyroomacoustics.ShoeBox(
            sides, SAMPLE_RATE, materials=pyroomacoustics.Material(absorption), max_order=order
        )
        room.add_source(generator.uniform(0.5, sides - 0.5)).add_microphone(generator.uniform(0.5, sides - 0.5))
        room.compute_rir()
        response = prepared(room.rir[0][0])
        if low <= rt60_of(response) < high:
            return response


class _Setting(NamedTuple):
    """What was left to chance for one row. `delay` is in samples."""

    response: np.ndarray
    gain: float
    delay: int
    snr_db: float


class Room(NoisyChannel):
    """A response from the folder `source`, or a simulated room. The tail is kept, and the clean audio's level.

    Args:
        rt60: short is under 0.5 s, medium to 0.8 s, long to 1.5 s.
        gain_db, delay_ms: the most by which the level moves either way, and by which the sound comes late.
        min_snr_db, max_snr_db: of the noise, from `noise_source` or else white. Without the first there is none.
    """

    def __init__(
        self,
        rt60: Reverberation = "any",
        source: str | None = None,
        gain_db: float = 6.0,
        delay_ms: float = 10.0,
        min_snr_db: float | None = 20.0,
        max_snr_db: float = 40.0,
        noise_source: str | None = None,
    ) -> None:
        require(0 <= gain_db <= 40 and 0 <= delay_ms <= 1000, "gain_db must be from 0 to 40, and delay_ms to 1000")
        require(min_snr_db is None or min_snr_db <= max_snr_db, "min_snr_db must not exceed max_snr_db")
        super().__init__(noise_source)
        self.rt60, self.source, self.gain_db, self.delay_ms = rt60, source, gain_db, delay_ms
        self.min_snr_db, self.max_snr_db, self.noise_source = min_snr_db, max_snr_db, noise_source
        if source is None:
            rooms = {
                pool: [Sound(f"simulated {n}", partial(_simulated, pool, rt60, n)) for n in range(_SIMULATED)]
                for pool in POOLS
            }
            self._pools, self.note = Pools(rooms), "the rooms are simulated, and have no loudspeaker"
            return
        every, (low, high) = read_pools(source, "room", read_response), _RT60[rt60]
        rooms = {pool: [room for room in every[pool] if low <= rt60_of(room.load()) < high] for pool in POOLS}
        self._pools = Pools(rooms, every.paths)
        count, clarity = len(rooms["judge"]), np.median([c50_of(room.load()) for room in rooms["judge"]] or [0])
        self.note = f"convolved with {count} recorded rooms of median C50 {clarity:.1f} dB, with no loudspeaker"

    def forward(self, batch: Batch, draw: Draw) -> Batch:
        rows, settings = [], self._settings(batch, draw)
        for name, row, setting in zip(batch.ids, batch.rows(), settings, strict=True):
            heard = convolved(row, setting.response)
            clean = draw.clean.get(name, row.detach())
            reference = convolved(clean, setting.response) if name in draw.clean else heard.detach()
            level = setting.gain * clean.norm() / reference.norm().clamp_min(1e-12)
            rows.append(torch.nn.functional.pad(level * heard, (setting.delay, 0)))
        heard_all = with_rows(batch, rows)
        if self.min_snr_db is None:
            return heard_all
        snr_db = torch.tensor([[setting.snr_db] for setting in settings], dtype=torch.float64)
        noises = self.noises(batch.reseeded("noise"), heard_all.sizes, draw)
        return at_snr(heard_all, noises, snr_db.to(heard_all.values))

    def along(self, tape: Tape, row: Batch, draw: Draw) -> Tape:
        (setting,) = self._settings(row, draw)
        wet = windowed(tape, lambda window, _: convolved(window, setting.response))
        level = setting.gain * tape.norm() / max(wet.norm(), 1e-12)
        heard = Tape(chain([torch.zeros(setting.delay)], (level * window for window in wet.split(WINDOW))))
        if self.min_snr_db is None:
            return heard
        return self.with_noise_along(heard, row.reseeded("noise"), draw, setting.snr_db)

    def _settings(self, batch: Batch, draw: Draw) -> list[_Setting]:
        settings, least_snr_db = [], self.min_snr_db or 0.0
        for seed, generator in zip(batch.seeds, draw.generators(batch), strict=True):
            loudness, lateness, clarity = generator.random(3).tolist()
            response = self._response(seed, draw, generator)
            gain = 10 ** ((2 * loudness - 1) * self.gain_db / 20)
            delay = round(lateness * self.delay_ms * SAMPLE_RATE / 1000)
            settings.append(_Setting(response, gain, delay, least_snr_db + clarity * (self.max_snr_db - least_snr_db)))
        return settings

    def _response(self, seed: int, draw: Draw, generator: np.random.Generator) -> np.ndarray:
        return draw.pick(self._pools[draw.pool], seed).load()

    def site(self, seed: int, draw: Draw) -> str:
        return draw.pick(self._pools[draw.pool], seed).site

    def fingerprint(self) -> str:
        return self._pools.fingerprint + super().fingerprint()

    def lacks(self, pool: Pool) -> str | None:
        if not self._pools[pool]:
            return f"its source has no room with rt60={self.rt60} for the {pool} pool"
        return super().lacks(pool) if self.min_snr_db is not None else None


class VariedRoom(Room):
    """As `Room`, with each response at a random size, distance and tone, so that a few rooms stand for many."""

    def _response(self, seed: int, draw: Draw, generator: np.random.Generator) -> np.ndarray:
        recorded = np.pad(super()._response(seed, draw, generator), (0, _RINGING))
        resized = at_speed(recorded, random_speed(_MOST_SCALE, generator))
        resized[LEAD] += generator.uniform(0, _MOST_NEARNESS) * np.linalg.norm(resized)
        return coloured(resized, generator)
