"""Runs `plan` on a batch of houses, with and without their cameras, and scores and times it.

    python benchmarks/cube_plans.py [unseen | val | train | rendered] [--count N] [--out DIR] [options of plan]

`unseen` is $MUNTIN_DATA/cubes/unseen, which is for testing only. `val` and `train` are the arrangements of
$MUNTIN_DATA/cubes/parts, and `rendered` are new houses in the renderer's whole range of wood, light and background.
A house is right if every cube with 300 visible pixels is in the plan, and no step names an empty cell. Without
cameras, the photos get a phone's names, and the plan may be shifted but not turned.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from measure import CLI
from PIL import Image

from muntin.assembly.check import check
from muntin.assembly.document import Plan

House = tuple[str, dict[str, Any], list[dict[str, Any]]]
"""A name, its views (each a camera with its `photo`), and its true cubes."""


def stored(which: str) -> Iterator[House]:
    cubes = Path(os.environ["MUNTIN_DATA"], "cubes")
    if which == "unseen":
        for folder in sorted((cubes / which).iterdir()):
            views, truth = (json.loads((folder / f"{name}.json").read_text()) for name in ("cameras", "truth"))
            yield folder.name, {n: view | {"photo": folder / n} for n, view in views["views"].items()}, truth["cubes"]
    for name, one in json.loads((cubes / "parts_truth.json").read_text()).items():
        if one["split"] == which:
            yield (
                name,
                {n: view | {"photo": cubes / "parts/JPEGImages" / n} for n, view in one["views"].items()},
                one["cubes"],
            )


def rendered(folder: Path) -> Iterator[House]:
    from muntin.grammar.camera import framing
    from muntin.grammar.random_house import random_house
    from muntin.grammar.render_house import render_house

    for number in range(10**6):
        house = random_house(rng := np.random.default_rng([99, number]))
        for _ in range(rng.integers(5)):
            house = house.without([house.tops()[rng.integers(len(house.tops()))]])
        elevation, views, pixels = math.radians(rng.uniform(20, 35)), {}, 0
        for angle in (0, 30, 60, 90):
            camera, photo = framing(house.cells, math.radians(angle), elevation, 256), folder / f"{number}-{angle}.png"
            render = render_house(house, camera, 256, np.random.default_rng([98, number]))
            Image.fromarray(render.picture).save(photo)
            pixels += np.bincount(render.cubes.ravel(), minlength=len(house.cubes) + 1)[1:]
            views[f"{angle:03}.png"] = {
                "K": camera.K.tolist(),
                "R": camera.R.tolist(),
                "t": (camera.t * 0.05).tolist(),
                "photo": photo,
            }
        yield (
            f"house{number:02}",
            views,
            [{"cell": c, "part": p, "pixels": n} for (c, p), n in zip(house.cubes.items(), pixels, strict=True)],
        )


def lay_out(folder: Path, views: dict[str, Any], cameras: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, (name, view) in enumerate(views.items(), 4312):
        shutil.copyfile(view["photo"], folder / (name if cameras else f"IMG_{number}{Path(name).suffix.upper()}"))
    if cameras:
        bare = {name: {key: view[key] for key in "KRt"} for name, view in views.items()}
        (folder / "cameras.json").write_text(json.dumps({"cube_size": 0.05, "views": bare}))


def score(plan: Plan, truth: list[dict[str, Any]], cameras: bool) -> dict[str, float]:
    parts = {tuple(cube["cell"]): cube["part"] for cube in truth}
    shown = {tuple(cube["cell"]) for cube in truth if cube["pixels"] >= 300}
    reach = range(1) if cameras else range(-8, 9)
    shifted = ({(s.cell[0] + i, s.cell[1] + j, s.cell[2]): s.part for s in plan.steps} for i in reach for j in reach)
    found = min(shifted, key=lambda cells: len(cells.keys() - parts.keys()) + len(shown - cells.keys()))
    right = shown <= found.keys() <= parts.keys()
    return {
        "right": right,
        "exact": found.keys() == parts.keys(),
        "flagged": not plan.confident,
        "wrong but confident": plan.confident and not right,
        "pass the checker": not check(plan),
        "cubes with the right part": np.mean([found[cell] == parts[cell] for cell in found.keys() & parts.keys()] or 0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("houses", nargs="?", choices=("unseen", "val", "train", "rendered"), default="unseen")
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--out", type=Path)
    options, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        source = rendered(Path(scratch)) if options.houses == "rendered" else stored(options.houses)
        houses = list(islice(source, options.count))
        for cameras in (True, False):
            folder = (options.out or Path(scratch)) / ("with" if cameras else "without")
            for name, views, _ in houses:
                lay_out(folder / "photos" / name, views, cameras)
            start = time.perf_counter()
            subprocess.run(
                [*CLI, "plan", folder / "photos", "--out", folder, *others], check=True, stdout=subprocess.DEVNULL
            )
            seconds, totals, wrong = time.perf_counter() - start, Counter[str](), []
            for name, _, truth in houses:
                scores = score(Plan.model_validate_json((folder / name / "plan.json").read_text()), truth, cameras)
                totals.update(scores)
                wrong += [name] * (not scores["right"])
            figures = ", ".join(f"{key} {value / len(houses):.1%}" for key, value in totals.items())
            print(f"{folder.name} cameras, {len(houses)} houses, {seconds / len(houses):.2f} s each: {figures}")
            print("  not right:", *wrong or ["none"])


if __name__ == "__main__":
    main()
