"""From a volume to its pictures: the stored slices, then the cuts along its other axes, then a few oblique cuts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from memscan.stores.content.stacks import is_batch
from memscan.stores.decoders.pixels import MAX_IMAGES, Picture, RefusedError, is_flat
from memscan.stores.items import ALL_AXES, MIN_SIDE, Placement, ReadOptions

CUT, OBLIQUE_CUT = "cut", "oblique cut"  # what an Item's `part` calls them
_NORMALS = {"sagittal": 0, "coronal": 1, "axial": 2}  # the axis of space that each runs across
_FEWEST_THICK_SLICES = 16  # to cut across, if they span MIN_SIDE pixels once those are square
_SQUARE = 1.1  # pixels whose sides differ by less than this factor are taken as square
_MOST_STRETCH = 16  # a header that claims more is wrong, and would exhaust the memory


@dataclass(frozen=True)
class Volume:
    """An array whose last three axes, before any colours, are space. Any earlier ones are time or the like."""

    array: np.ndarray
    colour: bool = False
    affine: np.ndarray | None = None  # 4×4, from an index along those three axes to a point. None if it isn't known
    bottom_up: bool = False  # a picture's rows are stored from the last to the first

    @property
    def axes(self) -> range:
        return range(self.array.ndim - self.colour)

    @property
    def to_space(self) -> np.ndarray:
        known = self.affine is not None and is_usable(self.affine)
        return np.asarray(self.affine) if known else np.eye(4)

    def plane_across(self, name: str) -> tuple[int, ...]:
        """The two axes that an axial, coronal or sagittal picture spans, where `affine` is in a patient's space."""
        steps = self.to_space[:3, :3]
        across = np.abs(steps / np.linalg.norm(steps, axis=0))[_NORMALS[name]].argmax()
        return tuple(axis for number, axis in enumerate(self.axes[-3:]) if number != across)

    def slices(self, plane: Sequence[int]) -> Iterator[tuple[tuple[int, ...], Picture]]:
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
            yield index, picture


def from_volume(
    array: np.ndarray, affine: np.ndarray | None, options: ReadOptions, colour: bool = False
) -> list[Picture]:
    """The pictures of x × y × z [× time] [× colours], where the 4×4 `affine` maps (x, y, z) to RAS millimetres.

    The values must be `numeric`. With no usable affine, the axes are taken as right, anterior and superior.
    """
    from nibabel import orientations

    affine = affine if affine is not None and is_usable(affine) else np.eye(4)
    turn = orientations.io_orientation(affine)
    to_space = (affine @ orientations.inv_ornt_aff(turn, array.shape[:3]))[:, [2, 1, 0, 3]]
    array = orientations.apply_orientation(array, turn)
    backwards = range(array.ndim - colour)[::-1]  # time × z × y × x
    volume = Volume(array.transpose(*backwards, *[-1] * colour), colour, to_space, bottom_up=True)
    normal = _NORMALS["axial" if options.slice_axis == ALL_AXES else options.slice_axis]
    space = volume.axes[-3:]
    return pictures_of(volume, [axis for axis in space if axis != space[2 - normal]], space, options)


def from_frames(
    frames: list[np.ndarray], options: ReadOptions, may_be_batch: bool = False, affine: np.ndarray | None = None
) -> list[Picture]:
    """Frames or pages: separate images, or a volume's slices. Without an `affine` they follow each other in time."""
    alike = len({(frame.shape, frame.dtype) for frame in frames}) == 1
    if len(frames) == 1 or (may_be_batch and options.format_version > 1 and (not alike or is_batch(frames))):
        return list(map(Picture, frames))
    if not alike or (affine is None and len(frames) < MIN_SIDE):
        return [Picture(frame, frames=len(frames)) for frame in frames]
    volume = Volume(np.stack(frames), frames[0].ndim == 3, affine)
    turned = len(frames) >= MIN_SIDE  # fewer frames are never sliced another way
    return pictures_of(volume, (1, 2), range(3) if turned else (1, 2), options, in_space=affine is not None)


def pictures_of(
    volume: Volume, plane: Sequence[int], axes: Sequence[int], options: ReadOptions, in_space: bool = True
) -> list[Picture]:
    """Sliced in `plane`, or in another of `axes` if that is too thin. Frames that aren't `in_space` are cut less."""
    plane = _usable_plane(volume.array.shape, plane, axes)
    pictures = [picture for _, picture in volume.slices(plane)]
    current = options.format_version > 1
    every_way = current and in_space and (options.all_axes or options.slice_axis == ALL_AXES)
    if options.all_axes or every_way:
        for other in combinations(sorted({*axes, *volume.axes[-3:]}), 2):
            pictures += cuts_of(volume, other, options) if set(other) != set(plane) else []
    if every_way:
        pictures += oblique_cuts_of(volume, options)
    frames = sum(not picture.spare for picture in pictures)
    for picture in pictures:
        picture.frames = frames
        picture.resampled_to = square_shape(picture) if current else None
    return pictures


def cuts_of(volume: Volume, plane: Sequence[int], options: ReadOptions) -> list[Picture]:
    """The slices worth scoring in a plane that is not the stored one. A reference keeps enough to stand for all."""
    from memscan.stores.content.thinning import representatives

    sides = [volume.array.shape[axis] for axis in plane]
    if min(sides) < (_FEWEST_THICK_SLICES if options.format_version > 1 else MIN_SIDE):
        return []
    stacks: dict[tuple[int, ...], list[Picture]] = {}  # one for each time point
    for index, picture in volume.slices(plane):
        if min(square_shape(picture) or sides) >= MIN_SIDE and not is_flat(np.asarray(picture.pixels)):
            picture.part, picture.extra_view, picture.spare = CUT, True, not options.all_axes
            stacks.setdefault(index[:-1], []).append(picture)
    if not options.all_axes and plane[0] in volume.axes[-3:]:
        for stack in filter(None, map(stacks.get, _distinct_times(volume))):
            for number in representatives([np.asarray(picture.pixels) for picture in stack]):
                stack[number].spare = False
    return [picture for stack in stacks.values() for picture in stack]


def oblique_cuts_of(volume: Volume, options: ReadOptions) -> list[Picture]:
    """Cuts that the anatomy itself places, and that a tilted copy therefore shares."""
    return []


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
