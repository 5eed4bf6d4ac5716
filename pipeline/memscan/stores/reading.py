"""Read files into Items: each image with its id, status, subject and pixels."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from memscan.core.errors import InputError, MemscanError
from memscan.storage.location import Location
from memscan.stores import batch_rows, detached, ids
from memscan.stores.content.looks import look_of
from memscan.stores.decoders import Decoded, decode
from memscan.stores.decoders.parts import SHEET
from memscan.stores.decoders.pixels import Picture, judge
from memscan.stores.entries import entries
from memscan.stores.entry import Entry, Request, Share
from memscan.stores.identifiers.words import is_placeholder, path_of
from memscan.stores.items import Item, Listed, ReadOptions, Status, SubjectSource, Unit
from memscan.stores.series import FIRST_CUT, cut_series, whole_series
from memscan.stores.sources import UNLISTED, Source, open_sources
from memscan.stores.store import Store

Decoder = Callable[[str, bytes, ReadOptions], Decoded]


def read_unit(store: Store, unit: Unit, **options: Any) -> Iterator[Item]:
    """Every image of a unit, and an Item for each entry that has none. The options are those of ReadOptions."""
    if unit.series:
        yield from _read_cuts(store, unit, options)
    request = Request(ReadOptions(**options), unit.part, Share.unpack(unit.share))
    with _decoder(request.options) as decoder:
        for source in open_sources(store, unit.files):
            for entry in _entries(source, request):
                yield from _items(source, entry, decoder, request.options)


def read_images(store: Store, wanted: Mapping[str, Collection[str]], **options: Any) -> Iterator[Item]:
    """One Item for each wanted id, in the order of each file. An id that is gone is `unreadable` and `changed`.

    The store isn't listed, so a manifest's subjects are absent, and only `sha256` shows a file that was replaced.
    """
    settings = ReadOptions(**options)
    with _decoder(settings) as decoder:
        for source in open_sources(store, [Listed(file, UNLISTED, "") for file in wanted]):
            file = source.listed.file
            missing = set(wanted[file])
            needed = missing | {ids.without_number(image) for image in missing}
            reason = "it is no longer in its file"
            for entry in _entries(source, Request(settings, wanted=_holders(file, needed).__contains__)):
                if entry.id == file and entry.reason:
                    reason = entry.reason
                if entry.id in needed:
                    for item in _items(source, entry, decoder, settings, missing):
                        missing.remove(item.id)
                        yield item
                if not missing:
                    break
            for image in sorted(missing):
                entry_id = ids.without_number(image)
                yield Item(image, file, entry_id, None, Status.UNREADABLE, reason, entry_id, "file", 0, "unknown", True)


def read_image(spec: str | Path, **options: Any) -> Item:
    """One image by path or URI: `a.png`, `scan.nii.gz#57`, `shard.tar/b.png` or `x.parquet#5`."""
    target = Location.of(spec)
    file = _file_holding(target)
    name, rest = ids.escape(file.name), str(target).removeprefix(str(file))
    store, image = Store("file", file, file.parent), name + rest
    item = next(read_images(store, {name: [image]}, **options))
    if item.sha256 is None:
        # No such id: say what is there, and let `#0` stand for a file's only image.
        found = read_unit(store, Unit(0, [Listed(name, UNLISTED, "")]), **options)
        inside = (other for other in found if not rest or other.entry in (image, ids.without_number(image)))
        first = next(inside, None)
        next_entry, count = None, 1
        for other in inside:
            if first and other.entry != first.entry:
                next_entry = other
                break
            count += 1
        if first is None:
            raise InputError(f"{file} holds no {rest.lstrip('/')}")
        if next_entry or count > 1:
            which = "several images" if next_entry else f"{count} images"
            raise InputError(f"{file} holds {which}: name one, such as {file.parent / first.id}")
        if first.status is Status.SCORED and image not in (name, first.id, f"{first.id}#0"):
            raise InputError(f"{file} holds no {rest.lstrip('/')}")
        item = first
    if item.status is not Status.SCORED:
        raise InputError(f"{target} is {item.status}: {item.reason}")
    return item


def entries_in(store: Store, listed: Listed) -> Iterator[Entry]:
    """The entries of a file, without decoding them."""
    for source in open_sources(store, [listed]):
        yield from _entries(source, Request(ReadOptions()))


def read_entries(store: Store, listed: Listed) -> Iterator[tuple[str, bytes]]:
    """The id and raw bytes of each entry of a file. Bytes that can't be had are empty, so they match no hash."""
    return ((entry.id, entry.data or b"") for entry in entries_in(store, listed))


def _read_cuts(store: Store, unit: Unit, options: dict[str, Any]) -> Iterator[Item]:
    wanted = defaultdict(list)
    for member in (member for members in unit.series for member in members):
        wanted[member.file].append(member.entry)
    slices = read_images(store, wanted, **options | {"subject_pattern": None, "all_axes": False})
    for members, items in whole_series(unit.series, slices):
        file, entry, sha256, subject, source = members[0]
        shared = file, entry, sha256, Status.SCORED, None, subject, source
        changed = {item.sha256 for item in items} != {member.sha256 for member in members}
        for number, picture in enumerate(cut_series(items, ReadOptions(**options)), FIRST_CUT):
            if not picture.spare:
                item = Item(f"{entry}#{number}", *shared, 0, "dicom", changed, display=items[0].display)
                _fill(item, picture.resampled(), None)
                yield item


