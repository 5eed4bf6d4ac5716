"""Descriptors of what is personal in an image's coarse shape, which a generator recalls before any fine texture.

A thumbnail is band-passed, the mean image is taken off, local contrast is evened out so that one lesion or label can't
speak for the image, and the rest is whitened. The dot product of two descriptors then adds up weak evidence from the
whole frame.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from memscan.similarity.thumbnails import SIDE, blur_matrix

Batch = Any  # a torch tensor or a numpy array. The heads use only operators that both have


class Band(NamedTuple):
    side: int  # pixels, in which the next three are Gaussian sigmas
    finest: float
    coarsest: float | None  # None keeps all that is coarser, such as framing and build
    window: float  # of local contrast
    contrast_floor: float  # the share of the image's mean contrast below which a window isn't amplified
    shrinkage: float  # the variance, of 1 in all, that whitening adds to each direction
    dimensions: int


# A decoder that has barely learned shows in the first, and a diffusion model, which blends people, in the second.
BANDS = {
    "coarse": Band(32, 0.8, None, 4.0, 0.1, 0.005, 128),
    "fine": Band(64, 0.3, 2.0, 5.0, 0.1, 0.0005, 768),
}
FIT_ROWS = 1536  # the fit is cubic in this
_ODD_SHARE = 0.04  # of real images lie out of the usual frame
_COMMON_FRAME = 0.08  # the median likeness to the mean from which images have a usual frame, as tiles of slides don't
_FLIP_TOLERANCE = 0.1  # of correlation with the mean image


@dataclass(frozen=True)
class ShapeHead:
    finest: Batch  # SIDE × side blur matrices
    coarsest: Batch
    window: Batch  # side × side
    contrast_floor: Batch
    mean: Batch  # side × side
    spread: Batch
    least_likeness: Batch  # to the mean, of an image in the usual frame
    usual_residual: Batch
    centre: Batch  # side²
    projection: Batch  # side² × D

    def __call__(self, thumbnails: Batch) -> Batch:
        """Float32 N×SIDE×SIDE to N×D unit vectors."""
        return self.project(self.personal(self.band(thumbnails)))

    def band(self, thumbnails: Batch) -> Batch:
        """N×side×side, which the next methods take. A flipped thumbnail's band is its band, flipped."""
        return _standardized(
            self.finest.T @ (thumbnails @ self.finest) - self.coarsest.T @ (thumbnails @ self.coarsest)
        )

    def likeness(self, bands: Batch) -> Batch:
        """To the mean image. It is low for an image that lies otherwise in its frame than the real ones do."""
        return (bands * self.mean).mean(axis=(-2, -1))

    def is_framed(self, bands: Batch) -> Batch:
        """Out of the usual frame, fine shape is mostly misplaced edges, which any image as odd has too."""
        return self.likeness(bands) >= self.least_likeness

    def individuality(self, bands: Batch) -> Batch:
        """How far each image lies from the mean one: about 1 for a real image, and 0.1 for an average of a hundred."""
        return abs(self.residual(bands)).mean(axis=(1, 2)) / self.usual_residual

    def residual(self, bands: Batch) -> Batch:
        bands, mean = bands / self.spread, self.mean / self.spread
        # As much of the mean as the image holds: a blurry one holds more, which says nothing about whose it is.
        return bands - mean * (bands * mean).mean(axis=(1, 2), keepdims=True) / ((mean * mean).mean() + 1e-9)

    def personal(self, bands: Batch) -> Batch:
        """N×side×side: the residual, at an even contrast."""
        residual = self.residual(bands)
        power = self.window.T @ (residual * residual) @ self.window
        return residual / (power + self.contrast_floor * power.mean(axis=(1, 2), keepdims=True) + 1e-9) ** 0.5

    def project(self, personal: Batch) -> Batch:
        return _unit((_unit(personal.reshape(len(personal), -1)) - self.centre) @ self.projection)

    def on(self, device: Any) -> Self:
        """The same head for torch tensors on a device."""
        import torch

        return replace(self, **{f.name: torch.tensor(getattr(self, f.name), device=device) for f in fields(self)})


def fit_shape_head(thumbnails: np.ndarray, band: Band) -> ShapeHead:
    """The fit shrinks its own images, so reference and holdout must be in `thumbnails` alike."""
    finest = blur_matrix(band.finest, SIDE, band.side)
    coarsest = blur_matrix(band.coarsest, SIDE, band.side) if band.coarsest else 0 * finest
    unfitted = [np.float32(1)] * 6
    head = ShapeHead(finest, coarsest, blur_matrix(band.window, band.side), np.float32(band.contrast_floor), *unfitted)
    bands = head.band(thumbnails)
    spread = bands.std(axis=0)
    head = replace(head, mean=bands.mean(axis=0), spread=spread + spread.mean() / 2 + np.float32(1e-3))

    odd, median = np.quantile(head.likeness(bands), [_ODD_SHARE, 0.5])
    least, usual = odd if median >= _COMMON_FRAME else -np.inf, np.median(head.individuality(bands))
    head = replace(head, least_likeness=np.float32(least), usual_residual=np.float32(usual + 1e-6))
    rows = _unit(head.personal(bands).reshape(len(thumbnails), -1))
    centred = rows - rows.mean(axis=0)
    squares, mixes = np.linalg.eigh(centred @ centred.T)  # there are fewer images than pixels
    kept = slice(-max(min(band.dimensions, len(rows) - 1), 1), None)
    squares, mixes = squares[kept].clip(1e-4), mixes[:, kept]
    projection = centred.T @ mixes / np.sqrt(squares * (squares / len(rows) + band.shrinkage))
    return replace(head, centre=rows.mean(axis=0), projection=projection.astype(np.float32))


def plausible_flips(coarse: ShapeHead, flipped: Batch) -> Batch:
    """For N×4×side×side flips of each image's band: those that could be the way up that it was learned.

    Any upside-down image resembles the one reference image that is upside down too, which would stand out.
    """
    likeness = coarse.likeness(flipped)
    return (likeness[:, :, None] >= likeness[:, None, :] - _FLIP_TOLERANCE).all(axis=2)


def _standardized(images: Batch) -> Batch:
    centred = images - images.mean(axis=(1, 2), keepdims=True)
    return centred / ((centred * centred).mean(axis=(1, 2), keepdims=True) + 1e-6) ** 0.5


def _unit(rows: Batch) -> Batch:
    return rows / ((rows * rows).sum(axis=1, keepdims=True) + 1e-12) ** 0.5
