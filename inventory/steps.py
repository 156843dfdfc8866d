"""What each step of a build writes."""

import logging
from typing import Any

import pandas as pd

from muntin.inventory.city import City
from muntin.inventory.hazus import r2d_table
from muntin.inventory.impute import drawn
from muntin.inventory.page import write_page
from muntin.inventory.places import middles

log = logging.getLogger(__name__)


def records(city: City) -> None:
    _rows(city, "steps/records.csv", city.records)


def geocode(city: City) -> None:
    _rows(city, "steps/geocoded.csv", city.placed)


def _rows(city: City, name: str, rows: pd.DataFrame) -> None:
    lon, lat = middles(rows["geometry"].to_numpy(object, na_value=None)).T.round(8)
    rows = rows.assign(lon=lon, lat=lat, problems=rows["unplaced"]).drop(columns="unplaced")
    city.out.buildings(name, rows.loc[:, rows.notna().any() | (rows.columns == "geometry")])


def images(city: City) -> None:
    if len(city.pictures):
        city.out.table(
            "pictures.csv", city.pictures.assign(file=("pictures/" + city.pictures["file"]).replace("pictures/", ""))
        )


def vision(city: City) -> None:
    images(city)
    if city.seen:
        answers = {
            name: seen.answers.reindex(columns=["value", "confidence", "usable"]) for name, seen in city.seen.items()
        }
        city.out.table("steps/vision.csv", pd.concat(answers, names=["attribute", "building"]).reset_index())
    if city.screening is not None:
        from muntin.inventory.heat_map import draw_heat_map

        city.out.table("screening.csv", city.screening)
        city.out.written += draw_heat_map(city.screening, city.config.name, city.out.folder / "soft_story")
        log.info(
            "Screening: %s",
            ", ".join(
                f"{status} {count:,}" for status, count in city.screening["status"].value_counts(sort=False).items()
            ),
        )


def merge(city: City) -> None:
    _links(city)
    city.out.buildings("steps/merged.csv", city.known)


def _links(city: City) -> None:
    city.out.table("links.csv", city.merged.links)
    city.out.table("conflicts.csv", city.merged.conflicts)


def impute(city: City) -> None:
    city.out.buildings("steps/filled.csv", city.inventory)


def export(city: City) -> dict[str, Any]:
    """Returns the summary."""
    config, out, table = city.config, city.out, city.inventory
    _links(city)
    for suffix in config.formats:
        out.buildings(f"inventory.{suffix}", table)
    r2d, counts = _r2d(city)
    if counts:
        out.table("r2d.csv", r2d)
        log.info(
            "Hazus classes that rest on a guess, of %s: %s",
            f"{len(r2d):,}",
            ", ".join(f"{name} {count:,}" for name, count in counts["guessed"].items()),
        )
        if any(counts["left_out"].values()):
            log.warning(
                "Left out of r2d.csv: %d with no place, and %d that may double another", *counts["left_out"].values()
            )
    else:
        log.info("No r2d.csv: it needs hazus: {seismic_zone: …} in the config")
    for number in range(1, config.impute.draws + 1):
        plausible = city.classed(drawn(table, city.answers, config.impute.seed, number))
        out.buildings(f"draws/inventory_{number:03}.csv", plausible)
        if counts:
            out.table(f"draws/r2d_{number:03}.csv", r2d_table(plausible)[0])
    summary = city.summary(counts)
    out.document("summary.json", summary)
    return summary


def _r2d(city: City) -> tuple[pd.DataFrame, dict[str, Any] | None]:
    if not city.config.hazus:
        return pd.DataFrame(), None
    table, counts = r2d_table(city.inventory)
    return table, counts | {"seismic_zone": city.config.hazus.seismic_zone}


def map(city: City, summary: dict[str, Any] | None = None) -> None:
    summary = summary or city.summary(_r2d(city)[1])
    city.out.written.append(write_page(city.out.folder / "map.html", city.inventory, city.merged.plane, summary))


def build(city: City) -> None:
    vision(city)
    map(city, export(city))
    city.out.remove_stale()
