"""Listings, units, changes, and reading again."""

import hashlib
import os
import pickle
import shutil

import numpy as np
import pytest

from memscan.core.errors import InputError, MemscanError
from memscan.stores import (
    list_store,
    open_store,
    read_entries,
    read_image,
    read_images,
    read_unit,
    survey,
    surveying,
)
from support.files import dicom, hugging_face, npy, parquet, picture, png, tar, write, zip_archive

IMAGES = {f"p{n // 4}_{n}.png": png(picture(n)) for n in range(40)}
A, B = png(picture(0)), png(picture(1))
STACK = picture(0, (25, 26, 27))


@pytest.fixture
def mixed(tmp_path):
    files = {
        "a#1.png": A,
        "v.npy": npy(STACK),
        "s.tar": tar({"b.png": B, "v.npy": npy(STACK), "in.zip": zip_archive({"a": A}), "a.txt": b"Hello"}),
        "x.parquet": hugging_face([A, npy(STACK), B], row_group_size=2),
        "y.parquet": parquet({"image": [A], "views": [[B]]}),
        "z.zip": zip_archive({"a": A, "b": B}),
    }
    return write(tmp_path / "mixed", files)


def test_a_listing_depends_on_the_files_and_not_on_the_path_to_them(tmp_path):
    first, second = write(tmp_path / "first", IMAGES | {"s.tar": tar(IMAGES)}), tmp_path / "second"
    second.symlink_to(first)
    with list_store(open_store(first)) as one, list_store(open_store(second)) as two:
        assert (one.files, one.hash, one.bytes) == (41, two.hash, sum(map(len, IMAGES.values())) + len(tar(IMAGES)))
        units = pickle.loads(pickle.dumps(list(one.units())))
        assert [unit.pack() for unit in units] == [unit.pack() for unit in two.units()]
        assert [unit.number for unit in units] == list(range(one.unit_count))
        assert sorted(len(unit.files) for unit in units) == [1, 8, 8, 8, 8, 8]
        os.utime(second / "s.tar", ns=(1, 1))
        with list_store(open_store(second)) as three:
            assert three.hash != one.hash
            assert len({unit.pack() for unit in units} - {unit.pack() for unit in three.units()}) == 1


def test_changes_are_seen_by_reading_and_by_listing_again(tmp_path):
    store = open_store(write(tmp_path, IMAGES | {"\udcff": A, "a.b": A, "a/b": A}))
    with list_store(store) as before:
        assert before.changed() == []
        write(tmp_path, {"p0_1.png": A + b" ", "new/a.png": A})
        os.utime(tmp_path / "p0_2.png", ns=(1, 1))
        (tmp_path / "p9_39.png").unlink()
        assert before.changed() == ["new/a.png", "p0_1.png", "p0_2.png", "p9_39.png"]
        changed = {item.id: item.status for unit in before.units() for item in read_unit(store, unit) if item.changed}
        assert changed == {"p0_1.png": "scored", "p0_2.png": "scored", "p9_39.png": "unreadable"}
        shutil.rmtree(tmp_path)
        with pytest.raises(MemscanError, match="disappeared"):
            list(read_unit(store, next(before.units())))


def test_a_shard_that_changes_while_it_is_read(tmp_path):
    store = open_store(write(tmp_path, {"s.tar": tar(IMAGES)}))
    with list_store(store) as listed:
        items = read_unit(store, next(listed.units()))
        assert not next(items).changed
        os.utime(tmp_path / "s.tar", ns=(1, 1))
        assert next(items).changed


def test_any_image_can_be_read_again(read_all, mixed):
    items, store = read_all(mixed, all_axes=True), open_store(mixed)
    chosen = [item for item in items.values() if item.frames < 2 or item.id.endswith(("#3", "#70"))]
    for item in chosen:
        (again,) = read_images(store, {item.file: [item.id]}, all_axes=True)
        assert again == item and np.array_equal(again.pixels, item.pixels)
        if item.pixels is not None:
            assert np.array_equal(read_image(f"{mixed}/{item.id}", all_axes=True).pixels, item.pixels)
    wanted = {file: {item.id for item in chosen if item.file == file} for file in os.listdir(mixed)}
    assert sorted(item.id for item in read_images(store, wanted, all_axes=True)) == sorted(item.id for item in chosen)


def test_images_that_are_gone(mixed):
    wanted = {"no.tar": ["no.tar/a", "no.tar/b"], "s.tar": ["s.tar/c"], "v.npy": ["v.npy#99"], "no": ["no"]}
    items = list(read_images(open_store(mixed), wanted))
    assert [item.id for item in items] == [id for ids in wanted.values() for id in ids]
    assert all(item.status == "unreadable" and item.changed for item in items)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("no.png", "doesn't exist"),
        ("", "is a folder"),
        ("v.npy", "holds 25 images: name one, such as .*v.npy#0"),
        ("v.npy#25", "holds 25 images"),
        ("s.tar", "holds several images"),
        ("s.tar/c.png", "holds no c.png"),
        ("s.tar/a.txt", "is skipped: text"),
        ("a#1.png#1", "holds no #1"),
    ],
)
def test_read_image_says_what_is_wrong(mixed, name, message):
    with pytest.raises(InputError, match=message):
        read_image(f"{mixed}/{name}")


def test_raw_entries_have_the_hashes_of_the_items(read_all, mixed):
    store = open_store(mixed)
    raw = {
        entry: hashlib.sha256(data).hexdigest() for file in store.files() for entry, data in read_entries(store, file)
    }
    assert raw == {item.entry: item.sha256 for item in read_all(mixed).values()}


def test_survey_counts_a_small_store_and_estimates_a_large_one(tmp_path, monkeypatch):
    store = open_store(write(tmp_path, IMAGES | {"p0_.dcm": dicom(STACK[:5]), "s.tar": tar(IMAGES), "a.txt": b"Hi"}))
    with list_store(store) as listed:
        found = survey(store, listed, subject_pattern=r"(p\d+)_")
    assert (found.images, found.subjects, found.estimated) == (85, 10, False)
    assert found.formats == {"png": 80, "dicom": 1, "text": 1}

    monkeypatch.setattr(surveying, "SAMPLE_FILES", 100)
    store = open_store(write(tmp_path / "large", {f"p{n // 5}_{n}.png": A for n in range(500)}))
    with list_store(store) as listed:
        assert survey(store, listed).subjects == 500
        found = survey(store, listed, subject_pattern=r"(p\d+)_")
    assert (found.images, found.formats, found.estimated) == (500, {"png": 500}, True)
    assert 75 <= found.subjects <= 135
