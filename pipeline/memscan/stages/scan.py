"""The scan and the index build, a stage a line."""

from collections.abc import Iterator
from contextlib import contextmanager

from memscan.core.progress import Progress
from memscan.core.summary import Summary
from memscan.reference.layout import MODEL
from memscan.reference.opening import open_context, population
from memscan.reference.stored import INDEX_FILE, StoredIndex, open_index
from memscan.report.write import write_report
from memscan.search.sharded import ShardedIndex
from memscan.stages import indexing
from memscan.stages.cluster import check_visible, ray_session
from memscan.stages.execution import Runner
from memscan.stages.measuring import fit_to_release, measure
from memscan.stages.plan import Plan
from memscan.stages.resources import count_gpus, device_of
from memscan.stages.shards import running_shards
from memscan.storage.location import Location
from memscan.storage.outputs import Output, work_folders
from memscan.verdict.findings import Findings


def run_scan(plan: Plan, output: Output, progress: Progress) -> Summary:
    fingerprints = f"i{plan.index_fingerprint}", plan.index_fingerprint, plan.fingerprint
    index_folder, index_work, scan_work = work_folders(output.work, *fingerprints)
    runner = Runner(scan_work, progress)
    with ray_session(), _indexed(plan, index_folder, Runner(index_work, progress), output) as (index, shards):
        context, controls = fit_to_release(runner, plan, open_context(index, shards, plan.settings))
        measured = measure(runner, plan, index, context, controls)  # decode, describe, retrieve, verify, write
        record = plan.scan_record(index, shards["reference"], device_of(plan.settings))
    findings = Findings(measured.release, measured.controls(), population(context), plan.settings, index.record.card)
    return write_report(output.folder, record, findings, progress)


def run_index(plan: Plan, output: Output, progress: Progress) -> None:
    [work] = work_folders(output.work, plan.index_fingerprint)
    with ray_session(), _indexed(plan, output.folder, Runner(work, progress), output):
        pass


@contextmanager
def _indexed(
    plan: Plan, folder: Location, runner: Runner, output: Output
) -> Iterator[tuple[StoredIndex, dict[str, ShardedIndex]]]:
    """The real images with their shards running: from the plan's index, or else indexed now into `folder`."""
    index = plan.ready_index or (open_index(folder) if (folder / INDEX_FILE).exists() else None)
    weights = index.weights if index else plan.weights.copy_to(folder / MODEL)
    count_gpus(plan.settings)  # so that missing ones are refused before any work
    check_visible([*plan.locations, output.work, weights.folder])
    layouts = index.layouts if index else indexing.decode_real_images(runner, plan, folder)
    with running_shards(layouts, plan.settings) as shards:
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
