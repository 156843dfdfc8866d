"""Tax records from ArcGIS and Socrata portals, page by page."""

import json
import re
from typing import Any

import pandas as pd

from muntin.files.errors import InputError, require
from muntin.inventory.config import Source
from muntin.inventory.services.client import Again, Client, Endpoint, Failed, Reply

SOCRATA_PAGE, MAX_ROWS = 20_000, 10**7


def read_portal(client: Client, source: Source) -> pd.DataFrame:
    """The rows as a table whose shapes are GeoJSON text. One lost page fails it all, since it would drop buildings."""
    try:
        rows = _arcgis(client, source) if source.arcgis else _socrata(client, source)
    except Failed as failure:
        raise InputError(str(failure)) from None
    require(rows, f"{source.name}: the portal has no such rows")
    return pd.DataFrame(rows, dtype=object).map(_cell).astype("str")


def _cell(value: Any) -> Any:
    if isinstance(value, dict) and "latitude" in value:  # Socrata's older kind of place.
        return f"POINT ({value.get('longitude')} {value['latitude']})"
    return json.dumps(value) if isinstance(value, dict | list) else value


def _arcgis(client: Client, source: Source) -> list[dict[str, Any]]:
    """Pages are ranges of object ids, which every server can give, and by which a short page shows."""
    assert source.arcgis
    endpoint = Endpoint(client, source.name, source.arcgis, "X-Esri-Authorization: Bearer {}")
    layer, where = source.arcgis.url.partition("?")[0].removesuffix("/query"), source.where or "1=1"
    require(re.search(r"/\d+$", layer), f"{source.name}: the arcgis url must end in a layer, like FeatureServer/0")

    def read(reply: Reply) -> Any:
        if reply.status == 404:
            raise Failed(f"{source.name}: no such layer")
        content = reply.json()
        if error := content.get("error"):
            cause = " ".join(map(str, [error.get("message", ""), *(error.get("details") or [])]))
            if error["code"] in (401, 403, 498, 499):
                raise endpoint.refused(cause)
            raise Again(cause)  # A busy server also says 400.
        return content

    def ids(reply: Reply) -> tuple[str, list[int]]:
        content = read(reply)
        return content["objectIdFieldName"], sorted(map(int, content["objectIds"] or []))

    size = endpoint.ask(layer, lambda reply: int(read(reply).get("maxRecordCount") or 1000), {"f": "json"})
    field, numbers = endpoint.ask(f"{layer}/query", ids, {"where": where, "returnIdsOnly": "true", "f": "json"})

    def page(some: list[int]) -> list[dict[str, Any]]:
        query = {"where": f"({where}) AND {field} >= {some[0]} AND {field} <= {some[-1]}", "orderByFields": field}
        query |= {"outFields": "*", "outSR": "4326", "f": "geojson"}
        rows = endpoint.ask(
            f"{layer}/query",
            lambda reply: [row["properties"] | {"geometry": row.get("geometry")} for row in read(reply)["features"]],
            query,
        )
        if len(rows) < len(some) and len(some) > 1:
            return page(some[: len(some) // 2]) + page(some[len(some) // 2 :])
        return rows

    rows, size = [], min(size, 2000)
    for found in endpoint.each(page, [numbers[at : at + size] for at in range(0, len(numbers), size)], source.name):
        if isinstance(found, Failed):
            raise found
        rows += found
    return rows


def _socrata(client: Client, source: Source) -> list[dict[str, Any]]:
    assert source.socrata
    endpoint = Endpoint(client, source.name, source.socrata, "X-App-Token: {}")
    found = re.match(r"(https?://[^/]+)/(?:.*/)?([a-z0-9]{4}-[a-z0-9]{4})(?:[./?]|$)", source.socrata.url)
    require(found, f"{source.name}: the socrata url must hold the data set's id, like /resource/abcd-1234")
    assert found

    def read(reply: Reply) -> list[dict[str, Any]]:
        content = reply.json()
        if reply.status != 200:
            raise Failed(f"{source.name}: {' '.join(str(content.get('message')).split())[:200]}")
        return [dict(row.items()) for row in content]

    rows: list[dict[str, Any]] = []
    query = {"$order": ":id", "$limit": SOCRATA_PAGE} | ({"$where": source.where} if source.where else {})
    while page := endpoint.ask(f"{found[1]}/resource/{found[2]}.json", read, query | {"$offset": len(rows)}):
        rows += page
        require(len(rows) <= MAX_ROWS, f"{source.name}: over the limit of {MAX_ROWS:,} rows; narrow it with `where`")
    return rows
