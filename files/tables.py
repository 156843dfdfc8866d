"""CSV tables in and out."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from muntin.files.atomic import replacing
from muntin.files.errors import InputError

HEADER_WITHIN = 20


def read_table(path: Path, columns: Sequence[str]) -> Iterator[list[str]]:
    """The named columns of each row, as trimmed text.

    The header is the first line that holds all of `columns` (given in lower case), which also settles the separator.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as lines:
            for line in islice(lines, HEADER_WITHIN):
                for separator in ",;\t|":
                    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                    header = [cell.strip().lower().replace(" ", "_") for cell in cells]
                    if set(columns) <= set(header):
                        places = [header.index(column) for column in columns]
                        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
                            values = [row[place].strip() if place < len(row) else "" for place in places]
                            if any(values):
                                yield values
                        return
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path}: not a UTF-8 CSV file ({error})") from None
    raise InputError(f"{path}: no header with the columns {', '.join(columns)} in the first {HEADER_WITHIN} lines")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([_as_text(cell) for cell in header])
        writer.writerows([_as_text(cell) for cell in row] for row in rows)


def path_cell(path: Path) -> str:
    """A relative path that stays both text and a working path in a spreadsheet."""
    return f"./{path.as_posix()}" if _is_formula(path.as_posix()) else path.as_posix()


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))


def _as_text(cell: object) -> object:
    return f"'{cell}" if _is_formula(cell) else cell
