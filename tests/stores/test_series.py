"""DICOM series, mosaics and pixel spacing, and the subjects that series give."""

import numpy as np
import polars as pl
import pytest

from memscan.reference.items import DECODED, decode, to_arrow
from memscan.reference.subjects import Subjects
from memscan.stores import open_store, read_unit
from memscan.stores.series import find_series, series_units
from support.audits import phantoms
from support.files import dicom, picture, tar, write
from support.volumes import head, series

STACK = picture(0, (26, 28, 30))


def table_of(items):
    return pl.DataFrame(to_arrow([decode(item)[0] for item in items.values()], DECODED))


@pytest.fixture
def cuts_of(read_all, tmp_path):
    def read(files, **options):
        units = series_units(find_series([table_of(read_all(write(tmp_path, files)))]), 0)
        cuts = (item for unit in units for item in read_unit(open_store(tmp_path), unit, **options))
        return [item for item in cuts if item.part == "cut"]

    return read


@pytest.mark.parametrize("packed", [False, True])
def test_a_series_is_ordered_by_position_wherever_its_files_lie(cuts_of, packed):
    files = series(STACK, "", "1.2")
    halves = [dict(list(files.items())[start::2]) for start in range(2)]
    if packed:
        files = {f"{n}.tar": tar(half) for n, half in enumerate(halves)}
    cuts = cuts_of(files, slice_axis="coronal")
    # Superior is on top, the patient's right on the right, and the first cut is the hindmost.
    np.testing.assert_array_equal([item.pixels for item in cuts], STACK[::-1, ::-1, ::-1].swapaxes(0, 1))


def test_thick_slices_a_missing_one_a_localizer_and_a_second_echo(cuts_of):
    files = series(STACK, "a", "1.2", step=3, InstanceNumber=1) | series(
        255 - STACK, "b", "1.2", step=3, InstanceNumber=2
    )
    del files["a07.dcm"], files["b07.dcm"]
    files |= series(STACK[:1], "scout", "1.2", ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    cuts = cuts_of(files, all_axes=True)
    assert sorted(item.pixels.shape for item in cuts) == [(78, 28)] * 60 + [(78, 30)] * 56


@pytest.mark.parametrize(
    ("files", "sizes"),
    [
        (series(STACK[:3], "a/", "1.2") | series(STACK[:4], "b/", "1.3"), [3, 4]),
        (series(STACK[:3], "a/", "1.2") | series(STACK[:4], "b/", "1.2"), [3, 4]),  # an anonymizer's one UID
        (series(STACK[:3], "", "1.2", step=0), []),  # a template's header
        ({f"{n}": dicom(STACK[n], SeriesInstanceUID="1.2", InstanceNumber=n) for n in range(3)}, []),
        ({f"{n}": dicom(STACK[n], SeriesInstanceUID="1.2", SliceLocation=n) for n in range(3)}, [3]),
    ],
)
def test_which_files_form_a_series(read_all, tmp_path, files, sizes):
    found = find_series([table_of(read_all(write(tmp_path, files)))])
    assert sorted(found["volume"].value_counts()["count"]) == sizes


def scans(count, **tags):
    return {name: data for n in range(count) for name, data in series(STACK[:2], f"{n}/", f"1.{n}", **tags).items()}


@pytest.mark.parametrize(
    ("files", "subjects", "named"),
    [
        (scans(1, PatientID="P-17"), 1, True),
        (scans(7, PatientID="P-17", StudyInstanceUID="1.9"), 1, True),
        (scans(7, PatientID="P-17"), 7, False),
        (scans(2), 2, False),
        ({f"{n}": dicom(STACK[n], PatientID="P-17", StudyInstanceUID="1.9") for n in range(3)}, 3, False),
    ],
)
def test_a_sole_patient_id_is_believed_of_a_few_studies(read_all, tmp_path, files, subjects, named):
    table = table_of(read_all(write(tmp_path, files)))
    rows = Subjects(lambda: [table]).rows("subject", "named")
    assert (rows["subject"].n_unique(), set(rows["named"])) == (subjects, {named})


@pytest.mark.parametrize("count", [9, 14, 33])
def test_a_mosaic_is_unpacked_without_its_private_count(read_one, count):
    slices, side = head(0, (count + 4, 48, 48))[2:-2], int(np.ceil(count**0.5))
    tiles = np.pad(slices, ((0, side**2 - count), (0, 0), (0, 0))).reshape(side, side, 48, 48)
    data = dicom(np.hstack(np.hstack(tiles)), ImageType=["ORIGINAL", "PRIMARY", "MOSAIC"])
    np.testing.assert_array_equal([item.pixels for item in read_one(data)[:count]], slices)
    assert [item.id for item in read_one(data, format_version=1)] == ["file"]


@pytest.mark.parametrize(
    ("tags", "shapes"),
    [
        ({"PixelSpacing": [1.5, 0.5]}, [(28, 30), (84, 30)]),
        ({"PixelAspectRatio": [1, 2]}, [(28, 30), (28, 60)]),
        *(({"PixelSpacing": wrong}, [(28, 30)]) for wrong in ([0, 1], [1], [1e6, 1], [1.02, 1])),
    ],
)
def test_a_frame_is_also_shown_with_square_pixels(read_one, tags, shapes):
    assert [item.pixels.shape for item in read_one(dicom(STACK[0], **tags))] == shapes


def test_each_row_of_a_batch_is_a_subject_of_its_own(read_all, tmp_path):
    np.save(tmp_path / "people.npy", phantoms(0, 8))
    table = table_of(read_all(tmp_path))
    assert len(set(Subjects(lambda: [table]).numbers())) == 8
