"""No decision is lost or reversed between reviewers, browsers and sites."""

import csv
import random

import pytest
from playwright.sync_api import expect

from memscan.core.errors import InputError
from memscan.release.audit import Audit
from memscan.release.decisions import read_decisions
from support.browser import browser, other_page, page  # noqa: F401
from support.files import png, write
from support.reports import report_on, write_decisions
from support.review import (
    FLAGGED,
    answer,
    choose,
    download,
    held_back,
    load,
    open_site,
    press,
    rows_in,
    sign_in,
    texture,
    written,  # noqa: F401
)

# ruff: noqa: F811


def dismiss(page, name, *answers):
    choose(page, name)
    press(page, "d")
    answer(page, *answers)


@pytest.mark.parametrize("how", ["in the page", "by emptying its cell", "by deleting its row"])
def test_a_dismissal_that_was_withdrawn_elsewhere_stays_withdrawn(tmp_path, page, other_page, written, how):
    page.goto(written.url)
    dismiss(page, "mirror.png", "Ann", "A phantom")
    first, newer = download(page, tmp_path / "first.csv"), tmp_path / "newer.csv"
    if how == "in the page":
        other_page.goto(written.url)
        load(other_page, first)
        choose(other_page, "mirror.png")
        press(other_page, "x")
        answer(other_page, "Bob")
        download(other_page, newer)
    elif how == "by emptying its cell":
        newer.write_text(first.read_text().replace('"dismissed"', ""))
    else:
        newer.write_text("".join(line for line in first.read_text().splitlines(True) if "phantom" not in line))
    open_site(page, written.report, tmp_path / "site", newer)
    page.reload()
    expect(page.locator("#progress")).to_contain_text("4 undecided")
    assert held_back(written.report, download(page, tmp_path / "last.csv")) == FLAGGED
    if how != "by deleting its row":  # even the old file can't bring it back
        expect(page.locator("#offer")).to_be_hidden()
        load(page, first)
        expect(page.locator("#progress")).to_contain_text("4 undecided")


def test_another_site_s_objections_count_at_once_and_its_dismissals_on_request(tmp_path, page, written):
    page.goto(written.url)
    dismiss(page, "mirror.png", "Ann", "A phantom")
    press(page, "c")
    open_site(page, written.report, tmp_path / "site")
    expect(page.locator("#progress")).to_contain_text("3 undecided, 1 confirmed, 0 dismissed")
    page.click("#offer-take")
    page.reload()
    expect(page.locator("#progress")).to_contain_text("2 undecided, 1 confirmed, 1 dismissed")
    expect(page.locator("#offer")).to_be_hidden()


@pytest.mark.parametrize("source", ["a new site", "a loaded file"])
@pytest.mark.parametrize(("key", "theirs"), [("d", "confirmed"), ("c", "dismissed")])
def test_a_dispute_shows_both_sides_and_ships_nothing_until_settled(tmp_path, page, written, source, key, theirs):
    page.goto(written.url)
    press(page, "j", key)
    answer(page, "Ann", "My own reason")
    file = write_decisions(tmp_path / "theirs.csv", written.report, ["mirror.png"], decision=theirs)
    if source == "a new site":
        open_site(page, written.report, tmp_path / "site", file)
    else:
        load(page, file)
    page.reload()
    page.select_option("#state", "disputed")
    expect(page.locator("#notes")).to_contain_text("Reviewers disagree")
    for words in ("CONFIRMED by", "DISMISSED by", "My own reason", f"{theirs.upper()} by QA: a reason"):
        expect(page.locator("#decision")).to_contain_text(words)
    press(page, "d")
    answer(page, "Eve", "A third opinion")  # which outvotes nobody
    disputed = download(page, tmp_path / "disputed.csv")
    assert held_back(written.report, disputed) == FLAGGED

    press(page, "d")
    page.check("#ask-settle")
    page.click("#ask-save")
    settled = download(page, tmp_path / "settled.csv")
    objector = "Ann" if key == "c" else "QA"
    assert any((row["reviewer"], row["withdrawn_by"]) == (objector, "Eve") for row in rows_in(settled))
    (tmp_path / "joined.csv").write_bytes(settled.read_bytes() + disputed.read_bytes() + file.read_bytes())
    assert held_back(written.report, tmp_path / "joined.csv") == FLAGGED - {"mirror.png"}


@pytest.mark.parametrize(
    ("key", "progress"),
    [("Shift+C", "2 confirmed, 0 dismissed, 1 disputed"), ("Shift+D", "1 confirmed, 2 dismissed")],
)
def test_deciding_a_whole_subject_keeps_the_earlier_decisions(tmp_path, page, written, key, progress):
    page.goto(written.url)
    dismiss(page, "mirror.png", "Ann", "A phantom")
    press(page, "c")
    before = [row for row in rows_in(download(page, tmp_path / "first.csv")) if row["decision"]]
    page.reload()
    press(page, "j", key)
    expect(page.locator("#reviewer")).to_have_value("")
    expect(page.locator("#ask-name")).to_have_value("")
    answer(page, "Bob", "All alike")
    expect(page.locator("#progress")).to_contain_text(progress)
    after = rows_in(download(page, tmp_path / "second.csv"))
    assert [row for row in after if row["reviewer"] == "Ann"] == before
    assert "s.tar/a.png" in held_back(written.report, tmp_path / "second.csv")


def test_a_double_click_is_one_decision(page, written):
    page.goto(written.url)
    sign_in(page, "Ann")
    press(page, "j")
    page.dblclick("#confirm")
    expect(page.locator("#progress")).to_contain_text("3 undecided, 1 confirmed")
    page.click("#confirm")
    page.dblclick("#undo")
    expect(page.locator("#progress")).to_contain_text("3 undecided, 1 confirmed")


