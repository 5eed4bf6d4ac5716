"""From a volume to its pictures: the stored slices, then the cuts along its other axes, then a few oblique cuts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from memscan.stores.content.stacks import is_batch
from memscan.stores.decoders.pixels import MAX_IMAGES, Picture, RefusedError, is_flat
from memscan.stores.items import ALL_AXES, CUT, MIN_SIDE, OBLIQUE_CUT, Placement, ReadOptions

_NORMALS = dict(zip(("sagittal", "coronal", "axial"), np.eye(3), strict=True))
_FEWEST_THICK_SLICES = 16  # to cut across, if they span MIN_SIDE pixels once those are square
# Oblique cuts through blobs. A copy ranks its blobs a little differently, so a release has more, which cost no memory.
_REFERENCE_BLOBS, _RELEASE_BLOBS = 12, 20
_SQUARE = 1.1  # pixels whose sides differ by less than this factor are taken as square
_MOST_STRETCH = 16  # a header that claims more is wrong, and would exhaust the memory


@dataclass(frozen=True)
class Volume:
    """An array whose last three axes, before any colours, are space. Any earlier ones are time or the like."""

    array: np.ndarray
    colour: bool = False
    affine: np.ndarray | None = None  # 4×4, from an index along those three axes to a point. None if it isn't known
    bottom_up: bool = False  # a picture's rows are stored from the last to the first
    in_time: bool = False  # it is a film, and no picture is ever made across its frames except by permuting axes

    @property
    def axes(self) -> range:
        return range(self.array.ndim - self.colour)

    @property
    def to_space(self) -> np.ndarray:
        known = self.affine is not None and is_usable(self.affine)
        return np.asarray(self.affine) if known else np.eye(4)

    def plane_across(self, normal: np.ndarray) -> tuple[int, ...]:
        """The two axes whose pictures face most nearly that way in space."""
        steps = self.to_space[:3, :3]
        across = np.abs(normal @ steps / np.linalg.norm(steps, axis=0)).argmax()
        return tuple(axis for number, axis in enumerate(self.axes[-3:]) if number != across)

    def slices(self, plane: Sequence[int], options: ReadOptions) -> Iterator[tuple[tuple[int, ...], Picture]]:
        """Every picture that spans the two axes in `plane`, with its index along the other axes."""
        kept = [*plane, self.array.ndim - 1] if self.colour else list(plane)
        stack = np.moveaxis(self.array, kept, range(-len(kept), 0))
        outer, space, to_space = stack.shape[: -len(kept)], self.axes[-3:], self.to_space[:3]
        if np.prod(outer) > MAX_IMAGES:
            raise RefusedError(f"it holds more than {MAX_IMAGES:,} images")
        for index in np.ndindex(outer):
            picture = Picture(stack[index][::-1] if self.bottom_up else stack[index])
            if plane[0] in space:
                down, right, through = (to_space[:, axis - space[0]] for axis in (*plane, sum(space) - sum(plane)))
                corner = to_space[:, 3] + index[-1] * through
                if self.bottom_up:
                    corner, down = corner + (self.array.shape[plane[0]] - 1) * down, -down
                picture.placement = Placement.of(right, down, corner)
                picture.resampled_to = square_shape(picture) if options.format_version > 1 else None
            yield index, picture


def from_volume(
    array: np.ndarray, affine: np.ndarray | None, options: ReadOptions, colour: bool = False
) -> list[Picture]:
    """The pictures of x × y × z [× time] [× colours], where the 4×4 `affine` maps (x, y, z) to RAS millimetres.

    The values must be `numeric`. With no usable affine, the axes are taken as right, anterior and superior.
    """
    volume = upright_volume(array, affine, colour)
    z, y, x = space = volume.axes[-3:]
    return pictures_of(volume, {"coronal": (z, x), "sagittal": (z, y)}.get(options.slice_axis, (y, x)), space, options)


def upright_volume(array: np.ndarray, affine: np.ndarray | None, colour: bool) -> Volume:
    """Held as time × z × y × x in RAS, with anterior or superior at the top of each picture."""
    from nibabel import orientations

    affine = affine if affine is not None and is_usable(affine) else np.eye(4)
    turn = orientations.io_orientation(affine)
    to_space = (affine @ orientations.inv_ornt_aff(turn, array.shape[:3]))[:, [2, 1, 0, 3]]
    array = orientations.apply_orientation(array, turn)
    return Volume(array.transpose(*range(array.ndim - colour)[::-1], *[-1] * colour), colour, to_space, bottom_up=True)


def from_frames(
    frames: list[np.ndarray], options: ReadOptions, may_be_batch: bool = False, affine: np.ndarray | None = None
) -> list[Picture]:
    """Frames or pages: separate images, or a volume's slices. Without an `affine` they follow each other in time."""
    alike = len({(frame.shape, frame.dtype) for frame in frames}) == 1
    if len(frames) == 1 or (may_be_batch and options.format_version > 1 and (not alike or is_batch(frames))):
        return list(map(Picture, frames))
    if not alike or (affine is None and len(frames) < MIN_SIDE):
        return [Picture(frame, frames=len(frames)) for frame in frames]
    volume = Volume(np.stack(frames), frames[0].ndim == 3, affine, in_time=affine is None)
    return pictures_of(volume, (1, 2), range(3) if len(frames) >= MIN_SIDE else (1, 2), options)


