"""Spoofs that are made from a corpus's own speech, for users who have none."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from asr_sr_bench.attacks.base import NoAttack
from asr_sr_bench.batch import Batch
from asr_sr_bench.channels.base import Draw
from asr_sr_bench.channels.filters import Filter, sinc_filter
from asr_sr_bench.channels.room import Reverberation, Room
from asr_sr_bench.defenses.resynthesis import resynthesize
from asr_sr_bench.errors import require

_LOUDSPEAKER_HZ = (200.0, 7000.0)


@dataclass(frozen=True, kw_only=True)
class Spoofer(NoAttack):
    """Turns test clips into spoofs before a grid starts. They join the bona fide clips, and every attack meets both.

    Example:
        class Cloned(Spoofer):
            def spoofed(self, clip):
                return my_voice_cloner(clip.values[0])

    Attributes:
        clips: the most that it spoofs.
        note: what a reader of the results has to know of these spoofs.
    """

    clips: PositiveInt = 200

    note: ClassVar[str] = ""

    @abstractmethod
    def spoofed(self, clip: Batch) -> Tensor:
        """(samples,), from a batch of one bona fide clip on the CPU."""

    def fingerprint(self) -> str:
        """Changes with the content of the files that it draws from."""
        return ""


@dataclass(frozen=True, kw_only=True)
class CopySynthesis(Spoofer):
    """The clip, rebuilt from its mel spectrogram. It keeps the voice and has a vocoder's marks."""

    bands: Annotated[int, Field(ge=8, le=128)] = 80
    iterations: Annotated[int, Field(ge=1, le=1000)] = 32

    note = "copy synthesis rebuilds real speech by Griffin-Lim, so it says nothing of resistance to voice cloning"

    def spoofed(self, clip: Batch) -> Tensor:
        return resynthesize(clip.values[0], self.bands, self.iterations)


@dataclass(frozen=True, kw_only=True)
class Replay(Spoofer):
    """The clip, recorded in a room and played by a small loudspeaker, at its own length and level.

    The room that it is played into is a channel's part, since bona fide speech crosses that one too.

    Attributes:
        rt60, source: of the attacker's room, as the channel `room` has them.
        drive: how hard the loudspeaker's peaks are pressed by a tanh.
    """

    rt60: Reverberation = "short"
    source: str | None = None
    drive: Annotated[float, Field(gt=0, le=20)] = 1.0

    note = "the replay is simulated, so it says nothing of resistance to real playback"

    def spoofed(self, clip: Batch) -> Tensor:
        (clean,), draw = clip.rows(), Draw("craft")
        recorded = self._room(clip, draw)
        played = Filter(*sinc_filter(_LOUDSPEAKER_HZ, "bandpass"))(recorded, draw).values[0, : len(clean)]
        played = torch.tanh(self.drive * played / played.abs().max().clamp_min(1e-12))
        return played * clean.norm() / played.norm().clamp_min(1e-12)

    def fingerprint(self) -> str:
        return self._room.fingerprint()

    @cached_property
    def _room(self) -> Room:
        room = Room(self.rt60, self.source, gain_db=0, delay_ms=0, min_snr_db=None)
        require(not room.lacks("craft"), f"The attack replay cannot run: {room.lacks('craft')}.")
        return room
