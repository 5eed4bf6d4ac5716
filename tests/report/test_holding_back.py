"""Which foreign images are held back, and the cue that two stores are swapped."""

import polars as pl
import pytest

from memscan.reference.items import DECODED
from memscan.report.foreign import with_foreign_groups
from memscan.report.identifiers import IdentifierSearch


def headers(*names):
    rows = [
        {"id": f"{n}", "entry": f"{n}", "subject": f"{n}", "identifiers": [{"kind": "PatientName", "value": name}]}
        for n, name in enumerate(names)
    ]
    return pl.DataFrame(rows, DECODED)


@pytest.mark.parametrize(
    ("reference", "release", "files", "named"),
    [
        (["", "Synthetic^Patient"], ["Keller^Maria", "Okafor^Ben"], 2, 2),
        (["Lund^Ida"], ["Keller^Maria", "Okafor^Ben"], 2, 0),
        ([""], ["Anonymous^1", "Anonymous^2"], 2, 0),
        ([""], ["Diffusion^Output"] * 2, 2, 0),
        ([""], ["Keller^Maria", "Okafor^Ben"], 100, 0),
    ],
)
def test_stores_look_swapped_if_only_the_release_names_patients(reference, release, files, named):
    search = IdentifierSearch([headers(*reference)])
    search.add(headers(*release))
    assert search.named_files(files) == named


@pytest.mark.parametrize(
    ("frames", "odd", "accounted_for", "held"),
    [(1, 1, False, 1), (1, 1, True, 0), (40, 2, False, 0), (40, 9, False, 9)],
)
def test_an_odd_slice_holds_no_volume_back_and_an_odd_row_of_a_batch_is_held(frames, odd, accounted_for, held):
    common = {"entry": "a", "status": "scored", "look": "grey", "frames": frames, "accounted_for": accounted_for}
    images = pl.DataFrame([common] * 40, DECODED).with_columns(foreign=pl.int_range(40) < odd)
    images = images.with_columns(volume=pl.when(pl.col("frames") > 1).then("entry"))
    assert with_foreign_groups(images)["foreign_group"].drop_nulls().to_list() == ["grey"] * held
