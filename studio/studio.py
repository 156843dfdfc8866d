"""The `studio` command."""

import logging
from pathlib import Path
from typing import Literal

from muntin.files.errors import need_extra, require
from muntin.files.folders import own_folder
from muntin.files.picture_labels import TABLE, from_folders
from muntin.files.pictures import find_files
from muntin.labelling.history import ROUNDS

log = logging.getLogger(__name__)


def studio(
    path: str,
    *,
    port: int = 8080,
    out: str | None = None,
    mode: Literal["facade", "label"] | None = None,
    browser: bool = True,
    classes: list[str | int] | None = None,
    labels: str | None = None,
    backbone: str | None = None,
    up: Literal["y", "z"] | None = None,
    unit: float | None = None,
    detector: str = "detector",
    reader: str = "reader",
    device: str | None = None,
) -> None:
    """Correct a façade's windows, or label pictures, on a web page that only this machine can reach. Ctrl-C stops it.

    Args:
        path: A photo, a model, a `.scene.json` or a folder of them; or a folder of pictures for `label`.
        port: The port on 127.0.0.1; with 0, any free one.
        out: Where scenes, exports or labels are kept. By default it is a scene's own folder, or else one under runs/
            that is always the same for this path. For labels, give the one that `label` had.
        mode: By default `label` for a folder that has labels and pictures without, and else `facade`.
        browser: Open the page in the default browser.
        classes: As for `label`: classes that have no labelled picture yet.
        labels: As for `label`: the label table.
        backbone: As for `label`; by default that of the last round.
        up: As for `facade`: an OBJ file's up axis.
        unit: As for `facade`: the unit of an OBJ or glTF file, in metres.
        detector: As for `facade`.
        reader: As for `facade`.
        device: Such as cpu or cuda:1. By default a GPU, if any.
    """
    need_extra("studio", "studio", "nicegui")
    from muntin.studio.server import listen, serve

    source = Path(path).expanduser()
    require(source.exists(), f"{source}: no such file or folder")
    require(unit is None or 0 < unit < 1e4, "--unit must be a length above 0, in metres")
    folder = own_folder(out, "label", source)
    mode = mode or ("label" if classes or labels or backbone or _is_for_labelling(source, folder) else "facade")
    with listen(port) as socket:
        if mode == "label":
            from muntin.studio.labelling import Labelling

            require(source.is_dir(), f"{source}: labelling needs a folder of pictures")
            own = (source / ROUNDS).exists() and folder.resolve() != source.resolve()
            require(not own, f"{source}: this holds labels; give the pictures' folder, with --out {source}")
            given = {"classes": classes, "labels": labels, "backbone": backbone, "device": device}
            with Labelling(source, folder, {key: value for key, value in given.items() if value}) as labelling:
                log.info("Labelling %s. Labels are saved in %s", source, folder / TABLE)
                serve(labelling.page, socket, browser)
        else:
            from muntin.studio.facades import Facades

            facades = Facades(source, out, up, unit, detector, reader, device)
            log.info("Editing %s. Scenes and exports are saved in %s", source, facades.settings.folder)
            serve(facades.page, socket, browser)


def _is_for_labelling(source: Path, labelled: Path) -> bool:
    if not source.is_dir() or any(source.glob("*.scene.json")):
        return False
    if (labelled / ROUNDS).exists() or (source / TABLE).exists():
        return True
    outputs = {path.parent for path in source.glob("*/**/*.scene.json")}
    pictures = [path for path in find_files(source) if not outputs & set(path.parents)]
    found = {entry.label for entry in from_folders([path.relative_to(source).as_posix() for path in pictures])}
    return "" in found and len(found) > 2 and not find_files(source, {".obj", ".gml", ".glb", ".gltf"})
