"""Train a small real generator, scan its samples and score the report: python benchmarks/generators.py IMAGES

The audit's folder holds:
  reference/members      the people that the generator was trained on
  reference/bystanders   as many whom it never saw, so a flag that names one is false
  holdout                other people
  synthetic/step-N       the samples after N steps of training
  perturbed/step-N       the same, flipped, turned and relit

A sample is traced if its strongest flag names a member. The baseline reads the same release, and always the holdout.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import audits
import leaks
import numpy as np
import polars as pl
from baseline import Matcher, thumbnail_matchers

MEMBERS = {"decoder": 150, "diffusion": 100}
MAX_HOLDOUT = 400
BYSTANDERS = "reference/bystanders"


def build(audit: Path, options: argparse.Namespace) -> None:
    import generator_models as models  # only here, since scoring needs no torch

    rng, count = np.random.default_rng(options.seed), options.members or MEMBERS[options.kind]
    people = audits.read_people(rng, options.images, options.subject_pattern)
    if len(people) <= 2 * count:
        sys.exit(f"{len(people)} people leave no holdout beside {count} members and their bystanders: lower --members")
    folders = ["reference/members"] * count + [BYSTANDERS] * count + ["holdout"] * MAX_HOLDOUT
    for number, (folder, image) in enumerate(zip(folders, people, strict=False)):
        audits.save(audit / folder / audits.person_file(number), image)
    members = audits.resized(people[:count], models.HEIGHT, models.WIDTH)
    steps = sorted(set(options.steps or models.MODELS[options.kind].STEPS))
    for step, samples in zip(
        steps, models.train(options.kind, members, steps, options.samples, options.seed), strict=True
    ):
        for number, sample in enumerate(samples):
            name = f"step-{step:05d}/{number:04d}.png"
            audits.save(audit / "synthetic" / name, sample)
            audits.save(audit / "perturbed" / name, leaks.perturb(rng, sample))
        print(f"Trained for {step} of {steps[-1]} steps", file=sys.stderr)


def tally(named: pl.Series) -> tuple[int, int]:
    """How many samples are traced to a member, and how many flagged for a bystander."""
    traced = int(named.cast(pl.String).str.starts_with("members/").sum())
    return traced, named.count() - traced


def score(release: Path, matchers: dict[str, Sequence[Matcher]], reports: dict[str, Path]) -> list[dict[str, object]]:
    """A row for each step, and their total. Of a method's several matchers, the one that traces most counts."""
    steps: dict[str, list[str]] = {}
    for name in audits.image_ids(release):
        steps.setdefault((release / name).parent.name, []).append(name)
    table = []
    for step, ids in steps.items():
        images = [audits.load(release / name) for name in ids]
        tallies = {
            method: max((tally(match(images)) for match in own), key=lambda counts: counts[0])
            for method, own in matchers.items()
        }
        tallies |= {method: tally(audits.read_findings(report, ids)["named"]) for method, report in reports.items()}
        table.append({"Step": step, "Samples": len(ids)})
        for method, (traced, bystanders) in tallies.items():
            table[-1] |= {f"{method}: traced": traced, f"{method}: bystanders": bystanders}
    return [*table, pl.DataFrame(table).sum().row(0, named=True) | {"Step": "all"}]


def main() -> None:
    parser = audits.new_parser(__doc__)
    parser.add_argument("--kind", choices=MEMBERS, default="decoder")
    parser.add_argument("--members", type=int, help=f"people to train on; by default {MEMBERS}")
    parser.add_argument("--steps", type=int, nargs="+", help="after which to save samples; by default five or four")
    parser.add_argument("--samples", type=int, default=300, help="of diffusion, at each step")
    parser.add_argument("--release", default="synthetic", help="or `perturbed`, or one step: synthetic/step-00050")
    parser.add_argument("--no-holdout", action="store_true", help="scan without the holdout")
    parser.add_argument("--honest", action="store_true", help="the bystanders are the whole reference: no flag is true")
    options = parser.parse_args()
    with audits.audit_folder(options) as audit:
        if options.images:
            build(audit, options)
        reference, release = audit / (BYSTANDERS if options.honest else "reference"), audit / options.release
        holdout = audit / "holdout"
        with audits.scanned(options.report, reference, release, holdout=None if options.no_holdout else holdout) as out:
            audits.print_table(score(release, {"Thumbnails": thumbnail_matchers(reference, holdout)}, {"Scan": out}))
            audits.print_verdict(out)


if __name__ == "__main__":
    main()
