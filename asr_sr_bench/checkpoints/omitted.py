"""The parameters that earlier releases left out of what they stored, with the values that were meant.

Up to release 9a8f266, a checkpoint, a fine-tuned model or a cell named these only where they had another value.
Readers fill them in from here, so a change of today's defaults never changes what an old file means.
"""

from typing import Any

OF_MODELS: dict[str, dict[str, Any]] = {
    "audionet": {"noise_floor": 0.0},
    "harmonic": {"window": "hann", "knee": 2.0, "members": 1, "level": None},
    "whisper": {"timestamps": False, "first_token_ban": True, "no_speech_threshold": None, "padding": "audio"},
}
"""By the model's type."""

OF_ATTACKS: dict[str, Any] = {"momentum": 0.0, "shrink": 0.0}
"""By the parameter's name, since a cell does not say of which type its attack is."""
