"""CSV tables in and out."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, repeat
from pathlib import Path
from types import SimpleNamespace

from muntin.files.atomic import replacing
from muntin.files.errors import InputError, require

HEADER_WITHIN = 20
SEPARATORS = ",;\t|"


def read_table(path: Path, columns: Sequence[str]) -> Iterator[list[str]]:
    """The named columns of each row that has a value in one of them."""
    rows = ([record[column] for column in columns] for record in read_records(path, columns))
    return filter(any, rows)


def read_records(path: Path, columns: Sequence[str], aliases: Mapping[str, str] = {}) -> Iterator[dict[str, str]]:
    """Each row that is not empty, as trimmed text by `plain_name` of its column.

    The header is the first line that holds all of `columns`, which also settles the separator. `aliases` gives other
    names for a column, which count where the header lacks the proper one.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as lines:
            for line in islice(lines, HEADER_WITHIN):
                for separator in SEPARATORS:
                    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                    given = [plain_name(cell) for cell in cells]
                    header = [name if aliases.get(name, name) in given else aliases[name] for name in given]
                    if set(columns) <= set(header):
                        for name in {*columns, *aliases.values()}:
                            twins = [cell for cell, meant in zip(cells, header, strict=True) if meant == name]
                            require(len(twins) < 2, f"{path}: more than one column could be {name}: {twins}")
                        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
                            values = [_from_text(cell.strip()) for cell in row]
                            if any(values):
                                yield dict(zip(header, chain(values, repeat("")), strict=False))
                        return
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path}: not a UTF-8 CSV file ({error}); save it as 'CSV UTF-8'") from None
    raise InputError(f"{path}: no header with the columns {', '.join(columns)} in the first {HEADER_WITHIN} lines")


def plain_name(text: str) -> str:
    """A name as it is compared: in lower case, with underscores between its words."""
    return re.sub(r"(?<=\w)[\s-]+(?=\w)", "_", text.strip().lower())


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.writelines(table_lines(chain([header], rows)))


def table_lines(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Each row as `write_table` writes it."""
    writer = csv.writer(SimpleNamespace(write=str))  # It returns what `write` does.
    return (writer.writerow([_as_text(cell) for cell in row]) for row in rows)


def path_cell(path: Path | str) -> str:
    """A relative path that stays both text and a working path in a spreadsheet."""
    text = path if isinstance(path, str) else path.as_posix()
    return f"./{text}" if _is_formula(text) else text


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))


def _as_text(cell: object) -> object:
    return f"'{cell}" if _is_formula(cell) else cell


def _from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell
