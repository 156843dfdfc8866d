"""Reading records, and merging them."""

import json
import math
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from muntin.inventory.addresses import address_keys
from muntin.inventory.city import _stacked
from muntin.inventory.merge import merge
from muntin.inventory.records import places_of
from muntin.inventory.tables.read import read_table
from muntin.inventory.tables.write import write_table
from muntin.inventory.values import read_values

CLEAN = """parcel,lon,lat,year built,stories,floor area (sq ft),use
007,5.001,50.5,1950,1.5,1200.5,Single Family
008,5.002,50.5,0,2,980,RES3B
"""
SAVED = {
    "german.csv": "\ufeffTax roll;;;;;;\n;;;;;;\n"
    + CLEAN.upper().replace(",", ";").replace(".", ",").replace("1200", "1.200").replace("\n", "\r\n;;;;;;\r\n"),
    "titled.csv": "Tax roll, 2026\n\n" + CLEAN.replace("1200.5", '"1,200.5"').replace(",0,", ",#ERR,"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "total.csv": CLEAN + "Total,,,,,2180.5,\n",
    "units.csv": CLEAN.replace("use\n", "use\n,deg,deg,,,ft2,\n").replace("1950", "１９５０"),
    "dashes.csv": CLEAN.replace("use\n", "use\n,-,-,-,-,-,\n") + "-----\n",
    "excel.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "swapped.csv": CLEAN.replace("lon,lat", "latitude,longitude").replace("5.00", "−105.00"),
}


@pytest.mark.parametrize("name", [*SAVED, "a.xlsx", "a.parquet", "a.gpkg", "a.geojson", "a.shp", "geo.parquet"])
def test_a_table_is_the_same_however_it_is_saved(built, name):
    Path("clean.csv").write_text(CLEAN)
    table = pd.read_csv("clean.csv", dtype={"parcel": str})
    if name in SAVED:
        Path(name).write_text(SAVED[name], encoding="utf-8", newline="")
    elif name == "a.xlsx":
        with pd.ExcelWriter(name) as book:
            pd.Series(["From the assessor", "Ask for more"]).to_excel(book, sheet_name="Read me", index=False)
            table.to_excel(book, index=False, startrow=2)
    elif name == "a.parquet":
        table.to_parquet(name)
    else:
        table = table.rename(columns={"floor area (sq ft)": "bldg_sqft"})
        shapes = geopandas.GeoDataFrame(
            table, geometry=shapely.points(table.pop("lon"), table.pop("lat")), crs=4326
        ).to_crs(32631)
        shapes.to_parquet(name) if name == "geo.parquet" else shapes.to_file(name)
    clean, found = (built(records=[{"path": path, "name": "tax"}]) for path in ("clean.csv", name))
    assert clean[["id", "floor_area", "occupancy"]].to_numpy().tolist() == [
        ["tax-007", 111.53, "RES1"],
        ["tax-008", 91.04, "RES3"],
    ]
    pd.testing.assert_frame_equal(found, clean.assign(lon=[-105.001, -105.002]) if name == "swapped.csv" else clean)


def test_a_misspelt_geometry_is_refused_and_not_dropped(city, refused):
    shapes = [{"type": kind, "coordinates": [5, 50]} for kind in ("Point", "Piont")]
    features = [{"type": "Feature", "properties": {"year": 1950}, "geometry": shape} for shape in shapes]
    Path("tax.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert "tax.geojson: a geometry has a type" in refused("inventory", "build", *city(records="tax.geojson"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"lon,lat\n", "no rows"),
        ("address,owner\n1 Main St,Müller".encode("cp1252"), "UTF-8"),
        (b"lon,lat,lon\n1,2,3", "two columns"),
        (b"address;value\n1 Main St;1,234", "decimal comma"),
        (b"x,y\n500000,4000000", "crs"),
        (b"year,owner\n1950,A", "no coordinates"),
        (b"lon,lat\n1,2\n1,2\n1,2,3", "line 4"),
    ],
)
def test_a_bad_table_gets_one_message(city, refused, content, cause):
    Path("tax.csv").write_bytes(content)
    message = refused("inventory", "build", *city(records="tax.csv"))
    assert "tax.csv" in message and cause in message and not Path("out").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("records: [a.csv", "not YAML"),
        ("name: x", "`records`"),
        ("records: a.csv\nhazus: {seismic_zone: 5}", "seismic_zone"),
        ("records: a.csv\nimpute: {columns: [soft_story]}", "never imputed"),
        ("records: a.csv\ngeocoding: {nominatim: }", "url"),
        ("records: [{path: a.csv, units: {height: yards}}]", "m or ft"),
        ("records: a.csv\nrecords: b.csv", "given twice"),
        ("a: &a [x, *a]", "aliases"),
        ("a: " + "[" * 5000, "city.yaml"),
        ("records: out/inventory.csv", "overlap"),
    ],
)
def test_a_bad_config_gets_one_message(refused, text, cause):
    Path("city.yaml").write_text(text)
    assert cause in refused("inventory", "build", "city.yaml", "--out=out")


