"""Formats that may hold pictures and that memscan doesn't open, so that a refusal can name them."""

import re

_BY_CONTENT = {
    "MINC 1 or NetCDF": rb"CDF[\1\2\5]",
    "MATLAB": rb"MATLAB \d\.\d MAT-file",
    "HEIF": rb"....ftyp(?:hei|hev|m[is]f1)",
    "MP4 or QuickTime video": rb"....(?:ftyp|moov|mdat)",
    "AVI video": rb"RIFF....AVI ",
    "Matroska or WebM video": rb"\x1a\x45\xdf\xa3",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "PDF": rb"%PDF",
    "PostScript": rb"%!PS",
    "Photoshop": rb"8BPS\0",
    "OpenEXR": rb"\x76\x2f\x31\x01",
    "Radiance HDR": rb"#\?(?:RADIANCE|RGBE)",
    "Netpbm": rb"P[1-7fF]\s+[#\dW]",
    "FITS": rb"SIMPLE  =",
    "Zeiss CZI": rb"ZISRAWFILE",
    "Nikon ND2": rb"\xda\xce\xbe\x0a",
    "MRC": rb".{208}MAP [\x44\x11]",
    "ECAT": rb"MATRIX7\dv",
    "GIPL": rb".{252}(?:\xef\xff\xe9\xb0|\x2a\xe3\x89\xb8)",
    "VTK": rb"# vtk DataFile|(?:<\?xml[^>]{0,99}>\s*)?<VTKFile",
    "MRtrix": rb"mrtrix image",
    "Python pickle": rb"\x80[\2-\5][\x95c(}\]\x8a]",
    "Arrow": rb"ARROW1",
    "SQLite": rb"SQLite format 3\0",
    "7-Zip": rb"7z\xbc\xaf\x27\x1c",
    "RAR": rb"Rar!\x1a\x07",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
}
_BY_NAME = {  # these begin with no mark of their own
    "Philips PAR/REC": r"\.rec",
    "AFNI": r"\.brik(\.gz)?",
    "TFRecord": r"\.tfrecords?(-\d+-of-\d+)?",
    "LMDB": r"\.mdb",
    "raw values, with no header of the same name beside it": r"\.(z?raw|img)(\.gz|\.bz2)?",
}


def format_of(name: str, data: bytes) -> str | None:
    """`name` is in lower case."""
    by_content = (known for known, start in _BY_CONTENT.items() if re.match(start, data, re.DOTALL))
    by_name = (known for known, ending in _BY_NAME.items() if re.search(rf"{ending}\Z", name))
    return next(by_content, None) or next(by_name, None)
