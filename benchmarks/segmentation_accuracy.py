"""Trains segmentation recipes through the command line, and scores them on the test split of $MUNTIN_DATA/cubes.

    python benchmarks/segmentation_accuracy.py [unet] [unet_paper] [linknet] [linknet_paper] ... [each_cube] --out DIR

A time is that of the whole `fit`. A paper recipe trains for as long as its default twin took, or for `--minutes`.
Runs that have a result in DIR are not repeated.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path

from measure import CLI

NETWORKS = [f"{name}{twin}" for name in ("unet", "linknet", "pspnet") for twin in ("", "_paper")]
RUNS = {name: [name, "parts"] for name in NETWORKS} | {
    "each_cube": ["unet", "each_cube.xml"],
    "unet_from_scratch": ["unet", "parts", "--model.pretrained=false", "--model.lr=0.003", "--data.epoch_steps=190"],
}
"""Each run's recipe, export and further options."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="*", help=", ".join(RUNS))
    parser.add_argument("--out", type=Path, default=Path("runs/segmentation_accuracy"))
    parser.add_argument("--minutes", type=float)
    options = parser.parse_args()
    cubes, lines = Path(os.environ["MUNTIN_DATA"], "cubes"), []
    for name in options.runs or RUNS:
        folder = options.out / name
        result = folder / "result.json"
        if not result.exists():
            recipe, root, *more = RUNS[name]
            fit = ["fit", "-c", f"{recipe}.yaml", "-c", "cvat.yaml", f"--data.root={cubes / root}", f"--out={folder}"]
            if name.endswith("_paper"):
                twin = options.out / name.removesuffix("_paper") / "result.json"
                minutes = options.minutes or json.loads(twin.read_text())["minutes"]
                fit.append(time.strftime("--trainer.max_time=00:%H:%M:%S", time.gmtime(60 * minutes)))
            resumed, start = folder.exists(), time.perf_counter()
            subprocess.run([*CLI, *fit, *more], env=os.environ | {"MUNTIN_CACHE": str(folder / "cache")}, check=True)
            minutes = None if resumed else round((time.perf_counter() - start) / 60, 1)
            subprocess.run([*CLI, "test", f"--ckpt_path={folder / 'best.ckpt'}", f"--out={folder}"], check=True)
            result.write_text(json.dumps(json.loads((folder / "metrics.json").read_text()) | {"minutes": minutes}))
        found = json.loads(result.read_text())
        lines.append(f"{name}: {found['minutes'] or 'unknown'} minutes, miou {found['miou']:.3f}, f1 {found['f1']:.3f}")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
