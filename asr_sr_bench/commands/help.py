"""The --help text, drawn from the shipped configs so that it needs no heavy import."""

import textwrap

from asr_sr_bench.plugins.components import config_texts, default_texts

_SHARED_ATTACK_PARAMETERS = """\
Every attack also takes eot_draws. Gradient attacks take surrogate (declared, identity or features),
and gradient=nes with nes_samples and nes_sigma.
"""


def help_text(command: str) -> str:
    parts = [
        f"Usage: {command}.py [preset=NAME] [config=FILE] [option=value ...]\n"
        'Nested options are written with dots (data.root=DIR) and lists in brackets ("attacks=[fgsm,pgd]").\n',
        "Options, with their defaults:\n" + textwrap.indent("".join(default_texts(command)), "  "),
    ]
    for kind in ("model", "attack", "defense", "channel", *(["voice"] if command == "bench" else [])):
        parts.append(f"{kind.capitalize()}s, with the parameters that {kind}.NAME.PARAMETER sets:")
        parts.append("".join(_entry(name, text, parameters=True) for name, text in config_texts(kind).items()))
    presets = config_texts("preset", command)
    parts += [_SHARED_ATTACK_PARAMETERS, "Presets:", "".join(_entry(name, text) for name, text in presets.items())]
    return "\n".join(parts)


def _entry(name: str, text: str, parameters: bool = False) -> str:
    description, *lines = text.splitlines()
    shown = [line for line in lines if parameters and not line.startswith("type:")]
    return f"  {name}: {description.lstrip('# ')}\n" + "".join(f"      {line}\n" for line in shown)
