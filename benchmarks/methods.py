"""Compare methods on an audit of planted.py or generators.py: python benchmarks/methods.py AUDIT --model MODEL

MODEL comes from `memscan train`. For planted leaks the figure is the macro F1 of exact, near and unrelated, in which a
flag counts only if it names the right source; methods without thresholds of their own get the best that the truth
allows. For a generator it is the samples traced and the bystanders named, with thresholds from the holdout.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import audits
import cv2
import generators
import numpy as np
import planted
import polars as pl
import timm
import torch
from baseline import Describe, Matcher, thumbnail_matchers

from memscan.embedding.encoder import Encoder, to_input
from memscan.embedding.head import normalize
from memscan.embedding.weights import find_weights
from memscan.evaluation.thresholds import ORDERED
from memscan.similarity import pair_statistics
from memscan.similarity.planes import resize, to_planes
from memscan.similarity.thumbnails import thumbnail

Images = list[np.ndarray]
Best = tuple[np.ndarray, np.ndarray]  # for each synthetic image, its most similar reference and their score
SSIM_CANDIDATES = 8  # by pixel correlation; SSIM of all pairs would take an hour
THRESHOLDS_TRIED = 31  # quantiles of the scores


def nearest(queries: np.ndarray, references: np.ndarray) -> Best:
    cosines = normalize(queries) @ normalize(references).T
    return cosines.argmax(axis=1), cosines.max(axis=1)


def perceptual_hash(*sides: Images) -> Best:
    def bits(image: np.ndarray) -> np.ndarray:
        low = cv2.dct(resize(image.astype(np.float32), (32, 32)))[:8, :8].ravel()
        return np.where(low > np.median(low), 1.0, -1.0)

    return nearest(*(np.array(list(map(bits, side))) for side in sides))


def plain_ssim(*sides: Images) -> Best:
    queries, references = (
        np.stack([resize(image, sides[1][0].shape) for image in side]) / np.float32(255) for side in sides
    )
    flat = [normalize(side.reshape(len(side), -1) - side.mean((1, 2))[:, None]) for side in (queries, references)]
    candidates = np.argsort(-flat[0] @ flat[1].T, axis=1)[:, :SSIM_CANDIDATES]
    inside = np.ones(queries.shape[1:], bool)
    scores = np.array(
        [
            [pair_statistics(query, references[row], inside)[0] for row in rows]
            for query, rows in zip(queries, candidates, strict=True)
        ]
    )
    return candidates[np.arange(len(scores)), scores.argmax(axis=1)], scores.max(axis=1)


@torch.inference_mode()
def imagenet_convnext(*sides: Images) -> Best:
    network = timm.create_model("convnext_tiny.fb_in1k", pretrained=True, num_classes=0).eval()
    batches = (torch.tensor(np.stack([thumbnail(image, 160) for image in side])).split(16) for side in sides)
    return nearest(*(torch.cat([network(to_input(batch)) for batch in side]).numpy() for side in batches))


def deepssim(model: str) -> Describe:
    weights = find_weights("", model)
    size = weights.card.input_size
    encoder = Encoder(weights, size)
    return lambda images: encoder.features(np.stack([thumbnail(to_planes(image)[0].pixels, size) for image in images]))


def by_cosine(describe: Describe, *sides: Images) -> Best:
    return nearest(*map(describe, sides))


def with_ideal_thresholds(truth: pl.DataFrame, named: np.ndarray, scores: np.ndarray) -> float:
    def f1(low: float, high: float) -> float:
        rows = truth.with_columns(said=np.array(ORDERED)[np.digitize(scores, (low, high))], named=named)
        return planted.macro_f1(rows.with_columns(pl.when(pl.col("said") != "unrelated").then("named")))

    cuts = np.quantile(scores, np.linspace(0, 1, THRESHOLDS_TRIED))
    return max(f1(low, high) for n, low in enumerate(cuts) for high in cuts[n:])


def planted_table(audit: Path, model: str, report: Path | None) -> list[dict[str, object]]:
    truth = planted.read_truth(audit).filter(~planted.IS_PARTIAL)
    names = np.array(audits.image_ids(audit / "reference"))
    sides: Sequence[Images] = [
        [cv2.imread(str(audit / side / name), cv2.IMREAD_GRAYSCALE) for name in own]
        for side, own in (("synthetic", truth["synthetic_id"]), ("reference", names))
    ]
    conditions = {name: (truth["condition"] == name).to_numpy() for name in planted.CONDITIONS}
    methods: dict[str, Callable[..., Best]] = {
        "Perceptual hash": perceptual_hash,
        "Plain SSIM": plain_ssim,
        "ImageNet ConvNeXt-T": imagenet_convnext,
        "DeepSSIM++ by cosine alone": partial(by_cosine, deepssim(model)),
    }
    table: list[dict[str, object]] = []
    for name, method in methods.items():
        rows, scores = method(*sides)
        table.append({"Method": name})
        for condition, own in conditions.items():
            table[-1][condition] = with_ideal_thresholds(truth.filter(own), names[rows[own]], scores[own])
    for name, out, settings in (("Scan with DeepSSIM++", None, {"model": model}), ("Scan, default", report, {})):
        with audits.scanned(out, audit / "reference", audit / "synthetic", **settings) as written:
            findings = truth.join(audits.read_findings(written, truth["synthetic_id"]), on="synthetic_id")
            seconds = round(json.loads((written / "summary.json").read_bytes())["timings"]["total"])
        figures = {condition: planted.macro_f1(findings.filter(condition=condition)) for condition in conditions}
        table.append({"Method": name} | figures | {"Seconds": seconds})
    return table


def generator_table(audit: Path, model: str, report: Path | None) -> list[dict[str, object]]:
    reference, release, holdout = audit / "reference", audit / "synthetic", audit / "holdout"
    matchers = {
        "Thumbnails": thumbnail_matchers(reference, holdout),
        "DeepSSIM++": [Matcher(deepssim(model), audits.load_folder(reference), audits.load_folder(holdout))],
    }
    with audits.scanned(report, reference, release, holdout=holdout) as written:
        return generators.score(release, matchers, {"Scan": written})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audit", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--report", type=Path, help="of the default scan; a finished one is only scored")
    options = parser.parse_args()
    table = planted_table if (options.audit / "truth.csv").exists() else generator_table
    audits.print_table(table(options.audit, options.model, options.report))


if __name__ == "__main__":
    main()
