"""Tables in the terminal."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print cells as plain text, with None blank and floats at four digits."""
    table = Table(box=None, title=Text(title), title_justify="left")
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if c is None else f"{c:.4g}" if isinstance(c, float) else str(c)) for c in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)
