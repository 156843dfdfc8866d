"""Trains each window recipe through the command line, and scores it on CMP's test façades.

    python benchmarks/window_accuracy.py [cmp] [rendered] [baseline] --out DIR

CMP is read from $MUNTIN_DATA/cmp, or downloaded. Each run starts with an empty cache, so its time includes
starting Python, rendering and cutting patches. Runs that have a result in DIR are not repeated.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path

from measure import CLI

from muntin.datamodules.cmp import CMPDataModule

FIGURES = ("top1", "common_accuracy", "mae", "grid_accuracy", "top_cols_accuracy", "arch_accuracy", "transom_error")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("runs/window_accuracy"))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    data = os.environ.get("MUNTIN_DATA")
    cmp = ["--config", "cmp.yaml", f"--data.root={Path(data, 'cmp') if data else CMPDataModule.default_root()}"]
    recipes = {
        "cmp": ["--config", "sgan.yaml", *cmp],
        "rendered": ["--config", "sgan.yaml"],
        "baseline": ["--config", "supervised_paper.yaml", *cmp, "--trainer.max_steps=600"],
    }
    if unknown := set(options.runs) - set(recipes):
        parser.error(f"no such run: {', '.join(unknown)}")
    lines = []
    for name in options.runs or recipes:
        folder = options.out / f"{name}-{options.seed}"
        result = folder / "result.json"
        if not result.exists():
            environment = os.environ | {"MUNTIN_CACHE": str(folder / "cache")}
            resumed, start = folder.exists(), time.perf_counter()
            fit = ["fit", *recipes[name], f"--seed_everything={options.seed}", f"--out={folder}"]
            subprocess.run([*CLI, *fit], env=environment, check=True)
            minutes = None if resumed else round((time.perf_counter() - start) / 60, 1)
            test = ["test", f"--ckpt_path={folder / 'best.ckpt'}", *cmp, f"--out={folder}"]
            subprocess.run([*CLI, *test], env=environment, check=True)
            result.write_text(json.dumps(json.loads((folder / "metrics.json").read_text()) | {"minutes": minutes}))
        found = json.loads(result.read_text())
        figures = ", ".join(f"{key} {found[key]:.4g}" for key in (*FIGURES, "calibration_error") if key in found)
        lines.append(f"{name}: {found['minutes'] or 'unknown'} minutes, {figures}")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
