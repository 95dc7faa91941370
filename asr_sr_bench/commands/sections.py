"""The base of every group of options."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Listed = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    """Unknown names are refused, and text is converted to each option's declared type."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=())
