"""Small writers of the files that stores hold. Each returns bytes, and `write` puts them in a folder or on S3."""

import gzip
import io
import struct
import tarfile
import zipfile
import zlib

import nibabel
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import tifffile
from PIL import Image
from pydicom import uid

from memscan.storage.location import Location
from memscan.stores.ahead import map_ahead


def picture(seed=0, shape=(40, 48)):
    """Random bytes of any shape, with no symmetry to hide a wrong turn."""
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def write(root, files):
    """Write {name: bytes} under a folder or an S3 prefix, and return `root`."""
    place = Location.of(root)
    if not place.is_local:
        list(map_ahead(lambda name: (place / name).write_bytes(files[name]), files))
        return root
    for name, data in files.items():
        (place / name).path.parent.mkdir(parents=True, exist_ok=True)
        (place / name).path.write_bytes(data)
    return root


def encode(image, format="PNG", **options):
    """An array or a Pillow image, in any format that Pillow writes."""
    stream = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(stream, format, **options)
    return stream.getvalue()


def png(image, **options):
    return encode(image, "PNG", **options)


def animation(frames, format, **options):
    return encode(frames[0], format, save_all=True, append_images=list(map(Image.fromarray, frames[1:])), **options)


def png_claiming(width, height):
    """A tiny PNG whose header claims any size."""
    data = png(picture())
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def tiff(array, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, array, **options)
    return stream.getvalue()


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def nifti(volume, affine=None, compress=False, slope=None):
    """`volume` is x × y × z, or x × y × z × time. The default affine is RAS."""
    data = bytearray(nibabel.Nifti1Image(volume, np.eye(4) if affine is None else affine).to_bytes())
    if slope is not None:
        data[112:120] = struct.pack("=ff", slope, 0)
    return gzip.compress(data, 1, mtime=0) if compress else bytes(data)


def metaimage(volume, data_file="LOCAL", **fields):
    """The header alone, for an x × y × z array of int16."""
    usual = {"ObjectType": "Image", "NDims": volume.ndim, "DimSize": " ".join(map(str, volume.shape))}
    fields = usual | fields | {"ElementType": "MET_SHORT", "ElementDataFile": data_file}
    return "".join(f"{name} = {value}\n" for name, value in fields.items()).encode()


def dicom(pixels, photometric="MONOCHROME2", syntax=uid.ExplicitVRLittleEndian, frames=None, **tags):
    """`pixels` is [frames ×] H × W [× 3] integers, or None. `frames` are its compressed frames, for a JPEG syntax."""
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2.3.4"
    dataset.Modality = "OT"
    if pixels is not None:
        dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize, generate_instance_uid=False)
    if syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = pixels.byteswap().tobytes()
    if frames is not None:
        dataset.PixelData = pydicom.encaps.encapsulate(frames)
        dataset["PixelData"].VR = "OB"
    elif syntax.is_compressed:
        plugin = "pydicom" if syntax == uid.RLELossless else ""  # GDCM, if it is installed, aborts on odd sizes
        dataset.compress(syntax, encoding_plugin=plugin, generate_instance_uid=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.update(tags)
    stream = io.BytesIO()
    pydicom.dcmwrite(stream, dataset, enforce_file_format=True)
    return stream.getvalue()


def _pairs(members):
    return members.items() if isinstance(members, dict) else members


def tar(members, compression=""):
    """`members` is {name: bytes}, or pairs if a name repeats. A string in place of bytes is a link's target."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=f"w:{compression}") as archive:
        for name, data in _pairs(members):
            header = tarfile.TarInfo(name)
            if isinstance(data, str):
                header.type, header.linkname, data = tarfile.SYMTYPE, data, b""
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return stream.getvalue()


def zip_archive(members, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in _pairs(members):
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return stream.getvalue()


def parquet(columns, **options):
    """A table from {column: values}."""
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream, **options)
    return stream.getvalue()


def hugging_face(images, **options):
    """Parquet in the Hugging Face layout, from encoded images."""
    cells = [{"bytes": data, "path": f"{row}.png"} for row, data in enumerate(images)]
    return parquet({"image": cells, "label": list(range(len(cells)))}, **options)
