"""Plant leaks among real images, scan them and score the report: python benchmarks/planted.py IMAGES

Half of the people are the reference, a fifth the holdout, and the rest are the release's strangers. The audit's folder
holds reference/, holdout/, synthetic/ and truth.csv. A flag counts only if it names the image that was copied.
"""

import argparse
from pathlib import Path

import audits
import leaks
import numpy as np
import polars as pl
from baseline import thumbnail_matchers
from sklearn.metrics import f1_score

CONDITIONS = ("aligned", "perturbed")
REFERENCE_SHARE, HOLDOUT_SHARE = 0.5, 0.2
TRUTH_COLUMNS = ("synthetic_id", "reference_id", "category", "kind", "condition")

IS_STRANGER, IS_PARTIAL = pl.col("category") == "unrelated", pl.col("category") == "partial_copy"
FLAGGED, TRACED = pl.col("named").is_not_null(), (pl.col("named") == pl.col("reference_id")).fill_null(False)


def build(audit: Path, options: argparse.Namespace) -> None:
    rng = np.random.default_rng(options.seed)
    people = audits.read_people(rng, options.images, options.subject_pattern)
    ends = (len(people) * np.cumsum([REFERENCE_SHARE, HOLDOUT_SHARE])).astype(int)
    reference, holdout, strangers = np.split(people, ends)
    for number, image in enumerate(holdout, len(reference)):
        audits.save(audit / "holdout" / audits.person_file(number), image)
    mean = reference.mean(axis=0)
    deviations = reference - mean
    for number, image in enumerate(reference):
        file = audit / "reference" / audits.person_file(number)
        audits.save(file, image)
        for copy in range(options.repeats):
            audits.save(file.with_stem(f"{file.stem}-repeat{copy}"), leaks.repeat(rng, image))
        for depth in range(0 if number % 2 else options.slices):
            image = leaks.next_slice(rng, image, mean, deviations)
            audits.save(file.with_stem(f"{file.stem}-slice{depth}"), image)

    counts = dict.fromkeys(leaks.KINDS, options.copies) | {"stranger": options.strangers // len(CONDITIONS)}
    plan = [(kind, condition) for kind in counts for condition in CONDITIONS for _ in range(counts[kind])]
    rng.shuffle(plan)
    truth = []
    for number, (kind, condition) in enumerate(plan):
        (category, make), source, name = leaks.KINDS[kind], rng.integers(len(reference)), f"{number:07d}.png"
        image = make(rng, reference[source], strangers[number % len(strangers)])
        image = leaks.perturb(rng, image) if condition == "perturbed" else image
        audits.save(audit / "synthetic" / name, leaks.degrade(rng, image))
        truth.append((name, None if kind == "stranger" else audits.person_file(source), category, kind, condition))
    pl.DataFrame(truth, TRUTH_COLUMNS, orient="row", infer_schema_length=None).write_csv(audit / "truth.csv")


def read_truth(audit: Path) -> pl.DataFrame:
    return pl.read_csv(audit / "truth.csv", infer_schema=False)


def macro_f1(rows: pl.DataFrame) -> float:
    """Over the true categories. Naming another source costs both recall and precision."""
    wrong_source = rows.select(FLAGGED & ~TRACED & ~IS_STRANGER).to_series()
    said, categories = rows["said"].fill_null("unscored"), rows["category"]
    # Such a row counts twice: as a copy that was missed, and as a flag on no copy.
    truth = [*categories, *["none"] * wrong_source.sum()]
    predicted = [*said.set(wrong_source, "none"), *said.filter(wrong_source)]
    return float(f1_score(truth, predicted, labels=sorted(set(categories)), average="macro"))


def recalls(rows: pl.DataFrame) -> dict[str, object]:
    figures = {
        "Whole copies traced": TRACED.filter(~IS_STRANGER & ~IS_PARTIAL).mean(),
        "Regions traced": TRACED.filter(IS_PARTIAL).mean(),
        "Strangers flagged": pl.format("{} of {}", FLAGGED.filter(IS_STRANGER).sum(), IS_STRANGER.sum()),
    }
    return rows.select(**figures).row(0, named=True)


def baseline_findings(audit: Path, truth: pl.DataFrame) -> pl.DataFrame:
    """`truth` with `named`. Each condition has its own threshold and the better of the two descriptors."""
    matchers, parts = thumbnail_matchers(audit / "reference", audit / "holdout"), []
    for part in truth.partition_by("condition"):
        images = [audits.load(audit / "synthetic" / name) for name in part["synthetic_id"]]
        findings = (part.with_columns(named=match(images)) for match in matchers)
        parts.append(max(findings, key=lambda rows: rows.select(TRACED.sum()).item()))
    return pl.concat(parts)


def score(audit: Path, report: Path) -> list[dict[str, object]]:
    truth = read_truth(audit)
    scan = truth.join(audits.read_findings(report, truth["synthetic_id"]), on="synthetic_id")
    table = []
    for method, findings in {"Scan": scan, "Thumbnails": baseline_findings(audit, truth)}.items():
        for condition in (*CONDITIONS, "both"):
            rows = findings if condition == "both" else findings.filter(condition=condition)
            table.append({"Method": method, "Condition": condition} | recalls(rows))
            if method == "Scan":  # the baseline gives no categories
                table[-1] |= {"Macro F1": macro_f1(rows), "Without regions": macro_f1(rows.filter(~IS_PARTIAL))}
    return table


def main() -> None:
    parser = audits.new_parser(__doc__)
    parser.add_argument("--copies", type=int, default=50, help="leaks of each kind in each condition")
    parser.add_argument("--strangers", type=int, default=400, help="images of the release that leak nothing")
    parser.add_argument("--repeats", type=int, default=0, help="unmarked repeats of each reference image")
    parser.add_argument("--slices", type=int, default=0, help="unmarked neighbouring slices, for half of the people")
    parser.add_argument("--holdout", action="store_true", help="give the scan the holdout, as the baseline always has")
    options = parser.parse_args()
    with audits.audit_folder(options) as audit:
        if options.images:
            build(audit, options)
        holdout = audit / "holdout" if options.holdout else None
        with audits.scanned(options.report, audit / "reference", audit / "synthetic", holdout=holdout) as report:
            audits.print_table(score(audit, report))
            audits.print_verdict(report)


if __name__ == "__main__":
    main()
