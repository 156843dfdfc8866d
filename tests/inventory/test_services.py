"""Every web service, against the loopback server."""

import logging
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from muntin.inventory.services.client import signature

ADDRESSES = "address,year built\n" + "".join(f"{n} Main St,{1950 + n}\n" for n in range(1, 8))
ADDRESSES += "7 Main St #2,1957\n99 Nowhere Rd,1900\n5 Oak,1901\n,1902\n"


@pytest.fixture
def records(street):
    Path("tax.csv").write_text(ADDRESSES)
    return [{"path": "tax.csv", "every_row": {"city": "Town"}}, street.footprints()]


@pytest.fixture
def pictures(street, city, muntin):
    def fetch(**sources):
        muntin("inventory", "images", *city(records=street.footprints(), pictures=sources))
        table = pd.read_csv("out/pictures.csv", dtype=str, keep_default_na=False)
        return table.set_index(table["building"].str[-1].astype(int)).sort_index()

    return fetch


def test_googles_signature():
    assert signature(b"/maps/api/geocode/json?address=Sesame+St.&client=foo", "a2V5") == "fxbWUIcNPZSekVOhp2ul9LW5TpY="


@pytest.mark.parametrize(("name", "route"), [("census", "locations"), ("google", "geocode"), ("nominatim", "search")])
def test_addresses_find_their_own_footprints_or_none(services, records, built, name, route):
    services.faults[route] = [429, "html", 504]
    settings = services.at(**{"census": {"batch": 1}, "google": {"max_requests": 99}}.get(name, {}))
    found = built(records=records, geocoding={name: settings})
    for number in range(1, 8):
        (row,) = found[found["year_built"] == 1950 + number].itertuples()
        assert row.place == "footprint"
        assert (row.lon, row.lat) == pytest.approx(services.degrees(*services.middle(number)))
    lost = found[found["lon"].isna()]
    assert len(found) == 11 and lost["year_built"].tolist() == [1900, 1901, 1902]
    assert lost["problems"].str.contains(f"{name}: ").tolist() == [True, True, False]
    assert set(pd.read_csv("out/links.csv").query("source == 'tax'")["place"].dropna()) == {
        "street" if name == "census" else "rooftop"
    }
    assert services.count(route) == 9 + 3  # Each address once, whatever its flats.


def test_no_address_is_sent_unless_a_service_is_named_and_the_paid_one_gets_the_rest(services, records, built):
    assert built(records=records)["problems"].str.contains("no `geocoding`").sum() == 9 and not services.asked
    built(records=records, geocoding={"google": services.at(max_requests=99), "census": services.at()})
    assert Counter(route for route, _ in services.asked) == {"locations": 1, "geocode": 2}


def test_a_failed_request_costs_its_building_only_and_is_asked_again(services, records, built):
    config = {
        "records": records,
        "geocoding": {"google": services.at(max_requests=99, retries=1, timeout=0.3, workers=1)},
    }
    services.faults["geocode"] = [{"status": "OVER_QUERY_LIMIT"}, "slow"]
    assert built(**config)["problems"].str.contains("google failed: no reply in time").sum() == 1
    before = len(services.asked)
    assert not built(**config)["problems"].str.contains("failed").any() and len(services.asked) == before + 1


def test_a_dead_service_is_given_up(services, built):
    Path("tax.csv").write_text("address,zip\n" + "".join(f"{n} Elm St,02134\n" for n in range(1, 41)))
    services.faults["search"] = [502] * 99
    found = built(records="tax.csv", geocoding={"nominatim": services.at(retries=1)})
    assert len(found) == 40 and len(services.asked) == 20 and found["problems"].str.contains("nominatim").all()


def test_the_rate_limit_holds_across_threads(services, records, built):
    times, answer = [], services.answer
    services.answer = lambda request: (times.append(time.monotonic()), answer(request))[1]
    built(records=records, geocoding={"nominatim": services.at(per_second=20, workers=8)})
    assert max(times) - min(times) > 0.3


@pytest.mark.parametrize("name", ["street_view", "satellite", "tiles", "mapillary"])
def test_each_picture_shows_its_own_building(services, pictures, name, monkeypatch):
    monkeypatch.setenv("GOOGLE_MAPS_SIGNING_SECRET", "a2V5")
    settings = {
        "tiles": services.at("/tiles/{z}/{x}/{y}", credit="The county", date="2020"),
        "mapillary": services.at("/graph"),
    }
    services.faults |= {route: ["truncated", 503] for route in ("streetview", "staticmap", "tiles")} | {"cdn": [403]}
    source = {name: settings.get(name, services.at(max_requests=20))}
    found = pictures(**source)
    taken = found[found["file"] != ""]
    assert [services.shown(Path("out", file)) for file in taken["file"]] == list(taken.index)
    assert len(taken) >= {"street_view": 6, "mapillary": 7}.get(name, 8) and len(found) == 8
    assert (found["problem"] == "").equals(found["file"] != "") and taken["credit"].all()
    assert set(taken["date"]) == {{"street_view": "2014-04", "tiles": "2020", "mapillary": "2017-10-09"}.get(name, "")}
    assert "Authorization" not in services.headers.get("cdn", {})
    before = len(services.asked)
    Path("out", taken["file"].iloc[0]).unlink()
    assert pictures(**source).equals(found) and len(services.asked) == before


