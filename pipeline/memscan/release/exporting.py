"""Write the part of a release that its audit cleared."""

import hashlib
import io
import posixpath
import re
import shutil
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from memscan.core.errors import InputError, MemscanError
from memscan.release import batches, shards
from memscan.release.audit import SHIPS, Audit, State
from memscan.release.folder import UNFINISHED_FILE, new_folder
from memscan.release.manifest import MANIFEST_FILE, Manifest, Member, ReleasedFile
from memscan.release.signoff import Exported, write_sign_off
from memscan.report.wording import gap_sentence
from memscan.storage.location import Location
from memscan.storage.lock import LOCK_NAME
from memscan.stores import ReadOptions, Store, detached, ids, open_store
from memscan.stores.sources import open_other

_THREADS = 8  # they mostly wait for the disk or for S3
_BATCH = 4096  # files handed to the threads at a time
_CHUNK = 2**20
_OWN_ENDING = re.compile(r"(\.\w+)?(\.(gz|bz2|xz))?")  # of an image that is no other's mask or view


@dataclass(frozen=True)
class _File:
    id: str
    source: Location
    audited: dict[str, str | None]  # sha256 by entry
    left_out: set[str]
    dropped: dict[str, batches.Dropped]  # the rows that go, by entry


def export(
    report: str | Path | Location, to: str | Path | Location, decisions: str | Path | Location | None = None
) -> Exported:
    """Copy each cleared file to `to`, add a manifest, and leave a sign-off record beside the report."""
    audit, target = Audit(report, decisions), Location.of(to)
    if gaps := audit.open_gaps(only_cleared_ships=True):
        raise InputError(
            f"not exported, because no reviewer has accepted the gap {', '.join(gap.code for gap in gaps)}. "
            f"{gap_sentence(gaps[0])} Scan again, or accept it in `memscan review` and pass --decisions"
        )
    store = open_store(audit.report.sources.synthetic)
    dropped = batches.rows_to_drop(audit)
    files = list(_by_name(_shipping(audit, store, dropped), store).items())
    with new_folder(target, audit.report.sources), ThreadPoolExecutor(_THREADS) as pool:
        write = partial(_write, store=store, target=target, options=audit.read_options)
        released: list[ReleasedFile] = []
        for start in range(0, len(files), _BATCH):
            names, batch = zip(*files[start : start + _BATCH], strict=True)
            released += filter(None, pool.map(write, names, batch))
        manifest = Manifest(files=sorted(released, key=lambda file: file.path))
        (target / MANIFEST_FILE).write_bytes(manifest.to_bytes())
        rewritten = _rewritten(released, dropped, audit)
        batches.write_records(audit.report.location, hashlib.sha256(manifest.to_bytes()).hexdigest(), rewritten)
        unaudited = sorted({listed.file for listed in store.files()} - set(audit.entries["file"]))
        return write_sign_off(audit, target, manifest, unaudited)


def _shipping(audit: Audit, store: Store, dropped: dict[str, batches.Dropped]) -> list[_File]:
    """The files with anything to ship. A shard whose own bytes weren't cleared, such as a damaged one, has nothing."""
    audited: dict[str, dict] = defaultdict(dict)
    left_out: dict[str, set] = defaultdict(set)
    staying_out = _with_sidecars(audit, dropped)
    for file, entry, sha256, _ in audit.entries.rows():
        audited[file][entry] = sha256
        if entry in staying_out:
            left_out[file].add(entry)
    # An earlier export's manifest would be out of date.
    stale = set(audit.having(State.SKIPPED)["entry"]) & {MANIFEST_FILE, UNFINISHED_FILE, LOCK_NAME}
    return [
        _File(
            file,
            store.locate(file),
            entries,
            left_out[file],
            {entry: dropped[entry] for entry in entries if entry in dropped},
        )
        for file, entries in audited.items()
        if file not in left_out[file] and file not in stale and len(left_out[file]) < len(entries)
    ]


def _with_sidecars(audit: Audit, dropped: dict[str, batches.Dropped]) -> set[str]:
    """The entries that stay out. `7.json` and `7.mask.png` describe `7.png`, and go where it goes."""
    states = dict(audit.entries["entry", "state"].rows())
    held = {entry for entry, state in states.items() if state not in SHIPS and entry not in dropped}
    held |= {entry for entry, rows in dropped.items() if any(len(gone) == length for length, gone in rows.items())}
    samples = {shards.sample_of(entry) for entry in held if entry == ids.without_number(entry)}
    sidecars = (
        entry
        for entry, state in states.items()
        if (sample := shards.sample_of(entry)) in samples
        and (state == State.SKIPPED or _OWN_ENDING.fullmatch(entry.removeprefix(sample)) is None)
    )
    staying_out = held.union(sidecars)
    data_files = staying_out.intersection(audit.images.filter(reason=detached.REASON)["entry"])
    return staying_out.union(*map(detached.partners, data_files))  # a header is of no use alone


