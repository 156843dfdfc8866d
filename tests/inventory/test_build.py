"""The made-up town from end to end: vision, screening and every output."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer

from muntin.inventory import commands, example
from muntin.inventory.config import Hazus
from muntin.inventory.hazus import read_rules, with_classes
from muntin.inventory.values import CLASSES


@pytest.fixture(scope="session")
def exampleton(tmp_path_factory, offline):
    folder = tmp_path_factory.mktemp("exampleton")
    commands.build(str(commands.example(str(folder / "town"))), str(folder / "town" / "out"))
    return folder / "town"


@pytest.fixture
def copied(exampleton):
    """The town's inputs in the working folder, and its config."""
    shutil.copytree(exampleton, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("out"))
    return yaml.safe_load(Path("city.yaml").read_text())


def with_truth(table):
    houses = example.houses(np.random.default_rng(0))
    truth = pd.DataFrame(map(vars, houses), [f"{house.number} {house.street.upper()}" for house in houses])
    return table.join(truth.add_prefix("true_"), on=table["address"].str.upper().str.rpartition(" ")[0])


def test_the_example_leaves_the_working_folder_in_place(refused):
    assert "the working folder" in refused("inventory", "example", "--out=.") and Path.cwd().is_dir()


def test_the_town_is_read_as_it_was_made(exampleton):
    out = exampleton / "out"
    found, summary = with_truth(pd.read_csv(out / "inventory.csv")), json.loads((out / "summary.json").read_text())
    assert len(found) == found["true_x"].count() == 384 and "made-up" in summary["name"]
    seen = found[found["material_source"] == "vision"]
    assert len(seen) > 100 and (seen["material"] == seen["true_material"].replace("plaster", "stucco")).mean() > 0.95
    guessed = found[found["year_built_source"] == "imputed"]
    assert guessed["true_year"].between(guessed["year_built_low"], guessed["year_built_high"]).mean() > 0.8
    assert summary["coverage"]["year_built"]["imputed"] == len(guessed) and summary["conflicts"] > 0

    labels = pd.read_csv(next(out.glob("work/vision/material/*/labels.csv"))).merge(
        found, left_on="building", right_on="id"
    )
    assert set(labels["material_source"]) == {"osm"}
    sides = [labels[labels["split"] == side][["true_x", "true_y"]].to_numpy() for side in ("val", "train")]
    assert np.median(np.linalg.norm(sides[0][:, None] - sides[1], axis=2).min(1)) > 30  # Houses are 24 m apart.

    for other in (
        geopandas.read_parquet(out / "inventory.parquet"),
        *(geopandas.read_file(out / f"inventory.{name}") for name in ("gpkg", "geojson")),
    ):
        assert (
            other["id"].tolist() == found["id"].tolist()
            and other["year_built"].tolist() == found["year_built"].tolist()
        )
        assert other.crs == "EPSG:4326" and shapely.contains_xy(other.geometry, found["lon"], found["lat"]).all()
    draws = [pd.read_csv(out / f"draws/r2d_00{number}.csv")["YearBuilt"] for number in (1, 2)]
    assert set(found["year_built_source"][draws[0] != draws[1]]) == {"imputed"}

    screening = with_truth(pd.read_csv(out / "screening.csv"))
    assert screening["status"].drop_duplicates().tolist() == ["inspect", "not_assessed", "not_flagged"]
    assert screening["reason"].notna().all() and screening["retrofit"].notna().any()
    cleared = screening[screening["status"] == "not_flagged"]
    assert cleared["true_soft"].mean() < 0.03 and set(cleared["picture_date"]) == {"2026-06-01"}
    assert "imputed" not in set(found["soft_story_source"])
    with rasterio.open(out / "soft_story.tif") as heat:
        project = Transformer.from_crs(4326, heat.crs, always_xy=True).transform
        middle, edge, unseen = (
            next(heat.sample([project(*example.degrees(*at))]))[0] for at in ((200, 240), (540, 0), (540, 540))
        )
    assert middle > 0.6 and edge < 0.3 and np.isnan(unseen)


def test_a_model_that_learns_nothing_is_not_used_and_a_checkpoint_plugs_in(
    copied, built, classifier, trained, city, refused
):
    table = pd.read_csv("tax_roll.csv", dtype=str).drop(columns="Soft Story")
    table.assign(roof=np.random.default_rng(0).choice(["flat", "hip", ""], len(table))).to_csv(
        "tax_roll.csv", index=False
    )
    copied["vision"] |= {
        "attributes": ["roof_shape", "structure"],
        "soft_story_checkpoint": str(classifier / "best.ckpt"),
    }
    found = built(**copied | {"impute": {"columns": []}})
    vision = json.loads(Path("out/summary.json").read_text())["vision"]
    assert "commonest" in vision["roof_shape"]["why"] and "two classes" in vision["structure"]["why"]
    assert "vision" not in set(found["roof_shape_source"]) and vision["soft_story"]["used"]
    assert (
        pd.read_csv("out/screening.csv")["reason"].str.contains("unlike").mean() > 0.5
    )  # It learnt from other pictures.
    copied["vision"]["soft_story_checkpoint"] = str(trained / "best.ckpt")
    assert "not a classifier" in refused("inventory", "vision", *city(**copied))


