"""Times `facade` as a whole command, with its peak memory, on photos and on towns made of the Berlin block.

    python benchmarks/facade_speed.py [cold] [batch] [large] [berlin] [rebuild] [town100] [town1000] --out DIR

A town repeats one of the block's buildings, each with its own copies of its three largest textures.
The data is read from $MUNTIN_DATA/cmp and $MUNTIN_DATA/models.
"""

import argparse
import copy
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
from lxml import etree
from measure import CLI, measure
from PIL import Image

RUNS = ("cold", "batch", "large", "berlin", "rebuild", "town100", "town1000")


def town(berlin: Path, count: int, folder: Path) -> Path:
    tree = etree.parse(berlin)
    members = tree.getroot().findall("{*}cityObjectMember")
    house = sorted(members, key=lambda member: len(member.findall(".//{*}imageURI")))[2]
    textures = house.findall(".//{*}surfaceDataMember")
    for texture in sorted(textures, key=lambda one: (berlin.parent / one.findtext(".//{*}imageURI")).stat().st_size)[
        :-3
    ]:
        texture.getparent().remove(texture)
    tree.getroot()[:] = []
    for number in range(count):
        tree.getroot().append(member := copy.deepcopy(house))
        for element in member.iter():
            for key, value in element.items():
                if key.endswith("}id") or key in ("uri", "ring"):
                    element.set(key, f"{value}-{number}")
        for points in member.iter("{*}posList"):
            moved = np.array(points.text.split(), float).reshape(-1, 3) + (80 * (number % 40), 80 * (number // 40), 0)
            points.text = " ".join(map(repr, moved.ravel().tolist()))
        for address in member.iter("{*}imageURI"):
            name = f"{number}-{Path(address.text).name}"
            (folder / name).write_bytes((berlin.parent / address.text).read_bytes() + name.encode())
            address.text = name
    tree.write(folder / "town.gml")
    return folder / "town.gml"


def prepare(run: str, data: Path, folder: Path) -> list[str]:
    photos, berlin = sorted((data / "cmp/base").glob("*[05].jpg")), data / "models/berlin/export.gml"
    if run == "batch":
        for photo in photos:
            shutil.copy(photo, folder)
        return [str(folder)]
    if run == "large":
        picture = Image.open(photos[20])
        scale = (50e6 / picture.width / picture.height) ** 0.5
        picture.resize([round(side * scale) for side in picture.size]).save(folder / "large.jpg")
        return [str(folder / "large.jpg")]
    if run == "rebuild":
        subprocess.run([*CLI, "facade", str(photos[20]), f"--out={folder}"], check=True, stdout=subprocess.DEVNULL)
        return [str(folder)]
    if run.startswith("town"):
        return [str(town(berlin, int(run[4:]), folder))]
    return [str(photos[20])] if run == "cold" else [str(berlin), "--formats=all"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="*", help=", ".join(RUNS))
    parser.add_argument("--out", type=Path, default=Path("runs/facade_speed"))
    options = parser.parse_args()
    for run in options.runs or RUNS:
        shutil.rmtree(folder := options.out / run, ignore_errors=True)
        (folder / "in").mkdir(parents=True)
        arguments = prepare(run, Path(os.environ["MUNTIN_DATA"]), folder / "in")
        cost = measure(*CLI, "facade", *arguments, f"--out={folder / 'out'}")
        windows = (folder / "out/windows.csv").read_text().count("\n") - 1
        inputs = len(list((folder / "out").glob("*.glb")))
        print(f"{run}: {cost.seconds:.1f} s, {cost.gigabytes:.2f} GB, {inputs} inputs, {windows} windows", flush=True)


if __name__ == "__main__":
    main()
