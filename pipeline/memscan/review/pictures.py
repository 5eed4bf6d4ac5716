"""Turn maps into pictures. Grey pictures are uint8 H×W, and coloured ones H×W×3 in OpenCV's order, BGR."""

from collections.abc import Sequence

import cv2
import numpy as np

from memscan.similarity.planes import resize, to_planes

# Blue and orange, which colour-blind readers can tell apart.
_DIFFERS, _MATCHES, _OUTLINE = (235, 120, 20), (0, 125, 255), (60, 255, 255)
_LEVELS = np.linspace(0, 1, 256)[:, None, None]
_WINDOW_COLOURS = (np.array(_DIFFERS) * (1 - _LEVELS) + np.array(_MATCHES) * _LEVELS).astype(np.uint8)
_GAP = 6  # pixels between two pictures side by side


def plain(pixels: np.ndarray) -> np.ndarray:
    """Decoded pixels as the scan sees them."""
    planes = to_planes(pixels)
    return planes[0].pixels if planes else np.zeros((1, 1), np.uint8)


def overview(pixels: np.ndarray, side: int) -> np.ndarray:
    """Decoded pixels in their own colours, at full contrast, and at most `side` pixels long."""
    channels = np.atleast_3d(pixels)
    values = np.ascontiguousarray(channels[..., 2::-1] if channels.shape[2] >= 3 else channels[..., 0], np.float32)
    scale = min(side / max(values.shape[:2]), 1)
    small = resize(values, tuple(max(round(length * scale), 1) for length in values.shape[:2]))
    return cv2.normalize(small, small, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)


def best_fit(synthetic: np.ndarray, aligned: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The aligned picture, or else a plain flip: a search for matching detail may end anywhere if there is none."""
    resized = resize(synthetic, reference.shape)
    candidates = [resized, *(cv2.flip(resized, axis) for axis in (1, 0, -1)), aligned]
    return max(candidates, key=lambda picture: cv2.matchTemplate(picture, reference, cv2.TM_CCOEFF_NORMED).item())


def window_map(reference: np.ndarray, correlation: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The real image, tinted by how well each window matches. Windows without evidence stay grey."""
    # Strangers' windows correlate up to about 0.4, and a copy's from about 0.8.
    level = cv2.convertScaleAbs(np.nan_to_num(correlation).clip(0.3, 0.9) - 0.3, alpha=255 / 0.6)
    grey = cv2.cvtColor(reference, cv2.COLOR_GRAY2BGR)
    tinted = cv2.addWeighted(grey, 0.55, cv2.applyColorMap(level, _WINDOW_COLOURS), 0.45, 0)
    picture = cv2.copyTo(tinted, np.isfinite(correlation).view(np.uint8), grey)
    picture = cv2.resize(picture, None, fx=2, fy=2)  # leaves room for a fine outline
    mask = cv2.resize(region.astype(np.uint8), picture.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    outlines = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(picture, outlines, -1, _OUTLINE, 2)


def close_up(picture: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The region's box, enlarged three times and stretched to full contrast. The region must not be empty."""
    left, top, width, height = cv2.boundingRect(region.astype(np.uint8))
    box = cv2.resize(picture[top : top + height, left : left + width], None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    return cv2.normalize(box, box, 0, 255, cv2.NORM_MINMAX)


def layercam(images: Sequence[np.ndarray], maps: Sequence[np.ndarray]) -> np.ndarray:
    """The images side by side, each under its map. The colours differ from the window map's, as the meaning does."""
    height, panels = max(map(len, images)), []
    for image, weights in zip(images, maps, strict=True):
        heat = cv2.applyColorMap(cv2.convertScaleAbs(weights, alpha=255), cv2.COLORMAP_VIRIDIS)
        panel = cv2.addWeighted(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), 0.5, heat, 0.5, 0)
        panels.append(cv2.copyMakeBorder(panel, 0, height - len(panel), 0, _GAP, cv2.BORDER_CONSTANT))
    return np.hstack(panels)[:, :-_GAP]


def ending(picture: np.ndarray) -> str:
    """Pictures that a reviewer compares are lossless. The coloured maps needn't be."""
    return ".png" if picture.ndim == 2 else ".jpg"


def encode(picture: np.ndarray) -> bytes:
    quality = [cv2.IMWRITE_JPEG_QUALITY, 80] if picture.ndim == 3 else []
    return cv2.imencode(ending(picture), picture, quality)[1].tobytes()
