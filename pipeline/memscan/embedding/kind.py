"""What the reference's kind of image looks like, so that a release of another kind is noticed."""

from dataclasses import dataclass

import numpy as np

_VIEWS_PER_DIRECTION = 20  # with more directions, the sample would be explained far better than its own kind


@dataclass(frozen=True)
class Kind:
    mean: np.ndarray  # float32, F
    spread: np.ndarray  # float32, F
    directions: np.ndarray  # float32, F×K: those in which images of this kind differ most

    def novelty(self, features: np.ndarray) -> np.ndarray:
        """How much of each image those directions leave unexplained."""
        scaled = (features - self.mean) / self.spread
        return np.square(scaled - scaled @ self.directions @ self.directions.T).mean(axis=-1)


def fit_kind(features: np.ndarray) -> Kind:
    mean, spread = features.mean(axis=0), features.std(axis=0)
    spread += 0.1 * spread.mean() + 1e-6
    directions = np.linalg.svd((features - mean) / spread, full_matrices=False)[2]
    return Kind(mean, spread, np.ascontiguousarray(directions[: len(features) // _VIEWS_PER_DIRECTION].T))
