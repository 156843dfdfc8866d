"""What the text in a table's cells means."""

import numpy as np
import pandas as pd

from muntin.files.errors import require

UNKNOWN = ["", "na", "n/a", "n.a.", "nan", "null", "unknown", "?", "-", "--", "."]
ERROR = r"#[a-z/0]+[!?]?"
NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
FORMULA = r"[=+\-@\t\r]"
TOTAL = r"((grand |sub)?totals?|sum|summe|gesamt|average|mean|count)\W*"
SPACES = " \u00a0\u202f'"


def _grouped(mark: str) -> str:
    return rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+"


def _decimal(point: str, mark: str) -> str:
    return rf"([+-]?\d*|{_grouped(mark + SPACES)})[{point}]\d+([eE][+-]?\d+)?"


def is_text(values: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(values)


def is_whole(values: pd.Series) -> bool:
    """Whether these are floats with no decimals, which are better written as integers."""
    return bool(values.dtype == float and (values.dropna() % 1 == 0).all())


def as_text(values: pd.Series) -> pd.Series:
    """Trimmed text, missing where the cell says that it is unknown. A whole number has no decimals."""
    text = values.astype("str").str.strip()
    if not is_text(values):
        text = text.str.removesuffix(".0")
    lower = text.str.lower()
    return text.mask(lower.isin(UNKNOWN) | lower.str.fullmatch(ERROR))


def as_numbers(values: pd.Series) -> pd.Series:
    """Floats, missing where the cell is no number. Thousands may be marked, and money may have its sign."""
    if not is_text(values):
        numbers = values.astype(float)
    else:
        text = values.astype("str").str.strip(" \t$€£\u00a0")
        if (odd := ~text.str.fullmatch(NUMBER) & text.notna()).any():  # Wide digits, and other ways to write a minus.
            plain = (
                text[odd].str.normalize("NFKC").str.replace(r"^\((.*)\)$|^([^-]*)-$|^[−–](.*)", r"-\1\2\3", regex=True)
            )
            text = text.mask(odd, plain)
        marked = text.str.fullmatch(_grouped("," + SPACES) + r"(\.\d*)?")
        if marked.any():
            text = text.mask(marked, text.str.replace(f"[,{SPACES}]", "", regex=True))
        numbers = text.where(text.str.fullmatch(NUMBER)).astype("float64[pyarrow]").astype(float)
    return numbers.where(np.isfinite(numbers))


def holds_numbers(values: pd.Series, share: float = 1.0) -> bool:
    """Whether this share of a column's known cells are numbers. ZIP codes with leading zeros are not."""
    if not is_text(values):
        return not pd.api.types.is_bool_dtype(values)
    text = as_text(values).dropna()
    return len(text) > 0 and as_numbers(text).notna().mean() >= share and not text.str.match(r"0\d").any()


def with_decimal_points(table: pd.DataFrame, commas_group: bool, where: str) -> pd.DataFrame:
    """A table of text with decimal commas turned into points.

    A column's own numbers settle what a comma is, or else the whole table's do. Failing that, 1,234 is over a thousand
    if `commas_group`, and is otherwise refused.
    """
    votes = {}
    for name, cells in table.items():
        some = cells.dropna().str.strip(" $€£\u00a0")
        some = some.iloc[:: len(some) // 20_000 + 1]
        if some.str.fullmatch(rf"[-+.,eE\d{SPACES}]+").sum() > as_text(some).count() / 2:
            commas, points = (
                some.str.fullmatch(_decimal(point, mark)) & ~some.str.fullmatch(_grouped(point))
                | some.str.fullmatch(_grouped(mark) + rf"[{mark}]\d{{3}}")
                for point, mark in (",.", ".,")
            )
            votes[name] = int(commas.sum() - points.sum())
    overall = sum(votes.values())
    for name, own in votes.items():
        if not (own or overall or commas_group):
            for cell in table[name][table[name].str.fullmatch(_grouped(","))][:1]:
                require(False, f"{where}: {cell} in {name} could have a decimal comma; save it without thousands marks")
        if (own or overall) > 0:
            cells = table[name].str.strip(" $€£\u00a0")
            numbers = cells.str.fullmatch(f"{_decimal(',', '.')}|{_grouped('.' + SPACES)}")
            plain = cells.str.replace(f"[.{SPACES}]", "", regex=True).str.replace(",", ".")
            table[name] = table[name].mask(numbers, plain)
    return table


def has_units_row(table: pd.DataFrame) -> bool:
    """Whether the first row has only words in the columns that hold numbers below it."""
    first = [as_text(cells.head(1)).dropna() for _, cells in table.items() if holds_numbers(cells.iloc[1:200])]
    return sum(map(len, first)) >= 2 and not any(as_numbers(cell).notna().any() for cell in first)


def is_total(table: pd.DataFrame) -> np.ndarray:
    """A mask of the rows at a table's foot that say that they add up the others."""
    foot = table.tail(3).select_dtypes("str").apply(lambda cells: cells.str.fullmatch(rf"(?i)\s*{TOTAL}"))
    return np.asarray(table.index.isin(foot.index[foot.any(axis=1)]))


def guarded(text: pd.Series) -> pd.Series:
    """Text that a spreadsheet would run as a formula, with a leading apostrophe."""
    risky = text.str.match(FORMULA) & ~text.str.fullmatch(rf"{NUMBER}|-+")
    return text.mask(risky, "'" + text) if risky.any() else text


def unguarded(text: pd.Series) -> pd.Series:
    marked = text.str.match(f"'{FORMULA}")
    return text.mask(marked, text.str[1:]) if marked.any() else text
