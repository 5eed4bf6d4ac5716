"""Kinds of store, ids and subjects."""

import hashlib
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memscan.core.errors import InputError
from memscan.storage.location import Location
from memscan.stores import ids, list_store, open_store, tars
from support.files import dicom, hugging_face, npy, parquet, picture, png, tar, write, zip_archive

A, B, C = (png(picture(seed)) for seed in range(3))
STACK = npy(picture(0, (5, 30, 32)))


def hashes(items):
    known = {hashlib.sha256(data).hexdigest(): data for data in (A, B, C)}
    return {id: known.get(item.sha256, item.status) for id, item in items.items()}


def test_importing_is_light():
    heavy = "{'ray', 'torch', 'cv2', 'polars', 'pyarrow', 's3fs', 'pydicom', 'nibabel', 'tifffile', 'PIL'}"
    code = f"import sys, memscan.stores; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_odd_names_are_listed_once_and_read(read_all, tmp_path):
    plain = ["A.PNG", "a/x.png", "b/x.png", "é [1] #2 {a,b}*.png", "50%20.png", "new\nline", "a\\b.png", ".hidden"]
    odd = {"v.npy#1": r"v.npy\x231", "\udcff.png": r"\xff.png", r"\xff.png": r"\x5cxff.png", "\udce9/a": r"\xe9/a"}
    items = read_all(write(tmp_path / "set [1]", dict.fromkeys([*plain, *odd], A) | {"v.npy": STACK}))
    assert set(items) == {*plain, *odd.values(), *(f"v.npy#{n}" for n in range(5))}
    assert all(item.status == "scored" and not item.changed for item in items.values())


@settings(max_examples=300, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(["a", "/", "#", "1", "\\", "x", "23", "ff", "\udcff", "~2"])).map("".join)))
def test_ids_are_unique_and_lead_back(names):
    escaped = [row[0] for row in ids.escape_sorted((name,) for name in sorted(set(names)))]
    assert [ids.unescape(name.encode().decode()) for name in escaped] == sorted(set(names))
    assert all(ids.without_number(name) == name for name in escaped)
    members = ids.MemberNames()
    assert len({members.add(name) for name in names}) == len(names)


def test_links_are_followed_and_nothing_is_dropped(read_all, tmp_path):
    root = write(tmp_path / "store", {"real/a.png": A})
    write(tmp_path / "elsewhere", {"b.png": B})
    links = {"loop": ".", "alias": "real", "far": "../elsewhere", "far/back": root, "broken": "gone", "self": "self"}
    for name, target in (links | {"c.png": "real/a.png"}).items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    items = read_all(root)
    unreadable = dict.fromkeys(["broken", "self", "pipe"], "unreadable")
    assert hashes(items) == {"real/a.png": A, "c.png": A, "far/b.png": B} | unreadable
    assert not any(item.changed for item in items.values())
    assert set(read_all(root / "ali*/*.png")) == {"alias/a.png"}


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read everything")
def test_what_may_not_be_read_is_unreadable(read_all, tmp_path):
    write(tmp_path, {"a.png": A, "b.png": B, "shut/c.png": C})
    for name in ("b.png", "shut"):
        (tmp_path / name).chmod(0)
    items = read_all(tmp_path)
    (tmp_path / "shut").chmod(0o700)
    assert hashes(items) == {"a.png": A, "b.png": "unreadable", "shut": "unreadable"}
    assert not any(item.changed for item in items.values())


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.png", {"a.png"}),
        ("**/*.png", {"a.png", "x/b.png", "x/y/c.png"}),
        ("x/*", {"b.png", "y/c.png"}),
        ("?/**/[c].png", {"x/y/c.png"}),
        ("*.{png,jpg}", {"a.png", "a.jpg"}),
        ("s-{09..11}.tar", {"s-09.tar/a", "s-10.tar/b", "s-11.tar"}),
        ("x/b.png", {"b.png"}),
        ("s-09.tar", {"s-09.tar/a"}),
    ],
)
def test_globs_and_single_files(read_all, tmp_path, pattern, expected):
    write(tmp_path, {"a.png": A, "a.jpg": A, "x/b.png": B, "x/y/c.png": C})
    write(tmp_path, {"s-09.tar": tar({"a": A}), "s-10.tar": tar({"b": B})})
    assert set(read_all(tmp_path / pattern)) == expected


def test_a_store_reopens_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"x/a.png": A, "m.csv": b"path\nx/a.png\n"}))
    stores = [open_store(spec) for spec in ("x", "x/*.png", "m.csv", "x/../x/a.png")]
    monkeypatch.chdir("/")
    for store in stores:
        assert open_store(store.uri) == store == pickle.loads(pickle.dumps(store))
        assert [listed.size for listed in store.files()] == [len(A)]


