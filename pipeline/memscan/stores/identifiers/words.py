"""Text as tokens, and the tokens that point to nobody."""

import hashlib
import re
import unicodedata
from urllib.parse import unquote

from memscan.stores import ids
from memscan.stores.items import PATH, Text

LONG_NUMBER = 10**5  # a number from here on is no counter, label or size

# A decimal number is one token, so that the digits of 0.12345678 are nobody's number. A UID's parts are several.
_TOKEN = re.compile(r"(?<![\d.])\d++\.(?!0++(?!\d))\d++(?!\.\d|[a-df-z])|[^\W_]+")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_RUNS = re.compile(r"\d+|[^\W\d_]+")
_PLACEHOLDER = re.compile(
    r"0*|x+|anon(ymous|ymi[sz]ed|ym)?|unknown|none|null|na|nan|no(id|name)|removed|redacted|deidentified|dummy|test"
    r"|(patient|subject)?(id)?"
)
# Words that files and classes are named with, whoever is in them.
_GENERIC = """
    im img imgs image images pic picture photo file files frame frames slice slices scan scans series study view
    sample samples shard part batch seed step epoch tile patch crop copy data dataset set output out input result
    train training test testing val valid validation fold split class label labels mask masks seg segmentation
    real fake synthetic synth generated original raw processed resized release reference ref path bytes text caption
    png jpg jpeg tif tiff bmp gif webp dcm dicom ima nii nifti npy npz gz tar zip parquet json csv txt
    ct mr mri pet us xr cr dx xray ray cxr oct flair dwi adc anat func axial coronal sagittal frontal lateral left right
    brain head chest lung lungs heart liver kidney breast knee abdomen skin eye fundus retina spine
    normal abnormal healthy control positive negative benign malignant other no not finding findings yes male female
    tumor tumour cancer lesion nodule mass stroke glioma meningioma pituitary melanoma nevus fracture covid
    pneumonia viral bacterial tuberculosis effusion pleural edema atelectasis cardiomegaly consolidation opacity
    pneumothorax infiltration emphysema fibrosis thickening hernia mild moderate severe
"""
_STAND_INS = """
    anon anonymous anonymized anonymised unknown none null removed redacted deidentified dummy phantom noname
    patient subject name first last firstname lastname given family id
"""
GENERIC = frozenset(_GENERIC.split())
NO_NAME = GENERIC | frozenset(_STAND_INS.split())


def tokens(text: str) -> list[str]:
    """Runs of letters and digits, in one letter case."""
    return _TOKEN.findall(text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold())


def normalized(text: str) -> str:
    """The tokens with single spaces between them, and again without any escapes of JSON or of a URL."""
    if "\\" in text or "%" in text:
        plain = unquote(_ESCAPE.sub(lambda code: chr(int(code[1], 16)) if code[1] else " ", text))
        text = text if plain == text else f"{text}\n{plain}"
    return " ".join(tokens(text))


def path_of(entry: str) -> Text:
    return Text(PATH, ids.without_number(entry))


def digest_of(text: Text) -> int:
    """Small enough for a column of whole numbers."""
    return int.from_bytes(hashlib.sha256(f"{text.place}: {text.text}".encode()).digest()[:7])


def runs(value: str) -> tuple[list[str], list[str]]:
    """The runs of letters and those of digits."""
    found = _RUNS.findall(value)
    return [run for run in found if not run.isdecimal()], [run for run in found if run.isdecimal()]


def is_placeholder(value: str) -> bool:
    return _PLACEHOLDER.fullmatch(re.sub(r"[\W_]", "", value).lower()) is not None


def is_plain(value: str) -> bool:
    """Whether normalized text is made of generic words, single letters and small numbers alone."""
    words, numbers = runs(value)
    return all(len(word) == 1 or word in GENERIC for word in words) and all(map(is_small, numbers))


def is_small(number: str, limit: int = LONG_NUMBER) -> bool:
    digits = number.lstrip("0") or "0"
    return len(digits) <= len(str(limit)) and int(digits) < limit
