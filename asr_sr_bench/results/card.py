"""An audit in one page: its findings by heading, what they hold for, what to do next, and what was not tested."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from asr_sr_bench.measures import FAR, FRR, Measure
from asr_sr_bench.measures.spoofing import BPCER
from asr_sr_bench.results.before_after import Change, before_and_after, told
from asr_sr_bench.results.findings.advice import AUDIO_VARIABLE, FOLDER_VARIABLE, Adviser
from asr_sr_bench.results.findings.finding import OF_CLEAN_AUDIO, Finding
from asr_sr_bench.results.findings.opening import opening
from asr_sr_bench.results.findings.systems import FEW_ITEMS
from asr_sr_bench.results.grouping import attacked, group, targeted
from asr_sr_bench.results.paths import corpus_roots, with_short_paths
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.wording import KNOWLEDGE, capital, counted, does, knowledge_of, listed, percent, system_of

_HEADINGS = {
    "clean": "Clean audio",
    "condition": "Everyday conditions",
    "attack": "Attacks, by what the attacker knows",
    "spoof": "Spoofs",
    "group": "Groups, on clean audio",
    "certificate": "Certificate",
}
_AT_A_THRESHOLD = (FRR, FAR, BPCER)
_MOST_COMMANDS = 3
_DETECTOR = "To keep spoofs out, try a detector in front: defenses=aasist defense.aasist.source=AASIST.pth."
_NO_REQUIREMENTS = "No requirements were stated (gate.require), so this card does not say whether to ship it."


@dataclass(frozen=True)
class Step:
    """Something to do next, with the command that does it if there is one."""

    text: str
    command: str | None = None


@dataclass(frozen=True)
class Card:
    """One system's findings for people who will read no more than a page.

    Attributes:
        requirements: whether those that were stated are met.
        about: the date, the corpus, the model and its threshold, by their names.
        parts: findings by heading, the worst first under each.
        terms: the measures that it shows, each of which it explains.
        playable: the ids of the weaknesses that the report has a clip of. None if there is no report to link to.
        operating_point: of a verifier, its threshold and its errors there on clean audio. It leads the card.
        changes: before and after, if the audit had a baseline.
    """

    system: str
    summary: list[str]
    requirements: str
    about: dict[str, str]
    parts: dict[str, list[Finding]]
    next_steps: list[Step]
    not_tested: list[str]
    terms: list[Measure]
    playable: frozenset[str] | None = None
    operating_point: str = ""
    changes: Sequence[Change] = ()

    @property
    def opening(self) -> list[str]:
        """Its first lines, up to the requirements."""
        summary = self.summary
        if self.operating_point:
            repeats = {each.brief for each in self.parts[_HEADINGS["clean"]] if each.measure in _AT_A_THRESHOLD}
            summary = [self.operating_point, *(sentence for sentence in summary if sentence not in repeats)]
        return [*told(self.changes), *summary]


def make_card(run: Run) -> Card:
    """The card of an audit. It is for others to read, so it holds no recording and no path of this machine.

    Example:
        print(make_card(load_run("runs/audit")).summary)
    """
    corpus = _corpus(run)
    run = with_short_paths(run, relative=True)
    by_kind = group(run.findings, lambda finding: finding.kind)
    parts = {heading: _by_condition(by_kind[kind]) for kind, heading in _HEADINGS.items() if kind in by_kind}
    measures = (finding.measure for findings in parts.values() for finding in findings if finding.measure)
    return Card(
        system_of(run.results[0].cell),
        opening(run.findings),
        run.gate.sentence if run.gate else _NO_REQUIREMENTS,
        {"Date": date.today().isoformat(), "Corpus": corpus, **_model(run)},
        parts,
        list(_next_steps(run)),
        list(_not_tested(run)),
        list(dict.fromkeys(measures)),
        _playable(run) if (run.out / "report.html").exists() else None,
        _operating_point(run, by_kind.get("clean", [])),
        before_and_after(run),
    )


def _by_condition(findings: Sequence[Finding]) -> list[Finding]:
    """Those of one condition side by side, where the worst of them stood."""
    return [finding for own in group(findings, lambda each: each.condition).values() for finding in own]


def _corpus(run: Run) -> str:
    cell = run.results[0].cell
    speakers = {about.get("speaker") for about in cell.about.values()} - {None}
    count = run.results[0].row.get("trials") or len(cell.items)
    size = counted(count, cell.declared.item)
    if speakers and count <= len(cell.items):  # the cell knows the speakers of only those trials that have a record
        size += f" of {counted(len(speakers), 'speaker')}"
    return ", ".join([*sorted(root.name for root in corpus_roots(run.out, [cell])), size])


def _model(run: Run) -> dict[str, str]:
    """What it was made from, and where it accepts a speaker."""
    first = run.results[0]
    cell, terms = first.cell, first.cell.traits.terms or {}
    named = [cell.params.get(f"model.{cell.model}.{name}") for name in ("source", "name", "version")]
    about = {"Model": ", ".join(dict.fromkeys(str(each) for each in (cell.model, *named) if each))}
    if "threshold" in first.row:
        how = "set where false accepts equal false rejects"
        if calibration_clips := cell.params.get("model.calibration_clips"):
            how = f"set on {counted(calibration_clips, 'bona fide clip')}"
        elif terms.get("enrollment.threshold") is not None or BPCER in cell.declared.shown:
            how = "as given"
        elif terms.get("enrollment.far"):
            how = f"set to accept {percent(terms['enrollment.far'])} of imposters"
        about["Threshold"] = f"{first.row['threshold']:.3g}, {how}"
    return about


def _operating_point(run: Run, clean: Sequence[Finding]) -> str:
    first = run.results[0]
    errors = [does(each.measure, each.estimate) for each in clean if each.measure in _AT_A_THRESHOLD and each.estimate]
    if "threshold" not in first.row or not errors:
        return ""
    return f"At its threshold of {first.row['threshold']:.3g}, on clean audio, {clean[0].system} {listed(errors)}."


def _playable(run: Run) -> frozenset[str]:
    records = {result.cell.name: result.by_item for result in run.results}

    def has_audio(finding: Finding) -> bool:
        column = "source" if finding.kind in OF_CLEAN_AUDIO else "audio"
        return any(records[finding.cell][item].get(column) for item in finding.items)

    return frozenset(finding.id for finding in run.findings if finding.is_weakness and has_audio(finding))


def _next_steps(run: Run) -> Iterator[Step]:
    findings, adviser = run.findings, Adviser.of(run.out)
    steps = [Step(_purpose(own[0]), command) for command, own in group(findings, lambda f: f.advice).items() if command]
    unfinished = next((finding for finding in findings if finding.kind == "unfinished"), None)
    steps.sort(key=lambda step: not unfinished or step.command != unfinished.advice)
    cure = list(_hardening(run, adviser)) if adviser and not unfinished else []
    is_spoofed = any(finding.kind == "spoof" and finding.is_weakness for finding in findings)
    if is_spoofed and FAR in run.results[0].cell.declared.shown and not unfinished:
        cure.insert(0, Step(_DETECTOR))
    steps = [*cure, *steps[:_MOST_COMMANDS]]
    sizes = [(f.estimate.n, f.is_sure) for f in findings if f.estimate and f.is_weakness]
    thin = [size for size, is_sure in sizes if size < FEW_ITEMS or not is_sure]
    if thin:
        fewest = counted(min(thin), run.results[0].cell.declared.item)
        text = f"Some weaknesses rest on as few as {fewest}. A longer audit tests more, if the corpus has them."
        steps.append(Step(text, adviser.longer_audit() if adviser else None))
    yield from steps
    if any(FOLDER_VARIABLE in (step.command or "") for step in steps):
        yield Step(f"Run these where the audit was started, with {FOLDER_VARIABLE} set to the folder of this card.")
    yield from _without_commands(run)


def _hardening(run: Run, adviser: Adviser) -> Iterator[Step]:
    cells = {result.cell.name: result.cell for result in run.results}
    weak = [cells[each.cell] for each in run.findings if each.is_weakness and each.kind in ("condition", "attack")]
    if command := adviser.hardening(weak):
        yield Step(
            f"Harden it. Set {AUDIO_VARIABLE} to a folder of other speakers' audio, which needs no transcripts. "
            "The new model is kept only if it is better.",
            command,
        )
        yield Step(
            "Then audit the result on these same clips, for a card of before and after.", adviser.audit_hardened()
        )


def _purpose(finding: Finding) -> str:
    if finding.kind == "unfinished":
        cause = f" ({finding.caveats[0][:200]})" if finding.caveats else ""
        return f"Mend what failed {finding.condition}{cause}, and run the audit again."
    claim = f"It {'is' if finding.is_sure else 'may be'} weak {finding.condition}."
    if finding.kind == "attack":
        return f"{claim} Find out how quiet that attack can be and still work."
    return f"{claim} Try milder and harsher forms of that, to see where it begins."


def _without_commands(run: Run) -> Iterator[Step]:
    for finding in run.findings:
        if finding.kind == "group" and finding.is_weakness:
            yield Step(f"Look into why it has clearly more errors {finding.condition}.")
    tried = {knowledge_of(r.cell) for r in run.results if r.has_figures and r.cell.traits.budget}
    if tried == {"nothing"}:
        yield Step(
            "Within a budget only random noise was tried, which proves little. Use crafted_on= with a like model."
        )
    elif tried and not any(f.kind == "attack" and f.is_weakness and not f.is_loud for f in run.findings):
        yield Step("An audit's attacks are brief, so that they did little proves little. Give them more steps.")


def _not_tested(run: Run) -> Iterator[str]:
    met = {knowledge_of(result.cell) for result in run.results if attacked(result)}
    unmet = [attacker for level, attacker in KNOWLEDGE.items() if level not in met]
    no_time = [reason for reason in run.left_out if "audit.minutes" in reason]
    if unmet:
        why = "no such attack was asked for, or none applies"
        if no_time:
            why = "there was no time, or no such attack applies"
        yield f"{capital(listed(unmet))}: {why}"
    yield from map(capital, no_time)
    kinds = {finding.kind for finding in run.findings}
    if "group" not in kinds:
        yield "Gaps between groups: the corpus names no gender, and group_by= names no other column"
    has_spoofs_part = "spoof" in kinds or any(reason.startswith("spoofs") for reason in no_time)
    if "threshold" in run.results[0].row and not has_spoofs_part:
        yield "Spoofs, which need task=trials or task=spoof"
    if "certificate" not in kinds:
        yield "A certificate, which needs a smoothed speaker model. Without one, a stronger attack may do more"
    others = ["real playback"]
    if not any(map(targeted, run.results)):
        others.append("targeted attacks")
    if not any(result.cell.crafted_on for result in run.results):
        others.append("transfer from other models")
    yield capital(listed([*others, "audio unlike this corpus"]))
