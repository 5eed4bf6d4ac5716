"""Audit a synthetic image release for copies of the real images behind it."""
