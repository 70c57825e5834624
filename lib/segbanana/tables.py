"""Read the tables that people save from spreadsheets, and write ones that a spreadsheet can open safely."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from segbanana.errors import InputError

DELIMITERS = ",;\t"
# After a semicolon or a line break too: where the comma is the decimal sign, a spreadsheet splits cells there.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_SIGNED = re.compile(r"[-+]+|[-+][\d.,]+(e[-+]?\d+)? ?%?", re.IGNORECASE)
_END = "\x00"


@dataclass(frozen=True)
class Row:
    line: int
    cells: tuple[str, ...]
    """One for each column, without spaces around it."""


@dataclass(frozen=True)
class Table:
    path: Path
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    """Without blank rows, and with a repeated row once."""

    def has(self, name: str) -> bool:
        return _key(name) in map(_key, self.columns)

    def column(self, name: str) -> int:
        """Its place in a row's cells. Capitals do not count, and spaces, underscores and hyphens are alike."""
        places = [n for n, column in enumerate(self.columns) if column and _key(column) == _key(name)]
        if not places:
            offered = ", ".join(filter(None, self.columns))
            raise InputError(f'{self.path}: it has no column "{name}". Choose from {offered}.')
        if any(len({row.cells[n] for n in places}) > 1 for row in self.rows):
            raise InputError(f'{self.path}: {len(places)} different columns are called "{name}". Rename all but one.')
        return places[0]


def read_table(path: Path, required: Sequence[str], *, ragged: bool = False) -> Table:
    """The header is the first line that names the `required` columns. `ragged` drops cells that lie beyond it."""
    text = _read_text(path)
    for delimiter in DELIMITERS:  # csv.Sniffer is misled by a title row, and by commas in a table of semicolons
        records = _records(path, text, delimiter)
        start = next((n for n, row in enumerate(records) if {*map(_key, required)} <= {*map(_key, row.cells)}), None)
        if start is not None:
            break
    else:
        raise InputError(f"{path}: its first line must name the columns, among them {' and '.join(required)}.")
    header, *body, last = records[start:] if start < len(records) - 1 else [records[start]] * 2
    if last.cells != (_END,):
        raise InputError(f"{path}: the quotation mark on line {last.line} is never closed. Close or remove it.")
    width, rows = len(header.cells), dict[tuple[str, ...], Row]()
    for row in body:
        if any(row.cells[width:]) and not ragged:
            raise InputError(
                f"{path}: line {row.line} has more cells than the {width} of the header. "
                f"Put quotation marks around any value that holds {delimiter!r}."
            )
        cells = (*row.cells, *[""] * width)[:width]
        if any(cells) and cells != header.cells:
            rows.setdefault(cells, Row(row.line, cells))
    return Table(path, header.cells, tuple(rows.values()))


def csv_bytes(rows: Iterable[Mapping[str, Any]], *, keep_signs: bool = False) -> bytes:
    """With a column for every key of any row. None is an empty cell, and no text can run as a formula.

    `keep_signs` is for cells that were read from someone's table, where -1.5 and ++ are text too.
    """
    rows = list(rows)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    lines = (columns, *(map(row.get, columns) for row in rows))
    csv.writer(text).writerows([_cell(value, keep_signs) for value in line] for line in lines)
    # Excel reads UTF-8 only after a byte order mark.
    return text.getvalue().encode("utf-8-sig", errors="backslashreplace")


def _read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}). Check the path.") from error
    except UnicodeDecodeError:
        text = _END
    if _END in text:
        raise InputError(f'{path}: it is not a CSV table in UTF-8. In a spreadsheet, save it as "CSV UTF-8".')
    return text


def _records(path: Path, text: str, delimiter: str) -> list[Row]:
    """With a last one that marks the end, unless an open quotation mark has swallowed it."""
    reader = csv.reader(io.StringIO(f"{text}\n{_END}", newline=None), delimiter=delimiter, skipinitialspace=True)
    records, line = [], 1
    try:
        for cells in reader:
            records.append(Row(line, tuple(cell.replace("\ufeff", "").replace("\u200b", "").strip() for cell in cells)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}: the cell on line {line} is too long. Look for an open quotation mark.") from error
    return records


def _key(name: str) -> str:
    return " ".join(re.sub("[_-]", " ", name.casefold()).split())


def _cell(value: Any, keep_signs: bool) -> Any:
    if isinstance(value, str):
        return value if keep_signs and _SIGNED.fullmatch(value) else _FORMULA.sub(r"\1'", value)
    # Six decimals, but a small p-value must not become 0.
    return (round(value, 6) if abs(value) >= 1e-4 else float(f"{value:.3g}")) if isinstance(value, float) else value