def _file_holding(target: Location) -> Location:
    file = target
    while file.stat() is None:
        shorter = Location(ids.without_number(str(file)))
        if file.is_folder() or file == file.parent:
            raise InputError(f"{target} is a folder, not an image" if file == target else f"{target} doesn't exist")
        file = shorter if shorter != file else file.parent
    return file


def _holders(file: str, needed: Iterable[str]) -> set[str]:
    """The needed entries, and the nested archives and Parquet rows that may hold them."""
    holders = set()
    for entry in needed:
        row = entry.removeprefix(ids.without_number(entry))
        for end in re.finditer(r"[/#]|\Z", entry[len(file) :]):
            holder = entry[: len(file) + end.start()]
            holders |= {holder, holder + row}
    return holders


@contextmanager
def _decoder(options: ReadOptions) -> Iterator[Decoder]:
    if not options.isolated:
        yield decode
        return
    from memscan.stores.isolation import ChildDecoder

    with ChildDecoder() as child:
        yield child.decode


def _entries(source: Source, request: Request) -> Iterator[Entry]:
    file = source.listed.file
    if source.stream is None:
        if request.part == 0:
            yield Entry(file, None, source.problem)
        return
    try:
        yield from entries(file, source.stream, source.size, replace(request, opener=source.opener))
    except OSError as error:
        if not source.changed():
            raise MemscanError(f"can't read {file}: {error}") from error
        if request.part == 0:
            yield Entry(file, None, str(error))


def _items(
    source: Source, entry: Entry, decoder: Decoder, options: ReadOptions, only: Collection[str] | None = None
) -> Iterator[Item]:
    if entry.reason or entry.data is None:
        decoded = Decoded(entry.format, status=entry.status, reason=entry.reason)
    else:
        decoded = decoder(entry.id, entry.data, entry.options(options))
    if entry.problem and options.ships:
        decoded.parts.append(Picture(None, detached.DATA, entry.problem))
    listed_subject = entry.subject or source.listed.subject
    patient = next((value for kind, value in decoded.identifiers if kind == "PatientID"), None)
    subject = _subject(entry.id, entry.id, options.subject_pattern, listed_subject, patient)
    shared = source.listed.file, entry.id, entry.sha256(), decoded.status, decoded.reason, *subject
    changed = source.changed()
    pictures: list[Picture | None] = [*decoded.images, *decoded.parts] if decoded.images else [None, *decoded.parts]
    endings = batch_rows.endings_of(decoded, entry.rows) if entry.rows else None

    def id_of(number: int) -> str:
        if endings:
            return entry.id + endings[number]
        return entry.id if number == 0 and len(decoded.images) <= 1 else f"{entry.id}#{number}"

    first = not (entry.rows and entry.rows.first)
    texts = [path_of(entry.id), *entry.texts, *decoded.texts] if options.ships else []
    for number, picture in enumerate(pictures):
        if only is not None and id_of(number) not in only:
            continue
        # In a reference, a sheet would match any other sheet by its layout, so only its panels are read.
        if picture and picture.part == SHEET and only is None and not options.ships:
            continue
        if picture and picture.spare and only is None:
            continue
        item = Item(id_of(number), *shared, 0, decoded.format, changed, rows=decoded.rows, display=decoded.display)
        if first:
            item.texts, item.identifiers, first = texts, decoded.identifiers, False
        if picture:
            _fill(item, picture.resampled(), None if picture.part_of is None else id_of(picture.part_of))
        if item.pixels is not None and options.ships:
            item.look = look_of(item.pixels)
        if picture and options.subject_pattern is not None:
            named = item.id if number < len(decoded.images) else item.part_of or entry.id
            item.subject, item.subject_source = _subject(named, entry.id, options.subject_pattern)
            if item.subject_source != "pattern":
                raise InputError(f"the subject pattern '{options.subject_pattern}' finds no subject in {named}")
        yield item


def _fill(item: Item, picture: Picture, part_of: str | None) -> None:
    item.frames, item.extra_view, item.accounted_for = picture.frames, picture.extra_view, picture.accounted_for
    item.part, item.part_of, item.box = picture.part, part_of, picture.box
    item.row, item.rows, item.placement = picture.row, picture.rows or item.rows, picture.placement
    item.series, item.instance = picture.series, picture.instance
    unread = Status.UNREADABLE, picture.problem, None
    item.status, item.reason, item.pixels = unread if picture.pixels is None else judge(picture.pixels)


def _subject(
    image: str, entry: str, pattern: str | None, listed: str | None = None, patient: str | None = None
) -> tuple[str, SubjectSource]:
    if pattern is not None and (found := re.search(pattern, image)) and found[1]:
        return found[1], "pattern"
    if listed:
        return listed, "manifest"
    if patient and not is_placeholder(patient):
        return patient, "dicom"
    return entry, "file"
