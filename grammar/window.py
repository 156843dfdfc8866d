"""The window grammar: a border around a frame, split into rows and columns that nest once and end in cells."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from muntin.files.atomic import write_text
from muntin.files.errors import InputError, first_problem
from muntin.files.pictures import Box
from muntin.grammar.structure import MAX_PANES, Structure

MAX_BYTES = 2**21

Metres = Annotated[float, Field(ge=0, le=100)]
Size = Annotated[float, Field(gt=0, le=100)]


class Node(BaseModel):
    model_config = ConfigDict(extra="forbid", validate_assignment=True, allow_inf_nan=False)


class Cell(Node):
    """One pane of glass in a ring of bars."""

    kind: Literal["cell"] = "cell"
    ring: Metres = Field(0.012, description="Width of the ring, in metres.")
    depth: Metres = Field(0.03, description="How far the ring stands out from the glass, in metres.")


class _Division(Node):
    kind: Literal["rows", "columns"]
    sizes: list[Size] = Field(
        min_length=2, max_length=MAX_PANES, description="Relative sizes between bar centres, from the top or the left."
    )
    bars: list[Metres] = Field(description="Width of the bar between each two neighbours, in metres.")

    def _check_lengths(self, parts: int) -> None:
        if not parts == len(self.sizes) == len(self.bars) + 1:
            raise ValueError(f"{parts} parts need {parts} sizes and {parts - 1} bars")

    @property
    def edges(self) -> list[float]:
        """Where the parts begin and end, from 0 to 1."""
        total = sum(self.sizes)
        return [edge / total for edge in accumulate(self.sizes, initial=0.0)]


class InnerSplit(_Division):
    """A row divided into columns of cells, or a column into rows."""

    parts: list[Cell]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_lengths(len(self.parts))
        return self


class Split(_Division):
    """The frame divided into rows or columns."""

    parts: list[Annotated[Cell | InnerSplit, Field(discriminator="kind")]]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_lengths(len(self.parts))
        if any(part.kind == self.kind for part in self.parts):
            raise ValueError(f"{self.kind} cannot nest in {self.kind}")
        return self


class Frame(Node):
    """The ring that fills the opening's edge and holds the panes."""

    width: Metres = 0.05
    depth: Metres = Field(0.1, description="How far the frame lies behind the wall's face, in metres.")
    layout: Cell | Split = Field(default_factory=lambda: Cell(), discriminator="kind")


class Border(Node):
    """The ring on the wall around the opening."""

    width: Metres = 0.1
    depth: Metres = Field(0.02, description="How far the border stands out from the wall, in metres.")
    frame: Frame = Field(default_factory=lambda: Frame())


