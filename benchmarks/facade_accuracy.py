"""Scores `facade` on CMP's façades, through the command line.

    python benchmarks/facade_accuracy.py [found] [grouped] [alone] [covered] [half] [slanted] [--subset val] --out DIR

`found` scores the detector. The others pass all of CMP's window boxes as `--boxes`, and score the labelled ones.
Options after `--` go to `facade`. CMP is read from $MUNTIN_DATA/cmp, or downloaded.
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from measure import CLI
from PIL import Image

from muntin.datamodules.cmp import CMPDataModule
from muntin.datamodules.store import LABELS, SUBSETS
from muntin.files.pictures import read_picture
from muntin.files.voc import write_voc
from muntin.lightning_modules.box_scores import matched

RUNS = ("found", "grouped", "alone", "covered", "half", "slanted")


def facades(subset: str) -> dict[str, tuple[Path, np.ndarray, np.ndarray, np.ndarray]]:
    """Each façade's picture, boxes and labels, and which windows are shuttered."""
    store = CMPDataModule.open(Path(data, "cmp") if (data := os.environ.get("MUNTIN_DATA")) else None)
    table, found = store.table[store.table["subset"] == SUBSETS.index(subset)], {}
    for facade in np.unique(table["facade"]):
        own = table[table["facade"] == facade]
        path = Path(store.files[own["picture"][0]])
        found[path.stem] = path, own["place"], own["labels"], own["shuttered"]
    return dict(sorted(found.items()))


def altered(run: str, pixels: np.ndarray, boxes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The picture and boxes of a run, and which windows it scores."""
    (height, width), scored = pixels.shape[:2], np.ones(len(boxes), bool)
    if run == "half":
        pixels = cv2.resize(pixels, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
        boxes = boxes * ((width // 2 / width, height // 2 / height) * 2)
    elif run == "slanted":  # As from the pavement, 35° along the street and looking up by 15°.
        turn, far = cv2.Rodrigues(np.radians([-15, rng.choice((-35, 35)), 0]))[0], 1.3 * max(width, height)
        view = np.diag([far, far, 1]) @ np.c_[turn[:, :2], turn @ (-width / 2, -height / 2, 0) + (0, 0, far)]
        frame = cv2.perspectiveTransform(np.array([[(0, 0), (width, 0), (width, height), (0, height)]], float), view)[0]
        view = np.array([[1, 0, -frame[:, 0].min()], [0, 1, -frame[:, 1].min()], [0, 0, 1]]) @ view
        pixels = cv2.warpPerspective(pixels, view, np.ptp(frame, axis=0).astype(int) + 1, flags=cv2.INTER_CUBIC)
        corners = cv2.perspectiveTransform(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2).astype(float), view)
        boxes = np.c_[corners.min(1), corners.max(1)]
    elif run == "covered":  # A third, from any side, by a plain colour or by another place of the picture.
        clean, pixels, scored = pixels, pixels.copy(), rng.permutation(len(boxes)) < len(boxes) / 5
        for box in boxes[scored].clip(0):
            side = rng.integers(4)
            box[side] += (box[(side + 2) % 4] - box[side]) * 2 / 3
            x0, y0, x1, y1 = box.round().astype(int)
            area = pixels[y0:y1, x0:x1]
            y, x = rng.integers(0, np.subtract((height, width), area.shape[:2]) + 1)
            area[:] = rng.integers(0, 256, 3) if rng.random() < 0.5 else clean[y:, x:][: len(area), : area.shape[1]]
    return pixels, boxes, scored


def score(run: str, subset: str, folder: Path, options: list[str]) -> str:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "in").mkdir(parents=True)
    truth, scored = facades(subset), {}
    for name, (path, boxes, *_) in truth.items():
        picture = np.asarray(read_picture(path))
        pixels, boxes, scored[name] = altered(run, picture, boxes, np.random.default_rng(int(name[5:])))
        if pixels is picture:
            shutil.copy(path, folder / "in")
        else:
            Image.fromarray(pixels).save(folder / "in" / f"{name}.png", compress_level=1)
        write_voc(folder / "boxes" / f"{name}.xml", name, pixels.shape[1::-1], boxes.tolist())
    given = [] if run == "found" else [f"--boxes={folder / 'boxes'}", f"--group={str(run != 'alone').lower()}"]
    command = [*CLI, "facade", str(folder / "in"), f"--out={folder / 'out'}", *given, *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    rows = defaultdict(list)
    for row in csv.DictReader((folder / "out/windows.csv").read_text().splitlines()):
        rows[row.pop("image")].append({key: float(value or "nan") for key, value in row.items()})

    if run == "found":
        said, labelled, right = sum(map(len, rows.values())), sum(len(one[1]) for one in truth.values()), 0
        for name, some in rows.items():
            boxes = np.float32([[row[key] for key in ("xmin", "ymin", "xmax", "ymax")] for row in some])
            right += (matched(boxes, truth[name][1].copy()) >= 0).sum()
        return f"F1 {2 * right / (said + labelled):.3f}, precision {right / said:.3f}, recall {right / labelled:.3f}"
    labels = np.concatenate([one[2] for one in truth.values()])
    counted = np.concatenate(list(scored.values())) & ~np.isnan(labels[:, 0])
    wanted = dict(zip(LABELS, labels[counted].T, strict=True))
    read = {key: np.array([row[key] for name in truth for row in rows[name]]) for key in (*LABELS[1:5], "legible")}
    shuttered = read["legible"][np.concatenate([one[3] for one in truth.values()])]
    read = {key: read[key][counted] for key in read}
    wrong = (3 * (read["rows"].clip(max=3) - 1) + read["cols"].clip(max=3) - 1 != wanted["label"]).sum()
    exact = np.all([(read[key] == wanted[key]) | np.isnan(wanted[key]) for key in ("rows", "cols", "top_cols")], 0)
    said, arched = (arches[~np.isnan(wanted["arch"])] == 1 for arches in (read["arch"], wanted["arch"]))
    return (
        f"type {1 - wrong / counted.sum():.1%} ({wrong} errors in {counted.sum()}), exact {exact.mean():.1%}, "
        f"arch F1 {2 * (said & arched).sum() / (said.sum() + arched.sum()):.3f}, "
        f"legible {read['legible'].mean():.1%} (of {len(shuttered)} shuttered ones, {shuttered.mean():.1%})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="*", help=", ".join(RUNS))
    parser.add_argument("--subset", choices=SUBSETS, default="test")
    parser.add_argument("--out", type=Path, default=Path("runs/facade_accuracy"))
    end = [*sys.argv, "--"].index("--")
    options = parser.parse_args(sys.argv[1:end])
    for run in options.runs or RUNS:
        print(f"{run}: {score(run, options.subset, options.out / run, sys.argv[end + 1 :])}", flush=True)


if __name__ == "__main__":
    main()
