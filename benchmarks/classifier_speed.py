"""Times the classifier's commands from a cold start, with their peak memory.

    python benchmarks/classifier_speed.py fit predict label [--count 1000]

- fit: `soft_story.yaml` on the 334 roofs, with an empty cache. It is fold 0 of classifier_accuracy.py, which gives the
  paper recipe's time.
- predict: --count street pictures, beside a plain float32 loop over the same network in batches of 32.
- label: two rounds on --count pictures, of which 40 are labelled.

With --small the backbone sees 28 pixels a side, and there is no plain loop. That shows the memory of `predict` and the
second round of `label` on many pictures without the hours of looking, since neither depends on the side.

The pictures are random crops of those in $MUNTIN_DATA/photos, so no two are the same. Use an idle machine.
"""

import argparse
import csv
import os
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import CLI, timed
from PIL import Image

PHOTOS = Path(os.environ["MUNTIN_DATA"], "photos")
STREETS, CLASSES = PHOTOS / "sf_soft_story", ("non_soft_story", "soft_story")


def make_pictures(folder: Path, count: int, labelled: int) -> None:
    rng, sources = random.Random(0), [sorted((STREETS / name).iterdir()) for name in CLASSES]
    for number in range(count):
        picture, (x, y) = Image.open(rng.choice(sources[number % 2])), (rng.uniform(0, 40), rng.uniform(0, 40))
        path = folder / (CLASSES[number % 2] if number < labelled else "unlabelled") / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.resize((299, 299), box=(x, y, x + 259, y + 259)).save(path, quality=90)


def plain_loop(checkpoint: str, pictures: str, out: str) -> None:
    import torch

    from muntin.networks.classifier import Classifier

    network = Classifier.from_checkpoint(torch.load(checkpoint), checkpoint)
    paths, answers = sorted(Path(pictures).glob("*/*.jpg")), []
    with torch.no_grad():
        for start in range(0, len(paths), 32):
            some = [Image.open(path).convert("RGB").resize((network.side,) * 2) for path in paths[start : start + 32]]
            answers.append(network(torch.from_numpy(np.stack(some)).permute(0, 3, 1, 2) / 255)["probabilities"][:, 1])
    np.save(out, torch.cat(answers).numpy())


def time_predict(work: Path, count: int, small: bool) -> None:
    pictures, checkpoint = work / "city", work / "run" / "best.ckpt"
    data = [f"--data.root={STREETS}", f"--data.classes=[{','.join(CLASSES)}]", *["--model.side=28"] * small]
    timed("fit, 196 street pictures", *CLI, "fit", "-c", "soft_story.yaml", *data, f"--out={checkpoint.parent}")
    timed(
        "predict, 1 picture",
        *CLI,
        "predict",
        f"--ckpt_path={checkpoint}",
        f"--input={pictures / CLASSES[0] / '0.jpg'}",
        f"--out={work}",
    )
    ours = timed(
        f"predict, {count}", *CLI, "predict", f"--ckpt_path={checkpoint}", f"--input={pictures}", f"--out={work}"
    )
    if small:
        return
    plain = timed(f"plain loop, {count}", sys.executable, __file__, "--plain", checkpoint, pictures, work / "plain.npy")
    exact = np.load(work / "plain.npy")
    quick = np.array([float(row["p_soft_story"]) for row in csv.DictReader((work / "predictions.csv").open())])
    same = ((quick > 0.5) == (exact > 0.5)).mean()
    print(f"{plain / ours:.2f}× as fast; {same:.1%} of labels agree; chances {abs(quick - exact).mean():.4f} apart")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["fit", "predict", "label"])
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--plain", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.plain:
        plain_loop(*options.plain)
        return
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        os.environ["MUNTIN_CACHE"] = str(work / "cache")
        make_pictures(work / "city", options.count, labelled=40)
        if "fit" in options.parts:
            data = [
                f"--data.root={PHOTOS / 'atlanta_roofs'}",
                "--data.classes=[flat,gable,hip]",
                "--data.test_share=0.2",
            ]
            timed("fit, 334 roofs", *CLI, "fit", "-c", "soft_story.yaml", *data, f"--out={work / 'roofs'}")
        if "predict" in options.parts:
            time_predict(work, options.count, options.small)
        if "label" in options.parts:
            for turn in ("first", "second"):
                command = [*CLI, "label", work / "city", f"--out={work / 'labels'}", *["--side=28"] * options.small]
                timed(f"label, {turn} round on {options.count}", *command)


if __name__ == "__main__":
    main()
