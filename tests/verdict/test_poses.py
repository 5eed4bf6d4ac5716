import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from memscan.verdict.poses import FEWEST_INDEPENDENT, fit_pose

SQUARE = np.array([[0, 0, 0], [40, 0, 0], [0, 40, 0], [40, 40, 0.0]])


def squares(rng, count):
    return np.stack([Rotation.random(rng=rng).apply(SQUARE) + rng.normal(0, 15, 3) for _ in range(count)])


@pytest.mark.parametrize("seed", range(6))
def test_a_pose_is_recovered_among_wrong_matches(seed):
    rng, mirrored = np.random.default_rng(seed), seed % 2 == 1
    matrix, shift = Rotation.random(rng=rng).as_matrix() * [1, 1, -1 if mirrored else 1] / 1.5, rng.normal(0, 30, 3)
    own, wrong = squares(rng, 12), rng.permutation(12) < 5
    other = np.where(wrong[:, None, None], squares(rng, 12), own @ matrix.T + shift + rng.normal(0, 0.1, own.shape))
    pose = fit_pose(own, other, np.ones(12))
    np.testing.assert_allclose(pose.matrix[:, :3], matrix, atol=0.02)
    assert (pose.agrees.tolist(), pose.independent) == ((~wrong).tolist(), FEWEST_INDEPENDENT)
    assert (pose.in_words()["mirrored"], pose.in_words()["zoom"]) == (mirrored, pytest.approx(1.5, abs=0.03))


def test_slices_add_up_only_in_order_and_if_they_are_no_neighbours():
    def pose(own, other):
        return fit_pose(*(SQUARE + np.array(each)[:, None, None] * [0, 0, 1] for each in (own, other)), np.ones(3))

    assert pose([0, 20, 40], [50, 30, 10]).independent == FEWEST_INDEPENDENT
    assert pose([0, 20, 40], [0, 40, 10]).independent < FEWEST_INDEPENDENT
    assert pose([0, 1, 2], [5, 6, 7]) is None
