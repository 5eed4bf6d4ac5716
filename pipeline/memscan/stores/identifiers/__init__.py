"""Find text in a release that points to one subject of the reference."""
