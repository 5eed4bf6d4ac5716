"""The report's files and their columns. docs/report.md says what each means."""

from enum import StrEnum
from typing import Any

import polars as pl

FORMAT_VERSION = 2

PAIRS_FILE = "pairs.parquet"
IMAGES_FILE = "images.parquet"
REFERENCES_FILE = "references.parquet"
IDENTIFIERS_FILE = "identifiers.parquet"
VOLUMES_FILE = "volumes.parquet"
SOURCES_FILE = "sources.json"
HTML_FILE = "report.html"
SUMMARY_FILE = "summary.json"
_TABLES = (PAIRS_FILE, IMAGES_FILE, REFERENCES_FILE, IDENTIFIERS_FILE, VOLUMES_FILE)
FILES = (*_TABLES, SOURCES_FILE, HTML_FILE, SUMMARY_FILE)

ROW_NAME = "{}, row {}"  # of an entry that is a batch


class Category(StrEnum):
    """From the worst to the harmless."""

    EXACT = "exact_duplicate"
    NEAR = "near_duplicate"
    PARTIAL = "partial_copy"
    UNRELATED = "unrelated"


FLAGGED = (Category.EXACT, Category.NEAR, Category.PARTIAL)


class Evidence(StrEnum):
    """What flagged a pair."""

    PIXELS = "pixels"  # the very same ones
    TEXTURE = "texture"
    SHAPE = "shape"
    REGION = "region"
    EMBEDDING = "embedding"  # a trained model's cosine, with verification turned off


def schema_of(columns: dict[str, Any]) -> pl.Schema:
    return pl.Schema(columns)


# The affine map from a pixel (x, y) of the decoded synthetic image to the reference's, row by row.
ALIGNMENT_COLUMNS = ("align_xx", "align_xy", "align_x0", "align_yx", "align_yy", "align_y0")
# And from a point (x, y, z) of a synthetic volume to the reference's.
POSE_COLUMNS = tuple(f"pose_{to}{of}" for to in "xyz" for of in "xyz0")

# Where an image lies and what became of it. `entry` is its id without the slice or frame number: the bytes
# that `sha256` covers. `file` is the object that holds the entry, which differs for archives and Parquet.
ITEM = schema_of({"file": pl.String, "entry": pl.String, "sha256": pl.String, "status": pl.String, "reason": pl.String})

# What an image is within its entry. stores.Item explains each.
PART = schema_of(
    {
        "part": pl.String,
        "part_of": pl.String,
        "box": pl.Struct(dict.fromkeys(("x", "y", "width", "height"), pl.UInt32)),
        "row": pl.UInt32,
        "rows": pl.UInt32,
    }
)
HEADER_VALUES = pl.List(pl.Struct({"kind": pl.String, "value": pl.String}))

PAIRS = schema_of(
    {
        "synthetic_id": pl.String,
        "reference_id": pl.String,
        "subject": pl.String,
        "category": pl.String,
        "evidence": pl.String,
        "score": pl.Float32,
        "embedding_similarity": pl.Float32,
        "embedding_category": pl.String,
        "ssim": pl.Float32,
        "windowed_ssim": pl.Float32,
        "local_correlation": pl.Float32,
        "agreement": pl.Float32,
        "deviation": pl.Float32,
        "region_evidence": pl.Float32,
        "region_share": pl.Float32,
        "coarse_shape": pl.Float32,
        "fine_shape": pl.Float32,
        "aligned_shape": pl.Float32,
        "mirrored": pl.Boolean,
        "inverted": pl.Boolean,
        "rotation_degrees": pl.Float32,
        "zoom": pl.Float32,
        **dict.fromkeys(ALIGNMENT_COLUMNS, pl.Float32),
        "synthetic_plane": pl.String,
        "reference_plane": pl.String,
        "nearest_unrelated_id": pl.String,
    }
)

IMAGES = schema_of(
    {
        "synthetic_id": pl.String,
        **ITEM,
        "category": pl.String,
        "reference_id": pl.String,
        "score": pl.Float32,
        "nearest_id": pl.String,
        "other_ids": pl.List(pl.String),
        "embedding_similarity": pl.Float32,
        "embedding_category": pl.String,
        "matches_cut": pl.Boolean,
        "foreign": pl.Boolean,
        "foreign_group": pl.String,
        **PART,
        "volume": pl.String,
        "text_digests": pl.List(pl.Int64),
        "in_holdout": pl.Boolean,
        "changed": pl.Boolean,
    }
)

REFERENCES = schema_of(
    {
        "reference_id": pl.String,
        "subject": pl.String,
        "person": pl.UInt32,
        **ITEM,
        **{category.value: pl.UInt32 for category in FLAGGED},
        "exposure": pl.Float32,
        **{name: PART[name] for name in ("part", "part_of", "box")},
        "volume": pl.String,
        "identifiers": HEADER_VALUES,
        "in_holdout": pl.Boolean,
        "changed": pl.Boolean,
    }
)

VOLUME_POSE = {
    "agreeing": pl.UInt32,
    "mirrored": pl.Boolean,
    **dict.fromkeys(("rotation_degrees", "zoom", *POSE_COLUMNS), pl.Float32),
}
VOLUMES = schema_of(
    {
        **dict.fromkeys(("synthetic_volume", "reference_volume"), pl.String),
        **{name: PAIRS[name] for name in ("synthetic_id", "reference_id", "subject", "category", "score")},
        "slices": pl.UInt32,
        **VOLUME_POSE,
    }
)

IDENTIFIERS = schema_of(
    dict.fromkeys(("synthetic_id", "place", "reference_id", "subject", "kind", "identifier"), pl.String)
)
