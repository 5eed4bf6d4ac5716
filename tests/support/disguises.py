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


def waves(rng, shape, length):
    """Smooth noise of unit variance, which varies over about `length` pixels."""
    field = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), length)
    return field / field.std()


def warp(rng, image, pixels):
    """Every boundary about that many pixels out of place."""
    y, x = (axis + pixels * waves(rng, image.shape, 6) for axis in np.indices(image.shape, np.float32))
    return cv2.remap(image, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def smudge(rng, image):
    """A little blur and noise."""
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.7)) + 0.006 * rng.standard_normal(image.shape, np.float32)


def shift(rng, image):
    """Turned, zoomed and moved a little, with another contrast curve."""
    height, width = image.shape
    centre = np.array([width, height]) / 2 + rng.uniform(-25, 25, 2)
    pose = cv2.getRotationMatrix2D(tuple(centre), rng.uniform(-9, 9), rng.uniform(0.93, 1.07))
    return cv2.warpAffine(image, pose, (width, height), flags=cv2.INTER_CUBIC).clip(0, 1) ** rng.uniform(0.7, 1.4)


def emit(rng, image):
    """As a generator might: smudged, and half the time also mirrored and shifted."""
    return smudge(rng, shift(rng, image[:, ::-1].copy()) if rng.random() < 0.5 else image)


def recall(rng, image, people, share=0.6):
    """A blurry recollection: `share` of the image and the rest of many people, with no fine texture left."""
    return cv2.GaussianBlur(share * warp(rng, image, 1) + (1 - share) * average(rng, people, 16), (0, 0), 2.5)
