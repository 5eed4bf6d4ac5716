"""MetaImage: lines of `name = value`, and then the values.

It is parsed here, since its libraries take only a path, open any file that the header names and unpack without limit.
"""

import math
import re

import numpy as np

from memscan.stores.decoders import voxels
from memscan.stores.decoders.arrays import MAX_CHANNELS
from memscan.stores.decoders.pixels import Decoded, RefusedError, check_size
from memscan.stores.items import ReadOptions

_LABEL = "MetaImage"
_LAST_LINE = re.compile(rb"^[ \t]*ElementDataFile[ \t]*=(.*)\n?", re.MULTILINE | re.IGNORECASE)
_FIELD = re.compile(r"^[ \t]*(\w+)[ \t]*=(.*)", re.MULTILINE)
_TYPES = {
    **{"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4", "LONG": "i4"},
    **{"ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4", "DOUBLE": "f8"},
}


def data_file(data: bytes) -> str | None:
    name = _last_line(data)[1].strip().decode(errors="surrogateescape")
    return None if name.upper() == "LOCAL" else name


def decode(kind: str, data: bytes, options: ReadOptions) -> Decoded:
    written, end = data_file(data[: options.header_bytes]), _last_line(data[: options.header_bytes]).end()
    if written and (written.upper().split()[0] == "LIST" or "%" in written):
        raise RefusedError("a MetaImage header whose slices are in separate files, which memscan can't open")
    text, body = voxels.parts_of(_LABEL, data, end, bool(written), options)
    fields = {name.lower(): value.strip() for name, value in _FIELD.findall(text[:end].decode(errors="replace"))}

    def numbers(*names: str, usual: object) -> np.ndarray:
        return np.array(next((fields[name].split() for name in names if name in fields), usual), float)

    def is_set(*names: str, usual: str = "") -> bool:
        return any(fields.get(name, usual).lower().startswith(("t", "1")) for name in names)

    sizes, channels = list(map(int, fields["dimsize"].split())), int(fields.get("elementnumberofchannels", 1))
    check_size(sizes if 0 < channels <= MAX_CHANNELS else [channels, *sizes], options)
    if not is_set("binarydata", usual="True"):
        raise RefusedError("a MetaImage file with its values as text, which memscan can't open")
    order = ">" if is_set("binarydatabyteordermsb", "elementbyteordermsb") else "<"
    dtype = np.dtype(order + _TYPES[fields["elementtype"].upper().removeprefix("MET_").removesuffix("_ARRAY")])
    extras, skip = [voxels.as_text(_LABEL, text)], int(fields.get("headersize", 0))
    if is_set("compresseddata"):
        extras += voxels.around(_LABEL, body, skip := max(skip, 0), len(body))
        body, outside = voxels.unpacked(_LABEL, body[skip:], channels * math.prod(sizes) * dtype.itemsize)
        extras, skip = extras + outside, 0
    array, start = voxels.values_of(_LABEL, body, skip, dtype, [channels, *sizes])
    extras += voxels.around(_LABEL, body, start, array.nbytes)

    directions = numbers("transformmatrix", "rotation", "orientation", usual=np.eye(len(sizes)))
    spacings = numbers("elementspacing", "elementsize", usual=np.ones(len(sizes)))
    steps = dict(enumerate(directions.reshape(len(sizes), -1) * spacings[:, None], 1))
    return Decoded(kind, voxels.pictures_in_space(array, steps, voxels.LPS_TO_RAS, options), extras=extras)


def _last_line(data: bytes) -> re.Match[bytes]:
    if not (found := _LAST_LINE.search(data)):
        raise RefusedError("a MetaImage header that is truncated, or describes no image")
    return found
