"""The scan and the index build, a stage a line."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from memscan.core.progress import Progress
from memscan.core.summary import Summary
from memscan.embedding.describe import Describer
from memscan.reference.layout import MODEL
from memscan.reference.opening import open_context, population
from memscan.reference.stored import INDEX_FILE, StoredIndex, open_index
from memscan.report.write import write_report
from memscan.search.sharded import ShardedIndex
from memscan.stages import indexing, release
from memscan.stages.actors import EmbedderPool, embedder_pool, sharded_index
from memscan.stages.cluster import check_visible, ray_session
from memscan.stages.plan import Plan
from memscan.stages.runner import Runner
from memscan.storage.location import Location
from memscan.storage.outputs import Output, work_folders
from memscan.verdict.findings import Findings


def run_scan(plan: Plan, output: Output, progress: Progress) -> Summary:
    index_folder, index_work, scan_work = work_folders(
        output.work, f"i{plan.index_fingerprint}", plan.index_fingerprint, plan.fingerprint
    )
    runner = Runner(scan_work, progress)
    with _indexed(plan, index_folder, Runner(index_work, progress), output) as (index, shards, embedders):
        context = open_context(index, shards, plan.settings)
        real = population(index, context)
        describer = partial(Describer, embedders, plan.input_size, context.heads if context else None, "cpu")  # type: ignore[arg-type]
        measured = release.measure_release(runner, plan, context, describer)
        controls = release.measure_controls(runner, plan, context, describer, real.sharpness)
        search = release.check_search(context, describer)
    with progress.stage("decide"):
        findings = Findings(partial(release.read_tables, measured), controls, real, plan.settings, index.record.card)
    return write_report(output.folder, plan.record(index, search, embedders.device), findings, progress)


def run_index(plan: Plan, output: Output, progress: Progress) -> None:
    [work] = work_folders(output.work, plan.index_fingerprint)
    with _indexed(plan, output.folder, Runner(work, progress), output):
        pass


@contextmanager
def _indexed(
    plan: Plan, folder: Location, runner: Runner, output: Output
) -> Iterator[tuple[StoredIndex, dict[str, ShardedIndex], EmbedderPool]]:
    """The real images, ready to be searched: from the plan's index, or else indexed now into `folder`."""
    index = plan.ready_index or (open_index(folder) if (folder / INDEX_FILE).exists() else None)
    weights = index.weights if index else plan.weights.copy_to(folder / MODEL)
    with ray_session(), ExitStack() as stack:
        check_visible([*plan.locations, output.work, weights.folder])
        embedders = stack.enter_context(embedder_pool(weights, plan.input_size, plan.settings))
        layouts = index.layouts if index else indexing.decode_real_images(runner, plan, folder)
        shards = {
            side: stack.enter_context(sharded_index(each, embedders, plan.settings)) for side, each in layouts.items()
        }
        if not index:
            same_scan = None
            if layouts["reference"].rows:
                indexing.describe(runner, plan, layouts, embedders)
                same_scan = indexing.group_repeats(runner, layouts, shards)
            index = StoredIndex(folder, indexing.index_record(plan, layouts, same_scan))
            index.save()
        yield index, shards, embedders
