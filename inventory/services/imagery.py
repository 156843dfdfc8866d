"""What the picture services share."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from muntin.files.errors import InputError
from muntin.files.pictures import open_picture
from muntin.inventory.services.client import Again, Endpoint, Failed, Reply
from muntin.inventory.sight import Shot, Sight

SIDE = 640


class Imagery:
    """A source of pictures of one `kind`: `street` or `aerial`."""

    kind = "street"
    endpoint: Endpoint
    sight: Sight

    def prepare(self, rows: Sequence[int]) -> None:
        """Whatever is asked once for all these buildings."""

    def shoot(self, row: int) -> Shot:
        """One building's picture. It raises `Failed` with the reason if there is none."""
        raise NotImplementedError

    def read(self, reply: Reply) -> Image.Image:
        """A reply as a picture that shows something."""
        name = self.endpoint.name
        if reply.status != 200:
            raise Failed(
                f"{name} has no picture here" if reply.status in (204, 404) else f"{name}: HTTP {reply.status}"
            )
        try:
            picture = open_picture(io.BytesIO(reply.body))
        except InputError:
            raise Again("the reply is not a whole picture") from None
        if is_blank(picture):
            raise Failed(f"{name} has no picture here")
        return picture.convert("RGB")


def is_blank(picture: Image.Image) -> bool:
    """Whether nearly all of it is one colour, or clear, as a notice or Street View's grey placeholder is."""
    pixels = np.asarray(picture.resize((64, 64), Image.Resampling.NEAREST).convert("RGBA"), np.int16).reshape(-1, 4)
    plain = (np.abs(pixels - np.median(pixels, 0)).max(1) <= 3) | (pixels[:, 3] == 0)
    return bool(plain.mean() > 0.93)