def test_it_shows_the_lines_to_add_and_they_work(city, muntin, capsys):
    from muntin.cli import main

    Path("tax.csv").write_text("lon,lat,Year Built,EffYrBlt,Area,Assessed Value\n5,50,1950,1990,100,5000\n")
    Path("city.yaml").write_text("records:\n  - path: tax.csv\n")
    assert main(["inventory", "records", "city.yaml", "--out=out"]) == 1
    lines = capsys.readouterr().err.split("\n", 1)[1]
    assert "EffYrBlt" in lines and "m2 or ft2" in lines
    Path("city.yaml").write_text("records:\n  - path: tax.csv\n" + lines.replace("?", "ft2"))
    muntin("inventory", "records", "city.yaml", "--out=out")
    assert "<- Year Built" in capsys.readouterr().out
    (row,) = pd.read_csv("out/steps/records.csv").to_dict("records")
    assert (row["year_built"], row["floor_area"], row["assessed_value"]) == (
        1950,
        9.29,
        5000,
    ) and "replacement_cost" not in row


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        (
            "stories",
            {
                "1.79999995": 1.8,
                "2 STORY": 2,
                "One Story": 1,
                "1 1/2": 1.5,
                "1,2": 2,
                "<4": None,
                "0": None,
                "999": None,
            },
        ),
        (
            "year_built",
            {
                "1890s": 1895,
                "1983-05-01": 1983,
                "before 1939": None,
                "1908..1939": None,
                "1950-1954": 1952,
                "1975 (remodel 1990)": None,
                "pre-1940": None,
                "0": None,
                "9999": None,
            },
        ),
        ("height", {"12.13 m": 12.13, "10 ft": 3.05, "10'6\"": 3.2, "7": 7, "tall": None}),
        (
            "occupancy",
            {
                "RES1-1SNB": "RES1",
                "res3b": "RES3",
                "COM": "COM",
                "SINGLE FAMILY RESIDENTIAL": "RES1",
                "APT/HOTEL": None,
                "non-residential": None,
                "yes": None,
            },
        ),
        ("structure", {"C2L": "C2", "H1": "MH", "Wood Frame": "wood", "URM": "URM"}),
    ],
)
def test_values_as_sources_write_them(name, cells):
    assert [None if pd.isna(value) else value for value in read_values(name, pd.Series(list(cells)))] == list(
        cells.values()
    )


@given(st.text(max_size=20), st.sampled_from(["stories", "year_built", "height", "occupancy", "soft_story"]))
def test_any_text_is_a_value_or_unknown(text, name):
    (value,) = read_values(name, pd.Series([text], dtype="str"))
    assert pd.isna(value) or isinstance(value, str) or 0 < value < math.inf
    assert all(key.strip() for key in address_keys(text))


