"""Results of store format 1 that are wrong. They are flagged when read, and the same command recomputes them."""

from asr_sr_bench.common.records import Record
from asr_sr_bench.results.cell import Cell


def erratum(cell: Cell, record: Record) -> str | None:
    """Why a record of format 1 is wrong, if it is."""
    if record.get("success") is None or cell.traits.transformation:
        return None
    survived = record["success"] < 1 and not record.get("changed")
    attacked = cell.traits.budget or cell.traits.unbounded
    if record.get("eer"):
        return "the EER and its threshold were read off the nearest target score, and not interpolated"
    if survived and record.get("dead_gradients") == 1:
        return "the attack got no gradient, and that counted as surviving it"
    if survived and attacked and cell.params.get("max_queries") and record.get("queries") == 0:
        return "max_queries allowed no step, and that counted as surviving the attack"
    if survived and attacked and record.get("l0") == 0 and any(name.endswith(".command") for name in cell.params):
        return "the attack may have taken the command's empty answers for failures of its own"
    return None
