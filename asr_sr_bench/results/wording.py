"""Plain words for systems, conditions, attackers and figures."""

from collections.abc import Iterable

from asr_sr_bench.measures import Measure
from asr_sr_bench.results.cell import NO_CHANNEL, Cell
from asr_sr_bench.results.grouping import MODES, UNDEFENDED, attacked
from asr_sr_bench.results.rates import Estimate
from asr_sr_bench.results.summary import CellResult

CLEAN, SPOOFED = "on clean audio", "when spoofed"
KNOWLEDGE = {
    "nothing": "random noise",
    "decisions": "an attacker who sees only its answers",
    "scores": "an attacker who sees its scores",
    "gradients": "an attacker who has the model",
}
"""By what an attack needs, the least first."""
_CHANNELS = {
    "noise": "in noise",
    "white_noise": "in white noise",
    "varied_noise": "in varied noise",
    "babble": "among other talkers",
    "crosstalk": "beside another talker",
    "room": "in a room",
    "varied_room": "in a varied room",
    "telephone": "on the telephone",
    "packet_loss": "with lost packets",
    "clipping": "with clipping",
    "echo": "with an echo",
    "quiet": "at a gain of {gain_db:g} dB",
    "gain": "on audio amplified {factor:g} times",
    "no_speech": "on audio without speech",
    "pause": "beside a pause",
}


def percent(share: float) -> str:
    """A share in percent, with the digits that tables show.

    >>> percent(0.9417), percent(0.4)
    ('94.2%', '40%')
    """
    return f"{share:.1%}".replace(".0%", "%")


def counted(count: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "clip"), counted(2000, "trial")
    ('1 clip', '2,000 trials')
    """
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def with_errors(words: str, errors: int) -> str:
    """A figure, with how many results it leaves out if it leaves out any."""
    return f"{words} ({counted(errors, 'error')})" if errors else words


def in_points(rise: Estimate) -> str:
    """A change of a rate, with its interval if it has one.

    >>> in_points(Estimate(0.25, -0.01, 0.51, n=12)), in_points(Estimate(0.0, None, None, n=1))
    ('+25.0 (-1.0 to +51.0)', '+0.0')
    """
    if rise.low is None or rise.high is None:
        return f"{100 * rise.value:+.1f}"
    return f"{100 * rise.value:+.1f} ({100 * rise.low:+.1f} to {100 * rise.high:+.1f})"


def listed(words: Iterable[str], most: int = 4) -> str:
    """Several things in one phrase, each once.

    >>> listed(["a", "b", "a", "c"]), listed(["a", "b", "c", "d"], most=2)
    ('a, b and c', 'a, b and 2 more')
    """
    shown = list(dict.fromkeys(words))
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def capital(words: str) -> str:
    return words[:1].upper() + words[1:]


def does(measure: Measure, figure: Estimate) -> str:
    """What a system does, as in "rejects 94% of true speakers"."""
    words = measure.phrase.format(percent(figure.value))
    return f"{words}, counting those that it adds" if figure.value > 1 else words


def evidence(figure: Estimate, item: str) -> str:
    """What a figure rests on, as in "88% to 97%, from 212 trials"."""
    if figure.low is None or figure.high is None:
        return f"from {counted(figure.n, item)}"
    return f"likely {percent(figure.low)} to {percent(figure.high)}, from {counted(figure.n, item)}"


def system_of(cell: Cell) -> str:
    """The model with its defense, and its seed if there are several."""
    words = [cell.label("model")]
    if cell.defense != UNDEFENDED:
        words.append(f"with {cell.label('defense')}")
    if "seed" in cell.swept:
        words.append(f"at seed {cell.params['seed']}")
    return " ".join(words)


def system_name(result: CellResult) -> str:
    """The system with its task, as a caption."""
    return f"{system_of(result.cell)}, task {result.cell.task}"


def attack_in_mode(cell: Cell) -> str:
    return f"{cell.label('attack')} ({MODES.get(cell.mode, cell.mode)})"


def parts_met(result: CellResult) -> list[str]:
    """The attack and the channel that changed a cell's audio, by their names."""
    parts = [attack_in_mode(result.cell)] if attacked(result) else []
    if result.cell.channel != NO_CHANNEL:
        parts.append(f"channel {result.cell.label('channel')}")
    return parts


def channel_of(cell: Cell) -> str:
    """Where the audio is heard, as in "in noise at 10 dB"."""
    if cell.channel == NO_CHANNEL:
        return CLEAN
    prefix, template = f"channel.{cell.channel}.", _CHANNELS.get(cell.channel, "")
    try:
        words = template.format_map({name.removeprefix(prefix): value for name, value in cell.params.items()})
    except (KeyError, TypeError, ValueError):  # a user's own class under one of our names
        words = template = ""
    words = words or f"under the channel {cell.channel}"
    level = f"channel.{cell.channel}.snr_db"
    if level in cell.params:
        words += f" at {cell.params[level]:g} dB"
    swept = [name for name in cell.swept if name.startswith("channel.") and name != level]
    swept = [name for name in swept if f"{{{name.removeprefix(prefix)}:" not in template]
    settings = [f"{name.rpartition('.')[2]} {cell.params[name]}" for name in swept]
    if settings:
        words += f" ({', '.join(settings)})"
    return words


def knowledge_of(cell: Cell) -> str:
    """What its attack needs of the system: a key of `KNOWLEDGE`."""
    return "nothing" if cell.attack == "random" else cell.traits.access


def condition_of(result: CellResult) -> str:
    """Its channel, and who attacks and how, as in "against an attacker who has the model (pgd, ε = 0.002)"."""
    cell = result.cell
    if cell.traits.generated:
        return f"in tests that {cell.label('attack')} generates"
    if not attacked(result) or cell.traits.transformation:
        return channel_of(cell)
    attacker = KNOWLEDGE[knowledge_of(cell)]
    if cell.crafted_on:
        attacker = "an attacker who has another model"
    elif cell.mode == "non_adaptive" and not cell.traits.direct and knowledge_of(cell) != "nothing":
        attacker += f" but does not know of the {'channel' if cell.defense == UNDEFENDED else 'defense'}"
    words = f"against {attacker} ({cell.label('attack')}, {cell.traits.budget or 'no budget'})"
    return words if cell.channel == NO_CHANNEL else f"{channel_of(cell)} {words}"
