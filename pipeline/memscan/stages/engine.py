"""An index with its actors running."""

from dataclasses import dataclass, replace

import numpy as np

from memscan.embedding.describe import Describer
from memscan.embedding.head import Head
from memscan.embedding.kind import Kind
from memscan.reference.layout import HEADS, PEOPLE, Layout
from memscan.reference.stored import StoredIndex
from memscan.search.reference import Reference
from memscan.stages.actors import EmbedderPool
from memscan.stages.plan import Plan
from memscan.verdict.calibration import Calibration, Yardstick
from memscan.verdict.examine import Examiner
from memscan.verdict.labels import Labeller


@dataclass(frozen=True)
class Engine:
    index: StoredIndex
    examiner: Examiner | None  # None if the reference has no scored image
    device: str

    def labeller(self, calibration: Calibration) -> Labeller | None:
        if not self.examiner:
            return None
        examiner = replace(self.examiner, yardstick=Yardstick.of(calibration, self.examiner.settings))
        return Labeller(examiner, self.index.record.card, calibration.novelty)


def make_describer(plan: Plan, layout: Layout, embedders: EmbedderPool) -> Describer:
    fitted = layout.load(HEADS)

    def arrays(part: str, holder: type) -> list[np.ndarray]:
        return [fitted[f"{part}_{name}"] for name in holder.__annotations__]

    image, region, kind = Head(*arrays("image", Head)), Head(*arrays("region", Head)), Kind(*arrays("kind", Kind))
    return Describer(embedders, plan.input_size, image, region, kind, trained=plan.weights.card is not None)


def make_examiner(
    plan: Plan, layout: Layout, shards: Reference, embedders: EmbedderPool, same_scan: float
) -> Examiner | None:
    if not layout.rows:
        return None
    describer, rows = make_describer(plan, layout, embedders), layout.load(PEOPLE)
    return Examiner(shards, describer, rows["people"], rows["digests"], plan.settings, same_scan, yardstick=None)
