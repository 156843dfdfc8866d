"""Texture pictures, which stay in their files until a wall needs them."""

import hashlib
import io
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from urllib.parse import unquote

import numpy as np
from PIL import Image

from muntin.files.atomic import write_bytes
from muntin.files.errors import InputError
from muntin.files.pictures import open_picture

_decoding = Lock()


@dataclass(frozen=True, eq=False)
class Texture:
    """A picture's encoded bytes, or its file, with their offset and length if the file holds more."""

    source: Path | bytes
    span: tuple[int, int] = (0, -1)

    def pixels(self) -> np.ndarray:
        """(height, width, 3) bytes. The last few stay in memory, since walls share atlases."""
        with _decoding:
            return _pixels(self)

    def encoded(self) -> tuple[bytes, str]:
        """The picture as JPEG or PNG, which every format takes, and that suffix. Other kinds become PNG."""
        content = self._read()
        if suffix := {b"\xff\xd8\xff": "jpg", b"\x89PN": "png"}.get(content[:3]):
            return content, suffix
        picture = self._open()
        picture.convert("RGBA" if picture.has_transparency_data else "RGB").save(packed := io.BytesIO(), "PNG")
        return packed.getvalue(), "png"

    def _read(self) -> bytes:
        if isinstance(self.source, bytes):
            return self.source
        with self.source.open("rb") as file:
            file.seek(self.span[0])
            return file.read(self.span[1])

    def _open(self, enough: int | None = None) -> Image.Image:
        whole = isinstance(self.source, Path) and self.span == (0, -1)
        return open_picture(self.source if whole else io.BytesIO(self._read()), enough, upright=False)  # type: ignore[arg-type]


@lru_cache(maxsize=3)
def _pixels(texture: Texture) -> np.ndarray:
    return np.asarray(texture._open().convert("RGB"))


class TextureFiles:
    """The textures that a model names, each opened once to see that it is a picture.

    Attributes:
        missing: The names that lead to none.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.missing = folder, set[str]()
        self._known: dict[str, Texture | None] = {}

    def get(self, name: str, embedded: Texture | None = None) -> Texture | None:
        """The texture in the file of this name, or the one that the model itself holds under it."""
        if name not in self._known:
            self._known[name] = None
            try:
                texture = embedded or Texture(self.find(name))
                texture._open(enough=16)
                self._known[name] = texture
            except InputError, OSError, ValueError:
                self.missing.add(name)
        return self._known[name]

    def find(self, name: str) -> Path:
        """A file that the model names. Models from Windows use backslashes, any letter case, and whole paths."""
        routes = [Path(spelt.strip().replace("\\", "/")).parts for spelt in (name, unquote(name))]
        if re.search(r"(^|/)[A-Za-z]:[\\/]|^/", name.strip()):  # Its end may lie beside the model.
            routes += [routes[0][start:] for start in range(1, len(routes[0]))]
        for route in routes:
            path = self.folder
            for step in route:
                if not (path / step).exists() and path.is_dir():
                    step = next((entry.name for entry in path.iterdir() if entry.name.lower() == step.lower()), step)
                path /= step
            if path.is_file():
                return path
        raise InputError(f"{self.folder / name}: no such file")


class TextureFolder:
    """The folder of textures beside a model's outputs. A file is named for its content, so none is ever replaced."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._names = folder, dict[Texture, str]()

    @classmethod
    def of(cls, folder: Path, stem: str) -> TextureFolder:
        return cls(folder / f"{'_'.join(stem.split())}_textures")

    def put(self, texture: Texture) -> str:
        """Write the texture if it is new, and return its path from the outputs."""
        if texture not in self._names:
            content, suffix = texture.encoded()
            path = self.folder / f"{hashlib.sha256(content).hexdigest()[:16]}.{suffix}"
            if not path.exists():
                write_bytes(path, content)
            self._names[texture] = f"{self.folder.name}/{path.name}"
        return self._names[texture]
