"""city.yaml. Its paths are relative to the file. It holds no keys, only the names of environment variables."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, model_validator

from muntin.files.documents import not_yaml, yaml_text
from muntin.files.errors import InputError, first_problem, require
from muntin.inventory.places import NAMES
from muntin.inventory.surf.fill import Method
from muntin.inventory.values import CLASSES
from muntin.inventory.vocabulary import ATTRIBUTES, NEVER_FILLED, VALUES


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "", path.expanduser())


def _check(fine: object, message: str) -> None:
    if not fine:
        raise ValueError(message)


def _address(url: str) -> str:
    _check(url.startswith(("http://", "https://")), "must begin with https:// or http://")
    return url.rstrip("/")


def _variable(name: str) -> str:
    _check(name.replace("_", "").isalnum() and name.isupper(), "is the NAME of an environment variable, never the key")
    return name


File = Annotated[Path, AfterValidator(_beside_config)]
Url = Annotated[str, AfterValidator(_address)]
Variable = Annotated[str, AfterValidator(_variable)]
GOOGLE = "https://maps.googleapis.com/maps/api"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Service(Section):
    """How a web service is asked."""

    url: Url
    key_env: Variable | None = None
    per_second: float = Field(10, gt=0)
    workers: int = Field(4, ge=1, le=64)
    timeout: float = Field(60, gt=0)
    retries: int = Field(4, ge=0, le=10)
    wait: float = Field(1, ge=0)


class Paid(Service):
    """A Google service. `price` is in dollars for a thousand requests."""

    url: Url = GOOGLE
    key_env: Variable | None = "GOOGLE_MAPS_API_KEY"
    secret_env: Variable = "GOOGLE_MAPS_SIGNING_SECRET"
    per_second: float = Field(40, gt=0)
    workers: int = Field(8, ge=1, le=64)
    max_requests: int = Field(ge=0)
    price: float = 7


class GoogleGeocoding(Paid):
    price: float = 5


class Satellite(Paid):
    price: float = 2
    zoom: int = Field(20, ge=15, le=22)


class Census(Service):
    url: Url = "https://geocoding.geo.census.gov/geocoder"
    workers: int = Field(2, ge=1, le=64)
    timeout: float = Field(900, gt=0)
    batch: int = Field(2000, ge=1, le=10_000)


class Slow(Service):
    """A shared server, which is asked gently."""

    per_second: float = Field(1, gt=0)
    workers: int = Field(1, ge=1, le=64)
    timeout: float = Field(240, gt=0)


class Overpass(Slow):
    url: Url = "https://overpass-api.de/api/interpreter"
    wait: float = Field(5, ge=0)


class Mapillary(Service):
    url: Url = "https://graph.mapillary.com"
    key_env: Variable | None = "MAPILLARY_TOKEN"
    per_second: float = Field(50, gt=0)
    workers: int = Field(8, ge=1, le=64)
    since: int = Field(2000, ge=1970, le=2200)


class Tiles(Service):
    zoom: int = Field(19, ge=15, le=23)
    credit: str
    date: str = ""

    @model_validator(mode="after")
    def _is_imagery(self) -> Self:
        _check(all(part in self.url for part in ("{z}", "{x}", "y}")), "the url needs {z}, {x} and {y} or {-y}")
        _check("tile.openstreetmap.org" not in self.url, "that server has a drawn map, and bans downloads in bulk")
        _check(("{key}" in self.url) == bool(self.key_env), "{key} in the url and key_env go together")
        return self


class Parts(Section):
    """A section in which `name: URL` is short for `name: {url: URL}`, and `name:` takes every default."""

    @model_validator(mode="before")
    @classmethod
    def _spelt_out(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for name in given.keys() & {*SERVICES}:
                value = given[name]
                given = given | {name: {"url": value} if isinstance(value, str) else {} if value is None else value}
        return given

    def named(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]


SERVICES = (
    "arcgis",
    "socrata",
    "overpass",
    "census",
    "google",
    "nominatim",
    "mapillary",
    "tiles",
    "street_view",
    "satellite",
)


class Source(Parts):
    """One table of records."""

    name: str = Field("", pattern=r"^[\w-]*$")
    path: File | None = None
    arcgis: Service | None = None
    socrata: Service | None = None
    layer: str | None = None
    where: str | None = None
    crs: str | None = None
    shapes: Literal["footprints", "parcels"] | None = None
    columns: dict[str, str | None] = {}
    units: dict[str, str] = {}
    codes: dict[str, dict[str, str | None]] = {}
    every_row: dict[str, str] = {}
    keep: list[str] = []
    match_ids: bool = False
    apart: bool = False

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        _check(len(self.named("path", "arcgis", "socrata")) == 1, "give one of path, arcgis and socrata")
        _check(not (self.where and self.path), "`where` is for arcgis and socrata")
        for key in (*self.columns, *self.every_row):
            _check(
                key in ATTRIBUTES or key in NAMES, f"no attribute {key}; there are {', '.join([*ATTRIBUTES, *NAMES])}"
            )
        for key, unit in self.units.items():
            units = VALUES[key].units if key in VALUES else None
            _check(unit in (units or ()), f"units: {key} is in {' or '.join(units)}" if units else f"{key} has no unit")
        for key, codes in self.codes.items():
            _check(key in VALUES and VALUES[key].kind != "text", f"codes: {key} is no class or number")
            for meant in filter(None, codes.values()):
                known = meant in CLASSES[key] if key in CLASSES else meant.replace(".", "", 1).isdigit()
                _check(known, f"codes: {key} cannot be {meant}; it is {', '.join(CLASSES.get(key, ['a number']))}")
        stem = "".join(letter if letter.isalnum() else "_" for letter in self.path.stem) if self.path else ""
        self.name = self.name or stem or self.named("arcgis", "socrata")[0]
        return self


class Osm(Parts):
    path: File | None = None
    overpass: Overpass | None = None
    bbox: tuple[float, float, float, float] | None = None

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        _check(len(self.named("path", "overpass")) == 1, "give one of path and overpass")
        west, south, east, north = self.bbox or (0, 0, 1, 1)
        _check(-180 <= west < east <= 180 and -90 <= south < north <= 90, "bbox is [west, south, east, north]")
        return self


class Geocoding(Parts):
    census: Census | None = None
    nominatim: Slow | None = None
    google: GoogleGeocoding | None = None


class Pictures(Parts):
    photos: File | None = None
    credit: str = ""
    mapillary: Mapillary | None = None
    tiles: Tiles | None = None
    street_view: Paid | None = None
    satellite: Satellite | None = None


class Vision(Section):
    attributes: list[Literal["stories", "occupancy", "structure", "material", "roof_shape", "soft_story"]] = []
    soft_story_checkpoint: File | None = None
    block: float = Field(200, gt=0)
    min_confidence: float = Field(0.6, ge=0, le=1)
    options: list[str] = []


class Impute(Section):
    columns: list[str] | None = None
    method: Method = "blend"
    draws: int = Field(0, ge=0, le=1000)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _can_fill(self) -> Self:
        fillable = [name for name in VALUES if name not in NEVER_FILLED]
        for name in self.columns or []:
            cause = "never imputed" if name in NEVER_FILLED else "no attribute"
            _check(name in fillable, f"{name} is {cause}; these can be filled: {', '.join(fillable)}")
        return self


class Hazus(Section):
    seismic_zone: Literal["0", "1", "2A", "2B", "3", "4"]
    rules: File | None = None


class Config(Section):
    name: str = "Building inventory"
    records: list[Source] = []
    osm: Osm | None = None
    trust: list[str] = []
    corrections: File | None = None
    geocoding: Geocoding = Geocoding()
    pictures: Pictures = Pictures()
    vision: Vision = Vision()
    impute: Impute = Impute()
    hazus: Hazus | None = None
    formats: list[Literal["parquet", "gpkg", "geojson", "csv"]] = ["parquet", "gpkg", "geojson", "csv"]

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        names = [source.name for source in self.records] + ["osm"] * bool(self.osm)
        _check(names, "give `records`, `osm`, or both")
        for source in self.records:
            _check(
                names.count(source.name) == 1 and source.name not in ("osm", "vision"),
                f"give {source.name} another `name`",
            )
        self.trust = self.trust or names
        _check(sorted(self.trust) == sorted(names), f"`trust` must list each of {', '.join(names)} once")
        seeing = self.vision.attributes or self.vision.soft_story_checkpoint
        _check(not seeing or self.pictures.model_fields_set - {"credit"}, "`vision` needs a source under `pictures`")
        return self


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """A second `records` would otherwise take the place of the first."""
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    """A file's content. Every value is text or null, so `no` and `0110` stay as they were typed."""
    try:
        return _with_nulls(yaml.load(yaml_text(path), _Loader))
    except yaml.YAMLError as error:
        raise not_yaml(path, error) from None


def _with_nulls(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _with_nulls(value) for key, value in node.items()}
    return (
        [_with_nulls(item) for item in node] if isinstance(node, list) else None if node in ("", "null", "~") else node
    )


def read_config(path: Path) -> Config:
    given = read_yaml(path)
    require(isinstance(given, dict), f"{path}: not an inventory's config, which has `records` or `osm`")
    if isinstance(given.get("records"), str | dict):
        given["records"] = [given["records"]]
    if isinstance(given.get("records"), list):
        given["records"] = [{"path": entry} if isinstance(entry, str) else entry for entry in given["records"]]
    if isinstance(given.get("osm"), str):
        given["osm"] = {"path": given["osm"]}
    try:
        return Config.model_validate(given, context=path.parent)
    except ValidationError as error:
        problem = first_problem(error).replace(
            "Extra inputs are not permitted", "no such setting here; check its indent"
        )
        raise InputError(
            f"{path}: {re.sub('Input should be a valid dictionary.*', 'this takes name: value settings', problem)}"
        ) from None
