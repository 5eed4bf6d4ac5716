"""Draw what a reviewer needs to see of one synthetic image beside a real one."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from memscan.core.errors import InputError
from memscan.core.schemas import Category, Evidence
from memscan.core.settings import Settings
from memscan.review import pictures
from memscan.similarity.detail import match_detail
from memscan.storage.location import Location
from memscan.verdict.explain import Explanation, explain_pair

PICTURES_FOLDER = "pictures"
LINEUP_SIZE = 3  # other people beside the closest one


@dataclass(eq=False)
class Comparison:
    synthetic: str
    reference: str | None
    others: list[str] = field(default_factory=list)  # real images of other people, the closest first
    pair: dict[str, Any] | None = None  # its row of pairs.parquet, if it was flagged
    layercam: bool = False  # it costs as much as all the other pictures together
    overview: int = 0  # if set, the synthetic image is drawn alone, as it is stored, up to this many pixels long

    # Drawing fills these in.
    view: str = "alone"  # which of the page's layouts fits
    pictures: dict[str, str] = field(default_factory=dict)  # paths inside the site, by role
    changed: list[str] = field(default_factory=list)  # the sides whose file is no longer the audited one
    size: tuple[int, ...] = ()  # of an overview's decoded image: its height and width

    @property
    def by_shape(self) -> bool:
        """No fine detail was found to match, so the eye needs other people to judge by."""
        return self.pair is None or self.pair["evidence"] == Evidence.SHAPE


Job = tuple[Comparison, np.ndarray | None]  # with its synthetic pixels, unless that file has changed


class Drawer:
    """Draws from several threads. A picture that comparisons share is drawn once."""

    def __init__(self, site: Location, reference: Callable[[str], np.ndarray | None], model: Settings | None) -> None:
        self.site, self.reference = site, reference
        self.paths: dict[tuple, str] = {}
        self.numbers, self.naming = count(), threading.Lock()
        self.layercam = None
        if model:
            from memscan.embedding.layercam import LayerCam

            try:
                self.layercam = LayerCam(model)
            except InputError as error:
                raise InputError(f"{error} (--no-layercam needs no model)") from error
        (site / PICTURES_FOLDER).mkdir()

    def draw(self, batch: list[Job]) -> int:
        explained = [(job[0], self._compare(*job)) for job in batch]
        compared = [(one, (shown.reference, shown.synthetic)) for one, shown in explained if shown and one.layercam]
        if self.layercam:
            maps = self.layercam.maps([pair for _, pair in compared])
            for (comparison, pair), pair_maps in zip(compared, maps, strict=True):
                comparison.pictures["layercam"] = self._save(pictures.layercam(pair, pair_maps))
        return len(batch)

    def _compare(self, comparison: Comparison, synthetic: np.ndarray | None) -> Explanation | None:
        """Draw all but LayerCAM. None unless both images can be shown."""
        if comparison.overview and synthetic is not None:
            comparison.pictures["shipped"] = self._save(pictures.overview(synthetic, comparison.overview))
            comparison.size = synthetic.shape[:2]
            return None
        reference = self.reference(comparison.reference) if comparison.reference else None
        if synthetic is None or reference is None:
            self._alone(comparison, "synthetic", comparison.synthetic, synthetic)
            if comparison.reference:
                self._alone(comparison, "reference", comparison.reference, reference)
            return None
        shown = explain_pair(synthetic, reference, comparison.pair)
        aligned = (
            shown.aligned if comparison.pair else pictures.best_fit(shown.synthetic, shown.aligned, shown.reference)
        )
        comparison.pictures = {
            "shipped": self._shared(("synthetic", comparison.synthetic, shown.query.name), shown.synthetic.view),
            "reference": self._shared(("reference", comparison.reference, shown.source.name), shown.reference.view),
            "aligned": self._save(aligned),
        }
        if comparison.by_shape:
            self._lineup(comparison, shown)
        else:
            self._fine_detail(comparison, shown)
        return shown

    def _alone(self, comparison: Comparison, side: str, image: str, pixels: np.ndarray | None) -> None:
        if pixels is None:
            comparison.changed.append(side)
        else:
            comparison.pictures["shipped" if side == "synthetic" else side] = self._plain(side, image, pixels)

    def _fine_detail(self, comparison: Comparison, shown: Explanation) -> None:
        comparison.view, drawn = "whole", comparison.pictures
        drawn["windows"] = self._save(pictures.window_map(shown.reference, shown.window_map, shown.region))
        # Whole, the two images of a partial copy look like two people, and invite a wrong dismissal.
        if comparison.pair and comparison.pair["category"] == Category.PARTIAL and shown.region.any():
            drawn["referenceRegion"] = self._save(pictures.close_up(shown.reference, shown.region))
            drawn["alignedRegion"] = self._save(pictures.close_up(shown.aligned, shown.region))
        if comparison.others and (stranger := self.reference(comparison.others[0])) is not None:
            drawn["other0"] = self._plain("reference", comparison.others[0], stranger)

    def _lineup(self, comparison: Comparison, shown: Explanation) -> None:
        """Beside a blurry image, any sharp one looks like a stranger's. So every real image is blurred to match."""
        comparison.view, drawn = "lineup", comparison.pictures
        if not np.array_equal(blurred := match_detail(shown.reference, shown.synthetic), shown.reference):
            drawn |= {"sharp": drawn["reference"], "reference": self._save(blurred)}
        for number, other in enumerate(comparison.others):
            if (pixels := self.reference(other)) is not None:
                drawn[f"other{number}"] = self._save(match_detail(pictures.plain(pixels), shown.synthetic))

    def _plain(self, side: str, image: str, pixels: np.ndarray) -> str:
        return self._shared((side, image, "grey"), lambda: pictures.plain(pixels))

    def _shared(self, name: tuple, draw: Callable[[], np.ndarray]) -> str:
        with self.naming:
            if name in self.paths:
                return self.paths[name]
            path = self.paths[name] = f"{PICTURES_FOLDER}/{next(self.numbers)}.png"
        return self._write(path, draw())

    def _save(self, picture: np.ndarray) -> str:
        return self._write(f"{PICTURES_FOLDER}/{next(self.numbers)}{pictures.ending(picture)}", picture)

    def _write(self, path: str, picture: np.ndarray) -> str:
        place = self.site / path
        # The folder is marked as unfinished until the end, so no picture needs an atomic write and a wait for the disk.
        with place.failing("write"):
            (place.path if place.is_local else place).write_bytes(pictures.encode(picture))
        return path
