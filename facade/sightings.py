"""What the reader makes of each window alone."""

from dataclasses import dataclass

import cv2
import numpy as np

from muntin.files.rows import Rows


@dataclass
class Sightings(Rows):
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


def looks(patches: np.ndarray) -> np.ndarray:
    """A unit vector for each patch. Their product is near 1 for the same pattern of bars, in any light."""
    small = [cv2.resize(patch, (16, 16), interpolation=cv2.INTER_AREA).mean(2) for patch in patches]
    details = np.array([(grey - cv2.GaussianBlur(grey, (0, 0), 2)).ravel() for grey in small])
    return np.asarray(details / (np.linalg.norm(details, axis=1, keepdims=True) + 1e-6))
