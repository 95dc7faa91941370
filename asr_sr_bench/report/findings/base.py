"""What a finding holds."""

from dataclasses import dataclass, field

from asr_sr_bench.report.charts import HeatMap, Plot
from asr_sr_bench.report.tables import Table


@dataclass(frozen=True)
class Finding:
    """Attributes:
    tables: none if the run has nothing to say on this.
    details: tables that are too long for a terminal.
    conclusion: in plain sentences.
    """

    title: str
    text: str
    tables: list[Table]
    charts: list[Plot | HeatMap] = field(default_factory=list)
    details: list[Table] = field(default_factory=list)
    conclusion: list[str] = field(default_factory=list)
