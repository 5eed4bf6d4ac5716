"""How unlike the reference's kind of image another image is, so that a release of another kind is noticed."""

from dataclasses import dataclass, replace

import numpy as np

from memscan.embedding.head import feature_scale

_VIEWS_PER_DIRECTION = 20  # with more directions, the sample would be explained far better than its own kind
_FOREIGN = 1.5  # times the residual that the reference's own views seldom pass
_SELDOM = 0.97


@dataclass(frozen=True)
class NoveltyModel:
    mean: np.ndarray  # float32, F
    spread: np.ndarray  # float32, F
    directions: np.ndarray  # float32, F×K: those in which images of this kind differ most
    limit: np.ndarray  # the residual from which an image is of another kind

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """What those directions leave unexplained of each image, as a share of the limit."""
        scaled = (features - self.mean) / self.spread
        return np.square(scaled - scaled @ self.directions @ self.directions.T).mean(axis=-1) / self.limit


def fit_novelty(views: np.ndarray) -> NoveltyModel:
    """From N×V×F features of views of each image. A quarter of the images set the limit, unseen by the fit."""
    unseen = np.arange(len(views)) % 4 == 3
    fitted = views[~unseen].reshape(-1, views.shape[2])
    mean, spread = feature_scale(fitted)
    directions = np.linalg.svd((fitted - mean) / spread, full_matrices=False)[2][: len(fitted) // _VIEWS_PER_DIRECTION]
    model = NoveltyModel(mean, spread, np.ascontiguousarray(directions.T), np.ones((), np.float32))
    residuals = model(views[unseen] if unseen.any() else views)
    return replace(model, limit=np.array(_FOREIGN * np.quantile(residuals, _SELDOM) + 1e-9, np.float32))
