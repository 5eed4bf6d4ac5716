"""Tables of measurements, written out, for the code that decides."""

import polars as pl

from memscan.verdict.measurements import MEASURED

PLANE = {"plane": "grey", "planes_in_file": 1, "pitch": 1.0, "sharpness": 0.0, "novelty": 0.3, "matches_cut": False}
# A pair that nothing sets apart as exact or as partial.
PAIR = {"plain_agreement": 0.1, "deviation": 0.9, "plain_region": 1.0, "region_share": 0.05}
PAIR |= {"rest_agreement": 0.1, "rest_shape": 20.0}


def measured(*planes):
    """Each plane is its columns, and `rows`: {reference row: its measures and details}."""
    table = []
    for number, plane in enumerate(planes):
        rows = [{"row": row, "identical": False} | PAIR | values for row, values in plane.get("rows", {}).items()]
        table.append({"id": str(number), "extra_view": False} | PLANE | plane | {"candidates": rows, "pairs": rows})
    return pl.from_dicts(table, MEASURED | {"extra_view": pl.Boolean})
