"""`windows.csv`: a row for each window of every scene in a folder."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from muntin.facade.inputs import SCENE, TABLE, stem_of_image
from muntin.facade.scene import Scene
from muntin.files.tables import read_table, write_table

CORNERS = ("xmin", "ymin", "xmax", "ymax")
COLUMNS = ("image", *CORNERS, "cluster", "rows", "cols", "transom", "top_cols", "arch", "confidence", "legible")


def write_windows(folder: Path, scenes: Mapping[str, Scene]) -> None:
    """Write these scenes' rows, by their stems. Those of the folder's other scenes stay."""
    others = {path.name.removesuffix(SCENE) for path in folder.glob(f"*{SCENE}")} - scenes.keys()
    earlier = read_table(folder / TABLE, COLUMNS) if others and (folder / TABLE).exists() else ()
    kept = (
        [image, *map(_number, rest)]
        for image, *rest in earlier
        if image not in scenes and others & {image, stem_of_image(image)}
    )
    write_table(folder / TABLE, COLUMNS, chain(kept, *map(_rows, scenes, scenes.values(), strict=True)))


def _rows(stem: str, scene: Scene) -> Iterator[Sequence[object]]:
    clusters = {cluster.id: (cluster.structure, int(cluster.legible)) for cluster in scene.clusters}
    for instance in scene.instances:
        read, legible = clusters[instance.cluster]
        box = map(_number, instance.box or [""] * 4)
        shape = (read.rows, read.cols, read.transom and round(read.transom, 3), read.top_cols, int(bool(read.arch)))
        image = stem if scene.source.kind == "photo" else instance.wall
        yield image, *box, instance.cluster, *shape, instance.confidence, legible


def _number(value: float | str) -> float | str:
    """A whole number without its point. As text, a negative one would be taken for a formula."""
    try:
        return int(float(value)) if float(value).is_integer() else float(value)
    except ValueError:
        return value
