"""What the reader makes of each window alone."""

from dataclasses import dataclass, fields

import cv2
import numpy as np


@dataclass
class Sightings:
    """A row for each window.

    Args:
        boxes: In pixels of its wall's picture.
        patches: (64, 64, 3) bytes.
        rows: The probability of each count from 1, as in `cols` and `top_cols`.
        arch: The probabilities of a square top and of a rounded one.
        transom: As a share of the height, were there two rows.
        legible: The probability that it can be read at all.
        opening: Where the reader sees the window's sides, in patch pixels.
    """

    boxes: np.ndarray
    patches: np.ndarray
    rows: np.ndarray
    cols: np.ndarray
    top_cols: np.ndarray
    arch: np.ndarray
    transom: np.ndarray
    legible: np.ndarray
    opening: np.ndarray

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, places: np.ndarray) -> "Sightings":
        return Sightings(*(getattr(self, column.name)[places] for column in fields(self)))

    @classmethod
    def joined(cls, some: list["Sightings"]) -> "Sightings":
        return cls(*(np.concatenate([getattr(one, column.name) for one in some]) for column in fields(cls)))


def looks(patches: np.ndarray) -> np.ndarray:
    """A unit vector for each patch. Their product is near 1 for the same pattern of bars, in any light."""
    small = [cv2.resize(patch, (16, 16), interpolation=cv2.INTER_AREA).mean(2) for patch in patches]
    details = np.array([(grey - cv2.GaussianBlur(grey, (0, 0), 2)).ravel() for grey in small])
    return np.asarray(details / (np.linalg.norm(details, axis=1, keepdims=True) + 1e-6))
