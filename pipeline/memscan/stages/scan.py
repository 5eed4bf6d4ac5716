"""The scan and the index build, a stage a line."""

from collections.abc import Iterator
from contextlib import contextmanager

from memscan.core.progress import Progress
from memscan.core.summary import Summary
from memscan.reference.layout import MODEL
from memscan.reference.opening import open_context, population
from memscan.reference.stored import INDEX_FILE, StoredIndex, open_index
from memscan.reference.volumes import ReleaseTables
from memscan.report.write import write_report
from memscan.search.sharded import ShardedIndex
from memscan.similarity.tiles import USUAL_CROP
from memscan.stages import indexing
from memscan.stages.capacity import await_workers
from memscan.stages.cluster import check_visible, ray_session
from memscan.stages.execution import Runner
from memscan.stages.measuring import measure
from memscan.stages.plan import Plan
from memscan.stages.resources import device_of
from memscan.stages.sampling import crop_side, fit_to_release, sample_release
from memscan.stages.shards import running_shards
from memscan.storage.location import Location
from memscan.storage.outputs import Output, work_folders
from memscan.stores.series import series_units
from memscan.verdict.findings import Findings


def run_scan(plan: Plan, output: Output, progress: Progress) -> Summary:
    fingerprints = f"i{plan.index_fingerprint}", plan.index_fingerprint, plan.fingerprint
    index_folder, index_work, scan_work = work_folders(output.work, *fingerprints)
    runner = Runner(scan_work, progress)
    with _session(plan, output, progress):
        sample = sample_release(runner, plan)
        crop = crop_side(sample)
        with _indexed(plan, index_folder, Runner(index_work, progress), crop) as (index, shards):
            context, controls = fit_to_release(open_context(index, shards, plan.settings), sample)
            listing = plan.listings["synthetic"]
            # Decode, describe, retrieve, verify and write: the files, then the cuts across any series that they form.
            measured = measure(runner, plan, index, context, controls, listing.units())
            release = ReleaseTables.of(measured.release)
            if cuts := series_units(release.series, listing.unit_count):
                measure(runner, plan, index, context, [], cuts)
            record = plan.scan_record(index, shards["reference"], device_of(plan.settings), crop)
    findings = Findings(release, measured.controls(), population(context), plan.settings, index.record.card)
    return write_report(output.folder, record, findings, progress)


def run_index(plan: Plan, output: Output, progress: Progress) -> None:
    [work] = work_folders(output.work, plan.index_fingerprint)
    with _session(plan, output, progress), _indexed(plan, output.folder, Runner(work, progress), USUAL_CROP):
        pass


@contextmanager
def _session(plan: Plan, output: Output, progress: Progress) -> Iterator[None]:
    """Ray, once it has the workers, and they are known to see the files."""
    with ray_session(output.folder, progress):
        await_workers(plan.settings, progress)
        check_visible([*plan.locations, output.work])
        yield


@contextmanager
def _indexed(
    plan: Plan, folder: Location, runner: Runner, crop: int
) -> Iterator[tuple[StoredIndex, dict[str, ShardedIndex]]]:
    """The real images with their shards running: from the plan's index, or else indexed now into `folder`.

    `crop` is the side, in pixels, of the smallest crop that the release may hold.
    """
    index = plan.ready_index or (open_index(folder) if (folder / INDEX_FILE).exists() else None)
    weights = index.weights if index else plan.weights.copy_to(folder / MODEL)
    layouts = index.layouts if index else indexing.decode_real_images(runner, plan, folder, crop)
    with running_shards(layouts, plan.settings, runner.progress) as shards:
        if not index:
            same_scan = None
            if layouts["reference"].rows:
                samples = indexing.embed(runner, plan, layouts, weights)
                indexing.fit(runner, layouts, samples, weights)
                indexing.describe(runner, layouts)
                same_scan = indexing.group_repeats(runner, layouts, shards)
            index = StoredIndex(folder, plan.index_record(layouts, same_scan))
            index.save()
        yield index, shards