class Window(Node):
    """A window, in metres. Width and height are those of the opening."""

    format: Literal[1] = 1
    width: Size
    height: Size
    arch: Metres = Field(0, description="Height of the rounded top, as part of the window's height; 0 is square.")
    border: Border = Field(default_factory=lambda: Border())

    @model_validator(mode="after")
    def _buildable(self) -> Self:
        if self.arch > self.height:
            raise ValueError("the arch is higher than the window")
        if any(x1 <= x0 or y1 <= y0 for x0, y0, x1, y1 in self.panes()):
            raise ValueError("the frame and bars leave a cell with no glass")
        return self

    def panes(self) -> Iterator[Box]:
        """Each cell's glass, in metres from the opening's top-left corner, before the arch trims it."""
        return (box for _, box in self.cells())

    def cells(self) -> Iterator[tuple[Cell, Box]]:
        """Each cell, with its entry of `panes`."""
        frame = self.border.frame
        return _panes(frame.layout, (0, 0, self.width, self.height), (frame.width,) * 4)

    def structure(self) -> Structure:
        """The counts and the transom that a picture of this window shows."""
        layout, arch = self.border.frame.layout, self.arch > 0
        if isinstance(layout, Cell):
            return Structure(1, 1, None, 1, arch)
        inner = [part for part in layout.parts if isinstance(part, InnerSplit)]
        finest = max(inner, key=lambda part: len(part.parts), default=None)
        across = len(finest.parts) if finest else 1
        if layout.kind == "rows":
            top = layout.parts[0]
            rows, cols, top_cols = len(layout.parts), across, len(top.parts) if isinstance(top, InnerSplit) else 1
        else:
            rows, cols, top_cols = across, len(layout.parts), len(layout.parts)
        divider = layout if layout.kind == "rows" else finest
        return Structure(rows, cols, divider.edges[1] if divider and rows == 2 else None, top_cols, arch)

    @classmethod
    def from_structure(cls, structure: Structure, width: float, height: float) -> Window:
        """A window of this size with equal columns, equal rows apart from a transom, and bars that fit."""
        rows, cols, transom = structure.rows, structure.cols, structure.transom
        heights = [transom, 1 - transom] if transom else [1 / rows] * rows
        unit = min(0.05, width / cols / 5, height * min(heights) / 5)
        counts = [structure.top_cols or cols] + [cols] * (rows - 1)
        layout = grid([[1.0] * n for n in counts], heights, [unit] * (rows - 1), [unit] * (cols - 1), unit / 4)
        arch = min(width / 2, height * heights[0] * 0.8) if structure.arch else 0
        return cls(width=width, height=height, arch=arch, border=Border(frame=Frame(width=unit, layout=layout)))

    @classmethod
    def from_parameters(cls, type: int, parameters: Sequence[float], width: float, height: float) -> Window:
        """The window that one of the nine types and six parameters describe, at a size in metres."""
        return cls.from_structure(Structure.from_parameters(type, parameters), width, height)

    def to_parameters(self, box: Box) -> tuple[int, tuple[float, ...]]:
        """The type and the six parameters of this window where it fills `box`."""
        structure = self.structure()
        return structure.type, structure.parameters(box)

    @classmethod
    def load(cls, path: Path | str) -> Window:
        """Read and check a JSON file."""
        path = Path(path)
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: over the limit of {MAX_BYTES >> 20} MiB for a window")
        try:
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except ValidationError as error:
            raise InputError(f"{path}: {first_problem(error)}") from None
        except UnicodeDecodeError:
            raise InputError(f"{path}: not UTF-8 text") from None

    def save(self, path: Path | str) -> None:
        """Write a JSON file."""
        write_text(Path(path), self.model_dump_json(indent=2) + "\n")


def grid(
    widths: list[list[float]], heights: list[float], row_bars: list[float], col_bars: list[float], ring: float
) -> Cell | Split:
    """Rows of cells. `widths` has each row's relative cell widths; a row of n cells takes n - 1 of `col_bars`."""

    def columns(sizes: list[float]) -> dict[str, object]:
        if len(sizes) == 1:
            return {"kind": "cell", "ring": ring}
        cells = [{"ring": ring, "kind": "cell"}] * len(sizes)
        return {"kind": "columns", "sizes": sizes, "bars": col_bars[: len(sizes) - 1], "parts": cells}

    rows = [columns(sizes) for sizes in widths]
    tree = rows[0] if len(rows) == 1 else {"kind": "rows", "sizes": heights, "bars": row_bars, "parts": rows}
    return Frame.model_validate({"layout": tree}).layout


def _panes(node: Cell | Split | InnerSplit, box: Box, inset: Sequence[float]) -> Iterator[tuple[Cell, Box]]:
    """`box` runs between bar centres; `inset` is how much of it the bars cover on the left, top, right and bottom."""
    if isinstance(node, Cell):
        left, top, right, bottom = (side + node.ring for side in inset)
        yield node, (box[0] + left, box[1] + top, box[2] - right, box[3] - bottom)
        return
    axis = 1 if node.kind == "rows" else 0
    edges = [box[axis] + edge * (box[axis + 2] - box[axis]) for edge in node.edges]
    covers = [inset[axis], *(bar / 2 for bar in node.bars), inset[axis + 2]]
    for i, part in enumerate(node.parts):
        span, cover = list(box), list(inset)
        span[axis], span[axis + 2], cover[axis], cover[axis + 2] = edges[i], edges[i + 1], covers[i], covers[i + 1]
        yield from _panes(part, (span[0], span[1], span[2], span[3]), cover)
