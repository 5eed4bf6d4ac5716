"""What an evaluation gives, and what `--json` prints. A figure that the labels can't support is None."""

from pydantic import BaseModel

FORMAT_VERSION = 1

# In place of a category, for a row whose synthetic or reference image the scan could not score.
UNSCORED = "unscored"


class ClassFigures(BaseModel):
    labelled: int
    predicted: int
    precision: float | None
    recall: float | None
    f1: float


class NoisyF1(BaseModel):
    """Macro F1 when Gaussian noise moves both thresholds."""

    sigma: float
    mean: float
    std: float


class BestThresholds(BaseModel):
    alpha: float
    beta: float
    macro_f1: float
    noise: list[NoisyF1]


class Separation(BaseModel):
    """How well one of the report's columns tells the labelled classes apart."""

    measured: int  # rows for which the report holds a value
    tpr_at_5_fpr: float | None
    silhouette: float | None
    thresholds: BestThresholds | None


class McNemar(BaseModel):
    other_macro_f1: float
    only_this_right: int
    only_other_right: int
    p_value: float


class Evaluation(BaseModel):
    format_version: int = FORMAT_VERSION
    rows: int
    unscored: int
    possibly_cut: int  # pairs taken as unrelated, though their image has more matches than the report lists
    macro_f1: float
    accuracy: float
    classes: dict[str, ClassFigures]
    confusion: dict[str, dict[str, int]]  # label -> what the report says -> rows
    score: Separation
    embedding_similarity: Separation
    mcnemar: McNemar | None
