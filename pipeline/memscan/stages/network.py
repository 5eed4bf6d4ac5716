"""The two actor pools that run the network: one for the reference, and one for all that is measured against it."""

from functools import cached_property

import pyarrow as pa
import ray

from memscan.embedding.describe import Describer
from memscan.embedding.weights import Weights
from memscan.stages import columns
from memscan.stages.execution import tune_worker


class _Network:
    def __init__(self, weights: Weights, input_size: int, device: str) -> None:
        tune_worker()
        from memscan.embedding.encoder import Encoder  # torch is imported only in these actors

        self.weights, self.input_size, self.device, self._load = weights, input_size, device, Encoder

    @cached_property
    def encoder(self):  # type: ignore[no-untyped-def]
        """Loaded by the first batch: of an error in `__init__`, Ray would only say that the actor died."""
        return self._load(self.weights, self.input_size, self.device)


class Embed(_Network):
    """`inputs`, the thumbnails of a part, to their `features`."""

    def __call__(self, parts: pa.Table) -> pa.Table:
        inputs = columns.arrays(parts, "inputs", (-1, self.input_size, self.input_size))
        features = [self.encoder.features(each).ravel() if len(each) else columns.NO_FLOATS for each in inputs]
        return columns.add(parts.drop_columns("inputs"), {"features": features})


class Describe(_Network):
    """Adds each plane's descriptors."""

    def __init__(self, weights: Weights, input_size: int, device: str, context: ray.ObjectRef) -> None:
        super().__init__(weights, input_size, device)
        self.context = ray.get(context)

    @cached_property
    def describer(self) -> Describer:
        return Describer(self.encoder.features, self.input_size, self.context.heads, self.device)

    def __call__(self, block: pa.Table) -> pa.Table:
        def describe(batch: pa.Table) -> pa.Table:
            return columns.add(batch, self.describer([plane.pixels for plane in columns.planes(batch)]))

        return columns.map_planes(block, describe, self.context.settings.batch_size)
