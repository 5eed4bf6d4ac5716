"""One picture gets one verdict, however it is changed or stored. All cases share one scan."""

import numpy as np
import pytest
from PIL import Image
from pydicom import uid

import memscan
from memscan.report.load import open_report
from support import files
from support.audits import QUICK, gaps, grey, images, phantoms, sources
from support.disguises import DISGUISES, average, paste, rescale


def deep(image):
    return (300 + 3700 * image).astype(np.uint16)


def hot_pixel(image, _):
    values = deep(image)
    values[70, 70] = 65535
    return files.png(values)


def shuffled_palette(image, _):
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    indexed = Image.fromarray(np.argsort(order).astype(np.uint8)[grey(image)])
    indexed.putpalette(np.repeat(order, 3).tobytes())
    return files.png(indexed)


def exif_turned(image, _):
    exif = Image.Exif()
    exif[0x0112] = 6
    return files.encode(np.rot90(grey(image)), "JPEG", quality=95, exif=exif)


def channels(*planes):
    return files.png(np.dstack([grey(plane) for plane in planes]))


TWINS = {
    "16-bit.PNG": lambda image, _: files.png(deep(image)),
    "float.tiff": lambda image, _: files.tiff(2000 * image - 1000),
    "hot pixel.png": hot_pixel,
    "monochrome1": lambda image, _: files.dicom(4095 - deep(image), "MONOCHROME1"),
    "negative slope.dcm": lambda image, _: files.dicom(4095 - deep(image), RescaleSlope=-1, RescaleIntercept=0),
    "big-endian.dcm": lambda image, _: files.dicom(deep(image), syntax=uid.ExplicitVRBigEndian),
    "palette [é] #1.jpg": shuffled_palette,
    "exif.jpg": exif_turned,
    "under alpha 0.png": lambda image, _: channels(image, image, image, 0 * image),
    "in alpha.png": lambda image, other: channels(other, other, other, image),
    "in blue.png": lambda image, other: channels(other, other, image),
}
ODD = {
    "truncated.png": (files.png(files.picture())[:500], "unreadable"),
    "empty.png": (b"", "unreadable"),
    "weights.pt": (b"\x80\x02\x00binary\xff\xfe", "unreadable"),
    "bomb.png": (files.png_claiming(60_000, 60_000), "unreadable"),
    "tiny.png": (files.png(files.picture(shape=(20, 20))), "too_small"),
    "flat.png": (files.png(np.full((64, 64), 7, np.uint8)), "blank"),
    "notes.txt": (b"Some words about the release.", "skipped"),
    "plan.dcm": (files.dicom(None), "skipped"),
}


@pytest.fixture(scope="module")
def scanned(index, people, tmp_path_factory):
    folder, rng, strangers = tmp_path_factory.mktemp("disguises"), np.random.default_rng(2), phantoms(2, 40)
    pictures = {f"{name}/{n}": change(rng, people[n]) for name, change in DISGUISES.items() for n in range(3)} | {
        f"stranger/{name}": change(rng, strangers.pop()) for name, change in DISGUISES.items()
    }
    pictures |= {f"moved/{n}": paste(rng, strangers.pop(), people[n], 0.35) for n in range(3)}
    pictures |= {f"average/{n}": average(rng, people, 24) for n in range(3)}
    pictures["stitched"] = np.block(
        [[people[0][:96, :80], people[1][:96, 80:]], [people[2][96:, :80], people[3][96:, 80:]]]
    )
    contents = {f"{name}.png": files.png(grey(picture)) for name, picture in pictures.items()}
    contents |= {name: make(people[9], strangers.pop()) for name, make in TWINS.items()}
    contents |= {name: data for name, (data, _) in ODD.items()}
    memscan.scan(None, files.write(folder / "release", contents), folder / "report", index=index, **QUICK)
    return folder / "report"


@pytest.mark.parametrize("disguise", [*DISGUISES, "moved"])
def test_a_disguised_copy_is_traced(scanned, disguise):
    assert [sources(scanned).get(f"{disguise}/{n}.png") for n in range(3)] == [{f"p{n:02}.png"} for n in range(3)]


def test_a_stitched_image_is_paired_with_each_person(scanned):
    assert sources(scanned)["stitched.png"] == {f"p{n:02}.png" for n in range(4)}


def test_strangers_and_averages_flag_nothing(scanned):
    assert [name for name in sources(scanned) if name.startswith(("stranger/", "average/"))] == []


@pytest.mark.parametrize("name", TWINS)
def test_a_picture_matches_its_plain_twin(scanned, name):
    assert (images(scanned)[name]["category"], sources(scanned)[name]) == ("exact_duplicate", {"p09.png"})


def test_odd_files_get_a_status_and_the_unread_ones_are_a_gap(scanned):
    rows = images(scanned)
    for name, (_, status) in ODD.items():
        assert (rows[name]["status"], rows[name]["category"], rows[name]["score"]) == (status, None, None)
        assert rows[name]["reason"]
    foreign = {row["entry"] for row in rows.values() if row["foreign"]}
    assert gaps(open_report(scanned).summary) == {"unscored_synthetic": 5 + len(foreign)}


def test_images_of_28_px_are_scanned(private_ray, people, tmp_path):
    small = [files.png(grey(rescale(image, 28 / 160, 28 / 192))) for image in [*people, *phantoms(3, 12)]]
    files.write(tmp_path / "reference", {f"{n}.png": small[n] for n in range(48)})
    files.write(tmp_path / "release", {f"{n}.png": small[n] for n in range(44, 60)})
    memscan.scan(tmp_path / "reference", tmp_path / "release", tmp_path / "report", **QUICK)
    assert sources(tmp_path / "report") == {f"{n}.png": {f"{n}.png"} for n in range(44, 48)}
