"""The scan and the index build, a stage a line."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from memscan.core.progress import Progress
from memscan.core.summary import Summary
from memscan.reference.layout import MODEL, Layout
from memscan.reference.stored import INDEX_FILE, IndexRecord, StoredIndex, open_index
from memscan.reference.subjects import Roster
from memscan.report.tables import Holdout
from memscan.report.write import Results, write_report
from memscan.stages import calibrate, reference, release
from memscan.stages.actors import embedder_pool, sharded_reference
from memscan.stages.cluster import check_visible, ray_session
from memscan.stages.engine import Engine, make_examiner
from memscan.stages.plan import Plan
from memscan.stages.runner import Runner
from memscan.storage.location import Location
from memscan.storage.outputs import Output, work_folders
from memscan.verdict.calibration import Calibration


def run_scan(plan: Plan, output: Output, progress: Progress) -> Summary:
    index_folder, index_work, scan_work = work_folders(
        output.work, f"i{plan.index_fingerprint}", plan.index_fingerprint, plan.fingerprint
    )
    runner = Runner(scan_work, progress)
    with _engine(plan, index_folder, Runner(index_work, progress), output) as engine:
        calibration, holdout = engine.index.record.calibration, Holdout(**engine.index.record.holdout)
        if plan.index and "holdout" in plan.listings:
            calibration, own = calibrate.with_holdout(runner, plan, engine.examiner, calibration)
            holdout = own + holdout if calibration == engine.index.record.calibration else own
        labeller = engine.labeller(calibration)
        labelled = release.scan_release(runner, plan, labeller)
        sensitivity = release.fly_canaries(runner, labeller, labelled)
        search = release.check_search(runner, engine)
    roster = Roster(engine.index.layout.tables)
    results = Results(
        roster, labelled.tables(), holdout, calibration, sensitivity, search, engine.device, engine.index.record.changed
    )
    return write_report(output.folder, plan, results, progress)


def run_index(plan: Plan, output: Output, progress: Progress) -> None:
    [work] = work_folders(output.work, plan.index_fingerprint)
    with _engine(plan, output.folder, Runner(work, progress), output):
        pass


@contextmanager
def _engine(plan: Plan, folder: Location, runner: Runner, output: Output) -> Iterator[Engine]:
    """The reference, ready to be searched: from the plan's index, or else indexed now into `folder`."""
    index = plan.index or (open_index(folder) if (folder / INDEX_FILE).exists() else None)
    weights = index.weights if index else plan.weights.copy_to(folder / MODEL)
    with ray_session():
        check_visible([*plan.locations, output.work, weights.folder])
        with embedder_pool(weights, plan.input_size, plan.settings) as embedders:
            layout = index.layout if index else reference.read_store(runner, plan, "reference", folder)
            with sharded_reference(layout, embedders, plan.settings) as shards:
                if not index:
                    reference.fit(runner, plan, layout, shards, embedders)
                    reference.describe(runner, plan, layout, embedders)
                    same_scan = reference.group_repeats(runner, layout, shards)
                    examiner = make_examiner(plan, layout, shards, embedders, same_scan)
                    calibration, holdout = calibrate.calibrate(runner, plan, examiner)
                    index = StoredIndex(folder, _record(plan, layout, calibration, holdout))
                    index.save()
                examiner = make_examiner(plan, layout, shards, embedders, index.record.calibration.same_scan)
                yield Engine(index, examiner, embedders.device)


def _record(plan: Plan, layout: Layout, calibration: Calibration, holdout: Holdout) -> IndexRecord:
    return IndexRecord(
        fingerprint=plan.index_fingerprint,
        reference=plan.listings["reference"].store.uri,
        listing_hash=plan.listing_hashes["reference"],
        files=plan.reference_files,
        weights_hash=plan.weights_hash,
        card=plan.weights.card,
        settings=plan.index_settings,
        units=layout.units,
        parts=layout.parts,
        calibration=calibration,
        holdout_hash=plan.listing_hashes.get("holdout"),
        holdout=asdict(holdout),
        changed=[
            file for name in ("reference", "holdout") if name in plan.listings for file in plan.listings[name].changed()
        ],
    )
