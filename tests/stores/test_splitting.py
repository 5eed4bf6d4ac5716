"""However a large file is cut into shares, its Items are those of reading it whole."""

import io
import zipfile
from dataclasses import asdict

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memscan.core.settings import Settings
from memscan.reference import items as tables
from memscan.stores import Unit, list_store, open_store, read_unit, sources, splitting
from support.files import hugging_face, npy, parquet, png, tar, write, zip_archive
from support.pictures import texture

PICTURES = np.stack([texture(n, (52, 52)) for n in range(20)])
IMAGES = [(f"p{n % 7}.png", png(image)) for n, image in enumerate(PICTURES)]  # names repeat
MEMBERS = [*IMAGES[:9], ("in.zip", zip_archive(IMAGES[:2])), ("in.zip/a", b"Hello"), *IMAGES[9:], ("d/", b"")]


def with_parts():
    """Some rows are sheets of four panels, and some wrapped round in their cast."""
    batch = PICTURES.copy()
    for row in (2, 3, 11, 19):
        batch[row] = np.block([[np.pad(texture(row + n, (24, 24)), 1) for n in ns] for ns in ((1, 2), (3, 4))])
    batch[[7, 12]] = (2 * batch[[7, 12]].astype(int) - 255).astype(np.uint8)
    return batch


def with_nan():
    batch = PICTURES / np.arange(1, 21, dtype=">f4")[:, None, None]
    batch[15, :9], batch[4, 3, 3] = np.nan, np.inf
    return batch[:, None]


SPLIT = {
    "a.tar": tar([("l", "p1.png"), *MEMBERS, ("m", "/x")]) + tar(IMAGES[:3]),
    "a.tgz": tar(MEMBERS, "gz"),
    "a.zip": zip_archive(dict(MEMBERS) | {f"q{n}": data for n, (_, data) in enumerate(IMAGES)}).replace(
        IMAGES[3][1][-40:], bytes(40)
    ),
    "groups.parquet": hugging_face([None, *(data for _, data in IMAGES)], row_group_size=3),
    "one_group.parquet": parquet({"image": [data for _, data in IMAGES] * 5, "note": list(map(str, range(100)))}),
    "parts.npy": npy(with_parts()),
    "nan.npy": npy(with_nan()),
    "colour.npy": npy(np.stack([PICTURES, PICTURES // 2, PICTURES // 3], axis=1)),
    "volumes.npy": npy(np.stack([texture(n, (24, 26, 28)) for n in range(6)])),
    "stored.npz": zip_archive({"labels.npy": npy(np.arange(20)), "x.npy": npy(with_parts())}),
    "packed.npz": zip_archive({"x.npy": npy(PICTURES), "labels.npy": npy(np.arange(20))}, zipfile.ZIP_DEFLATED),
}
WHOLE = {
    "cut.tar": tar(IMAGES)[:30_000],
    "cut.zip": zip_archive(dict(IMAGES))[:-99],
    "cut.npy": npy(PICTURES)[:-1],
    "volume.npy": npy(texture(0, (30, 32, 34))),
    "table.parquet": parquet({"label": list(range(9999))}),
}
NAMES = ("id", "entry", "part_of")
RELEASE = Settings().release_options()


def rows(items):
    """As the report's tables have them."""
    found = [asdict(item) | {"pixels": None if item.pixels is None else item.pixels.tobytes()} for item in items]
    names = pl.DataFrame([[row[name] for name in NAMES] for row in found], dict.fromkeys(NAMES, str), orient="row")
    [settled] = tables.in_chunks(names.iter_slices(1))
    by_id = {new["id"]: row | new for row, new in zip(found, settled.to_dicts(), strict=True)}
    assert len(by_id) == len(found)
    return by_id


def compare(folder, name, unit_images, unit_bytes, **options):
    """The number of units, and the rows."""
    store = open_store(write(folder, {name: (SPLIT | WHOLE)[name]}))
    with pytest.MonkeyPatch.context() as patch, list_store(store) as listing:
        for setting, value in {"MIN_SPLIT_BYTES": 0, "MIN_UNIT_IMAGES": unit_images, "UNIT_BYTES": unit_bytes}.items():
            patch.setattr(splitting, setting, value)
        units = [Unit.unpack(unit.pack()) for unit in listing.units()]
        whole = rows(read_unit(store, Unit(0, list(listing)), **options))
    assert rows(item for unit in units for item in read_unit(store, unit, **options)) == whole
    return len(units), whole


@pytest.mark.parametrize("name", SPLIT | WHOLE)
def test_what_is_split(tmp_path, name):
    count, found = compare(tmp_path, name, 3, 2**20, **RELEASE)
    assert (count > 1) == (name in SPLIT)
    if name == "parts.npy":
        assert {"panel", "unwrapped"} <= {row["part"] for row in found.values()}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sampled_from(list(SPLIT)), st.integers(1, 12), st.integers(2000, 60_000), st.booleans())
def test_no_split_changes_an_item(tmp_path_factory, name, unit_images, unit_bytes, release):
    compare(
        tmp_path_factory.mktemp("split"),
        name,
        unit_images,
        unit_bytes,
        **RELEASE if release else Settings().read_options,
    )


@pytest.mark.parametrize("name", ["parts.npy", "stored.npz"])
def test_a_batch_over_the_limit_is_refused_once(tmp_path, name):
    count, found = compare(tmp_path, name, 3, 2**20, max_pixels=9999)
    assert count > 1 and sum("over the limit" in (row["reason"] or "") for row in found.values()) == 1


def test_a_chunk_of_rows_ends_only_between_entries(monkeypatch):
    monkeypatch.setattr(tables, "_CHUNK_ROWS", 1)
    names = pl.DataFrame({name: list("aabcc") for name in NAMES})
    assert [len(chunk) for chunk in tables.in_chunks(names.iter_slices(1))] == [2, 1, 2]


@pytest.mark.parametrize("name", ["a.tar", "a.zip", "a.parquet", "a.npy", "a.npz"])
def test_a_share_reads_little_more_than_itself(tmp_path, monkeypatch, name):
    batch = np.stack([np.roll(PICTURES[n % 20], n, 1) for n in np.random.default_rng(0).permutation(1600)])
    images = {f"{n}.npy": npy(image) for n, image in enumerate(batch)}
    data = {
        "a.tar": lambda: tar(images),
        "a.zip": lambda: zip_archive(images),
        "a.parquet": lambda: hugging_face(images.values(), row_group_size=50, compression="none"),
        "a.npy": lambda: npy(batch),
        "a.npz": lambda: zip_archive({"x.npy": npy(batch)}),
    }[name]()
    store, sizes = open_store(write(tmp_path, {name: data})), []
    with list_store(store) as listing:
        units = list(listing.units())
    read = io.FileIO.readinto
    monkeypatch.setattr(sources._LocalFile, "readinto", lambda *values: sizes.append(read(*values)) or sizes[-1])
    assert len(units) == 16 and 90 < len(list(read_unit(store, units[11]))) < 110
    assert sum(sizes) < len(data) / 6
