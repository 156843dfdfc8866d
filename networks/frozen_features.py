"""A frozen backbone's features, made once for each picture and kept in the cache."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from muntin.files.cache import digest
from muntin.files.memo import Memo
from muntin.networks.inference import as_pictures, batch_sizes_for, run_batches
from muntin.networks.pooled_backbone import VERSION, PooledBackbone

LARGEST = float(np.finfo(np.float16).max)


class FrozenFeatures:
    """The features that `backbone` gives with the weights that it has now, in half precision."""

    def __init__(self, backbone: PooledBackbone) -> None:
        self.backbone, weights = backbone, hashlib.sha256()
        for value in backbone.state_dict().values():
            weights.update(value.cpu().contiguous().numpy())
        name = digest(weights.hexdigest(), backbone.backbone.name, backbone.side, backbone.taps, VERSION)
        self.memo = Memo(f"features/{name}", ("f2", (backbone.width,)))

    def get(
        self, digests: np.ndarray, read: Callable[[int], np.ndarray], mirrored: np.ndarray | bool = False
    ) -> np.ndarray:
        """(n, width) features of the pictures with these digests. `read` gives the pixels at a place among them."""
        flips = np.broadcast_to(mirrored, digests.shape)

        def load(places: Sequence[int]) -> np.ndarray:
            return np.stack([read(place)[:, ::-1] if flips[place] else read(place) for place in places])

        def look(backbone: PooledBackbone, pixels: np.ndarray) -> list[np.ndarray]:
            return list(backbone(as_pictures(pixels, backbone)).clamp(-LARGEST, LARGEST).half().cpu().numpy())

        self.backbone.eval()
        sizes = batch_sizes_for(self.backbone.side)
        return self.memo.get(
            np.where(flips, ~digests, digests),
            lambda missing: run_batches(
                [self.backbone], missing.tolist(), load, look, "Looking" * (len(missing) > 64), sizes
            ),
        )
