"""Addresses to points, by the US Census, Nominatim or Google."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from muntin.inventory.config import Census, Service
from muntin.inventory.services.client import Again, Client, Endpoint, Failed, Reply


class Address(NamedTuple):
    street: str
    city: str
    state: str
    zip: str

    @property
    def line(self) -> str:
        return ", ".join(filter(None, (self.street, self.city, f"{self.state} {self.zip}".strip())))


class Match(NamedTuple):
    """`quality` is `rooftop`, `street` (on the road, by the house number) or `approximate` (of a like address)."""

    lon: float
    lat: float
    quality: str


def geocode(client: Client, name: str, settings: Service, addresses: Sequence[Address]) -> Iterator[Match | Failed]:
    endpoint = Endpoint(client, name, settings, "?key")
    if isinstance(settings, Census):
        batches = [addresses[at : at + settings.batch] for at in range(0, len(addresses), settings.batch)]
        for batch, found in zip(
            batches, endpoint.each(lambda some: _census(endpoint, some), batches, "Geocoding"), strict=True
        ):
            yield from [found] * len(batch) if isinstance(found, Failed) else found
    else:
        one = _google if name == "google" else _nominatim
        yield from endpoint.each(lambda address: one(endpoint, address), addresses, "Geocoding")


def _census(endpoint: Endpoint, addresses: Sequence[Address]) -> list[Match | Failed]:
    upload = io.StringIO()
    csv.writer(upload).writerows((number, *address) for number, address in enumerate(addresses))

    def read(reply: Reply) -> list[Match | Failed]:
        try:
            rows = {row[0]: row for row in csv.reader(io.StringIO(reply.body.decode(errors="replace"))) if row}
        except csv.Error:
            raise Again("the reply is not CSV") from None
        found: list[Match | Failed] = []
        for row in (rows[str(number)] for number in range(len(addresses))):
            if row[2] == "Match":
                lon, lat = map(float, row[5].split(","))
                found.append(Match(lon, lat, "street" if row[3] == "Exact" else "approximate"))
            else:
                found.append(Failed(f"census: {'several matches' if row[2] == 'Tie' else 'no match'}"))
        return found

    body = {
        "data": {"benchmark": "Public_AR_Current"},
        "files": {"addressFile": ("batch.csv", upload.getvalue().encode())},
    }
    return endpoint.ask(f"{endpoint.settings.url}/locations/addressbatch", read, **body)  # type: ignore[arg-type]


def _nominatim(endpoint: Endpoint, address: Address) -> Match:
    def read(reply: Reply) -> Match:
        for place in reply.json():
            if place["place_rank"] < 30 or (place.get("category") == "highway"):
                raise Failed("nominatim: only a street or a town matches")
            along = place.get("category") == "place" and place.get("osm_type") not in ("node", "relation")
            return Match(float(place["lon"]), float(place["lat"]), "street" if along else "rooftop")
        raise Failed("nominatim: no match")

    url = f"{endpoint.settings.url.removesuffix('/search')}/search"
    return endpoint.ask(url, read, {"q": address.line, "format": "jsonv2", "limit": 1})


def _google(endpoint: Endpoint, address: Address) -> Match:
    def read(reply: Reply) -> Match:
        result = google_reply(endpoint, reply, "no match")["results"][0]
        kind, place = result["geometry"]["location_type"], result["geometry"]["location"]
        on_site = kind == "ROOFTOP" or (kind == "GEOMETRIC_CENTER" and "premise" in result.get("types", ()))
        if not on_site and kind != "RANGE_INTERPOLATED":
            raise Failed("google: only a street or a town matches")
        quality = "approximate" if result.get("partial_match") else "rooftop" if on_site else "street"
        return Match(float(place["lng"]), float(place["lat"]), quality)

    return endpoint.ask(f"{endpoint.settings.url}/geocode/json", read, {"address": address.line})


def google_reply(endpoint: Endpoint, reply: Reply, nothing: str) -> Any:
    """Google reports its errors inside HTTP 200."""
    content = reply.json()
    status = content["status"]
    if status in ("REQUEST_DENIED", "OVER_DAILY_LIMIT"):
        raise endpoint.refused(f"{status} {content.get('error_message', '')}")
    if status in ("OVER_QUERY_LIMIT", "UNKNOWN_ERROR"):
        raise Again(status)
    if status != "OK":
        raise Failed(f"{endpoint.name}: {status if status == 'INVALID_REQUEST' else nothing}")
    return content
