from itertools import permutations, product

import nibabel
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from memscan.stores import ReadOptions
from memscan.stores.content.thinning import representatives
from memscan.stores.decoders import decode
from support.files import dicom, nifti, npy, picture, tiff
from support.volumes import head, tilted, turn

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
        change = nibabel.orientations.ornt_transform(*map(nibabel.orientations.axcodes2ornt, ("RAS", codes)))
        twin = nibabel.Nifti1Image(VOLUME, np.eye(4)).as_reoriented(change)
        items = read_one(nifti(np.asarray(twin.dataobj), twin.affine, compress=True), slice_axis=axis)
        assert all(np.array_equal(a.pixels, b.pixels) for a, b in zip(plain, items, strict=True))


@pytest.mark.parametrize("writer", [nifti, npy, tiff, dicom])
def test_permuted_copies_share_every_slice(read_one, writer):
    reference = read_one(writer(VOLUME))
    assert not any(item.extra_view for item in reference)
    for order in permutations(range(3)):
        items = read_one(writer(np.ascontiguousarray(VOLUME.transpose(order))), all_axes=True)
        assert contents(reference) <= contents(items)
        assert [(item.id, item.frames) for item in items] == [(f"file#{n}", len(items)) for n in range(len(items))]
        assert sum(item.part != "oblique cut" for item in items) == 84
        assert sorted(flags := [item.extra_view for item in items]) == flags and any(flags)


def test_extra_views_are_only_those_worth_scoring(read_one):
    padded = read_one(npy(np.pad(VOLUME, 1)), all_axes=True)
    assert [item.status for item in padded if item.part == "cut"] == ["scored"] * (28 + 30)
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


def in_space(item):
    """Each pixel's place, as H×W×3."""
    right, down, corner = np.array(item.placement)
    return corner + np.moveaxis(np.indices(item.pixels.shape), 0, 2) @ [down, right]


def test_every_picture_lies_where_its_placement_says(read_one):
    affine = nibabel.affines.from_matvec(turn(20) @ np.diag([-1, 1, 2.5])[:, [2, 0, 1]], [5, -7, 9])
    volume, to_index = gaussian_filter(head(0, (26, 40, 44)).astype("f4"), 1.5), np.linalg.inv(affine)
    items = [item for item in read_one(nifti(volume, affine), slice_axis="all") if item.pixels is not None]
    assert {item.part for item in items} == {None, "cut", "oblique cut"}
    for item in items[::3]:
        indexes = np.moveaxis(nibabel.affines.apply_affine(to_index, in_space(item)), 2, 0)
        assert np.median(np.abs(map_coordinates(volume, indexes, order=1, mode="nearest") - item.pixels)) < 1
        assert np.divide(*item.placement.spacing) == pytest.approx(1, abs=0.02)


def test_a_tilted_and_relit_copy_shares_oblique_cuts(read_one):
    volume, rotation = head(1), turn(65)
    real, copy = (
        [item for item in read_one(npy(each), **options) if item.part == "oblique cut"]
        for each, options in ((volume, {"slice_axis": "all"}), (tilted(volume, rotation) ** 0.7, {"all_axes": True}))
    )
    centre = (np.array(volume.shape) - 1) / 2

    def distance(item, other):
        moved = (in_space(other) - centre) @ rotation.T + centre
        normal = np.cross(*item.placement[:2])
        return np.abs((moved - item.placement.corner) @ normal).mean() / np.linalg.norm(normal)

    assert sum(min(distance(item, other) for other in copy) < 1.5 for item in real) >= 4


def test_a_reference_keeps_the_cuts_that_stand_for_the_rest():
    volume = gaussian_filter(np.random.default_rng(0).standard_normal((160, 160, 160), "f4"), (4, 1, 1))
    volume[77] = volume[20].T  # no neighbour stands for it
    kept = representatives(list(volume))
    assert 77 in kept and len(kept) < 45 and np.diff(kept).max() <= 5
    assert representatives(list(volume[:, :60, :60])) == list(range(160))


def test_a_cut_has_one_id_on_both_sides_and_in_format_1(read_one):
    data = nifti(head(0))
    release = {item.id: item.pixels for item in read_one(data, all_axes=True)}
    for options in ({"slice_axis": "all"}, {"all_axes": True, "format_version": 1}):
        cuts = [item for item in read_one(data, **options) if item.part == "cut"]
        assert cuts and all(np.array_equal(item.pixels, release[item.id]) for item in cuts)
