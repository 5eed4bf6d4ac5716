"""What report.html tells a reader who will see nothing else."""

from memscan.report.html import render_report
from memscan.report.load import open_report
from support.browser import browser, page  # noqa: F401
from support.reports import RECALL, write_report


def test_the_counts_are_a_minimum_and_the_scan_s_weak_spots_are_named(tmp_path, page):  # noqa: F811
    sides = {"0.15": RECALL | {"found": 20}, "0.3": RECALL}
    sensitivity = {"exact_duplicate": RECALL | {"found": 100}, "partial_copy": RECALL | {"by_region_side": sides}}
    pairs = [{"synthetic_id": "a.png", "reference_id": "real.png"}]
    summary = open_report(write_report(tmp_path, pairs=pairs, sensitivity=sensitivity)).summary
    summary.provenance.settings |= {"release_name": "Brains <2>", "generator_name": "Diffusion 7"}
    page.set_content(render_report(summary))
    assert page.locator(".facts").first.locator("td").all_inner_texts() == ["Brains <2>", "Diffusion 7"]
    weak = page.inner_text("#minimum")
    assert "Near duplicate: it is not known" in weak
    assert "missed most regions 15% as wide" in weak
    assert "Exact" not in weak
    assert "30%" not in weak
    assert "Scored" not in page.inner_text("section:has(h2:text('Files not scored'))")
    assert "no findings" not in page.inner_text("body").lower()
