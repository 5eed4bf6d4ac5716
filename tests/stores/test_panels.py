"""Sheets and plots are cut into their panels, and single pictures are not."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from memscan.stores import open_store, read_images
from memscan.stores.content.looks import MASK, look_of
from memscan.stores.content.panels import find_panels
from memscan.stores.content.wrapping import unwrapped
from support.files import encode, png, write
from support.pictures import blob, sheet, texture


def likeness(first, second):
    small = (Image.fromarray(image).convert("L").resize((24, 24), Image.BOX) for image in (first, second))
    return np.corrcoef(*map(np.ravel, small))[0, 1]


@pytest.mark.parametrize("make", [texture, blob])
@pytest.mark.parametrize(("count", "columns"), [(4, 2), (16, 8), (16, 4), (64, 8), (11, 8), (6, 1)])
@pytest.mark.parametrize(("gutter", "fill"), [(0, 0), (2, 0), (2, 255), (9, 128)])
def test_each_panel_of_a_grid_is_found(make, count, columns, gutter, fill):
    images = [make(seed) for seed in range(count)]
    grid = sheet(images, columns, gutter, fill)
    panels = find_panels(grid)
    assert panels.complete and len(panels.boxes) == count
    assert min(likeness(box.of(grid), image) for box, image in zip(panels.boxes, images, strict=True)) > 0.6


@pytest.mark.parametrize(("rows", "columns", "format"), [(1, 1, "png"), (1, 4, "png"), (3, 3, "jpg")])
def test_each_subplot_is_found(read_one, rows, columns, format):
    images, figure = [texture(seed) for seed in range(rows * columns)], Figure((3 * columns, 3 * rows))
    if rows > 1:
        images[1][:40, :30] = 255  # as white as the page
    for axes, image in zip(figure.subplots(rows, columns, squeeze=False).flat, images, strict=True):
        figure.colorbar(axes.imshow(image, cmap="gray", vmin=0, vmax=255))
        axes.set_title("Sample")
    figure.savefig(stream := io.BytesIO(), format=format)
    whole, *panels = read_one(stream.getvalue(), all_axes=True)
    assert (whole.part, whole.accounted_for) == ("sheet", True)
    assert min(likeness(panel.pixels, image) for panel, image in zip(panels, images, strict=True)) > 0.9


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_a_panel_keeps_nothing_of_a_light_gutter(format):
    grid = Image.fromarray(sheet([blob(seed) for seed in range(16)], 4, 3, 255)).resize((300, 340))
    grid = np.asarray(Image.open(io.BytesIO(encode(grid, format, quality=90))))
    panels = [box.of(grid) for box in find_panels(grid).boxes]
    assert len(panels) == 16
    assert max(side.mean() for panel in panels for side in (panel[0], panel[-1], panel[:, 0], panel[:, -1])) < 30


def test_a_panel_has_an_id_and_a_box_and_a_reference_holds_no_layout(read_all, tmp_path):
    images = [texture(seed) for seed in range(6)]
    write(tmp_path, {"s.png": png(sheet(images, 3))})
    release = read_all(tmp_path, all_axes=True)
    assert list(release) == ["s.png", *read_all(tmp_path)] == ["s.png", *(f"s.png#{n}" for n in range(1, 7))]
    [panel] = read_images(open_store(tmp_path), {"s.png": ["s.png#5"]}, all_axes=True)
    assert (panel.part, panel.part_of, panel.box, panel.frames) == ("panel", "s.png", (60, 68, 56, 64), 1)
    np.testing.assert_array_equal(panel.pixels, images[4])


SINGLE = {
    "plain": lambda image: image,
    "collimated": lambda image: np.pad(image, ((10, 50), (70, 30))),
    "in a white border": lambda image: np.pad(image, 30, constant_values=255),
    "letterboxed": lambda image: np.pad(image, ((0, 0), (150, 150))),
    "small in its frame": lambda image: np.pad(image, 200),
    "two limbs": lambda image: np.pad(np.hstack([blob(1, (150, 70)), blob(2, (150, 70))]), ((0, 0), (5, 5))),
    "blocky": lambda image: np.kron(image[::8, ::8], np.ones((8, 8), np.uint8)),
    "compressed": lambda image: np.asarray(Image.open(io.BytesIO(encode(image, "JPEG", quality=10)))),
    "mask": lambda image: (image > 128) * np.uint8(255),
}


@pytest.mark.parametrize("change", SINGLE)
def test_a_single_picture_is_not_cut(change):
    assert not any(find_panels(SINGLE[change](make(seed, (160, 144)))) for make in (texture, blob) for seed in range(6))


@pytest.mark.parametrize("scale", [lambda x: 255 * x, lambda x: 127.5 * x, lambda x: 127.5 + 250 * x])
def test_a_cast_that_wrapped_round_is_undone(read_one, scale):
    values = scale(texture(3, (96, 96)) / 127.5 - 1).astype(int)
    stored, restored = read_one(png(values.astype(np.uint8)), all_axes=True)
    assert (restored.part, restored.part_of) == ("unwrapped", stored.id)
    assert np.corrcoef(restored.pixels.ravel(), values.ravel())[0, 1] > 0.99
    assert unwrapped(texture(3)) is None


def test_masks_share_one_look_that_no_picture_has():
    masks = [(texture(seed, (40 + 9 * seed, 120)) > 110 + 3 * seed) * np.uint8(1 + seed) for seed in range(5, 30)]
    assert {look_of(mask) for mask in masks} == {look_of(np.dstack([masks[0]] * 3))} == {MASK}
    looks = [look_of(image) for image in (blob(), np.pad(blob(), 90), sheet([blob(), blob(1)], 2), 255 - blob())]
    assert len({MASK, *looks}) == 5


def test_a_picture_that_a_generator_drew_in_patches_is_not_cut():
    rng, picture = np.random.default_rng(0), np.asarray(Image.fromarray(blob(0)).resize((160, 192), Image.BICUBIC))
    offsets = np.kron(rng.normal(0, 12, (6, 5)), np.ones((32, 32)))
    assert find_panels((0.7 * picture + 40 + offsets).clip(0, 255).astype(np.uint8)) is None
