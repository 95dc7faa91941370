"""The errors that are shown without a traceback."""


class UserError(ValueError):
    """A mistake that the user can mend. The message names the item, what was found and the way out."""


def require(condition: object, message: str) -> None:
    """Raise a `UserError` with `message` unless `condition` holds."""
    if not condition:
        raise UserError(message)
