"""Made-up volumes, and their DICOM series."""

import numpy as np
from scipy.ndimage import affine_transform, gaussian_filter
from scipy.spatial.transform import Rotation

from support.files import dicom

AXIAL = [1, 0, 0, 0, 1, 0]


def head(seed, shape=(48, 56, 40)):
    """An ellipsoid of smooth texture, whose edge slices are nearly empty."""
    texture = gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 1.2)
    radius = np.linalg.norm(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"), axis=0)
    return ((0.5 + 0.15 * texture / texture.std()).clip(0, 1) * (radius < 0.98) * 1000).astype(np.int16)


def turn(degrees, axis=(1, -2, 3)):
    return Rotation.from_rotvec(degrees * np.array(axis) / np.linalg.norm(axis), degrees=True).as_matrix()


def tilted(volume, rotation):
    """In the same box. `rotation` takes a voxel of the result to its source, about the centre."""
    centre = (np.array(volume.shape) - 1) / 2
    return affine_transform(volume, rotation, centre - rotation @ centre, order=1)


def series(stack, folder, uid, step=1.0, **tags):
    """A file for each slice, named in no order."""
    names = np.random.default_rng(0).permutation(len(stack))
    tags = {"SeriesInstanceUID": uid, "ImageOrientationPatient": AXIAL, "PixelSpacing": [1, 1]} | tags
    return {
        f"{folder}{name:02}.dcm": dicom(np.ascontiguousarray(image), ImagePositionPatient=[0, 0, n * step], **tags)
        for n, (name, image) in enumerate(zip(names, stack, strict=True))
    }
