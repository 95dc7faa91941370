"""Parts of a report that only one kind of run has, such as ASDF's metrics. All their text is plain text."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from asr_sr_bench.common.files import write_text
from asr_sr_bench.results.chapters.parts import Chapter, Table


@dataclass(frozen=True)
class Section:
    """A chapter as a run folder stores it.

    Attributes:
        tables: rows by caption. A row maps each column's heading to its value, formatted for reading.
        figures: PNG files by caption, relative to the run folder.
    """

    title: str
    text: str = ""
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    figures: dict[str, str] = field(default_factory=dict)

    def chapter(self, name: str = "") -> Chapter:
        """Its text and its tables."""
        tables = [Table(f"{self.title} {caption}", caption, rows) for caption, rows in self.tables.items()]
        return Chapter(name, self.title, self.text, tables)


def write_sections(out: Path, sections: Sequence[Section]) -> None:
    write_text(out / "store" / "sections.json", json.dumps([asdict(section) for section in sections]))


def read_sections(out: Path) -> list[Section]:
    path = out / "store" / "sections.json"
    return [Section(**entry) for entry in json.loads(path.read_bytes())] if path.exists() else []
