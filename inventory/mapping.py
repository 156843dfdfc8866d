"""Which of a table's columns means what."""

import json
from dataclasses import dataclass, field

import pandas as pd

from muntin.files.errors import InputError
from muntin.inventory.config import Source
from muntin.inventory.places import NAMES, place_columns
from muntin.inventory.tables.cells import as_text
from muntin.inventory.vocabulary import ATTRIBUTES, split_unit, squash


@dataclass
class Mapping:
    """Attributes' columns and units, and what the user must still decide, as lines for the config."""

    columns: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    questions: dict[str, list[str]] = field(default_factory=dict)

    def ask(self, section: str, line: str) -> None:
        self.questions.setdefault(section, []).append(line)

    def lines(self) -> list[str]:
        sections = (
            [f"    {section}:", *(f"      {line}" for line in lines)] if section else [f"    {line}" for line in lines]
            for section, lines in self.questions.items()
        )
        return [line for section in sections for line in section]

    def __str__(self) -> str:
        units = {key: f" in {unit}" for key, unit in self.units.items()}
        return "\n".join(
            f"  {key:17}<- {column}{units.get(key, '')}"
            for key, column in self.columns.items()
            if key not in ("lon", "lat") or "geometry" not in self.columns
        )


def listed(table: pd.DataFrame) -> str:
    return ", ".join(table.columns[:60])


def find_column(table: pd.DataFrame, name: str, where: str) -> str:
    """The column of that name, in any letter case and spacing."""
    found = [name] if name in table else [column for column in table if squash(column) == squash(name)]
    if len(found) != 1:
        raise InputError(f"{where}: {'more than one' if found else 'no'} column {name}; it has {listed(table)}")
    return str(found[0])


def map_columns(table: pd.DataFrame, source: Source, where: str) -> Mapping:
    given = {key: column and find_column(table, column, where) for key, column in source.columns.items()}
    places = place_columns(table, given, where, "add to its entry: columns: {{{key}: {column}}}")
    mapping, taken = Mapping(), {*given.values(), *places.values()}
    free = [column for column in table if column not in taken and table[column].notna().any()]
    for key, attribute in ATTRIBUTES.items():
        column = given.get(key)
        if key not in given and key not in source.every_row:
            bare = {column: split_unit(column, attribute) for column in free}
            # "Living" and "building" are areas only beside a unit.
            names = {
                column: name
                for column, (name, unit) in bare.items()
                if unit or name not in ("living", "building", "bldg", "footprint")
            }
            sure = [column for name in attribute.names.split() for column in names if names[column] == name]
            found = (
                sure[:1]
                if key == "id"
                else sure + [column for column in names if names[column] in attribute.maybe.split()]
            )
            if key == "address" and len(found) > 1:  # With and without the town.
                found = [found[0]] if len({_street_part(table[column]) for column in found}) == 1 else found
            column = found[0] if found else None
            if len(found) > 1 or (found and not sure):
                others = "".join(f"{_quoted(other)}, or " for other in found[1:])
                mapping.ask("columns", f"{key}: {_quoted(found[0])}  # or {others}null for none")
        if column:
            mapping.columns[key] = column
        if column and attribute.units:
            own = next(iter(attribute.units)) if "muntin_format" in table and column == key else None
            if unit := source.units.get(key) or split_unit(column, attribute)[1] or own:
                mapping.units[key] = unit
            else:
                mapping.ask(
                    "units", f"{key}: ?  # {' or '.join(attribute.units)}; {column} is like {_example(table[column])}"
                )
    mapping.columns |= {key: places[key] for key in NAMES if key in places}
    return mapping


def _street_part(cells: pd.Series) -> tuple[str, ...]:
    return tuple(as_text(cells.head(50)).fillna("").str.partition(",")[0].str.lower())


def _example(cells: pd.Series) -> str:
    return ", ".join(cell[:9] for cell in as_text(cells).dropna().head(3))


def _quoted(name: str) -> str:
    return name if name.isidentifier() else json.dumps(name, ensure_ascii=False)
