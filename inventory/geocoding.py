"""Placing the rows that have only an address."""

import logging
import re

import pandas as pd
import shapely

from muntin.files.words import counted
from muntin.inventory.addresses import address_keys, without_unit
from muntin.inventory.config import Geocoding
from muntin.inventory.services.client import Client, Failed
from muntin.inventory.services.geocoders import Address, Match, geocode

log = logging.getLogger(__name__)

SERVICES = ("census", "nominatim", "google")
"""Each is asked only for what those before it could not place, so the paid one comes last."""


def wanted(rows: pd.DataFrame) -> dict[int, Address]:
    """The address to send for each row with no place: without a flat's number, and with one house number."""
    lacking = rows[(rows["place"] == "") & rows["address"].notna()].reindex(columns=Address._fields[1:] + ("address",))
    found = {}
    for row, city, state, code, address in lacking.astype("str").fillna("").itertuples():
        street, _, town = without_unit(address).partition(",")
        if address_keys(address):
            code = code.zfill(5) if code.isdecimal() and state else code  # A spreadsheet drops the zero of 02134.
            found[row] = Address(re.sub(r"^(\d+)\s*[/&]\s*\d+", r"\1", street), city or town.strip(), state, code)
    return found


def place_rows(client: Client, settings: Geocoding, rows: pd.DataFrame) -> pd.DataFrame:
    """`rows`, with a point and its quality as `place` for those that a service matches, and else the reason."""
    addresses, answers = wanted(rows), dict[Address, Match | Failed]()
    for name in settings.named(*SERVICES):
        left = sorted({address for address in addresses.values() if not isinstance(answers.get(address), Match)})
        vague = [address for address in left if not (address.city or address.zip)]
        answers |= dict.fromkeys(vague, Failed("the address has no town or postcode; see `every_row`"))
        left = [address for address in left if address.city or address.zip]
        answers |= dict(zip(left, geocode(client, name, getattr(settings, name), left), strict=True))
        matched = sum(isinstance(answers[address], Match) for address in left)
        log.info("Geocoding with %s: %s of %s match", name, f"{matched:,}", f"{len(left):,} addresses")
        if vague:
            log.warning(
                "Not sent, for lack of a town: %s. Add every_row: {city: …, state: …}", counted(len(vague), "record")
            )
    found = {row: answers[address] for row, address in addresses.items() if address in answers}
    matches = {row: match for row, match in found.items() if isinstance(match, Match)}
    rows = rows.assign(unplaced="no coordinates, and no `geocoding` in the config")
    rows.loc[~rows.index.isin(addresses), "unplaced"] = "no coordinates, and no address with a house number"
    rows.loc[list(found), "unplaced"] = [str(answer) for answer in found.values()]
    rows.loc[list(matches), "geometry"] = [shapely.Point(match[:2]) for match in matches.values()]
    rows.loc[list(matches), "place"] = [match.quality for match in matches.values()]
    return rows.assign(unplaced=rows["unplaced"].where(rows["place"] == "", ""))
