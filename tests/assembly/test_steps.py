import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muntin.assembly.check import check
from muntin.assembly.document import Design, Gripper, Plan, RobotFrame
from muntin.assembly.planner import make_plan
from muntin.assembly.progress import on_one_lattice
from muntin.assembly.recover import Recovered
from muntin.grammar.house import House
from muntin.grammar.random_house import random_arrangement

FINGERS = Gripper(kind="parallel")


def design(house):
    return Design(steps=[{"cell": cell, "part": part} for cell, part in house.cubes.items()])


@given(
    seed=st.integers(0, 999),
    kind=st.sampled_from(["suction", "parallel"]),
    yaw=st.floats(-360, 360),
    cube=st.floats(0.035, 0.1),
    thickness=st.floats(0.002, 0.01),
    body=st.floats(0.02, 0.2),
    reach=st.floats(0.01, 0.15),
    done=st.floats(0, 1),
)
def test_the_checker_passes_every_plan(seed, kind, yaw, cube, thickness, body, reach, done):
    house = random_arrangement(rng := np.random.default_rng(seed))
    tool = Gripper(kind=kind, finger_thickness=thickness, body_width=body, reach=reach)
    blank = Plan(cube_size=cube, gripper=tool, robot_frame=RobotFrame(origin=(0.4, -0.1, 0.02), yaw=yaw))
    work = house
    while len(work.cubes) > done * len(house.cubes):
        work = work.without([work.tops()[rng.integers(len(work.tops()))]])
    for plan in (make_plan(Recovered(house), blank), make_plan(Recovered(work), blank, design(house))):
        assert check(Plan.model_validate_json(plan.model_dump_json())) == [] and plan.confident
        assert sorted(cube.cell for cube in plan.cubes) == sorted(house.cubes)
    assert set(plan.progress.missing) == set(house.cubes) - set(work.cubes)
    House({cube.cell: cube.part for cube in plan.progress.standing})


def test_only_the_last_cube_of_a_patch_is_pushed(samples):
    plan = make_plan(Recovered(samples.house("11", "11")), Plan(gripper=FINGERS))
    assert [step.place.method for step in plan.steps] == ["grip"] * 3 + ["set_down_and_push"]
    assert plan.steps[-1].position == (0.075, 0.025, 0.025) and plan.steps[-1].place.push == (-0.012, 0, 0)


def test_poses_are_in_the_robots_frame(samples):
    blank = Plan(cube_size=0.1, robot_frame=RobotFrame(origin=(1, 2, 3), yaw=90))
    last = make_plan(Recovered(samples.house("02")), blank).steps[-1]
    assert last.position == pytest.approx((0.95, 2.15, 3.15))
    assert last.orientation == pytest.approx((0, 0, 0.5**0.5, 0.5**0.5))


def spoil_order(plan):
    plan.steps.insert(0, plan.steps.pop())


def spoil_push(plan):
    step = next(step for step in plan.steps if step.place.push)
    step.place = step.place.model_copy(update={"method": "grip", "set_down": step.position, "push": None})


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (spoil_order, "nothing supports it"),
        (spoil_push, "no room for the fingers"),
        (lambda plan: plan.steps.append(plan.steps[0]), "in its way"),
        (lambda plan: setattr(plan.steps[0], "position", (0, 0, 0.025)), "not its cell's"),
        (lambda plan: setattr(plan.robot_frame, "yaw", 10), "not square"),
        (lambda plan: setattr(plan.gripper, "kind", "suction"), "cannot make this move"),
        (lambda plan: setattr(plan.gripper, "finger_thickness", 0.02), "no room for the fingers"),
    ],
)
def test_the_checker_finds_faults(samples, spoil, fault):
    plan = make_plan(Recovered(samples.house("21", "11")), Plan(gripper=FINGERS)).model_copy(deep=True)
    spoil(plan)
    assert any(fault in line for line in check(plan))


def test_fingers_cannot_fill_a_hole_so_a_neighbour_comes_off_first(samples):
    target, work = design(samples.house("111", "111", "111")), Recovered(samples.house("111", "101", "112"))
    sucked, gripped = (make_plan(work, Plan(gripper=tool), target) for tool in (Gripper(), FINGERS))
    assert (sucked.progress.missing, sucked.progress.wrong, sucked.progress.in_the_way) == (
        [(1, 1, 0)],
        [(2, 0, 1)],
        [],
    )
    assert len(sucked.steps) == 1 and len(gripped.progress.in_the_way) == 1 and len(gripped.steps) == 2


def test_building_on_a_cell_that_no_photo_shows_is_doubtful(samples):
    work = Recovered(samples.house("0", "3"), hidden=[(0, 1, 0)])
    assert make_plan(work, Plan(), design(samples.house("1", "3"))).progress.unverified == [(0, 1, 0)]
    assert "no photo shows" in make_plan(work, Plan(), design(samples.house("2", "3"))).doubts[0]


@pytest.mark.parametrize("quarters", range(4))
def test_work_is_turned_and_shifted_onto_its_target(samples, quarters):
    target, work = samples.house("343", "202", "110"), samples.house("232", "101", "110")
    found = Recovered(work.turned(quarters).shifted(5, -2))
    assert on_one_lattice(found, design(target), calibrated=False)[0] == Recovered(work)
    stays, moved = on_one_lattice(found, design(target), calibrated=True)
    assert stays == found and moved.house == target.turned(quarters).shifted(5, -2)


def test_early_work_that_fits_in_several_places_is_doubtful(samples):
    target = design(samples.house("222", "222"))
    first, other = (on_one_lattice(Recovered(samples.house(*rows)), target, False)[0] for rows in (["2"], ["1", "2"]))
    assert not first.doubts and "several places" in other.doubts[0]
