"""Which rows are about the same building."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
import shapely

from muntin.datamodules.splits import linked
from muntin.inventory.addresses import address_keys, has_unit
from muntin.inventory.vocabulary import VALUES

PLACES = ("footprint", "parcel", "point", "rooftop", "street", "approximate", "")
"""From the surest. A building's place is that of its first row, and later rows join it."""

REACH = {"point": 6.0, "rooftop": 6.0, "street": 25.0}
SAME_ADDRESS_WITHIN, SAME_BUILDING_WITHIN, STREET_WITHIN = 250.0, 15.0, 60.0


def link(
    rows: pd.DataFrame, shapes: np.ndarray, trust: Sequence[str], by_id: Sequence[str], apart: Sequence[str]
) -> pd.DataFrame:
    """For each row: `building`, which is the number of that building's first row, `matched_by` and `maybe`.

    Args:
        rows: Of all sources, numbered from 0.
        shapes: Their geometry in metres.
        trust: The sources' names in order.
        by_id: The sources whose ids are the same buildings'.
        apart: The sources whose rows never repeat a building.
    """
    return _Links(rows, shapes, by_id).run(trust, apart)


class _Links:
    def __init__(self, rows: pd.DataFrame, shapes: np.ndarray, by_id: Sequence[str]) -> None:
        self.rows, self.shapes, self.points = rows, shapes, shapely.point_on_surface(shapes)
        self.source, self.place = rows["source"].to_numpy(object), rows["place"].to_numpy(object)
        self.building, self.how = np.full(len(rows), -1), np.full(len(rows), "", object)
        addresses = rows["address"].dropna()
        self.keys = {
            "id": rows["id"][rows["source"].isin(by_id)].str.lower(),
            "address": addresses.astype(object)
            .map({text: address_keys(text) for text in addresses.unique()})
            .explode()
            .dropna(),
            "parcel": rows["parcel"].dropna().str.lower().str.replace(r"\W", "", regex=True).str.lstrip("0"),
        }
        self.keys["parcel"] = self.keys["parcel"][self.keys["parcel"] != ""]

    def run(self, trust: Sequence[str], apart: Sequence[str]) -> pd.DataFrame:
        leader = np.where(np.isin(self.source, apart), np.arange(len(self.source)), self._leaders())
        for place in PLACES:
            here = (self.place == place) & (leader == np.arange(len(leader)))
            # Every source is matched before any begins a building, since a row may be found only through another's.
            for begins, source in product((False, True), trust):
                rows = np.flatnonzero(here & (self.source == source))
                exact = place in PLACES[:4]
                for how in ("id", "place", "address", "parcel") if exact else ("id", "address", "parcel", "place"):
                    if len(left := rows[self.building[rows] < 0]) and (self.building >= 0).any():
                        found = self._by_place(left, place) if how == "place" else self._by_key(left, how)
                        self.building[found.index], self.how[found.index] = found.to_numpy(), how
                if begins:
                    new = rows[self.building[rows] < 0]
                    self.building[new] = new
                    followers = np.flatnonzero(np.isin(leader, rows) & (self.building < 0))
                    self.building[followers], self.how[followers] = self.building[leader[followers]], "repeat"
        return pd.DataFrame({"building": self.building, "matched_by": self.how, "maybe": self._maybe()})

    def _leaders(self) -> np.ndarray:
        """Within a source, the first row of those that repeat one building, as a condominium's flats do.

        They have one outline and year; or one id and place; or one address, with flats' numbers or in copies of a
        row. Rows that only share a point stay apart, since that may be a parcel's or a town's middle.
        """
        rows, own = self.rows, pd.Series(np.arange(len(self.rows))).astype("str")
        outline = pd.Series(pd.factorize(shapely.to_wkb(self.shapes))[0]).astype("str")
        address = self.keys["address"].groupby(level=0).first().reindex(rows.index).astype("str")
        address += "|" + rows["city"].fillna("").str.lower() + rows["zip"].fillna("")
        site = pd.factorize(rows["source"] + "|" + address)[0]
        flats = pd.Series(np.isin(site, site[rows["address"].fillna("").map(has_unit).astype(bool)]) & (site >= 0))
        spots = pd.DataFrame({"x": shapely.get_x(self.points), "y": shapely.get_y(self.points)})
        off = np.hypot(*(spots - spots.groupby(site).transform("median")).to_numpy().T)
        years = rows.reindex(columns=["year_built"])["year_built"].astype("str").fillna("")
        outlined = rows["place"] == "footprint"
        together = flats & ~outlined & ~(off > SAME_BUILDING_WITHIN)
        # An estate's blocks can share an address. Flats far from its middle are one building only on one spot.
        first = address.where(together, (address + outline).where(rows["place"].isin(["point", "parcel"]) & flats))
        first = first.mask(outlined, outline + "|" + years).fillna("#" + own)
        values = pd.util.hash_pandas_object(rows[rows.columns.intersection(["address", *VALUES])], index=False)
        ids = rows["id"].mask(rows["id"].str.fullmatch(r"row\d+") & address.notna(), values.astype("str"))
        second = ids + "|" + outline + "|" + address.fillna("")
        groups = linked(*(pd.factorize(rows["source"] + "|" + key)[0] for key in (first, second)))
        order = pd.DataFrame({"group": groups, "rank": rows["place"].map(PLACES.index)}).sort_values(
            "rank", kind="stable"
        )
        return np.asarray(order.index.to_series().groupby(order["group"]).transform("first").sort_index())

    def _by_key(self, rows: np.ndarray, how: str) -> pd.Series:
        """Matches by a key that only one building has, and that no distance or town contradicts."""
        keys = self.keys[how].rename("key").rename_axis("row").reset_index()
        keys["building"] = self.building[keys["row"]]
        pairs = keys[keys["row"].isin(rows)][["row", "key"]].merge(
            keys[keys["building"] >= 0], on="key", suffixes=("", "_known")
        )
        if how != "id":
            apart = shapely.distance(self.shapes[pairs["row"]], self.shapes[pairs["building"]])
            fits = ~(apart > SAME_ADDRESS_WITHIN)
            towns = self.rows["zip"].str[:5].str.lstrip("0"), self.rows["city"].str.lower()
            for town in (town.to_numpy(object, na_value="") for town in towns):
                mine, theirs = town[pairs["row"]], town[pairs["row_known"]]
                fits &= (apart >= 0) | (mine == theirs) | (mine == "") | (theirs == "")
            # Two outlines that do not overlap are two buildings, as a house and its garage are.
            fits &= (self.place[pairs["row"]] != "footprint") | (self.place[pairs["building"]] != "footprint")
            pairs = pairs[fits & ~np.isin(pairs["building"], self._claimed(rows))]
        found = pairs.groupby("row")["building"].agg(["first", "nunique"])
        return (
            self._alone(found["first"][found["nunique"] == 1])
            if how == "parcel"
            else found["first"][found["nunique"] == 1]
        )

    def _by_place(self, rows: np.ndarray, place: str) -> pd.Series:
        buildings = np.flatnonzero(self.building == np.arange(len(self.building)))
        if place in ("footprint", "parcel"):
            buildings = buildings[np.isin(self.place[buildings], ("footprint", place))]
            mine, theirs = shapely.STRtree(self.shapes[buildings]).query(self.shapes[rows], "intersects")
            mine, theirs = rows[mine], buildings[theirs]
            shared = shapely.area(shapely.intersection(self.shapes[mine], self.shapes[theirs]))
            share = shared / np.minimum(shapely.area(self.shapes[mine]), shapely.area(self.shapes[theirs]))
            pairs = pd.DataFrame({"building": theirs, "shared": shared, "share": share}, mine).sort_values("shared")
            sure = pairs[pairs["share"] > 0.4].groupby(level=0)["building"].last()
            # Two maps can draw one building some metres apart. Then each outline overlaps only the other's.
            rest = pairs[(pairs["share"] > 0.1) & ~pairs.index.isin(sure.index) & ~pairs["building"].isin(sure)]
            return pd.concat([sure, self._alone(rest.groupby(level=0)["building"].last())])
        if place not in REACH:
            return pd.Series(dtype=int)
        pairs = self._near(rows, buildings, 2 * REACH[place] + 5)
        first, second = (pairs.groupby("row").nth(rank).set_index("row") for rank in (0, 1))
        next_nearest = second["apart"].reindex(first.index, fill_value=np.inf)
        inside = (first["apart"] == 0) & (self.place[first["building"]] == "footprint") & (place != "street")
        # A source's own outline takes none of its points, but for a map's node that marks the same building.
        node = self.rows["problems"][first.index].eq("") & (self.source[first.index] == "osm")
        inside &= node | (self.source[first["building"]] != self.source[first.index])
        margin = 3 if place == "street" else 1
        clear = (first["apart"] <= REACH[place]) & (next_nearest >= 2 * first["apart"] + margin) & ~inside
        # A point on the street is no reason to join a house that has another address.
        addressed = self.building[self.keys["address"].index]
        clear &= ~first["building"].isin(self._claimed(rows)) & ~(
            first["building"].isin(addressed) & (place == "street")
        )
        beside = self._alone(first["building"][clear & ~first["building"].isin(first["building"][inside])])
        return pd.concat([first["building"][inside], beside])

    def _near(self, rows: np.ndarray, buildings: np.ndarray, reach: float) -> pd.DataFrame:
        """Pairs within `reach`, each row's nearest first. Of many buildings on one spot, two are enough."""
        buildings = buildings[
            pd.Series(shapely.to_wkb(self.shapes[buildings])).groupby(shapely.to_wkb(self.shapes[buildings])).cumcount()
            < 2
        ]
        mine, theirs = shapely.STRtree(self.shapes[buildings]).query(self.points[rows], "dwithin", reach)
        pairs = pd.DataFrame({"row": rows[mine], "building": buildings[theirs]})
        pairs["apart"] = shapely.distance(self.points[pairs["row"]], self.shapes[pairs["building"]])
        return pairs.sort_values(["apart", "building"])

    def _claimed(self, rows: np.ndarray) -> np.ndarray:
        """The buildings that already have a row from the source of these."""
        return np.asarray(self.building[(self.source == self.source[rows[0]]) & (self.building >= 0)])

    @staticmethod
    def _alone(found: pd.Series) -> pd.Series:
        return found[~found.duplicated(keep=False)]

    def _maybe(self) -> np.ndarray:
        """For a footprint with no row from some source, a loose point of that source which may be the same."""
        maybe, first = np.full(len(self.building), -1), self.building == np.arange(len(self.building))
        for source in pd.unique(self.source):
            loose = np.flatnonzero(first & (self.source == source) & np.isin(self.place, PLACES[2:6]))
            if len(loose):
                free = np.setdiff1d(
                    np.flatnonzero(first & (self.place == "footprint") & (maybe < 0)), self._claimed(loose)
                )
                used = set()
                for row, building, apart in self._near(loose, free, STREET_WITHIN).itertuples(index=False):
                    near = apart <= SAME_BUILDING_WITHIN or self.place[row] in ("street", "approximate")
                    if near and row not in used and maybe[building] < 0:
                        maybe[building] = row
                        used.add(row)
        return maybe
