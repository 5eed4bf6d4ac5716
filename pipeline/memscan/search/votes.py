"""Gather the keypoint matches of one image into poses that several of them agree on."""

import cmath
import math
from typing import NamedTuple

import numpy as np
from numba import njit

from memscan.embedding.keypoints import ANGLE, HAND, SCALE, SIGN, X, Y

_MOST_VOTES = 256
_ROW, _WEIGHT, _COUNT, _SIGN, _BOX, _POSE, _COLUMNS = 0, 1, 2, 3, 4, 8, 14  # of `_cluster`'s table
_LEAST_DISTANCE = 0.02  # 1 less a similarity. Anything closer is the same patch
_MOST_SEEDS = 48  # about this many of one row's matches are tried as its pose
_TURN_WEIGHT = 36  # in the fit, a match's own turn counts like a point at this squared distance, in pixels
_TURN_TOLERANCE = 0.25  # the squared, relative difference within which two matches' turns agree


class Votes(NamedTuple):
    """One pose a row, strongest first."""

    rows: np.ndarray  # of the reference
    weights: np.ndarray  # how far the matches stand out from those with other people
    counts: np.ndarray
    poses: np.ndarray  # N×3×3
    signs: np.ndarray
    boxes: np.ndarray  # N×4, round the query's keypoints


NO_VOTES = Votes(np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros((0, 3, 3)), np.zeros(0), np.zeros((0, 4)))


def gather_votes(
    frames: np.ndarray, similarities: np.ndarray, rows: np.ndarray, matched: np.ndarray, people: np.ndarray
) -> Votes:
    """`frames` is Q×6. Its K matches each have a similarity, a reference row (-1 for none), a frame and a person."""
    weights = _distinctness(similarities, people)
    # The last match has no weight to speak of, and which of several equal ones it is depends on the shards.
    voting = (rows >= 0) & ((similarities > similarities[:, -1:]) | (similarities == similarities[:, :1]))
    order = np.flatnonzero(voting)
    order = np.sort(rows.ravel()[order].astype(np.int64) * rows.size + order) % max(rows.size, 1)  # a stable argsort
    table = _cluster(
        frames[order // rows.shape[1]], matched.reshape(-1, 6)[order], rows.ravel()[order], weights.ravel()[order]
    )
    table = table[np.argsort(-table[:, _WEIGHT], kind="stable")[:_MOST_VOTES]]
    poses = np.zeros((len(table), 9))
    poses[:, :6], poses[:, 8] = table[:, _POSE:], 1
    return Votes(
        table[:, _ROW].astype(np.int64),
        table[:, _WEIGHT],
        table[:, _COUNT],
        poses.reshape(-1, 3, 3),
        table[:, _SIGN],
        table[:, _BOX:_POSE],
    )


@njit(cache=True, nogil=True)
def _distinctness(similarities: np.ndarray, people: np.ndarray) -> np.ndarray:
    """How far each match beats the last one, which stands for what anybody has, unless all are one person's."""
    weights = np.zeros(similarities.shape)
    for keypoint in range(len(similarities)):
        found, others, last = similarities[keypoint], 0, 0
        for match in range(len(found)):
            if found[match] > -1:
                last = match
                others += people[keypoint, match] != people[keypoint, 0]
        usual = max(1 - found[last], _LEAST_DISTANCE) * (1.0 if others else 2.0)
        for match in range(last + 1):
            weights[keypoint, match] = math.log(usual / max(1 - found[match], _LEAST_DISTANCE)) + _LEAST_DISTANCE
    return weights


@njit(cache=True, nogil=True, fastmath=True)
def _cluster(queries: np.ndarray, matches: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The best pose for each reference row: row, weight, count, sign, box (4) and the pose's first two rows (6).

    Points are complex numbers, so a match's pose is z -> turn * z + shift, with z conjugated first if mirrored.
    """
    size = len(rows)
    points, targets, turns = np.empty(size, np.complex128), np.empty(size, np.complex128), np.empty(size, np.complex128)
    kinds = np.empty(size)
    for i in range(size):
        hand = queries[i, HAND] * matches[i, HAND]
        points[i], targets[i] = complex(queries[i, X], hand * queries[i, Y]), complex(matches[i, X], matches[i, Y])
        turns[i] = cmath.rect(matches[i, SCALE] / queries[i, SCALE], matches[i, ANGLE] - hand * queries[i, ANGLE])
        kinds[i] = hand + 2 * queries[i, SIGN] * matches[i, SIGN]

    table, agree, found, start = np.empty((size, _COLUMNS)), np.zeros(size, np.bool_), 0, 0
    while start < size:
        end = start + 1
        while end < size and rows[end] == rows[start]:
            end += 1
        seed, best = start, -1.0
        for i in range(start, end, 1 + (end - start) // _MOST_SEEDS):
            total = _agree(i, start, end, points, targets, turns, kinds, weights, agree)
            if total > best:
                seed, best = i, total
        _agree(seed, start, end, points, targets, turns, kinds, weights, agree)

        into, count, mass, point, target = table[found], 0, 0.0, 0j, 0j
        for j in range(start, end):
            if agree[j]:
                count, mass = count + 1, mass + weights[j]
                point, target = point + weights[j] * points[j], target + weights[j] * targets[j]
        point, target, cross, spread = point * (1 / mass), target * (1 / mass), 0j, 0.0
        for j in range(start, end):
            if agree[j]:  # least squares
                arm = points[j] - point
                cross += weights[j] * ((targets[j] - target) * arm.conjugate() + _TURN_WEIGHT * turns[j])
                spread += weights[j] * (_square(arm) + _TURN_WEIGHT)
        turn, hand = cross * (1 / spread), queries[seed, HAND] * matches[seed, HAND]
        shift = target - turn * point
        into[_ROW], into[_WEIGHT], into[_COUNT] = rows[start], best, count
        into[_SIGN], box, pose = queries[seed, SIGN] * matches[seed, SIGN], into[_BOX:], into[_POSE:]
        x, y, reach = point.real, point.imag * hand, 7 + 1.1 * math.sqrt(spread / mass)
        box[0], box[1], box[2], box[3] = x - reach, y - reach, x + reach, y + reach
        pose[0], pose[1], pose[2] = turn.real, -turn.imag * hand, shift.real
        pose[3], pose[4], pose[5] = turn.imag, turn.real * hand, shift.imag
        found, start = found + 1, end
    return table[:found]


@njit(cache=True, nogil=True, fastmath=True)
def _agree(
    seed: int,
    start: int,
    end: int,
    points: np.ndarray,
    targets: np.ndarray,
    turns: np.ndarray,
    kinds: np.ndarray,
    weights: np.ndarray,
    agree: np.ndarray,
) -> float:
    """Mark the matches from `start` to `end` that fit the seed's pose, and add up their weights."""
    total = 0.0
    for j in range(start, end):
        agree[j] = False
        if kinds[j] == kinds[seed] and _square(turns[j] - turns[seed]) < _TURN_TOLERANCE * _square(turns[seed]):
            arm = (points[j] - points[seed]) * (turns[seed] + turns[j]) * 0.5
            # In squared pixels. The further from the seed, the more a slightly wrong turn displaces a point.
            agree[j] = _square(targets[j] - targets[seed] - arm) < 6 + min(
                0.04 * _square(arm), 40 + 0.002 * _square(arm)
            )
            total += weights[j] * agree[j]
    return total


@njit(cache=True, nogil=True, fastmath=True)
def _square(value: complex) -> float:
    return value.real**2 + value.imag**2
