"""A gate's outcome as JUnit XML, and as a summary in Markdown."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from asr_sr_bench.common.files import write_text
from asr_sr_bench.report.markup import markdown_text, one_line
from asr_sr_bench.results.checks import Check, Gate
from asr_sr_bench.results.paths import ShortPaths
from asr_sr_bench.results.run import Run
from asr_sr_bench.results.wording import CLEAN, condition_of, in_points, system_name, system_of

XML, MARKDOWN = "gate.xml", "gate.md"
_MOST_DESCRIBED = 10
_JUNIT_ELEMENTS = {"failed": "failure", "cannot tell": "error"}
_TABLE_HEAD = """\
A change is that of the errors, in points, with its 95% interval. The last column estimates the least rise of that \
figure alone that would have failed the gate.

| Of | Figure | Before | Now | Change | Outcome | Would have caught |
| --- | --- | ---: | ---: | ---: | --- | ---: |"""


def remove_gate_files(out: Path) -> None:
    """Delete an earlier gate's files, so that its pass is never taken for this run's."""
    for name in (XML, MARKDOWN):
        (out / name).unlink(missing_ok=True)


def write_gate_files(gate: Gate, run: Run) -> Gate:
    """Write both files, and return the gate with its summary. They are to be posted, so their paths are short."""
    short = ShortPaths(run)
    write_text(run.out / XML, _junit(gate, short))
    summary = _summary(replace(gate, checks=_in_words(gate, run)), short)
    write_text(run.out / MARKDOWN, summary)
    return replace(gate, summary=summary)


def _in_words(gate: Gate, run: Run) -> list[Check]:
    """The checks, each with its system and its condition in the place of its cell's name."""
    results = {result.cell.name: result for result in run.results}
    has_tasks = len({result.cell.task for result in run.results}) > 1
    checks = []
    for check in gate.checks:
        if result := results.get(check.cell):
            system = system_name(result) if has_tasks else system_of(result.cell)
            check = replace(check, cell=f"{system}, {CLEAN if check.side == 'clean' else condition_of(result)}")
        checks.append(check)
    return checks


def _junit(gate: Gate, short: ShortPaths) -> str:
    counts = Counter(check.outcome for check in gate.checks)
    root = ElementTree.Element("testsuites")
    totals = {"tests": len(gate.checks), "failures": counts["failed"], "errors": counts["cannot tell"]}
    suite = ElementTree.SubElement(root, "testsuite", {k: str(v) for k, v in totals.items()}, name="asr-sr-bench")
    for check in gate.checks:
        cell, name, finding = (one_line(short(text)) for text in (check.cell, check.name, check.finding))
        case = ElementTree.SubElement(suite, "testcase", classname=cell, name=name)
        if check.outcome != "passed":
            problem = ElementTree.SubElement(case, _JUNIT_ELEMENTS[check.outcome], message=finding)
            problem.text = "\n".join(one_line(short(line)) for line in check.clip_lines)
        elif check.comparison:
            seen = _seen(check.comparison.least_seen)
            ElementTree.SubElement(case, "system-out").text = f"{finding}; would have caught {seen}"
        else:
            ElementTree.SubElement(case, "system-out").text = finding
    return ElementTree.tostring(root, "unicode", xml_declaration=False)


def _summary(gate: Gate, short: ShortPaths) -> str:
    deciding = gate.deciding
    passed = f"passed: all {len(gate.checks)} checks"
    if blind := sum(check.is_blind for check in gate.checks):
        passed = f"passed: {len(gate.checks) - blind} checks, with too few clips to tell for {blind} more"
    heading = {
        "passed": passed,
        "failed": f"failed: {len(deciding)} of {len(gate.checks)} checks",
        "cannot tell": "cannot tell whether this model is good enough",
    }[gate.outcome]
    described = [check for check in deciding if check.outcome != "passed" or not check.figure]  # the table has the rest
    parts = [f"## The gate {heading}"]
    if gate.passed and gate.reach:
        parts.append(f"**{markdown_text(gate.reach)}** More clips make it sharper.")
    parts += [_described(check, short) for check in described[:_MOST_DESCRIBED]]
    if len(described) > _MOST_DESCRIBED:
        parts.append(f"{len(described) - _MOST_DESCRIBED} more are in {XML}.")
    parts += map(markdown_text, gate.notes)
    tests = [check.comparison for check in gate.checks if check.comparison]
    remarks = list(dict.fromkeys(test.remark for test in tests if test.remark))
    if tests:
        parts.append("\n".join([_TABLE_HEAD, *(_row(check, remarks, short) for check in gate.checks if check.figure)]))
    parts += [f"Note {number}: {remark}" for number, remark in enumerate(remarks, start=1)]
    return "\n\n".join(parts) + "\n"


def _described(check: Check, short: ShortPaths) -> str:
    clips = "".join(f"\n- Clip {markdown_text(short(line))}" for line in check.clip_lines)
    subject, cell, finding = (markdown_text(short(text)) for text in (check.subject, check.cell, check.finding))
    return f"**{check.label}: {subject}**, for {cell}: {finding}.{clips}"


def _row(check: Check, remarks: list[str], short: ShortPaths) -> str:
    figure, comparison = check.figure, check.comparison
    assert figure and comparison
    note = f" (note {remarks.index(comparison.remark) + 1})" if comparison.remark else ""
    cells = [
        short(check.cell),
        figure.title,
        f"{figure.value(comparison.before):.1%}",
        f"{figure.value(comparison.after):.1%}",
        in_points(comparison.rise),
        ("too few to tell" if check.is_blind else check.outcome) + note,
        _seen(comparison.least_seen) if check.outcome == "passed" else "",
    ]
    return f"| {' | '.join(map(markdown_text, cells))} |"


def _seen(least: float | None) -> str:
    return "nothing" if least is None else f"{100 * least:+.1f} points"
