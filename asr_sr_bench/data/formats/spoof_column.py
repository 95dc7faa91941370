"""Which rows of a manifest are spoofs, and of what kind."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from asr_sr_bench.data.labels import BONAFIDE, CLIP_KEYS, SPOOF
from asr_sr_bench.data.manifest_rows import Row
from asr_sr_bench.data.table import column_key, whole_number
from asr_sr_bench.data.text import tidy
from asr_sr_bench.data.utterance import Utterance
from asr_sr_bench.errors import UserError

_KEY_COLUMNS = ("label", "key", "cmlabel")
_KIND_COLUMNS = ("attack", "attackid", "attacklabel", "systemid")
_SURE_KEYS = {BONAFIDE, "bona-fide", SPOOF}
_NO_SPOOF = ("", "-", "none", "no", "false", "0")
_ANY_SPOOF = ("yes", "true")
_UNKNOWN = ("n/a", "na", "nan", "null", "?")


def with_keys_as_spoofs(rows: list[Row], taken: Collection[str]) -> list[Row]:
    """The rows with a `spoof` cell, where a column such as In-the-Wild's `label` says bona fide or spoof.

    The columns in `taken` are those that the user has named for other fields.
    """
    if any("spoof" in row.cells for row in rows):
        return rows
    for column in _KEY_COLUMNS:
        words = [_cell(row, (column,)).lower() for row in rows]
        keys = list(map(CLIP_KEYS.get, words))
        is_of_keys = sum(map(bool, keys)) > len(rows) / 2 or not _SURE_KEYS.isdisjoint(words)
        if is_of_keys and column not in map(column_key, taken):
            return [_with_key(row, column, key) for row, key in zip(rows, keys, strict=True)]
    return rows


def _cell(row: Row, columns: Sequence[str]) -> str:
    """The cell of the first of these columns that the row has, even if it was taken for the speaker."""
    cells = {column_key(name): cell for name, cell in row.others} | {row.headings.get("speaker"): row["speaker"]}
    return next((cells[column] for column in columns if column in cells), "")


def _with_key(row: Row, column: str, key: str | None) -> Row:
    if key is None:
        raise UserError(f'{row.where}: the {column} is "{_cell(row, (column,))}". Write bonafide or spoof.')
    kind = _cell(row, _KIND_COLUMNS).strip("-")
    cells = row.cells | {"spoof": kind if key == SPOOF and kind else key}
    if row.headings.get("speaker") == column:
        cells["speaker"] = ""
    return replace(row, cells=cells)


def with_spoofs(utterances: list[Utterance], rows: Sequence[Row]) -> list[Utterance]:
    """The utterance of each row, with the kind of spoof that the row gives, if the manifest has that column."""
    if not any("spoof" in row.cells for row in rows):
        return utterances
    is_flag = {whole_number(row["spoof"]) for row in rows} <= {"", "0", "1"}
    spellings: dict[str, str] = {}
    marked = []
    for utterance, row in zip(utterances, rows, strict=True):
        kind = _kind(row, is_flag)
        if kind:
            kind = spellings.setdefault(kind.casefold(), kind)
        marked.append(utterance.labelled(kind))
    return marked


def _kind(row: Row, is_flag: bool) -> str | None:
    """`is_flag` says that the column holds only 0 and 1, and so names no kinds."""
    cell = whole_number(tidy(row["spoof"]))
    word = cell.lower().rstrip(".")
    if word in _UNKNOWN:
        raise UserError(f'{row.where}: the spoof is "{cell}". Write bonafide, or the kind of attack.')
    if word in _NO_SPOOF or CLIP_KEYS.get(word) == BONAFIDE:
        return None
    return SPOOF if is_flag or word in _ANY_SPOOF or word in CLIP_KEYS else cell
