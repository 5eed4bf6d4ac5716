"""Which of the reference's names and header values point to one subject."""

import re
from collections.abc import Iterator

import polars as pl

from memscan.stores.identifiers.words import GENERIC, LONG_NUMBER, NO_NAME, is_placeholder, is_small, runs, tokens

SUBJECT, FILE_NAME, FOLDER = "subject", "file name", "folder name"
KNOWN = pl.Schema(dict.fromkeys(("identifier", "kind", "reference_id", "subject", "series"), pl.String))

_ENDINGS = r"(?i)(\.([a-z][a-z0-9]{0,3}|dicom|nifti|parquet|safetensors))*(~\d+)?(#\d+)?$"
_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?")
_HASH = re.compile(r"\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{12,}\b")
_WORDNET_CLASS = re.compile(r"n\d{8}")
_STANDARD_UID = "1 2 840 10008 "
_MOST_SUBJECTS = 3  # a header value that more share is a placeholder
_CLASS_SHARE = 0.05  # of the reference: a word that names more is a class
_MANY_DIGITS = 10  # as in a UID, or in two padded numbers
_PADDED = 6  # digits


def known_identifiers(references: pl.DataFrame) -> pl.DataFrame:
    """KNOWN, from `reference_id`, `entry`, `subject`, `status` and `identifiers`.

    `identifier` is normalized text. One that is only words and small numbers may be a counter: its `series` is then the
    same with # for each number.
    """
    entries = references.unique("entry", keep="first", maintain_order=True)
    count = max(len(entries), 1)
    limit = max(LONG_NUMBER, 2 * count)  # a large reference counts further
    found = (
        _candidates(entries)
        .group_by("kind", "value", maintain_order=True)
        .agg(
            pl.col("reference_id", "subject").first(),
            entries=pl.len(),
            subjects=pl.col("subject").filter(pl.col("subject") != pl.col("entry")).n_unique(),
        )
    )
    rows = (
        (identifier, kind, reference_id, subject, series)
        for kind, value, reference_id, subject, holders, subjects in found.iter_rows()
        for identifier, series in _identifiers(kind, value, holders, holders / count, subjects, limit)
    )
    known = pl.DataFrame(list(rows), schema=KNOWN, orient="row")
    # A name's part that many files have, such as an export's number, is the data set's and not a subject's.
    common = pl.col("kind").is_in([FILE_NAME, FOLDER]) & (pl.len().over("identifier") > max(count // 2, 2))
    return known.filter(~common).unique("identifier", keep="first", maintain_order=True)


def names_in(entries: pl.Expr) -> pl.Expr:
    """Each folder's and file's name, without its endings."""
    return entries.str.split("/").list.eval(pl.element().str.replace(_ENDINGS, ""))


def is_real_name(value: str) -> bool:
    words, numbers = runs(" ".join(tokens(value)))
    named = any(word not in NO_NAME and (len(word) > 2 or not word.isascii()) for word in words)
    return (named or not all(map(is_small, numbers))) and not is_placeholder(value)


def _candidates(entries: pl.DataFrame) -> pl.DataFrame:
    """In the order in which a value's kinds are preferred."""
    own = "reference_id", "subject", "entry"
    images = entries.filter(pl.col("status") != "skipped").with_columns(names=names_in(pl.col("entry")))
    headers = entries.select(*own, "identifiers").explode("identifiers").unnest("identifiers")
    subjects = entries.filter(pl.col("subject") != pl.col("entry")).select(*own, kind=pl.lit(SUBJECT), value="subject")
    files = images.select(*own, kind=pl.lit(FILE_NAME), value=pl.col("names").list.last())
    folders = images.select(*own, kind=pl.lit(FOLDER), value=pl.col("names").list.reverse().list.slice(1)).explode(
        "value"
    )
    return pl.concat([headers, subjects, files, folders]).drop_nulls("value")


def _identifiers(
    kind: str, value: str, holders: int, share: float, subjects: int, limit: int
) -> Iterator[tuple[str, str | None]]:
    """Each form of the value to look for, and its series."""
    text = " ".join(tokens(value))
    in_path = kind in (FILE_NAME, FOLDER)
    if (
        not text
        or subjects > (1 if in_path else _MOST_SUBJECTS)
        or (kind == FOLDER and share > 0.5)
        or is_placeholder(text)
    ):
        return
    words, numbers = runs(text)
    if kind.endswith("UID"):
        repeated = kind == "SOPInstanceUID" and holders > _MOST_SUBJECTS
        if len("".join(numbers)) >= _MANY_DIGITS and not text.startswith(_STANDARD_UID) and not repeated:
            yield text, None
    elif "Name" in kind:
        yield from ((form, None) for form in _forms_of_name(value))
    elif _is_unique(text, numbers, limit, in_path):
        yield text, None
        if in_path and " " in text and len(numbers) < 5:  # `PT12345678_slice3`, and not the parts of a UID
            long = (token for token in text.split() if len(token) > _PADDED)
            yield from ((token, None) for token in long if _is_unique(token, runs(token)[1], limit, in_path))
    elif numbers:
        if _is_numbered_subject(kind, words, numbers, holders, share):
            yield text, re.sub(r"\d+", "#", text) if in_path or kind == SUBJECT else None
    elif not NO_NAME.intersection(words) and len(text) > 3:
        rare = holders <= 2 or share < _CLASS_SHARE
        if (kind == FILE_NAME and len(words) > 1 and holders <= 2) or (kind == SUBJECT and rare) or "ID" in kind:
            yield text, None


def _is_unique(text: str, numbers: list[str], limit: int, in_path: bool) -> bool:
    """Whether it holds a number or a hash that no other set would share by chance."""
    if in_path and _WORDNET_CLASS.fullmatch(text):
        return False
    long = [number for number in numbers if not is_small(number, limit)]
    return any(not (in_path and _DATE.fullmatch(number)) for number in long) or _HASH.search(text) is not None


def _is_numbered_subject(kind: str, words: list[str], numbers: list[str], holders: int, share: float) -> bool:
    """`LIDC-0042` and `p07` are. `17`, `img_12` and `fold_1` are not."""
    digits = len("".join(numbers))
    own_words = [word for word in words if word not in GENERIC]
    if kind not in (FILE_NAME, FOLDER):
        return len("".join(own_words)) + digits > 2 if own_words else not words and digits >= _PADDED
    if kind == FOLDER:
        return bool(own_words) and digits > 2 and (holders == 1 or share < _CLASS_SHARE)
    if not words:
        return holders <= 2 and len(numbers) > 1 and digits >= _MANY_DIGITS
    return holders <= 2 and bool(own_words) and (max(map(len, own_words)) > 1 or digits > 3)


def _forms_of_name(value: str) -> Iterator[str]:
    """`Family^Given^Middle`, in the orders that people write. A family name alone is too often a word."""
    for spelling in value.split("="):  # DICOM's alphabetic, ideographic and phonetic ones
        parts = [" ".join(tokens(part)) for part in re.split(r"[\^,]", spelling)]
        family, given, middle = [*(parts if len(parts) > 1 else parts[0].split(" ", 1)), "", ""][:3]
        if is_real_name(f"{family} {given}") and (given or len(family) > 3 or not family.isascii()):
            orders = ((family, given), (given, family), (given, middle, family))
            yield from dict.fromkeys(" ".join(filter(None, order)) for order in orders)
