"""Checking a search's parameters against the ranges and choices that their annotations give."""

from dataclasses import fields
from functools import cache
from typing import Annotated, Any, Literal, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from asr_sr_bench.errors import UserError


def check_parameters(search: Any) -> None:
    """Refuse a dataclass's field that breaks its `Annotated` range or `Literal` choices. Others are left alone."""
    for field in fields(search):
        if get_origin(field.type) in (Annotated, Literal):
            value = getattr(search, field.name)
            try:
                _adapter(field).validate_python(value)
            except ValidationError as error:
                wanted = error.errors()[0]["msg"].removeprefix("Input ")
                raise UserError(f"{field.name} {wanted}, got {value!r}") from None


@cache
def _adapter(field: Any) -> TypeAdapter[Any]:
    return TypeAdapter(field.type, config=ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True))
