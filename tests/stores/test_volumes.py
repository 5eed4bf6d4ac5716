from itertools import permutations, product

import nibabel
import numpy as np
import pytest

from memscan.stores import ReadOptions
from memscan.stores.decoders import decode
from support.files import dicom, nifti, npy, picture, tiff

VOLUME = picture(0, (26, 28, 30))


def content(image):
    """The same for an image and its flips and transposes."""
    return min(
        np.ascontiguousarray(turned[::down, ::across]).tobytes()
        for turned, down, across in product((image, image.swapaxes(0, 1)), (1, -1), (1, -1))
    )


def contents(items):
    return {content(item.pixels) for item in items if item.pixels is not None}


@pytest.mark.parametrize(("axis", "normal"), [("axial", 2), ("coronal", 1), ("sagittal", 0)])
def test_slices_are_anatomical_in_any_orientation(read_one, axis, normal):
    plain = read_one(nifti(VOLUME), slice_axis=axis)
    assert [item.id for item in plain] == [f"file#{n}" for n in range(VOLUME.shape[normal])]
    np.testing.assert_array_equal(plain[3].pixels, np.rot90(VOLUME.take(3, normal)))
    assert {(item.subject, item.subject_source) for item in plain} == {("file", "file")}
    for codes in ("LPS", "ASL", "IRP"):
        turn = nibabel.orientations.ornt_transform(*map(nibabel.orientations.axcodes2ornt, ("RAS", codes)))
        twin = nibabel.Nifti1Image(VOLUME, np.eye(4)).as_reoriented(turn)
        items = read_one(nifti(np.asarray(twin.dataobj), twin.affine, compress=True), slice_axis=axis)
        assert all(np.array_equal(a.pixels, b.pixels) for a, b in zip(plain, items, strict=True))


@pytest.mark.parametrize("writer", [nifti, npy, tiff, dicom])
def test_permuted_copies_share_every_slice(read_one, writer):
    reference = read_one(writer(VOLUME))
    assert not any(item.extra_view for item in reference)
    for order in permutations(range(3)):
        items = read_one(writer(np.ascontiguousarray(VOLUME.transpose(order))), all_axes=True)
        assert contents(reference) <= contents(items)
        assert [(item.id, item.frames) for item in items] == [(f"file#{n}", 84) for n in range(84)]
        assert sorted(flags := [item.extra_view for item in items]) == flags and any(flags)


def test_extra_views_are_only_those_worth_scoring(read_one):
    padded = read_one(npy(np.pad(VOLUME, 1)), all_axes=True)
    assert [item.status for item in padded if item.extra_view] == ["scored"] * (28 + 30)
    assert [item.status for item in padded].count("blank") == 2
    assert not any(item.extra_view for item in read_one(npy(VOLUME[:10]), all_axes=True))


@pytest.mark.parametrize("writer", [nifti, npy, tiff, dicom])
@pytest.mark.parametrize("thin_axis", range(3))
def test_a_thin_volume_is_sliced_where_its_pictures_are(read_one, writer, thin_axis):
    stack = picture(0, (6, 40, 48))
    items = read_one(writer(np.ascontiguousarray(np.moveaxis(stack, 0, thin_axis))))
    assert contents(items) == set(map(content, stack)) and len(items) == 6


@pytest.mark.parametrize(
    ("shape", "to_pictures"),
    [
        ((30, 40, 48), lambda array: array),
        ((40, 40, 30), lambda array: np.moveaxis(array, 2, 0)),
        ((5, 40, 48, 3), lambda array: array),
        ((5, 40, 48, 1), lambda array: array[..., 0]),
        ((3, 40, 48), lambda array: array),
        ((5, 3, 40, 48), lambda array: np.moveaxis(array, 1, 3)),
        ((2, 1, 5, 40, 48), lambda array: array.reshape(10, 40, 48)),
    ],
)
def test_npy_layouts(read_one, shape, to_pictures):
    array = picture(0, shape)
    np.testing.assert_array_equal([item.pixels for item in read_one(npy(array))], to_pictures(array))


def test_every_time_point_is_sliced(read_one):
    series = picture(0, (26, 28, 5, 3))
    items = read_one(nifti(series))
    assert len(items) == 15
    np.testing.assert_array_equal(items[7].pixels, np.rot90(series[:, :, 2, 1]))


def test_colour_nifti(read_one):
    colours = picture(0, (26, 28, 2, 3))
    items = read_one(nifti(colours.view([("R", "u1"), ("G", "u1"), ("B", "u1")])[..., 0]))
    np.testing.assert_array_equal(items[1].pixels, np.rot90(colours[:, :, 1]))


def test_frames_that_a_header_leaves_out_are_read(read_one):
    stack = picture(0, (5, 40, 48))
    for data in (tiff(stack, imagej=True, truncate=True), dicom(stack, NumberOfFrames=1)):
        np.testing.assert_array_equal([item.pixels for item in read_one(data)], stack)


@pytest.mark.parametrize(("axis", "shape"), [("axial", (40, 50)), ("coronal", (30, 50)), ("sagittal", (30, 40))])
def test_the_slice_axis_applies_to_an_npy_volume(axis, shape):
    decoded = decode("a.npy", npy(picture(shape=(30, 40, 50))), ReadOptions(slice_axis=axis))
    assert {image.pixels.shape for image in decoded.images} == {shape}
