import hashlib
from itertools import permutations

import numpy as np
import pytest

from memscan.core.errors import InputError
from memscan.release import check, export
from memscan.release.audit import Audit
from memscan.release.decisions import Decision, read_decisions
from support.files import npy, picture, png, write
from support.reports import report_on

FINDING = f"finding:{'a' * 64}#3:{'b' * 64}"
GAP = f"gap:few_subjects:4:{'c' * 64}"
IMAGE = f"image:{'d' * 64}"
HEADER = "decision,reason,reviewer,time,key,format_version\n"
HEADER_2 = "decision,reason,reviewer,key,format_version,id,withdrawn_by\r\n"


def read(folder, text):
    (folder / "decisions.csv").write_bytes(text.encode())
    return read_decisions(folder / "decisions.csv")


@pytest.mark.parametrize(
    "text",
    [
        f'{HEADER}dismissed,"\'=1+1, é",QA,2/1/25,{FINDING},1\n,,,,{GAP},1\n',
        f"\ufeffKey;Decision;Reason;Reviewer;Time;Notes\r\n{FINDING}; Dismissed ;'=1+1, é;QA;2/1/25;x\r\n;;;;;\r\n",
        f"Review\n\n{HEADER.replace(',', chr(9))}DISMISSED\t=1+1, é\tQA\t2/1/25\t{FINDING}\t1,0\n",
    ],
)
def test_a_spreadsheet_may_save_it(tmp_path, text):
    assert read(tmp_path, text).rows == [Decision(FINDING, "dismissed-by-qa", "dismissed", "=1+1, é", "QA", "2/1/25")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (f"dismised,why,QA,,{FINDING},1", "row 2: 'dismised' is no decision"),
        (f"not dismissed,why,QA,,{FINDING},1", "no decision on this finding"),
        (f"accepted,why,QA,,{FINDING},1", "no decision on this finding"),
        (f"dismissed,why,QA,,{GAP},1", "no decision on this gap"),
        (f"dismissed, ,QA,,{FINDING},1", "without a reason"),
        (f"accepted,why,,,{GAP},1", "without a reviewer"),
        (f"confirmed,why,QA,,{FINDING[:-1]},1", "key is missing or was altered"),
        (f"dismissed,why,QA,,{FINDING},3", "format_version"),
        (f"dismissed,why,QA,,{IMAGE},2", "write withheld or nothing"),
    ],
)
def test_doubt_is_an_error(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, HEADER + rows)


def test_files_of_either_version_may_be_joined_however_they_were_saved(tmp_path):
    files = [
        f"\ufeff{HEADER}dismissed,why,QA,,{FINDING},1\n,,,,{GAP},1\n",
        f'\ufeff{HEADER_2}"","","","{FINDING}","2","",""\r\n"accepted","why","Legal","{GAP}","2","accepted-1",""\r\n',
        f"Key;Reviewer;Reason;Decision\n{IMAGE};Ann;;withheld\n",
    ]
    for order in permutations(files):
        decisions = read(tmp_path, "".join(order))
        assert (decisions.allowed, decisions.objected) == ({FINDING, GAP}, {IMAGE})
    with pytest.raises(InputError, match="row 9: 'no'"):
        read(tmp_path, "".join(files) + f"{IMAGE};Ann;;no\n")


@pytest.mark.parametrize(
    ("rows", "ships", "standing"),
    [
        (["dismissed,Ann,dismissed-1", "confirmed,Bob,confirmed-2"], False, 2),
        (["dismissed,Ann,", "confirmed,Bob,"], False, 2),
        (["dismissed,Ann,dismissed-1", "dismissed,Ann,dismissed-1", "dismissed,Bob,dismissed-2"], True, 2),
        (["dismissed,Ann,dismissed-1", "withdrawn,Ann,dismissed-1"], False, 0),
        (["dismissed,Ann,", "withdrawn,Ann,dismissed-by-ann"], False, 0),
        (["dismissed,Ann,dismissed-1", ",Ann,dismissed-1"], False, 0),
        (["withdrawn,Ann,dismissed-1", "dismissed,Ann,dismissed-2"], True, 1),
        (["confirmed,Ann,confirmed-1", "withdrawn,Ann,confirmed-1", "dismissed,Bob,dismissed-2"], True, 1),
        # Neither emptying an objection's cell nor typing over it removes it from its author's file.
        (["confirmed,Ann,confirmed-1", ",Ann,confirmed-1", "dismissed,Bob,"], False, 2),
        (["confirmed,Ann,confirmed-1", "dismissed,Bob,confirmed-1"], False, 2),
        (["withdrawn,Ann,dismissed-1", "confirmed,Bob,dismissed-1", "dismissed,Eve,"], False, 2),
    ],
)
def test_rows_add_up_the_same_in_any_order(tmp_path, rows, ships, standing):
    for order in permutations(rows):
        decisions = read(tmp_path, "key,reason,decision,reviewer,id\n" + "".join(f"{FINDING},why,{r}\n" for r in order))
        assert (FINDING in decisions.allowed, len(decisions.standing.get(FINDING, ()))) == (ships, standing)


def test_nothing_ships_that_somebody_objected_to(tmp_path):
    names = ["disputed.png", "withheld.png", "confirmed-before.png", "dismissed.png", "fine.png"]
    files = {name: png(picture(seed)) for seed, name in enumerate(names)}
    files |= {"twin.png": files["withheld.png"], "volume.npy": npy(np.stack([picture(7), picture(8)]))}
    stores = write(tmp_path / "real", {"a.png": png(picture(9))}), write(tmp_path / "synthetic", files)
    pairs = [{"synthetic_id": name, "reference_id": "a.png"} for name in ("disputed.png", "dismissed.png")]
    report = report_on(tmp_path / "report", *stores, pairs)
    sha = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    disputed, dismissed = Audit(report).findings["key"]
    rows = [
        ("dismissed", disputed),
        ("confirmed", disputed),
        ("dismissed", dismissed),
        ("withheld", f"image:{sha['withheld.png']}"),
        ("withheld", f"image:{sha['volume.npy']}#1"),
        ("confirmed", f"finding:{sha['confirmed-before.png']}:{'b' * 64}"),
        ("withheld", IMAGE),
    ]
    file = tmp_path / "decisions.csv"
    file.write_text("decision,key,reason,reviewer\n" + "".join(f"{word},{key},why,QA\n" for word, key in rows))
    exported = export(report, tmp_path / "release", file)
    assert set(exported.location.names()) == {"dismissed.png", "fine.png", "memscan-manifest.json"}
    assert (exported.left_out, exported.unused_decisions) == ({"flagged": 1, "withheld by a reviewer": 4}, 1)
    assert check(report, exported.location, file).passed
    for release in (None, stores[1]):
        judgement = check(report, release, file)
        assert (judgement.outcome, set(judgement.flagged)) == (3, files.keys() - {"dismissed.png", "fine.png"})


def test_another_table_is_refused(tmp_path):
    with pytest.raises(InputError, match="no column is named"):
        read(tmp_path, "synthetic_id,decision\na.png,dismissed\n")
