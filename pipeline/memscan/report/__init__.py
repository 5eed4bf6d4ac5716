"""The tables, summary and pages that a scan leaves."""
