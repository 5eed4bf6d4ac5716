"""Changes that hide a copy, written apart from those that memscan calibrates with. Images are float32 in [0, 1]."""

import cv2
import numpy as np


def any_angle(rng, image):
    height, width = image.shape
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(15, 345), 1)
    return cv2.warpAffine(image, turn, (width, height), flags=cv2.INTER_CUBIC)


def rescale(image, across, down):
    method = cv2.INTER_AREA if max(across, down) < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=across, fy=down, interpolation=method)


def crop(rng, image):
    """Keeps 60% to 85% of each side."""
    kept = (np.array(image.shape) * rng.uniform(0.6, 0.85, 2)).astype(int)
    top, left = rng.integers(np.array(image.shape) - kept + 1)
    return image[top : top + kept[0], left : left + kept[1]]


def pad(rng, image):
    """Adds up to 30% at each edge."""
    return np.pad(image, (np.array(image.shape)[:, None] * rng.uniform(0.03, 0.3, (2, 2))).astype(int))


def jpeg(rng, image):
    options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(10, 26))]
    data = cv2.imencode(".jpg", cv2.convertScaleAbs(image, alpha=255), options)[1]
    return cv2.imdecode(data, cv2.IMREAD_GRAYSCALE).astype(np.float32) / 255


def retexture(rng, image):
    """What an autoencoder does: the finest detail is dropped, and made up again at the same strength."""
    coarse = cv2.GaussianBlur(image, (0, 0), 1.3)
    strength = np.sqrt(cv2.GaussianBlur((image - coarse) ** 2, (0, 0), 3))
    noise = cv2.GaussianBlur(rng.standard_normal(image.shape, np.float32), (0, 0), 0.6)
    noise -= cv2.GaussianBlur(noise, (0, 0), 1.3)
    return coarse + strength * noise / noise.std()


DISGUISES = {
    "quarter turn": lambda rng, image: np.rot90(image, rng.choice([1, 3])).copy(),
    "any angle": any_angle,
    "lower resolution": lambda rng, image: rescale(image, *[rng.uniform(0.4, 0.7)] * 2),
    "higher resolution": lambda rng, image: rescale(image, *[rng.uniform(1.5, 3)] * 2),
    "another aspect ratio": lambda rng, image: rescale(image, *rng.permutation([1, rng.uniform(1.2, 1.8)])),
    "cropped": crop,
    "padded": pad,
    "negative": lambda rng, image: 1 - image,
    "squeezed range": lambda rng, image: np.float32(rng.uniform(0, 0.6)) + np.float32(rng.uniform(0.15, 0.4)) * image,
    "heavy JPEG": jpeg,
    "new fine texture": retexture,
}


def paste(rng, host, donor, side):
    """A square from the middle part of `donor`, with a side of `side` of its shorter one, put elsewhere in `host`."""
    size = round(side * min(donor.shape))
    (y, x), (to_y, to_x) = (
        (np.array(image.shape) * rng.uniform(0.3, 0.7, 2) - size / 2).astype(int) for image in (donor, host)
    )
    mask, moved = np.zeros_like(host), host.copy()
    mask[to_y : to_y + size, to_x : to_x + size] = 1
    moved[to_y : to_y + size, to_x : to_x + size] = donor[y : y + size, x : x + size]
    return host + cv2.GaussianBlur(mask, (0, 0), 1) * (moved - host)


def average(rng, people, count):
    return np.mean([people[n] for n in rng.choice(len(people), count, replace=False)], axis=0)
