import pytest

from memscan.core.errors import InputError
from memscan.release.decisions import Decision, read_decisions

FINDING = f"finding:{'a' * 64}#3:{'b' * 64}"
GAP = f"gap:few_subjects:4:{'c' * 64}"
HEADER = "decision,reason,reviewer,time,key,format_version\n"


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
    assert read(tmp_path, text) == {FINDING: Decision("dismissed", "=1+1, é", "QA", "2/1/25")}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (f"dismised,why,QA,,{FINDING},1", "row 2: 'dismised' is no decision"),
        (f"not dismissed,why,QA,,{FINDING},1", "no decision on a finding"),
        (f"accepted,why,QA,,{FINDING},1", "no decision on a finding"),
        (f"dismissed,why,QA,,{GAP},1", "no decision on a gap"),
        (f"dismissed, ,QA,,{FINDING},1", "without a reason"),
        (f"accepted,why,,,{GAP},1", "without a reviewer"),
        (f"confirmed,why,QA,,{FINDING[:-1]},1", "key is missing or was altered"),
        (f"dismissed,why,QA,,{FINDING},2", "format_version"),
        (f"confirmed,,QA,,{FINDING},1\ndismissed,why,QA,,{FINDING},1", "rows 2 and 3"),
        (f"dismissed,why,QA,,{FINDING},1\nconfirmed,,QA,,{FINDING.upper()},1", "rows 2 and 3"),
    ],
)
def test_doubt_is_an_error(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, HEADER + rows)


def test_two_reviewers_files_may_be_joined(tmp_path):
    first = f"{HEADER}dismissed,why,QA,,{FINDING},1\n,,,,{GAP},1\n"
    second = f"{HEADER},,,,{FINDING},1\naccepted,why,Legal,,{GAP},1\n"
    assert [made.decision for made in read(tmp_path, first + second).values()] == ["dismissed", "accepted"]


def test_another_table_is_refused(tmp_path):
    with pytest.raises(InputError, match="no column is named"):
        read(tmp_path, "synthetic_id,decision\na.png,dismissed\n")
