"""Gather the keypoint matches of one image into poses that several of them agree on."""

import cmath
import math
from typing import NamedTuple

import numpy as np
from numba import njit

from memscan.embedding.keypoints import ANGLE, HAND, SCALE, SIGN, X, Y

_MOST_VOTES = 256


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
    order = np.argsort(rows, axis=None, kind="stable")
    # The last match has no weight to speak of, and which of several equal ones it is depends on the shards.
    voting = (rows >= 0) & ((similarities > similarities[:, -1:]) | (similarities == similarities[:, :1]))
    order = order[voting.ravel()[order]]
    table = _cluster(
        frames[order // rows.shape[1]], matched.reshape(-1, 6)[order], rows.ravel()[order], weights.ravel()[order]
    )
    table = table[np.argsort(-table[:, 1], kind="stable")[:_MOST_VOTES]]
    poses = np.zeros((len(table), 9))
    poses[:, :6], poses[:, 8] = table[:, 8:], 1
    return Votes(
        table[:, 0].astype(np.int64), table[:, 1], table[:, 2], poses.reshape(-1, 3, 3), table[:, 3], table[:, 4:8]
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
        bar = max(1 - found[last], 0.02) * (1.0 if others else 2.0)
        for match in range(last + 1):
            weights[keypoint, match] = math.log(bar / max(1 - found[match], 0.02)) + 0.02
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

    table, agree, found, start = np.empty((size, 14)), np.zeros(size, np.bool_), 0, 0
    while start < size:
        end = start + 1
        while end < size and rows[end] == rows[start]:
            end += 1
        seed, best = start, -1.0
        for i in range(start, end, 1 + (end - start) // 48):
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
            if agree[j]:  # least squares, in which a match's own turn counts like a point 6 px away
                arm = points[j] - point
                cross += weights[j] * ((targets[j] - target) * arm.conjugate() + 36 * turns[j])
                spread += weights[j] * (_square(arm) + 36)
        turn, hand = cross * (1 / spread), queries[seed, HAND] * matches[seed, HAND]
        shift = target - turn * point
        into[0], into[1], into[2], into[3] = rows[start], best, count, queries[seed, SIGN] * matches[seed, SIGN]
        x, y, reach = point.real, point.imag * hand, 7 + 1.1 * math.sqrt(spread / mass)
        into[4], into[5], into[6], into[7] = x - reach, y - reach, x + reach, y + reach
        into[8], into[9], into[10] = turn.real, -turn.imag * hand, shift.real
        into[11], into[12], into[13] = turn.imag, turn.real * hand, shift.imag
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
        if kinds[j] == kinds[seed] and _square(turns[j] - turns[seed]) < 0.25 * _square(turns[seed]):
            arm = (points[j] - points[seed]) * (turns[seed] + turns[j]) * 0.5
            agree[j] = _square(targets[j] - targets[seed] - arm) < 6 + min(
                0.04 * _square(arm), 40 + 0.002 * _square(arm)
            )
            total += weights[j] * agree[j]
    return total


@njit(cache=True, nogil=True, fastmath=True)
def _square(value: complex) -> float:
    return value.real**2 + value.imag**2
