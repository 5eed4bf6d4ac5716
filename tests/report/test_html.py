import pytest

from memscan.core.summary import Gap, GapCode
from memscan.report.html import render_report
from memscan.report.load import open_report
from memscan.report.wording import GAP_NAMES, gap_remedy, gap_sentence, percent, verdict_sentence
from support.browser import browser, page  # noqa: F401
from support.reports import RECALL, make_summary, write_report

PAIRS = [{"synthetic_id": f"secret-{n}.png", "reference_id": "secret-real.png", "subject": "secret"} for n in range(2)]
IMAGES = [{"synthetic_id": f"secret-{n}.png"} for n in range(5)]


def summary_of(folder, **rows):
    return open_report(write_report(folder, images=IMAGES, **rows)).summary


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ({"pairs": PAIRS}, "2 of 5 synthetic images appear to copy a real training image, exposing 1 subject."),
        ({"gaps": {"mismatch": 4}}, "can't vouch for this release"),
        ({}, "No copy of a real training image was found in 5 synthetic images."),
    ],
)
def test_it_opens_with_the_verdict_and_names_nobody(tmp_path, page, rows, words):  # noqa: F811
    summary = summary_of(tmp_path, **rows)
    html = render_report(summary)
    (tmp_path / "report.html").write_text(html)
    page.goto((tmp_path / "report.html").as_uri())
    assert words in page.inner_text("h1") == verdict_sentence(summary)
    text = page.inner_text("body")
    for topic in ("Membership inference", "burned into", "on purpose", "canaries", summary.provenance.fingerprint):
        assert topic in text
    assert not any(word in html.lower() for word in ("secret", "anonym", "<img", "<script"))


def test_it_prints_on_a_few_pages_with_no_overflow(tmp_path, page):  # noqa: F811
    page.set_viewport_size({"width": 680, "height": 900})  # A4 less its margins
    page.emulate_media(media="print")
    page.set_content(render_report(summary_of(tmp_path, pairs=PAIRS, gaps={"few_subjects": 3})))
    assert page.evaluate("document.documentElement.scrollWidth") <= 680
    assert 1 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 4


def test_one_copy_in_a_million_shows_in_the_chart_past_the_threshold(page):  # noqa: F811
    scores = {"edges": [0, 2, 4, 8, 100], "release": [10**6, 0, 0, 1], "unrelated": [200, 1, 0, 0]}
    page.set_content(render_report(make_summary(scores=scores)))
    bar, line = page.locator("rect.release").last.bounding_box(), page.locator("line[stroke-dasharray]").bounding_box()
    assert bar["height"] > 5
    assert page.locator("rect.release").nth(1).bounding_box()["x"] < line["x"] < bar["x"]


def test_a_scan_that_measured_nothing_says_so(page):  # noqa: F811
    nothing = dict.fromkeys(RECALL, 0) | dict.fromkeys(("recall", "low", "high"))
    summary = make_summary(
        gaps=dict.fromkeys(GapCode, 1),
        sensitivity={"exact_duplicate": nothing},
        scores={"edges": [], "release": [], "unrelated": []},
        partial_tested=False,
        verified=False,
    )
    summary.provenance.device = "<b>cpu</b>"
    page.set_content(render_report(summary))
    text = page.inner_text("body")
    assert text.count("not measured\n") == 3
    assert "This test was turned off" in text
    assert "<b>cpu</b>" in text
    for code in GapCode:
        gap = Gap(code=code, count=1)
        assert f"{GAP_NAMES[code]}. {gap_sentence(gap)} {gap_remedy(gap, summary)}" in text


def test_shares_are_never_rounded_to_none_or_all():
    assert list(map(percent, (0, 1e-6, 0.125, 0.99999, 1))) == ["0%", "under 0.1%", "12.5%", "over 99.9%", "100%"]
