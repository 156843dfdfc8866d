"""`cameras.json`: the cameras of a calibrated rig."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, FiniteFloat, PositiveInt, model_validator

from muntin.assembly.document import Length
from muntin.files.documents import read_json
from muntin.files.errors import require
from muntin.files.picture_labels import Finder
from muntin.grammar.camera import Camera

FILE = "cameras.json"


def _flat(values: Any) -> Any:
    """OpenCV keeps vectors as rows or columns of a matrix."""
    nested = isinstance(values, list) and all(isinstance(row, list) for row in values)
    return [value for row in values for value in row] if nested else values


Matrix = Annotated[list[FiniteFloat], BeforeValidator(_flat), Field(min_length=9, max_length=9)]
Vector = Annotated[list[FiniteFloat], BeforeValidator(_flat)]


class _Lens(BaseModel):
    size: tuple[PositiveInt, PositiveInt] | None = Field(None, validation_alias=AliasChoices("size", "image_size"))
    width: PositiveInt | None = None
    height: PositiveInt | None = None
    distortion: Vector | None = Field(None, validation_alias=AliasChoices("distortion", "dist", "dist_coeffs", "D"))

    @model_validator(mode="after")
    def _check_lens(self) -> Self:
        if self.distortion and len(self.distortion) not in (4, 5, 8, 12, 14):
            raise ValueError("distortion needs 4, 5, 8, 12 or 14 coefficients, in OpenCV's order")
        if self.width and self.height:
            self.size = self.size or (self.width, self.height)
        return self


class RigCamera(_Lens):
    """One photo's camera, in metres."""

    K: Matrix
    R: Matrix
    t: Annotated[Vector, Field(min_length=3, max_length=3)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        camera = self.in_cubes(1)
        if not np.allclose(camera.R @ camera.R.T, np.eye(3), atol=0.01) or np.linalg.det(camera.R) < 0:
            raise ValueError("R is not a rotation")
        if min(self.K[0], self.K[4]) <= 0 or [self.K[3], *self.K[6:]] != [0, 0, 0, 1]:
            raise ValueError("K must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
        if camera.position[2] <= 0:
            raise ValueError("the camera is not above the table; z is up, and x_cam = R·x + t")
        return self

    def in_cubes(self, cube_size: float) -> Camera:
        return Camera(np.reshape(self.K, (3, 3)), np.reshape(self.R, (3, 3)), np.array(self.t) / cube_size)

    def check_size(self, size: tuple[int, int], photo: Path) -> None:
        """Refuse a photo of another size than the calibration's. Where that is not stated, K's centre tells."""
        found = f"{photo}: has {size[0]}×{size[1]} pixels, but its camera in {FILE}"
        if self.size:
            require(self.size == size, f"{found} is for {self.size[0]}×{self.size[1]}")
        else:
            central = all(0.35 < centre / side < 0.65 for centre, side in zip(self.K[2::3], size, strict=False))
            cause = f"is centred on ({self.K[2]:g}, {self.K[5]:g}), as for another size. If it is right, state its size"
            require(central, f"{found} {cause}")


class Rig(_Lens):
    """A size or a distortion at this level holds for every view that has none of its own."""

    cube_size: Length | None = None
    views: dict[str, RigCamera]


def read_rig(path: Path, photos: list[str]) -> Rig:
    """The rig, with a view under the name of each photo."""
    rig, finder = read_json(path, Rig), Finder(photos)
    found = {finder.find(name, path): view for name, view in rig.views.items()}
    for name in photos:
        require(name in found, f"{path}: has no camera for {name}; add one, or move the photo away")
        found[name].size = found[name].size or rig.size
        found[name].distortion = found[name].distortion or rig.distortion
    rig.views = {name: found[name] for name in photos}
    return rig
