"""Bringing work so far and its target onto one lattice."""

from collections import Counter
from dataclasses import replace

import numpy as np

from muntin.assembly.document import Design
from muntin.assembly.recover import Recovered
from muntin.grammar.house import Cell, House, as_cells, quarter_turns, turn_cells


def on_one_lattice(work: Recovered, target: Design, calibrated: bool) -> tuple[Recovered, Design]:
    """A `calibrated` rig knows where the work stands, so there the target moves. Otherwise the work does."""
    if calibrated and target.cameras == "calibrated":
        return work, target
    quarters, shift, sure = _placement(work.house, target.house, calibrated)
    if not sure:
        doubt = "the work fits its target in several places; build on, or use calibrated cameras for both"
        work = replace(work, doubts=[*work.doubts, doubt])
    if calibrated:
        cells = as_cells(turn_cells(target.house.cells - shift, -quarters))
        steps = [cube.model_copy(update={"cell": cell}) for cube, cell in zip(target.steps, cells, strict=True)]
        return work, target.model_copy(update={"steps": steps})

    def moved(cells: list[Cell]) -> list[Cell]:
        return as_cells(turn_cells(np.reshape(cells, (-1, 3)), quarters) + shift)

    return replace(
        work,
        house=work.house.turned(quarters).shifted(*shift[:2].tolist()),
        inferred=set(moved(list(work.inferred))),
        hidden=moved(work.hidden),
        comparisons=[replace(one, camera=one.camera.moved(quarter_turns(quarters), shift)) for one in work.comparisons],
    ), target


def _placement(work: House, target: House, calibrated: bool) -> tuple[int, np.ndarray, bool]:
    """The quarter turns and the shift that put most of the work's cubes into the target, and whether no other does.

    It favours no turn, the start of the target's building order, and on a rig no move at all.
    """
    start, scores = set(list(target.cubes)[: len(work.cubes)]), Counter[tuple[int, int, int]]()
    for quarters in (0, 1, 3, 2):
        cells = as_cells(turn_cells(work.cells, quarters))
        matches = Counter((a - i, b - j) for i, j, k in cells for a, b, c in target.cubes if c == k)
        for (di, dj), count in matches.items():
            in_order = count == len(cells) and all((i + di, j + dj, k) in start for i, j, k in cells)
            scores[quarters, di, dj] = 4 * count + 2 * (not quarters) + in_order
    scores[0, 0, 0] += 2 * len(work.cubes) * calibrated
    (best, score), *others = scores.most_common()

    def placed(quarters: int, di: int, dj: int) -> set[Cell]:
        return set(work.turned(quarters).shifted(di, dj).cubes)

    sure = all(placed(*other) == placed(*best) for other, value in others if value == score)
    return best[0], np.array([*best[1:], 0]), sure
