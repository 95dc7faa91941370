"""How an option is declared: with its type, range, default and meaning, in a section that lists it for --help."""

import json
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt

Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Share = Annotated[float, Field(ge=0, lt=1)]
Names = Annotated[list[str], Listed]
NamesOrAll = Annotated[Names, AfterValidator(lambda names: [] if names == ["all"] else names)]
Paths = Annotated[list[Path], Listed]
Modes = Annotated[list[Literal["non_adaptive", "adaptive", "transfer"]], Listed]
Seeds = NonNegativeInt | Annotated[list[NonNegativeInt], Field(min_length=1, max_length=100)]
Components = dict[str, dict[str, Any]]


def option(default: Any, meaning: str, **limits: Any) -> Any:
    """A field with its meaning, as a phrase that stands alone. `limits` are pydantic's, such as `le=100`."""
    return Field(default, description=meaning, **limits)


class Section(BaseModel):
    """A group of options. Unknown names are refused, and text is converted to each option's declared type."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=(), coerce_numbers_to_str=True
    )

    @classmethod
    def help_lines(cls) -> list[str]:
        """Its options in the form of a config file, with a command's own ahead of those that both commands have.

        >>> class Search(Section):
        ...     steps: int = option(10, "the number of steps")
        >>> Search.help_lines()
        ['steps: 10  # the number of steps']
        """
        lines = []
        for name in dict.fromkeys([*cls.__annotations__, *cls.model_fields]):
            field = cls.model_fields[name]
            comment = f"  # {field.description}"
            if isinstance(field.default, Section):
                lines += [f"{name}:{comment}", *(f"  {line}" for line in field.default.help_lines())]
            else:
                default = json.dumps(field.default, default=str).replace('"', "")
                lines.append(f"{name}: {default}{comment}")
        return lines

    def changed(self, *names: str) -> list[str]:
        """Those of these options, by their dotted names, that have neither their default nor the value `none`."""
        defaults = type(self)()
        return [name for name in names if attrgetter(name)(self) not in (attrgetter(name)(defaults), ["none"])]

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
