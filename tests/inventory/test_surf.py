"""Filling gaps."""

import json
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muntin.inventory.impute import fill_gaps
from muntin.inventory.surf.gaps import Trial, gap_shapes, nearest
from muntin.inventory.surf.kriging import Variogram

COLUMNS = ["year", "stories", "use"]


def hidden(table, seed=1):
    rng = np.random.default_rng(seed)
    return table.assign(**{name: table[name].astype(object).mask(rng.random(len(table)) < 0.25) for name in COLUMNS})


def answers(table, names, **options):
    known = table.drop(columns=["parcel", "lon", "lat"]).infer_objects()
    known = known.astype(dict.fromkeys(known.columns.drop("use"), float))
    return fill_gaps(
        known, table[["lon", "lat"]].to_numpy(), {name: known[name].isna().to_numpy() for name in names}, **options
    )


@pytest.mark.parametrize("method", ["blend", "kriging", "neural"])
def test_gaps_are_filled_and_all_else_is_kept(town, muntin, method):
    truth = town(700)
    given = hidden(truth).assign(note=["=1+1", "a, b"] * 350)
    given.to_csv("gaps.csv", index=False)
    muntin(
        "inventory", "impute", "gaps.csv", "--columns", "year,stories,use", "--method", method, "--out", "filled.csv"
    )
    before, after = (pd.read_csv(name, dtype=str) for name in ("gaps.csv", "filled.csv"))
    assert after[before.columns].where(before.notna()).equals(before.replace("=1+1", "'=1+1"))
    found, report = pd.read_csv("filled.csv"), json.loads(Path("filled.report.json").read_text())
    assert found[COLUMNS].notna().all(axis=None) and found["year"].dtype == found["stories"].dtype == int
    gaps = {name: given[name].isna() for name in COLUMNS}
    assert found["year_source"].eq("imputed").equals(gaps["year"]) and found["year_low"].notna().equals(gaps["year"])
    error = (found["year"] - truth["year"])[gaps["year"]].abs().mean()
    assert error < 4.5 and 0.7 < report["year"]["expected_error"] / error < 1.4
    assert 0.83 < truth["year"].between(found["year_low"], found["year_high"])[gaps["year"]].mean() < 0.97
    right = (found["use"] == truth["use"])[gaps["use"]].mean()
    assert abs(found["use_confidence"].mean() - right) < 0.1
    assert (right > 0.85) == (method != "kriging")  # Only the area tells the use, and kriging does not see it.


def test_a_size_of_zero_stays_and_teaches_nothing(town, muntin):
    given = town(90).assign(area=lambda table: table["area"].mask(table.index % 3 == 0, 0).mask(table.index > 80))
    given.to_csv("gaps.csv", index=False)
    muntin("inventory", "impute", "gaps.csv", "--columns=area", "--out=filled.csv")
    found = pd.read_csv("filled.csv")
    assert found["area"][:81].equals(given["area"][:81]) and found["area_low"][81:].gt(0).all()


def test_a_spreadsheets_table_gives_the_same(town, muntin):
    given = hidden(town(200))
    given.to_csv("clean.csv", index=False)
    lines = given.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",").splitlines()
    Path("saved.csv").write_text(
        "\ufeffBuildings;;;;;;\r\n\r\n" + "\r\n;;;;;;\r\n".join(lines), encoding="utf-8", newline=""
    )
    for name in ("clean", "saved"):
        muntin("inventory", "impute", f"{name}.csv", "--columns=year,use", f"--out={name}.filled.csv")
    assert Path("saved.filled.csv").read_text().lower() == Path("clean.filled.csv").read_text().lower()


@pytest.mark.parametrize("suffix", ["parquet", "gpkg", "geojson"])
def test_other_formats_keep_types_and_can_be_filled_again(town, muntin, suffix):
    given = hidden(town(120)).assign(fid="x")
    given.loc[:3, ["lon", "lat"]], given.loc[:5, "year"] = np.nan, [0, 9999, -1] * 2
    given.to_csv("gaps.csv", index=False)
    muntin("inventory", "impute", "gaps.csv", "--columns=year", "--draws=1", f"--out=a.{suffix}")
    muntin(
        "inventory", "impute", f"a.{suffix}", "--columns=year,stories,use", "--probabilities=true", f"--out=b.{suffix}"
    )
    read = geopandas.read_parquet if suffix == "parquet" else geopandas.read_file
    first, draw, second = read(f"a.{suffix}"), read(f"a.draw001.{suffix}"), read(f"b.{suffix}")
    assert second["parcel"].tolist() == given["parcel"].tolist() and second["year"].between(1900, 2020).all()
    assert second[["year", "year_source"]].equals(first[["year", "year_source"]]) and second[COLUMNS].notna().all(
        axis=None
    )
    assert set(first["year_source"][draw["year"] != first["year"]]) == {"imputed"}
    assert np.allclose((second["use_p_house"] + second["use_p_flats"]).dropna(), 1, atol=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--columns=height"], "no column height"),
        (["--columns=lon"], "places the rows"),
        (["--columns=soft_story"], "never imputed"),
        (["--columns=rare"], "fewer than 5"),
        (["--columns=year", "--out=a.xlsx"], "must end in"),
        (["--columns=year", "--out=gaps.csv"], "another file"),
        ([], "--columns"),
    ],
)
def test_what_cannot_be_filled_is_refused(town, refused, options, cause):
    hidden(town(30)).assign(soft_story="yes", rare=[1, *[None] * 29]).to_csv("gaps.csv", index=False)
    assert cause in refused("inventory", "impute", "gaps.csv", *options)