def test_missing_and_empty_stores(tmp_path):
    for spec, message in [("no", "doesn't exist"), ("no/*", "doesn't exist"), ("*", "no files"), ("", "no files")]:
        with pytest.raises(InputError, match=message):
            list_store(open_store(tmp_path / spec))


def test_globs_overlap_only_with_what_they_could_match(tmp_path):
    real, fake = (open_store(tmp_path / pattern) for pattern in ("real_*", "fake_*"))
    assert not real.overlaps(fake) and not real.overlaps(Location.of(tmp_path / "out"))
    assert real.overlaps(real) and real.overlaps(open_store(tmp_path))
    assert real.overlaps(Location.of(tmp_path / "real_out"))


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_tar_shards(read_one, compression):
    members = [("./a.png", A), ("a.json", b"{}"), ("a.png", B), ("a.png~2", C), ("l", "a.png"), ("m", "/etc/x")]
    members += [("long/" * 40 + "é.png", A)]
    items = read_one(tar(members, compression), "s")
    assert hashes({item.id: item for item in items}) == {
        **{"s/a.png": A, "s/a.json": "skipped", "s/a.png~2": B, "s/a.png~2~2": C},
        **{"s/l": "skipped", "s/m": "unreadable", f"s/{members[-1][0]}": A},
    }


def test_a_tar_hides_nothing_after_its_end_or_a_cut(read_all, tmp_path):
    whole = tar({"a": A, "b": B})
    second = whole.index(b"b\0\0\0\0\0\0\0")
    shards = {"cut": whole[:second], "bad": whole[:second] + b"?" + whole[second + 1 :], "tail": whole + C}
    assert hashes(read_all(write(tmp_path, shards | {"joined": whole + tar({"c": C})}))) == {
        **{"cut/a": A, "cut": "unreadable", "bad/a": A, "bad": "unreadable"},
        **{"tail/a": A, "tail/b": B, "tail": "unreadable", "joined/a": A, "joined/b": B, "joined/c": C},
    }


def test_a_tar_header_of_any_size_is_not_loaded(read_one, monkeypatch):
    data = tar({"a" * 2000: A})
    assert read_one(data)[0].status == "scored"
    monkeypatch.setattr(tars, "MAX_HEADER_BYTES", 1000)
    assert "damaged tar" in read_one(data)[0].reason


def test_zips_nest_and_survive_a_bad_member(read_all, tmp_path):
    damaged = zip_archive({"d/": b"", "d/a": A, "b": B, "in.tar": tar({"c": C})}).replace(B, B[:-1] + b"?")
    deep = A
    for _ in range(4):
        deep = zip_archive({"z": deep})
    assert hashes(read_all(write(tmp_path, {"x": damaged, "y": deep}))) == {
        **{"x/d/a": A, "x/b": "unreadable", "x/in.tar/c": C, "y/z/z/z": "unreadable"}
    }


def test_parquet_layouts(read_all, tmp_path):
    tables = {
        "data/train.parquet": hugging_face([A, None, STACK, B], row_group_size=3),
        "two.parquet": parquet({"patient id": [7], "image": [A], "views": [[B, C]]}),
    }
    items = read_all(write(tmp_path, tables))
    assert hashes(items) == {
        **{"data/train.parquet#0": A, "data/train.parquet#1": "unreadable", "data/train.parquet#3": B},
        **{f"data/train.parquet#2#{n}": "scored" for n in range(5)},
        **{"two.parquet#0": A, "two.parquet/views/0#0": B, "two.parquet/views/1#0": C},
    }
    assert items["data/train.parquet#2#4"].entry == items["data/train.parquet#2#4"].subject == "data/train.parquet#2"
    assert items["two.parquet#0"].subject == "7"
    assert set(read_all(tmp_path / "two.parquet")) == {id for id in items if id.startswith("two")}


