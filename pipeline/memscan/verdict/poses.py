"""Fit one 3-D pose to the matches between the slices of two volumes."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

FEWEST_INDEPENDENT = 3  # matches that agree on a pose, and so add up to a finding
_TRIED = 16  # the strongest matches, of which each two propose a pose
_ACROSS_WEIGHT = 0.05  # a slice also matches its neighbours and a slight tilt, so it fixes little across itself
_ALONG, _ACROSS = 0.06, 0.2  # how far a match may lie from a pose, as shares of its width
_APART, _TURNED = 0.12, 0.3  # two slices are independent from this share of their width apart, or this sine of angle
_MOST_STRETCH = 8  # of one direction over another, as between thick slices and cubic voxels


class Pose(NamedTuple):
    matrix: np.ndarray  # 3×4, from a point of the synthetic volume to the reference's
    agrees: np.ndarray  # for each match
    independent: int  # of those that agree, counted up to FEWEST_INDEPENDENT

    def in_words(self) -> dict[str, float | bool]:
        """A mirror is taken along whichever axis leaves the least rotation."""
        left, sizes, right = np.linalg.svd(self.matrix[:, :3])
        turn = left @ right
        mirrored = bool(np.linalg.det(turn) < 0)
        trace = np.trace(turn) - 2 * mirrored * turn.diagonal().min()
        degrees = np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1)))
        return {"mirrored": mirrored, "rotation_degrees": float(degrees), "zoom": float(sizes.prod() ** (-1 / 3))}


def fit_pose(own: np.ndarray, other: np.ndarray, weights: np.ndarray) -> Pose | None:
    """Both are M×4×3: the corners of a square in each match, in each volume's space. The weightiest comes first.

    None unless two of them, in different planes, agree.
    """
    edges = other[:, 1:3] - other[:, :1]
    widths = np.linalg.norm(edges, axis=2).mean(axis=1)
    frames = np.linalg.svd(edges)[2]  # for each match: two directions in its plane, and its normal
    points = np.concatenate([own, np.ones((*own.shape[:2], 1))], axis=2)

    def fitted(chosen: np.ndarray) -> np.ndarray:
        weighted = frames[chosen] * np.array([1, 1, _ACROSS_WEIGHT])[:, None] * weights[chosen, None, None] ** 0.5
        equations = np.einsum("mdi,mpj->mpdij", weighted, points[chosen]).reshape(-1, 12)
        targets = np.einsum("mdi,mpi->mpd", weighted, other[chosen]).ravel()
        return np.linalg.lstsq(equations, targets)[0].reshape(3, 4)

    def agreeing(matrix: np.ndarray) -> np.ndarray:
        sizes = np.linalg.svd(matrix[:, :3], compute_uv=False)
        misses = np.abs(np.einsum("mdi,mpi->mpd", frames, points @ matrix.T - other)).max(axis=1) / widths[:, None]
        return (misses < (_ALONG, _ALONG, _ACROSS)).all(axis=1) & (sizes[0] < _MOST_STRETCH * sizes[2])

    proposals = (fitted(np.array(two)) for two in combinations(_independent(own, _TRIED), 2))
    agrees = max(map(agreeing, proposals), key=weights.dot, default=np.zeros(len(own), bool))
    for _ in range(2):  # the second fit has the matches that the first drew in
        if len(_independent(own[agrees], 2)) < 2:
            return None
        matrix = fitted(agrees)
        agrees = agreeing(matrix)
    independent = min(len(_independent(each[agrees], FEWEST_INDEPENDENT)) for each in (own, other))
    return Pose(matrix, agrees, independent) if independent > 1 else None


def _independent(squares: np.ndarray, most: int) -> list[int]:
    """The first few that are no neighbours of each other. Chance that matches a slice matches its neighbours too."""
    normals = np.cross(squares[:, 1] - squares[:, 0], squares[:, 2] - squares[:, 0])
    areas = np.linalg.norm(normals, axis=1, keepdims=True)
    normals, centres = normals / areas, squares.mean(axis=1)
    chosen: list[int] = []
    left = np.ones(len(squares), bool)
    while left.any() and len(chosen) < most:
        chosen.append(last := int(left.argmax()))
        apart = np.abs((centres - centres[last]) @ normals[last]) > _APART * areas[last] ** 0.5
        left &= apart | (np.linalg.norm(np.cross(normals, normals[last]), axis=1) > _TURNED)
    return chosen
