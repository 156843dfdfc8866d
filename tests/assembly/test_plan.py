"""The command, on the shipped weights."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image

from muntin.assembly.check import check
from muntin.assembly.document import Plan

ROWS = ("343", "302", "111")


def read(name, out="out"):
    plan = Plan.read(Path(out, name, "plan.json"))
    assert check(plan) == []
    return plan


def cells(plan):
    return {step.cell for step in plan.steps}


@pytest.fixture
def house(samples):
    return samples.house(*ROWS)


@pytest.fixture
def photos(samples, house, tmp_path):
    return samples.house_photos(tmp_path / "houses" / "a<b>", house)


def edit_rig(folder, edit):
    rig = json.loads((folder / "cameras.json").read_text())
    edit(rig, rig["views"]["030.jpg"])
    (folder / "cameras.json").write_text(json.dumps(rig))


def test_a_plan_with_its_page_and_model_then_another_gripper_then_work_so_far(
    muntin, refused, photos, house, samples, tmp_path
):
    muntin("plan", photos, "--out", "out", "--origin", "-0.4,0,0.1", "--yaw", 90)
    plan, folder = read(photos.name), Path("out", photos.name)
    assert cells(plan) == set(house.cubes) and plan.confident and plan.steps[0].position == (-0.525, 0.025, 0.125)
    page = (folder / "instructions.html").read_text()
    assert page.count('aria-label="Step') == len(house.cubes) and "a&lt;b&gt;" in page and "a<b>" not in page
    model = trimesh.load(folder / "house.glb")
    assert len(model.graph.nodes_geometry) == len(house.cubes)
    assert np.allclose(model.bounds, [(0, 0, -0.15), (0.15, 0.2, 0)], atol=1e-3)

    muntin("plan", folder / "plan.json", "--gripper", "parallel", "--out", "again")
    again = read(photos.name, "again")
    assert [step.position for step in again.steps] == [step.position for step in plan.steps]
    assert {step.place.method for step in again.steps} == {"grip", "set_down_and_push"}

    work = samples.house_photos(tmp_path / "work", samples.house("332", "202", "112"), calibrated=False)
    muntin("plan", work, "--target", folder / "plan.json", "--out", "out")
    rest = read("work")
    assert cells(rest) == set(rest.progress.missing) == {(1, 2, 3), (2, 2, 2), (0, 1, 2)}
    assert rest.progress.wrong == [(2, 0, 1)] and rest.robot_frame.yaw == 90
    assert "would overwrite" in refused("plan", photos, "--target", folder / "plan.json", "--out", "out")
    assert "rest of a house" in refused("plan", "out/work/plan.json")


def test_a_phones_large_sideways_photos_of_a_small_house(muntin, samples, house, tmp_path):
    folder = samples.house_photos(tmp_path / "phone", house, calibrated=False, side=500)
    exif = Image.Exif()
    exif[0x0112] = 6
    for number, path in enumerate(sorted(folder.iterdir(), reverse=True)):
        wide = Image.fromarray(np.pad(np.asarray(Image.open(path)), ((550, 550), (350, 350), (0, 0)), "edge"))
        if number:
            wide.rotate(90, expand=True).save(folder / f"IMG_{4312 + number}.JPG", exif=exif)
        else:
            wide.save(folder / "IMG_4312.HEIC")
        path.unlink()
    muntin("plan", folder, "--out", "out")
    assert cells(read("phone")) == set(house.cubes)
    assert [photo.azimuth for photo in read("phone").photos[:3]] == pytest.approx([90, 60, 30], abs=5)


def test_lens_distortion_is_undone(muntin, photos, house):
    distortion = [-0.5, 0.1, 0.01, 0]
    K = np.array(json.loads((photos / "cameras.json").read_text())["views"]["000.jpg"]["K"])
    grid = np.indices((256, 256), np.float32)[::-1].reshape(2, -1).T
    places = cv2.undistortPoints(grid, K, np.array(distortion), P=K).reshape(256, 256, 2)
    for path in photos.glob("*.jpg"):
        cv2.imwrite(
            str(path), cv2.remap(cv2.imread(str(path)), places, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
        )
    agreements = []
    for lens in ({}, {"distortion": distortion, "size": [256, 256]}):
        edit_rig(photos, lambda rig, _, lens=lens: rig.update(lens))
        muntin("plan", photos.parent, "--out", "out")
        agreements.append(sum(photo.agreement for photo in read(photos.name).photos))
    assert cells(read(photos.name)) == set(house.cubes) and agreements[1] > agreements[0]


def test_a_batch_flags_doubtful_houses_and_goes_on(refused, photos, samples, house):
    houses = photos.parent
    mixed = shutil.copytree(photos, houses / "mixed")
    other = samples.house_photos(houses.parent / "other", samples.house("333", "333", "333"))
    shutil.copy(other / "060.jpg", mixed)
    (houses / "windows").mkdir()
    (houses / "broken").mkdir()
    (houses / "broken/a.jpg").touch()
    for seed in range(2):
        samples.picture(seed).save(houses / f"windows/{seed}.png")
    assert "no plan for 1 of 4 houses" in refused("plan", houses, "--out", "out")
    assert [read(name).confident for name in (photos.name, "mixed", "windows")] == [True, False, False]
    assert (
        "disagree" in refused("plan", mixed, "--out", "out")
        and "doubtful" in Path("out/mixed/instructions.html").read_text()
    )
    assert "no confident plan" in refused("plan", houses / "windows", "--out", "out")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rig, view: view.update(size=[512, 512]), "030.jpg: has 256×256 pixels, but its camera"),
        (lambda rig, view: rig.update(width=256, height=300), "is for 256×300"),
        (lambda rig, view: view.update(K=(np.array(view["K"]) * [[2], [2], [1]]).tolist()), "another size"),
        (lambda rig, view: view.update(R=[[1, 0, 0]] * 3), "not a rotation"),
        (lambda rig, view: view.update(distortion=[0.1]), "OpenCV's order"),
        (lambda rig, view: view.pop("t"), "views.030.jpg.t"),
        (lambda rig, view: rig["views"].pop("030.jpg"), "no camera for 030.jpg"),
    ],
)
def test_a_rig_that_does_not_fit_is_refused(refused, photos, edit, message):
    edit_rig(photos, edit)
    assert message in refused("plan", photos, "--out", "out") and not Path("out").exists()


def test_bad_options_and_targets_are_refused(refused, photos):
    (photos / "cameras.json").unlink()
    assert "has 4 photos" in refused("plan", photos, "--angles", "0,30")
    assert "--cube_size" in refused("plan", photos, "--cube_size", -1)
    assert "--origin" in refused("plan", photos, "--origin", "1,2")
    assert "would tip" in refused("plan", photos, "--gripper", "parallel", "--finger_thickness", 0.03)
    for text, message in {
        '{"steps": [{"cell": [0, 0, 1], "part": "roof"}]}': "nothing under it",
        "{": "Invalid JSON",
    }.items():
        Path("target.json").write_text(text)
        assert message in refused("plan", photos, "--target", "target.json")
    assert not Path("runs").exists()


def test_planning_needs_no_lightning():
    code = "import sys, muntin.assembly.plan; sys.exit(bool({'lightning', 'timm', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
