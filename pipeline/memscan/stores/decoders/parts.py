"""The pictures inside a picture: the panels of a sheet, and what a sample was before it wrapped round."""

from dataclasses import replace

import numpy as np

from memscan.stores.content.panels import find_panels
from memscan.stores.content.wrapping import unwrapped
from memscan.stores.decoders.pixels import MAX_IMAGES, Decoded, Picture, RefusedError
from memscan.stores.items import MIN_SIDE, ReadOptions

SHEET, PANEL, UNWRAPPED = "sheet", "panel", "unwrapped"
_PREVIEW_SIDE = 16
_SAME_PICTURE = 0.9  # the correlation of a thumbnail with its image


def add_parts(decoded: Decoded, options: ReadOptions) -> None:
    if decoded.parts and decoded.images:
        _account_for_previews(decoded)
    first_part = max(len(decoded.images), 1)
    for number, picture in [*enumerate(decoded.images), *enumerate(decoded.parts, first_part)]:
        pixels, is_slice = picture.pixels, picture.frames > 1 or picture.extra_view or picture.series
        if pixels is None or is_slice or min(pixels.shape[:2]) < MIN_SIDE:
            continue
        panels, unplaced = find_panels(pixels), replace(picture, placement=None)
        for box in panels.boxes if panels else ():
            decoded.parts.append(
                replace(unplaced, pixels=box.of(pixels), part=PANEL, part_of=number, box=box, accounted_for=False)
            )
        if panels and panels.complete:
            picture.accounted_for = True
            # Two halves may be one picture after all, and have no layout to be matched by.
            picture.part = SHEET if len(panels.boxes) > 2 or panels.marked else picture.part
        if options.ships:
            last = first_part + len(decoded.parts)
            whole = (
                enumerate(decoded.parts[-len(panels.boxes) :], last - len(panels.boxes))
                if panels
                else [(number, picture)]
            )
            for source, each in whole:
                _add_unwrapped(decoded, source, each)
        if len(decoded.parts) > MAX_IMAGES:
            raise RefusedError(f"it holds more than {MAX_IMAGES:,} images")


def _add_unwrapped(decoded: Decoded, number: int, picture: Picture) -> None:
    """It is only a guess, so the picture as it is stored is the one that may be foreign."""
    if picture.pixels is not None and (restored := unwrapped(picture.pixels)) is not None:
        decoded.parts.append(
            replace(picture, pixels=restored, part=UNWRAPPED, part_of=number, box=None, accounted_for=True)
        )


def _account_for_previews(decoded: Decoded) -> None:
    """A thumbnail of the file's own image is compared too, but is not held back for being small or coarse."""
    shown = [_preview(decoded.images[index].pixels) for index in {0, len(decoded.images) // 2}]
    for part in decoded.parts:
        preview = _preview(part.pixels)
        part.accounted_for |= any(abs(preview @ image) > _SAME_PICTURE for image in shown)


def _preview(pixels: np.ndarray | None) -> np.ndarray:
    """A unit vector, or zeros."""
    import cv2

    if pixels is None:
        return np.zeros(_PREVIEW_SIDE**2)
    step = 1 + min(pixels.shape[:2]) // 256
    grey = np.atleast_3d(pixels[::step, ::step])[..., :3].mean(axis=2, dtype=np.float64)
    small = cv2.resize(grey, (_PREVIEW_SIDE, _PREVIEW_SIDE), interpolation=cv2.INTER_AREA).ravel()
    small -= small.mean()
    return small / (np.linalg.norm(small) or 1)
