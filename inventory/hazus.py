"""Hazus's classes by editable rules, and the table that SimCenter's R2D and pelicun read."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from pydantic import Field, ValidationError

from muntin.files.errors import InputError, first_problem, require
from muntin.inventory.config import Hazus, Section, read_yaml
from muntin.inventory.values import HAZUS_OCCUPANCIES, HAZUS_STRUCTURES
from muntin.inventory.vocabulary import AREAS, VALUES

RULES = Path(__file__).with_suffix(".yaml")
HEIGHTS = ["Low-Rise", "Mid-Rise", "High-Rise"]
LEVELS = ["Pre-Code", "Low-Code", "Moderate-Code", "High-Code", "Very High-Code", "Severe-Code"]
CLASSES = {
    "hazus_occupancy": HAZUS_OCCUPANCIES,
    "hazus_structure": HAZUS_STRUCTURES,
    "height_class": HEIGHTS,
    "design_level": LEVELS,
}
R2D_NAMES = {
    "hazus_occupancy": "OccupancyClass",
    "hazus_structure": "StructureType",
    "height_class": "HeightClass",
    "design_level": "DesignLevel",
}
NUMBERS = [*(name for name in VALUES if VALUES[name].kind == "number"), "total_area"]


class Span(Section):
    min: float = -1e300
    max: float = 1e300


class Rule(Section):
    when: dict[str, Span | list[str]] = Field(default_factory=dict)
    then: str


class Rules(Section):
    hazus_occupancy: list[Rule]
    hazus_structure: list[Rule]
    height_class: list[Rule]
    design_level: list[Rule]


def read_rules(settings: Hazus) -> Rules:
    path, known = settings.rules or RULES, [*VALUES, "total_area", "seismic_zone"]
    try:
        rules = Rules.model_validate(read_yaml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None
    for name, allowed in CLASSES.items():
        own: list[Rule] = getattr(rules, name)
        require(own and not own[-1].when, f"{path}: the last rule of {name} must have no `when`")
        for rule in own:
            require(rule.then in allowed, f"{path}: {name} cannot be {rule.then}; it is one of {', '.join(allowed)}")
            for key, condition in rule.when.items():
                require(key in known, f"{path}: a rule of {name} asks for {key}; it can ask for {', '.join(known)}")
                require(
                    isinstance(condition, Span) == (key in NUMBERS),
                    f"{path}: {key} takes {'min and max' if key in NUMBERS else 'a list'}",
                )
        known.append(name)
    return rules


def too_tall(buildings: pd.DataFrame) -> pd.Series:
    """Which are said to be of a light kind that is not built so high."""
    return buildings["structure"].isin(["W1", "W2", "wood", "MH", "S3"]) & (buildings["stories"] > 6)


def with_classes(buildings: pd.DataFrame, rules: Rules, zone: str) -> pd.DataFrame:
    """`buildings` with the four classes, each with its source."""
    facts = buildings.reindex(columns=list(VALUES)).assign(seismic_zone=zone)
    facts["total_area"] = facts["floor_area"].fillna(facts["plan_area"] * facts["stories"].fillna(1))
    if "structure_source" in buildings:  # Gaps are filled a column at a time, so a guess can contradict the height.
        facts["structure"] = facts["structure"].mask(
            too_tall(facts) & buildings["structure_source"].isin(["imputed", "vision"])
        )
    added = {}
    for name, allowed in CLASSES.items():
        own: list[Rule] = getattr(rules, name)
        facts[name] = np.select([_holds(rule, facts) for rule in own], [rule.then for rule in own], "")
        added[f"{name}_source"] = pd.Series("rule", facts.index)
        if (stated := name.removeprefix("hazus_")) in buildings and stated != name:
            has = facts[stated].isin(allowed)
            facts[name] = facts[name].mask(has, facts[stated])
            added[f"{name}_source"] = added[f"{name}_source"].mask(has, buildings[f"{stated}_source"])
    # Hazus has no model of these, whatever the rules say.
    kind, weak = facts["hazus_structure"], facts["design_level"].isin(LEVELS[:2])
    facts.loc[kind.isin(["RM1", "URM"]) & (facts["height_class"] == "High-Rise"), "height_class"] = "Mid-Rise"
    facts.loc[kind.isin(["S5", "C3", "URM"]) & ~weak, "design_level"] = "Low-Code"
    return buildings.assign(
        **{
            key: column
            for name in CLASSES
            for key, column in ((name, facts[name]), (f"{name}_source", added[f"{name}_source"]))
        }
    )


def _holds(rule: Rule, facts: pd.DataFrame) -> np.ndarray:
    holds = np.ones(len(facts), bool)
    for key, wanted in rule.when.items():
        holds &= (
            facts[key].between(wanted.min, wanted.max) if isinstance(wanted, Span) else facts[key].isin(wanted)
        ).to_numpy()
    return holds


def r2d_table(buildings: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    """R2D's table, with areas in square feet, and a count of the guessed classes and of the buildings left out."""
    unplaced, doubles = buildings["lon"].isna(), buildings["maybe_same_as"].notna()
    some = buildings[~unplaced & ~doubles].reset_index(drop=True)
    values = some.reindex(columns=["stories", "year_built", "plan_area", "replacement_cost"])
    sources = some.reindex(
        columns=[f"{name}_source" for name in ("hazus_occupancy", "hazus_structure", "stories", "year_built")]
    )
    guessed = ~sources.isin(["record", "osm"]).set_axis(list(R2D_NAMES.values()), axis=1)
    guessed["DesignLevel"] |= guessed["StructureType"]
    table = pd.DataFrame({"id": some.index + 1, "Latitude": some["lat"], "Longitude": some["lon"]})
    table["NumberOfStories"] = np.ceil(values["stories"].round(1)).astype("Int64")
    table["YearBuilt"] = values["year_built"].round().astype("Int64")
    table["PlanArea"], table["ReplacementCost"] = (
        (values["plan_area"] / AREAS["ft2"]).round(),
        values["replacement_cost"],
    )
    table = table.dropna(axis=1, how="all").join(some[list(R2D_NAMES)].rename(columns=R2D_NAMES))
    outlines = pd.Series(shapely.to_geojson(some["geometry"].to_numpy(object)), dtype="str")
    if (some["place"] == "footprint").any():
        table["Footprint"] = '{"type":"Feature","geometry":' + outlines + ',"properties":{}}'
    table["BuildingID"] = some["id"]
    table["Guessed"] = (
        guessed.astype(object).dot(guessed.columns + " ").str.strip().replace("", "none") if len(some) else []
    )
    left_out = {"without_a_place": int(unplaced.sum()), "maybe_double": int((doubles & ~unplaced).sum())}
    return table, {"buildings": len(table), "guessed": guessed.sum().astype(int).to_dict(), "left_out": left_out}
