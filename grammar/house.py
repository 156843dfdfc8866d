"""A house of cubes on a lattice: its description, its stages and its mesh."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    import trimesh

Cell = tuple[int, int, int]
"""(i, j, k) fills [i, i+1] × [j, j+1] × [k, k+1] cube lengths, with z up and the table at z = 0."""

Part = Literal["foundation", "walls", "roof"]
Stage = Literal["foundation", "walls", "foundation+walls", "house"]
PARTS: tuple[Part, ...] = ("foundation", "walls", "roof")
CLASSES = ("background", *PARTS)
COLOURS = {"foundation": (214, 96, 77), "walls": (226, 190, 128), "roof": (84, 132, 196)}


@dataclass(frozen=True)
class House:
    """The part that each filled cell belongs to. Every cube stands on the table or on another."""

    cubes: Mapping[Cell, Part]

    def __post_init__(self) -> None:
        for i, j, k in self.cubes:
            if k and (i, j, k - 1) not in self.cubes:
                raise ValueError(f"the cube in cell {[i, j, k]} has nothing under it")

    @property
    def cells(self) -> np.ndarray:
        """The (n, 3) filled cells."""
        return np.array(list(self.cubes), np.int64).reshape(-1, 3)

    def tops(self) -> list[Cell]:
        """The cubes that carry no other."""
        return [(i, j, k) for i, j, k in self.cubes if (i, j, k + 1) not in self.cubes]

    def without(self, cells: Iterable[Cell]) -> House:
        gone = set(cells)
        return House({cell: part for cell, part in self.cubes.items() if cell not in gone})

    def stage(self, stage: Stage) -> House:
        """Some of the parts alone. Walls with no foundation stand on the table."""
        kept = {cell: part for cell, part in self.cubes.items() if stage == "house" or part in stage}
        lowest = min((k for _, _, k in kept), default=0)
        return House({(i, j, k - lowest): part for (i, j, k), part in kept.items()})

    def turned(self, quarters: int) -> House:
        """The house after quarter turns, anticlockwise from above, about the lattice's origin."""
        return House(dict(zip(as_cells(turn_cells(self.cells, quarters)), self.cubes.values(), strict=True)))

    def shifted(self, di: int, dj: int) -> House:
        return House({(i + di, j + dj, k): part for (i, j, k), part in self.cubes.items()})

    def mesh(self, cube_size: float = 0.05) -> trimesh.Scene:
        """A named box for each cube, in their order, sharing one mesh for each part. It is in metres, with z up."""
        import trimesh

        scene = trimesh.Scene()
        for part in dict.fromkeys(self.cubes.values()):
            box = trimesh.creation.box([cube_size * 0.98] * 3)  # A hair smaller, so that the joints show.
            box.unmerge_vertices()
            linear = (np.array([*COLOURS[part], 255]) / 255) ** 2.2
            material = trimesh.visual.material.PBRMaterial(part, baseColorFactor=linear, metallicFactor=0)
            box.visual = trimesh.visual.TextureVisuals(material=material)
            scene.geometry[part] = box
        for number, (cell, part) in enumerate(self.cubes.items(), 1):
            place = trimesh.transformations.translation_matrix((np.array(cell) + 0.5) * cube_size)
            scene.graph.update(f"cube {number} ({part})", matrix=place, geometry=part)
        return scene


def as_cells(cells: np.ndarray) -> list[Cell]:
    return [(i, j, k) for i, j, k in cells.tolist()]


def quarter_turns(quarters: int) -> np.ndarray:
    """The matrix of that many quarter turns about z, anticlockwise from above."""
    return np.linalg.matrix_power(np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), quarters % 4)


def turn_cells(cells: np.ndarray, quarters: int) -> np.ndarray:
    return np.floor((cells + 0.5) @ quarter_turns(quarters).T).astype(np.int64)