@pytest.mark.parametrize(
    ("name", "route", "fault"),
    [("street_view", "streetview", "grey"), ("street_view", "streetview", 404), ("tiles", "tiles", "blank")],
)
def test_a_placeholder_is_no_picture(services, pictures, name, route, fault):
    services.faults[route] = [fault] * 99
    settings = services.at("/tiles/{z}/{x}/{y}", credit="x") if name == "tiles" else services.at(max_requests=20)
    found = pictures(**{name: settings})
    assert not found["file"].any() and found["problem"][1] == f"{name} has no picture here"


def test_the_cap_counts_retries_and_lasts(services, pictures, city, muntin, refused, street, capsys):
    assert "max_requests" in refused(
        "inventory", "build", *city(records="x.csv", pictures={"satellite": services.at()})
    )
    config = city(records=street.footprints(), pictures={"satellite": services.at(max_requests=5, price=1000)})
    muntin("inventory", "build", *config, "--dry_run=true")
    assert "up to 8 requests" in (said := capsys.readouterr().out) and "$5.00" in said and not services.asked
    services.faults["staticmap"] = [500, 500]
    for cap, count in ((5, 3), (5, 3), (7, 5)):
        found = pictures(satellite=services.at(max_requests=cap))
        assert services.count("staticmap") == cap and found["file"].astype(bool).sum() == count
    assert set(found["problem"]) == {"", "satellite reached max_requests"}


@pytest.mark.parametrize("name", ["street_view", "satellite", "mapillary", "signature", "billing"])
def test_a_refused_key_stops_at_once_and_is_never_shown(services, street, city, refused, monkeypatch, caplog, name):
    caplog.set_level(logging.DEBUG)
    wrong = {"signature": ["GOOGLE_MAPS_SIGNING_SECRET"], "billing": []}.get(
        name, ["GOOGLE_MAPS_API_KEY", "MAPILLARY_TOKEN"]
    )
    for variable in wrong:
        monkeypatch.setenv(variable, "d3Jvbmcta2V5")
    services.faults["streetview"] = [403] * 9
    source = (
        {"mapillary": services.at("/graph")}
        if name == "mapillary"
        else {"satellite" if name == "satellite" else "street_view": services.at(max_requests=99)}
    )
    message = refused("inventory", "build", *city(records=street.footprints(), pictures=source))
    assert "refused" in message and (services.count("streetview") if name == "billing" else len(services.asked)) == 1
    assert "d3Jvbmcta2V5" not in message + caplog.text and "k3y" not in message + caplog.text


def test_keys_reach_no_file_and_no_other_address(services, records, built, city, refused, monkeypatch):
    services.faults["geocode"] = [{"status": "ZERO_RESULTS", "echo": services.key}]
    built(
        records=records,
        geocoding={"google": services.at(max_requests=99)},
        pictures={"mapillary": services.at("/graph")},
    )
    assert not [
        path
        for path in Path("out").rglob("*")
        if b"k3y" in str(path).encode() + (path.read_bytes() if path.is_file() else b"")
    ]
    services.faults["search"] = [302]
    assert "has moved" in refused("inventory", "build", *city(records=records, geocoding={"nominatim": services.at()}))
    assert not services.count("elsewhere")
    pasted = refused("inventory", "build", *city(records=records, pictures={"mapillary": {"key_env": services.key}}))
    assert "never the key" in pasted and "k3y" not in pasted
    monkeypatch.delenv("GOOGLE_MAPS_API_KEY")
    config = city(records=records, pictures={"satellite": services.at(max_requests=9)})
    assert "environment variable GOOGLE_MAPS_API_KEY" in refused("inventory", "build", *config)


@pytest.mark.slow
def test_a_killed_build_repeats_no_finished_request(services, street, city, spawn, muntin):
    config = city(records=street.footprints(), pictures={"satellite": services.at(max_requests=9, workers=1)})
    services.faults["staticmap"] = [None] * 4 + ["slow"]
    process = spawn("inventory", "build", *config)
    while len(services.asked) < 5 and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    muntin("inventory", "build", *config)
    assert sorted(Counter(services.asked).values()) == [1] * 7 + [2]
    assert pd.read_csv("out/pictures.csv")["file"].count() == 8


def test_overpass_is_split_when_it_runs_out_of_time(services, built):
    services.faults["interpreter"] = [429, 504]
    box = [*services.degrees(-30, -40), *services.degrees(150, 40)]
    found = built(osm={"overpass": services.at("/interpreter"), "bbox": box})
    assert sorted(found["stories"]) == list(range(1, 9)) and set(found["stories_source"]) == {"osm"}
    assert found["plan_area"].between(98, 102).all()


@pytest.mark.parametrize(("name", "path"), [("arcgis", "/arcgis/FeatureServer/0"), ("socrata", "/d/abcd-1234")])
def test_portals_are_read_to_their_end(services, built, name, path, monkeypatch):
    monkeypatch.setenv("PORTAL", "t0ken")
    route = "resource" if name == "socrata" else name
    services.faults[route] = [None, "html"]
    found = built(records=[{name: services.at(path, key_env="PORTAL")}])
    assert found["year_built"].fillna(0).tolist() == [0, *range(1952, 1959)] and found["lon"].notna().all()
    assert "t0ken" in str(services.headers[route]) and "t0ken" not in str(services.asked)


def test_a_lost_page_stops_the_build(services, city, refused):
    services.faults["arcgis"] = [None, None, *[{"error": {"code": 500, "message": "Busy"}}] * 20]
    assert "Busy" in refused("inventory", "build", *city(records=[{"arcgis": services.at("/arcgis/FeatureServer/0")}]))
    services.faults["arcgis"] = [{"error": {"code": 499, "message": "Token Required"}}]
    assert "Token Required" in refused(
        "inventory", "build", *city(records=[{"arcgis": services.at("/arcgis/FeatureServer/1")}])
    )
