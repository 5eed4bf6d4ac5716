"""One reference, one index and one small release for all tests, since each scan takes some seconds."""

import numpy as np
import pytest

import memscan
from support import disguises
from support.audits import QUICK, phantoms, pngs
from support.files import write


@pytest.fixture(scope="session")
def people():
    return phantoms(0, 48)


@pytest.fixture(scope="session")
def reference(people, tmp_path_factory):
    return write(tmp_path_factory.mktemp("reference"), pngs("p", people))


@pytest.fixture(scope="session")
def index(private_ray, reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    memscan.index(reference, folder, **QUICK)
    return folder


@pytest.fixture(scope="session")
def release_files(people):
    """Six leaks of each category, the nth from the nth person, and 24 strangers."""
    rng, strangers = np.random.default_rng(1), phantoms(1, 30)
    kinds = {
        "exact": people[:6],
        "near": [disguises.warp(rng, image, 1.3) for image in people[:6]],
        "partial": [disguises.paste(rng, strangers.pop(), image, 0.35) for image in people[:6]],
        "unrelated": strangers,
    }
    emitted = (pngs(kind, [disguises.emit(rng, image) for image in images]) for kind, images in kinds.items())
    return {name: data for files in emitted for name, data in files.items()}


@pytest.fixture(scope="session")
def release(release_files, tmp_path_factory):
    return write(tmp_path_factory.mktemp("release"), release_files)


@pytest.fixture(scope="session")
def report(private_ray, reference, release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    memscan.scan(reference, release, folder, **QUICK)
    return folder
