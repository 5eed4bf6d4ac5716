"""Write a small, valid report from given rows, without running a scan."""

import hashlib
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from memscan.core import schemas
from memscan.core.schemas import FLAGGED, Category
from memscan.core.settings import Settings
from memscan.core.summary import Sources, Summary
from memscan.reference.items import DECODED, decode, to_arrow
from memscan.release.audit import Audit
from memscan.report.identifiers import IdentifierSearch
from memscan.stores import Unit, open_store, read_unit

IDENTITY = dict(zip(schemas.ALIGNMENT_COLUMNS, (1.0, 0.0, 0.0, 0.0, 1.0, 0.0), strict=True))
RECALL = {
    "planted": 100,
    "found": 99,
    "recall": 0.99,
    "low": 0.95,
    "high": 1.0,
    "missed_in_retrieval": 1,
    "missed_in_verification": 0,
}


def write_report(
    out,
    *,
    pairs=(),
    images=(),
    references=(),
    identifiers=(),
    gaps=None,
    reference="",
    synthetic="",
    sizes=(),
    **summary,
):
    """Rows are dicts, and need only their ids: the other columns get values that agree with `pairs`.

    Images that `pairs` names need no row of their own. `gaps` maps a code to its count, and other keywords
    replace fields of the summary. Returns `out`.
    """
    out = Path(out)
    out.mkdir(parents=True, exist_ok=True)
    subjects = {row["reference_id"]: row.get("subject", row["reference_id"]) for row in [*references, *pairs]}
    pairs = [_pair(row, subjects) for row in pairs]
    strongest = {row["synthetic_id"]: row for row in sorted(pairs, key=lambda row: row["score"])}
    copies = Counter((row["reference_id"], row["category"]) for row in pairs)
    images = [_image(row, strongest) for row in _with_named(images, pairs, "synthetic_id")]
    references = [_reference(row, subjects, copies) for row in _with_named(references, pairs, "reference_id")]
    for name, rows, schema in (
        (schemas.PAIRS_FILE, pairs, schemas.PAIRS),
        (schemas.IMAGES_FILE, images, schemas.IMAGES),
        (schemas.REFERENCES_FILE, references, schemas.REFERENCES),
        (schemas.IDENTIFIERS_FILE, list(identifiers), schemas.IDENTIFIERS),
    ):
        pl.DataFrame(rows, schema=schema).write_parquet(out / name)
    sources = Sources(
        reference=str(reference), synthetic=str(synthetic), holdout=None, settings=Settings().model_dump(), sizes=sizes
    )
    (out / schemas.SOURCES_FILE).write_text(sources.model_dump_json())
    (out / schemas.SUMMARY_FILE).write_text(
        make_summary(pairs, images, references, gaps, len(identifiers), **summary).model_dump_json()
    )
    return out


def make_summary(pairs=(), images=(), references=(), gaps=None, identifiers=0, **fields):
    by_category = {category.value: sum(row["category"] == category for row in images) for category in Category}
    copies = Counter(subject for subject, _ in {(row["subject"], row["synthetic_id"]) for row in pairs})
    values = {
        "verdict": "findings" if pairs or identifiers else "inconclusive" if gaps else "no_findings",
        "gaps": [{"code": code, "count": count} for code, count in (gaps or {}).items()],
        "counts": {
            "reference": _side(references),
            "synthetic": _side(images),
            "pairs_searched": 10 * len(images),
            "pairs_flagged": len(pairs),
            "by_category": by_category,
            "share_by_category": {name: n / max(1, sum(by_category.values())) for name, n in by_category.items()},
            "subjects": len({row["subject"] for row in references}),
            "subjects_exposed": len(copies),
            "copies_per_subject": Counter(copies.values()),
            "identifiers": identifiers,
            "matches_cut": sum(row["matches_cut"] for row in images),
        },
        "thresholds": {
            "source": "reference",
            "fixed": [],
            "score": 3.3,
            "agreement": 0.5,
            "deviation": 0.2,
            "region_evidence": 10.0,
        },
        "sensitivity": {category.value: RECALL for category in FLAGGED},
        "false_flags": {
            "budget": 0.001,
            "expected": 0.001 * len(images),
            "seen": len({row["synthetic_id"] for row in pairs}),
            "p_value": 0.0001 if pairs else 1.0,
            "significant": bool(pairs),
            "calibration_subjects": 200,
            "lowest_supported_rate": 0.005,
            "extrapolated": True,
        },
        "scores": {"edges": [0, 1, 2, 3, 4, 5], "release": [90, 9, 1, 0, 5], "unrelated": [180, 18, 2, 0, 0]},
        "search": {"shards": 1, "approximate": False, "recall": None},
        "partial_tested": True,
        "verified": True,
        "timings": {"total": 12.5},
        "provenance": {
            "memscan_version": "0.1.0",
            "finished": datetime(2025, 1, 1, tzinfo=UTC),
            "fingerprint": _hash(repr((images, references))),
            "listing_hashes": {"reference": _hash(repr(references)), "synthetic": _hash(repr(images))},
            "weights_hash": _hash("weights"),
            "settings_hash": _hash("settings"),
            "settings": {"seed": 0},
            "device": "cpu",
            "libraries": {"polars": pl.__version__},
        },
    }
    return Summary.model_validate(values | fields)