def pictures_of(volume: Volume, plane: Sequence[int], axes: Sequence[int], options: ReadOptions) -> list[Picture]:
    """Its slices in `plane`, or in another plane of `axes` if those are too small, and then its further pictures."""
    plane = _usable_plane(volume.array.shape, plane, axes)
    pictures = [picture for _, picture in volume.slices(plane, options)]
    pictures += further_pictures(volume, plane, axes, options)
    frames = sum(not picture.spare for picture in pictures)
    for picture in pictures:
        picture.frames = frames
    return pictures


def further_pictures(volume: Volume, stored: Sequence[int], axes: Sequence[int], options: ReadOptions) -> list[Picture]:
    """A release is cut in every way. So is a reference, unless `slice_axis` names one."""
    in_space = options.format_version > 1 and not volume.in_time
    every_way = options.all_axes or (in_space and options.slice_axis == ALL_AXES)
    planes: list[tuple[int, ...]] = []
    if every_way:
        planes = list(combinations(sorted({*axes, *volume.axes[-3:]}), 2))
    elif in_space and volume.affine is not None:
        planes = [volume.plane_across(_NORMALS[options.slice_axis])]
    cuts = [cut for plane in planes if set(plane) != set(stored) for cut in _cuts(volume, plane, options)]
    return cuts + (_oblique_cuts(volume, options) if every_way and in_space else [])


def _cuts(volume: Volume, plane: Sequence[int], options: ReadOptions) -> list[Picture]:
    """The slices worth scoring in a plane that is not the stored one. A reference keeps enough to stand for all."""
    from memscan.stores.content.thinning import representatives

    sides = [volume.array.shape[axis] for axis in plane]
    if min(sides) < (_FEWEST_THICK_SLICES if options.format_version > 1 else MIN_SIDE):
        return []
    stacks: dict[tuple[int, ...], list[Picture]] = {}  # one for each time point
    for index, picture in volume.slices(plane, options):
        if min(picture.resampled_to or sides) >= MIN_SIDE and not is_flat(np.asarray(picture.pixels)):
            picture.part, picture.extra_view, picture.spare = CUT, True, not options.all_axes
            stacks.setdefault(index[:-1], []).append(picture)
    if not options.all_axes and plane[0] in volume.axes[-3:]:
        for stack in filter(None, map(stacks.get, _distinct_times(volume))):
            for number in representatives([np.asarray(picture.pixels) for picture in stack]):
                stack[number].spare = False
    return [picture for stack in stacks.values() for picture in stack]


def _oblique_cuts(volume: Volume, options: ReadOptions) -> list[Picture]:
    """Cuts that the anatomy itself places, and that a tilted copy therefore shares."""
    from memscan.stores.content.anchors import find_anchors
    from memscan.stores.content.oblique import cut_through

    if min(volume.array.shape[axis] for axis in volume.axes[-3:]) < _FEWEST_THICK_SLICES:
        return []
    blobs, pictures = _RELEASE_BLOBS if options.all_axes else _REFERENCE_BLOBS, []
    for time in _distinct_times(volume):
        array = volume.array[time].mean(axis=3, dtype=np.float32) if volume.colour else volume.array[time]
        for pixels, placement in cut_through(array, volume.to_space, find_anchors(array, volume.to_space, blobs)):
            if min(pixels.shape) >= MIN_SIDE and not is_flat(pixels):
                pictures.append(Picture(pixels, OBLIQUE_CUT, extra_view=True, placement=placement))
    return pictures


def square_shape(picture: Picture) -> tuple[int, int] | None:
    """The height and width at which a picture's pixels are square, unless they are already."""
    if picture.placement is None or picture.pixels is None:
        return None
    (height, width), (across, down) = picture.pixels.shape[:2], picture.placement.spacing
    if not _SQUARE <= max(down / across, across / down) <= _MOST_STRETCH:
        return None
    return round(height * down / min(down, across)), round(width * across / min(down, across))


def is_usable(affine: np.ndarray) -> bool:
    """Whether its three steps are numbers, and span space."""
    steps = affine[:3, :3]
    return bool(np.isfinite(affine).all() and abs(np.linalg.det(steps)) > 0.1 * np.linalg.norm(steps, axis=0).prod())


def _usable_plane(shape: Sequence[int], plane: Sequence[int], axes: Sequence[int]) -> tuple[int, ...]:
    """`plane`, unless its slices are too small while those of the two longest `axes` are not."""
    longest = sorted(sorted(axes, key=lambda axis: shape[axis])[-2:])
    too_small = [min(shape[axis] for axis in pair) < MIN_SIDE for pair in (plane, longest)]
    return tuple(longest if too_small == [True, False] else plane)


def _distinct_times(volume: Volume) -> list[tuple[int, ...]]:
    """The indexes of the time points that stand for all, as their middle slices show."""
    from memscan.stores.content.thinning import representatives

    times = list(np.ndindex(volume.array.shape[: len(volume.axes) - 3]))
    middles = [volume.array[time][len(volume.array[time]) // 2] for time in times]
    return [times[number] for number in representatives(middles, reach=len(times))] if len(times) > 1 else times
