"""Print docs/api.md, from the docstrings of the names that `asr_sr_bench` exports.

scripts/run scripts/api_reference.py > docs/api.md
"""

import inspect
import re
import textwrap
from typing import Any

import asr_sr_bench
from asr_sr_bench import api

NAMES = ("evaluate", "train", "load_run", "Run", "Embedder", "Classifier", "Transcriber", "UserError")
_MEMBERS = {"Run": ("cells", "utterances", "groups", "listen")}


def reference() -> str:
    assert set(NAMES) == set(asr_sr_bench.__all__)
    parts = ["# Python reference", "<!-- Made by scripts/api_reference.py. Edit the docstrings. -->", _markdown(api)]
    for name in NAMES:
        thing = getattr(api, name)
        parts += [f"## `{name}{'' if name in ('Run', 'UserError') else _signature(thing)}`", _markdown(thing)]
        for member in _MEMBERS.get(name, ()):
            parts += [f"### `{name}.{member}{_signature(getattr(thing, member))}`", _markdown(getattr(thing, member))]
    return "\n\n".join(parts) + "\n"


def _signature(thing: Any) -> str:
    if not callable(thing):
        return ""
    given = [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in given]))


def _markdown(thing: Any) -> str:
    return "\n\n".join(_block(block) for block in (inspect.getdoc(thing) or "").split("\n\n"))


def _block(block: str) -> str:
    heading, _, body = block.partition("\n")
    if block.startswith(">>>"):
        return f"```pycon\n{block}\n```"
    if heading not in ("Args:", "Raises:"):
        return block
    lead = "Raises " if heading == "Raises:" else ""
    return re.sub(r"^(\w+):", rf"- {lead}`\1`:", textwrap.dedent(body), flags=re.MULTILINE).replace("\n    ", "\n  ")


if __name__ == "__main__":
    print(reference(), end="")