@pytest.mark.parametrize("name", ["list.csv", "list.parquet"])
def test_manifests(read_all, tmp_path, name):
    paths = ["./a.png", str(tmp_path / "b.png"), "in\\c.png", "gone.png", "s.tar", "series", "./a.png"]
    subjects = ["007", "", "2", "3", "4", "5", "007"]
    text = "\r\n".join(f"{path};{subject}" for path, subject in zip(paths, subjects, strict=True))
    manifest = f"\ufeffPath;Patient ID\r\n{text}".encode()
    write(tmp_path, {"list.csv": manifest, "list.parquet": parquet({"path": paths, "subject": subjects})})
    write(tmp_path, {"a.png": A, "b.png": B, "in/c.png": C, "s.tar": tar({"a": A}), "series/1": A})
    assert {id: (item.status, item.subject) for id, item in read_all(tmp_path / name).items()} == {
        **{"./a.png": ("scored", "007"), paths[1]: ("scored", paths[1]), "in\\c.png": ("scored", "2")},
        **{"gone.png": ("unreadable", "3"), "s.tar/a": ("scored", "4"), "series/1": ("scored", "5")},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,subject\na,1\na,2", "row 3: a is listed with two subjects"),
        ("path,subject\n,1", "row 2: the path is empty"),
        ("name\nm.csv", r"no column is named 'path', and row 1 \('name'\) is not a path"),
        ("m.csv,P1\nm.csv,P2", "add a header"),
        ("path\nhttps://user:word@example.invalid/a.png", "https:// is not supported"),
    ],
)
def test_bad_manifests(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        list_store(open_store(write(tmp_path, {"m.csv": text.encode()}) / "m.csv"))


@pytest.mark.parametrize(
    "text",
    [
        "gone.png\na 1\nb, c.png\n#d/e.png",
        '\ufeff# fold 1\r\n\r\n"gone.png"\r\n a 1 \r\n"b, c.png",\r\n#d/e.png\r\nTotal: 4 images\r\n',
        "gone.png 0\na 1 12\nb, c.png\t1\n#d/e.png\n4 files",
    ],
)
def test_a_list_of_paths_needs_no_header(read_all, tmp_path, text):
    write(tmp_path, {"train.txt": text.encode(), "a 1": A, "b, c.png": B, "#d/e.png": C})
    assert hashes(read_all(tmp_path / "train.txt")) == {
        "gone.png": "unreadable",
        "a 1": A,
        "b, c.png": B,
        "#d/e.png": C,
    }


def test_a_manifest_from_macos_finds_names_with_accents(read_all, tmp_path):
    write(tmp_path, {"\u00e9.png": A, "train.txt": "e\u0301.png".encode()})
    assert hashes(read_all(tmp_path / "train.txt")) == {"e\u0301.png": A}


def test_placeholders_are_no_subjects_and_totals_no_paths(read_all, tmp_path):
    subjects = {"a": "N/A", "b": "unknown", "c": "#N/A", "d": "-", "e": "Not available", "f": "0", "sum": "Nancy"}
    rows = ["path,subject", "f,?", *map(",".join, subjects.items()), "Subtotal,3", "7,Total", ",TOTAL:"]
    write(tmp_path, dict.fromkeys(subjects, A) | {"list.csv": "\n".join(rows).encode()})
    found = {id: item.subject for id, item in read_all(tmp_path / "list.csv").items()}
    assert found == {id: id for id in "abcde"} | {"f": "0", "sum": "Nancy"}
    write(tmp_path, {"x.parquet": parquet({"image": [A, A], "subject": ["n/a", "0"]})})
    assert [item.subject for item in read_all(tmp_path / "x.parquet").values()] == ["x.parquet#0", "0"]


def test_dicom_subjects(read_all, tmp_path):
    patients = ["P-17", "ANONYMOUS", "000", "", "Unknown", "N/A"]
    write(tmp_path, {f"{n}": dicom(picture(), PatientID=patient) for n, patient in enumerate(patients)})
    subjects = [(item.subject, item.subject_source) for item in read_all(tmp_path).values()]
    assert subjects == [("P-17", "dicom"), *((f"{n}", "file") for n in range(1, 6))]
    assert read_all(tmp_path, subject_pattern="(.)")["0"].subject_source == "pattern"


def test_a_pattern_must_find_every_image_and_nothing_else(read_all, tmp_path):
    pattern = r"(p\d)_"
    strays = {"README": b"Hello", ".DS_Store": b"\0", "DICOMDIR": dicom(None), "x.h5": b"\0"}
    write(tmp_path, {"p1_a.png": A, "s.tar": tar({"p2_a.png": B, "notes.txt": b"Hi"}), **strays})
    items = read_all(tmp_path, subject_pattern=pattern).values()
    assert {item.subject for item in items if item.pixels is not None} == {"p1", "p2"}
    write(tmp_path, {"t.tar": tar({"other.png": A})})
    with pytest.raises(InputError, match=r"no subject in t\.tar/other\.png"):
        read_all(tmp_path, subject_pattern=pattern)
    write(tmp_path, {"other": dicom(np.zeros((30, 30), np.uint8))})
    with pytest.raises(InputError, match="no subject in other"):
        list_store(open_store(tmp_path), pattern)
