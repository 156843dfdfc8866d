"""Reading OBJ with its MTL files. Each object, or else each group, is a building."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from muntin.facade.model import OWN, WHITE, Building, Material, Model, Part, Surface
from muntin.facade.place import FROM_Y_UP, Place
from muntin.facade.textures import TextureFiles
from muntin.facade.walls import area_vectors
from muntin.files.errors import InputError, require
from muntin.grammar.mesh import Mesh

_MAP_OPTIONS = re.compile(r"^(-(?:[sot]|mm)(?:\s+[-+.\d]+){1,3}\s+|-\w+\s+\S+\s+)*")


def read_obj(path: Path, up: str | None, unit: float) -> Model:
    """`up` is `y` or `z`, or None to tell it from the walls. `unit` is the file's, in metres."""
    textures, materials = TextureFiles(path.parent), dict[str, Material]()
    unconverted, warps = set[str](), dict[str, np.ndarray]()
    numbers = {"v": array("d"), "vt": array("d")}
    # By object, group and material: each polygon's count of corners, then each corner's point and UV.
    runs: dict[tuple[str, str, str], array[int]] = defaultdict(lambda: array("q"))
    state, digits = {"o": "", "g": "", "usemtl": ""}, 0
    for number, (key, rest) in enumerate(_statements(path), 1):
        require(number > 1 or not rest.startswith("Muntin: metres"), f"{path}: {OWN}")
        try:
            if key in numbers:
                values = (rest.replace(",", ".").split() + ["0"] * (key == "vt"))[: 3 if key == "v" else 2]
                x, y, *z = map(float, values)
                numbers[key].extend((x, y, z[0]) if key == "v" else (x, y))
                digits = max(digits, len(values[0].partition(".")[2])) if key == "v" else digits
            elif key == "f" and len(corners := [(*corner.split("/"), "")[:2] for corner in rest.split()]) > 2:
                run, counts = (
                    runs[state["o"], state["g"], state["usemtl"]],
                    (len(numbers["v"]) // 3, len(numbers["vt"]) // 2),
                )
                run.append(len(corners))
                run.extend(
                    int(i or 0) + (count if i[:1] == "-" else -1)
                    for corner in corners
                    for i, count in zip(corner, counts, strict=True)
                )
            elif key in ("l", "p", "curv", "surf"):
                unconverted.add("points, lines and curves")
            elif key in state:
                state[key] = rest
            elif key == "mtllib":
                materials |= _read_materials(rest, textures, warps)
        except ValueError, IndexError, OverflowError:
            raise InputError(f"{path}: line {number} is not a valid `{key}` statement") from None
    require(runs, f"{path}: an OBJ file with no faces")
    points, uvs = np.array(numbers.pop("v")).reshape(-1, 3) * unit, np.array(numbers.pop("vt")).reshape(-1, 2)
    by_object, objects = len({key[0] for key in runs}) > 1 or len({key[1] for key in runs}) == 1, defaultdict(list)
    for (name, group, material), run in runs.items():
        objects[(name if by_object else group) or name or group or path.stem].append(
            (materials.get(material, Material()), run)
        )

    def surfaces(name: str, points: np.ndarray) -> list[Surface]:
        found = [surface for material, run in objects[name] for surface in _surfaces(run, points, uvs, material, path)]
        for surface in found:
            if surface.uvs is not None:
                surface.uvs = surface.uvs * warps[surface.material.name][0] + warps[surface.material.name][1]
        return found

    up = up or _up_axis(surface for name in objects for surface in surfaces(name, points))
    points = points @ FROM_Y_UP if up == "y" else points
    place = Place.around(points.min(0), points.max(0), None, path)
    points, rounded = place.to_local(points), (points == points.astype(np.float32)).all()
    grain = max(unit * 10.0 ** -max(digits, 3), float(np.spacing(np.float32(np.abs(place.origin).max()))) * rounded)

    def buildings() -> Iterator[Building]:
        return (Building([Part(name, surfaces=surfaces(name, points))]) for name in objects)

    return Model(path, "obj", place, buildings, textures, grain, up, unconverted=unconverted)


def _statements(path: Path) -> Iterator[tuple[str, str]]:
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for line in lines:
            while line.rstrip().endswith("\\"):
                line = line.rstrip()[:-1] + " " + next(lines, "")
            key, rest = (*line.split(None, 1), "", "")[:2]
            yield key.lower(), (rest.partition("#")[0] if key in ("v", "vt", "f") else rest).strip()


def _read_materials(names: str, textures: TextureFiles, warps: dict[str, np.ndarray]) -> dict[str, Material]:
    """`names` is one file, whose name may hold spaces, or several. `warps` gets each texture's scale and offset."""
    materials, name, files = dict[str, Material](), "", []
    for spelt in dict.fromkeys([names, *names.split()]):
        with suppress(InputError):
            files.append(textures.find(spelt))
    textures.missing.update([] if files else [names])
    for file in files:
        for key, rest in _statements(file):
            if key == "newmtl":
                materials[name := rest] = Material(name=rest)
            elif key == "kd" and name in materials and not materials[name].texture:
                red, green, blue = (min(max(float(value), 0), 1) for value in (rest.replace(",", ".").split() * 3)[:3])
                materials[name] = replace(materials[name], colour=(red, green, blue))
            elif key == "d" and name in materials:
                materials[name] = replace(
                    materials[name], opacity=min(max(float(rest.replace(",", ".").split()[-1]), 0), 1)
                )
            elif key == "map_kd" and name in materials:
                named = _MAP_OPTIONS.sub("", rest).strip('"')
                if texture := textures.get(str(file.parent.relative_to(textures.folder) / named)):
                    materials[name] = replace(materials[name], colour=WHITE, texture=texture)
                    given = (re.search(rf"-{option}\s+([-+.\d]+)\s+([-+.\d]+)", rest) for option in "so")
                    warps[name] = np.array(
                        [found.groups() if found else [1 - row] * 2 for row, found in enumerate(given)], float
                    )
    return materials


def _surfaces(
    run: array[int], points: np.ndarray, uvs: np.ndarray, material: Material, path: Path
) -> Iterator[Surface]:
    """One material's polygons as triangles: those with UVs, and those without."""
    at, polygons = 0, defaultdict(list)
    while at < len(run):
        corners = run[at + 1 : (at := at + 1 + 2 * run[at])]
        polygons[min(corners[1::2]) >= 0].append(corners)
    for mapped, some in polygons.items():
        pairs, places = np.unique(np.concatenate(some).reshape(-1, 2), axis=0, return_inverse=True)
        valid = pairs[0, 0] >= 0 and (pairs.max(0) < (len(points), len(uvs))).all()
        require(valid, f"{path}: a face names a point or a texture coordinate that the file lacks")
        rings = np.split(places, np.cumsum([len(corners) // 2 for corners in some])[:-1])
        mesh = Mesh(points[pairs[:, 0]], [[ring.tolist()] for ring in rings])
        yield Surface(Mesh(mesh.points, mesh.triangles), material, uvs[pairs[:, 1]] if mapped else None)


def _up_axis(surfaces: Iterator[Surface]) -> str:
    """Textured surfaces stand along the up axis, and few face down it."""
    score = np.zeros(3)
    for surface in surfaces:
        sides = area_vectors(surface.mesh.points[surface.mesh.triangles])
        sizes = np.linalg.norm(sides, axis=1, keepdims=True)
        votes = sizes * ((np.abs(sides) < 0.1 * sizes) - 2.0 * (sides < -0.9 * sizes))
        score += votes.sum(0) * (1 if surface.uvs is not None else 0.05)
    return "z" if score[2] > score[1] else "y"
