"""A linear head, fitted in seconds, that keeps what tells images apart and drops what a copy may change."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Head:
    mean: np.ndarray  # float32, F
    spread: np.ndarray  # float32, F
    projection: np.ndarray  # float32, F×D

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return normalize((features - self.mean) @ self.projection)


def normalize(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def feature_scale(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean and spread. The spread is padded, so that a nearly constant feature isn't amplified."""
    spread = features.std(axis=0)
    return features.mean(axis=0), spread + 0.1 * spread.mean() + 1e-6


def fit_head(views: np.ndarray, dimensions: int, shrinkage: float, flatten: float = 0.0) -> Head:
    """Fit to N×V×F features of V views of each of N images.

    Whitens by how views of one image differ, then keeps the directions in which images differ most. `shrinkage`
    stands in for the changes that a small sample didn't show. `flatten`, from 0 to 1, evens out the kept directions.
    """
    from scipy.linalg import eigh  # only one process of a scan needs it

    flat = views.reshape(-1, views.shape[2]).astype(np.float32)
    mean, spread = feature_scale(flat)
    scaled = ((flat - mean) / spread).reshape(views.shape)
    centres = scaled.mean(axis=1)
    changes = (scaled - centres[:, None]).reshape(flat.shape)
    within = changes.T @ changes / len(changes)
    ridge = (shrinkage * np.trace(within) / len(within) + 1e-6) * np.eye(len(within), dtype=np.float32)
    between = centres.T @ centres / len(centres)
    kept = (max(len(mean) - dimensions, 0), len(mean) - 1)
    ratios, directions = eigh(between, within + ridge, subset_by_index=kept)
    weights = (1 + ratios.clip(0)) ** (-flatten / 2)
    return Head(mean, spread, np.ascontiguousarray((directions * weights / spread[:, None])[:, ::-1], dtype=np.float32))
