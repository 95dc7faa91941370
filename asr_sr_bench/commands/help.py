"""The --help text, drawn from the schema and the shipped configs so that it needs no heavy import."""

from asr_sr_bench.options.schema import CommonOptions
from asr_sr_bench.plugins.components import config_texts

_SHARED_ATTACK_PARAMETERS = """\
Every attack also takes eot_draws. Gradient attacks take surrogate (declared, identity or features),
and gradient=nes with nes_samples and nes_sigma.
"""


def help_text(schema: type[CommonOptions]) -> str:
    command = schema.command
    parts = [
        f"Usage: {command}.py [preset=NAME] [config=FILE] [option=value ...]\n"
        'Nested options are written with dots (data.root=DIR) and lists in brackets ("attacks=[fgsm,pgd]").\n',
        "Options, with their defaults:\n" + "".join(f"  {line}\n" for line in schema.help_lines()),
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
