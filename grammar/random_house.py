"""Random cube houses, and the states that a house passes through."""

import numpy as np
from numpy.random import Generator

from muntin.grammar.house import Cell, House, Part, Stage

STAGES: dict[Stage, float] = {"foundation": 0.1, "walls": 0.12, "foundation+walls": 0.2, "house": 0.58}
MOST_CUBES = 127


def random_house(rng: Generator) -> House:
    """A whole house, with its front towards -y: a foundation, walls with a door, and a roof that steps in."""
    while len((house := _draw(rng)).cubes) > MOST_CUBES:
        pass
    return house


def random_arrangement(rng: Generator) -> House:
    """A house at some stage, often with cubes missing, and sometimes half built or with cubes out of place."""
    house = random_house(rng).stage(list(STAGES)[rng.choice(len(STAGES), p=list(STAGES.values()))])
    if rng.random() < 0.12:
        house = House(dict(list(house.cubes.items())[: rng.integers(1, len(house.cubes) + 1)]))
    missing = rng.choice(
        np.array([0, rng.integers(1, 6), rng.integers(len(house.cubes) // 2 + 1)]), p=[0.3, 0.55, 0.15]
    )
    for _ in range(min(missing, len(house.cubes) - 1)):
        tops = house.tops()
        house = house.without([tops[rng.integers(len(tops))]])
    cubes, levels = dict(house.cubes), {cell[2]: part for cell, part in house.cubes.items()}
    for _ in range(min(int(rng.integers(1, 9)) * (rng.random() < 0.2), MOST_CUBES - len(cubes))):
        i, j = (list(cubes)[rng.integers(len(cubes))][:2] + rng.integers(-1, 2, 2)).tolist()
        k = sum(cell[:2] == (i, j) for cell in cubes)
        if k in levels:
            cubes[i, j, k] = levels[k]
    return House(cubes)


def _draw(rng: Generator) -> House:
    width = rng.choice([2, 3, 4, 5, 6, 7], p=[0.03, 0.3, 0.32, 0.25, 0.07, 0.03])
    depth = rng.choice([2, 3, 4, 5], p=[0.3, 0.47, 0.19, 0.04])
    foundation = np.zeros((width, depth + 1), bool)
    foundation[:, 1:] = True
    if rng.random() < 0.4:  # A porch.
        first = rng.integers(width > 2, width - 1)
        foundation[first : first + rng.integers(1, 3), 0] = True
    front = 1 + (depth > 2 and rng.random() < 0.5)
    walls = np.zeros_like(foundation)
    walls[:, front:] = True
    if rng.random() < 0.35:  # A room.
        walls[1:-1, front + (rng.random() < 0.5) : -1] = False
    door = rng.integers(width > 2, width - 1)
    walls[door : door + rng.choice([1, 2], p=[0.8, 0.2]), front] = False
    layers: list[tuple[Part, np.ndarray]] = [("foundation", foundation), ("walls", walls)]
    for _ in range(rng.choice([0, 1, 2, 3], p=[0.22, 0.52, 0.23, 0.03])):
        walls = walls & (rng.random(walls.shape) > rng.choice([0, 0.08, 0.2]))
        layers.append(("walls", walls))
    roof = walls.copy()
    roof[:, : depth + 1 - rng.choice([1, 2, depth], p=[0.55, 0.37, 0.08])] = False
    left, right = (rng.random(2) < 0.25).astype(int)
    for _ in range(rng.choice([1, 2, 3], p=[0.15, 0.7, 0.15])):
        roof = roof & ((left <= np.arange(width)) & (np.arange(width) < width - right))[:, None]
        layers.append(("roof", roof))
        left, right = left + 1, right + 1
    cubes: dict[Cell, Part] = {}
    for k, (part, layer) in enumerate(layers):
        cubes |= {(i, j, k): part for j, i in np.argwhere(layer.T).tolist()}
    return House(cubes)
