"""Where a DICOM file's frames lie in the patient, in RAS millimetres, and the slices of a Siemens mosaic."""

from contextlib import suppress
from typing import Any

import numpy as np

from memscan.stores.items import MIN_SIDE, Placement

_LPS_TO_RAS = np.array([-1.0, -1.0, 1.0])
_AXIAL = (1, 0, 0, 0, 1, 0)
_IN_TIME = ("FrameTime", "FrameTimeVector", "CineRate")
_SLICES_IN_MOSAIC = (0x0019, 0x100A)
_MOST_TILES_A_SIDE = 16


def frame_group(dataset: Any, number: int, sequence: str) -> Any:
    """What describes a frame: an item of an enhanced file's functional groups, or else the dataset itself."""
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    groups = [*per_frame[number : number + 1], *(dataset.get("SharedFunctionalGroupsSequence") or ())]
    return next((item for group in groups for item in group.get(sequence) or ()), dataset)


def placement_of(dataset: Any, number: int = 0) -> Placement:
    """What the header leaves out is taken as square pixels of an axial slice at the origin."""
    measures = frame_group(dataset, number, "PixelMeasuresSequence")
    names = ("ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio")
    spacings = [_numbers(measures, "PixelSpacing", 2), *(_numbers(dataset, name, 2) for name in names)]
    down, across = next((each for each in spacings if each is not None and each.min() > 0), (1, 1))
    directions = _numbers(frame_group(dataset, number, "PlaneOrientationSequence"), "ImageOrientationPatient", 6)
    if directions is None or not np.cross(directions[:3], directions[3:]).any():
        directions = np.array(_AXIAL)
    corner = position_of(dataset, number)
    vectors = across * directions[:3], down * directions[3:], np.zeros(3) if corner is None else corner
    return Placement.of(*(_LPS_TO_RAS * vector for vector in vectors))


def position_of(dataset: Any, number: int = 0) -> np.ndarray | None:
    """Of a frame's first pixel, in LPS. Without a position, a slice's location or its number and thickness serve."""
    position = _numbers(frame_group(dataset, number, "PlanePositionSequence"), "ImagePositionPatient", 3)
    if position is not None:
        return position
    depth, instance, step = _numbers(dataset, "SliceLocation"), instance_of(dataset), _slice_step(dataset)
    if depth is None and instance is not None and step:
        depth = np.array([instance * step])
    directions = _numbers(dataset, "ImageOrientationPatient", 6)
    return (
        None if depth is None else depth * np.cross(*np.reshape(_AXIAL if directions is None else directions, (2, 3)))
    )


def instance_of(dataset: Any) -> float | None:
    number = _numbers(dataset, "InstanceNumber")
    return None if number is None else float(number[0])


def affine_of(dataset: Any, frames: int) -> np.ndarray | None:
    """From (frame, row, column). None if the frames follow each other in time."""
    if any(name in dataset for name in _IN_TIME):
        return None
    (right, down, corner), last = np.array(placement_of(dataset)), np.array(placement_of(dataset, frames - 1).corner)
    through = (last - corner) / max(frames - 1, 1)
    if not through.any():
        normal = np.cross(right, down)
        through = normal / np.linalg.norm(normal) * (_slice_step(dataset) or min(map(np.linalg.norm, (right, down))))
    return np.vstack([np.column_stack([through, down, right, corner]), [0, 0, 0, 1]])


def mosaic_slices(dataset: Any, frame: np.ndarray) -> list[np.ndarray]:
    """Empty unless the frame is a mosaic. Its last tiles may be blank."""
    if "MOSAIC" not in (dataset.get("ImageType") or ()) or frame.ndim != 2:
        return []
    sides = range(2, min(_MOST_TILES_A_SIDE, min(frame.shape) // MIN_SIDE) + 1)
    tilings = {side: _tiles(frame, side) for side in sides if not np.mod(frame.shape, side).any()}
    count = dataset[_SLICES_IN_MOSAIC].value if _SLICES_IN_MOSAIC in dataset else None
    if isinstance(count, int) and count > 0 and (side := int(np.ceil(count**0.5))) in tilings:
        return list(tilings[side])
    # De-identification removes the private count. The true tiling is the one whose neighbours differ least.
    return list(
        min(tilings.values(), key=lambda tiles: np.square(np.diff(tiles.astype(float), axis=0)).mean(), default=())
    )


def _tiles(frame: np.ndarray, side: int) -> np.ndarray:
    height, width = frame.shape[0] // side, frame.shape[1] // side
    return frame.reshape(side, height, side, width).swapaxes(1, 2).reshape(-1, height, width)


def _slice_step(dataset: Any) -> float:
    measures = frame_group(dataset, 0, "PixelMeasuresSequence")
    steps = (_numbers(measures, name) for name in ("SpacingBetweenSlices", "SliceThickness"))
    return next((abs(float(step[0])) for step in steps if step is not None and step[0]), 0.0)


def _numbers(dataset: Any, keyword: str, count: int = 1) -> np.ndarray | None:
    """None if it is missing or malformed, which must not cost the file its pixels."""
    with suppress(ValueError, TypeError, OverflowError):
        values = np.array(dataset.get(keyword), float).ravel()
        if len(values) == count and np.isfinite(values).all():
            return values
    return None
