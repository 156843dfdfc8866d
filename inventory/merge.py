"""One row for each building, each value from the most trusted source that has it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from muntin.inventory.addresses import has_unit, without_unit
from muntin.inventory.link import link
from muntin.inventory.places import Plane, middles
from muntin.inventory.records import KEPT
from muntin.inventory.values import refines
from muntin.inventory.vocabulary import VALUES

CONFLICT = ["building", "attribute", "kept", "kept_from", "other", "other_from"]
LOOSE = {"street": "placed on the street, not on a footprint", "approximate": "placed at a similar address"}


@dataclass
class Merged:
    """The `buildings`, what became of each input row in `links`, and the values that lost in `conflicts`."""

    buildings: pd.DataFrame
    links: pd.DataFrame
    conflicts: pd.DataFrame
    plane: Plane


def merge(rows: pd.DataFrame, trust: Sequence[str], by_id: Sequence[str] = (), apart: Sequence[str] = ()) -> Merged:
    """From the rows of all sources, numbered from 0."""
    shapes = rows["geometry"].to_numpy(object, na_value=None)
    points = middles(shapes)
    plane = Plane(points)
    flat = plane.shapes(shapes)
    rows = rows.join(link(rows, flat, trust, by_id, apart))
    outlined = pd.Series(shapely.area(flat)).round(1).where(rows["place"] == "footprint")
    rows["plan_area"] = rows["plan_area"].fillna(outlined) if "plan_area" in rows else outlined
    rows["rank"] = rows["source"].map({name: rank for rank, name in enumerate(trust)})

    # A building is named after its most trusted row, and placed by its best placed one.
    ordered = rows.sort_values("rank", kind="stable")
    chief = ordered.drop_duplicates("building").set_index("building")
    names = chief["source"] + "-" + chief["id"]
    copies = names.groupby(names).cumcount()
    names = names.mask(copies > 0, names + "~" + (copies + 1).astype("str"))
    first = rows.loc[chief.index]
    buildings = pd.DataFrame(
        {
            "id": names,
            "lon": points[chief.index, 0].round(8),
            "lat": points[chief.index, 1].round(8),
            "place": first["place"],
        }
    )
    texts = ordered.groupby("building")[["address", "city", "state", "zip", "parcel"]].first().dropna(axis=1, how="all")
    buildings = buildings.join(texts).assign(records=rows.groupby("building").size())
    if "address" in buildings:
        flats = buildings.index.isin(rows["building"][rows["matched_by"] == "repeat"]) & buildings["address"].notna()
        buildings.loc[flats, "address"] = buildings["address"][flats].map(without_unit)

    conflicts, several = [], len(set(trust) - {"osm"}) > 1
    for name, said in _by_source(ordered).items():
        kept, lost = _settle(name, said)
        sources = kept["rank"].map(dict(enumerate(trust)))
        buildings[name], buildings[f"{name}_source"] = kept["value"], sources.where(sources == "osm", "record")
        if several:
            buildings[f"{name}_table"] = sources
        origins = {key: lost[key].map(dict(enumerate(trust))) for key in ("kept_from", "other_from")}
        conflicts.append(
            lost.assign(building=lost["building"].map(names), attribute=name, **origins)[CONFLICT].astype("str")
        )
    buildings = buildings.join(ordered.groupby("building")[[name for name in rows if name.startswith(KEPT)]].first())
    buildings["maybe_same_as"] = first["maybe"].map(names).astype("str")
    buildings["problems"] = first["problems"]
    add_problems(buildings, first["unplaced"])
    add_problems(buildings, first["place"].map(LOOSE))
    parcels = (first["place"] == "parcel").to_numpy()
    buildings["geometry"] = np.where(parcels, shapely.points(points[chief.index]), shapes[chief.index])
    links = rows[["source", "id", "place", "matched_by"]].assign(building=rows["building"].map(names))
    found = pd.concat(conflicts) if conflicts else pd.DataFrame(columns=CONFLICT)
    return Merged(buildings.reset_index(drop=True), links, found, plane)


def add_problems(buildings: pd.DataFrame, problems: pd.Series) -> None:
    """Note why a step did nothing for these buildings."""
    new = problems.reindex(buildings.index).astype("str").fillna("")
    buildings["problems"] = (buildings["problems"] + "; " + new).str.strip("; ")


def _by_source(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """For each attribute, what each source says of each building, the most trusted first.

    Several rows of one source are its parts, whose sizes and values add up, unless they only repeat one another.
    """
    names = [name for name in VALUES if name in rows and rows[name].notna().any()]
    adding, keys = [name for name in names if VALUES[name].adds_up], ["building", "rank"]
    many = rows[rows.duplicated(keys, keep=False)].drop_duplicates([*keys, "id", "address", *names])
    groups = many.groupby(keys)
    parts = (groups[adding].nunique() > 1).any(axis=1)
    if "dwellings" in names:
        parts |= (groups["dwellings"].max() == 1) & many["address"].fillna("").map(has_unit).groupby(
            [many[key] for key in keys]
        ).any()
    alone, found = rows[~rows.duplicated(keys, keep=False)].set_index(keys), {}
    for name in names:
        known = many.dropna(subset=name)
        if name in adding:
            joint = groups[name].sum(min_count=1).where(parts, groups[name].first())
        elif name == "plan_area":  # Flats can each repeat the whole outline's.
            joint = groups[name].sum(min_count=1).where(groups[name].nunique() > 1, groups[name].first())
        elif name in ("stories", "height"):
            joint = groups[name].max()
        else:
            votes = known.groupby([*keys, name], sort=False).size().sort_values(ascending=False, kind="stable")
            joint = votes.reset_index(name).groupby(keys)[name].first()
        said = pd.concat([alone[name], joint]).dropna().astype(rows[name].dtype).rename("value").reset_index()
        # A source's own rows can disagree too.
        others = known[[*keys, name]].drop_duplicates().rename(columns={name: "value"})
        found[name] = (
            pd.concat([said, *[others] * (name not in (*adding, "plan_area"))])
            .drop_duplicates()
            .sort_values("rank", kind="stable")
        )
    return found


def _settle(name: str, said: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each building's value, and the values that contradict it. A trusted COM gives way to another's COM4."""
    kept = said.drop_duplicates("building").set_index("building")
    pairs = said[said.duplicated("building")].join(kept.add_suffix("_kept"), on="building")
    if VALUES[name].kind == "number":
        larger = np.maximum(pairs["value"], pairs["value_kept"])
        differ = (pairs["value"] - pairs["value_kept"]).abs() > VALUES[name].tolerance * larger
    else:
        known, words = VALUES[name].kind == "class", list(zip(pairs["value"], pairs["value_kept"], strict=True))
        finer = np.array([known and refines(other, own) for other, own in words], bool)
        differ = np.array([other != own and not (known and refines(own, other)) for other, own in words], bool) & ~finer
        kept.update(pairs[finer].drop_duplicates("building").set_index("building")[["rank", "value"]])
        pairs = pairs[["building", "rank", "value"]].join(kept.add_suffix("_kept"), on="building")
    names = {"value_kept": "kept", "rank_kept": "kept_from", "value": "other", "rank": "other_from"}
    return kept, pairs[differ].rename(columns=names)
