"""Compare methods on one audit: python benchmarks/methods.py AUDIT --model MODEL

AUDIT holds reference/, synthetic/ and truth.csv, which has a `condition` column beside those of `memscan demo`.
MODEL comes from `memscan train`. The figure is the macro F1 of exact, near and unrelated, in which a flag counts
only if it names the right source. Methods without thresholds of their own get the best that the truth allows.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
import polars as pl
import timm
import torch
from sklearn.metrics import f1_score

import memscan
from memscan.embedding.describe import thumbnail
from memscan.embedding.encoder import Encoder, to_input
from memscan.embedding.head import normalize
from memscan.embedding.weights import find_weights
from memscan.evaluation.thresholds import ORDERED
from memscan.similarity import pair_statistics
from memscan.similarity.planes import resize, to_planes

Images = list[np.ndarray]
Best = tuple[np.ndarray, np.ndarray]  # for each synthetic image, its most similar reference and their score
SSIM_CANDIDATES = 8  # by pixel correlation; SSIM of all pairs would take an hour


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


def deepssim(model: str, *sides: Images) -> Best:
    weights = find_weights("", model)
    size = weights.card.input_size
    encoder = Encoder(weights, size)
    return nearest(
        *(encoder.features(np.stack([thumbnail(to_planes(image)[0].pixels, size) for image in side])) for side in sides)
    )


def macro_f1(truth: pl.DataFrame, said: np.ndarray, named: np.ndarray) -> float:
    right = (
        (said == "unrelated")
        | (truth["category"] == "unrelated").to_numpy()
        | (named == truth["reference_id"].to_numpy())
    )
    return f1_score(truth["category"], np.where(right, said, "another source"), labels=list(ORDERED), average="macro")


def with_ideal_thresholds(truth: pl.DataFrame, named: np.ndarray, scores: np.ndarray) -> float:
    cuts = np.quantile(scores, np.linspace(0, 1, 31))
    labelled = (np.array(ORDERED)[np.digitize(scores, (low, high))] for n, low in enumerate(cuts) for high in cuts[n:])
    return max(macro_f1(truth, said, named) for said in labelled)


def scanned(audit: Path, truth: pl.DataFrame, **settings: object) -> tuple[pl.DataFrame, float]:
    with tempfile.TemporaryDirectory() as out:
        summary = memscan.scan(audit / "reference", audit / "synthetic", out, **settings)
        images = pl.read_parquet(f"{out}/images.parquet")
    return truth.select("synthetic_id").join(images, on="synthetic_id", maintain_order="left"), summary.timings["total"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audit", type=Path)
    parser.add_argument("--model", required=True)
    audit, model = vars(parser.parse_args()).values()
    truth = pl.read_csv(audit / "truth.csv", infer_schema=False).filter(pl.col("category") != "partial_copy")
    names = np.array(sorted(path.name for path in (audit / "reference").iterdir()))
    sides = [
        [cv2.imread(str(audit / side / name), cv2.IMREAD_GRAYSCALE) for name in own]
        for side, own in (("synthetic", truth["synthetic_id"]), ("reference", names))
    ]
    conditions = {name: (truth["condition"] == name).to_numpy() for name in sorted(truth["condition"].unique())}
    print(f"| Method | {' | '.join(conditions)} | Seconds |\n|---{'|--:' * (len(conditions) + 1)}|")
    methods = {
        "Perceptual hash": perceptual_hash,
        "Plain SSIM": plain_ssim,
        "ImageNet ConvNeXt-T": imagenet_convnext,
        "DeepSSIM++ by cosine alone": lambda *sides: deepssim(model, *sides),
    }
    for name, method in methods.items():
        rows, scores = method(*sides)
        figures = (
            with_ideal_thresholds(truth.filter(own), names[rows[own]], scores[own]) for own in conditions.values()
        )
        print(f"| {name} | {' | '.join(f'{figure:.2f}' for figure in figures)} | |", flush=True)
    for name, settings in {"Scan with DeepSSIM++": {"model": model}, "Scan, default": {}}.items():
        images, seconds = scanned(audit, truth, **settings)
        said, named = (images[column].to_numpy() for column in ("category", "reference_id"))
        figures = (macro_f1(truth.filter(own), said[own], named[own]) for own in conditions.values())
        print(f"| {name} | {' | '.join(f'{figure:.2f}' for figure in figures)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
