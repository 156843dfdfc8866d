"""Which files a `facade` run reads, and what it calls their outputs."""

import json
import re
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lxml.etree import XMLSyntaxError

from muntin.facade.formats.read_citygml import read_citygml
from muntin.facade.formats.read_cityjson import read_cityjson
from muntin.facade.formats.read_gltf import read_gltf
from muntin.facade.formats.read_obj import read_obj
from muntin.facade.model import Building, Model
from muntin.files.errors import InputError, require
from muntin.files.pictures import SUFFIXES, find_files

SCENE, TABLE = ".scene.json", "windows.csv"
MODELS = {".obj": "obj", ".glb": "gltf", ".gltf": "gltf", ".gml": "citygml", ".xml": "citygml"}
MODELS |= {".json": "cityjson", ".cityjson": "cityjson"}
LIMITS = {"cityjson": 2**30, "obj": 2**32, "gltf": 2**32, "citygml": 2**36}


@dataclass(frozen=True)
class Input:
    """`kind` is `photo`, `scene` or a model's format."""

    path: Path
    kind: str
    stem: str


def find_inputs(source: Path, out: Path) -> list[Input]:
    """A file; or a folder's scenes; or else its models, beside which pictures are textures; or else its photos."""
    require(source.exists(), f"{source}: no such file or folder")
    if source.is_file():
        known = "a photo (JPEG, PNG, HEIC and so on), a .scene.json, or an OBJ, glTF, CityJSON or CityGML model"
        require(kind := _kind(source), f"{source}: not {known}")
        return [Input(source, kind, _stem(source))]
    paths = [path for path in sorted(source.iterdir()) if _kind(path) == "scene"]
    if not paths:
        require(out.resolve() != source.resolve(), f"{source}: --out must be another folder than the input")
        earlier = {out.resolve(), *(path.parent.resolve() for path in source.glob(f"**/*{SCENE}"))}
        found = [
            path
            for path in find_files(source, {*SUFFIXES, *MODELS})
            if not earlier & set(path.resolve().parents) - set(source.resolve().parents)
        ]
        paths = [path for path in found if _is_model(path)] or [path for path in found if _kind(path) == "photo"]
    require(paths, f"{source}: no photos, models or scenes here")
    stems = [_stem(path) for path in paths]
    shared = Counter(stem.lower() for stem in stems)
    for place, path in enumerate(paths):
        if shared[stems[place].lower()] > 1:
            stems[place] = re.sub(r"[./]", "_", path.relative_to(source).as_posix())
    for stem, count in Counter(stem.lower() for stem in stems).most_common(1):
        require(count == 1, f"{source}: two files would both be written as {stem}; rename one of them")
    return [Input(path, _kind(path), stem) for path, stem in zip(paths, stems, strict=True)]


def stem_of_image(image: str) -> str:
    """The stem of the model that a wall's id is from."""
    return re.sub(r"-wall\d+$", "", image)


def open_model(path: Path, up: str | None, unit: float) -> Model:
    """Read a model once through, so that what is wrong with it shows before any work."""
    require(path.is_file(), f"{path}: no such file")
    kind = MODELS.get(path.suffix.lower(), "")
    require(kind, f"{path}: not an OBJ, glTF, GLB, CityJSON or CityGML model")
    require(
        path.stat().st_size <= LIMITS[kind], f"{path}: over the limit of {LIMITS[kind] >> 30} GiB; split it into tiles"
    )
    with _checked(path):
        if kind in ("obj", "gltf"):
            model = read_obj(path, up, unit) if kind == "obj" else read_gltf(path, unit)
        else:
            model = read_citygml(path) if kind == "citygml" else read_cityjson(path)
    unchecked = model.buildings

    def buildings() -> Iterator[Building]:
        with _checked(path):
            yield from unchecked()

    model.buildings = buildings
    return model


@contextmanager
def _checked(path: Path) -> Iterator[None]:
    """A reader takes a file's structure on trust, and whatever breaks it is the file's fault."""
    try:
        yield
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: not readable as JSON ({error})") from None
    except KeyError as error:
        raise InputError(f"{path}: a damaged model: an entry lacks or names {str(error)[:60]}") from None
    except (
        ValueError,
        TypeError,
        IndexError,
        AttributeError,
        OverflowError,
        RecursionError,
        struct.error,
        XMLSyntaxError,
    ) as error:
        raise InputError(f"{path}: a damaged model ({str(error).partition(chr(10))[0][:120]})") from None


def _kind(path: Path) -> str:
    if path.name.lower().endswith(SCENE) and not path.name.startswith("."):
        return "scene"
    return "photo" if path.suffix.lower() in SUFFIXES else MODELS.get(path.suffix.lower(), "")


def _is_model(path: Path) -> bool:
    """Folders hold other XML and JSON files too."""
    if mark := {".xml": b"CityModel", ".json": b'"CityObjects"'}.get(path.suffix.lower()):
        with path.open("rb") as file:
            return mark in (start := file.read(2**16)) or b'"CityJSON"' in start[:200]
    return path.suffix.lower() in MODELS


def _stem(path: Path) -> str:
    return re.sub(r"(?i)(\.scene\.json|\.city\.json|\.[^.]*)$", "", path.name)
