"""One build. Each step is a property that runs the steps before it, and what is slow or costs money is kept on disk."""

import logging
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
import shapely

from muntin.files.errors import require
from muntin.files.folders import own_folder
from muntin.files.words import counted
from muntin.inventory import geocoding
from muntin.inventory.config import Paid, read_config
from muntin.inventory.corrections import correct
from muntin.inventory.hazus import read_rules, too_tall, with_classes
from muntin.inventory.impute import FEWEST, Answer, fill_gaps, with_answers
from muntin.inventory.merge import Merged, add_problems, merge
from muntin.inventory.osm import Box, read_osm
from muntin.inventory.outputs import Outputs
from muntin.inventory.page import coverage
from muntin.inventory.pictures import COLUMNS, SERVICES, gather
from muntin.inventory.records import read_records
from muntin.inventory.screening import screen
from muntin.inventory.services.client import Client
from muntin.inventory.sight import Sight
from muntin.inventory.vision import Seen, add_answers, see
from muntin.inventory.vocabulary import KEYS, VALUES

log = logging.getLogger(__name__)

FILLED = (
    "year_built",
    "stories",
    "plan_area",
    "floor_area",
    "occupancy",
    "structure",
    "material",
    "roof_shape",
    "replacement_cost",
)
WORTH_FILLING, MARGIN = 20, 0.001