def test_two_downloads_may_be_joined_end_to_end(tmp_path, page, other_page, written):
    joined = b""
    for one, name, reviewer in ((page, "mirror.png", "Ann"), (other_page, "bob.png", "Bob")):
        one.goto(written.url)
        dismiss(one, name, reviewer, "A phantom")
        joined += download(one, tmp_path / f"{reviewer}.csv").read_bytes()
    (tmp_path / "joined.csv").write_bytes(joined)
    assert held_back(written.report, tmp_path / "joined.csv") == FLAGGED - {"mirror.png", "bob.png"}
    load(page, tmp_path / "joined.csv")
    expect(page.locator("#progress")).to_contain_text("2 undecided, 0 confirmed, 2 dismissed")


def test_the_page_says_that_an_identical_file_is_dismissed_too(tmp_path, page):
    image = png(texture(0))
    stores = [write(tmp_path / side, {f"{side}-1.png": image, f"{side}-2.png": image}) for side in ("real", "fake")]
    pairs = [{"synthetic_id": f"fake-{a}.png", "reference_id": f"real-{b}.png"} for a in (1, 2) for b in (1, 2)]
    report = report_on(tmp_path / "report", *stores, pairs)
    open_site(page, report, tmp_path / "site")
    expect(page.locator("#notes")).to_contain_text("also stored as real-2.png")
    press(page, "d")
    expect(page.locator("#ask")).to_contain_text("applies to both: fake-2.png")
    answer(page, "Ann", "A phantom")
    expect(page.locator("#last")).to_contain_text("You dismissed fake-1.png, fake-2.png.")
    assert not held_back(report, download(page, tmp_path / "decisions.csv"))


def test_two_tabs_keep_each_other_s_decisions(page, written):
    second = page.context.new_page()
    for tab in (second, page):
        tab.goto(written.url)
    dismiss(page, "mirror.png", "Ann", "A phantom")
    expect(second.locator("#progress")).to_contain_text("1 dismissed")
    press(page, "u")
    expect(second.locator("#progress")).to_contain_text("0 dismissed")


def test_decisions_from_another_audit_are_honoured_and_passed_on(tmp_path, page, written):
    fine = Audit(written.report).images.filter(synthetic_id="fine.png")["sha256"].item()
    keys = [f"finding:{sha256}:{'b' * 64}" for sha256 in (fine, "a" * 64)]
    (tmp_path / "old.csv").write_text("decision,reason,reviewer,key\n" + "".join(f"confirmed,,QA,{k}\n" for k in keys))
    page.goto(written.url)
    load(page, tmp_path / "old.csv")
    expect(page.locator("#message")).to_contain_text("1 is about nothing in this list")
    page.reload()
    choose(page, "fine.png")
    expect(page.locator("#decision")).to_contain_text("CONFIRMED by QA (in another audit)")
    assert read_decisions(download(page, tmp_path / "new.csv")).objected == set(keys)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"decision": "dismissed"}', "It is not a decisions file"),
        (b"", "It is not a decisions file"),
        ("decision,reason,reviewer,key\n".encode("utf-16"), "not UTF-8"),
        (b'decision,reason,reviewer,key\ndismissed,why,QA,KEY\ndismissed,"why,QA,KEY\n', "Row 3 has a stray"),
        (b"decision,reason,reviewer,key\ndismissed,why,QA,KEY\ndismissed,why,QA,0KEY\n", "Row 3: the key"),
        (b"decision,reason,reviewer,key\ndismissed,,QA,KEY\n", "without a reason"),
        (b"decision,reason,reviewer,key\nfine,why,QA,KEY\n", "“fine” is no decision"),
        (b"decision,reason,reviewer,key,format_version\ndismissed,why,QA,KEY,3\n", "format_version"),
    ],
)
def test_a_bad_file_loads_nothing_and_gets_a_plain_message(tmp_path, page, written, content, cause):
    file = tmp_path / "bad.csv"
    file.write_bytes(content.replace(b"KEY", Audit(written.report).findings["key"][0].encode()))
    with pytest.raises(InputError):
        read_decisions(file)
    page.goto(written.url)
    load(page, file)
    expect(page.locator("#message")).to_contain_text(cause)
    expect(page.locator("#progress")).to_contain_text("4 undecided")


@pytest.mark.parametrize("seed", range(4))
def test_the_page_reads_any_file_as_the_gate_does(tmp_path, page, written, seed):
    rng, file = random.Random(seed), tmp_path / "theirs.csv"
    keys, texts = Audit(written.report).findings["key"], ["Ann", "'=1;2", 'a "b",\nc', "É|\t.", "''+x"]
    with file.open("w", newline="") as stream:
        for delimiter in rng.sample(",;\t|", 3):
            columns = rng.sample(["Decision", "reason", "REVIEWER", "key", "id", "withdrawn by"], 6)
            stream.write("\ufeff")
            table = csv.DictWriter(stream, columns, delimiter=delimiter, lineterminator=rng.choice(["\n", "\r\n"]))
            table.writeheader()
            for _ in range(5):
                row = {name: rng.choice(texts) for name in columns}
                row["Decision"] = rng.choice(["Dismissed", "dismissed ", "confirmed", "withdrawn", ""])
                row["id"] = rng.choice(["", "dismissed-1", "confirmed-2", "dismissed-by-ann"])
                table.writerow(row | {"key": rng.choice([str.upper, str.lower])(rng.choice(keys))})
    page.goto(written.url)
    load(page, file)
    page.reload()
    assert set(read_decisions(download(page, tmp_path / "again.csv")).rows) == set(read_decisions(file).rows)
    expect(page.locator("#progress")).to_contain_text(f" {len(FLAGGED - held_back(written.report, file))} dismissed")
