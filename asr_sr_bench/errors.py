"""The errors that are reported without a traceback."""


class UserError(ValueError):
    """A mistake that the user can mend. The message names the item, what was found and the way out.

    >>> asb.evaluate(model, clips, attacks="pdg")
    Traceback (most recent call last):
    asr_sr_bench.errors.UserError: Unknown attack "pdg". Did you mean "pgd"?
    """


class NoGain(UserError):
    """A training's guard found the result no better than the original, so there is no new model."""


class NoAnswer(Exception):
    """A system gives no decision on some clip. That is recorded as an error, and never as an attack's success."""


class NotFinite(NoAnswer, FloatingPointError):
    """Some part of a system gave NaN or an infinity."""


def require(condition: object, message: str) -> None:
    """Raise a `UserError` with `message` unless `condition` holds."""
    if not condition:
        raise UserError(message)
