"""Changes to an image that stand in for a generator's. They share no code with the scan's own canaries."""

import cv2
import numpy as np
from audits import Image
from numpy.random import Generator

# A pair is a range to draw from. Lengths are shares of the image's shorter side, unless they say pixels.
LOCAL_WARP, LOCAL_WARP_SIDE, GLOBAL_WARP, REPEAT_WARP = (0.008, 0.016), 0.25, (0.004, 0.009), 0.008
GRAFT_SIDE, PATCH_SIDE = (0.2, 0.3), (0.18, 0.28)
BLENDED_SHARE = (0.1, 0.25)  # of another person
SLICE_CORRELATION = (0.5, 0.85)
DEGREES, ZOOM, SHIFT, GAMMA, SHADING = (-10, 10), (0.92, 1.08), (-0.04, 0.04), (0.5, 1.5), 0.1
BLUR_PIXELS, NOISE = (0.2, 0.8), (0, 0.015)
BACKGROUND = 0.08  # darker pixels are not anatomy
PASTE_GAIN = (0.7, 1.4)  # the most that a pasted region is relit to suit its surroundings


def blur(image: Image, pixels: float) -> Image:
    return cv2.GaussianBlur(image, (0, 0), pixels)


def random_field(rng: Generator, like: Image, cells: int) -> Image:
    """Smooth noise of unit variance, with about `cells` hills and valleys a side."""
    field = cv2.resize(rng.standard_normal((cells, cells), np.float32), like.shape[::-1], None, 0, 0, cv2.INTER_CUBIC)
    return field / field.std()


def random_region(rng: Generator, image: Image, share: float) -> Image:
    """A square mask with soft edges, on the more textured half of the anatomy."""
    side = max(2, int(share * min(image.shape)))
    covered = cv2.blur(np.float32(image > BACKGROUND), (side, side), borderType=cv2.BORDER_CONSTANT)
    texture = cv2.blur(np.abs(image - blur(image, pixels=2)), (side, side))
    on_anatomy = np.isclose(covered, covered.max(), rtol=0.02)
    top, left = (rng.choice(np.argwhere(on_anatomy & (texture >= np.median(texture[on_anatomy])))) - side // 2).clip(0)
    mask = np.zeros_like(image)
    mask[top : top + side, left : left + side] = 1
    return blur(mask, pixels=1.5)


def warp(rng: Generator, image: Image, distance: Image | float, cells: int = 10) -> Image:
    """Move each pixel smoothly, with a standard deviation of `distance`."""
    rows, columns = (
        np.float32(axis + distance * min(image.shape) * random_field(rng, image, cells))
        for axis in np.indices(image.shape)
    )
    return cv2.remap(image, columns, rows, cv2.INTER_CUBIC)


def paste(rng: Generator, region_from: Image, into: Image, side: tuple[float, float]) -> Image:
    mask = random_region(rng, region_from, rng.uniform(*side))
    gain = np.clip((mask * into).sum() / max((mask * region_from).sum(), np.finfo(np.float32).eps), *PASTE_GAIN)
    return into + mask * (gain * region_from - into)


def deform(rng: Generator, source: Image, stranger: Image) -> Image:
    """Two or three regions are warped."""
    regions = np.max([random_region(rng, source, LOCAL_WARP_SIDE) for _ in range(rng.choice([2, 3]))], axis=0)
    return warp(rng, source, blur(regions, pixels=4) * rng.uniform(*LOCAL_WARP), cells=14)


def redraw(rng: Generator, source: Image, stranger: Image) -> Image:
    """All of it is warped a little, and blended with another person."""
    warped = warp(rng, source, rng.uniform(*GLOBAL_WARP))
    return warped + rng.uniform(*BLENDED_SHARE) * (stranger - warped)


# Each kind of image in a release: its right category, and how it is made from a reference image and a stranger's.
KINDS = {
    "copy": ("exact_duplicate", lambda rng, source, stranger: source),
    "deformed": ("near_duplicate", deform),
    "grafted": ("near_duplicate", lambda rng, source, stranger: paste(rng, stranger, source, GRAFT_SIDE)),
    "redrawn": ("near_duplicate", redraw),
    "patch": ("partial_copy", lambda rng, source, stranger: paste(rng, source, stranger, PATCH_SIDE)),
    "stranger": ("unrelated", lambda rng, source, stranger: stranger),
}


def degrade(rng: Generator, image: Image) -> Image:
    """The slight blur and noise of any generated image."""
    return blur(image, rng.uniform(*BLUR_PIXELS)) + rng.uniform(*NOISE) * rng.standard_normal(image.shape, np.float32)


def perturb(rng: Generator, image: Image) -> Image:
    """Flip, turn, zoom, shift and relight, which leaves the anatomy as it is."""
    size = np.array(image.shape[::-1])
    matrix = cv2.getRotationMatrix2D(size / 2, rng.uniform(*DEGREES), rng.uniform(*ZOOM))
    matrix[:, 2] += size * rng.uniform(*SHIFT, size=2)
    flipped = np.flip(image, tuple(np.flatnonzero(rng.integers(2, size=2))))
    moved = cv2.warpAffine(flipped.copy(), matrix, size, flags=cv2.INTER_CUBIC).clip(0, 1)
    return moved ** rng.uniform(*GAMMA) * np.exp(SHADING * random_field(rng, image, cells=3))


def repeat(rng: Generator, image: Image) -> Image:
    """A second image of the same person."""
    return degrade(rng, warp(rng, image, REPEAT_WARP))


def next_slice(rng: Generator, image: Image, mean: Image, deviations: np.ndarray) -> Image:
    """Part of how `image` differs from the mean of all people stays, and the rest is a random mix of how they do."""
    new = np.tensordot(rng.standard_normal(len(deviations), np.float32), deviations, axes=1) / len(deviations) ** 0.5
    kept = rng.uniform(*SLICE_CORRELATION)
    return mean + kept * (image - mean) + (1 - kept**2) ** 0.5 * new
