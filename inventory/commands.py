"""The `inventory` command. Each step is a function here, which runs the steps before it if they are needed."""

import logging
import re
from pathlib import Path
from typing import Literal

from muntin.files.atomic import write_bytes
from muntin.files.errors import need_extra, require
from muntin.files.folders import out_folder

log = logging.getLogger(__name__)

NEEDS = ("geopandas", "httpx", "lightgbm", "osmium", "pyarrow", "pyogrio", "python_calamine", "rasterio")


def build(city: str, out: str | None = None, dry_run: bool = False) -> Path:
    """Run every step. The same command resumes, and repeats no finished request.

    Args:
        city: The config, city.yaml.
        out: The folder to write to; by default one under runs/ that is always the same for this config.
        dry_run: Only print how many paid requests it would make, and their likely cost.
    """
    return _run("build", city, out, dry_run)


def records(city: str, out: str | None = None) -> Path:
    """Read the tables, print which column means what, and write steps/records.csv.

    Args:
        city: The config, city.yaml.
        out: The build's folder.
    """
    return _run("records", city, out)


def geocode(city: str, out: str | None = None, dry_run: bool = False) -> Path:
    """Place the records that have only an address, and write steps/geocoded.csv.

    Args:
        city: The config, city.yaml.
        out: The build's folder.
        dry_run: Only print how many paid requests a build would make, and their likely cost.
    """
    return _run("geocode", city, out, dry_run)


def images(city: str, out: str | None = None, dry_run: bool = False) -> Path:
    """Fetch each building's pictures, and write pictures.csv.

    Args:
        city: The config, city.yaml.
        out: The build's folder.
        dry_run: Only print how many paid requests a build would make, and their likely cost.
    """
    return _run("images", city, out, dry_run)


def vision(city: str, out: str | None = None) -> Path:
    """Learn attributes from the pictures, and screen for soft stories.

    Args:
        city: The config, city.yaml.
        out: The build's folder.
    """
    return _run("vision", city, out)


def merge(city: str, out: str | None = None) -> Path:
    """Write one row a building with nothing imputed, steps/merged.csv, and links.csv and conflicts.csv.

    Args:
        city: The config, city.yaml.
        out: The build's folder.
    """
    return _run("merge", city, out)


def impute(
    table: str,
    columns: list[str] | str | None = None,
    out: str | None = None,
    classes: list[str] | str | None = None,
    method: Literal["blend", "kriging", "neural", "neighbours", "all"] = "blend",
    draws: int = 0,
    probabilities: bool = False,
    seed: int = 0,
    lon: str | None = None,
    lat: str | None = None,
    crs: str | None = None,
    layer: str | None = None,
) -> Path:
    """Fill the gaps of any table of buildings, with intervals. Given a city.yaml, it is that build's step.

    Args:
        table: CSV, Excel, GeoJSON, GeoPackage, Shapefile or Parquet.
        columns: The columns to fill, such as year,stories.
        out: The file to write, whose suffix picks the format: .csv, .parquet, .gpkg or .geojson.
        classes: Columns whose numbers are codes, and not amounts.
        method: The default `blend`, one engine alone, or `all`, which blends the neural one in too.
        draws: Also write this many plausible tables, for Monte Carlo studies.
        probabilities: Also add a column for each class's probability.
        seed: Another number gives other trials and draws.
        lon: The column of longitudes or x, if it is not found.
        lat: The column of latitudes or y.
        crs: The coordinates' system, such as EPSG:2263, if they are not degrees.
        layer: The sheet or layer, where there are several.
    """
    source = Path(table).expanduser()
    if source.suffix.lower() in (".yaml", ".yml"):
        plain = not (columns or classes or draws or seed or probabilities) and method == "blend"
        require(plain, f"{source}: for a build, set these options under `impute` in the config")
        return _run("impute", table, out)
    _need_extra()
    from muntin.inventory.impute_table import impute_table

    require(_names(columns), "name the columns to fill, like --columns year,stories")
    require(0 <= draws <= 1000 and seed >= 0, "--draws must be from 0 to 1000, and --seed cannot be negative")
    path = Path(out).expanduser() if out else out_folder(None, "impute") / "filled.csv"
    place = {"lon": lon, "lat": lat, "crs": crs, "layer": layer}
    written = impute_table(source, path, _names(columns), _names(classes), method, draws, seed, probabilities, place)
    log.info("Wrote %s%s", ", ".join(str(path) for path in written[:3]), f" to {written[-1].name}" * (len(written) > 3))
    return path


def export(city: str, out: str | None = None) -> Path:
    """Write the inventory in each format, R2D's table, the draws and summary.json.

    Args:
        city: The config, city.yaml.
        out: The build's folder.
    """
    return _run("export", city, out)


def map(city: str, out: str | None = None) -> Path:
    """Write map.html, with the map and each attribute's coverage.

    Args:
        city: The config, city.yaml.
        out: The build's folder.
    """
    return _run("map", city, out)


def example(out: str = "town") -> Path:
    """Write a small made-up town, with a city.yaml that builds offline.

    Args:
        out: A new folder.
    """
    _need_extra()
    from muntin.inventory.example import write_example

    config = write_example(out_folder(out, "town"))
    log.info(
        "Wrote a made-up town. Build it with: muntin inventory build %s --out %s", config, config.with_name("built")
    )
    return config


def rules(out: str = "hazus.yaml") -> Path:
    """Write the rules for Hazus's classes, to edit and to name as `hazus: {rules: FILE}`.

    Args:
        out: A new file.
    """
    path = Path(out).expanduser()
    require(not path.exists(), f"{path}: it exists; give another --out")
    write_bytes(path, Path(__file__).with_name("hazus.yaml").read_bytes())
    log.info("Wrote %s", path)
    return path


inventory = {
    step.__name__: step
    for step in (build, records, geocode, images, vision, merge, impute, export, map, example, rules)
}


def _run(step: str, config: str, out: str | None, dry_run: bool = False) -> Path:
    _need_extra()
    from muntin.inventory import steps
    from muntin.inventory.city import City

    with City(config, out) as city:
        if dry_run:
            city.dry_run()
        else:
            getattr(steps, step)(city)
            log.info("%s", city.out if city.out.written else f"Nothing to write: {config} has no `pictures`")
    return city.out.folder


def _need_extra() -> None:
    need_extra("inventory", "city", *NEEDS)


def _names(given: list[str] | str | None) -> list[str]:
    return [
        name.strip() for name in (re.split("[,;]", given) if isinstance(given, str) else given or []) if name.strip()
    ]
