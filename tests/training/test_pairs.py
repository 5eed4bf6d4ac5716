import tarfile

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from memscan.core.errors import InputError
from memscan.evaluation.labels import read_labels
from memscan.similarity import perturb
from memscan.similarity.alignment import prepare
from memscan.similarity.planes import Plane, as_plane
from memscan.stores import list_store, open_store
from memscan.training.calibration import CalibrationSet, labelled_calibration, planted_calibration, usable_labels
from memscan.training.families import plan_families, split
from memscan.training.images import Image, Sample, draw, plan_reads, read_images, unpack_images
from memscan.training.pairs import band_of, gather_pairs, measure_families, registered_ssim, sample_evenly
from memscan.training.settings import TrainSettings


def textbook_ssim(a, b):
    a, b = ((image - image.mean()) / image.std() / 6 + 0.5 for image in (a.astype(float), b.astype(float)))
    mean_a, mean_b, aa, bb, ab = (gaussian_filter(x, 1.5, radius=5) for x in (a, b, a * a, b * b, a * b))
    light = (2 * mean_a * mean_b + 1e-4) / (mean_a**2 + mean_b**2 + 1e-4)
    return np.mean(light * (2 * (ab - mean_a * mean_b) + 9e-4) / (aa - mean_a**2 + bb - mean_b**2 + 9e-4))


def test_the_target_is_the_ssim_of_z_scored_images(people):
    plane = people[0].plane
    noisy = (0.5 * plane.pixels + 40 + np.random.default_rng(0).normal(0, 4, plane.pixels.shape)).astype(np.uint8)
    target = registered_ssim(prepare(Plane(noisy, plane.source_shape)), prepare(plane))
    assert target == pytest.approx(textbook_ssim(noisy, plane.pixels), abs=0.015)
    assert target < 0.95


@pytest.mark.parametrize("flip", range(4))
def test_the_target_is_taken_after_registration(people, flip):
    plane = people[flip].plane
    moved = as_plane(perturb.move(np.random.default_rng(flip), perturb.flip(plane.at_source_size(), flip)))
    assert registered_ssim(prepare(moved), prepare(plane)) > 0.9
    assert registered_ssim(prepare(moved), prepare(people[9].plane)) < 0.8


@pytest.mark.parametrize("seed", range(20))
def test_bands_are_even_until_they_run_out(seed):
    rng = np.random.default_rng(seed)
    targets, preferred, count = rng.beta(2, 5, 500) * 1.2 - 0.1, rng.random(500) < 0.2, int(rng.integers(1, 600))
    chosen = sample_evenly(rng, targets, preferred, count)
    assert len(set(chosen)) == min(count, 500)
    taken, offered = (np.bincount(band_of(values), minlength=10) for values in (targets[chosen], targets))
    assert np.all((taken == offered) | (taken >= taken.max() - 1))
    liked, likeable = (
        np.bincount(band_of(t[p]), minlength=10)
        for t, p in ((targets[chosen], preferred[chosen]), (targets, preferred))
    )
    assert np.array_equal(liked, np.minimum(taken, likeable))


def test_deformed_copies_fill_the_upper_bands(pair_sets):
    assert min(pair_sets[0].counts()["pairs_by_band"][7:]) >= 20


def test_no_subject_is_on_both_sides_and_a_synthetic_image_follows_its_source(people):
    mirrored = [image._replace(plane=as_plane(perturb.flip(image.plane.at_source_size(), 1))) for image in people]
    sides = split(people, mirrored, 0.25)
    training, validation = ({image.subject for image in side.reference} for side in sides)
    assert (len(training), len(validation), training & validation) == (9, 3, set())
    for side in sides:
        assert sorted(side.sources) == list(range(len(side.reference)))
    pairs = gather_pairs([measure_families(0, list(plan_families(sides[1], 24, 0)))], 24, 0)
    assert pairs.targets[pairs.synthetic].max() > 0.95 > 0.8 > pairs.targets[pairs.synthetic].min()


def test_too_few_subjects_are_refused(people):
    with pytest.raises(InputError, match="at least 4 subjects, and the reference has 3"):
        split(people[:6], [], 0.25)


def test_a_draw_keeps_the_lowest_ranks_once_each_and_what_is_wanted():
    ranks = np.random.default_rng(0).random(200).round(2).tolist()
    sample = draw((Image(str(n), "", None, rank) for n, rank in enumerate(ranks)), 10, {"7"})
    assert [image.rank for image in sample.images] == sorted(set(ranks))[:10]
    assert list(sample.wanted) == ["7"]


def test_reading_is_capped_and_finds_wanted_ids_inside_shards(reference_folder, tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        shard.add(reference_folder, "scans")
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    cv2.imwrite(str(tmp_path / "blank.png"), np.zeros((64, 64), np.uint8))
    settings, wanted = TrainSettings(max_images=8), {f"shard.tar/scans/p{n}_{2 * n}.png" for n in range(3)}
    with list_store(open_store(tmp_path)) as listing:
        jobs = plan_reads(listing, wanted, settings)
        parts = [read_images(listing.store, settings, **job, isolated=False) for job in jobs]
    images = [image for part in parts for image in unpack_images(part)]
    assert 8 <= len(images) <= 11
    assert wanted <= {image.id for image in images}


def labels_of(tmp_path, *rows):
    (tmp_path / "labels.csv").write_text("\n".join(["synthetic_id,reference_id,category", *rows]))
    return usable_labels(read_labels(tmp_path / "labels.csv"))


def test_thresholds_fall_between_the_labelled_cosines(people, tmp_path):
    def flat(name, level):
        return Image(name, name, Plane(np.full((8, 8), level, np.uint8), (8, 8)), 0)

    def embed(images):  # an image's level is its angle, in degrees
        angles = np.radians([float(image[0, 0]) for image in images])
        return np.stack([np.cos(angles), np.sin(angles)], axis=1)

    reference = Sample([flat("r", 0), flat("s", 170)], {"r": flat("r", 0)})
    synthetic = Sample([], {name: flat(name, level) for name, level in (("a", 5), ("b", 30), ("c", 110))})
    labels = labels_of(tmp_path, "a,r,exact_duplicate", "b,r,near_duplicate", "c,,unrelated", "d,r,partial_copy")
    alpha, beta, figures = CalibrationSet.from_bytes(
        labelled_calibration(labels, reference, synthetic).to_bytes()
    ).thresholds(embed)
    assert alpha == pytest.approx((0.5 + 0.866) / 2, abs=0.015)  # c is 60° from s
    assert beta == pytest.approx((0.866 + 0.996) / 2, abs=0.015)
    assert figures == {"source": "labelled", "pairs": 3, "macro_f1": 1}

    with pytest.raises(InputError, match="row 3: no readable image has the reference_id 'q'"):
        labelled_calibration(labels_of(tmp_path, "a,r,exact", "b,q,near", "c,,unrelated"), reference, synthetic)
    with pytest.raises(InputError, match="no row labelled near_duplicate"):
        labels_of(tmp_path, "a,r,exact", "c,,unrelated")


def test_planted_strangers_meet_only_other_people(people):
    training, validation = split(people, [], 0.25)
    calibration = planted_calibration(training.reference, validation.reference, 96, 0)
    searched = {plane.digest for plane in calibration.planes[: calibration.searched]}
    assert searched == {image.plane.digest for image in training.reference}
    assert np.bincount(calibration.rows[:, 2]).tolist() == [6, 6, 6]
    assert np.array_equal(calibration.rows[:, 1] < 0, calibration.rows[:, 2] == 0)
