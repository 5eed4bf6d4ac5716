"""Errors, settings, table schemas and progress: what every other package uses."""
