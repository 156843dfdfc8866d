"""Work so far against a target."""

from collections import Counter
from dataclasses import replace

import numpy as np

from muntin.assembly.recover import Recovered
from muntin.grammar.house import House, as_cells, quarter_turns, turn_cells


def aligned(work: Recovered, target: House) -> Recovered:
    """The work on the target's lattice: shifted and turned so that the fewest cubes are wrong.

    Of equal ways, it takes the one that turns least and then the one that best matches the target's building order.
    """
    early = {cell: 1 - place / len(target.cubes) / 1e4 for place, cell in enumerate(target.cubes)}
    options = []
    for quarters in (0, 1, 3, 2):
        matches: Counter[tuple[int, int]] = Counter()
        for i, j, k in as_cells(turn_cells(work.house.cells, quarters)):
            matches.update({(a - i, b - j): worth for (a, b, c), worth in early.items() if c == k})
        options += [(count - 0.5 * bool(quarters), quarters, shift) for shift, count in matches.most_common(1)]
    _, quarters, shift = max(options, key=lambda option: option[0])

    def moved(cells: list) -> list:
        return as_cells(turn_cells(np.reshape(cells, (-1, 3)), quarters) + (*shift, 0))

    turn, step = quarter_turns(quarters), np.array([*shift, 0])
    return replace(
        work,
        house=work.house.turned(quarters).shifted(*shift),
        inferred=set(moved(list(work.inferred))),
        hidden=moved(work.hidden),
        comparisons=[replace(one, camera=one.camera.moved(turn, step)) for one in work.comparisons],
    )