@pytest.mark.parametrize(
    ("step", "file"),
    [
        ("geocode", "steps/geocoded.csv"),
        ("merge", "steps/merged.csv"),
        ("impute", "steps/filled.csv"),
        ("export", "inventory.csv"),
        ("map", "map.html"),
    ],
)
def test_each_step_runs_alone(street, city, muntin, step, file):
    muntin("inventory", step, *city(records=street.footprints()))
    assert "footprint" in Path("out", file).read_text()


def test_the_page_holds_no_owner_and_no_markup(built):
    Path("tax.csv").write_text(
        "lon,lat,address,owner,year\n5,50,1 </script><b>St,Private Person,1950\n5.1,50,=cmd(),Other,1960\n"
    )
    found = built(name="<i>Town", records=[{"path": "tax.csv", "keep": ["owner"]}])
    page = Path("out/map.html").read_text()
    assert found["kept_owner"][0] == "Private Person" and found["address"][1] == "'=cmd()"
    assert "Private" not in page and "<b>" not in page and "<i>Town" not in page and "http" not in page


def test_a_folder_keeps_no_stale_result_and_loses_no_file(street, built, city, refused):
    built(records=street.footprints(), hazus={"seismic_zone": 4}, impute={"draws": 1})
    assert Path("out/r2d.csv").is_file()
    built(records="footprints.csv")
    assert not Path("out/r2d.csv").exists() and not Path("out/draws").exists()
    Path("mine").mkdir()
    Path("mine/inventory.csv").write_text("my own")
    assert "did not write" in refused("inventory", "build", "city.yaml", "--out=mine")


def test_rules_can_be_edited(street, built, muntin, city, refused):
    muntin("inventory", "rules")
    config = {"records": street.footprints(), "hazus": {"seismic_zone": "2B", "rules": "hazus.yaml"}}
    Path("hazus.yaml").write_text(Path("hazus.yaml").read_text().replace("then: W1", "then: RM1"))
    assert set(built(**config)["hazus_structure"]) == {"RM1"}
    assert json.loads(Path("out/summary.json").read_text())["r2d"]["guessed"]["StructureType"] == 8
    Path("hazus.yaml").write_text(Path("hazus.yaml").read_text().replace("then: RM1", "then: adobe"))
    assert "cannot be adobe" in refused("inventory", "build", *city(**config))


@given(
    st.sampled_from(CLASSES["structure"]),
    st.integers(1, 30),
    st.integers(1850, 2030),
    st.sampled_from(["0", "1", "2A", "2B", "3", "4"]),
)
def test_hazus_has_a_model_for_every_building(structure, stories, year, zone):
    table = pd.DataFrame(
        {"structure": [structure], "structure_source": "record", "stories": stories, "year_built": year}
    )
    (row,) = with_classes(table, read_rules(Hazus(seismic_zone=zone)), zone).itertuples()
    assert row.hazus_structure not in ("S5", "C3", "URM") or row.design_level in ("Pre-Code", "Low-Code")
    assert row.hazus_structure not in ("RM1", "URM") or row.height_class != "High-Rise"
    assert (row.hazus_structure == structure) == (row.hazus_structure_source == "record") == structure.isupper()


@pytest.mark.slow
@pytest.mark.skipif("PELICUN_PYTHON" not in os.environ, reason="PELICUN_PYTHON is not set")
def test_pelicun_takes_the_r2d_table_to_a_loss(built):
    rows = [
        ("wood", 1, 1930, "RES1-1SNB"),
        ("W1", 1, 1990, "RES1"),
        ("URM", 9, 1990, "COM"),
        ("concrete", 12, 1960, "RES3B"),
        ("", "", 1950, ""),
    ]
    table = pd.DataFrame(rows, columns=["structure", "stories", "year", "occupancy"]).assign(
        lon=np.arange(5) / 1e3 - 122, lat=37
    )
    table.to_csv("tax.csv", index=False)
    built(records="tax.csv", hazus={"seismic_zone": 4})
    script = Path(__file__).with_name("run_pelicun.py")
    done = subprocess.run([os.environ["PELICUN_PYTHON"], script, "out/r2d.csv"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    old, new, masonry, *others = json.loads(done.stdout.splitlines()[-1])
    assert 0 < new < old < masonry <= 1 and all(0 < loss < 1 for loss in others)


def test_a_missing_extra_is_named(refused, monkeypatch):
    monkeypatch.setattr(commands, "NEEDS", ("no_such_package",))
    assert "`city` extra" in refused("inventory", "build", "city.yaml")