def test_trials_take_the_shape_of_the_gaps():
    rng = np.random.default_rng(0)
    places = rng.random((6000, 2)) * 4000
    blocks = (rng.random((10, 10)) < 0.2)[tuple((places // 400).astype(int).T)]
    for gaps, sides in ((rng.random(6000) < 0.2, (0, 0)), (blocks, (250, 700))):
        shapes = gap_shapes(places, ~gaps, np.flatnonzero(gaps), rng)
        assert sides[0] <= max(shapes, key=shapes.get) <= sides[1]


def test_a_column_that_goes_missing_with_the_gaps_does_not_flatter_the_expected_error(town):
    truth = town(900)
    gaps = np.random.default_rng(0).random(900) < 0.3
    given = truth.assign(
        stories=truth["stories"].mask(gaps), area=truth["area"].mask(gaps & (truth.index % 8 > 0)), use="house"
    )
    answer = answers(given, ["stories"])["stories"]
    error = (answer.table()["value"] - truth["stories"]).abs().mean()
    assert answer.report["expected_error"] == pytest.approx(error, rel=0.25)


def test_draws_in_a_block_err_together(town):
    truth = town(1500)
    block = (truth["lon"].between(5.003, 5.009) | truth["lon"].between(5.013, 5.017)) & truth["lat"].between(
        50.005, 50.012
    )
    answer = answers(truth.assign(year=truth["year"].mask(block)), ["year"])["year"]
    draws = np.array([answer.draw(np.random.default_rng(seed)) for seed in range(40)])
    assert draws.mean(1).std() > 2 * draws.std(0).mean() / np.sqrt(block.sum())
    table = answer.table()
    assert 0.8 < ((table["low"].to_numpy() <= draws) & (draws <= table["high"].to_numpy())).mean() < 0.97


def test_kriging_solves_the_textbook_system():
    offsets, model = (
        np.random.default_rng(0).normal(0, 50, (1, 9, 2)),
        Variogram(0.2, np.array([0.8]), np.array([60.0])),
    )
    points = np.r_[offsets[0], [[0, 0]]]
    gamma = (0.2 + 0.8 * (1 - np.exp(-np.linalg.norm(points[:, None] - points, axis=2) / 60))) * (1 - np.eye(10))
    system = np.block([[gamma[:9, :9], np.ones((9, 1))], [np.ones(9), 0]])
    solved = np.linalg.solve(system, right := np.r_[gamma[9, :9], 1])
    weights, spread = model.weights(offsets)
    assert weights[0] == pytest.approx(solved[:9], abs=1e-4) and spread[0] ** 2 == pytest.approx(
        solved @ right, abs=1e-4
    )


@given(st.integers(2, 40), st.integers(1, 4))
def test_no_building_is_its_own_donor(count, spots):
    places, rows = np.random.default_rng(count).integers(spots, size=(count, 2)), np.arange(count)
    assert (nearest(places, Trial(rows, rows), 12) != rows[:, None]).all()


@settings(max_examples=25)
@given(
    st.integers(5, 60),
    st.sampled_from([1, 2, 1000]),
    st.sampled_from([1, 3, 1000]),
    st.sampled_from(["blend", "kriging"]),
)
def test_any_small_table_is_filled_within_its_range(count, spots, levels, method):
    rng = np.random.default_rng(count)
    values = np.r_[rng.integers(levels, size=count), [np.nan] * 9]
    known = pd.DataFrame({"a": values, "b": pd.Series(values).astype("str"), "c": rng.random(count + 9)})
    gaps = {name: np.isnan(values) for name in "ab"}
    found = fill_gaps(known, 5 + rng.integers(spots, size=(count + 9, 2)) / 1e4, gaps, method)
    low, value, high = found["a"].table()[["low", "value", "high"]].to_numpy().T
    assert ((np.nanmin(values) <= low) & (low <= value) & (value <= high) & (high <= np.nanmax(values))).all()
    assert found["b"].table()["value"].isin(known["b"]).all() and found["b"].table()["confidence"].between(0, 1).all()
