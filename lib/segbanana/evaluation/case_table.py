"""Look cases up in a table that has a `case` column."""

import unicodedata
from collections.abc import Iterable

from segbanana.errors import InputError
from segbanana.imaging.io import split_ending
from segbanana.tables import Table


def column_by_case(table: Table, column: str, cases: Iterable[str]) -> dict[str, str]:
    """The cell of each of `cases` that is listed, by its name or its file's. Raises InputError if two rows differ."""
    ids, cells = {_composed(case): case for case in cases}, dict[str, str]()
    name_at, cell_at = table.column("case"), table.column(column)
    for row in table.rows:
        name, cell = _composed(row.cells[name_at]), _composed(row.cells[cell_at])
        if (case := ids.get(name) or ids.get(split_ending(name)[0])) is None:
            continue
        if cell and cells.get(case) not in (None, "", cell):
            raise InputError(
                f"{table.path}, line {row.line}: the {column} of {case} is both {cells[case]} and {cell}. Keep one."
            )
        cells[case] = cell or cells.get(case, "")
    return cells


def _composed(text: str) -> str:
    """macOS spells the accents in file names apart from their letters."""
    return unicodedata.normalize("NFC", text)