def _rewritten(
    released: list[ReleasedFile], dropped: dict[str, batches.Dropped], audit: Audit
) -> dict[str, batches.Rewritten]:
    """Twins may lose different rows, so each new hash is recorded with the rows that all of them lose."""
    rows: dict[str, batches.Dropped] = {}
    for entry, sha256 in audit.entries.filter(audit.entries["entry"].is_in(list(dropped)))["entry", "sha256"].rows():
        rows[sha256] = {n: gone & rows.get(sha256, {}).get(n, gone) for n, gone in dropped[entry].items()}
    entries: list[Member | ReleasedFile] = [entry for file in released for entry in (file, *(file.members or ()))]
    return {
        entry.sha256: batches.Rewritten(source=source, dropped={n: sorted(gone) for n, gone in rows[source].items()})
        for entry in entries
        if (source := entry.audited_as or "") in rows
    }


def _by_name(files: list[_File], store: Store) -> dict[str, _File]:
    """Files keep their paths. Those that a manifest names outside its folder keep theirs below their common folder."""

    def plain(place: Location) -> str:
        return posixpath.normpath("/" + str(place).removeprefix("s3://").lstrip("/"))

    base = plain(store.base).rstrip("/") + "/"
    paths = [plain(file.source) for file in files]
    outside = [posixpath.dirname(path) for path in paths if not path.startswith(base)]
    common = posixpath.commonpath(outside) if outside else "/"
    named: dict[str, _File] = {}
    for file, path in zip(files, paths, strict=True):
        name = path.removeprefix(base if path.startswith(base) else common).lstrip("/")
        if name in (MANIFEST_FILE, UNFINISHED_FILE, LOCK_NAME):
            raise InputError(f"{file.id!r} has a name that an export needs for itself: rename it and scan again")
        if plain(named.setdefault(name, file).source) != path:
            raise InputError(f"{named[name].id!r} and {file.id!r} would both be exported as {name!r}")
    return named


def _write(name: str, file: _File, store: Store, target: Location, options: ReadOptions) -> ReleasedFile | None:
    try:
        source = file.source.open_read()
    except FileNotFoundError:
        raise InputError(f"{file.id!r} has gone since the scan: restore it, or scan again") from None
    with source, file.source.failing("export"):
        if file.id not in file.audited:
            return _write_shard(name, file, source, target, options)
        audited = file.audited[file.id]
        if file.id.lower().endswith(detached.HEADER_SUFFIXES) and not file.dropped:  # its hash covers its data file too
            entry = next(shards.entries_of(file.id, source, options, partial(open_other, store)))
            if entry.header_bytes and entry.data and entry.sha256() == audited:
                header = io.BytesIO(entry.data[: entry.header_bytes])
                return ReleasedFile(
                    path=ids.escape(name), sha256=_copy(header, target / name, file), audited_as=audited
                )
            source.seek(0)
        if not file.dropped:
            return ReleasedFile(path=ids.escape(name), sha256=_copy(source, target / name, file, audited))
        if hashlib.sha256(data := source.read()).hexdigest() != audited:
            raise _changed(file)
        shorter = io.BytesIO(batches.without_rows(data, file.dropped[file.id], options))
        return ReleasedFile(path=ids.escape(name), sha256=_copy(shorter, target / name, file), audited_as=audited)


def _write_shard(
    name: str, file: _File, source: IO[bytes], target: Location, options: ReadOptions
) -> ReleasedFile | None:
    """Works on a private copy, so that the bytes that were checked are the bytes that ship."""
    with tempfile.TemporaryFile() as original, tempfile.TemporaryFile() as rewritten:
        shutil.copyfileobj(source, original, _CHUNK)
        found = _hashes(file.id, original, options)
        kept = {entry: sha256 for entry, sha256 in file.audited.items() if entry not in file.left_out}
        if found.keys() != file.audited.keys() or not kept.items() <= found.items():
            raise _changed(file)
        shard, edited = original, {}  # the audited sha256 of each new one

        def edit(entry: str, data: bytes) -> bytes:
            shorter = batches.without_rows(data, file.dropped[entry], options)
            edited[hashlib.sha256(shorter).hexdigest()] = kept[entry]
            return shorter

        if file.left_out or file.dropped or shards.carries_loose_data(original):
            changes = shards.Changes(file.left_out, {entry: partial(edit, entry) for entry in file.dropped})
            if not shards.rewrite(file.id, original, rewritten, changes):
                return None
            shard, found = rewritten, _hashes(file.id, rewritten, options)
            if not set(found.values()) <= {*edited, *(kept[entry] for entry in kept.keys() - file.dropped.keys())}:
                raise MemscanError(f"{file.id!r} can't be rewritten without what is left out: unpack it and scan again")
        path = ids.escape(name)
        members = [
            Member(id=path + entry.removeprefix(file.id), sha256=sha256, audited_as=edited.get(sha256))
            for entry, sha256 in found.items()
        ]
        shard.seek(0)
        return ReleasedFile(path=path, sha256=_copy(shard, target / name, file), members=members)


def _hashes(name: str, shard: IO[bytes], options: ReadOptions) -> dict[str, str]:
    return {entry.id: entry.sha256() or "" for entry in shards.entries_of(name, shard, options)}


def _copy(source: IO[bytes], to: Location, file: _File, expected: str | None = None) -> str:
    digest = hashlib.sha256()
    with to.open_write() as out:
        while chunk := source.read(_CHUNK):
            digest.update(chunk)
            out.write(chunk)
        if expected not in (None, digest.hexdigest()):
            raise _changed(file)  # before the block ends, so the file never appears
    return digest.hexdigest()


def _changed(file: _File) -> InputError:
    return InputError(f"{file.id!r} has changed since the scan: restore it, or scan again")
