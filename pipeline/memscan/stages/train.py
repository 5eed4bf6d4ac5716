"""`memscan train`, a stage a line."""

from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from typing import Any

from memscan.core.errors import InputError
from memscan.core.progress import Progress
from memscan.core.settings import load_settings
from memscan.embedding.card import CARD_FILE, ModelCard
from memscan.embedding.weights import MODEL_FILES, Weights, find_weights
from memscan.evaluation.labels import Labels, read_labels
from memscan.stages.cluster import check_visible, ray_session
from memscan.stages.execution import Runner
from memscan.stages.plan import Where, fingerprint
from memscan.stages.train_workers import plan_workers, run_workers
from memscan.storage.location import Location
from memscan.storage.outputs import claim, keep_apart, work_folders
from memscan.stores import Listing, list_store, open_store
from memscan.training.calibration import labelled_calibration, planted_calibration, usable_labels
from memscan.training.families import Split, plan_families, split
from memscan.training.images import Sample, draw, plan_reads, read_images, unpack_images
from memscan.training.job import Job
from memscan.training.pairs import measure_families
from memscan.training.settings import TrainSettings

_STORES = ("reference", "synthetic")
_FAMILIES_PER_JOB = 48


def train(
    reference: Where,
    out: Where,
    *,
    synthetic: Where | None = None,
    labels: Where | None = None,
    config: Where | None = None,
    progress: bool = False,
    **settings: Any,
) -> ModelCard:
    """Train DeepSSIM++ on `reference`, and write the model to `out`.

    Keywords are TrainSettings, laid over those in the TOML file `config`. If `out` holds the finished model of these
    same inputs and settings, its card is returned; an unfinished run is resumed after its last whole epoch.
    """
    chosen, folder = load_settings(TrainSettings, config, **settings), Location.of(out)
    if labels is not None and synthetic is None:
        raise InputError("labels name synthetic images, so they need a synthetic store")
    named = {"reference": reference, "synthetic": synthetic}
    stores = {name: open_store(spec) for name, spec in named.items() if spec is not None}
    keep_apart(stores | {"output": folder})
    labelled = None if labels is None else usable_labels(read_labels(labels))
    with ExitStack() as stack:
        listings = {
            name: stack.enter_context(list_store(store, chosen.subject_pattern if name == "reference" else None))
            for name, store in stores.items()
        }
        backbone = find_weights(chosen.backbone)
        hashes = {name: listing.hash for name, listing in listings.items()}
        run = fingerprint(version("memscan"), hashes, backbone.hash(), chosen.recipe, labelled and labelled.rows.rows())
        output = stack.enter_context(claim(folder, MODEL_FILES, CARD_FILE, run))
        if not output.finished:
            folder.mkdir(private=True)  # a model can leak the images that it was trained on
            [work] = work_folders(output.work, run)
            runner = Runner(work, Progress(progress))
            with ray_session(folder, runner.progress):
                workers = plan_workers(chosen, runner.progress)
                check_visible([*(store.base for store in stores.values()), output.work])
                job = _prepare(runner, listings, labelled, backbone, chosen, folder, run)
                run_workers(job, workers, runner.progress)
        card = find_weights(chosen.backbone, str(folder)).card
        if not card or card.training.get("fingerprint") != run:
            raise InputError(f"{out} holds a model of other images or settings: choose a new output folder")
        return card


def _prepare(
    runner: Runner,
    listings: dict[str, Listing],
    labels: Labels | None,
    backbone: Weights,
    settings: TrainSettings,
    out: Location,
    run: str,
) -> Job:
    reference, synthetic = (_read(runner, name, listings.get(name), labels, settings) for name in _STORES)
    if "synthetic" in listings and not synthetic.images:
        raise InputError(f"{listings['synthetic'].store.uri} holds no readable image")
    training, validation = split(reference.images, synthetic.images, settings.validation_share)
    if labels:
        calibration = labelled_calibration(labels, reference, synthetic)
    else:
        calibration = planted_calibration(training.reference, validation.reference, settings.pairs, settings.seed)
    (runner.folder / "calibration").write_bytes(calibration.to_bytes())
    return Job(
        settings,
        backbone.copy_to(runner.folder / "backbone"),
        _measure(runner, "training_pairs", training, settings.pairs, settings.seed),
        _measure(runner, "validation_pairs", validation, settings.validation_pairs, settings.seed),
        runner.folder / "calibration",
        runner.folder / "checkpoint.safetensors",
        out,
        notes={
            "fingerprint": run,
            "settings": settings.for_card(),
            "training_images": training.counts(),
            "validation_images": validation.counts(),
        },
    )


def _read(runner: Runner, name: str, listing: Listing | None, labels: Labels | None, settings: TrainSettings) -> Sample:
    if listing is None:
        return Sample([], {})
    if name == "synthetic":
        settings = settings.model_copy(update={"subject_pattern": None})
    wanted: Collection[str] = set(labels.rows[f"{name}_id"].drop_nulls()) if labels else ()
    jobs = plan_reads(listing, wanted, settings)
    results = runner.map(f"read_{name}", partial(read_images, listing.store, settings), jobs, decodes=True)
    return draw((image for file in results for image in unpack_images(file.read_bytes())), settings.max_images, wanted)


def _measure(runner: Runner, stage: str, side: Split, pairs: int, seed: int) -> list[Location]:
    families = list(plan_families(side, pairs, seed))
    jobs = ({"first": first} for first in range(0, len(families), _FAMILIES_PER_JOB))
    return runner.map(stage, lambda first: measure_families(seed, families[first : first + _FAMILIES_PER_JOB]), jobs)
