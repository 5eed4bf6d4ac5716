"""Cut a volume in planes that lie any way."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from memscan.stores.content.anchors import Anchor
from memscan.stores.items import Placement

_MOST_SIDE = 256  # pixels: more than a scan compares


def cut_through(
    array: np.ndarray, to_space: np.ndarray, anchors: Sequence[Anchor]
) -> Iterator[tuple[np.ndarray, Placement]]:
    """A square picture round each anchor. What lies outside the volume takes its least value."""
    to_index, finest = np.linalg.inv(to_space), np.linalg.norm(to_space[:3, :3], axis=0).min()
    least = array.min()
    array = array.astype(np.float32) if array.dtype == np.float16 else array
    for centre, axes, side in anchors:
        pixels = min(round(side / finest), _MOST_SIDE)
        right, down = axes * side / max(pixels, 1)
        corner = centre - (pixels - 1) / 2 * (right + down)
        points = corner + np.moveaxis(np.indices((pixels, pixels)), 0, 2) @ np.stack([down, right])
        indexes = np.moveaxis(points @ to_index[:3, :3].T + to_index[:3, 3], 2, 0)
        yield ndimage.map_coordinates(array, indexes, order=1, cval=least), Placement.of(right, down, corner)