class City:
    """Use it in a `with` block, which holds its folder.

    Args:
        config: The path of city.yaml.
        out: The folder to write to. By default it is one under runs/ that is always the same for this config.
    """

    def __init__(self, config: str | Path, out: str | None = None) -> None:
        self.path = Path(config).expanduser()
        self.config = read_config(self.path)
        self.rules = self.config.hazus and read_rules(self.config.hazus)
        self.out = Outputs(own_folder(out, "inventory", self.path), self.config, self.path)
        self.client = Client(self.out.folder / "work")

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self._stack.enter_context(self.out.held())
        self._stack.callback(self.client.close)
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    @cached_property
    def records(self) -> pd.DataFrame:
        """The rows of all tables of records."""
        return _stacked(read_records(self.client, self.config.records, self.path))

    @cached_property
    def placed(self) -> pd.DataFrame:
        """The records, with points for their addresses."""
        if self.config.geocoding.google:
            self.say_cost("google", len(set(geocoding.wanted(self.records).values())))
        return geocoding.place_rows(self.client, self.config.geocoding, self.records)

    @cached_property
    def merged(self) -> Merged:
        """The buildings, with what records and OpenStreetMap say of them."""
        merged = self._merge(self.placed)
        if self.config.corrections:
            correct(merged.buildings, self.config.corrections)
        return merged

    def _merge(self, records: pd.DataFrame) -> Merged:
        config = self.config
        mapped = [read_osm(self.client, config.osm, config.osm.bbox or _around(records))] if config.osm else []
        rows = _stacked([records, *mapped])
        require(len(rows), f"{self.path}: OpenStreetMap has no buildings there; `bbox` is [west, south, east, north]")
        by_id, apart = ([one.name for one in config.records if getattr(one, key)] for key in ("match_ids", "apart"))
        found = merge(rows, config.trust, by_id, apart)
        places = ", ".join(
            f"{place or 'none'} {count:,}" for place, count in found.buildings["place"].value_counts().items()
        )
        log.info(
            "Merged %s into %s. Placed by: %s",
            counted(len(rows), "row"),
            counted(len(found.buildings), "building"),
            places,
        )
        for name, count in found.links["source"][found.links["matched_by"] == "repeat"].value_counts().items():
            log.info(
                "  %s: %s repeat another's building, as flats do. `apart: true` keeps them apart",
                name,
                counted(count, "row"),
            )
        return found

    @cached_property
    def pictures(self) -> pd.DataFrame:
        """The table of `pictures.csv`."""
        settings, buildings = self.config.pictures, self.merged.buildings
        if not settings.named("photos", *SERVICES):
            return pd.DataFrame(columns=COLUMNS, dtype="str")
        sight = Sight(buildings, self.merged.plane)
        for name in settings.named("street_view", "satellite"):
            self.say_cost(name, int(sight.placed.sum()))
        return gather(self.client, settings, buildings, sight, self.out.folder / "pictures")

    @cached_property
    def seen(self) -> dict[str, Seen]:
        """What the pictures say of each attribute."""
        settings, buildings, folder = self.config.vision, self.merged.buildings, self.out.folder
        names = dict.fromkeys([*settings.attributes, *["soft_story"] * bool(settings.soft_story_checkpoint)])
        places = self.merged.plane.metres(buildings[["lon", "lat"]].to_numpy())
        return {
            name: see(name, settings, buildings, places, self.pictures, folder / "pictures", folder / "work/vision")
            for name in names
        }

    @cached_property
    def known(self) -> pd.DataFrame:
        """The buildings with all that is known or seen of them, and nothing imputed."""
        buildings = self.merged.buildings.copy()
        for kind, rows in self.pictures[self.pictures["file"] == ""].groupby("kind"):
            add_problems(buildings, f"no {kind} picture: " + buildings["id"].map(rows.set_index("building")["problem"]))
        for name, seen in self.seen.items():
            add_answers(buildings, name, seen, self.config.vision.min_confidence)
        if self.screening is not None:
            buildings["screening"] = buildings["id"].map(self.screening.set_index("id")["status"])
        return buildings

    @cached_property
    def screening(self) -> pd.DataFrame | None:
        """The table of `screening.csv`, if soft stories are listed or looked for."""
        if "soft_story" not in self.seen and "soft_story" not in self.merged.buildings:
            return None
        unseen = Seen(pd.DataFrame(), {"used": False, "why": "`vision` does not look for soft stories"})
        return screen(self.merged.buildings, self.pictures, self.seen.get("soft_story", unseen))

    @cached_property
    def answers(self) -> dict[str, Answer]:
        """SURF's answer for each attribute with gaps."""
        settings, known, gaps = self.config.impute, self.known, {}
        fewest = WORTH_FILLING if settings.columns is None else FEWEST
        for name in [name for name in FILLED if name in known] if settings.columns is None else settings.columns:
            if name in known and known[name].count() >= fewest:
                gaps[name] = known[name].isna().to_numpy()
            elif name not in known or known[name].isna().any():
                log.warning("%s: not filled, since fewer than %d buildings have it", name, fewest)
        clues = known[[name for name in VALUES if name in known and VALUES[name].kind != "text"]]
        return fill_gaps(clues, known[["lon", "lat"]].to_numpy(), gaps, settings.method, settings.seed)

    @cached_property
    def inventory(self) -> pd.DataFrame:
        """The finished table."""
        table = self.known
        for name, answer in self.answers.items():
            table = with_answers(table, name, name, answer, VALUES[name].kind == "number")
        if "structure" in table and "stories" in table:
            table = table.copy()
            add_problems(table, too_tall(table).map({True: "its structure is unlikely at its height"}))
        return self.classed(table)

    def classed(self, table: pd.DataFrame) -> pd.DataFrame:
        hazus = self.config.hazus
        return with_classes(table, self.rules, hazus.seismic_zone) if hazus and self.rules else table

    def summary(self, r2d: dict[str, Any] | None) -> dict[str, Any]:
        """What `summary.json` and the page say."""
        table, screening = self.inventory, self.screening
        problems = table["problems"].str.split("; ").explode()
        credits = ["© OpenStreetMap contributors, ODbL"] * bool(self.config.osm)
        credits += (
            self.pictures["credit"].str.replace(r".*, (Mapillary)", r"Contributors to \1", regex=True).unique().tolist()
        )
        return {
            "name": self.config.name,
            "buildings": len(table),
            "rows": self.merged.links["source"].value_counts(sort=False).to_dict(),
            "trust": self.config.trust,
            "maybe_double": int(table["maybe_same_as"].count()),
            "conflicts": len(self.merged.conflicts),
            "coverage": coverage(table),
            "vision": {name: seen.report for name, seen in self.seen.items()},
            "screening": None if screening is None else screening["status"].value_counts(sort=False).to_dict(),
            "imputed": {name: answer.report for name, answer in self.answers.items()},
            "r2d": r2d,
            "problems": problems[problems != ""].value_counts().head(20).to_dict(),
            "credits": list(filter(None, credits))[:20],
        }

    def dry_run(self) -> None:
        """Say what the paid services would be asked. No address is sent, and no picture is fetched."""
        config, addresses = self.config, len(set(geocoding.wanted(self.records).values()))
        paid = config.geocoding.named("google") + config.pictures.named("street_view", "satellite")
        if config.geocoding.google:
            self.say_cost("google", addresses)
        if pictured := config.pictures.named("street_view", "satellite"):
            buildings = self._merge(self.records).buildings
            count = len(buildings) if config.geocoding.named(*geocoding.SERVICES) else int(buildings["lon"].count())
            for name in pictured:
                self.say_cost(name, count)
        log.info("Dry run: %s", "nothing was paid for" if paid else "this config uses no paid service")

    def say_cost(self, name: str, count: int) -> None:
        settings: Paid = getattr(self.config.geocoding if name == "google" else self.config.pictures, name)
        spent = self.client.spent.get(name) or 0
        likely = min(count, max(settings.max_requests - spent, 0))
        text = f"{name}: up to {counted(count, 'request')}, less what earlier runs or free sources have answered. "
        text += f"The cap is {settings.max_requests:,}, and {spent:,} are spent, "
        log.info("%sso this run costs up to about $%.2f", text, likely * settings.price / 1000)


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Rows of several sources, with the columns that every step counts on."""
    rows = pd.concat([pd.DataFrame(), *filter(len, tables)], ignore_index=True)
    texts = [
        *(name for name in KEYS if not name.startswith(("street", "unit"))),
        "source",
        "place",
        "problems",
        "unplaced",
    ]
    rows = rows.reindex(columns=list(dict.fromkeys(["source", *texts, *rows, "geometry"])))
    rows = rows.astype(dict.fromkeys(texts, "str") | {"geometry": object})
    return rows.fillna({"problems": "", "unplaced": ""})


def _around(records: pd.DataFrame) -> Box | None:
    """The records' area and a little more, without a stray point far away."""
    bounds = pd.DataFrame(shapely.bounds(records["geometry"].to_numpy(object, na_value=None))).dropna()
    low, high = bounds.quantile(0.02), bounds.quantile(0.98)
    bounds = bounds[(bounds - bounds.median()).abs().le(2 * (high - low) + 0.05).all(axis=1)]
    return (
        (bounds[0].min() - MARGIN, bounds[1].min() - MARGIN, bounds[2].max() + MARGIN, bounds[3].max() + MARGIN)
        if len(bounds)
        else None
    )
