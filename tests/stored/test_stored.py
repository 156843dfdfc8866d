import lzma
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from muntin.assembly.check import check
from muntin.assembly.document import Plan
from muntin.assembly.rig import read_rig
from muntin.experiments.results import Result
from muntin.facade.scene import Scene
from muntin.files.checkpoints import read_checkpoint
from muntin.files.documents import read_json
from muntin.grammar.structure import Structure
from muntin.grammar.window import Window
from muntin.labelling.history import History
from muntin.training.sweep import State


@pytest.fixture(params=sorted(path.name for path in Path(__file__).parent.glob("[0-9]*")), autouse=True)
def stored(request, tmp_path):
    shutil.copytree(Path(__file__).with_name(request.param), tmp_path, dirs_exist_ok=True)


def unpacked(name):
    if not Path(name).exists():
        Path(name).write_bytes(lzma.decompress(Path(f"{name}.xz").read_bytes()))
    return name


def values(row):
    return {key: float(cell) if cell.replace(".", "").isdigit() else cell for key, cell in row.items()}


@pytest.mark.parametrize("name", ["windows.ckpt", "windows.safetensors", "classes.ckpt", "masks.ckpt", "boxes.ckpt"])
def test_a_checkpoint_gives_the_same_answers(muntin, rows, name):
    kind, path = Path(name).stem, unpacked(f"checkpoints/{name}")
    muntin("predict", f"--ckpt_path={path}", "--input=checkpoints/picture.png", "--out=out")
    if kind == "masks":
        now, then = (np.array(Image.open(mask)) for mask in ("out/masks/picture.png", "checkpoints/masks.png"))
        assert (now == then).mean() > 0.99
    elif kind == "boxes":
        assert Path("out/boxes/picture.xml").is_file()
    else:
        (now,), (then,) = rows("out/predictions.csv"), rows(f"checkpoints/{kind}.csv")
        assert values({key: now[key] for key in then}) == pytest.approx(values(then), abs=0.02)


@pytest.mark.parametrize("kind", ["windows", "masks", "boxes"])
def test_a_checkpoint_trains_on(muntin, kind):
    muntin("fit", f"--ckpt_path={unpacked(f'checkpoints/{kind}.ckpt')}", "--trainer.max_epochs=3", "--out=out")
    assert read_checkpoint("out/last.ckpt")["global_step"] == 9


def test_a_scene_builds_the_same_windows(muntin, rows):
    muntin("facade", "facade/wall.scene.json", "--out=out")
    assert rows("out/windows.csv") == rows("facade/windows.csv") and len(rows("out/windows.csv")) == 4
    scene = Scene.load("facade/wall.scene.json")
    assert scene.written == scene.digest()  # Otherwise it would count as edited.


def test_a_window_and_a_rig():
    assert read_json(Path("window.json"), Window).structure() == Structure(2, 2, 0.3, 1, False)
    assert read_rig(Path("cameras.json"), ["000.jpg"]).cube_size == 0.05


def test_a_plan_is_sound_and_is_planned_again(muntin):
    muntin("plan", "plan.json", "--gripper=parallel", "--out=out")
    then, (now,) = Plan.read(Path("plan.json")), map(Plan.read, Path("out").glob("*/plan.json"))
    assert check(then) == [] and {step.cell for step in now.steps} == {step.cell for step in then.steps} != set()


def test_labels_go_into_another_round(muntin, rows, samples):
    def by_people():
        return {row["file"]: row["label"] for row in rows("labels/labels.csv") if row["source"] == "person"}

    before, root = by_people(), samples.streets(Path("streets"), (4, 4))
    muntin("label", root, "--backbone=test_vit", "--side=64", "--pretrained=false", "--out=labels")
    assert by_people() == before and len(before) == 8 and History.load(Path("labels")).scores[0].labels == 8


@pytest.mark.parametrize("suffix", ["csv", "geojson", "gpkg", "parquet"])
def test_an_inventory_reads_back_without_its_guesses(muntin, rows, suffix):
    Path("city.yaml").write_text(f"records: {unpacked(f'inventory/inventory.{suffix}')}")
    muntin("inventory", "merge", "city.yaml", "--out=out")
    years = {row["parcel"]: row["year_built"] for row in rows("out/steps/merged.csv")}
    assert years == {f"0{i}": str(1920 + 3 * i) if i % 6 else "" for i in range(24)}


def test_a_sweep_and_an_experiment():
    assert read_json(Path("sweep.json"), State).trials[0].score == 0.5
    assert read_json(Path("experiment_result.json"), Result).figures["steps"] == 750
