"""Which values identify a subject, and where they are found."""

import random

import polars as pl
import pytest

from memscan.stores.identifiers.known import KNOWN, known_identifiers
from memscan.stores.identifiers.matching import Matcher
from memscan.stores.identifiers.words import normalized

HEADER = pl.List(pl.Struct({"kind": pl.String, "value": pl.String}))


def hits(entry, texts, subject=None, names=(), **header):
    """The texts that identify one entry of a reference, which has 60 others in two classes."""
    others = [(f"ChestSet-20190704/{('cat', 'dog')[n % 2]}/{n}.png", ("cats", "dogs")[n % 2], []) for n in range(60)]
    own = entry, subject or entry, [{"kind": kind, "value": value} for kind, value in header.items()]
    table = pl.DataFrame(
        [own, *others], {"entry": pl.String, "subject": pl.String, "identifiers": HEADER}, orient="row"
    )
    matcher = Matcher(known_identifiers(table.with_columns(reference_id="entry", status=pl.lit("scored"))))
    matcher.note_names(pl.Series(names, dtype=pl.String))
    found = matcher.find(pl.DataFrame({"place": texts, "text": list(map(normalized, texts))}))
    return set(matcher.without_counters(found, "place")["place"])


@pytest.mark.parametrize(
    ("entry", "others", "found", "not_found"),
    [
        (
            "a/PT12345678.png",
            {},
            ["pt12345678_synth.png", '"x\\nPT12345678"', "a%2FPT12345678"],
            ["PT123456789", "xPT12345678"],
        ),
        ("PT12345678_slice3.nii.gz", {}, ["from PT12345678"], ["slice3"]),
        (
            "12345678/1.dcm",
            {},
            ["a,12345678,b", "12345678.0", "12345678.png"],
            ["loss 0.12345678", "12345678.25", "1.dcm"],
        ),
        ("LIDC-IDRI-0042.png", {}, ["lidc_idri_0042"], ["LIDC-IDRI-0043", "0042"]),
        ("00000013_005.png", {}, ["00000013_005.png"], ["00000013", "005"]),
        ("maria_keller.png", {}, ["Maria Keller"], ["maria"]),
        ("a.png", {"subject": "p07"}, ["P07_x.png"], ["p070", "a.png"]),
        ("a.dcm", {"PatientName": "Müller^Anna^B"}, ["MÜLLER, Anna", "anna_müller", "Anna M\\u00fcller"], ["Anna"]),
        ("a.dcm", {"PatientID": "AB-17", "AccessionNumber": "7700123"}, ["ab 17", "acc:7700123"], ["17"]),
        ("a.dcm", {"StudyInstanceUID": "2.25.123456789"}, ["2.25.123456789.dcm"], ["2.25.1234567890", "2.25"]),
        ("x/0001.png", {}, [], ["0001.png"]),
        ("img_12.png", {}, [], ["img_12"]),
        ("pleural_effusion.png", {}, [], ["Pleural Effusion", "cats", "cat", "ChestSet-20190704"]),
        ("a.dcm", {"PatientID": "ANONYMOUS", "PatientName": "Test^Patient"}, [], ["anonymous", "Test^Patient"]),
        (
            "a.dcm",
            {"PatientID": "17", "SeriesInstanceUID": "1.2.840.10008.5.1.4.1.1.7"},
            [],
            ["17", "1.2.840.10008.5.1.4.1.1.7"],
        ),
    ],
)
def test_what_identifies_a_subject(entry, others, found, not_found):
    assert hits(entry, [*found, *not_found], **others) == set(found)


@pytest.mark.parametrize("subject", [None, "case_012"])
def test_a_counter_that_both_sides_use_is_no_hit(subject):
    counter, few = [f"out/case_{n:03}.png" for n in range(20)], ["case_012.png", "case_740.png", "sample_1.png"]
    assert not hits("case_012.png", counter, subject, names=counter)
    assert hits("case_012.png", few, subject, names=few) == {"case_012.png"}


@pytest.mark.parametrize("seed", range(5))
def test_matching_agrees_with_brute_force(seed):
    chance = random.Random(seed)

    def phrases(count, longest):
        return sorted({" ".join(chance.choices("abcde", k=chance.randint(1, longest))) for _ in range(count)})

    known, texts = phrases(40, 5), ["", *phrases(60, 12)]
    matcher = Matcher(pl.DataFrame([{"identifier": phrase} for phrase in known], KNOWN))
    found = matcher.find(pl.DataFrame({"whole": texts, "text": texts}))["whole", "identifier"].rows()
    assert sorted(found) == [(text, phrase) for text in texts for phrase in known if f" {phrase} " in f" {text} "]
