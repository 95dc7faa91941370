"""A gate's outcome as JUnit XML, and as a short summary in Markdown."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from asr_sr_bench.files import write_text
from asr_sr_bench.records import Record
from asr_sr_bench.report.markup import markdown_text, one_line
from asr_sr_bench.results.gate import Check, Gate

XML, MARKDOWN = "gate.xml", "gate.md"
_MOST_FAILURES = 10
_LONGEST_TEXT = 160


def remove_gate_files(out: Path) -> None:
    """So that an earlier pass is never taken for this run's."""
    for name in (XML, MARKDOWN):
        (out / name).unlink(missing_ok=True)


def write_gate_files(gate: Gate, out: Path) -> Gate:
    """Returns it with its summary."""
    failed = [check for check in gate.checks if not check.passed]
    suite = ElementTree.Element(
        "testsuite", name="asr-sr-bench", tests=str(len(gate.checks)), failures=str(len(failed)), errors="0"
    )
    for check in gate.checks:
        case = ElementTree.SubElement(suite, "testcase", classname=one_line(check.cell), name=one_line(check.name))
        if check.passed:
            ElementTree.SubElement(case, "system-out").text = one_line(check.finding)
        else:
            failure = ElementTree.SubElement(case, "failure", message=one_line(check.finding))
            failure.text = "\n".join(one_line(_clip(*pair)) for pair in check.clips)
    root = ElementTree.Element("testsuites")
    root.append(suite)
    write_text(out / XML, ElementTree.tostring(root, "unicode", xml_declaration=False))
    heading = (
        f"failed: {len(failed)} of {len(gate.checks)} checks" if failed else f"passed: all {len(gate.checks)} checks"
    )
    parts = [f"## The gate {heading}", *map(_described, failed[:_MOST_FAILURES]), *map(markdown_text, gate.notes)]
    parts += [f"{len(failed) - _MOST_FAILURES} more are in {XML}."] * (len(failed) > _MOST_FAILURES)
    summary = "\n\n".join(parts) + "\n"
    write_text(out / MARKDOWN, summary)
    return replace(gate, summary=summary)


def _described(check: Check) -> str:
    clips = "".join(f"\n- Clip {markdown_text(_clip(*pair))}" for pair in check.clips)
    name, cell, finding = map(markdown_text, (check.name, check.cell, check.finding))
    return f"**Not met: {name}**, for {cell}: {finding}.{clips}"


def _clip(before: Record | None, now: Record) -> str:
    def quoted(text: object) -> str:
        return f"“{str(text)[:_LONGEST_TEXT]}”"

    if "error" in now:
        return f"{now['id']}: {now['error'][:_LONGEST_TEXT]}"
    earlier = f", was {quoted(before.get('prediction'))}" if before else ""
    where = now.get("audio") or now.get("source")
    return f"{now['id']} ({where}): should be {quoted(now.get('label'))}{earlier}, is {quoted(now.get('prediction'))}"
