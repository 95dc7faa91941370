"""Which exported audio a grid's cells stand for, and the matching of returned transcripts with it."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from asr_sr_bench.data.transcripts import exported_id, read_transcripts
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError
from asr_sr_bench.models.transcripts import Transcripts
from asr_sr_bench.pipeline.scenario import Scenario
from asr_sr_bench.studies.artifacts import item_key
from asr_sr_bench.studies.grid.axes import Line
from asr_sr_bench.studies.grid.cells import GridCell

_NAMED = 10


@dataclass(frozen=True, eq=False)
class Condition:
    """Clean audio, or one draw of one channel.

    Attributes:
        title: for messages.
        number: of the scenario's draw.
        ids: the exported id of each utterance that is heard in it, by the utterance's own.
    """

    title: str
    scenario: Scenario
    number: int
    ids: dict[str, str]

    @property
    def crossed(self) -> Hashable:
        """What a batch of its audio says of itself."""
        return self.scenario.crossing(self.number) if self.scenario.channel else None


def conditions(planned: GridCell) -> Iterator[Condition]:
    """All that a cell's model hears. That includes the clean audio, with which every channel is compared."""
    scenario, line = planned.scenario, planned.line
    utterances = [utterance for utterance in planned.subject.utterances if item_key(utterance) in planned.cell.items]
    yield Condition("clean", Scenario(), 0, _ids(utterances, None))
    if line is None:
        return
    for number in range(scenario.channel_draws):
        title, draw = line.mix.name, None
        if line.chain.randomized:
            title, draw = f"{title}, draw {number + 1}", [scenario.aim.seed, number]
        yield Condition(title, scenario, number, _ids(utterances, [_made_of(line), draw]))


def _ids(utterances: Sequence[Utterance], condition: object) -> dict[str, str]:
    return {utterance.id: exported_id(utterance, condition) for utterance in utterances}


def _made_of(line: Line) -> list[object]:
    """All that decides a channel's audio. A folder of noises counts by its content, since it may move meanwhile."""
    parts: list[object] = []
    for spec, channel in zip(line.mix.specs, line.chain.channels, strict=True):
        content = channel.fingerprint()
        params = {name: value for name, value in spec.params.items() if not (content and name.endswith("source"))}
        parts.append([replace(spec, params=params).identity, content])
    return parts


def match_transcripts(cells: Sequence[GridCell]) -> Iterator[str]:
    """Give each model of stored transcripts the answers for its cells, and yield what the user has to know of them."""
    by_model: dict[Transcripts, list[GridCell]] = {}
    for planned in cells:
        model = planned.subject.loaded.model
        if isinstance(model, Transcripts) and not planned.spec.options.export:
            by_model.setdefault(model, []).append(planned)
    for model, own in by_model.items():
        yield from _match(model, own)


def _match(model: Transcripts, cells: Sequence[GridCell]) -> Iterator[str]:
    name, source = cells[0].subject.name, model.source
    if source is None:
        raise UserError(f"Name the transcripts that came back for an export: model.{name}.source=FILE, or a folder.")
    model.returned, wanted = read_transcripts(source), {}
    for condition in (condition for planned in cells for condition in conditions(planned)):
        for utterance, exported in condition.ids.items():
            model.exported[utterance, condition.crossed] = exported
            wanted[exported] = f"{exported} ({utterance}, {condition.title})"
    missing = [described for exported, described in wanted.items() if exported not in model.returned]
    unknown = [exported for exported in model.returned if exported not in wanted]
    empty = [wanted[exported] for exported, own in model.returned.items() if exported in wanted and not own.answer]
    lacks = f"{source} has no transcript for {len(missing)} of the {len(wanted)} clips: {_some(missing)}."
    extra = f"{source} has ids that are not among this run's clips ({len(unknown)} in all): {_some(unknown)}."
    way_out = f"set model.{name}.partial=true to leave them out as errors, so that the run ends with status 1"
    if missing and unknown and (not model.partial or len(missing) == len(wanted)):
        raise UserError(
            f"{lacks}\n{extra}\nGive the options that made the export, above all data.root, limit, seed, channels with "
            f"their parameters, and channel_draws. If they are the same, get the rest, or {way_out}."
        )
    if missing and not model.partial:
        raise UserError(f"{lacks}\nGet the rest, or {way_out}.")
    if len(empty) == len(wanted) - len(missing) and any(utterance.text for utterance in cells[0].subject.utterances):
        raise UserError(f"{source} has no word for any clip. Give the file that the vendor has filled in.")
    yield f'The model "{name}" is stored transcripts, so it has no speed and cannot be attacked.'
    if missing:
        yield f"Warning: {lacks} No figure counts them, which flatters a vendor who dropped the hard ones."
    if unknown:
        yield f"Warning: {extra} They are not scored."
    if empty:
        yield f"{len(empty)} transcripts are empty, and count as no word heard: {_some(empty)}."


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
