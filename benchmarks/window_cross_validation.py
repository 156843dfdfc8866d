"""Compares variants of `sgan.yaml` by three-fold cross-validation over CMP's training façades.

    python benchmarks/window_cross_validation.py [--parallel N] --out DIR

The test façades are never read, so choices can rest on this. The usual validation façades pick `best.ckpt`; it and
`last.ckpt` are then scored on the held-out fold. CMP is read from $MUNTIN_DATA/cmp, or downloaded.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from muntin.datamodules.cmp import CMPDataModule
from muntin.datamodules.splits import TEST
from muntin.datamodules.store import Cuts
from muntin.training import commands

FOLDS = ("12", "46", "789")
"""The last digits of each fold's façade numbers."""

VARIANTS = {
    "default": [],
    "no-gan": ["--model.adversarial_weight=0"],
    "labels-only": ["--model.adversarial_weight=0", "--model.consistency_weight=0"],
}


class FoldDataModule(CMPDataModule):
    """CMP without its test façades, with the fold that $FOLD names in their place."""

    source = f"CMP-without-{os.environ.get('FOLD')}"

    @classmethod
    def cut(cls, root: Path, files: list[Path]) -> Iterator[Cuts]:
        for cuts in super().cut(root, [path for path in files if path.stem[-1] not in "05"]):
            if cuts.names and cuts.names[0].partition("#")[0][-1] in os.environ["FOLD"]:
                cuts.table["subset"] = TEST
            yield cuts


def run_fold(variant: str, folder: Path) -> None:
    root = [f"--data.root={Path(data, 'cmp')}"] if (data := os.environ.get("MUNTIN_DATA")) else []
    commands.fit("-c", "sgan.yaml", "--data=__main__.FoldDataModule", *root, *VARIANTS[variant], f"--out={folder}")
    for name in ("best", "last"):
        commands.test(f"--ckpt_path={folder / name}.ckpt", f"--out={folder / name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/window_cross_validation"))
    parser.add_argument("--parallel", type=int, default=1)
    parser.add_argument("--variant", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.variant:
        run_fold(options.variant, options.out / f"{options.variant}-{os.environ['FOLD']}")
        return

    def start(job: tuple[str, str]) -> None:
        subprocess.run(
            [sys.executable, *sys.argv, f"--variant={job[0]}"], env=os.environ | {"FOLD": job[1]}, check=True
        )

    with ThreadPoolExecutor(options.parallel) as pool:
        list(pool.map(start, [(variant, fold) for variant in VARIANTS for fold in FOLDS]))
    for variant in VARIANTS:
        for name in ("best", "last"):
            folds = [
                json.loads((options.out / f"{variant}-{fold}" / name / "metrics.json").read_text()) for fold in FOLDS
            ]
            total = sum(fold["count"] for fold in folds)
            means = {
                key: sum(f[key] * f["count"] for f in folds) / total
                for key in ("top1", "common_accuracy", "mae", "loss")
            }
            print(f"{variant}, {name}.ckpt, {total} windows:", ", ".join(f"{k} {v:.4g}" for k, v in means.items()))


if __name__ == "__main__":
    main()
