"""A leak is found however the release was saved or named. All cases share one scan."""

import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import memscan
from memscan.reference.changes import changes_since_indexing
from memscan.reference.stored import open_index
from memscan.release import check, export
from memscan.report.load import open_report
from memscan.storage.location import Location
from support import files, pictures
from support.audits import QUICK, gaps, grey, images, phantoms, pngs, sources
from support.disguises import rescale
from support.reports import write_decisions


@pytest.fixture(scope="module")
def scanned(private_ray, people, tmp_path_factory):
    folder, strangers = tmp_path_factory.mktemp("saved"), list(map(grey, phantoms(4, 24)))
    copies = list(map(grey, people))
    small = grey(rescale(people[1], 0.6, 0.6))
    release = {
        "sheet.png": files.png(pictures.sheet([*strangers[:5], copies[0], *strangers[5:7]], 8)),
        "harmless.png": files.png(pictures.sheet(strangers[7:11], 2)),
        "thumbnail.jpg": files.encode(strangers[11], "JPEG", quality=95, exif=pictures.exif_with_thumbnail(small)),
        "batch.npz": pictures.npz(x=np.stack([*strangers[12:17], copies[2]]), y=np.arange(6)),
        "flat.npy": files.npy(np.stack([copies[3], strangers[17]]).reshape(2, -1)),
        "wrapped.png": files.png((255 * (2 * people[4] - 1)).astype(int).astype(np.uint8)),
        "notes.csv": b"file,source\n0.png,pt12345678\n",
        **{f"mask{seed}.png": files.png((pictures.texture(seed) > 128) * np.uint8(255)) for seed in range(3)},
    }
    reference = pngs("p", people[:-1]) | {"PT12345678.png": files.png(copies[-1])}
    stores = files.write(folder / "reference", reference), files.write(folder / "synthetic", release)
    memscan.scan(*stores, folder / "report", partial=False, **QUICK)
    return folder / "report"


def test_each_copy_is_traced_to_the_image_that_shows_it(scanned):
    found = {name.removeprefix("wrapped.png#1") or "wrapped.png": own for name, own in sources(scanned).items()}
    leaks = ["sheet.png#6", "thumbnail.jpg#1", "batch.npz/x.npy#5", "flat.npy#0", "wrapped.png"]
    assert found == {name: {f"p{number:02}.png"} for number, name in enumerate(leaks)}
    assert images(scanned)["sheet.png#6"]["part_of"] == "sheet.png"


def test_an_identifier_is_in_its_table_and_the_shareable_files_only_count_it(scanned):
    hits = pl.read_parquet(scanned / "identifiers.parquet")["synthetic_id", "place", "reference_id"].rows()
    assert hits == [("notes.csv", "text", "PT12345678.png")]
    assert open_report(scanned).summary.counts.identifiers == 1
    assert not any("12345678" in (scanned / name).read_text() for name in ("summary.json", "report.html"))


def test_masks_are_one_foreign_group_and_a_gap(scanned):
    groups = {row["foreign_group"] for name, row in images(scanned).items() if name.startswith("mask")}
    assert len(groups) == 1 and None not in groups
    assert gaps(open_report(scanned).summary)["unscored_synthetic"] >= 3


def test_only_the_harmless_sheet_and_rows_ship(scanned, tmp_path):
    decisions = write_decisions(tmp_path / "decisions.csv", scanned, gaps=["reduced_scan"])
    release = export(scanned, tmp_path / "release", decisions).location.path
    assert {path.name for path in release.iterdir()} == {"harmless.png", "batch.npz", "memscan-manifest.json"}
    assert np.load(release / "batch.npz")["y"].tolist() == [0, 1, 2, 3, 4]
    assert check(scanned, release, decisions).passed


def test_a_reference_is_compared_with_its_index_by_its_bytes(index, reference, tmp_path):
    stored = open_index(Location.of(index))
    moved = replace(stored, record=stored.record.model_copy(update={"reference": str(tmp_path / "copy")}))
    assert (changes_since_indexing(stored), changes_since_indexing(moved)) == ([], None)
    shutil.copytree(reference, tmp_path / "copy", copy_function=shutil.copyfile)
    assert changes_since_indexing(moved) == []
    (tmp_path / "copy/p01.png").rename(tmp_path / "copy/new.png")
    (tmp_path / "copy/p02.png").write_bytes(files.png(files.picture()))
    assert sorted(changes_since_indexing(moved)) == ["new.png", "p01.png", "p02.png"]
