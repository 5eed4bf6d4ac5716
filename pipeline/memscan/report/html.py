"""report.html: the summary for a person."""

from html import escape

from memscan.report.summary import Summary
from memscan.report.wording import verdict_sentence


def render_report(summary: Summary) -> str:
    return (
        f"<!doctype html><meta charset='utf-8'><title>memscan audit</title><h1>{escape(verdict_sentence(summary))}</h1>"
    )