@given(
    st.lists(
        st.text("ab=+-@',;\"é1", min_size=1, max_size=5).filter(lambda text: text[0] != "'"), min_size=1, max_size=4
    )
)
def test_text_survives_a_table_and_is_no_formula(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    write_table(pd.DataFrame({"name": [f"{text}x" for text in texts], "lon": 1.5, "lat": 2.5}), path)
    assert read_table(path)["name"].tolist() == [f"{text}x" for text in texts]
    assert not pd.read_csv(path)["name"].str.match("[=+@-]").any()


def test_spellings_of_an_address():
    assert address_keys("1275 08TH AV") == address_keys("1275 8th Avenue, Apt. 4") == ["1275 8 ave"]
    assert address_keys("263 N INDIANA AVE #A") == address_keys("263 North Indiana Ave, Town CA")
    assert address_keys("3120/3122 ESTERO BLVD") == ["3120 estero blvd", "3122 estero blvd"]
    assert address_keys("490 1/2 Elm St") != address_keys("490 Elm St") and not address_keys("0 UNKNOWN")
    assert address_keys("Unioninkatu 10") == address_keys("10 Unioninkatu")


def test_trust_sources_and_conflicts(street, built):
    lon, lat = street.degrees(*street.middle(1))
    Path("tax.csv").write_text(f"lon,lat,year,use,owner\n{lon},{lat},1950,COM,A\n")
    Path("map.csv").write_text(f'wkt,year,use,stories\n"{street.outline(1)}",1970,COM4,3\n')
    (row,) = built(records=["tax.csv", "map.csv"]).to_dict("records")
    assert (row["year_built"], row["year_built_table"], row["occupancy"], row["stories_table"]) == (
        1950,
        "tax",
        "COM4",
        "map",
    )
    assert pd.read_csv("out/conflicts.csv").to_numpy().tolist() == [
        ["tax-row1", "year_built", 1950, "tax", 1970, "map"]
    ]
    assert "owner" not in str(row) and row["place"] == "footprint"
    assert built(records=["tax.csv", "map.csv"], trust=["map", "tax"])["year_built"].tolist() == [1970]


def test_flats_are_one_building_and_a_shared_point_is_not(built):
    flats = "".join(f"5,50,1 Main St #{unit},{area},1960\n" for unit, area in enumerate((50, 50, 70)))
    copy = "5.2,50,4 Elm St,90,\n"
    repeats = "".join(f"5.1,50,2 Main St Unit {unit},900,1960\n" for unit in "AB")
    Path("tax.csv").write_text(
        f"lon,lat,address,floor_area_m2,year\n{flats}{repeats}5.2,50,3 Elm St,80,\n5.2,50,4 Elm St,90,\n{copy}"
    )
    found = built(records="tax.csv")
    assert found[["address", "floor_area", "records"]].to_numpy().tolist() == [
        ["1 Main St", 170, 3],
        ["2 Main St", 900, 2],
        ["3 Elm St", 80, 1],
        ["4 Elm St", 90, 2],
    ]


def test_ids_and_parcels_match_only_when_they_are_meant_to(street, built, city, refused):
    Path("tax.csv").write_text("id,apn,year\n2,A-1,1950\n")
    assert len(built(records=["tax.csv", street.footprints()])) == 9
    assert len(built(records=[{"path": path, "match_ids": True} for path in ("tax.csv", "footprints.csv")])) == 8
    Path("lots.csv").write_text(f'apn,wkt\na1,"{street.outline(3).buffer(1e-4)}"\n')
    assert "not certain" in refused("inventory", "build", *city(records=["lots.csv"]))
    found = built(records=["tax.csv", {"path": "lots.csv", "shapes": "parcels"}, "footprints.csv"])
    assert len(found) == 8 and found["plan_area"].max() < 105
    assert found["lon"][0] == pytest.approx(street.outline(3).centroid.x) and found["year_built"][0] == 1950


def test_rows_that_only_borrow_an_outline_stay_apart(street, built):
    table = pd.DataFrame(
        {"year": [1950, 1950, 1970, 1950], "plan_area_m2": [40, 60, 90, 70], "wkt": street.outline(1).wkt}
    )
    table[["lon", "lat"]] = [street.degrees(*street.middle(number)) for number in (1, 1, 1, 5)]
    table.to_csv("tax.csv", index=False)
    assert built(records="tax.csv")[["plan_area", "place"]].to_numpy().tolist() == [
        [100, "footprint"],
        [90, "footprint"],
        [70, "point"],
    ]
    assert len(built(records=[{"path": "tax.csv", "apart": True}])) == 4


def test_corrections_and_lists_find_their_buildings(street, built, city, refused):
    Path("map.csv").write_text(f'address,wkt\n1 Main St,"{street.outline(1)}"\n')
    Path("tax.csv").write_text("apn,address,year\n00-2,1 MAIN STREET,1985\n")
    Path("list.csv").write_text("apn\n002\n")
    Path("fixes.csv").write_text("id,Year Built,stories\nlist-002,1901,\n")
    config = {
        "records": [{"path": "list.csv", "every_row": {"soft_story": "yes"}}, "tax.csv", "map.csv"],
        "corrections": "fixes.csv",
    }
    (row,) = built(**config).itertuples()
    assert (row.year_built, row.year_built_table, row.screening, row.records) == (1901, "corrections", "inspect", 3)
    Path("fixes.csv").write_text("id,year_built\nlist-003,1901\n")
    assert "list-003 is not" in refused("inventory", "build", *city(**config))


def rows_of(source, shapes, **columns):
    shapes = np.array(shapes, object)
    return pd.DataFrame(
        {"source": source, "id": list(map(str, range(len(shapes)))), "geometry": shapes, "place": places_of(shapes)}
        | columns
    )


def test_a_point_on_the_street_between_two_houses_joins_neither(street):
    houses = rows_of("map", [street.outline(number) for number in (1, 2, 3)])
    points = rows_of("tax", shapely.points([street.degrees(0, 1), street.kerb(3)]), place="street")
    found = merge(_stacked([points, houses]), ["tax", "map"]).buildings.set_index("id")
    assert found["place"].to_dict() == {
        "tax-0": "street",
        "tax-1": "footprint",
        "map-0": "footprint",
        "map-1": "footprint",
    }
    assert found["maybe_same_as"].dropna().to_dict() == {"map-0": "tax-0"}


@given(
    st.lists(st.sets(st.integers(1, 8), min_size=1), min_size=3, max_size=3), st.floats(-7, 7), st.permutations("abc")
)
def test_no_building_is_dropped_or_doubled(street, subsets, shift, trust):
    first, second, third = map(sorted, subsets)
    rows = [
        rows_of("a", [street.outline(number) for number in first], year_built=[1900.0 + n for n in first]),
        rows_of("b", [street.outline(number, shift) for number in second], year_built=[1900.0 + n for n in second]),
        rows_of("c", [street.outline(number).centroid for number in third], year_built=[1900.0 + n for n in third]),
    ]
    found = merge(_stacked(rows), trust)
    assert sorted(found.buildings["year_built"] - 1900) == sorted(set.union(*subsets))
    assert (
        found.buildings["records"].sum() == len(found.links)
        and found.buildings["id"].is_unique
        and found.conflicts.empty
    )


def test_fort_myers_beach(real_data, built):
    folder = real_data / "records"
    assessor = {
        "columns": {"year_built": "ActualYearBuilt", "floor_area": "ActualArea"},
        "units": {"floor_area": "ft2"},
    }
    national = {"columns": {"plan_area": None, "replacement_cost": "repaircost"}, "units": {"height": "ft"}}
    names = ("beach_assessor.csv", "beach_footprints.geojson", "nsi.geojson")
    records = [
        {"path": str(folder / f"fort_myers_{name}")} | more
        for name, more in zip(names, (assessor, {}, national), strict=True)
    ]
    found = built(records=records, impute={"method": "neighbours"}, hazus={"seismic_zone": 0})
    assert 3518 <= len(found) < 3650 and found["records"].sum() == 2368 + 3386 + 3518
    assert found["lat"].between(26.3, 26.5).all() and found["year_built"].between(1800, 2030).all()
    assert set(found["replacement_cost_table"].dropna()) == {"fort_myers_nsi"}


def test_helsinki(real_data, built):
    found = built(osm=str(real_data / "records" / "helsinki.osm.pbf"), impute={"method": "kriging"})
    assert len(found) == 501 and found["stories"].between(1, 13).all()
    assert found["stories_source"].value_counts()["osm"] == 169 and found["plan_area"].max() < 20_000
