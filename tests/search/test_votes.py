import numpy as np
import pytest

from memscan.embedding.keypoints import query_keypoints, reference_keypoints
from memscan.search.votes import gather_votes
from memscan.similarity.alignment import prepare
from memscan.similarity.planes import as_plane
from support.audits import phantoms

SQUARE, *OTHERS = (image[16:176] for image in phantoms(0, 4))
LAST = 175  # pixel of a square plane
CHANGES = {
    "as it is": (lambda image: image, [[1, 0, 0], [0, 1, 0]], 1),
    "mirrored": (lambda image: image[:, ::-1], [[-1, 0, LAST], [0, 1, 0]], 1),
    "turned": (np.rot90, [[0, -1, LAST], [1, 0, 0]], 1),
    "inverted": (lambda image: 1 - image, [[1, 0, 0], [0, 1, 0]], -1),
}


@pytest.mark.parametrize("change", CHANGES)
def test_keypoints_survive_a_change_and_vote_for_its_pose(change):
    function, pose, sign = CHANGES[change]
    indexed = [reference_keypoints(prepare(as_plane(image))) for image in (*OTHERS, SQUARE)]
    rows = np.repeat(np.arange(len(indexed)), [len(each.frames) for each in indexed])
    frames, patches = map(np.concatenate, zip(*indexed, strict=True))
    query = query_keypoints(prepare(as_plane(function(SQUARE).copy())))
    nearest = np.argsort(-query.patches @ patches.T, axis=1)[:, :5]
    assert (rows[nearest[:, 0]] == 3).mean() > 0.9

    similarities = np.take_along_axis(query.patches @ patches.T, nearest, axis=1)
    votes = gather_votes(query.frames, similarities, rows[nearest], frames[nearest], rows[nearest])
    assert (votes.rows[0], votes.signs[0]) == (3, sign) and votes.weights[0] > 20 * votes.weights[1]
    corners = np.array([[40, 40, 1], [135, 40, 1], [40, 135, 1]]).T
    np.testing.assert_allclose(votes.poses[0][:2] @ corners, np.array(pose) @ corners, atol=1)


def test_matches_that_everybody_has_weigh_next_to_nothing():
    frames = np.array([[20 + 10 * n, 30, 1, 0, 1, 1] for n in range(6)], np.float32)
    rows, matched = np.tile(np.arange(5), (6, 1)), np.repeat(frames[:, None], 5, axis=1)
    shared, own = (
        gather_votes(frames, np.tile(similarities, (6, 1)), rows, matched, rows)
        for similarities in ([0.95, 0.949, 0.948, 0.947, 0.946], [0.95, 0.6, 0.59, 0.58, 0.57])
    )
    assert own.counts[0] == shared.counts[0] == 6 and own.weights[0] > 10 * shared.weights[0]


def test_a_flat_image_has_no_keypoints():
    assert len(query_keypoints(prepare(as_plane(np.zeros((64, 64), np.float32)))).frames) == 0
