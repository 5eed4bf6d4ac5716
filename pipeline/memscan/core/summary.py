"""summary.json, which may be passed around, and sources.json, which names the stores and may not."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel

from memscan.core.schemas import FORMAT_VERSION

# Where the gaps start: the shares of canaries that must be found, and the p-value of membership.
WHOLE_RECALL, PARTIAL_RECALL, SIGNIFICANT = 0.95, 0.5, 0.001


class Verdict(StrEnum):
    FINDINGS = "findings"
    INCONCLUSIVE = "inconclusive"
    NO_FINDINGS = "no_findings"


class GapCode(StrEnum):
    UNSCORED_REFERENCE = "unscored_reference"
    UNSCORED_SYNTHETIC = "unscored_synthetic"
    NOTHING_SCORED = "nothing_scored"
    FEW_SUBJECTS = "few_subjects"
    LOW_SENSITIVITY = "low_sensitivity"
    MISMATCH = "mismatch"
    HOLDOUT_OVERLAP = "holdout_overlap"
    CLOSER_THAN_HOLDOUT = "closer_than_holdout"
    CHANGED_INPUT = "changed_input"
    SWAPPED_STORES = "swapped_stores"
    REDUCED_SCAN = "reduced_scan"


class Gap(BaseModel):
    code: GapCode
    count: int


class SideCounts(BaseModel):
    files: int  # files, archive members and Parquet cells; a volume is one
    images: int  # rows of the side's table
    by_status: dict[str, int]


class Counts(BaseModel):
    reference: SideCounts
    synthetic: SideCounts
    pairs_searched: int
    pairs_flagged: int
    by_category: dict[str, int]  # scored synthetic images
    share_by_category: dict[str, float]
    subjects: int
    subjects_exposed: int
    copies_per_subject: dict[int, int]  # synthetic images that copy a subject -> subjects with that many
    matches_cut: int  # synthetic images with more matches than pairs.parquet lists
    identifiers: int = 0  # rows of identifiers.parquet
    files_with_identifiers: int = 0
    subjects_identified: int = 0
    # People are subjects, merged wherever their images show one individual. None in format 1.
    people: int | None = None
    people_exposed: int | None = None
    people_unnamed: int = 0  # those whom no id names, so that only their images tell them from the others
    most_copies_of_a_person: int | None = None
    volume_pairs: int = 0  # rows of volumes.parquet
    foreign: int = 0  # synthetic images
    foreign_groups: int = 0


class Thresholds(BaseModel):
    """Where a single image is flagged, at the level of detail that most of the release has."""

    source: Literal["holdout", "reference", "fallback", "model"]
    fixed: list[str]  # those that the settings fixed
    score: float | None  # None if a threshold was fixed or capped, so that no one score separates the flags
    agreement: float
    deviation: float
    region_evidence: float
    coarse_shape: float | None = None
    fine_shape: float | None = None
    aligned_shape: float | None = None
    alpha: float | None = None
    beta: float | None = None


class Recall(BaseModel):
    """What became of one kind of canary. `low` and `high` bound the recall at 95%; None if none was planted."""

    planted: int
    found: int
    recall: float | None
    low: float | None
    high: float | None
    missed_in_retrieval: int
    missed_in_verification: int
    missed_as_empty: int = 0  # of all the misses, those whose source shows too little to be matched


class Sensitivity(Recall):
    by_region_side: dict[str, Recall] = {}  # partial copies, by side as a share of the image's shorter one
    by_strength: dict[str, Recall] = {}  # near duplicates: recollections, which the totals leave out
    found_down_to: float | None = None  # the strength from which on up nine recollections in ten were found


class FalseFlags(BaseModel):
    budget: float  # chance flags accepted for each synthetic file
    expected: float | None  # this and the p-value are None without verification, which alone is calibrated
    seen: int  # synthetic files with a flag
    p_value: float | None  # of seeing this many by chance
    significant: bool | None
    calibration_subjects: int
    lowest_supported_rate: float
    extrapolated: bool


class ScoreHistogram(BaseModel):
    """Each image's best score. The outer bins also hold what lies beyond them."""

    edges: list[float]
    release: list[int]
    unrelated: list[int]


class Membership(BaseModel):
    """Whether the images that weren't flagged lie closer to the reference's people than to the holdout's."""

    p_value: float
    auc: float  # the chance that a person of the reference has a closer image than one of the holdout
    auc_with_flagged: float
    images: int
    nearest_in_reference: float | None  # the share of those images whose closest person is the reference's
    by_chance: float  # what that share would be: the reference's share of the people
    edges: list[float]  # of the two histograms of each person's closest image, in standard deviations
    reference: list[int]
    holdout: list[int]


class Search(BaseModel):
    shards: int
    approximate: bool
    recall: float | None  # of an approximate search, against an exact one on a sample
    dismissed: float = 0.0  # the share of the release's planes that were cleared without any alignment


class Provenance(BaseModel):
    memscan_version: str
    finished: datetime
    fingerprint: str  # of the listings, settings and weights together
    listing_hashes: dict[str, str]  # reference, synthetic and, if given, holdout
    reference_listed: bool | None = None  # False if the scan used an index, and could not reach its reference
    weights_hash: str
    settings_hash: str
    settings: dict[str, Any]  # less those that may hold a path or an id
    device: str
    libraries: dict[str, str]


class Summary(BaseModel):
    format_version: int = FORMAT_VERSION
    verdict: Verdict
    gaps: list[Gap]
    counts: Counts
    thresholds: Thresholds
    sensitivity: dict[str, Sensitivity]  # by category
    membership: Membership | None = None  # None without a holdout
    false_flags: FalseFlags
    scores: ScoreHistogram
    search: Search
    detail: dict[str, int] = {}  # the release's planes by level of detail: sharp, blurry, small and tiny
    partial_tested: bool
    verified: bool  # False if pairs were labelled by the embedding alone
    timings: dict[str, float]  # seconds by stage, and `total`
    provenance: Provenance


class Sources(BaseModel):
    """What `review` and `export` need to read the images again. Locations are absolute."""

    format_version: int = FORMAT_VERSION
    reference: str
    synthetic: str
    holdout: str | None
    settings: dict[str, Any]  # memscan.core.settings.Settings, in full
    sizes: list[tuple[int, int]] = []  # the heights and widths that flattened batches were tried in
