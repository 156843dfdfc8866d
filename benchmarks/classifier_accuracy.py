"""Five-fold cross-validation of the classifier recipes, through `fit` and `test`, on the same folds.

    python benchmarks/classifier_accuracy.py [default] [paper] [flipped] [--sets soft_story roofs] --out DIR

`flipped` is the default recipe with a fifth of the training and validation labels changed. Each default street fold is
also shown the unusable pictures, which none trained on. The pictures are read from $MUNTIN_DATA/photos. Finished folds
are kept, so a stopped run continues. Checkpoints are deleted once scored: these pictures allow no weights to be kept.
"""

import argparse
import csv
import json
import os
import time
from pathlib import Path

import numpy as np
import torch

from muntin.datamodules.album import Album
from muntin.datamodules.gsv import GSVDataModule
from muntin.files.checkpoints import read_checkpoint
from muntin.files.picture_labels import from_folders, picture_names
from muntin.files.tables import write_table
from muntin.labelling.rounds import Rounds
from muntin.networks.classifier import Classifier
from muntin.training import classes as report
from muntin.training import commands

PHOTOS = Path(os.environ["MUNTIN_DATA"], "photos")
SETS = {
    "soft_story": (PHOTOS / "sf_soft_story", ["non_soft_story", "soft_story"]),
    "roofs": (PHOTOS / "atlanta_roofs", ["flat", "gable", "hip"]),
}
FOLDS = 5


def rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def flip(data: GSVDataModule, table: Path, seed: int) -> set[str]:
    """Write the fold as a table with a fifth of the labels outside its test side changed, and name those pictures."""
    rng, lines, flipped = np.random.default_rng(seed), [], set()
    for side in ("train", "val", "test"):
        labels, names = data.labels[data.rows[side]], [data.album.entries[row].name for row in data.rows[side]]
        changed = rng.permutation(len(labels))[: round(len(labels) / 5) * (side != "test")]
        labels[changed] = (labels[changed] + rng.integers(1, len(data.classes), len(changed))) % len(data.classes)
        flipped |= {names[place] for place in changed}
        lines += [(name, data.classes[label], side) for name, label in zip(names, labels, strict=True)]
    write_table(table, ("file", "label", "split"), lines)
    return flipped


def run_fold(variant: str, name: str, seed: int, fold: int, folder: Path) -> dict[str, float]:
    root, classes = SETS[name]
    settings = {"root": str(root), "classes": classes, "test_share": 1 / FOLDS, "fold": fold, "split_seed": seed}
    options = ["-c", "soft_story_paper.yaml" if variant == "paper" else "soft_story.yaml"]
    options += ["-c", json.dumps({"data": settings}), "--trainer.enable_progress_bar=false"]
    if variant == "flipped":
        data = GSVDataModule(**settings)  # type: ignore[arg-type]
        data.load("fit")
        flipped = flip(data, folder / "labels.csv", FOLDS * seed + fold)
        options.append(f"--data.labels={folder / 'labels.csv'}")
    started = time.perf_counter()
    commands.fit(*options, f"--out={folder}")
    result = {"seconds": time.perf_counter() - started}
    result |= commands.test(f"--ckpt_path={folder / 'best.ckpt'}", f"--out={folder}")
    if variant == "flipped":
        listed = [row["file"] for row in rows(folder / "doubtful_labels.csv") if row["split"] != "test"]
        result["flips_listed"] = len(flipped & set(listed)) / len(flipped)
        result["listed_are_flips"] = len(flipped & set(listed)) / len(listed)
        result["flips_on_top"] = len(flipped & set(listed[: len(flipped)])) / len(flipped)
    if (variant, name) == ("default", "soft_story"):
        network = Classifier.from_checkpoint(read_checkpoint(folder / "best.ckpt"), folder)
        album = Album(root / "bad_image", from_folders(picture_names(root / "bad_image")))
        rounds = Rounds(album, network)
        features = torch.from_numpy(rounds.features(np.arange(len(album))))
        rounds.frozen.memo.save()
        result["bad_marked"] = 1 - float(network.head(features)["usable"].float().mean())
    for checkpoint in folder.glob("*.ckpt"):
        checkpoint.unlink()
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("variants", nargs="*", default=["default", "paper", "flipped"])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="each gives other folds")
    parser.add_argument("--folds", nargs="+", type=int, default=range(FOLDS), help="to share a run among processes")
    parser.add_argument("--out", type=Path, default=Path("runs/classifier_accuracy"))
    options = parser.parse_args()
    report.WORST = report.BEST = 0  # Drawing their maps would take longer than the rest of a fold.
    lines = []
    for name in options.sets:
        for variant in options.variants:
            results = []
            for seed, fold in ((seed, fold) for seed in options.seeds for fold in options.folds):
                folder = options.out / f"{name}-{variant}-{seed}-{fold}"
                if not (saved := folder / "result.json").exists():
                    saved.write_text(json.dumps(run_fold(variant, name, seed, fold, folder)))
                results.append(json.loads(saved.read_text()))
            counts = [result["count"] for result in results]
            keys = [key for key, value in results[0].items() if isinstance(value, float) and "recall_" not in key]
            means = {key: np.average([result[key] for result in results], weights=counts) for key in keys}
            figures = ", ".join(f"{key} {value:.4g}" for key, value in means.items())
            lines.append(
                f"{name}, {variant}: {round(sum(counts) * (1 - means['accuracy']))} errors in {sum(counts)}; {figures}"
            )
    print("\n".join(lines))


if __name__ == "__main__":
    main()
