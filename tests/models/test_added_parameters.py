"""A parameter that a released component has gained leaves its stored results valid."""

from dataclasses import dataclass

import pytest

from asr_sr_bench.components import Added, specs
from asr_sr_bench.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Grown:
    steps: int = 3
    momentum: Added[float] = 0.0


def grown(**given):
    return specs("attack", "grown", {"type": f"{__name__}:Grown", **given})


def test_it_is_in_the_parameters_and_the_key_only_away_from_its_default():
    (plain,), (stated,), (moved,) = grown(), grown(momentum="0"), grown(momentum="0.5")
    assert plain.params == stated.params == {"steps": 3}
    assert moved.params == {"steps": 3, "momentum": 0.5}
    assert plain.identity == stated.identity != moved.identity
    assert (plain.build().momentum, moved.build().momentum) == (0, 0.5)
    with pytest.raises(UserError, match="valid number"):
        grown(momentum="high")


def test_a_sweep_shows_every_value_and_shares_the_defaults_key():
    still, moved = grown(momentum=[0, 0.5])
    assert (still.params["momentum"], moved.params["momentum"]) == (0, 0.5)
    assert still.identity == grown()[0].identity


def test_wav2vec2_has_its_released_identity():
    assert specs("model", "wav2vec2")[0].identity == ["wav2vec2", {"source": "facebook/wav2vec2-base-960h"}, 1]