def _hash(text):
    return hashlib.sha256(text.encode()).hexdigest()


def _with_named(rows, pairs, column):
    named = dict.fromkeys(row[column] for row in pairs).keys() - {row[column] for row in rows}
    return [*rows, *({column: name} for name in sorted(named))]


def _item(image_id):
    entry = image_id.partition("#")[0]
    return {"file": entry, "entry": entry, "sha256": _hash(entry), "status": "scored"}


def _pair(row, subjects):
    return {
        "subject": subjects[row["reference_id"]],
        "category": Category.EXACT.value,
        "score": 30.0,
        "embedding_similarity": 0.9,
        "agreement": 0.98,
        "mirrored": False,
        "inverted": False,
        "rotation_degrees": 0.0,
        "zoom": 1.0,
        **IDENTITY,
        **row,
    }


def _image(row, strongest):
    best = strongest.get(row["synthetic_id"], {"category": Category.UNRELATED.value, "score": 0.5})
    if row.get("status", "scored") != "scored":
        best = {}
    return {
        **_item(row["synthetic_id"]),
        **{column: best.get(column) for column in ("category", "reference_id", "score")},
        **dict.fromkeys(("matches_cut", "foreign", "in_holdout", "changed"), False),
        **row,
    }


def _reference(row, subjects, copies):
    name = row["reference_id"]
    return {
        "subject": subjects[name],
        **_item(name),
        **{category.value: copies[name, category.value] for category in FLAGGED},
        "in_holdout": False,
        "changed": False,
        **row,
    }


def _side(rows):
    return {
        "files": len({row["entry"] for row in rows}),
        "images": len(rows),
        "by_status": Counter(row["status"] for row in rows),
    }


def _read(store, **options):
    store = open_store(store)
    return list(read_unit(store, Unit(0, list(store.files())), **options))


def _rows(decoded, side, schema):
    kept = (name for name in schema if name in DECODED and name != "subject")
    return decoded.select(pl.col("id").alias(f"{side}_id"), *kept).to_dicts()


def report_on(out, reference, synthetic, pairs=(), images=None, copies_of=None, **others):
    """A report on two stores, as if a scan had flagged `pairs`, and every image that is the picture `copies_of`.

    `images` maps an id to columns that differ.
    """
    real = _read(reference)
    sizes = sorted({item.pixels.shape[:2] for item in real if item.pixels is not None})
    items = _read(synthetic, **Settings().release_options(sizes))
    copies = (item.id for item in items if copies_of is not None and np.array_equal(item.pixels, copies_of))
    pairs = [*pairs, *({"synthetic_id": name, "reference_id": real[0].id} for name in copies)]
    real, release = (pl.DataFrame(to_arrow([decode(item)[0] for item in side], DECODED)) for side in (real, items))
    search = IdentifierSearch([real])
    search.add(release)
    rows = [row | (images or {}).get(row["synthetic_id"], {}) for row in _rows(release, "synthetic", schemas.IMAGES)]
    rows = [
        row | {"foreign_group": item.look if row.get("foreign") else None}
        for row, item in zip(rows, items, strict=True)
    ]
    tables = {"references": _rows(real, "reference", schemas.REFERENCES), "identifiers": search.hits().to_dicts()}
    return write_report(
        out, pairs=pairs, images=rows, **tables, reference=reference, synthetic=synthetic, sizes=sizes, **others
    )


def write_decisions(file, report, findings=(), gaps=(), decision="dismissed"):
    """Decide the findings of the synthetic ids in `findings`, and accept the gaps whose codes are in `gaps`."""
    audit = Audit(report)
    keys = audit.findings.filter(pl.col("synthetic_id").is_in(list(findings)))["key"]
    rows = [(decision, key) for key in keys] + [("accepted", gap.key) for gap in audit.gaps if gap.gap.code in gaps]
    file.write_text("decision,key,reason,reviewer\n" + "".join(f"{word},{key},a reason,QA\n" for word, key in rows))
    return file
