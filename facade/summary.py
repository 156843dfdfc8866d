"""What `facade` says of each input."""

import statistics
from collections import Counter

from muntin.facade.outputs import Result
from muntin.facade.settings import Settings
from muntin.files.words import counted


def summary(result: Result, settings: Settings) -> str:
    """A line on one input, and an indented one for each note."""
    scene, notes = result.scene, result.notes
    illegible = {cluster.id for cluster in scene.clusters if not cluster.legible}
    line = f"{counted(len(scene.instances), 'window')} in {counted(len(scene.clusters), 'cluster')}"
    if plain := sum(instance.cluster in illegible for instance in scene.instances):
        line += f", {counted(plain, 'window')} illegible"
    if settings.given.files and not result.given:
        notes = ["no label file, so the detector found its windows", *notes]
    if scene.source.kind == "photo":
        stated = settings.width or settings.height or result.rebuilt
        guess = f"storeys of {settings.storey_height:g} m" if scene.instances else "three storeys"
        line += "; {:.1f} × {:.1f} m".format(*scene.walls[0].size) + ("" if stated else f", assuming {guess}")
    else:
        statuses = Counter(wall.status for wall in scene.walls)
        words = {
            "windows": "with windows",
            "no windows": "with none",
            "no texture": "with no texture",
            "hidden": "hidden by a neighbour",
        }
        line += f"; {counted(len(scene.walls), 'wall')}" + ": " * bool(statuses)
        line += ", ".join(f"{count:,} {words.get(status, status)}" for status, count in statuses.most_common())
        if not scene.walls:
            notes = ["a wall is at least a metre wide and high; check --unit and --up", *notes]
        if densities := [wall.pixels_a_metre for wall in scene.walls if wall.pixels_a_metre]:
            line += f"; the median wall has {statistics.median(densities):.0f} pixels a metre"
    return "\n  ".join([line, *notes])
